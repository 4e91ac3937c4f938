//! The model's keys in the report for scripts.

use serde_json::{Value, json};
use uvmprof_analysis::memory::{Advice, Class, Compared, Cost, ModelError, Source};
use uvmprof_analysis::variable_name;

use super::Modelled;
use super::calls::{self, Toolkit};
use crate::Report;

const SOURCE: &str = Source::Modelled.name();

impl Report<'_> {
    /// Those that need the model are null if it did not run.
    pub(crate) fn add_modelled_json(&self, report: &mut Value) {
        let modelled = Modelled::of(self.view);
        let modelled = modelled.as_ref();
        let classes = Class::of_each(self.view, &self.sharing)
            .into_iter()
            .map(|(id, class)| {
                let [sharing, access] = class.names();
                json!({ "allocation": id.0, "sharing": sharing, "access": access })
            });
        let memory = &mut report["memory"];
        memory["classes"] = classes.collect();
        memory["model"] = modelled
            .map(|it| json!({ "assumptions": it.assumptions }))
            .into();
        memory["model_error"] = modelled.and_then(|it| it.error.as_ref()).map(error).into();
        let policies = |it: &Modelled| {
            Value::from_iter(it.policies.iter().map(|&(policy, figures)| {
                joined(
                    json!({ "policy": policy.name, "source": SOURCE }),
                    cost(figures),
                )
            }))
        };
        memory["policies"] = modelled.map(policies).into();
        let advice =
            |it: &Modelled| Value::from_iter(it.advice.iter().map(|it| self.advice_json(it)));
        report["advice"] = modelled.map(advice).into();
        report["advice_withheld"] = modelled.and_then(|it| it.withheld.clone()).into();
    }

    fn advice_json(&self, advice: &Advice) -> Value {
        let (trace, before, after) = (self.view.trace, advice.before, advice.after);
        let site = calls::site(trace, advice);
        json!({
            "allocations": Value::from_iter(advice.allocations.iter().map(|id| id.0)),
            "name": variable_name(site),
            "packed_with": Value::from_iter(advice.packed_with.iter().map(|id| id.0)),
            "site": site.frames.first().map(ToString::to_string),
            "remedy": calls::describe(advice.plan.remedy).0,
            "where": calls::place(trace, advice),
            "cuda12": calls::source(trace, advice, Toolkit::Cuda12),
            "cuda13": calls::source(trace, advice, Toolkit::Cuda13),
            "source": SOURCE,
            "before": cost(before),
            "after": cost(after),
            "saving": {
                "faults": before.faults.wrapping_sub(after.faults).cast_signed(),
                "bytes": before.traffic().wrapping_sub(after.traffic()).cast_signed(),
            },
        })
    }
}

fn cost(cost: Cost) -> Value {
    json!({
        "faults": cost.faults,
        "migrated_bytes": cost.migrated_bytes,
        "remote_bytes": cost.remote_bytes,
    })
}

fn compared(it: Compared) -> Value {
    json!({ "measured": it.measured, "modelled": it.modelled, "error": it.error() })
}

fn error(error: &ModelError) -> Value {
    let routes = error.routes.iter().map(|((from, to, cause), bytes)| {
        let route =
            json!({ "from": from.to_string(), "to": to.to_string(), "cause": cause.name() });
        joined(route, compared(*bytes))
    });
    json!({
        "complete": error.is_measured_whole,
        "migrated_bytes": error.migrated_bytes.map(compared),
        "cpu_faults": error.cpu_faults.map(compared),
        "gpu_faults": error.gpu_faults.map(compared),
        "routes": Value::from_iter(routes),
    })
}

fn joined(mut object: Value, more: Value) -> Value {
    if let (Value::Object(keys), Value::Object(more)) = (&mut object, more) {
        keys.extend(more);
    }
    object
}
