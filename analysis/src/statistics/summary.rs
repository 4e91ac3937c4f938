//! The figures of one set of samples.

use std::ops::RangeInclusive;

use uvmprof_trace::Table;

const STEPS_PER_OCTAVE: u32 = 32;
const MAGNITUDES: usize = (u64::BITS * STEPS_PER_OCTAVE) as usize;

/// The mean and the deviation are rounded to a tenth, halves upwards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub count: u64,
    pub total: u64,
    pub mean: f64,
    /// Of an even count, halfway between the middle two.
    pub median: f64,
    pub min: u64,
    pub max: u64,
    /// The sample's, with n - 1; zero for one value.
    pub deviation: f64,
}

impl Summary {
    /// `None` if there are no samples.
    pub fn of(samples: &[u64]) -> Option<Self> {
        Self::of_table(&samples.iter().copied().collect())
    }

    pub(super) fn of_table(samples: &Table<u64>) -> Option<Self> {
        let mut own = Census::of(samples).into_search()?;
        samples.each_block(|values| own.look_through(values));
        Some(own.finish())
    }
}

/// What a first pass over samples finds. Those of several sets add up.
#[derive(Clone)]
pub(super) struct Census {
    count: usize,
    pub total: u128,
    min: u64,
    max: u64,
    /// By [`magnitude`].
    counts: Vec<usize>,
}

impl Default for Census {
    fn default() -> Self {
        Self {
            count: 0,
            total: 0,
            min: u64::MAX,
            max: 0,
            counts: vec![0; MAGNITUDES],
        }
    }
}

impl Census {
    pub fn of(samples: &Table<u64>) -> Self {
        let Self {
            mut total,
            mut min,
            mut max,
            mut counts,
            ..
        } = Self::default();
        samples.each_block(|values| {
            for &value in values {
                (min, max, total) = (min.min(value), max.max(value), total + u128::from(value));
                counts[magnitude(value)] += 1;
            }
        });
        Self {
            count: samples.len(),
            total,
            min,
            max,
            counts,
        }
    }

    pub fn add(&mut self, other: &Self) {
        (self.count, self.total) = (self.count + other.count, self.total + other.total);
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        (self.counts.iter_mut().zip(&other.counts)).for_each(|(count, more)| *count += more);
    }

    /// `None` if there are no samples.
    pub fn into_search(mut self) -> Option<Search> {
        let (middles, below) = middle_magnitudes(
            &std::mem::take(&mut self.counts),
            self.count.checked_sub(1)?,
        );
        Some(Search {
            mean: self.total as f64 / self.count as f64,
            census: self,
            middles: smallest_of(*middles.start())..=smallest_of(middles.end() + 1).wrapping_sub(1),
            below,
            near: Vec::new(),
            squares: 0.0,
        })
    }
}

/// The second pass, for the median and the deviation. It must see each sample of its census once.
pub(super) struct Search {
    census: Census,
    mean: f64,
    /// The median lies among these values, which are kept in `near`.
    middles: RangeInclusive<u64>,
    below: usize,
    near: Vec<u64>,
    squares: f64,
}

impl Search {
    pub fn look_through(&mut self, values: &[u64]) {
        let (low, span) = (
            *self.middles.start(),
            self.middles.end() - self.middles.start(),
        );
        self.near
            .extend(values.iter().filter(|it| it.wrapping_sub(low) <= span));
        // Four sums, so that none waits for the one before.
        let (fours, rest) = values.as_chunks::<4>();
        let (mut sums, square) = ([0.0; 4], |value: &u64| (*value as f64 - self.mean).powi(2));
        for four in fours {
            (sums.iter_mut().zip(four)).for_each(|(sum, value)| *sum += square(value));
        }
        self.squares += sums.into_iter().chain(rest.iter().map(square)).sum::<f64>();
    }

    pub fn finish(mut self) -> Summary {
        let Census {
            count,
            total,
            min,
            max,
            ..
        } = self.census;
        let deviation = (self.squares / (count - 1).max(1) as f64).sqrt();
        Summary {
            count: count as u64,
            total: total.try_into().unwrap_or(u64::MAX),
            mean: to_tenths(total, count as u128),
            median: median(&mut self.near, self.below, count),
            min,
            max,
            deviation: (deviation * 10.0).round() / 10.0,
        }
    }
}

/// Rises with the value. Counting by it finds the few values among which the median lies.
fn magnitude(value: u64) -> usize {
    let shift = ((value / u64::from(STEPS_PER_OCTAVE)) | 1).ilog2();
    (shift * STEPS_PER_OCTAVE) as usize + (value >> shift) as usize
}

/// The smallest value of a magnitude. That past the last wraps to 0.
fn smallest_of(magnitude: usize) -> u64 {
    let (magnitude, steps) = (magnitude as u64, u64::from(STEPS_PER_OCTAVE));
    let shift = (magnitude / steps).saturating_sub(1);
    (magnitude - shift * steps) << shift
}

/// Those of the middle two values, and how many values have a smaller one.
fn middle_magnitudes(counts: &[usize], last: usize) -> (RangeInclusive<usize>, usize) {
    let [(low, below), (high, _)] = [last / 2, last.div_ceil(2)].map(|rank| {
        let (mut magnitude, mut below) = (0, 0);
        while below + counts[magnitude] <= rank {
            (magnitude, below) = (magnitude + 1, below + counts[magnitude]);
        }
        (magnitude, below)
    });
    (low..=high, below)
}

/// Of `count` values, given those `near` the middle and how many lie below them.
fn median(near: &mut [u64], below: usize, count: usize) -> f64 {
    let (smaller, &mut upper, _) = near.select_nth_unstable(count / 2 - below);
    let lower = count
        .is_multiple_of(2)
        .then(|| smaller.iter().max())
        .flatten();
    (*lower.unwrap_or(&upper) as f64 + upper as f64) / 2.0
}

pub(super) fn sum(values: &[u64]) -> u128 {
    values.iter().copied().map(u128::from).sum()
}

/// In integers, where 1.45 is a half and not just under one.
pub(super) fn to_tenths(dividend: u128, divisor: u128) -> f64 {
    ((dividend * 20 + divisor) / (divisor * 2)) as f64 / 10.0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_median_is_that_of_the_sorted_values(
            mut values in prop::collection::vec(prop_oneof![0..200u64, 60_000..70_000u64, Just(u64::MAX), any::<u64>()], 1..40),
        ) {
            let found = Summary::of(&values).unwrap().median;
            values.sort_unstable();
            let middles = [values[(values.len() - 1) / 2], values[values.len() / 2]];
            prop_assert_eq!(found, (middles[0] as f64 + middles[1] as f64) / 2.0);
        }
    }
}
