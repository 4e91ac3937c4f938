//! Each kernel, transfer or range side by side in one or more runs.

use uvmprof_analysis::View;
use uvmprof_analysis::statistics::{Category, Metric, Statistics, Violin, across};

use super::statistics::unit;
use super::{Drawing, Groups, NoFigure};
use crate::statistics::{brief, title};
use crate::words::selection;

pub(super) type Runs<'r> = &'r [(&'r str, &'r View<'r>)];

pub fn violins(runs: Runs<'_>, category: Category, metric: Metric) -> Result<Drawing, NoFigure> {
    Ok(groups(runs, category, metric, Violin::of)?.violins())
}

pub fn bars(runs: Runs<'_>, category: Category) -> Result<Drawing, NoFigure> {
    let total =
        |samples: &[u64]| (!samples.is_empty()).then(|| samples.iter().map(|it| *it as f64).sum());
    let title = format!("Total time of {}s", category.name());
    Ok(Groups {
        title,
        ..groups(runs, category, Metric::Duration, total)?
    }
    .bars())
}

fn groups<T>(
    runs: Runs<'_>,
    category: Category,
    metric: Metric,
    value: fn(&[u64]) -> Option<T>,
) -> Result<Groups<T>, NoFigure> {
    let all = Vec::from_iter(runs.iter().map(|(_, view)| Statistics::of(view)));
    let clock = all[0].clock;
    if let Some(other) = all.iter().position(|it| it.clock != clock) {
        let [one, other] = [0, other]
            .map(|run| format!("those of {} are {}", runs[run].0, all[run].clock.label()));
        return Err(NoFigure::Clocks(one, other));
    }
    let rows = across(&Vec::from_iter(&all), category, metric).into_iter();
    let rows = Vec::from_iter(rows.map(|(name, runs)| {
        (
            brief(category, &name).into(),
            runs.iter().map(|samples| value(samples)).collect(),
        )
    }));
    let title = title(category, metric);
    if rows.is_empty() {
        return Err(NoFigure::NoSamples(title));
    }
    Ok(Groups {
        title: title.into(),
        note: format!(
            "Times {}; {}. The largest in total first.",
            clock.label(),
            selection(&runs[0].1.filter)
        ),
        unit: unit(metric),
        series: runs.iter().map(|(name, _)| name.to_string()).collect(),
        rows,
    })
}
