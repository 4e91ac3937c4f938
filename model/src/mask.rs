//! The 4 KiB pages of one 2 MiB block, as bits.

use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Not, Range};

pub const BLOCK_PAGES: usize = 512;
const WORDS: usize = BLOCK_PAGES / 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mask([u64; WORDS]);

impl Mask {
    pub const EMPTY: Self = Self([0; WORDS]);
    pub const FULL: Self = Self([u64::MAX; WORDS]);

    pub fn of(pages: Range<usize>) -> Self {
        let below = |page: usize, word: usize| match page.saturating_sub(word * 64) {
            64.. => u64::MAX,
            bits => (1 << bits) - 1,
        };
        Self(std::array::from_fn(|word| {
            below(pages.end, word) & !below(pages.start, word)
        }))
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
        *self == Self::EMPTY
    }

    pub fn len(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    pub fn first(&self) -> Option<usize> {
        let word = self.0.iter().position(|word| *word != 0)?;
        Some(word * 64 + self.0[word].trailing_zeros() as usize)
    }

    /// The pages that agree with `page` on being in this mask or not.
    pub fn like(self, page: usize) -> Self {
        if self.has(page) { self } else { !self }
    }

    /// The longest runs of consecutive pages, in order.
    pub fn runs(mut self) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(move || {
            let start = self.first()?;
            let end = (!self & !Self::of(0..start)).first().unwrap_or(BLOCK_PAGES);
            self &= !Self::of(0..end);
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
