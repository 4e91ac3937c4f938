//! An epoch for each node: private clones of a graph, with one node each, run in its place.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;

use crate::driver::{self, Executable, Graph, Node, SUCCESS, Status};
use crate::os::stderr::warn;

pub struct Pieces {
    /// In the order of `cuGraphGetNodes`.
    pieces: Vec<Piece>,
    /// Each comes after those that it depends on.
    order: Vec<usize>,
}

struct Piece {
    executable: Executable,
    node: Node,
    /// The node's handle is good only as long as this lives.
    _graph: Private,
}

/// A clone of ours.
pub struct Private(pub Graph);

impl Drop for Private {
    fn drop(&mut self) {
        self.0.destroy();
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        self.executable.destroy();
    }
}

pub fn warn_unsplit(why: impl Display) {
    warn(format_args!("a graph runs whole, as one epoch: {why}"));
}

impl Pieces {
    /// Warns if it cannot.
    pub fn split(graph: Graph) -> Option<Self> {
        let pieces = driver::with_relaxed_capture(|| Self::of(graph));
        let explain = |error| {
            warn_unsplit(format_args!(
                "{error}; memory nodes, conditional nodes and programmatic edges cannot be split"
            ))
        };
        pieces.map_err(explain).ok()
    }

    fn of(graph: Graph) -> driver::Result<Self> {
        let nodes = graph.nodes()?;
        let mut pieces = Self {
            pieces: Vec::new(),
            order: dependency_order(&nodes, &graph.edges()?),
        };
        if !nodes.is_empty() {
            halve(graph, &nodes, &[], &mut pieces.pieces)?;
        }
        Ok(pieces)
    }

    pub fn piece(&self, index: usize) -> (Executable, Node) {
        (self.pieces[index].executable, self.pieces[index].node)
    }

    /// `launch` is given each piece with its index, until one fails.
    pub fn launch(&self, launch: impl Fn(usize, Executable) -> Status) -> Status {
        let mut statuses =
            (self.order.iter()).map(|&index| launch(index, self.pieces[index].executable));
        statuses
            .find(|status| *status != SUCCESS)
            .unwrap_or(SUCCESS)
    }
}

/// Makes a piece of each node in `kept`. Cloning halves, not the whole graph each time, keeps the
/// cost near linear, and the driver copies whatever a node has.
fn halve(
    graph: Graph,
    kept: &[Node],
    dropped: &[Node],
    pieces: &mut Vec<Piece>,
) -> driver::Result<()> {
    let clone = Private(graph.duplicate()?);
    let copies = |nodes: &[Node]| -> driver::Result<Vec<_>> {
        nodes.iter().map(|node| node.copy_in(clone.0)).collect()
    };
    let kept = copies(kept)?;
    copies(dropped)?.into_iter().try_for_each(Node::destroy)?;
    if let [node] = kept[..] {
        pieces.push(Piece {
            executable: clone.0.instantiate(0)?,
            node,
            _graph: clone,
        });
        return Ok(());
    }
    let (first, second) = kept.split_at(kept.len() / 2);
    halve(clone.0, first, second, pieces)?;
    halve(clone.0, second, first, pieces)
}

/// Indices into `nodes`. Of those that are ready, the earliest goes first.
fn dependency_order(nodes: &[Node], edges: &[(Node, Node)]) -> Vec<usize> {
    let index: HashMap<_, _> = nodes.iter().zip(0..).collect();
    let (mut waits, mut dependents) = (vec![0; nodes.len()], vec![Vec::new(); nodes.len()]);
    for (from, to) in edges {
        if let (Some(&from), Some(&to)) = (index.get(from), index.get(to)) {
            waits[to] += 1;
            dependents[from].push(to);
        }
    }
    let mut ready: BTreeSet<usize> = (0..nodes.len()).filter(|node| waits[*node] == 0).collect();
    let next = || {
        let node = ready.pop_first()?;
        for &dependent in &dependents[node] {
            waits[dependent] -= 1;
            ready.extend((waits[dependent] == 0).then_some(dependent));
        }
        Some(node)
    };
    std::iter::from_fn(next).collect()
}
