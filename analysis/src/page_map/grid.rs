//! Grows any number of marks to whole rows and bins of time, and joins those that then agree.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use uvmprof_trace::{Agent, Nanos};

use super::{Layer, Limits, Mark, Role, cells};

/// Bounds the memory for a map with very many bands.
const MAX_CELLS: usize = 1 << 20;

pub(super) struct Grid {
    rows: Vec<u64>,
    bins: Vec<Nanos>,
    /// For each edge between bins and each row: the change from the bin before.
    changes: BTreeMap<(Agent, Role), Vec<RowDelta>>,
}

/// Sums wrap, because they are differences.
#[derive(Clone, Copy, Default)]
struct RowDelta {
    /// How many more marks reach into this row than into the one before.
    step: u64,
    /// The row's pages that those marks leave out.
    missing: u64,
}

impl RowDelta {
    fn add(&mut self, step: u64, missing: u64) {
        self.step = self.step.wrapping_add(step);
        self.missing = self.missing.wrapping_add(missing);
    }
}

/// For each agent and role: how many pages of each row its marks cover, counting repeats.
type Column = BTreeMap<(Agent, Role), Vec<u64>>;

impl Grid {
    /// Half of the bins follow `times`, and half the clock, so that bursts and lulls both show.
    pub fn new(rows: Vec<u64>, mut times: Vec<Nanos>, limits: Limits) -> Self {
        let count = limits.bins.min(MAX_CELLS / rows.len().max(1)).max(1);
        times.sort_unstable();
        times.dedup();
        if let [first, .., last] = times[..]
            && times.len() > count + 1
        {
            let half = count.div_ceil(2);
            let by_events = (0..=half).map(|n| times[n * (times.len() - 1) / half]);
            let tick = (last.0 - first.0) / half as u64;
            let by_clock = (1..half as u64).map(|n| Nanos(first.0 + tick * n));
            times = Vec::from_iter(by_events.chain(by_clock));
            times.sort_unstable();
            times.dedup();
        }
        Self {
            rows,
            bins: times,
            changes: BTreeMap::new(),
        }
    }

    /// What lies beyond the last of the times falls in the last bin.
    pub fn add(&mut self, mark: &Mark) {
        let (rows, own) = (&self.rows, &mark.positions);
        let (reach, bins) = (cells(rows, own), cells(&self.bins, &mark.time));
        let last = self.bins.len() - 1;
        let changes = self.changes.entry((mark.agent, mark.role));
        let changes = changes.or_insert_with(|| vec![RowDelta::default(); rows.len() * (last + 1)]);
        for (bin, sign) in [
            (bins.start.min(last - 1), 1),
            (bins.end.min(last), u64::MAX),
        ] {
            let (column, times) = (&mut changes[bin * rows.len()..], |it| sign.wrapping_mul(it));
            column[reach.start].add(sign, times(own.start - rows[reach.start]));
            column[reach.end - 1].add(0, times(rows[reach.end] - own.end));
            column[reach.end].add(sign.wrapping_neg(), 0);
        }
    }

    /// Bins are doubled until there are at most `most` marks, or one bin.
    pub fn into_layer(self, most: usize) -> Layer {
        let mut stride = 1;
        loop {
            let is_last = stride + 1 >= self.bins.len();
            let bins = self.bins.iter().step_by(stride).chain(self.bins.last());
            let mut bins = Vec::from_iter(bins.copied());
            bins.dedup();
            if let Some(marks) = self.marks(&bins, stride, if is_last { usize::MAX } else { most })
            {
                let bins = Some(bins);
                return Layer { marks, bins };
            }
            stride *= 2;
        }
    }

    fn marks(&self, bins: &[Nanos], stride: usize, most: usize) -> Option<Vec<Mark>> {
        let height = self.rows.len();
        let mut covers = vec![vec![RowDelta::default(); height]; self.changes.len()];
        let (mut marks, mut open): (Vec<Mark>, HashMap<_, usize>) = Default::default();
        for (index, bin) in bins.windows(2).enumerate() {
            let mut column = Column::new();
            for ((key, changes), covers) in self.changes.iter().zip(&mut covers) {
                let changes = changes.chunks(height).skip(index * stride).take(stride);
                column.insert(*key, self.advance(covers, changes));
            }
            let earlier = std::mem::take(&mut open);
            for key in self.runs(column) {
                let index = earlier.get(&key).copied().unwrap_or(marks.len());
                let (agent, role, positions, is_minor) = key.clone();
                match marks.get_mut(index) {
                    Some(mark) => mark.time.end = bin[1],
                    None => marks.push(Mark {
                        time: bin[0]..bin[1],
                        positions,
                        agent,
                        role,
                        is_minor,
                    }),
                }
                open.insert(key, index);
            }
            if marks.len() > most {
                return None;
            }
        }
        Some(marks)
    }

    /// Applies some bins' changes, and returns the pages of each row that were covered in them.
    fn advance<'c>(
        &self,
        covers: &mut [RowDelta],
        bins: impl Iterator<Item = &'c [RowDelta]>,
    ) -> Vec<u64> {
        let mut pages = vec![0_u64; self.rows.len() - 1];
        for changes in bins {
            let mut marks = 0_u64;
            for (row, pages) in pages.iter_mut().enumerate() {
                covers[row].add(changes[row].step, changes[row].missing);
                marks = marks.wrapping_add(covers[row].step);
                let whole = marks.wrapping_mul(self.rows[row + 1] - self.rows[row]);
                *pages = pages.saturating_add(whole.wrapping_sub(covers[row].missing));
            }
        }
        pages
    }

    /// The runs that each agent covers in each role, and whether another agent covers more.
    fn runs(&self, column: Column) -> Vec<(Agent, Role, Range<u64>, bool)> {
        let mut leaders = vec![(0, Agent::Cpu); self.rows.len()];
        for ((agent, _), pages) in &column {
            for (leader, pages) in leaders.iter_mut().zip(pages) {
                *leader = (*pages, *agent).max(*leader);
            }
        }
        let mut runs = Vec::new();
        for ((agent, role), pages) in column {
            let states = pages.iter().zip(&leaders);
            let states = states.map(|(pages, leader)| (*pages > 0).then_some(leader.1 != agent));
            let mut row = 0;
            for run in Vec::from_iter(states).chunk_by(PartialEq::eq) {
                let positions = self.rows[row]..self.rows[row + run.len()];
                runs.extend(run[0].map(|is_minor| (agent, role, positions, is_minor)));
                row += run.len();
            }
        }
        runs
    }
}
