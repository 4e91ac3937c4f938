//! Waiting for the work of streams, which a capture forbids.

use std::sync::Arc;

use uvmprof_virtual_abi::{Error, Result, ensure};

use super::capture;
use super::stream::Stream;
use crate::context::Context;
use crate::scheduling::queue::Marker;
use crate::scheduling::schedule::Schedule;

pub fn for_context(context: &Context) -> Result {
    capture::forbid_in_context(context.id)?;
    context.schedule.wait_for_everything();
    context.after_waiting()
}

/// Puts what `submit` queues after all pending work of the stream's context and of `others`,
/// and before what their blocking streams get later.
pub fn serialize_with(
    stream: &Stream,
    others: &[Arc<Context>],
    submit: impl FnOnce() -> Result,
) -> Result {
    capture::forbid_on_stream(stream)?;
    let contexts = others.iter().chain([&stream.context]);
    let earlier: Vec<_> = contexts
        .flat_map(|context| context.schedule.tails())
        .collect();
    stream.enqueue(move || earlier.iter().for_each(Marker::wait));
    submit()?;
    for Schedule { legacy, .. } in others.iter().map(|other| &other.schedule) {
        let done = stream.queue.tail();
        legacy.push(Box::new(move || done.wait()), false);
    }
    Ok(())
}

pub fn for_stream(stream: &Stream) -> Result {
    pending(stream)?.iter().for_each(Marker::wait);
    stream.context.after_waiting()
}

pub fn query(stream: &Stream) -> Result {
    ensure(
        pending(stream)?.iter().all(Marker::is_reached),
        Error::NotReady,
    )?;
    stream.context.after_waiting()
}

fn pending(stream: &Stream) -> Result<Vec<Marker>> {
    capture::forbid_on_stream(stream)?;
    capture::forbid_unsafe_call()?;
    Ok(stream.context.schedule.pending(&stream.queue))
}
