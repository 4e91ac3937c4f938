//! The 4 KiB pages of one 2 MiB block, as bits.

use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Not, Range};

pub const BLOCK_PAGES: usize = 512;
/// 64 KiB, to which the driver widens a fault.
pub const BIG_PAGE: usize = 16;
const WORDS: usize = BLOCK_PAGES / 64;
/// A one in each quarter of a word. A quarter is a 64 KiB page, and all four are worked on at once.
const QUARTERS: u64 = 0x0001_0001_0001_0001;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mask([u64; WORDS]);

impl Mask {
    pub const EMPTY: Self = Self([0; WORDS]);
    pub const FULL: Self = Self([u64::MAX; WORDS]);

    pub fn of(pages: Range<usize>) -> Self {
        let (mut mask, end) = (Self::EMPTY, pages.end.min(BLOCK_PAGES));
        for word in pages.start / 64..end.div_ceil(64) {
            let (low, high) = (
                pages.start.saturating_sub(word * 64),
                (end - word * 64).min(64),
            );
            mask.0[word] = u64::MAX << low & u64::MAX >> (64 - high);
        }
        mask
    }

    /// The aligned group of `size` pages that holds `page`.
    pub fn around(page: usize, size: usize) -> Self {
        let first = page - page % size;
        Self::of(first..first + size)
    }

    pub fn has(&self, page: usize) -> bool {
        self.0[page / 64] >> (page % 64) & 1 == 1
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().fold(0, |all, word| all | word) == 0
    }

    pub fn len(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    pub fn first(&self) -> Option<usize> {
        let word = self.0.iter().position(|word| *word != 0)?;
        Some(word * 64 + self.0[word].trailing_zeros() as usize)
    }

    pub fn last(&self) -> Option<usize> {
        let word = self.0.iter().rposition(|word| *word != 0)?;
        Some(word * 64 + self.0[word].ilog2() as usize)
    }

    /// Its lowest pages, up to so many.
    pub fn take(mut self, mut count: usize) -> Self {
        for word in self.0.iter_mut().filter(|word| **word != 0) {
            let mut rest = *word;
            while count > 0 && rest != 0 {
                (rest, count) = (rest & (rest - 1), count - 1);
            }
            *word ^= rest;
        }
        self
    }

    /// The whole of each 64 KiB page in which it has any.
    pub fn big_pages(mut self) -> Self {
        const LOW_BITS: u64 = 0x7fff * QUARTERS;
        for word in &mut self.0 {
            let any = (((*word & LOW_BITS) + LOW_BITS) | *word) >> 15 & QUARTERS;
            *word = (any << 16).wrapping_sub(any);
        }
        self
    }

    /// Gives a function for how many of its pages lie in the first so many 64 KiB pages.
    pub fn running_count(mut self) -> impl Fn(usize) -> u64 {
        let mut below = 0;
        for word in &mut self.0 {
            let pairs = *word - (*word >> 1 & (0x5555 * QUARTERS));
            let fours = (pairs & (0x3333 * QUARTERS)) + (pairs >> 2 & (0x3333 * QUARTERS));
            let bytes = (fours + (fours >> 4)) & (0x0f0f * QUARTERS);
            let quarters = (bytes + (bytes >> 8)) & (0x00ff * QUARTERS);
            *word = (quarters + below).wrapping_mul(QUARTERS);
            below = *word >> 48;
        }
        move |count| {
            (count.checked_sub(1))
                .map_or(0, |last| self.0[last / 4] >> (last % 4 * BIG_PAGE) & 0xffff)
        }
    }

    /// The longest run around `page`, which it must have.
    pub fn run_around(self, page: usize) -> Self {
        let start = (!self & Self::of(0..page)).last().map_or(0, |gap| gap + 1);
        Self::of(
            start
                ..(!self & Self::of(page..BLOCK_PAGES))
                    .first()
                    .unwrap_or(BLOCK_PAGES),
        )
    }

    /// The pages that agree with `page` on being in this mask or not.
    pub fn like(self, page: usize) -> Self {
        if self.has(page) { self } else { !self }
    }

    /// The longest runs of consecutive pages, in order.
    pub fn runs(self) -> impl Iterator<Item = Range<usize>> {
        let next = move |from: usize, flip: u64| {
            let words = (from / 64..WORDS).map(|word| {
                (
                    word,
                    (self.0[word] ^ flip) & u64::MAX << from.saturating_sub(word * 64),
                )
            });
            let (word, bits) = { words }.find(|(_, bits)| *bits != 0)?;
            Some(word * 64 + bits.trailing_zeros() as usize)
        };
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = next(end, 0)?;
            end = next(start, u64::MAX).unwrap_or(BLOCK_PAGES);
            Some(start..end)
        })
    }
}

macro_rules! operators {
    ($($plain:ident::$method:ident, $assigning:ident::$assign:ident;)*) => {$(
        impl $assigning for Mask {
            fn $assign(&mut self, other: Self) {
                for word in 0..WORDS {
                    self.0[word].$assign(other.0[word]);
                }
            }
        }

        impl $plain for Mask {
            type Output = Self;

            fn $method(mut self, other: Self) -> Self {
                self.$assign(other);
                self
            }
        }
    )*};
}

operators! {
    BitAnd::bitand, BitAndAssign::bitand_assign;
    BitOr::bitor, BitOrAssign::bitor_assign;
}

impl Not for Mask {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0.map(|word| !word))
    }
}

impl FromIterator<Mask> for Mask {
    /// Their union.
    fn from_iter<I: IntoIterator<Item = Mask>>(masks: I) -> Self {
        masks.into_iter().fold(Self::EMPTY, BitOr::bitor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn big_pages_are_counted_and_widened_as_page_by_page() {
        let mut random = fastrand::Rng::with_seed(1);
        for density in (0..=200).map(|it| (it as f32 / 200.0).powi(3)) {
            let pages = Vec::from_iter((0..BLOCK_PAGES).filter(|_| random.f32() < density));
            let around = |size| Mask::from_iter(pages.iter().map(|it| Mask::around(*it, size)));
            assert_eq!(around(1).big_pages(), around(BIG_PAGE));
            let below = around(1).running_count();
            for count in 0..=BLOCK_PAGES / BIG_PAGE {
                assert_eq!(
                    below(count),
                    pages.partition_point(|it| *it < count * BIG_PAGE) as u64
                );
            }
        }
    }
}
