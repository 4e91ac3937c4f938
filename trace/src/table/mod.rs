//! Long lists of events, in a tenth of the memory that a vector takes.
//!
//! Rows are kept in blocks. In a block, each column holds its values' distances from the smallest,
//! in just as many bits as the largest needs. So any row can be read without unpacking the others.

mod blocks;
mod rows;

use std::fmt;
use std::marker::PhantomData;

pub(crate) use self::blocks::{Block, PackedColumn};
pub(crate) use self::rows::Number;
pub use self::rows::Row;

const BLOCK_ROWS: usize = 512;
const WORD_BYTES: usize = size_of::<u64>();

#[derive(Clone)]
pub struct Table<R> {
    /// [`Row::COLUMNS`] for each full block.
    columns: Vec<Column>,
    blocks: Vec<Box<[u8]>>,
    /// The rows that do not fill a block yet, end to end.
    tail: Vec<u64>,
    row: PhantomData<R>,
}

#[derive(Clone, Copy)]
struct Column {
    smallest: u64,
    /// In the block.
    first_bit: u32,
    bits: u32,
    mask: u64,
}

impl Column {
    fn new(smallest: u64, first_byte: usize, bits: u32) -> Self {
        let (first_bit, mask) = (first_byte as u32 * 8, !u64::MAX.unbounded_shl(bits));
        Self {
            smallest,
            first_bit,
            bits,
            mask,
        }
    }

    #[inline(always)]
    fn pack(rows: &[u64], width: usize, column: usize, block: &mut Vec<u8>) -> Self {
        let values = || rows.chunks_exact(width).map(|row| row[column]);
        let (smallest, largest) =
            values().fold((u64::MAX, 0), |(low, high), it| (it.min(low), it.max(high)));
        let bits = match u64::BITS - (largest - smallest).leading_zeros() {
            // One load must hold the value, from whichever bit of a byte it starts at.
            58.. => u64::BITS,
            bits => bits,
        };
        let packed = Self::new(smallest, block.len(), bits);
        let (mut pending, mut filled) = (0_u128, 0);
        for value in values().take(if bits == 0 { 0 } else { BLOCK_ROWS }) {
            pending |= u128::from(value - smallest) << filled;
            filled += bits;
            if filled >= u64::BITS {
                block.extend((pending as u64).to_le_bytes());
                (pending, filled) = (pending >> u64::BITS, filled - u64::BITS);
            }
        }
        packed
    }

    /// It cannot panic, so the compiler drops the reads of columns that a caller does not use.
    #[inline(always)]
    fn get(self, block: &[u8], row: usize) -> u64 {
        let bit = self.first_bit as usize + row * self.bits as usize;
        let word = block.get(bit / 8..).and_then(<[u8]>::first_chunk);
        let value = word.map_or(0, |it| u64::from_le_bytes(*it)) >> (bit % 8);
        self.smallest.wrapping_add(value & self.mask)
    }
}

impl<R: Row> Table<R> {
    #[inline]
    pub fn len(&self) -> usize {
        self.blocks.len() * BLOCK_ROWS + self.tail.len() / R::COLUMNS
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn push(&mut self, row: R) {
        self.tail.extend(row.numbers());
        if self.tail.len() == BLOCK_ROWS * R::COLUMNS {
            self.pack();
        }
    }

    #[inline(never)]
    fn pack(&mut self) {
        let mut block = Vec::with_capacity((self.tail.len() + 1) * WORD_BYTES);
        let columns =
            (0..R::COLUMNS).map(|at| Column::pack(&self.tail, R::COLUMNS, at, &mut block));
        self.columns.extend(columns);
        // The last value is read with a whole word too.
        block.extend([0; WORD_BYTES]);
        self.blocks.push(block[..].into());
        self.tail.clear();
    }

    /// # Panics
    /// If there is no such row.
    #[inline(always)]
    pub fn at(&self, index: usize) -> R {
        let (number, row) = (index / BLOCK_ROWS, index % BLOCK_ROWS);
        if let Some(block) = self.blocks.get(number) {
            let columns = &self.columns[number * R::COLUMNS..][..R::COLUMNS];
            return R::from_numbers(|column| columns[column].get(block, row));
        }
        let row = index - self.blocks.len() * BLOCK_ROWS;
        let numbers = &self.tail[row * R::COLUMNS..][..R::COLUMNS];
        R::from_numbers(|column| numbers[column])
    }

    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = R> + ExactSizeIterator + Clone {
        (0..self.len()).map(
            #[inline(always)]
            |index| self.at(index),
        )
    }

    pub fn to_vec(&self) -> Vec<R> {
        self.iter().collect()
    }

    /// Unpacks all rows to change them.
    pub fn edit(&mut self, change: impl FnOnce(&mut Vec<R>)) {
        let mut rows = self.to_vec();
        change(&mut rows);
        *self = rows.into_iter().collect();
    }

    /// Keeps the order of equal rows.
    pub fn sort_by_key<K: Ord>(&mut self, key: impl Fn(R) -> K) {
        if !self.iter().is_sorted_by_key(&key) {
            let mut order = Vec::from_iter(0..u32::try_from(self.len()).expect("memory is finite"));
            order.sort_by_key(|index| key(self.at(*index as usize)));
            *self = order.into_iter().map(|it| self.at(it as usize)).collect();
        }
    }

    /// The first row whose key is not less than `wanted`, in a table that is sorted by that key.
    /// Ids are spread about evenly, so a search outwards from a guess takes only a few steps.
    #[inline]
    pub(crate) fn first_from(&self, wanted: u64, key: impl Fn(R) -> u64) -> Option<R> {
        let (last, key) = (self.len().checked_sub(1)?, |index| key(self.at(index)));
        // Ids that were given out one by one need no search.
        let direct = usize::try_from(wanted.wrapping_sub(key(0))).unwrap_or(usize::MAX);
        if direct <= last && key(direct) == wanted && (direct == 0 || key(direct - 1) < wanted) {
            return Some(self.at(direct));
        }
        let share = wanted.saturating_sub(key(0)) as f64 / (key(last) - key(0)).max(1) as f64;
        let guess = ((share * last as f64).round() as usize).min(last);
        let (mut low, mut high, mut reach) = (guess, guess, 1);
        while low > 0 && key(low - 1) >= wanted {
            (high, low, reach) = (low - 1, low.saturating_sub(reach), reach * 4);
        }
        while high <= last && key(high) < wanted {
            (low, high, reach) = (high + 1, (high + reach).min(last + 1), reach * 4);
        }
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if key(middle) < wanted {
                (middle + 1, high)
            } else {
                (low, middle)
            };
        }
        (low <= last).then(|| self.at(low))
    }
}

impl Table<u64> {
    /// Hands over all values, a block at a time, which is faster than one by one.
    #[inline]
    pub fn each_block(&self, mut accept: impl FnMut(&[u64])) {
        for (column, block) in self.columns.iter().zip(&self.blocks) {
            accept(&std::array::from_fn::<_, BLOCK_ROWS, _>(|row| {
                column.get(block, row)
            }));
        }
        accept(&self.tail);
    }
}

impl<R> Default for Table<R> {
    fn default() -> Self {
        Self {
            columns: Vec::new(),
            blocks: Vec::new(),
            tail: Vec::new(),
            row: PhantomData,
        }
    }
}

impl<R: Row> Extend<R> for Table<R> {
    fn extend<I: IntoIterator<Item = R>>(&mut self, rows: I) {
        rows.into_iter().for_each(|row| self.push(row));
    }
}

impl<R: Row> FromIterator<R> for Table<R> {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> Self {
        let mut table = Self::default();
        table.extend(rows);
        table
    }
}

impl<R: Row + PartialEq> PartialEq for Table<R> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<R: Row + fmt::Debug> fmt::Debug for Table<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{CallId, Nanos};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 130, ..Default::default() })]

        #[test]
        fn a_table_acts_as_a_vector(
            numbers in prop::collection::vec(any::<u64>(), 0..1200),
            bits in 0..=64u32,
            base in prop_oneof![Just(0), any::<u64>()],
        ) {
            let id = |number: u64| base.saturating_add(number.unbounded_shr(64 - bits));
            let mut rows = Vec::from_iter(numbers.iter().map(|it| (CallId(id(*it)), Nanos(*it))));
            let mut table = Table::from_iter(rows.iter().copied());
            prop_assert_eq!(&table.to_vec(), &rows);

            rows.sort_by_key(|row| row.0);
            table.sort_by_key(|row| row.0);
            prop_assert_eq!(&table.to_vec(), &rows);

            for wanted in numbers.iter().take(20).flat_map(|it| [id(*it), id(!*it), *it, 0]) {
                let first = rows.iter().find(|row| row.0.0 >= wanted).copied();
                prop_assert_eq!(table.first_from(wanted, |row| row.0.0), first);
            }
        }
    }
}
