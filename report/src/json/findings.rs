//! The diagnosis, and the steady state that it rests on.

use uvmprof_analysis::variable_name;

use super::{ids, json_types};
use crate::Report;
use crate::findings::names;

json_types! {
    pub(super) struct Finding {
        /// The first of `causes`.
        cause: &'static str,
        causes: Vec<&'static str>,
        pub allocations: Vec<u64>,
        /// These two are of the costliest allocation.
        name: Option<String>,
        site: Option<String>,
        kernel: Option<String>,
        title: String,
        explanation: String,
        cost: String,
        fix: String,
        /// Of `migrated_bytes`. The faults and the stall are modelled.
        source: &'static str,
        migrated_bytes: u64,
        faults: u64,
        stall_ns: u64,
        /// Indices of the report's `advice`.
        advice: Vec<usize>,
    }

    pub(super) struct SteadyState {
        iterations: u64,
        kernels: Vec<String>,
        epochs: usize,
        set_up_epochs: usize,
        matrix: Vec<Vec<u64>>,
        pub allocations: Vec<SteadyAllocation>,
    }

    pub(super) struct SteadyAllocation {
        allocation: u64,
        pattern: &'static str,
        touched: u64,
        pub shared: u64,
        truly_shared: Option<u64>,
        falsely_shared: Option<u64>,
    }
}

impl Report<'_> {
    pub(super) fn findings_json(&self) -> Vec<Finding> {
        let (trace, Some(diagnosis)) = (self.view.trace, self.diagnosis()) else {
            return Vec::new();
        };
        Vec::from_iter(self.findings().into_iter().map(|told| {
            let it = told.finding;
            let site = &trace.sites[&trace.allocations[&it.allocations[0]].site];
            Finding {
                cause: names(it.causes[0]).0,
                causes: it.causes.iter().map(|it| names(*it).0).collect(),
                allocations: ids(&it.allocations),
                name: variable_name(site),
                site: site.own_frames().first().map(ToString::to_string),
                kernel: it.kernel.map(|id| self.view.kernel_names[&id].full.clone()),
                title: told.title,
                explanation: told.explanation,
                cost: told.cost,
                fix: told.fix,
                source: diagnosis.source.name(),
                migrated_bytes: it.cost.migrated_bytes,
                faults: it.cost.faults,
                stall_ns: it.cost.stall_ns,
                advice: told.advice,
            }
        }))
    }

    pub(super) fn steady_state_json(&self) -> Option<SteadyState> {
        let used = self.steady_use();
        let allocations = used.sharing.allocations.iter().filter_map(|row| {
            let detail = used.details.get(&[row.id][..]);
            Some(SteadyAllocation {
                allocation: row.id.0,
                pattern: used.classes.get(&row.id)?.pattern.name(),
                touched: row.touched,
                shared: row.shared,
                truly_shared: detail.map(|it| it.truly_shared),
                falsely_shared: detail.map(|it| it.falsely_shared),
            })
        });
        used.steady.as_ref().map(|it| SteadyState {
            iterations: it.iterations,
            kernels: it
                .kernels
                .iter()
                .map(|id| self.view.kernel_names[id].full.clone())
                .collect(),
            epochs: it.view.collections.len(),
            set_up_epochs: it.set_up_epochs,
            matrix: used.sharing.matrix.clone(),
            allocations: allocations.collect(),
        })
    }
}
