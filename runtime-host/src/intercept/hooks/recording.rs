//! The ways in which an action hands the process's recording to the recorder. Each makes the
//! program's call once, whether or not there is a recording.

use crate::driver::{SUCCESS, Status, Stream};
use crate::intercept::process;
use crate::recorder::{Session, collectors};

pub type Call<'c> = &'c dyn Fn() -> Status;

/// Runs `then` if the call succeeds.
pub fn on_success(call: impl FnOnce() -> Status, then: impl FnOnce()) -> Status {
    let status = call();
    if status == SUCCESS {
        then();
    }
    status
}

/// Records a call that has succeeded. That shows that there is a context, so it may start the recording.
pub fn after(call: impl FnOnce() -> Status, record: impl FnOnce(&'static Session)) -> Status {
    on_success(call, || _ = process::session_or_start().map(record))
}

/// For a call that makes the trace incomplete if it succeeds.
pub fn with_gap(call: impl FnOnce() -> Status, what: &str) -> Status {
    after(call, |session| session.sink.gap(what))
}

/// `action` makes the call if there is a recording.
pub fn around(call: Call<'_>, action: impl FnOnce(&'static Session) -> Status) -> Status {
    process::session().map_or_else(call, action)
}

/// Runs `prepare` first, unless the stream is capturing.
pub fn before(
    stream: Stream,
    prepare: fn(&Session, Stream),
    call: impl FnOnce() -> Status,
) -> Status {
    if let Some(session) = process::session().filter(|_| stream.executes()) {
        prepare(session, stream);
    }
    call()
}

/// For a call that queues work other than a kernel.
pub fn queue_work(stream: Stream, call: impl FnOnce() -> Status) -> Status {
    before(stream, collectors::before_work, call)
}
