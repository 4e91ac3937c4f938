//! Runs a twin in the place of a launch that is proven to touch the same pages as an earlier one.

use std::sync::Arc;

use uvmprof_trace::{Event, Repeat};

use super::arguments::Key;
use super::collectors::{self, LockedStream};
use super::device::DeviceRecorder;
use super::end_marks::Unmarked;
use super::flight::{Original, Role};
use super::kernels::LoadedKernel;
use super::observer::Submitted;
use super::part::LaunchPart;
use super::session::Session;
use super::streams::KnownStream;
use crate::driver::{Function, SUCCESS, Status};
use crate::os::clock;
use crate::sink::calls;

/// How to make a launch with no probes.
#[derive(Clone, Copy)]
pub enum Twin<'a> {
    /// Makes the program's call with another kernel.
    Kernel(&'a dyn Fn(Function) -> Status),
    /// With the key of all its kernels.
    Graph(&'a Key, &'a dyn Fn() -> Status),
}

pub enum Outcome {
    Repeated,
    /// The launch is still to be made, with probes. If it has a key, it can become that's original.
    Probe(Option<Key>, Role),
}

/// One launch, while its stream is locked and its context is current.
pub struct Candidate<'a, 'r> {
    pub session: &'static Session,
    pub recorder: &'a DeviceRecorder,
    pub part: &'a LaunchPart,
    pub kernels: &'a [Arc<LoadedKernel>],
    pub stream: &'a KnownStream,
    pub locked: &'a mut LockedStream<'r>,
}

impl Candidate<'_, '_> {
    pub fn repeat_if_possible(mut self, twin: Twin<'_>) -> Outcome {
        let (function, key) = match twin {
            Twin::Kernel(_) => self.kernel_and_key().unzip(),
            // Only an event keeps a graph and its twin from overlapping, and there is no room for one.
            Twin::Graph(key, _) => (None, (!self.locked.is_stalled).then(|| key.clone())),
        };
        let Some(key) = key else {
            return Outcome::Probe(None, Role::default());
        };
        let mut role = Role {
            may_be_repeated: true,
            isolation: None,
        };
        match self.recorder.original(&key) {
            None => {}
            // It has shown that it repeats, so it is worth a turn by itself.
            Some(original) if original.is_spoiled() => {
                role.isolation = collectors::isolate(
                    self.session,
                    self.recorder,
                    self.stream,
                    self.locked.order,
                );
            }
            Some(original) => {
                let call = || match (twin, function) {
                    (Twin::Kernel(call), Some(function)) => call(function),
                    (Twin::Graph(_, call), _) => call(),
                    (Twin::Kernel(_), None) => unreachable!("a kernel with a key has a twin"),
                };
                let is_safe = self.recorder.flight.is_safe(&original)
                    || collectors::protect(
                        self.session,
                        self.recorder,
                        self.stream,
                        self.locked,
                        &original,
                    );
                // If the twin is refused, the kernel is too, and gives the program its error.
                return match is_safe && self.run(&original, &call) {
                    true => Outcome::Repeated,
                    false => Outcome::Probe(None, Role::default()),
                };
            }
        }
        Outcome::Probe(Some(key), role)
    }

    fn kernel_and_key(&self) -> Option<(Function, Key)> {
        let (part, [kernel]) = (self.part, self.kernels) else {
            return None;
        };
        let function = twin_of(self.session, self.recorder, kernel)?;
        Some((
            function,
            part.arguments
                .key(part.functions[0], part.shapes[0]?, kernel)?,
        ))
    }

    fn run(&mut self, original: &Original, call: &dyn Fn() -> Status) -> bool {
        let Self {
            session,
            part,
            kernels,
            ..
        } = *self;
        let (id, gpu, stream) = (
            session.services.next_launch(),
            self.recorder.shared().gpu,
            self.stream.id,
        );
        let (observer, submitted) = (session.services.observer, clock::now());
        if observer.launching(Submitted { id, gpu, stream }, &|| {
            calls::in_place_of_programs(call)
        }) != SUCCESS
        {
            return false;
        }
        observer.launched(session.sink, id);
        session.sink.record(Event::Repeat(Repeat {
            id,
            original: original.launch,
            stream,
            submitted,
            call: calls::current(),
        }));
        session.record_arguments(id, part, kernels);
        let (launches, mut entries) = self
            .locked
            .unmarked
            .take()
            .map_or((0, Default::default()), |it| (it.launches, it.entries));
        entries.extend(part.is_graph.then(|| self.locked.queued.add(1)));
        self.locked.unmarked = Some(Unmarked {
            launch: id,
            submitted,
            launches: launches + 1,
            entries,
        });
        true
    }
}

/// Loads a kernel's twin the first time that this cannot hang the program. Its context must be current.
pub fn twin_of(
    session: &Session,
    recorder: &DeviceRecorder,
    kernel: &LoadedKernel,
) -> Option<Function> {
    let twin = kernel.twin.as_ref()?;
    if twin.needs_loading() {
        let _no_new_poller = session.services.loading.lock();
        let may_be_held =
            collectors::may_wait_for_host(session, recorder) || recorder.is_backed_up();
        if !may_be_held || recorder.is_idle() || twin.is_kernel_unloaded() {
            twin.load();
        }
    }
    twin.function()
}
