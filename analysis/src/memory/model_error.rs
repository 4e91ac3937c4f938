//! How far the model is from what the driver reported.

use std::collections::BTreeMap;

use uvmprof_trace::{Agent, Cause, EventKind};

use super::{Model, Repeated, Row, measured};
use crate::View;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Compared {
    pub measured: u64,
    pub modelled: u64,
}

impl Compared {
    /// 0.1 if the model gives a tenth too much. `None` if it gives something for nothing.
    pub fn error(self) -> Option<f64> {
        let excess = self.modelled as f64 - self.measured as f64;
        (self.measured > 0 || self.modelled == 0).then(|| excess / self.measured.max(1) as f64)
    }
}

/// A figure is `None` if it was not measured.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelError {
    /// Otherwise some of the error is the measurement's.
    pub is_measured_whole: bool,
    pub migrated_bytes: Option<Compared>,
    /// Migrated bytes by source, destination and cause.
    pub routes: BTreeMap<(Agent, Agent, Cause), Compared>,
    pub cpu_faults: Option<Compared>,
    /// In batches, of which the driver reports a row each. Its counts of faults include duplicates.
    pub gpu_faults: Option<Compared>,
}

impl ModelError {
    /// `None` if the trace has no measured migrations or faults.
    pub fn of(view: &View<'_>, model: &Model<'_>) -> Option<Self> {
        let trace = view.trace;
        let kinds = [
            EventKind::Migrations,
            EventKind::CpuFaults,
            EventKind::GpuFaults,
        ];
        let are_measured = kinds.map(|it| !view.completeness(it).is_absent());
        are_measured.contains(&true).then_some(())?;
        let mut routes = BTreeMap::<_, Compared>::new();
        let mut totals = [Compared::default(); 3];
        let mut add = |row, side: fn(&mut Compared) -> &mut u64| {
            let add = |sum: &mut Compared, amount| *side(sum) = side(sum).saturating_add(amount);
            match row {
                Row::Migration(Repeated { first: it, times }) if are_measured[0] => {
                    add(&mut totals[0], it.bytes * times);
                    add(
                        routes.entry((it.from, it.to, it.cause)).or_default(),
                        it.bytes * times,
                    );
                }
                Row::Fault(Repeated { first: it, times }) if it.agent == Agent::Cpu => {
                    add(&mut totals[1], it.count * times)
                }
                Row::Batches(it) => add(&mut totals[2], it.count),
                _ => {}
            }
        };
        measured::each_row(trace, &mut |row| add(row, |sum| &mut sum.measured));
        model.each_row(&mut |row| add(row, |sum| &mut sum.modelled));
        let [migrated_bytes, cpu_faults, gpu_faults] =
            [0, 1, 2].map(|n| are_measured[n].then_some(totals[n]));
        Some(Self {
            is_measured_whole: !kinds.iter().any(|it| view.completeness(*it).is_partial()),
            migrated_bytes,
            routes,
            cpu_faults,
            gpu_faults,
        })
    }
}
