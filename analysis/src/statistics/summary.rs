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
        Self::of_all(&[&samples.iter().copied().collect()])
    }

    pub(super) fn of_all(parts: &[&Table<u64>]) -> Option<Self> {
        let count: usize = parts.iter().map(|part| part.len()).sum();
        let (mut min, mut max, mut total) = (u64::MAX, 0, 0);
        let mut counts = [0; MAGNITUDES];
        for part in parts {
            for value in part.iter() {
                (min, max, total) = (min.min(value), max.max(value), total + u128::from(value));
                counts[magnitude(value)] += 1;
            }
        }
        let (middles, below) = middle_magnitudes(&counts, count.checked_sub(1)?);
        let (mean, mut squares, mut near) = (total as f64 / count as f64, 0.0, Vec::new());
        for part in parts {
            for value in part.iter() {
                squares += (value as f64 - mean).powi(2);
                if middles.contains(&magnitude(value)) {
                    near.push(value);
                }
            }
        }
        let deviation = (squares / (count - 1).max(1) as f64).sqrt();
        Some(Self {
            count: count as u64,
            total: total.try_into().unwrap_or(u64::MAX),
            mean: to_tenths(total, count as u128),
            median: median(&mut near, below, count),
            min,
            max,
            deviation: (deviation * 10.0).round() / 10.0,
        })
    }
}

/// Rises with the value. Counting by it finds the few values among which the median lies.
fn magnitude(value: u64) -> usize {
    let shift = ((value / u64::from(STEPS_PER_OCTAVE)) | 1).ilog2();
    (shift * STEPS_PER_OCTAVE) as usize + (value >> shift) as usize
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
            mut values in prop::collection::vec(prop_oneof![0..200u64, 60_000..70_000u64, any::<u64>()], 1..40),
        ) {
            let found = Summary::of(&values).unwrap().median;
            values.sort_unstable();
            let middles = [values[(values.len() - 1) / 2], values[values.len() / 2]];
            prop_assert_eq!(found, (middles[0] as f64 + middles[1] as f64) / 2.0);
        }
    }
}
