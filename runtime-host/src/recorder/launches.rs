//! The path of a launch. Whatever fails on our side, the program's own call is made, once.

use std::sync::Arc;

use smallvec::SmallVec;
use uvmprof_cuda_abi::{Error, Shape};
use uvmprof_trace::Event;

use super::arguments::Arguments;
use super::collectors::{self, LockedStream};
use super::device::{DeviceRecorder, Opened};
use super::flight::Role;
use super::kernels::LoadedKernel;
use super::library_calls;
use super::observer::Submitted;
use super::part::LaunchPart;
use super::repeats::{Candidate, Outcome, Twin};
use super::selection::Selection;
use super::session::Session;
use super::streams::{ContextStream, KnownStream};
use crate::driver::{self, Function, SUCCESS, Status, Stream, StreamKind};
use crate::os::settings;
use crate::sink::Sink;

/// So that a program of nothing but programmatic dependent launches still has epochs.
const LONGEST_CHAIN: u32 = 256;

/// The errors that end a context.
const FAULTS: [Error; 9] = [
    Error::IllegalAddress,
    Error::LaunchTimeout,
    Error::Assert,
    Error::HardwareStackError,
    Error::IllegalInstruction,
    Error::MisalignedAddress,
    Error::InvalidAddressSpace,
    Error::InvalidPc,
    Error::LaunchFailure,
];
/// Those that a launch gets if its kernel has too many registers for its size.
const REGISTER_SHORTAGES: [Error; 2] = [
    Error::LaunchOutOfResources,
    Error::CooperativeLaunchTooLarge,
];

/// One kernel of a call that launches.
pub struct KernelLaunch {
    pub function: Function,
    pub shape: Option<Shape>,
    pub stream: Stream,
    pub arguments: Arguments,
    pub is_programmatic: bool,
}

/// A captured launch has no part: it does not run now, and is collected when its graph does.
pub fn parts_of(
    kernels: impl IntoIterator<Item = KernelLaunch>,
) -> driver::Result<SmallVec<[LaunchPart; 1]>> {
    let running = kernels
        .into_iter()
        .filter(|kernel| kernel.stream.executes());
    let parts = running.map(|kernel| {
        Ok(LaunchPart {
            functions: [kernel.function].into(),
            shapes: [kernel.shape].into(),
            queue: ContextStream::of(kernel.stream)?,
            launcher: None,
            arguments: kernel.arguments,
            is_graph: false,
            is_programmatic: kernel.is_programmatic,
        })
    });
    parts.collect()
}

/// Opens each part, makes the call, and closes each.
pub fn launch(
    session: &'static Session,
    parts: &mut [LaunchPart],
    call: &dyn Fn() -> Status,
    twin: Option<Twin<'_>>,
) -> Status {
    if !settings::probes_are_on() {
        return call();
    }
    if let [part @ LaunchPart { launcher: None, .. }] = parts {
        return record(session, part, call, twin);
    }
    // Every thread takes the parts' locks in one order.
    parts.sort_by_key(|part| (part.launcher.is_some(), part.queue.context.0.0));
    let status = nest(session, parts, call);
    for part in parts {
        if let Some(launcher) = part.launcher.as_ref().filter(|launcher| launcher.is_full) {
            collectors::leave_to(session, launcher, part.queue);
        }
    }
    status
}

fn nest(session: &'static Session, parts: &[LaunchPart], call: &dyn Fn() -> Status) -> Status {
    let Some((part, rest)) = parts.split_first() else {
        return call();
    };
    let Some(launcher) = part.launcher.as_ref().filter(|launcher| !launcher.is_full) else {
        return record(session, part, &|| nest(session, rest, call), None);
    };
    let (proxy, launcher) = (part.queue, launcher.queue);
    proxy.follow(session.sink, launcher);
    let between = || {
        launcher.follow(session.sink, proxy);
        let status = nest(session, rest, call);
        proxy.follow(session.sink, launcher);
        status
    };
    let status = record(session, part, &between, None);
    launcher.follow(session.sink, proxy);
    status
}

fn record(
    session: &'static Session,
    part: &LaunchPart,
    call: &dyn Fn() -> Status,
    twin: Option<Twin<'_>>,
) -> Status {
    let ContextStream { context, stream } = part.queue;
    let known = match session.contexts.get(context) {
        Ok(known) => known,
        Err(error) => return unrecorded(session.sink, error, call),
    };
    let Some(recorder) = known.recorder() else {
        return call();
    };
    let known_stream = match recorder.stream(part.queue) {
        Ok(stream) => stream,
        Err(error) => return unrecorded(session.sink, error, call),
    };
    if recorder.reaches_pageable_memory {
        session
            .pageable
            .catch_up(session.sink, &session.allocations, &session.contexts);
    }
    collectors::before_work_on(session, recorder, &known_stream);

    // Both are held until the launch is queued, so that no other thread's comes between.
    let mut last_collector =
        (session.services.settings.serialise_streams).then(|| recorder.last_collector.lock());
    let mut locked = LockedStream::new(session, recorder, &known_stream);
    let is_dependent = part.is_programmatic && recorder.overlaps_dependents;
    locked.has_programmatic_launches |= is_dependent;
    if !is_dependent || (locked.uncollected.as_ref()).is_some_and(|it| it.launches >= LONGEST_CHAIN)
    {
        locked.collect_if_room();
    }
    let selection = match Selection::make(session, recorder, part, known_stream.id, &mut locked) {
        Ok(selection) => selection,
        Err(error) => return unrecorded(session.sink, error, call),
    };
    if let Some(selection) = selection.as_ref().filter(|selection| selection.skips()) {
        return selection.skip(session, known.gpu, known_stream.id, call);
    }
    // Nothing may come between a kernel and its dependent, and after the exit nothing reads an end mark.
    let may_repeat = !is_dependent
        && collectors::may_defer(session)
        && !selection.as_ref().is_some_and(Selection::overlaps);
    let prepared = context.enter(|| {
        if let Some(&Some(previous)) = last_collector.as_deref() {
            stream.wait_for(previous)?;
        }
        let kernels = part
            .functions
            .iter()
            .map(|function| session.kernel(recorder, *function));
        let kernels = kernels.collect::<driver::Result<SmallVec<[_; 1]>>>()?;
        let candidate = Candidate {
            session,
            recorder,
            part,
            kernels: &kernels,
            stream: &known_stream,
            locked: &mut locked,
        };
        let (key, role) = match twin
            .filter(|_| may_repeat)
            .map(|twin| candidate.repeat_if_possible(twin))
        {
            Some(Outcome::Repeated) => return Ok(None),
            Some(Outcome::Probe(key, role)) => (key, role),
            None => (None, Role::default()),
        };
        let opened = recorder.open(part, &known_stream, &mut locked, &kernels, role)?;
        Ok(Some((opened, kernels, key, role)))
    });
    let status = match prepared {
        Err(error) => return unrecorded(session.sink, error, call),
        Ok(None) => SUCCESS,
        Ok(Some((opened, kernels, key, role))) => {
            let original = opened.original.clone();
            let status = probe(
                session,
                recorder,
                part,
                &known_stream,
                &mut locked,
                (opened, &kernels),
                call,
            );
            if let Some((key, original)) = key.zip(original).filter(|_| status == SUCCESS) {
                // Or the next launch on another stream would undo its isolation.
                if role.isolation.is_some() {
                    _ = context.enter(|| {
                        Ok(collectors::protect(
                            session,
                            recorder,
                            &known_stream,
                            &mut locked,
                            &original,
                        ))
                    });
                }
                recorder.remember(key, original);
            }
            status
        }
    };
    if part
        .launcher
        .as_ref()
        .is_some_and(|launcher| launcher.is_full)
    {
        return status;
    }
    // In these cases work of ours follows at once, or the collector tells the kernel's end.
    let is_sliced = locked.uncollected.as_ref().is_some_and(|it| it.is_sliced);
    if last_collector.is_some() || part.launcher.is_some() || !collectors::may_defer(session) {
        locked.collect();
    } else if selection.is_some() || is_sliced {
        locked.collect_if_room();
    } else if known_stream.kind == StreamKind::PerThread
        && locked.unmarked.is_some()
        && locked.has_room()
    {
        // No other thread can ask about this stream.
        locked.collect();
    }
    // An event would come between a kernel and its dependent, too.
    if known_stream.kind == StreamKind::PerThread
        && !locked.has_programmatic_launches
        && let Some(epoch) = locked.uncollected.as_mut()
        && (epoch.launches, epoch.end) == (1, None)
    {
        epoch.end = context.enter(|| stream.mark()).ok();
    }
    if let Some(last_collector) = &mut last_collector
        && let Ok(ended) = context.enter(|| stream.mark())
    {
        last_collector
            .replace(ended)
            .inspect(|previous| previous.destroy());
    }
    status
}

/// Makes the program's call for a launch that has been opened, and confirms or cancels that.
fn probe(
    session: &'static Session,
    recorder: &DeviceRecorder,
    part: &LaunchPart,
    stream: &KnownStream,
    locked: &mut LockedStream<'_>,
    (opened, kernels): (Opened, &[Arc<LoadedKernel>]),
    call: &dyn Fn() -> Status,
) -> Status {
    if let Some(launcher) = part
        .launcher
        .as_ref()
        .filter(|launcher| launcher.is_full && opened.has_opener)
    {
        launcher.queue.follow(session.sink, part.queue);
    }
    let (id, gpu, observer) = (
        opened.id(),
        recorder.shared().gpu,
        session.services.observer,
    );
    let status = observer.launching(
        Submitted {
            id,
            gpu,
            stream: stream.id,
        },
        call,
    );
    if status == SUCCESS {
        observer.launched(session.sink, id);
        recorder.confirm(opened, part, locked);
        session.record_arguments(id, part, kernels);
        if kernels.iter().all(|kernel| !kernel.has_probes) {
            library_calls::note_unprobed(id, gpu);
        }
        return status;
    }
    let is_one_of = |errors: &[Error]| errors.iter().any(|error| error.status() == status);
    if kernels.iter().any(|kernel| kernel.variable.is_some()) && is_one_of(&REGISTER_SHORTAGES) {
        session.sink.gap(
            "a launch was refused for its size; if it works without probes, they took the \
             registers that it needs, and -maxrregcount gives them back",
        );
    }
    // A launch that blocks gives its kernel's fault. That kernel ran, and its epoch is lost.
    if is_one_of(&FAULTS) {
        session.sink.record(Event::Launch(opened.launch));
    }
    recorder.cancel(id);
    status
}

/// Makes a launch that we failed to prepare for. That matters only if the launch does not fail too.
pub fn unrecorded(
    sink: &dyn Sink,
    error: impl std::fmt::Display,
    call: impl FnOnce() -> Status,
) -> Status {
    let status = call();
    if status == SUCCESS {
        note_unrecorded(sink, error);
    }
    status
}

pub fn note_unrecorded(sink: &dyn Sink, error: impl std::fmt::Display) {
    sink.gap(format_args!("a launch is not recorded: {error}"));
}
