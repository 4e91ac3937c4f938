//! Calls, ranges and thread names on their way to the trace.
//!
//! There is no trace before the first context, and there may never be one. Until then the latest
//! of them wait here, in bounded memory.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};

use uvmprof_trace::{Call, CallId, Event, EventKind, Nanos, Range, RangeId, RangeKind, ThreadId};

use crate::nvtx;
use crate::output::Output;
use crate::per_process::PerProcess;
use crate::session::Session;

/// Of each: ranges that are open, thread names, and what has ended.
const MOST_WAITING: usize = 4096;

pub struct TimedCall {
    pub id: CallId,
    pub name: &'static str,
    pub start: Nanos,
    pub end: Nanos,
    pub overhead: Nanos,
}

pub struct NamedRange<'n> {
    pub id: RangeId,
    pub kind: RangeKind,
    pub name: Cow<'n, str>,
    pub domain: Option<&'static str>,
    pub start: Nanos,
    pub end: Option<Nanos>,
}

pub enum Entry<'n> {
    Call(ThreadId, TimedCall),
    Range(ThreadId, NamedRange<'n>),
    RangeEnd(RangeId, Nanos),
    ThreadName(ThreadId, String),
}

#[derive(Default)]
struct Backlog {
    open: BTreeMap<RangeId, (ThreadId, NamedRange<'static>)>,
    thread_names: BTreeMap<ThreadId, String>,
    ended: VecDeque<Entry<'static>>,
    dropped: u64,
}

static BACKLOG: PerProcess<Backlog> = PerProcess::new();
/// Changes only while the backlog is locked.
static IS_WRITTEN: AtomicBool = AtomicBool::new(false);

thread_local! {
    static THREAD: Cell<Option<ThreadId>> = const { Cell::new(None) };
}

pub fn this_thread() -> ThreadId {
    // SAFETY: the call has no arguments and cannot fail.
    let ask = || ThreadId(unsafe { libc::syscall(libc::SYS_gettid) } as u32);
    let id = THREAD.get().unwrap_or_else(ask);
    THREAD.set(Some(id));
    id
}

pub fn record(entry: Entry<'_>) {
    if !IS_WRITTEN.load(Ordering::Acquire) {
        let mut backlog = BACKLOG.lock();
        if !IS_WRITTEN.load(Ordering::Acquire) {
            let Some(session) = Session::get() else {
                return backlog.keep(entry);
            };
            std::mem::take(&mut *backlog).write(session.output);
            IS_WRITTEN.store(true, Ordering::Release);
        }
    }
    if let Some(session) = Session::get() {
        entry.write(session.output);
    }
}

pub fn start_afresh_in_child() {
    BACKLOG.abandon();
    IS_WRITTEN.store(false, Ordering::Release);
    THREAD.set(None);
}

impl Entry<'_> {
    fn write(self, output: &Output) {
        match self {
            Self::Call(thread, call) => {
                output.record(Event::Call(Call {
                    id: call.id,
                    thread,
                    name: output.name(call.name),
                    start: call.start,
                    end: call.end,
                }));
                if call.overhead.0 > 0 {
                    output.record(Event::Overhead(call.id, call.overhead));
                }
            }
            Self::Range(thread, range) => output.record(Event::Range(Range {
                id: range.id,
                kind: range.kind,
                name: output.name(&range.name),
                domain: range.domain.map(|domain| output.name(domain)),
                thread,
                start: range.start,
                end: range.end,
            })),
            Self::RangeEnd(id, time) => output.record(Event::RangeEnd(id, time)),
            Self::ThreadName(thread, name) => output.record(Event::ThreadName(thread, name)),
        }
    }
}

impl Backlog {
    fn keep(&mut self, entry: Entry<'_>) {
        match entry {
            Entry::Call(thread, call) => self.ended.push_back(Entry::Call(thread, call)),
            Entry::Range(thread, range) => {
                let name = range.name.into_owned().into();
                let range = NamedRange { name, ..range };
                match range.end {
                    Some(_) => self.ended.push_back(Entry::Range(thread, range)),
                    None => drop(self.open.insert(range.id, (thread, range))),
                }
            }
            Entry::RangeEnd(id, time) => {
                if let Some((thread, mut range)) = self.open.remove(&id) {
                    range.end = Some(time);
                    self.ended.push_back(Entry::Range(thread, range));
                }
            }
            Entry::ThreadName(thread, name) => drop(self.thread_names.insert(thread, name)),
        }
        if self.thread_names.len() > MOST_WAITING {
            self.thread_names.pop_first();
        }
        let dropped = (self.open.len() > MOST_WAITING && self.open.pop_first().is_some())
            || (self.ended.len() > MOST_WAITING && self.ended.pop_front().is_some());
        self.dropped += u64::from(dropped);
    }

    fn write(self, output: &Output) {
        output.record(Event::Recording(EventKind::Calls, Ok(())));
        output.record(Event::Recording(EventKind::Ranges, nvtx::state()));
        let names = (self.thread_names.into_iter()).map(|(id, name)| Entry::ThreadName(id, name));
        let open = (self.open.into_values()).map(|(thread, range)| Entry::Range(thread, range));
        for entry in names.chain(self.ended).chain(open) {
            entry.write(output);
        }
        if self.dropped > 0 {
            output.gap(format_args!(
                "the earliest {} ranges, marks and calls before the first CUDA context were not kept",
                self.dropped
            ));
        }
    }
}
