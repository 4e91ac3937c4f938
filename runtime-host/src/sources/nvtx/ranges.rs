//! Opens and closes ranges.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};

use uvmprof_trace::{Nanos, RangeId, RangeKind, ThreadId};

use super::text::Handle;
use crate::os::{clock, threads};
use crate::sink::journal::{Entry, Journal, NamedRange};

/// Some programs push and never pop. Ranges further out than this stay open.
const DEEPEST: usize = 4096;
/// What a push or pop gives on failure.
const NO_LEVEL: c_int = -1;

#[derive(Default)]
struct Stack {
    depth: c_int,
    innermost: VecDeque<RangeId>,
}

thread_local! {
    static STACKS: RefCell<HashMap<Handle, Stack>> = RefCell::default();
}

/// Gives `None` while the thread ends.
fn with_stack<T>(domain: Handle, change: impl FnOnce(&mut Stack) -> Option<T>) -> Option<T> {
    let changed =
        STACKS.try_with(|all| change(all.try_borrow_mut().ok()?.entry(domain).or_default()));
    changed.ok()?
}

pub struct Ranges {
    pub journal: &'static Journal,
    /// Ends the CPU's epoch, so that each lies inside a range or outside it. Gives that moment, if
    /// there are epochs.
    pub cut_epoch: fn() -> Option<Nanos>,
}

impl Ranges {
    fn boundary(&self) -> Nanos {
        (self.cut_epoch)().unwrap_or_else(clock::now)
    }

    fn open(&self, kind: RangeKind, domain: Handle, name: Cow<'_, str>, start: Nanos) -> RangeId {
        // Programs take 0 for no range.
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let id = RangeId(NEXT.fetch_add(1, Ordering::Relaxed));
        let range = NamedRange {
            id,
            kind,
            name,
            domain: domain.map(String::as_str),
            start,
            end: (kind == RangeKind::Mark).then_some(start),
        };
        self.journal
            .record(Entry::Range(threads::this_thread(), range));
        id
    }

    pub fn mark(&self, domain: Handle, name: Cow<'_, str>) {
        self.open(RangeKind::Mark, domain, name, clock::now());
    }

    pub fn start(&self, domain: Handle, name: Cow<'_, str>) -> u64 {
        self.open(RangeKind::StartEnd, domain, name, self.boundary())
            .0
    }

    pub fn end(&self, id: u64) {
        self.journal
            .record(Entry::RangeEnd(RangeId(id), self.boundary()));
    }

    /// This and [`Self::pop`] give the range's level, from 0.
    pub fn push(&self, domain: Handle, name: Cow<'_, str>) -> c_int {
        let level = with_stack(domain, |stack| {
            if stack.innermost.len() == DEEPEST {
                stack.innermost.pop_front();
            }
            (stack.innermost).push_back(self.open(
                RangeKind::PushPop,
                domain,
                name,
                self.boundary(),
            ));
            stack.depth = stack.depth.saturating_add(1);
            Some(stack.depth - 1)
        });
        level.unwrap_or(NO_LEVEL)
    }

    pub fn pop(&self, domain: Handle) -> c_int {
        let level = with_stack(domain, |stack| {
            stack.innermost.pop_back().inspect(|id| self.end(id.0));
            (stack.depth > 0).then(|| {
                stack.depth -= 1;
                stack.depth
            })
        });
        level.unwrap_or(NO_LEVEL)
    }

    pub fn name_thread(&self, id: u32, name: Cow<'_, str>) {
        // Many programs pass `pthread_self()` for the thread's id.
        // SAFETY: the call has no arguments and cannot fail.
        let thread = match id == unsafe { libc::pthread_self() } as u32 {
            true => threads::this_thread(),
            false => ThreadId(id),
        };
        self.journal
            .record(Entry::ThreadName(thread, name.into_owned()));
    }
}
