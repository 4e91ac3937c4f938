//! Calls, ranges and thread names on their way to the trace.
//!
//! There is no trace before the first context, and there may never be one. Until then the latest
//! of them wait here, in bounded memory.

use std::borrow::Cow;

use std::collections::{BTreeMap, VecDeque};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use uvmprof_trace::{Call, CallId, Event, EventKind, Nanos, Range, RangeId, RangeKind, ThreadId};

use super::interface::Sink;
use crate::os::per_process::PerProcess;

/// Of each: ranges that are open, thread names, and what has ended.
const MAX_WAITING: usize = 4096;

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

pub struct Journal {
    backlog: PerProcess<Backlog>,
    sink: OnceLock<&'static dyn Sink>,
    /// Whether entries go straight to the sink. It is set only while the backlog is locked.
    is_open: AtomicBool,
    is_closed: AtomicBool,
}

impl Journal {
    pub const fn new() -> Self {
        Self {
            backlog: PerProcess::new(),
            sink: OnceLock::new(),
            is_open: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
        }
    }

    pub fn record(&self, entry: Entry<'_>) {
        if !self.is_open.load(Ordering::Acquire) {
            let mut backlog = self.backlog.lock();
            if !self.is_open.load(Ordering::Acquire) {
                return backlog.keep(entry);
            }
        }
        if let Some(sink) = self
            .sink
            .get()
            .filter(|_| !self.is_closed.load(Ordering::Relaxed))
        {
            entry.write(*sink);
        }
    }

    /// Writes what has waited, and from now on each entry as it comes.
    pub fn open(&self, sink: &'static dyn Sink) {
        let mut backlog = self.backlog.lock();
        self.sink.get_or_init(|| sink);
        std::mem::take(&mut *backlog).write(sink);
        self.is_open.store(true, Ordering::Release);
    }

    /// Later entries are dropped.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    pub fn start_afresh_in_child(&self) {
        self.backlog.abandon();
        self.is_open.store(false, Ordering::Release);
    }
}

impl Entry<'_> {
    fn write(self, sink: &dyn Sink) {
        match self {
            Self::Call(thread, call) => {
                sink.record(Event::Call(Call {
                    id: call.id,
                    thread,
                    name: sink.name(call.name),
                    start: call.start,
                    end: call.end,
                }));
                if call.overhead.0 > 0 {
                    sink.record(Event::Overhead(call.id, call.overhead));
                }
            }
            Self::Range(thread, range) => sink.record(Event::Range(Range {
                id: range.id,
                kind: range.kind,
                name: sink.name(&range.name),
                domain: range.domain.map(|domain| sink.name(domain)),
                thread,
                start: range.start,
                end: range.end,
            })),
            Self::RangeEnd(id, time) => sink.record(Event::RangeEnd(id, time)),
            Self::ThreadName(thread, name) => sink.record(Event::ThreadName(thread, name)),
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
        if self.thread_names.len() > MAX_WAITING {
            self.thread_names.pop_first();
        }
        let dropped = (self.open.len() > MAX_WAITING && self.open.pop_first().is_some())
            || (self.ended.len() > MAX_WAITING && self.ended.pop_front().is_some());
        self.dropped += u64::from(dropped);
    }

    fn write(self, sink: &dyn Sink) {
        sink.record(Event::Recording(EventKind::Calls, Ok(())));

        let names = (self.thread_names.into_iter()).map(|(id, name)| Entry::ThreadName(id, name));
        let open = (self.open.into_values()).map(|(thread, range)| Entry::Range(thread, range));
        for entry in names.chain(self.ended).chain(open) {
            entry.write(sink);
        }
        if self.dropped > 0 {
            sink.gap(format_args!(
                "the earliest {} ranges, marks and calls before the first CUDA context were not kept",
                self.dropped
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    #[test]
    fn entries_wait_for_a_sink_and_stop_when_it_closes_or_the_process_forks() {
        static EVENTS: Mutex<Vec<Event>> = Mutex::new(Vec::new());
        let journal = Journal::new();
        let name = |number| journal.record(Entry::ThreadName(ThreadId(number), "t".into()));
        name(1);
        journal.open(&EVENTS);
        name(2);
        journal.start_afresh_in_child();
        name(3);
        let named = |number| Event::ThreadName(ThreadId(number), "t".into());
        assert_eq!(EVENTS.lock()[1..], [named(1), named(2)]);

        let (journal, before) = (Journal::new(), EVENTS.lock().len());
        journal.open(&EVENTS);
        journal.close();
        journal.record(Entry::RangeEnd(RangeId(1), Nanos(0)));
        assert_eq!(EVENTS.lock().len(), before + 1);
    }
}
