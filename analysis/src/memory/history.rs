//! One account of where pages went. A modelled one can have 10⁸ rows, so none is stored: each
//! pass through it replays the run.

use std::sync::Arc;

use uvmprof_model::observer::Placed;
use uvmprof_model::{Model, Repeated, Residence, Row, Scenario};
use uvmprof_trace::{EventKind, Fault, Migration, PageSize, Trace};

use super::spans::join_neighbours;
use super::{Selection, measured};
use crate::View;

const BLOCK_BYTES: u64 = PageSize::MiB2.bytes();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Measured,
    Modelled,
}

impl Source {
    /// The more trusted first.
    pub const ALL: [Self; 2] = [Self::Measured, Self::Modelled];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Measured => "measured",
            Self::Modelled => "modelled",
        }
    }

    /// How many 4 KiB pages a row of faults is on.
    pub const fn pages_of(self, fault: &Fault) -> u64 {
        match self {
            Self::Measured => 1,
            Self::Modelled => fault.count,
        }
    }

    /// The driver reports moves, not places.
    pub const fn name_for_holders(self) -> &'static str {
        match self {
            Self::Measured => "inferred",
            Self::Modelled => self.name(),
        }
    }
}

pub struct History<'t> {
    pub source: Source,
    trace: &'t Trace,
    selection: Selection,
    scenario: Scenario,
    kept_model: Option<Arc<Model<'t>>>,
}

impl<'t> History<'t> {
    /// Of the whole run. `None` if the trace lacks what the source needs.
    pub fn of(trace: &'t Trace, source: Source) -> Option<Self> {
        let exists = match source {
            Source::Measured => trace.has(EventKind::Migrations) || !trace.migrations.is_empty(),
            Source::Modelled => Model::can_replay(trace),
        };
        exists.then(|| Self {
            source,
            trace,
            selection: Selection::default(),
            scenario: Scenario::default(),
            kept_model: None,
        })
    }

    /// The rows of one kind come in the order of time for any one page.
    pub fn each_row(&self, mut accept: impl FnMut(Row)) {
        let select = &mut |row| self.selection.of_row(self.source, row, &mut accept);
        match self.source {
            Source::Measured => measured::each_row(self.trace, select),
            Source::Modelled => self.model().into_iter().for_each(|it| it.each_row(select)),
        }
    }

    fn model(&self) -> Option<Arc<Model<'t>>> {
        let new = || Model::in_scenario(self.trace, self.scenario.clone()).map(Arc::new);
        self.kept_model.clone().or_else(new)
    }

    /// In any order.
    pub fn each_residence(&self, mut accept: impl FnMut(Residence)) {
        let select = &mut |residence| self.selection.of_residence(residence, &mut accept);
        match self.source {
            Source::Measured => measured::each_residence(self.trace, select),
            Source::Modelled => self
                .model()
                .into_iter()
                .for_each(|it| it.each_residence(select)),
        }
    }

    /// In the order of their starts. This and the next two take memory by the length of the run.
    pub fn migrations(&self) -> impl Iterator<Item = Migration> + use<> {
        let mut rows = Vec::new();
        self.each_row(|row| {
            if let Row::Migration(it) = row {
                rows.push(it);
            }
        });
        in_order(rows)
    }

    pub fn faults(&self) -> impl Iterator<Item = Fault> + use<> {
        let mut rows = Vec::new();
        self.each_row(|row| {
            if let Row::Fault(it) = row {
                rows.push(it);
            }
        });
        in_order(rows)
    }

    pub fn residency(&self) -> Vec<Residence> {
        let mut residency = Vec::new();
        self.each_residence(|it| residency.push(it));
        join_neighbours(residency)
    }
}

impl<'t> View<'t> {
    /// The selected part of each account of migrations that the trace has, the measured one first.
    pub fn histories(&self) -> impl Iterator<Item = History<'t>> {
        let exists = |source: &Source| match source {
            Source::Measured => !self.completeness(EventKind::Migrations).is_absent(),
            Source::Modelled => Model::can_replay(self.trace),
        };
        (Source::ALL.into_iter().filter(exists)).filter_map(|source| self.history(source))
    }

    /// The one whose faults to show. Faults can be measured where migrations are not.
    pub fn fault_history(&self) -> Option<History<'t>> {
        let kinds = [EventKind::CpuFaults, EventKind::GpuFaults];
        let are_measured = kinds.iter().any(|it| !self.completeness(*it).is_absent());
        let measured = are_measured.then(|| self.history(Source::Measured));
        measured.flatten().or_else(|| self.histories().next())
    }

    /// The migrations of the first history and the faults of [`Self::fault_history`].
    pub fn each_row(&self, mut accept: impl FnMut(Source, Row)) {
        let (moves, faults) = (self.histories().next(), self.fault_history());
        let [for_moves, for_faults] = [&moves, &faults].map(|it| it.as_ref().map(|it| it.source));
        for history in moves
            .into_iter()
            .chain(faults.filter(|_| for_faults != for_moves))
        {
            history.each_row(|row| {
                let wanted = if matches!(row, Row::Fault(_) | Row::Batches(_)) {
                    for_faults
                } else {
                    for_moves
                };
                if wanted == Some(history.source) {
                    accept(history.source, row);
                }
            });
        }
    }

    fn history(&self, source: Source) -> Option<History<'t>> {
        (self.filter.source.is_none_or(|only| only == source)).then(|| History {
            source,
            trace: self.trace,
            selection: Selection::of(self),
            scenario: self.filter.scenario.clone(),
            kept_model: self.kept_model.clone(),
        })
    }
}

/// Rows that repeat together are told block by block, as they happened.
fn in_order<T: Placed>(mut rows: Vec<Repeated<T>>) -> impl Iterator<Item = T> {
    rows.sort_by_key(|row| row.first.start());
    let key = |row: &Repeated<T>| {
        (
            row.first.start(),
            row.first.address() / BLOCK_BYTES,
            row.times,
        )
    };
    let mut rows = rows.into_iter().peekable();
    let groups = std::iter::from_fn(move || {
        let head = key(rows.peek()?);
        Some(Vec::from_iter(std::iter::from_fn(|| {
            rows.next_if(|row| key(row) == head)
        })))
    });
    groups.flat_map(|group| {
        let width = group.len() as u64;
        (0..group[0].times * width).map(move |n| group[(n % width) as usize].nth(n / width))
    })
}
