//! Streams, events and host functions.

use uvmprof_virtual_abi::*;

use crate::work::event::Event;
use crate::work::stream::Stream;
use crate::work::{Work, capture};

entry_points! {
    cuStreamCreate 2000 (stream: Out<Handle>, flags: u32) =>
        stream.put_with(|| Stream::create(flags, 0));
    cuStreamCreateWithPriority 5050 (stream: Out<Handle>, flags: u32, priority: i32) =>
        stream.put_with(|| Stream::create(flags, priority));
    cuStreamDestroy 2000, cuStreamDestroy_v2 4000 (stream: Handle) => Stream::destroy(stream);
    cuStreamSynchronize 2000, cuStreamSynchronize_ptsz 7000 (stream: Handle) =>
        Stream::get(DEFAULT, stream)?.synchronize();
    cuStreamQuery 2000, cuStreamQuery_ptsz 7000 (stream: Handle) =>
        Stream::get(DEFAULT, stream)?.query();
    cuStreamGetCtx 9020, cuStreamGetCtx_ptsz 9020 (stream: Handle, context: Out<Handle>) =>
        context.put(Stream::get(DEFAULT, stream)?.context.handle);
    cuStreamGetCtx_v2 12050, cuStreamGetCtx_v2_ptsz 12050
        (stream: Handle, context: Out<Handle>, green_context: Out<Handle>) => {
        context.offer(Stream::get(DEFAULT, stream)?.context.handle);
        green_context.offer(Handle::NULL);
        Ok(())
    };
    cuStreamGetDevice 12080, cuStreamGetDevice_ptsz 12080 (stream: Handle, device: Out<i32>) =>
        device.put(Stream::get(DEFAULT, stream)?.context.gpu.ordinal);
    cuStreamGetId 12000, cuStreamGetId_ptsz 12000 (stream: Handle, id: Out<u64>) =>
        id.put(Stream::get(DEFAULT, stream)?.queue.id);
    cuStreamGetFlags 5050, cuStreamGetFlags_ptsz 7000 (stream: Handle, flags: Out<u32>) =>
        flags.put(Stream::get(DEFAULT, stream)?.flags());
    cuStreamGetPriority 5050, cuStreamGetPriority_ptsz 7000 (stream: Handle, priority: Out<i32>) =>
        priority.put(Stream::get(DEFAULT, stream)?.queue.priority);

    cuLaunchHostFunc 10000, cuLaunchHostFunc_ptsz 10000
        (stream: Handle, function: HostFunction, data: usize) => {
        let function = function.ok_or(Error::InvalidValue)?;
        Stream::get(DEFAULT, stream)?.submit(Work::Host { function, data }).map(drop)
    };
    cuStreamAddCallback 5000, cuStreamAddCallback_ptsz 7000
        (stream: Handle, callback: StreamCallback, data: usize, flags: u32) => {
        let callback = callback.filter(|_| flags == 0).ok_or(Error::InvalidValue)?;
        call_back(&Stream::get(DEFAULT, stream)?, move |status| callback(stream, status, data))
    };

    cuEventCreate 2000 (event: Out<Handle>, flags: u32) => event.put_with(|| Event::create(flags));
    cuEventDestroy 2000, cuEventDestroy_v2 4000 (event: Handle) => Event::destroy(event);
    cuEventRecord 2000, cuEventRecord_ptsz 7000 (event: Handle, stream: Handle) =>
        Event::get(event)?.record(&Stream::get(DEFAULT, stream)?);
    cuEventRecordWithFlags 11010, cuEventRecordWithFlags_ptsz 11010
        (event: Handle, stream: Handle, flags: u32) =>
        Event::get(event)?.record(&event_stream(DEFAULT, stream, flags)?);
    cuStreamWaitEvent 3020, cuStreamWaitEvent_ptsz 7000
        (stream: Handle, event: Handle, flags: u32) =>
        Event::get(event)?.hold_back(&event_stream(DEFAULT, stream, flags)?);
    cuEventSynchronize 2000 (event: Handle) => Event::get(event)?.synchronize();
    cuEventQuery 2000 (event: Handle) => Event::get(event)?.query();
    cuEventElapsedTime 2000, cuEventElapsedTime_v2 12080
        (milliseconds: Out<f32>, start: Handle, end: Handle) =>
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
fn event_stream(default: DefaultStream, stream: Handle, flags: u32) -> Result<Stream> {
    let stream = Stream::get(default, stream)?;
    ensure(flags <= 1, Error::InvalidValue)?;
    if flags == 1 {
        ensure(capture::is_capturing(&stream)?, Error::IllegalState)?;
        stop_unsupported("external events in a captured stream");
    }
    Ok(stream)
}
