//! Kernels that are alike in how long they take and how often they run, by k-means.

use fastrand::Rng;

use super::{Category, Metric, Statistics, Summary};

const MAX_CLUSTERS: usize = 6;
/// The fewest clusters that leave no more than this part of the variance are enough.
const UNEXPLAINED: f64 = 0.1;
/// So are any that leave less than this for each kernel: about a factor of 1.25 from its centre.
const NEGLIGIBLE: f64 = 0.01;
const ATTEMPTS: usize = 8;
const MAX_ROUNDS: usize = 100;

/// Decimal logarithms of the median duration and of the launches.
type Point = [f64; 2];

#[derive(Clone, Debug, PartialEq)]
pub struct Clustered {
    pub name: String,
    pub launches: u64,
    /// Of its durations.
    pub median: f64,
    /// From 0, which holds the kernel with the most time.
    pub cluster: usize,
}

impl Statistics {
    /// The same kernels always give the same clusters.
    pub fn clusters(&self) -> Vec<Clustered> {
        let kernels = self.items_of(Category::Kernel).filter_map(|item| {
            let summary = Summary::of_table(item.packed(Metric::Duration))?;
            Some(Clustered {
                name: item.short_name.clone(),
                launches: summary.count,
                median: summary.median,
                cluster: 0,
            })
        });
        let mut kernels = Vec::from_iter(kernels);
        let point = |it: &Clustered| [it.median.max(1.0), it.launches as f64].map(f64::log10);
        let points = Vec::from_iter(kernels.iter().map(point));
        let mut numbered = Vec::new();
        for (kernel, group) in kernels.iter_mut().zip(groups(&points)) {
            if !numbered.contains(&group) {
                numbered.push(group);
            }
            kernel.cluster = numbered.iter().take_while(|it| **it != group).count();
        }
        kernels
    }
}

fn groups(points: &[Point]) -> Vec<usize> {
    let mut random = Rng::with_seed(0);
    let (mut best, mut enough) = (
        (f64::INFINITY, Vec::new()),
        NEGLIGIBLE * points.len() as f64,
    );
    for clusters in 1..=MAX_CLUSTERS.min(points.len()) {
        for _ in 0..ATTEMPTS {
            let attempt = settle(points, spread_centres(points, clusters, &mut random));
            if attempt.0 < best.0 {
                best = attempt;
            }
        }
        if clusters == 1 {
            enough = enough.max(best.0 * UNEXPLAINED);
        }
        if best.0 <= enough {
            break;
        }
    }
    best.1
}

/// The centre's index, and the square of its distance.
fn nearest(point: &Point, centres: &[Point]) -> (usize, f64) {
    let distance = |centre: &Point| (centre[0] - point[0]).powi(2) + (centre[1] - point[1]).powi(2);
    let distances = centres.iter().map(distance).enumerate();
    (distances.min_by(|a, b| a.1.total_cmp(&b.1))).unwrap_or_default()
}

/// k-means++: the further a point is from the centres so far, the likelier it is the next.
fn spread_centres(points: &[Point], count: usize, random: &mut Rng) -> Vec<Point> {
    let mut centres = vec![points[random.usize(..points.len())]];
    while centres.len() < count {
        let weights = Vec::from_iter(points.iter().map(|it| nearest(it, &centres).1));
        let mut left = random.f64() * weights.iter().sum::<f64>();
        let chosen = weights.iter().position(|weight| {
            left -= weight;
            left < 0.0
        });
        centres.push(points[chosen.unwrap_or(0)]);
    }
    centres
}

/// Lloyd's algorithm. Returns the sum of squared distances, and each point's centre.
fn settle(points: &[Point], mut centres: Vec<Point>) -> (f64, Vec<usize>) {
    let mut groups = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let next = Vec::from_iter(points.iter().map(|it| nearest(it, &centres).0));
        if next == groups {
            break;
        }
        groups = next;
        let mut sums = vec![([0.0; 2], 0.0); centres.len()];
        for (point, group) in points.iter().zip(&groups) {
            let ([x, y], count) = sums[*group];
            sums[*group] = ([x + point[0], y + point[1]], count + 1.0);
        }
        for (centre, (sum, count)) in centres.iter_mut().zip(sums) {
            if count > 0.0 {
                *centre = sum.map(|it| it / count);
            }
        }
    }
    let spread = points.iter().map(|it| nearest(it, &centres).1).sum();
    (spread, groups)
}
