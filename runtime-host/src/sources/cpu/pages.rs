//! Which pages are watched, and which of them the CPU has touched since they were last taken.
//!
//! Each page has a byte that says which kinds of access are still wanted. `hooks.c` tests it, and
//! calls [`Pages::touch`] only for the first read and the first write of a page in an epoch.

use std::alloc::{Layout, alloc_zeroed};
use std::ops::RangeInclusive;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU16, AtomicU64};

pub const READ: u8 = 1;
pub const WRITE: u8 = 2;
const KINDS: [u8; 2] = [READ, WRITE];
const BIG_PAGE: usize = 16;
const LEAF_PAGES: usize = 1 << 18;
/// Enough for 47 bits of address, above which Linux maps nothing unasked.
const LEAVES: usize = 1 << 17;

/// A set of numbers below 2^18. Each bit says that a word of the next level may have some.
struct Marks {
    top: AtomicU64,
    middle: [AtomicU64; 64],
    bottom: [AtomicU64; 64 * 64],
}

impl Marks {
    /// Goes up while `drain` goes down, so that a mark that one drain misses is left for the next.
    fn insert(&self, number: usize) {
        let words = [
            &self.bottom[number >> 6],
            &self.middle[number >> 12],
            &self.top,
        ];
        for (level, word) in words.into_iter().enumerate() {
            let bit = 1 << ((number >> (6 * level)) % 64);
            if word.load(SeqCst) & bit == 0 {
                word.fetch_or(bit, SeqCst);
            }
        }
    }

    fn drain(&self) -> impl Iterator<Item = usize> {
        fn take(word: &AtomicU64, index: usize) -> impl Iterator<Item = usize> {
            let mut bits = word.swap(0, SeqCst);
            std::iter::from_fn(move || {
                let lowest = bits.trailing_zeros() as usize;
                bits &= bits.checked_sub(1)?;
                Some(index * 64 + lowest)
            })
        }
        take(&self.top, 0)
            .flat_map(|index| take(&self.middle[index], index))
            .flat_map(|index| take(&self.bottom[index], index))
    }
}

#[repr(C)]
pub struct Leaf {
    /// First, for `hooks.c`.
    wanted: [AtomicU8; LEAF_PAGES],
    /// Small allocations share pages.
    watchers: [AtomicU16; LEAF_PAGES],
    touched: [Marks; 2],
    /// For each 64 KiB: the number of its first touch in this epoch, or 0.
    first_touches: [AtomicU64; LEAF_PAGES / BIG_PAGE],
}

/// Any thread or signal handler may `touch`. The other methods must not run at the same time as
/// each other.
pub struct Pages {
    pub directory: [AtomicPtr<Leaf>; LEAVES],
    touched_leaves: Marks,
    touches: AtomicU64,
}

impl Pages {
    pub const fn new() -> Self {
        Self {
            directory: [const { AtomicPtr::new(ptr::null_mut()) }; LEAVES],
            touches: AtomicU64::new(1),
            touched_leaves: Marks {
                top: AtomicU64::new(0),
                middle: [const { AtomicU64::new(0) }; 64],
                bottom: [const { AtomicU64::new(0) }; 64 * 64],
            },
        }
    }

    fn leaf(&self, index: usize) -> Option<&Leaf> {
        // SAFETY: a leaf is never freed.
        unsafe { self.directory[index].load(SeqCst).as_ref() }
    }

    /// Each page that has a leaf, as that leaf, its index, and the page's place in it.
    fn places(&self, pages: RangeInclusive<u64>) -> impl Iterator<Item = (&Leaf, usize, usize)> {
        let (first, last) = (*pages.start() as usize, *pages.end() as usize);
        let leaves = leaves_of(&pages).filter_map(|index| Some((self.leaf(index)?, index)));
        leaves.flat_map(move |(leaf, index)| {
            let base = index * LEAF_PAGES;
            let places = first.saturating_sub(base)..LEAF_PAGES.min(last - base + 1);
            places.map(move |place| (leaf, index, place))
        })
    }

    pub fn watch(&self, pages: RangeInclusive<u64>) {
        for index in leaves_of(&pages).filter(|index| self.leaf(*index).is_none()) {
            // SAFETY: a leaf is all atomics, for which zero is a value.
            let leaf = unsafe { alloc_zeroed(Layout::new::<Leaf>()) };
            self.directory[index].store(leaf.cast(), SeqCst);
        }
        self.count_watcher(pages, 1);
    }

    pub fn unwatch(&self, pages: RangeInclusive<u64>) {
        self.count_watcher(pages, -1);
    }

    fn count_watcher(&self, pages: RangeInclusive<u64>, change: i16) {
        for (leaf, _, place) in self.places(pages) {
            let watchers = (leaf.watchers[place].load(Relaxed)).wrapping_add_signed(change);
            leaf.watchers[place].store(watchers, Relaxed);
            leaf.wanted[place].store(if watchers > 0 { READ | WRITE } else { 0 }, Release);
        }
    }

    pub fn touch(&self, pages: RangeInclusive<u64>, kinds: u8) {
        for (leaf, index, place) in self.places(pages) {
            let new = leaf.wanted[place].load(SeqCst) & kinds;
            if new == 0 {
                continue;
            }
            let first = &leaf.first_touches[place / BIG_PAGE];
            if first.load(Relaxed) == 0 {
                first.store(self.touches.fetch_add(1, Relaxed), Relaxed);
            }
            let mark = || {
                for (kind, touched) in KINDS.into_iter().zip(&leaf.touched) {
                    if new & kind != 0 {
                        touched.insert(place);
                    }
                }
                self.touched_leaves.insert(index);
            };
            // Before, as other threads rely on the mark once the page is not wanted. After, as a
            // `take` in between would leave the page neither marked nor wanted.
            mark();
            leaf.wanted[place].fetch_and(!new, SeqCst);
            mark();
        }
    }

    /// When the 64 KiB around a page were first touched, by a number that grows. It then starts afresh.
    pub fn take_first_touch(&self, page: u64) -> Option<u64> {
        let (leaf, _, place) = self.places(page..=page).next()?;
        Some(leaf.first_touches[place / BIG_PAGE].swap(0, Relaxed)).filter(|it| *it > 0)
    }

    /// Gives each touched page and its kind, and wants it again.
    pub fn take(&self, mut found: impl FnMut(u64, u8)) {
        for index in self.touched_leaves.drain() {
            let Some(leaf) = self.leaf(index) else {
                continue;
            };
            for (kind, touched) in KINDS.into_iter().zip(&leaf.touched) {
                let is_watched = |place: &usize| leaf.watchers[*place].load(Relaxed) > 0;
                for place in touched.drain().filter(is_watched) {
                    leaf.wanted[place].fetch_or(kind, SeqCst);
                    found((index * LEAF_PAGES + place) as u64, kind);
                }
            }
        }
    }
}

fn leaves_of(pages: &RangeInclusive<u64>) -> std::ops::Range<usize> {
    *pages.start() as usize / LEAF_PAGES..LEAVES.min(*pages.end() as usize / LEAF_PAGES + 1)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::thread;

    use super::*;

    const EDGE: u64 = 5 * LEAF_PAGES as u64;

    fn taken(pages: &Pages) -> Vec<(u64, u8)> {
        let mut taken = Vec::new();
        pages.take(|page, kind| taken.push((page, kind)));
        taken
    }

    #[test]
    fn a_page_is_recorded_once_an_epoch_while_anything_watches_it() {
        static PAGES: Pages = Pages::new();
        PAGES.watch(EDGE - 1..=EDGE);
        PAGES.watch(EDGE..=EDGE + 1);
        for _ in 0..2 {
            PAGES.touch(EDGE - 9..=EDGE, READ);
            PAGES.touch(EDGE..=EDGE, READ | WRITE);
            assert_eq!(
                taken(&PAGES),
                [(EDGE - 1, READ), (EDGE, READ), (EDGE, WRITE)]
            );
            assert_eq!(taken(&PAGES), []);
        }
        PAGES.unwatch(EDGE - 1..=EDGE);
        PAGES.touch(0..=u64::MAX >> 12, WRITE);
        assert_eq!(taken(&PAGES), [(EDGE, WRITE), (EDGE + 1, WRITE)]);
    }

    #[test]
    fn no_touch_is_lost_to_a_concurrent_take() {
        static PAGES: Pages = Pages::new();
        let all = EDGE - 40_000..=EDGE + 40_000;
        PAGES.watch(all.clone());
        // A page that a round leaves unwanted would be missing from the next.
        for _ in 0..3 {
            let threads = KINDS.map(|kind| {
                let all = all.clone();
                thread::spawn(move || all.for_each(|page| PAGES.touch(page..=page, kind)))
            });
            let mut seen = BTreeSet::new();
            while !threads.iter().all(|thread| thread.is_finished()) {
                seen.extend(taken(&PAGES));
            }
            seen.extend(taken(&PAGES));
            assert_eq!(seen.len(), 2 * all.clone().count());
        }
    }
}
