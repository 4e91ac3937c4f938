//! Lays time out across a map, so that short epochs show and long pauses take little room.

use std::collections::BTreeMap;
use std::ops::Range;

use uvmprof_analysis::page_map::Mark;
use uvmprof_trace::Nanos;

/// Times with their places, from 0 to 1. Both ascend, and between two of them the scale is even.
pub struct MapClock(Vec<(f64, f64)>);

impl MapClock {
    pub fn even(span: Range<Nanos>) -> Self {
        Self(vec![(span.start.0 as f64, 0.0), (span.end.0 as f64, 1.0)])
    }

    /// `None` if there is no access.
    pub fn following(accesses: &[Mark]) -> Option<Self> {
        let mut changes = BTreeMap::<Nanos, i64>::new();
        for Mark { time, .. } in accesses {
            *changes.entry(time.start).or_default() += 1;
            *changes.entry(time.end).or_default() -= 1;
        }
        let (first, mut open) = (changes.keys().next()?.0 as f64, 0);
        let stretches = Vec::from_iter(changes.iter().zip(changes.keys().skip(1)).map(
            |((start, change), end)| {
                open += change;
                (end.0 as f64, (end.0 - start.0) as f64, open > 0)
            },
        ));
        let mut busy = Vec::from_iter(stretches.iter().filter(|it| it.2).map(|it| it.1));
        busy.sort_by(f64::total_cmp);
        // The longest few are cut, or the CPU's first filling would take the whole map.
        let typical = busy[busy.len() * 9 / 10];
        let weight = |it: &(f64, f64, bool)| {
            if it.2 {
                it.1.clamp(typical / 6.0, typical)
            } else {
                it.1.min(typical / 6.0)
            }
        };
        let (total, mut sum) = (stretches.iter().map(weight).sum::<f64>(), 0.0);
        let knots = stretches.iter().map(|it| {
            sum += weight(it);
            (it.0, sum / total)
        });
        Some(Self([(first, 0.0)].into_iter().chain(knots).collect()))
    }

    pub fn span(&self) -> Range<Nanos> {
        Nanos(self.time_at(0.0) as u64)..Nanos(self.time_at(1.0) as u64)
    }

    pub fn place_of(&self, time: Nanos) -> f64 {
        self.interpolate(time.0 as f64, |it| *it)
    }

    pub fn time_at(&self, place: f64) -> f64 {
        self.interpolate(place, |it| (it.1, it.0))
    }

    fn interpolate(&self, value: f64, pair: fn(&(f64, f64)) -> (f64, f64)) -> f64 {
        let next = self
            .0
            .partition_point(|it| pair(it).0 < value)
            .clamp(1, self.0.len() - 1);
        let (low, high) = (pair(&self.0[next - 1]), pair(&self.0[next]));
        low.1
            + (high.1 - low.1)
                * ((value - low.0) / (high.0 - low.0).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0)
    }
}
