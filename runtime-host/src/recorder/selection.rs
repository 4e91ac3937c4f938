//! Launches that the user chose not to record. They run with their probes off, and no collector.

use uvmprof_trace::{Event, Evidence, GpuId, KernelId, Launch, Shape, StreamId};

use super::device::DeviceRecorder;
use super::filter::LaunchFilter;
use super::observer::Submitted;
use super::part::LaunchPart;
use super::session::Session;
use super::streams::{ContextStream, StreamState};
use super::switches::{LONGEST_WAIT, Lease, Switches};
use crate::driver::{self, SUCCESS, Status};
use crate::os::clock;
use crate::sink::calls;

/// Whether to record one launch. It is dropped once that is queued, before its stream is unlocked.
pub struct Selection<'r> {
    switches: &'r Switches,
    lease: Lease,
    queue: ContextStream,
    kernels: Vec<KernelId>,
    shapes: Vec<Shape>,
}

impl<'r> Selection<'r> {
    /// `None` if all launches are wanted.
    pub fn make(
        session: &Session,
        recorder: &'r DeviceRecorder,
        part: &LaunchPart,
        stream: StreamId,
        state: &mut StreamState,
    ) -> driver::Result<Option<Self>> {
        let Some((filter, switches)) = LaunchFilter::get().zip(recorder.switches.as_ref()) else {
            return Ok(None);
        };
        part.queue.context.enter(|| {
            let (mut kernels, mut variables) = (Vec::new(), Vec::new());
            for &function in &part.functions {
                let loaded = session.kernel(recorder, function)?;
                kernels.push((function, loaded.id));
                variables.extend(loaded.variable.filter(|it| !variables.contains(it)));
            }
            let is_wanted = filter.admit(recorder.shared().gpu, &kernels)?;
            let selection = Self {
                switches,
                lease: switches.acquire(variables, stream, is_wanted),
                queue: part.queue,
                shapes: part.known_shapes(),
                kernels: kernels.into_iter().map(|(_, id)| id).collect(),
            };
            if selection.lease.overlaps {
                session.sink.gap(format_args!(
                    "a skipped launch did not end within {LONGEST_WAIT:?}, so recorded ones on other \
                     streams ran beside it; they may hold its accesses, or lack some of their own"
                ));
            }
            // Its opener also tells the next recorded launch's start from a skipped one's.
            if selection.skips() || !selection.lease.stale.is_empty() {
                state.armed.clear();
            }
            if selection.skips() {
                switches.turn_off(&selection.lease, part.queue.stream)?;
            }
            Ok(Some(selection))
        })
    }

    pub fn skips(&self) -> bool {
        !self.lease.is_on
    }

    /// Whether skipped launches may run beside it.
    pub fn overlaps(&self) -> bool {
        self.lease.overlaps
    }

    pub fn skip(
        &self,
        session: &Session,
        gpu: GpuId,
        stream: StreamId,
        call: &dyn Fn() -> Status,
    ) -> Status {
        let (id, submitted) = (session.services.next_launch(), clock::now());
        let status = session
            .services
            .observer
            .launching(Submitted { id, gpu, stream }, call);
        if status == SUCCESS {
            session.sink.record(Event::Skipped(Launch {
                id,
                gpu,
                stream,
                kernels: self.kernels.clone(),
                submitted,
                call: calls::current(),
                shapes: self.shapes.clone(),
                evidence: Evidence::None,
                repeats: None,
            }));
        }
        status
    }
}

impl Drop for Selection<'_> {
    fn drop(&mut self) {
        let ContextStream { context, stream } = self.queue;
        // Fails only if the context is gone, and its switches with it.
        let _ = context.enter(|| {
            self.switches.release(&self.lease, stream);
            Ok(())
        });
    }
}
