//! Calls that order a stream's work, queue work with no accesses of its own, or take the stream
//! away from us.

use super::define::hooks;
use super::recording::{before, on_success, queue_work, with_gap};
use crate::driver::{Context, Status, Stream};
use crate::intercept::process;
use crate::recorder::collectors;

/// For work that ends only when the host, or another process, lets it.
fn wait_outside(stream: Stream, call: impl FnOnce() -> Status) -> Status {
    collectors::note_outside_wait();
    queue_work(stream, call)
}

fn begin_capture(stream: Stream, call: impl FnOnce() -> Status) -> Status {
    collectors::note_capture_begins();
    before(stream, collectors::before_joining_capture, call)
}

hooks! { |call, stream, real|
    cuEventRecord | cuEventRecordWithFlags (_, handle, ..) => queue_work(stream(handle), call);
    cuStreamWaitEvent (handle, ..) => before(stream(handle), collectors::before_joining_capture, call);
    cuCtxRecordEvent (context, _) => {
        process::session().inspect(|session| collectors::before_all_work(session, Context(context).or_current()));
        call()
    };
    cuGreenCtxRecordEvent (green, _) => {
        process::session().inspect(|session| collectors::before_all_work(session, Context::of_green(green)));
        call()
    };
    cuIpcOpenEventHandle (..) => {
        collectors::note_outside_wait();
        call()
    };

    cuLaunchHostFunc | cuLaunchHostFunc_v2 | cuStreamAddCallback (handle, ..) => wait_outside(stream(handle), call);
    cuWaitExternalSemaphoresAsync (.., handle) => wait_outside(stream(handle), call);
    cuSignalExternalSemaphoresAsync (.., handle) => queue_work(stream(handle), call);

    cuStreamBeginCapture | cuStreamBeginCapture_v2 | cuStreamBeginCaptureToGraph | cuStreamBeginRecaptureToGraph (handle, ..) =>
        begin_capture(stream(handle), call);
    cuStreamBeginCaptureToCig (handle, _) =>
        begin_capture(stream(handle), || with_gap(call, "work that is captured into a graphics command list is not recorded"));
    cuStreamEndCapture (..) => on_success(call, collectors::note_capture_ended);

    cuStreamDestroy | cuStreamDestroy_v2 (handle) => before(stream(handle), collectors::before_destroying, call);
}
