//! Graphs. A launch runs the nodes one by one, in the order in which they were captured.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use uvmprof_virtual_abi::{Error, Handle, Result, ensure};

use super::queue::Marker;
use super::stream::Stream;
use super::{Work, capture};
use crate::context::Context;
use crate::driver::Driver;
use crate::handles::{Kind, Table};

static GRAPHS: Table<Graph> = Table::new(Kind::Graph);
static NODES: Table<Work> = Table::new(Kind::Node);
static EXECUTABLES: Table<Executable> = Table::new(Kind::Executable);

/// `CUgraphInstantiate_flags`.
const KNOWN_FLAGS: u64 = 0xf;

pub struct Graph {
    pub nodes: Vec<Handle>,
}

impl Graph {
    pub fn create(work: Vec<Work>) -> Handle {
        let nodes = work
            .into_iter()
            .map(|work| NODES.insert(Arc::new(work)))
            .collect();
        GRAPHS.insert(Arc::new(Self { nodes }))
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        Driver::get()?;
        GRAPHS.get(handle).map_err(|_| Error::InvalidValue)
    }

    pub fn destroy(handle: Handle) -> Result {
        for &node in &Self::get(handle)?.nodes {
            NODES.remove(node)?;
        }
        GRAPHS.remove(handle).map(drop)
    }
}

pub fn node(handle: Handle) -> Result<Arc<Work>> {
    Driver::get()?;
    NODES.get(handle).map_err(|_| Error::InvalidValue)
}

/// `CUgraphNodeType`.
pub fn node_type(work: &Work) -> u32 {
    match work {
        Work::Kernel(_) => 0,
        Work::Copy(_) => 1,
        Work::Fill(_) => 2,
        Work::Host { .. } => 3,
    }
}

/// An instantiated graph, which outlives the graph that it came from.
pub struct Executable {
    work: Vec<Arc<Work>>,
    /// Launches of one executable never overlap, whatever their streams.
    latest_launch: Mutex<Option<Marker>>,
}

impl Executable {
    pub fn instantiate(graph: &Graph, flags: u64) -> Result<Handle> {
        Context::current()?;
        ensure(flags & !KNOWN_FLAGS == 0, Error::InvalidValue)?;
        let work = graph
            .nodes
            .iter()
            .map(|&handle| node(handle))
            .collect::<Result<_>>()?;
        Ok(EXECUTABLES.insert(Arc::new(Self {
            work,
            latest_launch: Mutex::default(),
        })))
    }

    pub fn destroy(handle: Handle) -> Result {
        Driver::get()?;
        EXECUTABLES
            .remove(handle)
            .map(drop)
            .map_err(|_| Error::InvalidValue)
    }

    pub fn launch(handle: Handle, stream: &Stream) -> Result {
        let executable = EXECUTABLES.get(handle).map_err(|_| Error::InvalidValue)?;
        capture::forbid_on_stream(stream)?;
        let contexts = || {
            executable
                .work
                .iter()
                .filter_map(|work| work.kernel_context())
        };
        contexts().try_for_each(Context::check)?;

        let mut launches = HashMap::new();
        for gpu in contexts().map(|context| context.gpu) {
            launches
                .entry(gpu.ordinal)
                .or_insert_with(|| gpu.next_launch());
        }
        let runs_kernels = !launches.is_empty();
        let mut latest = executable.latest_launch.lock();
        let (previous, executable, context) =
            (latest.take(), executable.clone(), stream.context.clone());
        let job = move || {
            previous.inspect(|previous| previous.wait());
            for work in &executable.work {
                let kernel_context = work.kernel_context();
                work.run(
                    &context,
                    kernel_context.map_or(0, |context| launches[&context.gpu.ordinal]),
                );
                // A fault on another GPU must stop the rest of the graph too.
                if let Some(Err(fault)) = kernel_context.map(Context::check) {
                    context.fail(fault);
                }
            }
        };
        *latest = Some(
            stream
                .context
                .schedule
                .push(&stream.queue, runs_kernels, job),
        );
        Ok(())
    }
}
