//! What the model of the driver says.

use uvmprof_analysis::memory::{self as analysis, Source};
use uvmprof_trace::Trace;

use super::memory::Route;
use super::{ids, json_types};
use crate::modelled::Modelled;
use crate::modelled::advice as words;
use crate::modelled::code::{self, Language};

const SOURCE: &str = Source::Modelled.name();

json_types! {
    pub(super) struct Assumptions {
        assumptions: Vec<String>,
        machine: Machine,
    }

    struct Machine {
        name: &'static str,
        batch_us: f64,
        block_us: f64,
        copy_us: f64,
        pcie_gbps: f64,
        demand_gbps: f64,
        nvlink_gbps: f64,
    }

    struct Cost {
        faults: u64,
        migrated_bytes: u64,
        remote_bytes: u64,
        batches: u64,
        stall_ns: u64,
        cpu_stall_ns: u64,
    }

    /// Each figure's lowest and highest.
    struct CostRange {
        faults: [u64; 2],
        migrated_bytes: [u64; 2],
        remote_bytes: [u64; 2],
        stall_ns: [u64; 2],
 /// Whether the last two could be higher still, since remote accesses were not counted.
 open: bool,
    }

    pub(super) struct PolicyCost {
        policy: &'static str,
        source: &'static str,
        #[serde(flatten)]
        cost: Cost,
        range: CostRange,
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
        /// For an allocation that a script made.
        python: Option<Vec<String>>,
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
        stall_ns: i64,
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
        let analysis::Machine {
            name,
            batch_us,
            block_us,
            copy_us,
            pcie_gbps,
            demand_gbps,
            nvlink_gbps,
        } = modelled.machine;
        Self {
            assumptions: modelled.assumptions.clone(),
            machine: Machine {
                name,
                batch_us,
                block_us,
                copy_us,
                pcie_gbps,
                demand_gbps,
                nvlink_gbps,
            },
        }
    }
}

fn cost(cost: analysis::Cost) -> Cost {
    Cost {
        faults: cost.faults,
        migrated_bytes: cost.migrated_bytes,
        remote_bytes: cost.remote_bytes,
        batches: cost.batches,
        stall_ns: cost.stall_ns,
        cpu_stall_ns: cost.cpu_stall_ns,
    }
}

fn range(estimate: &analysis::Estimate) -> CostRange {
    let (low, high) = (estimate.low, estimate.high);
    CostRange {
        faults: [low.faults, high.faults],
        migrated_bytes: [low.migrated_bytes, high.migrated_bytes],
        remote_bytes: [low.remote_bytes, high.remote_bytes],
        stall_ns: [low.stall_ns, high.stall_ns],
        open: estimate.is_open(),
    }
}

impl PolicyCost {
    pub(super) fn all(modelled: &Modelled) -> Vec<Self> {
        Vec::from_iter(modelled.policies.iter().map(|(policy, figures)| Self {
            policy: policy.name,
            source: SOURCE,
            cost: cost(figures.cost),
            range: range(figures),
        }))
    }
}

impl Advice {
    pub(super) fn of(trace: &Trace, advice: &analysis::Advice) -> Self {
        let (before, after, source) = (advice.before, advice.after, |language| {
            code::source(trace, advice, language)
        });
        Self {
            allocations: ids(&advice.allocations),
            name: words::name(trace, advice),
            packed_with: ids(&advice.packed_with),
            site: words::frame(trace, advice).map(ToString::to_string),
            remedy: words::describe(advice.plan.remedy).0,
            r#where: words::place(trace, advice),
            cuda12: source(Language::Cuda12),
            cuda13: source(Language::Cuda13),
            python: (Language::of(trace, advice) == Language::Python)
                .then(|| source(Language::Python)),
            source: SOURCE,
            before: cost(before),
            after: cost(after),
            processes: words::processes(trace, advice),
            saving: Saving {
                faults: before.faults.wrapping_sub(after.faults).cast_signed(),
                bytes: before.traffic().wrapping_sub(after.traffic()).cast_signed(),
                stall_ns: before.stall_ns.wrapping_sub(after.stall_ns).cast_signed(),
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
