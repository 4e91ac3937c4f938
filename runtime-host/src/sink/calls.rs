//! Times the program's CUDA calls. Only a thread's outermost call counts, so none counts twice,
//! and ours never do.
//!
//! ```text
//! CUPTI     ├───────────── cudaMemcpy ─────────────┤    the call, where CUPTI reports it
//! hook          ├──ours──┬─ cuMemcpy ─┬──ours──┤        the call otherwise
//! ```

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use uvmprof_cuda_abi::Status;
use uvmprof_trace::{CallId, Nanos};

use super::journal::{Entry, Journal, TimedCall};
use crate::os::clock::now;
use crate::os::{panics, threads};

/// They only read the thread's state or look a function up, and would swamp the rest.
const UNRECORDED: [&str; 9] = [
    "cuCtxGetCurrent",
    "cuCtxGetDevice",
    "cuGetExportTable",
    "cuGetProcAddress",
    "cudaGetDevice",
    "cudaGetLastError",
    "cudaPeekAtLastError",
    "cudaPopCallConfiguration",
    "cudaPushCallConfiguration",
];

/// Who saw a call begin, and so must end it.
#[derive(Clone, Copy, PartialEq)]
pub enum SeenBy {
    Hook,
    Cupti { domain: u32, correlation: u32 },
}

#[derive(Clone, Copy)]
struct Running {
    id: CallId,
    seen_by: SeenBy,
    start: Nanos,
    overhead: Nanos,
    /// Set while our own code runs.
    ours_since: Option<Nanos>,
}

thread_local! {
    static RUNNING: Cell<Option<Running>> = const { Cell::new(None) };
    /// Whether a call of ours has done the work of the one that this thread is in.
    pub static IS_REPLACED: Cell<bool> = const { Cell::new(false) };
}

static CUPTI_HAS_STOPPED: AtomicBool = AtomicBool::new(false);

/// CUPTI's callbacks have stopped, perhaps in the middle of calls, which it will never end.
pub fn abandon_cupti_calls() {
    CUPTI_HAS_STOPPED.store(true, Ordering::SeqCst);
}

/// The call that this thread is in.
pub fn current() -> Option<CallId> {
    RUNNING.get().map(|call| call.id)
}

/// As [`current`], unless the thread is doing our work.
pub fn programs_own() -> Option<CallId> {
    let call = RUNNING.get().filter(|call| call.ours_since.is_none());
    call.map(|call| call.id)
}

pub fn begin(seen_by: SeenBy) {
    begin_at(seen_by, now());
}

fn begin_at(seen_by: SeenBy, start: Nanos) {
    static NEXT: AtomicU64 = AtomicU64::new(0);

    let is_stale =
        |call: Running| call.seen_by != SeenBy::Hook && CUPTI_HAS_STOPPED.load(Ordering::SeqCst);
    if RUNNING.get().is_none_or(is_stale) {
        RUNNING.set(Some(Running {
            id: CallId(NEXT.fetch_add(1, Ordering::Relaxed)),
            seen_by,
            start,
            overhead: Nanos(0),
            ours_since: None,
        }));
    }
}

pub fn end(journal: &Journal, seen_by: SeenBy, symbol: &'static str) {
    end_at(journal, seen_by, symbol, now());
}

fn end_at(journal: &Journal, seen_by: SeenBy, symbol: &'static str, end: Nanos) {
    let Some(call) = RUNNING.get().filter(|call| call.seen_by == seen_by) else {
        return;
    };
    RUNNING.set(None);
    let name = plain_name(symbol);
    if !UNRECORDED.contains(&name) {
        let call = TimedCall {
            id: call.id,
            name,
            start: call.start,
            end,
            overhead: call.overhead,
        };
        journal.record(Entry::Call(threads::this_thread(), call));
    }
}

/// Runs one of our hooks. Its time is ours, but for what it spends in [`for_program`].
/// Gives `None` if it panics.
pub fn in_hook<T>(journal: &Journal, symbol: &'static str, hook: impl FnOnce() -> T) -> Option<T> {
    let start = now();
    begin_at(SeenBy::Hook, start);
    set_ours(true, start);
    let result = panics::contain(hook);
    let end = now();
    set_ours(false, end);
    end_at(journal, SeenBy::Hook, symbol, end);
    result
}

pub fn for_program<T>(call: impl FnOnce() -> T) -> T {
    let was_ours = RUNNING.get().is_some_and(|call| call.ours_since.is_some());
    set_ours(false, now());
    let result = call();
    set_ours(was_ours, now());
    result
}

/// If `call` succeeds, the program's own is not made.
pub fn in_place_of_programs(call: impl FnOnce() -> Status) -> Status {
    let status = for_program(call);
    IS_REPLACED.set(status == Status::SUCCESS);
    status
}

/// Keeps whatever this thread calls from now on out of the trace.
pub fn disown_thread() {
    begin(SeenBy::Hook);
    set_ours(true, now());
}

fn set_ours(is_ours: bool, now: Nanos) {
    if let Some(mut call) = RUNNING.get() {
        call.overhead.0 += call.ours_since.map_or(0, |since| now.0 - since.0);
        call.ours_since = is_ours.then_some(now);
        RUNNING.set(Some(call));
    }
}

/// `cudaMemcpy` of `cudaMemcpy_ptds_v7000`.
fn plain_name(symbol: &str) -> &str {
    let name = symbol.trim_start_matches('_');
    name.split_once('_').map_or(name, |(name, _)| name)
}
