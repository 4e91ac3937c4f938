//! Calls that wait for a GPU, or ask whether its work has ended.

use super::define::hooks;
use super::recording::{Call, around};
use crate::driver::{self, Context, Status};
use crate::recorder::collectors;

fn wait(
    context: impl FnOnce() -> driver::Result<Context>,
    covers_all: bool,
    call: Call<'_>,
) -> Status {
    around(call, |session| {
        collectors::wait(session, context, covers_all, call)
    })
}

// The collectors before an event were queued as it was recorded, so its hooks have nothing to add.
hooks! { |call, stream, real|
    cuCtxSynchronize () => wait(Context::current, true, call);
    cuCtxSynchronize_v2 (context) => wait(|| Context(context).or_current(), true, call);
    cuStreamSynchronize (handle) => wait(|| stream(handle).context(), false, call);
    cuEventSynchronize (_) => call();

    Poll:
    cuStreamQuery (handle) => wait(|| stream(handle).context(), false, call);
    cuEventQuery (_) => call();
}
