//! A process can have one client of CUPTI. If the program wants to be that, we leave for good.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};
use std::{process, thread};

use parking_lot::Mutex;

use super::abi;
use super::enable::{self, Enabled};
use super::library::Library;
use super::queue::{LONGEST_FLUSH, Message, wait_for_flush};
use crate::driver::Context;
use crate::os::debug_log;
use crate::sink::{Sink, calls};

pub const WHY_LEFT: &str = "the program uses CUPTI itself, as PyTorch's profiler does, and a process \
                            can have only one client; to measure, run it with that profiler off";

pub struct Started {
    pub cupti: Library,
    pub enabled: Enabled,
    /// Until the worker takes it.
    pub messages: Mutex<Option<Receiver<Message>>>,
    /// Once there is a trace.
    pub sink: OnceLock<&'static dyn Sink>,
}

pub static STARTED: OnceLock<Result<Started, String>> = OnceLock::new();
/// The process in which we began to start CUPTI, or 0.
static TAKER: AtomicU32 = AtomicU32::new(0);
static WANTED: AtomicBool = AtomicBool::new(false);
static LEFT: AtomicBool = AtomicBool::new(false);
/// Held while we leave, so that the program's other threads wait for that too.
static LEAVING: Mutex<()> = Mutex::new(());
/// The file of the CUPTI that we use.
pub static OUR_COPY: OnceLock<PathBuf> = OnceLock::new();

thread_local! {
    static IS_OUR_CALL: Cell<bool> = const { Cell::new(false) };
    static MUST_DETACH: Cell<bool> = const { Cell::new(false) };
}

/// Runs `take`, unless the program was first.
pub fn take<T>(take: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    TAKER.store(process::id(), SeqCst);
    if is_wanted() {
        return Err(WHY_LEFT.into());
    }
    as_ours(take)
}

/// What CUPTI asks for within `call` is not a claim of the program's.
pub fn as_ours<T>(call: impl FnOnce() -> T) -> T {
    let before = IS_OUR_CALL.replace(true);
    let result = call();
    IS_OUR_CALL.set(before);
    result
}

/// Calls CUPTI only if we are still its client: a call would attach a detached copy again.
pub fn while_ours(call: impl FnOnce(&Started)) {
    if let Some(Ok(started)) = STARTED.get()
        && let Some(_staying) = LEAVING.try_lock_for(LONGEST_FLUSH)
        && !is_wanted()
    {
        call(started);
    }
}

pub fn is_wanted() -> bool {
    WANTED.load(SeqCst)
}

/// Whether CUPTI's callbacks have stopped, perhaps in the middle of a call.
pub fn has_left() -> bool {
    LEFT.load(SeqCst)
}

pub fn is_our_copy(file: &Path) -> bool {
    OUR_COPY.get().is_some_and(|ours| ours == file)
}

/// Returns once the copy of CUPTI in `file` is free for the program.
pub fn give_to(file: &Path) {
    if IS_OUR_CALL.get() || has_left() {
        return;
    }
    // Each wait has a bound: this thread may hold the loader's lock, which CUPTI also takes.
    let _leaving = LEAVING.try_lock_for(3 * LONGEST_FLUSH);
    if WANTED.swap(true, SeqCst) {
        return;
    }
    // This may come before any hook.
    debug_log::start();
    log::debug!("leaving CUPTI to {}", file.display());
    if TAKER.load(SeqCst) != process::id() {
        return;
    }
    let began = Instant::now();
    while STARTED.get().is_none() && began.elapsed() < LONGEST_FLUSH {
        thread::sleep(Duration::from_millis(1));
    }
    if let Some(Ok(started)) = STARTED.get() {
        as_ours(|| leave(started, !is_our_copy(file)));
    }
}

fn leave(started: &Started, for_another_copy: bool) {
    let has_worker = started.messages.lock().take().is_none();
    let flush = |last| match has_worker {
        true => wait_for_flush(started.sink.get().copied(), last),
        false => _ = started.cupti.flush(abi::FLUSH_FORCED),
    };
    // Before, as disabling may drop records, and after, so that no buffer of ours reaches the program.
    flush(false);
    enable::disable(&started.cupti);
    flush(true);
    calls::abandon_cupti_calls();
    LEFT.store(true, SeqCst);
    if for_another_copy {
        // Detaching needs no wait for the GPU if it is done at the end of a driver call.
        MUST_DETACH.set(true);
        let _ = Context::current();
        detach_if_due();
    } else {
        let _ = started.cupti.unsubscribe(started.enabled.subscriber);
    }
}

pub fn detach_if_due() {
    if MUST_DETACH.replace(false)
        && let Some(Ok(Started { cupti, enabled, .. })) = STARTED.get()
    {
        let _ = cupti.unsubscribe(enabled.subscriber);
        let _ = cupti.finalize();
    }
}
