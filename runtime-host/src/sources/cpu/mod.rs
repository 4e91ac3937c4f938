//! The CPU's accesses: from code built with `--uvmprof-host`, and from a virtual driver's pages.
//!
//! An epoch is cut on both sides of every hooked call, so that times order them:
//!
//! ```text
//! program   fill ──── launch ──── poll ──── synchronise ──── check ──── exit
//! epochs    ─ 0 ─────┤      ├──── 1 ───────┤           ├──── 2 ────────┤
//! ```

mod pages;
mod watched;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::time::Duration;
use std::{mem, thread};

use parking_lot::Mutex;
use uvmprof_trace::{Epoch, Event, EventKind, HostEpoch, Nanos, Page, PageSize};

use self::pages::{Leaf, Pages, READ};
use self::watched::{Touches, Watcher};
use crate::os::panics::contain;
use crate::os::{clock, threads};
use crate::sink::Sink;

/// So that a killed program loses less than a second.
const LONGEST_EPOCH: Duration = Duration::from_millis(500);
const PAGE: PageSize = PageSize::KiB4;

static PAGES: Pages = Pages::new();
/// Whether the process has instrumented code. Changes only while `STATE` is held.
static ATTACHED: AtomicBool = AtomicBool::new(false);
/// Set when the trace is about to be closed.
static IS_OVER: AtomicBool = AtomicBool::new(false);
static STATE: Mutex<State> = Mutex::new(State {
    watches: 0,
    waiting: BTreeMap::new(),
    aliases: BTreeMap::new(),
    epoch: Epoch(0),
    start: None,
    watch_failure: None,
    announced: None,
});

struct State {
    watches: u64,
    /// What to watch if instrumented code is loaded later.
    waiting: BTreeMap<u64, RangeInclusive<u64>>,
    /// Memory that kernels, and so the trace, know by another address: the CPU's first page, its
    /// last, and the kernels' first.
    aliases: BTreeMap<u64, (u64, u64)>,
    epoch: Epoch,
    start: Option<Nanos>,
    /// Why the virtual driver's pages are watched no more.
    watch_failure: Option<String>,
    /// Whether the trace last said that code is instrumented, and that pages are watched.
    announced: Option<[bool; 2]>,
}

/// What `hooks.c` is given. Old objects outlive us, so a change needs a new name for `attach`.
#[repr(C)]
pub struct Interface {
    directory: &'static AtomicPtr<Leaf>,
    touch: extern "C" fn(u64, u64, u8),
}

/// Instrumented code has been loaded. `cut` is called the first time, to start an epoch.
pub fn attach(cut: impl FnOnce()) -> &'static Interface {
    static INTERFACE: Interface = Interface {
        directory: &PAGES.directory[0],
        touch,
    };
    if !ATTACHED.load(Ordering::Acquire) {
        contain(|| {
            let mut state = STATE.lock();
            (mem::take(&mut state.waiting).into_values()).for_each(|pages| PAGES.watch(pages));
            ATTACHED.store(true, Ordering::Release);
            drop(state);
            cut();
        });
    }
    &INTERFACE
}

extern "C" fn touch(address: u64, bytes: u64, kinds: u8) {
    if bytes > 0 {
        contain(|| PAGES.touch(pages_of(address, bytes), kinds));
    }
}

fn pages_of(address: u64, bytes: u64) -> RangeInclusive<u64> {
    let pages = PAGE.pages_of(address, bytes);
    pages.start().0..=pages.end().0
}

/// The CPU's accesses to some memory are recorded for as long as this lives.
pub struct Watch {
    number: u64,
    pages: RangeInclusive<u64>,
    has_alias: bool,
}

impl Watch {
    pub fn new(host_address: u64, device_address: u64, bytes: u64) -> Self {
        let (pages, has_alias) = (
            pages_of(host_address, bytes),
            host_address != device_address,
        );
        let mut state = STATE.lock();
        state.watches += 1;
        let number = state.watches;
        if has_alias {
            let alias = (*pages.end(), PAGE.page_at(device_address).0);
            state.aliases.insert(*pages.start(), alias);
        }
        if ATTACHED.load(Ordering::Acquire) {
            PAGES.watch(pages.clone());
        } else {
            state.waiting.insert(number, pages.clone());
        }
        Self {
            number,
            pages,
            has_alias,
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut state = STATE.lock();
        if self.has_alias {
            state.aliases.remove(self.pages.start());
        }
        if state.waiting.remove(&self.number).is_none() {
            PAGES.unwatch(self.pages.clone());
        }
    }
}

fn has_epochs() -> bool {
    Watcher::get().is_some() || ATTACHED.load(Ordering::Acquire)
}

/// Ends the CPU's epoch, and starts the next. Gives that moment, if there are epochs.
pub fn cut(sink: &'static dyn Sink) -> Option<Nanos> {
    if !has_epochs() {
        return None;
    }
    let mut state = STATE.lock();
    state.cut(sink);
    state.start
}

pub fn cut_at_exit(sink: &'static dyn Sink) {
    IS_OVER.store(true, Ordering::Relaxed);
    // A signal handler may call `exit` on a thread that holds the lock.
    if has_epochs()
        && let Some(mut state) = STATE.try_lock_for(LONGEST_EPOCH)
    {
        state.cut(sink);
    }
}

impl State {
    fn cut(&mut self, sink: &'static dyn Sink) {
        let Touches {
            mut reads,
            mut writes,
            ..
        } = self.take_watched(sink);
        self.announce(sink);
        PAGES.take(|page, kind| {
            let pages = if kind == READ {
                &mut reads
            } else {
                &mut writes
            };
            pages.insert(self.as_kernels_see_it(page));
        });
        let end = clock::now();
        let start = self.start.replace(end).unwrap_or_else(|| {
            begin(sink);
            end
        });
        if !reads.is_empty() || !writes.is_empty() {
            reads.compact();
            writes.compact();
            let epoch = self.epoch;
            self.epoch.0 += 1;
            let mut epoch = HostEpoch {
                epoch,
                start,
                end,
                reads,
                writes,
                order: None,
            };
            epoch.order = ATTACHED.load(Ordering::Acquire).then(|| order_of(&epoch));
            sink.record(Event::HostEpoch(epoch));
        }
    }

    fn take_watched(&mut self, sink: &dyn Sink) -> Touches {
        let mut touches = Touches::default();
        if let Some(watcher) = Watcher::get().filter(|_| self.watch_failure.is_none())
            && let Err(error) = watcher.take(&mut touches)
        {
            self.watch_failure = Some(format!(
                "the pages of managed memory cannot be watched here ({error}); build with --uvmprof-host"
            ));
        }
        if touches.has_ambiguous_pages {
            static SAID: Once = Once::new();
            SAID.call_once(|| {
                sink.gap(format_args!(
                    "the CPU's reads count as writes too, since Linux offers neither soft-dirty \
                     bits nor userfaultfd here"
                ));
            });
        }
        touches
    }

    /// Says in the trace how the CPU's accesses are known, whenever that changes.
    fn announce(&mut self, sink: &dyn Sink) {
        let (is_attached, watcher) = (ATTACHED.load(Ordering::Acquire), Watcher::get());
        let now = [is_attached, self.watch_failure.is_none()];
        if self.announced.replace(now) == Some(now) {
            return;
        }
        let watched = self.watch_failure.clone().map_or(Ok(()), Err);
        let recorded = if is_attached { Ok(()) } else { watched.clone() };
        sink.record(Event::Recording(EventKind::HostAccesses, recorded));
        if watcher.is_some() {
            sink.record(Event::Recording(EventKind::WatchedPages, watched));
        }
    }

    fn as_kernels_see_it(&self, page: u64) -> Page {
        match self.aliases.range(..=page).next_back() {
            Some((first, &(last, alias))) if page <= last => Page(alias + (page - first)),
            _ => Page(page),
        }
    }
}

/// See [`HostEpoch::order`]. What code without hooks touched comes last.
fn order_of(epoch: &HostEpoch) -> Vec<u8> {
    let number = |page: Page| {
        let first = PAGE.page_at(PageSize::KiB64.address_of(page));
        (
            PageSize::MiB2.page_at(PAGE.address_of(first)),
            PAGES.take_first_touch(first.0).unwrap_or(u64::MAX),
        )
    };
    let numbers = Vec::from_iter(epoch.big_pages().map(number));
    if numbers.is_sorted() {
        return Vec::new();
    }
    let blocks = numbers.chunk_by(|one, other| one.0 == other.0);
    blocks
        .flat_map(|all| {
            all.iter()
                .map(|own| all.iter().filter(|it| *it < own).count() as u8)
        })
        .collect()
}

fn begin(sink: &'static dyn Sink) {
    if let Err(error) = threads::spawn("uvmprof-cpu", || cut_long_epochs(sink)) {
        sink.gap(format_args!(
            "the CPU's epochs end only at CUDA calls: {error}"
        ));
    }
}

fn cut_long_epochs(sink: &'static dyn Sink) {
    while !IS_OVER.load(Ordering::Relaxed) {
        let mut state = STATE.lock();
        let age = clock::now().0 - state.start.map_or(0, |start| start.0);
        match LONGEST_EPOCH.checked_sub(Duration::from_nanos(age)) {
            Some(left) => {
                drop(state);
                thread::sleep(left);
            }
            None => state.cut(sink),
        }
    }
}
