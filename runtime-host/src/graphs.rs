//! Which kernels each executable graph holds. Nothing is ever added to a graph: its launch is
//! opened and collected like a kernel's.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use cudarc::driver::sys::{CUgraph, CUgraphExec};
use parking_lot::Mutex;

use crate::driver::{self, Function, Graph, GraphNode, Status, Stream};
use crate::launches;
use crate::session::{Session, after};

#[derive(Default)]
pub struct Graphs(Mutex<HashMap<usize, Arc<Vec<Function>>>>);

pub fn instantiate(
    graph: CUgraph,
    call: impl FnOnce() -> Status,
    made: impl FnOnce() -> CUgraphExec,
) -> Status {
    after(call, |session| {
        let mut kernels = Vec::new();
        if let Err(error) = list_kernels(session, graph.into(), &mut kernels) {
            session.output.gap(format_args!(
                "some kernels of a graph are not recorded: {error}"
            ));
        }
        let mut seen = HashSet::new();
        kernels.retain(|kernel| seen.insert(*kernel));
        session
            .graphs
            .0
            .lock()
            .insert(made() as usize, Arc::new(kernels));
    })
}

fn list_kernels(
    session: &Session,
    graph: Graph,
    kernels: &mut Vec<Function>,
) -> driver::Result<()> {
    for node in graph.nodes()? {
        match node {
            GraphNode::Kernel(kernel) => kernels.push(kernel),
            GraphNode::Child(child) => list_kernels(session, child, kernels)?,
            GraphNode::Conditional => session
                .output
                .gap("kernels in a graph's conditional nodes may go unrecorded"),
            GraphNode::Other => {}
        }
    }
    Ok(())
}

pub fn add_kernel(
    executable: CUgraphExec,
    call: impl FnOnce() -> Status,
    kernel: impl FnOnce() -> Function,
) -> Status {
    after(call, |session| {
        let (kernel, mut graphs) = (kernel(), session.graphs.0.lock());
        let kernels = graphs.entry(executable as usize).or_default();
        if !kernels.contains(&kernel) {
            Arc::make_mut(kernels).push(kernel);
        }
    })
}

pub fn destroy(executable: CUgraphExec, call: impl FnOnce() -> Status) -> Status {
    if let Some(session) = Session::get() {
        session.graphs.0.lock().remove(&(executable as usize));
    }
    call()
}

pub fn launch(executable: CUgraphExec, stream: Stream, call: impl FnOnce() -> Status) -> Status {
    let kernels = Session::get()
        .and_then(|session| session.graphs.0.lock().get(&(executable as usize)).cloned());
    match kernels {
        Some(kernels) => launches::launch(&kernels, stream, call),
        None => launches::unrecorded("a graph of unknown origin", call),
    }
}
