//! The report's what-ifs and advice, which come from the model of the driver.

pub mod advice;
pub mod code;

use std::sync::Arc;

use uvmprof_analysis::View;
use uvmprof_analysis::memory::{
    Estimate, Machine, Model, ModelError, Policy, Source, unseen_on_cpu,
};
use uvmprof_trace::Memory;

use crate::words::allocation_names;

pub(crate) struct Modelled {
    pub assumptions: Vec<String>,
    pub machine: Machine,
    pub error: Option<ModelError>,
    /// Of the selected allocations, over the whole run.
    pub policies: Vec<(Policy<'static>, Estimate)>,
}

/// Why no advice was tried, for some allocations or for all.
pub(crate) fn why_withheld(view: &View<'_>) -> Option<String> {
    if !view.knows_cpu() {
        let why = "What the CPU does with managed memory is not known, and any hint could then add \
            faults. Record again with the driver's events or on virtual GPUs, or build with --uvmprof-host.";
        return Some(why.into());
    }
    let unseen = Vec::from_iter(unseen_on_cpu(view));
    (!unseen.is_empty()).then(|| {
        format!(
            "No hint was tried for {}: the program's own let the CPU use that memory without a fault \
             or migration, so what it does there is not known. Build with --uvmprof-host.",
            allocation_names(view.trace, &unseen)
        )
    })
}

impl Modelled {
    pub(crate) fn of(view: &View<'_>) -> Option<Self> {
        let model = model_of(view)?;
        let (policies, error) = rayon::join(
            || policy_costs(view, &model),
            || ModelError::of(view, &model),
        );
        Some(Self {
            assumptions: model.assumptions(),
            machine: model.machine(),
            error,
            policies,
        })
    }
}

/// `None` if there is nothing to replay, or the user asked for measured events only.
pub(crate) fn model_of<'t>(view: &View<'t>) -> Option<Arc<Model<'t>>> {
    let has_managed = view
        .allocations
        .iter()
        .any(|it| it.memory == Memory::Managed);
    if !has_managed || view.filter.source == Some(Source::Measured) {
        return None;
    }
    view.model()
}

pub(crate) fn policy_costs(view: &View<'_>, model: &Model<'_>) -> Vec<(Policy<'static>, Estimate)> {
    let packed = view.packed_pages();
    let estimates =
        model.estimate_each(|costs| packed.cost_of(view.allocations.iter().copied(), costs));
    Policy::ALL.into_iter().zip(estimates).collect()
}
