//! The path of a launch. Whatever fails on our side, the program's own call is made, once.

use cudarc::driver::sys::CUresult;

use crate::driver::{self, Function, SUCCESS, Status, Stream};
use crate::session::{Session, after};

pub fn launch(functions: &[Function], stream: Stream, call: impl FnOnce() -> Status) -> Status {
    // A captured launch does not run now, and is collected when its graph does.
    let Some(session) = stream.executes().then(Session::get_or_start).flatten() else {
        return call();
    };
    let known = stream
        .context()
        .and_then(|context| Ok((context, session.contexts.get(session, context)?)));
    let (context, known) = match known {
        Ok(found) => found,
        Err(error) => return despite(session, error, call),
    };
    let Some(recorder) = known.recorder() else {
        return call();
    };

    let lane = match stream.id() {
        Ok(id) => recorder.lane(id),
        Err(error) => return despite(session, error, call),
    };
    // Held until the collector is queued, so that no other thread's launch comes between.
    let mut lane = lane.lock();
    let opened = match context.enter(|| recorder.open(session, functions, stream, &mut lane)) {
        Ok(opened) => opened,
        Err(error) => return despite(session, error, call),
    };

    let status = call();
    if status == SUCCESS {
        recorder.close(session, opened, context, stream);
    } else {
        if opened.has_probes() && is_for_want_of_registers(status) {
            session.output.gap(
                "a launch was refused for its size; if it works without probes, they took the \
                 registers that it needs, and -maxrregcount gives them back",
            );
        }
        recorder.cancel(session, opened.id());
    }
    status
}

fn is_for_want_of_registers(status: Status) -> bool {
    [
        CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
        CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
    ]
    .map(|error| error as Status)
    .contains(&status)
}

/// Our failure matters only if the program's launch does not fail too.
fn despite(session: &Session, error: driver::DriverError, call: impl FnOnce() -> Status) -> Status {
    after(call, |_| {
        session
            .output
            .gap(format_args!("a launch is not recorded: {error}"))
    })
}

pub fn unrecorded(means: &str, call: impl FnOnce() -> Status) -> Status {
    after(call, |session| {
        session.output.gap(format_args!(
            "launches by {means} are not recorded; their accesses are missing or in a later epoch"
        ));
    })
}

/// Handles and variables' addresses may be reused after this.
pub fn unload_code(call: impl FnOnce() -> Status) -> Status {
    let status = call();
    for known in Session::get()
        .iter()
        .flat_map(|session| session.contexts.matching(|_| true))
    {
        known.recorder().inspect(|recorder| recorder.forget_code());
    }
    status
}

pub fn destroy_stream(stream: Stream, call: impl FnOnce() -> Status) -> Status {
    let session = Session::get().filter(|_| stream.executes());
    if let Some((session, Ok(id))) = session.map(|session| (session, stream.id())) {
        let context = stream
            .context()
            .and_then(|context| session.contexts.get(session, context));
        if let Some(recorder) = context.as_ref().ok().and_then(|known| known.recorder()) {
            recorder.forget_lane(id);
        }
    }
    call()
}
