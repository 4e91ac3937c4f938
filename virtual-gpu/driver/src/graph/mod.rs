//! Graphs, as programs build and inspect them.
//!
//! Instantiating one takes a `plan` of it, which an `executable` owns, `update` changes and `run`
//! carries out.

pub mod executable;
mod plan;
mod run;
mod update;
pub mod user_object;

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use uvmprof_virtual_abi::{EdgeData, Error, Handle, Result, ensure, given, node_type};

use self::user_object::{References, UserObject};
use crate::driver::Driver;
use crate::handles::{Kind, Table, unique_id};
use crate::streams::capture::Dependency;
use crate::work::condition::Condition;

/// What a node holds.
pub type Work = crate::work::Work<Arc<Graph>>;

static GRAPHS: Table<Graph> = Table::new(Kind::Graph);
static NODES: Table<Node> = Table::new(Kind::Node);

pub struct Graph {
    pub handle: Handle,
    pub id: u64,
    /// Whether a node or a capture has it, so that the program may not destroy it.
    pub held: AtomicBool,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    nodes: Vec<Arc<Node>>,
    edges: Vec<Edge>,
    nodes_ever_added: u32,
    conditions: Vec<Arc<Condition>>,
    references: References,
    /// Alive while the latest executable is.
    instance: Weak<()>,
}

pub struct Node {
    pub handle: Handle,
    pub id: u64,
    /// Counts within its graph.
    pub number: u32,
    /// The id of the node that this is a clone of.
    original: Option<u64>,
    graph: Weak<Graph>,
    work: Mutex<Work>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Edge {
    pub from: Dependency,
    pub to: Handle,
}

impl Graph {
    pub fn create() -> Arc<Self> {
        GRAPHS.insert_with(|handle| Self {
            handle,
            id: unique_id(),
            held: false.into(),
            contents: Mutex::default(),
        })
    }

    /// An empty graph for a conditional node, and its handle.
    pub fn create_body() -> (Arc<Self>, Handle) {
        let body = Self::create();
        body.held.store(true, Relaxed);
        (body.clone(), body.handle)
    }

    pub fn own(&self, condition: Arc<Condition>) -> Handle {
        self.contents.lock().conditions.push(condition.clone());
        condition.handle
    }

    pub fn retain_object(&self, object: Arc<UserObject>, count: u64, flags: u32) -> Result {
        self.contents.lock().references.retain(object, count, flags)
    }

    pub fn release_object(&self, object: &UserObject, count: u64) -> Result {
        self.contents.lock().references.release(object, count)
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        Driver::get()?;
        GRAPHS.get(handle).map_err(|_| Error::InvalidValue)
    }

    pub fn destroy(&self) -> Result {
        ensure(!self.held.load(Relaxed), Error::InvalidValue)?;
        self.discard();
        Ok(())
    }

    /// Ends the handles of this graph and of all in it.
    pub fn discard(&self) {
        let contents = std::mem::take(&mut *self.contents.lock());
        contents.nodes.iter().for_each(|node| node.discard());
        let _ = GRAPHS.remove(self.handle);
    }

    pub fn nodes(&self) -> Vec<Handle> {
        self.contents
            .lock()
            .nodes
            .iter()
            .map(|node| node.handle)
            .collect()
    }

    pub fn edges(&self) -> Vec<Edge> {
        self.contents.lock().edges.clone()
    }

    pub fn add(self: &Arc<Self>, work: Work, after: &[Dependency]) -> Result<Handle> {
        let holds_this = |work: &Work| work.bodies().iter().any(|body| body.id == self.id);
        if let Work::Child(child) = &work
            && (holds_this(&work) || child.has(&holds_this))
        {
            child.held.store(false, Relaxed);
            return Err(Error::InvalidValue);
        }
        let mut contents = self.contents.lock();
        let allowed = self
            .check_dependencies(after)
            .and_then(|()| self.admit(&work));
        allowed.inspect_err(|_| discard_bodies(&work))?;
        let to = self.insert(&mut contents, work, None);
        contents
            .edges
            .extend(after.iter().map(|&from| Edge { from, to }));
        Ok(to)
    }

    /// Whether these are distinct nodes of this graph.
    pub fn check_dependencies(&self, after: &[Dependency]) -> Result {
        let mut nodes: Vec<_> = after.iter().map(|dependency| dependency.node.0).collect();
        nodes.sort_unstable();
        nodes.dedup();
        ensure(nodes.len() == after.len(), Error::InvalidValue)?;
        after.iter().try_for_each(|dependency| {
            let from_kernel = self.node(dependency.node)?.work().node_type() == node_type::KERNEL;
            ensure(
                from_kernel || dependency.data == EdgeData::default(),
                Error::InvalidValue,
            )
        })
    }

    /// A cycle is only found when the graph is instantiated.
    pub fn connect(&self, new: &[Edge]) -> Result {
        let mut contents = self.contents.lock();
        for (at, edge) in new.iter().enumerate() {
            self.check_dependencies(&[edge.from])?;
            self.node(edge.to)?;
            let repeats = |old: &Edge| (old.from.node, old.to) == (edge.from.node, edge.to);
            let known = contents.edges.iter().chain(&new[..at]).any(repeats);
            ensure(!known && edge.from.node != edge.to, Error::InvalidValue)?;
        }
        contents.edges.extend(new);
        Ok(())
    }

    pub fn disconnect(&self, old: &[Edge]) -> Result {
        ensure(
            old.is_empty() || !self.has_memory_nodes(),
            Error::NotSupported,
        )?;
        let edges = &mut self.contents.lock().edges;
        ensure(
            old.iter().all(|edge| edges.contains(edge)),
            Error::InvalidValue,
        )?;
        edges.retain(|edge| !old.contains(edge));
        Ok(())
    }

    pub fn duplicate(&self) -> Result<Arc<Self>> {
        ensure(self.can_be_copied(), Error::NotSupported)?;
        let (clone, original) = (Self::create(), self.contents.lock());
        let mut contents = clone.contents.lock();
        let mut twins = HashMap::new();
        for node in &original.nodes {
            let work = match node.work() {
                Work::Child(child) => child.embed(false)?,
                work => work,
            };
            twins.insert(
                node.handle,
                clone.insert(&mut contents, work, Some(node.id)),
            );
        }
        let twin = |&Edge { from, to }| Edge {
            from: Dependency {
                node: twins[&from.node],
                ..from
            },
            to: twins[&to],
        };
        contents.edges = original.edges.iter().map(twin).collect();
        contents.references = original.references.clone();
        drop(contents);
        Ok(clone)
    }

    /// The work of a child node: this graph if it is `moved`, or else a clone.
    pub fn embed(self: Arc<Self>, moved: bool) -> Result<Work> {
        let child = if moved { self } else { self.duplicate()? };
        ensure(!child.held.swap(true, Relaxed), Error::InvalidValue)?;
        Ok(Work::Child(child))
    }

    pub fn clone_of(&self, original: &Node) -> Result<Handle> {
        let contents = self.contents.lock();
        Ok(given(
            contents
                .nodes
                .iter()
                .find(|node| node.original == Some(original.id)),
        )?
        .handle)
    }

    /// In Graphviz's language.
    pub fn dot(&self) -> String {
        let mut text = String::from("digraph dot {\n");
        let contents = self.contents.lock();
        for node in &contents.nodes {
            let _ = writeln!(
                text,
                "n{:x} [label={:?}];",
                node.handle.0,
                node.work().label()
            );
        }
        for edge in &contents.edges {
            let _ = writeln!(text, "n{:x} -> n{:x};", edge.from.node.0, edge.to.0);
        }
        text + "}\n"
    }

    fn node(&self, handle: Handle) -> Result<Arc<Node>> {
        let node = Node::get(handle)?;
        ensure(std::ptr::eq(node.graph.as_ptr(), self), Error::InvalidValue)?;
        Ok(node)
    }

    fn insert(
        self: &Arc<Self>,
        contents: &mut Contents,
        work: Work,
        original: Option<u64>,
    ) -> Handle {
        let (number, graph) = (contents.nodes_ever_added, Arc::downgrade(self));
        let node = NODES.insert_with(|handle| Node {
            handle,
            id: unique_id(),
            number,
            original,
            graph,
            work: Mutex::new(work),
        });
        contents.nodes_ever_added += 1;
        contents.nodes.push(node.clone());
        node.handle
    }

    /// Memory is freed once in its own graph, or else only by others.
    fn admit(&self, work: &Work) -> Result {
        if let Work::Allocate(memory) | Work::Free(memory) = work {
            let mut graphs = memory.graphs.lock();
            if let Some((&owner, freers)) = graphs.split_first() {
                let clashes = |&freer: &u64| freer == self.id || freer == owner || self.id == owner;
                ensure(!freers.iter().any(clashes), Error::InvalidValue)?;
            }
            graphs.push(self.id);
        }
        Ok(())
    }

    /// Whether a node at any depth has such work.
    fn has(&self, matches: &dyn Fn(&Work) -> bool) -> bool {
        let nodes = self.contents.lock().nodes.clone();
        let mut works = nodes.iter().map(|node| node.work());
        works.any(|work| matches(&work) || work.bodies().iter().any(|body| body.has(matches)))
    }

    fn has_memory_nodes(&self) -> bool {
        self.has(&|work| matches!(work, Work::Allocate(_) | Work::Free(_)))
    }

    fn can_be_copied(&self) -> bool {
        !self.has(&|work| {
            matches!(
                work,
                Work::Allocate(_) | Work::Free(_) | Work::Conditional(_)
            )
        })
    }
}

impl Node {
    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        Driver::get()?;
        NODES.get(handle).map_err(|_| Error::InvalidValue)
    }

    pub fn graph(&self) -> Result<Arc<Graph>> {
        given(self.graph.upgrade())
    }

    pub fn work(&self) -> Work {
        self.work.lock().clone()
    }

    /// Gives it other parameters of the same type. A kernel keeps its attributes.
    pub fn set(&self, new: Work) -> Result {
        let new = self
            .work()
            .succeeded_by(new.clone())
            .inspect_err(|_| discard_bodies(&new))?;
        self.replace(new);
        Ok(())
    }

    pub fn replace(&self, new: Work) {
        let old = std::mem::replace(&mut *self.work.lock(), new);
        discard_bodies(&old);
    }

    pub fn destroy(&self) -> Result {
        let graph = self.graph()?;
        ensure(!graph.has_memory_nodes(), Error::NotSupported)?;
        let mut contents = graph.contents.lock();
        contents.nodes.retain(|node| node.id != self.id);
        contents
            .edges
            .retain(|edge| edge.from.node != self.handle && edge.to != self.handle);
        self.discard();
        Ok(())
    }

    fn discard(&self) {
        discard_bodies(&self.work());
        let _ = NODES.remove(self.handle);
    }
}

fn discard_bodies(work: &Work) {
    work.bodies().iter().for_each(|body| body.discard());
}
