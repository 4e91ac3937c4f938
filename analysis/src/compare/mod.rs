//! How later runs differ from a first one, the baseline.
//!
//! Each run is reduced to figures with names, never addresses. Two runs' figures meet only if they
//! have the same [`Basis`].

mod basis;
mod figures;
mod measures;
mod significance;
mod sites;
mod threshold;

use uvmprof_trace::EventKind;
use uvmprof_trace::Trace;

pub use self::basis::{Aspect, Basis};
pub use self::figures::{Figure, HintGiven, Topic, Unit};
pub use self::measures::BETWEEN_GPUS;
use self::measures::{Found, Key, Measure, Measures};
use self::significance::LEVEL;
pub use self::threshold::Doubt;
use crate::memory::{Audit, Model, Movement, Source};
use crate::statistics::{Statistics, Summary};
use crate::{Coverage, View};

pub struct Comparison<'v> {
    /// The baseline first.
    pub runs: Vec<Run<'v>>,
    /// By topic; sums come before their parts.
    pub rows: Vec<Row>,
}

pub struct Run<'v> {
    pub view: &'v View<'v>,
    pub coverage: Coverage,
    pub statistics: Statistics,
    movement: Option<Movement>,
    /// Whether its modelled figures depend on how its streams were timed.
    is_racy: bool,
}

/// One figure of one thing, in each run.
#[derive(Debug, PartialEq)]
pub struct Row {
    pub topic: Topic,
    /// `None` for the sum of the topic.
    pub name: Option<String>,
    pub figure: Figure,
    pub basis: Basis,
    /// In the order of the runs.
    pub cells: Vec<Cell>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell {
    /// A count, or the median of samples.
    pub value: Option<f64>,
    pub samples: Option<Summary>,
    /// Against the baseline.
    pub verdict: Verdict,
    /// Adjusted for all tests of the comparison.
    pub p_value: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Same,
    /// Of a count, which needs no test.
    Changed,
    Significant,
    Insignificant,
    TooFewSamples,
    Added,
    Removed,
    /// The run does not have it on the baseline's basis.
    NotCompared,
}

impl Verdict {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Same => "same",
            Self::Changed => "changed",
            Self::Significant => "significant",
            Self::Insignificant => "not-significant",
            Self::TooFewSamples => "too-few-samples",
            Self::Added => "added",
            Self::Removed => "removed",
            Self::NotCompared => "not-compared",
        }
    }

    /// Whether the runs are known to differ.
    pub const fn is_change(self) -> bool {
        matches!(
            self,
            Self::Changed | Self::Significant | Self::Added | Self::Removed
        )
    }
}

impl Row {
    /// The baseline's value and the run's.
    pub fn values(&self, run: usize) -> Option<(f64, f64)> {
        self.cells[0].value.zip(self.cells[run].value)
    }

    /// In percent; infinite for a rise from zero.
    pub fn change(&self, run: usize) -> Option<f64> {
        let (before, after) = self.values(run)?;
        Some(if before == after {
            0.0
        } else {
            100.0 * (after - before) / before
        })
    }
}

/// The most trusted source of migrations that all of the traces have whole.
pub fn common_source(traces: &[Trace]) -> Option<Source> {
    let has = |trace, source| match source {
        Source::Measured => Audit::of(trace)
            .completeness(trace, EventKind::Migrations)
            .is_whole(),
        Source::Modelled => Model::can_replay(trace),
    };
    let is_common = |source: &Source| traces.iter().all(|it| has(it, *source));
    Source::ALL.into_iter().find(is_common)
}

impl<'v> Comparison<'v> {
    pub fn of(views: &'v [View<'v>]) -> Self {
        let runs = Vec::from_iter(views.iter().map(|view| Run {
            view,
            coverage: Coverage::of(view),
            statistics: Statistics::of(view),
            movement: Movement::of(view),
            is_racy: view.collections.iter().any(|it| !it.overlapping.is_empty())
                && view.model().is_some_and(|it| it.is_racy()),
        }));
        let rows = Measures::of(&runs).into_iter();
        let mut rows = Vec::from_iter(rows.filter_map(|(key, found)| row(&runs, key, &found)));
        let tested = rows.iter_mut().flat_map(|row| &mut row.cells);
        let mut tested = Vec::from_iter(tested.filter(|cell| cell.p_value.is_some()));
        let raw = Vec::from_iter(tested.iter().filter_map(|cell| cell.p_value));
        for (cell, p_value) in tested.iter_mut().zip(significance::adjust(&raw)) {
            cell.p_value = Some(p_value);
            if p_value < LEVEL {
                cell.verdict = Verdict::Significant;
            }
        }
        Self { runs, rows }
    }

    /// A topic's sum, or with a name one of its parts.
    pub fn find(&self, topic: Topic, name: Option<&str>, figure: Figure) -> Option<&Row> {
        (self.rows.iter())
            .find(|it| (it.topic, it.name.as_deref(), it.figure) == (topic, name, figure))
    }
}

/// `None` if no run can be compared with the baseline, or none has anything to show.
fn row(runs: &[Run<'_>], key: Key, found: &Found) -> Option<Row> {
    let basis = runs[0].basis(key.aspect);
    let is_alike = |run: usize| basis.is_comparable() && runs[run].basis(key.aspect) == basis;
    if !(1..runs.len()).any(is_alike) {
        return None;
    }
    let zero = (key.name.is_none() || key.topic.has_fixed_parts()).then_some(&Measure::Count(0));
    let measure = |run| found.get(&run).or(zero).filter(|_| is_alike(run));
    let cells = Vec::from_iter((0..runs.len()).map(|run| {
        let (value, samples) = measure(run).map_or((None, None), Measure::figures);
        let (verdict, p_value) = match (measure(0), measure(run)) {
            _ if !is_alike(run) => (Verdict::NotCompared, None),
            _ if run == 0 => (Verdict::Same, None),
            (None, None) => (Verdict::Same, None),
            (None, Some(_)) => (Verdict::Added, None),
            (Some(_), None) => (Verdict::Removed, None),
            (Some(before), Some(after))
                if may_be_noise(basis, [&runs[0], &runs[run]], [before, after]) =>
            {
                (Verdict::TooFewSamples, None)
            }
            (Some(before), Some(after)) => judge(before, after),
        };
        Cell {
            value,
            samples,
            verdict,
            p_value,
        }
    }));
    let is_blank = |cell: &Cell| cell.samples.is_none() && cell.value.unwrap_or(0.0) == 0.0;
    let says_none = key.name.is_none() && key.topic.has_fixed_parts();
    (says_none || !cells.iter().all(is_blank)).then_some(Row {
        topic: key.topic,
        name: key.name,
        figure: key.figure,
        basis,
        cells,
    })
}

/// Whether modelled figures differ by no more than the timing of streams can make them.
fn may_be_noise(basis: Basis, runs: [&Run<'_>; 2], measures: [&Measure; 2]) -> bool {
    const MAX_RATIO: f64 = 1.5;
    let [one, other] = measures.map(|it| it.figures().0.unwrap_or(0.0));
    matches!(basis, Basis::Modelled | Basis::ModelledWithoutCpu)
        && runs.iter().any(|it| it.is_racy)
        && one != other
        && one.max(other) <= MAX_RATIO * one.min(other)
}

fn judge(before: &Measure, after: &Measure) -> (Verdict, Option<f64>) {
    match (before, after) {
        (Measure::Samples(before), Measure::Samples(after)) => {
            let [before, after] = [before, after].map(|samples| {
                let mut sorted = samples.to_vec();
                sorted.sort_unstable();
                sorted
            });
            if before == after {
                return (Verdict::Same, None);
            }
            match significance::rank_test(&before, &after) {
                None => (Verdict::TooFewSamples, None),
                p_value => (Verdict::Insignificant, p_value),
            }
        }
        _ if before.figures().0 == after.figures().0 => (Verdict::Same, None),
        (Measure::Count(_), Measure::Count(_)) => (Verdict::Changed, None),
        _ => (Verdict::TooFewSamples, None),
    }
}
