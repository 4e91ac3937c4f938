//! Instantiated graphs, which outlive the graphs that they came from.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use uvmprof_virtual_abi::*;

use super::plan::{Plan, Step};
use super::run::Launch;
use super::update::{self, UpdateFailure};
use super::{Graph, Node, Work};
use crate::context::Context;
use crate::driver::Driver;
use crate::handles::{Kind, Table, unique_id};
use crate::memory::graph_owned::GraphMemory;
use crate::scheduling::queue::Marker;
use crate::streams::capture;
use crate::streams::stream::Stream;

static EXECUTABLES: Table<Executable> = Table::new(Kind::Executable);

/// `CUgraphInstantiate_flags`.
const AUTO_FREE: u64 = 1;
pub const UPLOAD: u64 = 2;
const DEVICE_LAUNCH: u64 = 4;
const KNOWN_FLAGS: u64 = 0xf;
/// `CUDA_GRAPH_INSTANTIATE_ERROR`.
const FAILED: u32 = 1;

pub struct Executable {
    pub id: u64,
    pub flags: u64,
    plan: Mutex<Plan>,
    /// Launches of one executable never overlap, whatever their streams.
    latest_launch: Mutex<Option<Marker>>,
    _instance: Arc<()>,
}

impl Executable {
    /// Fills in the outcome and the node at fault.
    pub fn instantiate(graph: &Graph, requested: &mut InstantiateParams) -> Result<Handle> {
        (requested.outcome, requested.failed_node) = (FAILED, Handle::NULL);
        Context::current()?;
        let exclusive = AUTO_FREE | DEVICE_LAUNCH;
        ensure(
            requested.flags & !KNOWN_FLAGS == 0 && requested.flags & exclusive != exclusive,
            Error::InvalidValue,
        )?;
        let plan = Plan::of(graph).map_err(|(failure, node)| {
            (requested.outcome, requested.failed_node) = (failure as u32, node);
            Error::InvalidValue
        })?;
        let (may_repeat, instance) = (graph.can_be_copied(), Arc::new(()));
        let latest = &mut graph.contents.lock().instance;
        ensure(
            may_repeat || latest.strong_count() == 0,
            Error::NotSupported,
        )?;
        *latest = Arc::downgrade(&instance);
        requested.outcome = 0;
        Ok(EXECUTABLES.insert(Arc::new(Self {
            id: unique_id(),
            flags: requested.flags & !UPLOAD,
            plan: Mutex::new(plan),
            latest_launch: Mutex::default(),
            _instance: instance,
        })))
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        Driver::get()?;
        EXECUTABLES.get(handle).map_err(|_| Error::InvalidValue)
    }

    pub fn destroy(handle: Handle) -> Result {
        Self::get(handle)?;
        EXECUTABLES.remove(handle).map(drop)
    }

    /// Takes all the parameters of `graph`, or none.
    pub fn update(&self, graph: &Graph) -> std::result::Result<(), UpdateReport> {
        let mut new = Plan::of(graph).map_err(|(_, node)| UpdateFailure::Other.at(node))?;
        let mut plan = self.plan.lock();
        update::inherit(&plan, &mut new)?;
        *plan = new;
        Ok(())
    }

    pub fn set(&self, node: &Node, new: Work) -> Result {
        self.with_step(node, |step| {
            let new = step.work.succeeded_by(new)?;
            update::check_work(&step.work, &new).map_err(|_| Error::InvalidValue)?;
            match &new {
                Work::Copy(copy) => {
                    ensure(copy.description.extent.is_linear(), Error::InvalidValue)?
                }
                Work::Child(child) => {
                    let mut body = Plan::of(child).map_err(|_| Error::InvalidValue)?;
                    update::inherit(&step.bodies[0], &mut body).map_err(|_| Error::InvalidValue)?;
                    step.bodies[0] = body;
                }
                _ => {}
            }
            step.work = new;
            Ok(())
        })
    }

    /// Whether a node is enabled, after changing that to `new`.
    pub fn enabled(&self, node: &Node, new: Option<bool>) -> Result<bool> {
        self.with_step(node, |step| {
            ensure(
                matches!(step.work, Work::Kernel(_) | Work::Copy(_) | Work::Fill(_)),
                Error::InvalidValue,
            )?;
            step.enabled = new.unwrap_or(step.enabled);
            Ok(step.enabled)
        })
    }

    pub fn launch(&self, stream: &Stream) -> Result {
        capture::forbid_on_stream(stream)?;
        let mut latest = self.latest_launch.lock();
        // Later changes must not reach this launch.
        let mut plan = self.plan.lock().clone();
        let (mut contexts, mut memory) = (Vec::new(), Vec::new());
        plan.visit(&mut |step| match &step.work {
            Work::Allocate(allocated) => memory.push((allocated.clone(), true)),
            Work::Free(freed) => memory.push((freed.clone(), false)),
            work => contexts.extend(work.kernel_context().cloned()),
        });
        contexts.iter().try_for_each(|context| context.check())?;
        self.promise(&memory)?;
        plan.visit(&mut |step| match &step.work {
            Work::RecordEvent(event) => step.record = Some(event.promise()),
            Work::WaitEvent(event) => step.record = event.queued(),
            _ => {}
        });

        let mut numbers = HashMap::new();
        for gpu in contexts.iter().map(|context| context.gpu) {
            numbers
                .entry(gpu.ordinal)
                .or_insert_with(|| gpu.next_launch());
        }
        let (previous, context) = (latest.take(), stream.context.clone());
        let job = move || {
            previous.inspect(|previous| previous.wait());
            Launch {
                context: &context,
                numbers: &numbers,
            }
            .run(&plan);
        };
        *latest = Some(
            stream
                .context
                .schedule
                .push(&stream.queue, !contexts.is_empty(), job),
        );
        Ok(())
    }

    /// Checks and notes a launch's allocations (true) and frees (false), which are in order.
    fn promise(&self, changes: &[(Arc<GraphMemory>, bool)]) -> Result {
        let mut allocated = HashMap::new();
        for (memory, allocates) in changes {
            let before = allocated
                .insert(memory.address(), *allocates)
                .unwrap_or(memory.is_promised());
            ensure(
                before != *allocates || before && self.flags & AUTO_FREE != 0,
                Error::InvalidValue,
            )?;
        }
        changes.iter().try_for_each(|(memory, allocates)| {
            if !allocates {
                return memory.claim();
            }
            memory.promise();
            Ok(())
        })
    }

    fn with_step<T>(&self, node: &Node, change: impl FnOnce(&mut Step) -> Result<T>) -> Result<T> {
        change(given(self.plan.lock().step_of(node.id))?)
    }
}
