//! The shape of a set of samples, for figures.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::collect::bandwidth;
use super::{Item, Metric};

const MAX_BINS: u64 = 40;
/// Samples that span more than this factor get bins of equal ratio.
const LINEAR_SPAN: u64 = 20;
const OUTLINE_POINTS: usize = 48;

#[derive(Clone, Debug, PartialEq)]
pub struct Histogram {
    /// One more than the counts. A bin holds its lower edge and not its upper.
    pub edges: Vec<f64>,
    pub counts: Vec<u64>,
    /// Zeros then count in the first bin.
    pub is_log: bool,
}

impl Histogram {
    /// `None` if there are no samples.
    pub fn of(samples: &[u64]) -> Option<Self> {
        let (min, max) = (*samples.iter().min()?, *samples.iter().max()?);
        let least = samples.iter().copied().filter(|it| *it > 0).min();
        let least = least.filter(|least| max / least > LINEAR_SPAN);
        let bins = (samples.len() as u64).isqrt().clamp(5, MAX_BINS);
        let edges: Vec<f64> = if let Some(least) = least {
            let ratio = (max as f64 + 1.0) / least as f64;
            let edge = |bin| least as f64 * ratio.powf(bin as f64 / bins as f64);
            (0..=bins).map(edge).collect()
        } else {
            // Whole widths, or some bins would have room for more integers than others.
            let width = (max - min) / bins + 1;
            let edge = |bin| min as f64 + bin as f64 * width as f64;
            (0..=(max - min) / width + 1).map(edge).collect()
        };
        let mut counts = vec![0; edges.len() - 1];
        let inner = &edges[1..edges.len() - 1];
        for sample in samples {
            counts[inner.partition_point(|edge| *edge <= *sample as f64)] += 1;
        }
        Some(Self {
            edges,
            counts,
            is_log: least.is_some(),
        })
    }
}

/// For a logarithmic axis, on which a zero stands at one.
#[derive(Clone, Debug, PartialEq)]
pub struct Violin {
    pub count: u64,
    /// The minimum, the three quartiles and the maximum.
    pub quartiles: [f64; 5],
    /// Rising values, each with its density as a part of the highest. One point if all are equal.
    pub outline: Vec<(f64, f64)>,
}

impl Violin {
    /// `None` if there are no samples.
    pub fn of(samples: &[u64]) -> Option<Self> {
        let mut sorted = Vec::from_iter(samples.iter().map(|it| *it.max(&1)));
        sorted.sort_unstable();
        let last = sorted.len().checked_sub(1)?;
        let quartiles = [0, 1, 2, 3, 4].map(|quarters| {
            let (index, rest) = (last * quarters / 4, last * quarters % 4);
            let (below, above) = (sorted[index], sorted[last.min(index + 1)]);
            below as f64 + (above - below) as f64 * rest as f64 / 4.0
        });
        Some(Self {
            count: sorted.len() as u64,
            quartiles,
            outline: outline(&sorted, quartiles),
        })
    }
}

/// A Gaussian kernel density of the logarithms, binned first so that it takes one pass.
fn outline(sorted: &[u64], quartiles: [f64; 5]) -> Vec<(f64, f64)> {
    let [low, lower, _, upper, high] = quartiles.map(f64::ln);
    if low == high {
        return vec![(quartiles[0], 1.0)];
    }
    let step = (high - low) / (OUTLINE_POINTS - 1) as f64;
    let mut weights = [0.0; OUTLINE_POINTS];
    for run in sorted.chunk_by(|a, b| a == b) {
        let point = (((run[0] as f64).ln() - low) / step).round() as usize;
        weights[point.min(OUTLINE_POINTS - 1)] += run.len() as f64;
    }
    // Silverman's rule, in steps.
    let width = (0.9 * (upper - lower) / 1.34 * (sorted.len() as f64).powf(-0.2) / step).max(1.0);
    let density = |at: usize| -> f64 {
        let pull = |point: usize| (-0.5 * (point.abs_diff(at) as f64 / width).powi(2)).exp();
        (0..OUTLINE_POINTS).map(|it| weights[it] * pull(it)).sum()
    };
    let densities: [f64; OUTLINE_POINTS] = std::array::from_fn(density);
    let peak = densities.into_iter().fold(0.0, f64::max);
    let point = |(at, density): (usize, f64)| ((low + at as f64 * step).exp(), density / peak);
    densities.into_iter().enumerate().map(point).collect()
}

impl Item {
    /// For each factor of four in size that occurs, with the smallest and largest size in it.
    pub fn bandwidth_by_size(&self) -> Vec<(RangeInclusive<u64>, Violin)> {
        let mut classes = BTreeMap::new();
        let (sizes, durations) = (self.samples(Metric::Size), self.samples(Metric::Duration));
        for (bytes, nanos) in sizes.into_iter().zip(durations) {
            let Some(rate) = bandwidth(bytes, nanos) else {
                continue;
            };
            let class = classes.entry(bytes.max(1).ilog(4));
            let (min, max, rates) = class.or_insert((bytes, bytes, Vec::new()));
            (*min, *max) = (bytes.min(*min), bytes.max(*max));
            rates.push(rate);
        }
        (classes.into_values())
            .filter_map(|(min, max, rates)| Some((min..=max, Violin::of(&rates)?)))
            .collect()
    }
}
