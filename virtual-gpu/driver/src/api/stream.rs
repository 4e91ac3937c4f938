//! Streams, events and host functions.

use std::sync::Arc;

use uvmprof_virtual_abi::*;

use crate::context::Context;
use crate::graph::Work;
use crate::scheduling::attributes;
use crate::streams::event::Event;
use crate::streams::stream::Stream;
use crate::streams::{capture, waits};
use crate::submit;
use crate::work::words::{self, Words};

entry_points! {
    cuStreamCreate(stream, flags) => stream.put_with(|| Stream::create(flags, 0));
    cuStreamCreateWithPriority(stream, flags, priority) =>
        stream.put_with(|| Stream::create(flags, priority));
    cuStreamDestroy, cuStreamDestroy_v2(stream) => {
        let stream = Stream::remove(stream)?;
        capture::abandon_from(&stream);
        stream.context.check()
    };
    cuStreamSynchronize(stream) => waits::for_stream(&Stream::get(DEFAULT, stream)?);
    cuStreamQuery(stream) => waits::query(&Stream::get(DEFAULT, stream)?);
    cuStreamGetCtx(stream, context) => {
        let stream = Stream::get(DEFAULT, stream)?;
        context.put(if stream.green == Handle::NULL { stream.context.handle } else { stream.green })
    };
    cuStreamGetCtx_v2(stream, context, green_context) => {
        let stream = Stream::get(DEFAULT, stream)?;
        context.offer(stream.context.handle);
        green_context.offer(stream.green);
        Ok(())
    };
    cuStreamGetDevice(stream, device) =>
        device.put(Stream::get(DEFAULT, stream)?.context.gpu.ordinal);
    cuStreamGetId(stream, id) => id.put(Stream::get(DEFAULT, stream)?.queue.id);
    cuStreamGetFlags(stream, flags) => flags.put(Stream::get(DEFAULT, stream)?.flags());
    cuStreamGetPriority(stream, priority) =>
        priority.put(Stream::get(DEFAULT, stream)?.queue.priority);
    cuStreamGetAttribute(stream, id, value) => {
        let queue = Stream::get(DEFAULT, stream)?.queue;
        value.put(queue.attributes.lock().get(stream_attribute(id)?)?)
    };
    cuStreamSetAttribute(stream, id, value) => {
        let queue = Stream::get(DEFAULT, stream)?.queue;
        // SAFETY: the caller filled in the member for this id.
        unsafe { queue.attributes.lock().set(stream_attribute(id)?, given(value)?) }
    };
    cuStreamCopyAttributes(to, from) => {
        let attributes = Stream::get(DEFAULT, from)?.queue.attributes.lock().clone();
        *Stream::get(DEFAULT, to)?.queue.attributes.lock() = attributes;
        Ok(())
    };

    cuStreamWaitValue32, cuStreamWaitValue32_v2(stream, address, value, flags) =>
        on_word(&Stream::get(DEFAULT, stream)?, words::WAIT_32, address, value.into(), flags);
    cuStreamWaitValue64, cuStreamWaitValue64_v2(stream, address, value, flags) =>
        on_word(&Stream::get(DEFAULT, stream)?, words::WAIT_64, address, value, flags);
    cuStreamWriteValue32, cuStreamWriteValue32_v2(stream, address, value, flags) =>
        on_word(&Stream::get(DEFAULT, stream)?, words::WRITE_32, address, value.into(), flags);
    cuStreamWriteValue64, cuStreamWriteValue64_v2(stream, address, value, flags) =>
        on_word(&Stream::get(DEFAULT, stream)?, words::WRITE_64, address, value, flags);
    cuStreamBatchMemOp, cuStreamBatchMemOp_v2(stream, count, batch, flags) => {
        let stream = Stream::get(DEFAULT, stream)?;
        ensure(count < 256 && flags == 0, Error::InvalidValue)?;
        // SAFETY: the caller passed that many.
        let batch = unsafe { list(batch, count as usize) }?;
        submit::work(&stream, Work::Words(Words::new(batch.into())?.into())).map(drop)
    };

    // The newer form's last parameter only says how a thread waits.
    cuLaunchHostFunc, cuLaunchHostFunc_v2(stream, function, data, ..) => {
        let function = function.ok_or(Error::InvalidValue)?;
        submit::work(&Stream::get(DEFAULT, stream)?, Work::Host { function, data }).map(drop)
    };
    cuStreamAddCallback(stream, callback, data, flags) => {
        let callback = callback.filter(|_| flags == 0).ok_or(Error::InvalidValue)?;
        call_back(&Stream::get(DEFAULT, stream)?, move |status| callback(stream, status, data))
    };

    cuEventCreate(event, flags) => event.put_with(|| Event::create(flags));
    cuEventDestroy, cuEventDestroy_v2(event) => Event::destroy(event);
    cuEventRecord(event, stream) => Event::get(event)?.record(&Stream::get(DEFAULT, stream)?);
    cuEventRecordWithFlags(event, stream, flags) =>
        use_event(event, &Stream::get(DEFAULT, stream)?, flags, Event::record, Work::RecordEvent);
    cuStreamWaitEvent(stream, event, flags) =>
        use_event(event, &Stream::get(DEFAULT, stream)?, flags, Event::make_wait, Work::WaitEvent);
    cuCtxRecordEvent(context, event) =>
        Event::get(event)?.record_everything(Context::named(context)?);
    cuEventSynchronize(event) => Event::get(event)?.synchronize();
    cuEventQuery(event) => Event::get(event)?.query();
    cuEventElapsedTime, cuEventElapsedTime_v2(milliseconds, start, end) =>
        milliseconds.put(Event::get(start)?.milliseconds_until(&*Event::get(end)?)?);
}

/// Unlike a host function, a callback runs even after a fault, and is told of it.
fn call_back(stream: &Stream, callback: impl FnOnce(Status) + Send + 'static) -> Result {
    capture::forbid_on_stream(stream)?;
    let context = stream.context.clone();
    stream.enqueue(move || callback(context.after_waiting().into()));
    Ok(())
}

/// The only flag for recording or awaiting an event makes a node of it in a captured graph.
fn use_event(
    event: Handle,
    stream: &Stream,
    flags: u32,
    direct: fn(&Event, &Stream) -> Result,
    node: fn(Arc<Event>) -> Work,
) -> Result {
    let event = Event::get(event)?;
    match flags {
        0 => direct(&event, stream),
        1 if capture::is_capturing(stream)? => submit::work(stream, node(event)).map(drop),
        1 => Err(Error::IllegalState),
        _ => Err(Error::InvalidValue),
    }
}

fn stream_attribute(id: u32) -> Result<u32> {
    ensure(attributes::OF_STREAMS.contains(&id), Error::InvalidValue).map(|()| id)
}

fn on_word(stream: &Stream, operation: u32, address: Address, value: u64, flags: u32) -> Result {
    let words = Words::new(vec![[operation.into(), address, value, flags.into(), 0, 0]])?;
    submit::work(stream, Work::Words(words.into())).map(drop)
}
