//! What the model of the driver says.

use uvmprof_analysis::memory::{self as analysis, Source};
use uvmprof_analysis::variable_name;
use uvmprof_trace::Trace;

use super::memory::Route;
use super::{ids, json_types};
use crate::modelled::Modelled;
use crate::modelled::calls::{self, Toolkit};

const SOURCE: &str = Source::Modelled.name();

json_types! {
    pub(super) struct Assumptions {
        assumptions: Vec<String>,
    }

    struct Cost {
        faults: u64,
        migrated_bytes: u64,
        remote_bytes: u64,
    }

    pub(super) struct PolicyCost {
        policy: &'static str,
        source: &'static str,
        #[serde(flatten)]
        cost: Cost,
    }

    pub(super) struct Advice {
        allocations: Vec<u64>,
        name: Option<String>,
        packed_with: Vec<u64>,
        site: Option<String>,
        remedy: &'static str,
        r#where: String,
        cuda12: Vec<String>,
        cuda13: Vec<String>,
        source: &'static str,
        before: Cost,
        after: Cost,
        saving: Saving,
        /// In a job, those that should run the code: `ranks 0-3`.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[cfg_attr(test, ts(optional))]
        processes: Option<String>,
    }

    struct Saving {
        faults: i64,
        bytes: i64,
    }

    pub(super) struct ModelError {
        complete: bool,
        migrated_bytes: Option<Compared>,
        cpu_faults: Option<Compared>,
        gpu_faults: Option<Compared>,
        routes: Vec<RouteError>,
    }

    struct Compared {
        measured: u64,
        modelled: u64,
        error: Option<f64>,
    }

    struct RouteError {
        #[serde(flatten)]
        route: Route,
        #[serde(flatten)]
        bytes: Compared,
    }
}

impl Assumptions {
    pub(super) fn of(modelled: &Modelled) -> Self {
        Self {
            assumptions: modelled.assumptions.clone(),
        }
    }
}

fn cost(cost: analysis::Cost) -> Cost {
    Cost {
        faults: cost.faults,
        migrated_bytes: cost.migrated_bytes,
        remote_bytes: cost.remote_bytes,
    }
}

impl PolicyCost {
    pub(super) fn all(modelled: &Modelled) -> Vec<Self> {
        Vec::from_iter(modelled.policies.iter().map(|(policy, figures)| Self {
            policy: policy.name,
            source: SOURCE,
            cost: cost(*figures),
        }))
    }
}

impl Advice {
    pub(super) fn of(trace: &Trace, advice: &analysis::Advice) -> Self {
        let (site, before, after) = (calls::site(trace, advice), advice.before, advice.after);
        Self {
            allocations: ids(&advice.allocations),
            name: variable_name(site),
            packed_with: ids(&advice.packed_with),
            site: site.frames.first().map(ToString::to_string),
            remedy: calls::describe(advice.plan.remedy).0,
            r#where: calls::place(trace, advice),
            cuda12: calls::source(trace, advice, Toolkit::Cuda12),
            cuda13: calls::source(trace, advice, Toolkit::Cuda13),
            source: SOURCE,
            before: cost(before),
            after: cost(after),
            processes: calls::processes(trace, advice),
            saving: Saving {
                faults: before.faults.wrapping_sub(after.faults).cast_signed(),
                bytes: before.traffic().wrapping_sub(after.traffic()).cast_signed(),
            },
        }
    }
}

impl ModelError {
    pub(super) fn of(error: &analysis::ModelError) -> Self {
        let compared = |it: analysis::Compared| Compared {
            measured: it.measured,
            modelled: it.modelled,
            error: it.error(),
        };
        let routes = error.routes.iter().map(|(route, bytes)| RouteError {
            route: Route::of(route),
            bytes: compared(*bytes),
        });
        Self {
            complete: error.is_measured_whole,
            migrated_bytes: error.migrated_bytes.map(compared),
            cpu_faults: error.cpu_faults.map(compared),
            gpu_faults: error.gpu_faults.map(compared),
            routes: routes.collect(),
        }
    }
}
