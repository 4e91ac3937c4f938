//! Whether two sets of times differ by more than chance.
//!
//! Times are skewed, and a first launch is often an outlier, so the test is Mann and Whitney's, on
//! ranks. Ranks are doubled here, so that the mean rank of a tie is whole.

/// The accepted chance that a comparison calls anything significant that is not.
pub(super) const LEVEL: f64 = 0.05;
/// Three samples against three cannot reach [`LEVEL`], however far apart they are.
const FEWEST_SAMPLES: usize = 4;
const MAX_FOR_EXACT: usize = 40;
/// That of two values, each as common as the other. When one value dominates, the sum of ranks is
/// far from normal, and the whole correction would make a single outlier significant.
const LEAST_TIE_FACTOR: f64 = 0.75;

/// Equal values, with how many of them are in the first set.
struct Tie {
    rank: usize,
    size: usize,
    in_first: usize,
}

/// The two-sided p-value for two sorted sets. `None` if either has too few samples.
pub(super) fn rank_test(first: &[u64], second: &[u64]) -> Option<f64> {
    if first.len().min(second.len()) < FEWEST_SAMPLES {
        return None;
    }
    let (chosen, all) = (first.len(), first.len() + second.len());
    let sum: usize = ties(first, second).map(|it| it.rank * it.in_first).sum();
    let expected = chosen * (all + 1);
    let distance = sum.abs_diff(expected);
    if all <= MAX_FOR_EXACT {
        let ranks = ties(first, second).flat_map(|it| std::iter::repeat_n(it.rank, it.size));
        let ways = ways_to_sum(ranks, chosen, 2 * all * chosen);
        let far = (ways.iter().enumerate()).filter(|(sum, _)| sum.abs_diff(expected) >= distance);
        return Some(far.map(|(_, ways)| ways).sum::<f64>() / ways.iter().sum::<f64>());
    }
    let cubic = |size: usize| (size as f64).powi(3) - size as f64;
    let tied: f64 = ties(first, second).map(|it| cubic(it.size)).sum();
    let factor = (1.0 - tied / cubic(all)).max(LEAST_TIE_FACTOR);
    let variance = chosen as f64 * second.len() as f64 * (all + 1) as f64 / 3.0 * factor;
    // Less half a rank, for continuity.
    Some(libm::erfc(
        distance.saturating_sub(1) as f64 / (2.0 * variance).sqrt(),
    ))
}

fn ties<'s>(mut first: &'s [u64], mut second: &'s [u64]) -> impl Iterator<Item = Tie> {
    let mut below = 0;
    std::iter::from_fn(move || {
        let value = *first.first().into_iter().chain(second.first()).min()?;
        let [in_first, in_second] = [&mut first, &mut second].map(|rest| {
            let count = rest.iter().take_while(|it| **it == value).count();
            *rest = &rest[count..];
            count
        });
        let size = in_first + in_second;
        below += size;
        let rank = 2 * below - size + 1;
        Some(Tie {
            rank,
            size,
            in_first,
        })
    })
}

/// Entry n counts the choices of `chosen` ranks that add up to n.
fn ways_to_sum(ranks: impl Iterator<Item = usize>, chosen: usize, most: usize) -> Vec<f64> {
    let mut ways = vec![vec![0.0; most + 1]; chosen + 1];
    ways[0][0] = 1.0;
    for rank in ranks {
        for count in (1..=chosen).rev() {
            let (fewer, more) = ways.split_at_mut(count);
            for (with, without) in more[0][rank..].iter_mut().zip(&fewer[count - 1]) {
                *with += without;
            }
        }
    }
    ways.swap_remove(chosen)
}

/// Holm's correction, which holds however the tests depend on each other.
pub(super) fn adjust(p_values: &[f64]) -> Vec<f64> {
    let mut order = Vec::from_iter(0..p_values.len());
    order.sort_by(|a, b| p_values[*a].total_cmp(&p_values[*b]));
    let (mut adjusted, mut highest) = (p_values.to_vec(), 0.0_f64);
    for (smaller, index) in order.into_iter().enumerate() {
        highest = highest.max(p_values[index] * (p_values.len() - smaller) as f64);
        adjusted[index] = highest.min(1.0);
    }
    adjusted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_p(first: &[u64], second: &[u64], expected: f64) {
        for p_value in [rank_test(first, second), rank_test(second, first)] {
            assert!(
                (p_value.unwrap() / expected - 1.0).abs() < 1e-9,
                "{p_value:?}"
            );
        }
    }

    #[test]
    fn small_sets_get_the_exact_chance_with_ties_too() {
        // Of the 70 ways to choose four of eight, two are as far apart.
        assert_p(&[1, 2, 3, 4], &[5, 6, 7, 8], 2.0 / 70.0);
        // Three or four of the four ones on either side: 2 × (4 × 4 + 1) ways.
        assert_p(&[1, 1, 1, 2], &[1, 2, 2, 2], 34.0 / 70.0);
        assert_p(&[5; 4], &[5; 9], 1.0);
        assert_eq!(rank_test(&[1, 2, 3], &[7; 100]), None);
    }

    #[test]
    fn large_sets_get_what_scipy_gives() {
        let set = |first: u64, count: u64| Vec::from_iter((0..count).map(|n| first + n / 3));
        assert_p(&set(0, 30), &set(2, 45), 2.7977749198963373e-05);
    }

    #[test]
    fn one_outlier_among_equal_values_is_not_significant() {
        let mut few = vec![1000; 20];
        few[19] = 2000;
        assert!(rank_test(&few, &[1000; 300]).unwrap() > LEVEL);
    }

    #[test]
    fn noise_is_significant_no_more_often_than_the_level() {
        let mut random = fastrand::Rng::with_seed(1);
        for (sizes, values) in [([5, 5], 1000), ([6, 4], 3), ([4, 90], 2), ([50, 50], 1000)] {
            let mut draw = |size| {
                let mut set = Vec::from_iter((0..size).map(|_| random.u64(..values).pow(2)));
                set.sort_unstable();
                set
            };
            let p_values = (0..500).filter_map(|_| rank_test(&draw(sizes[0]), &draw(sizes[1])));
            // 25 are expected, with a deviation of 5.
            assert!(p_values.filter(|it| *it < LEVEL).count() <= 35, "{sizes:?}");
        }
    }

    #[test]
    fn many_tests_raise_each_others_bar() {
        assert_eq!(
            adjust(&[0.25, 0.03125, 0.1875, 0.75]),
            [0.5625, 0.125, 0.5625, 0.75]
        );
    }
}
