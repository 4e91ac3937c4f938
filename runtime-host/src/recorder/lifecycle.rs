//! The beginnings and ends of contexts and of loaded code.

use std::sync::Arc;

use uvmprof_cuda_abi::Handle;
use uvmprof_trace::GpuId;

use super::collectors;
use super::contexts::KnownContext;
use super::drain::{self, Message};
use super::session::Session;
use crate::driver::{self, Context, Device, SUCCESS, Status};
use crate::os::clock;

pub fn created(session: &Session, context: Context) {
    let _ = session.contexts.get_or_add(context, false);
}

pub fn primary_retained(session: &Session, device: Device, primary: Context) {
    *(session.contexts.primary_retains.lock())
        .entry(device)
        .or_default() += 1;
    // On failure, the first launch tries again and reports it.
    let _ = session.contexts.get_or_add(primary, true);
}

/// A green context retains its device's primary one.
pub fn green_created(session: &Session, device: Device, handle: Handle) {
    match Context::of_green(handle).and_then(|it| Ok((it, Context::active_primary(device)?))) {
        Ok((green, primary)) => {
            (session.contexts.green.lock()).insert(green, (primary, device));
            primary_retained(session, device, primary);
        }
        Err(error) => session.sink.gap(format_args!(
            "launches in a green context may be in the wrong epoch: {error}"
        )),
    }
}

pub fn destroy_green(session: &Session, handle: Handle, call: impl FnOnce() -> Status) -> Status {
    let Ok(green) = Context::of_green(handle) else {
        return call();
    };
    let Some((primary, device)) = session.contexts.green.lock().remove(&green) else {
        return call();
    };
    for known in session.contexts.matching(|known| known.handle == primary) {
        if let Some(recorder) = known.recorder() {
            collectors::collect_all(session, recorder, |it| it.queue.context == green);
            recorder.forget_streams(|it| it.queue.context == green);
        }
    }
    release_primary(session, device, call)
}

pub fn release_primary(session: &Session, device: Device, call: impl FnOnce() -> Status) -> Status {
    let left = {
        let mut retains = session.contexts.primary_retains.lock();
        let count = retains.entry(device).or_default();
        *count = count.saturating_sub(1);
        *count
    };
    if left > 0 {
        return call();
    }
    end(session, primary_of(device), call, || {
        matches!(driver::primary_is_active(device), Ok(false))
    })
}

pub fn reset_primary(session: &Session, device: Device, call: impl FnOnce() -> Status) -> Status {
    end(session, primary_of(device), call, || true)
}

pub fn destroy(session: &Session, context: Context, call: impl FnOnce() -> Status) -> Status {
    end(session, |known| known.handle == context, call, || true)
}

fn primary_of(device: Device) -> impl Fn(&KnownContext) -> bool {
    move |known| known.primary && known.gpu == GpuId(device as u32)
}

/// Lets queued collectors run, makes the call, and forgets the contexts if they are `gone`.
fn end(
    session: &Session,
    is_ending: impl Fn(&KnownContext) -> bool,
    call: impl FnOnce() -> Status,
    gone: impl FnOnce() -> bool,
) -> Status {
    let ending = session.contexts.matching(is_ending);
    settle(session, &ending);
    if !ending.is_empty() {
        session.services.observer.context_ending(session.sink);
    }
    let now = clock::now();
    let status = call();
    if status == SUCCESS && gone() {
        for known in ending {
            session.contexts.remove(known.id);
            session.allocations.free_all_of(known.id, now);
            session.peers.forget(session.sink, known.id, now);
            session.services.drain.send(Message::Detach(known.id));
        }
    }
    status
}

/// For the program's exit: collects all launches, and waits for that within bounds.
pub fn settle_all(session: &Session) {
    session.poller.stop();
    settle(session, &session.contexts.matching(|_| true));
}

fn settle(session: &Session, contexts: &[Arc<KnownContext>]) {
    // A stream of any context may have launched a graph with kernels in these.
    let has_proxies = contexts.iter().any(|known| known.has_proxies());
    let all = has_proxies.then(|| session.contexts.matching(|_| true));
    for recorder in (all.as_deref().unwrap_or(contexts).iter()).filter_map(|known| known.recorder())
    {
        collectors::collect_all(session, recorder, |_| true);
    }
    let rings = (contexts.iter()).filter_map(|known| Some(known.recorder()?.shared().clone()));
    drain::settle(&Vec::from_iter(rings));
    contexts
        .iter()
        .filter_map(|known| known.recorder())
        .for_each(collectors::settle_repeats);
}

/// Its handles and its variables' addresses may be given out again.
pub fn code_unloaded(session: &Session) {
    for known in session.contexts.matching(|_| true) {
        known.recorder().inspect(|recorder| recorder.forget_code());
    }
    session.allocations.free_unloaded_variables();
}
