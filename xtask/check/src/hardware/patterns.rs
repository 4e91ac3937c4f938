//! Records patterns of demand paging, to calibrate the model's times and show its error.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::trial::{Job, Trial};
use crate::model_error_table;

/// The size of the error fails nothing.
pub(super) fn calibrate(trial: &Trial) -> Result<String> {
    let job = |name: &str| Job {
        arguments: vec![name.into()],
        cupti: true,
        is_logged: false,
        ..Job::example("patterns")
    };
    let names = trial
        .success(trial.run(&mut trial.command(trial.program(&job("")), &job(""))?)?)?
        .stdout;
    let mut reports = Vec::new();
    for name in names.lines() {
        let trace = trial.record(&job(name))?.1;
        ensure!(!trace.collections.is_empty(), "{name} has no accesses");
        let mut report = trial.uvmprof("report", &job(name))?;
        report.arg("--format=json").arg(trial.last_trace_file());
        reports.push((name, trial.success(trial.run(&mut report)?)?.stdout));
    }
    trial.require_hardware("virtual GPUs have nothing to measure")?;
    let mut notes = machine_options(reports.iter().map(|it| &*it.1))?;
    for (name, report) in &reports {
        notes += &format!("\n{name}\n{}", model_error_table(report)?);
    }
    Ok(notes)
}

/// The median of each figure, over the reports that had enough events to calibrate it.
fn machine_options<'r>(reports: impl Iterator<Item = &'r str>) -> Result<String> {
    let mut figures = BTreeMap::<String, Vec<f64>>::new();
    for report in reports {
        let report: Value = serde_json::from_str(report)?;
        let machine = report["memory"]["model"]["machine"].as_object();
        let machine = machine.context("the report has no model")?;
        for (name, value) in machine.iter().filter(|_| machine["name"] == "measured") {
            if let Some(value) = value.as_f64() {
                figures.entry(name.clone()).or_default().push(value);
            }
        }
    }
    ensure!(!figures.is_empty(), "no pattern calibrated the model");
    let options = figures.into_iter().map(|(name, mut values)| {
        values.sort_by(f64::total_cmp);
        format!(" --set {name}={:.2}", values[values.len() / 2])
    });
    Ok(format!("this machine:{}\n", String::from_iter(options)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_calibrated_machines_count() {
        let report = |name, us| {
            format!(r#"{{"memory":{{"model":{{"machine":{{"name":"{name}","batch_us":{us}}}}}}}}}"#)
        };
        let all = [
            ("a100", 1),
            ("a100", 1),
            ("measured", 90),
            ("measured", 20),
            ("measured", 30),
        ]
        .map(|(name, us)| report(name, us));
        let options = |all: &[String]| machine_options(all.iter().map(String::as_str));
        assert_eq!(
            options(&all).unwrap(),
            "this machine: --set batch_us=30.00\n"
        );
        assert!(options(&all[..2]).is_err());
    }
}
