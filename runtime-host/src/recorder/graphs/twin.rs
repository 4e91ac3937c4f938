//! A graph's twin: a private clone whose kernels are twins, which runs when a launch repeats.

use super::reader::GraphReader;
use super::split::Private;
use crate::driver::{self, Executable, Graph, Node, SUCCESS, Status, Task};

/// `CUDA_GRAPH_INSTANTIATE_FLAG_*`.
const DEVICE_LAUNCH: u64 = 4;
const USE_NODE_PRIORITY: u64 = 8;

pub struct GraphTwin {
    pub executable: Executable,
    /// The clone that it was made from, with its nodes in the order of the program's.
    source: Option<(Private, Vec<Node>)>,
}

/// Each change gives `None` if the twin could not follow it, and must then be dropped.
impl GraphTwin {
    /// Of the graph that `executable` was made from. The driver clones none with memory or conditional nodes.
    pub fn of(reader: &mut GraphReader<'_>, executable: Executable, graph: Graph) -> Option<Self> {
        let flags = executable
            .flags()
            .ok()
            .filter(|flags| flags & DEVICE_LAUNCH == 0)?;
        driver::with_relaxed_capture(|| {
            let clone = clone_with_twins(reader, graph)?;
            let nodes = graph
                .nodes()
                .ok()?
                .into_iter()
                .map(|node| node.copy_in(clone.0).ok());
            let nodes = nodes.collect::<Option<_>>()?;
            Some(Self {
                executable: clone.0.instantiate(flags & USE_NODE_PRIORITY).ok()?,
                source: Some((clone, nodes)),
            })
        })
    }

    pub fn update(&mut self, reader: &mut GraphReader<'_>, graph: Graph) -> Option<()> {
        // It would keep the old graph's user objects alive.
        self.source = None;
        driver::with_relaxed_capture(|| {
            self.executable
                .update(clone_with_twins(reader, graph)?.0)
                .ok()
        })
    }

    /// `repeat` makes the program's call on another graph's node.
    pub fn set_node(
        &self,
        reader: &mut GraphReader<'_>,
        index: usize,
        task: Task,
        repeat: impl FnOnce(Executable, Node) -> Status,
    ) -> Option<()> {
        let node = self.source.as_ref()?.1[index];
        match task {
            Task::Kernel(function, home, parameters, shape) => self
                .executable
                .set_kernel(node, reader.twin(function, home)?, parameters, shape)
                .ok(),
            Task::Child(_) => None,
            _ => (repeat(self.executable, node) == SUCCESS).then_some(()),
        }
    }

    pub fn enable(&self, index: usize, is_enabled: bool) -> Option<()> {
        self.executable
            .enable(self.source.as_ref()?.1[index], is_enabled)
            .ok()
    }
}

impl Drop for GraphTwin {
    fn drop(&mut self) {
        self.executable.destroy();
    }
}

fn clone_with_twins(reader: &mut GraphReader<'_>, graph: Graph) -> Option<Private> {
    let clone = Private(graph.duplicate().ok()?);
    let mut to_visit = vec![clone.0];
    while let Some(graph) = to_visit.pop() {
        for node in graph.nodes().ok()? {
            match node.task().ok()? {
                Task::Kernel(function, home, ..) => {
                    node.set_function(reader.twin(function, home)?).ok()?
                }
                Task::Child(child) => to_visit.push(child),
                _ => {}
            }
        }
    }
    Some(clone)
}
