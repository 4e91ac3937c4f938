//! Several programs in one chart, as papers on multi-GPU memory draw them.

use uvmprof_analysis::memory::{Class, Cost, Policy};
use uvmprof_analysis::{Degree, Sharing, View, WeightedSharing};

use super::across::Runs;
use super::groups::{self, Stacks};
use super::notes::{accesses_note, gaps_note};
use super::palette::{pale, series};
use super::{Axis, Drawing, NoFigure, Unit};
use crate::export::rows::{Rows, rows};
use crate::modelled::{model_of, policy_costs};
use crate::words::{counted, selection};

/// One measure of each program, by series.
#[derive(Clone)]
struct Panel {
    measure: &'static str,
    series: Vec<String>,
    /// Each program that has it.
    rows: Vec<(String, Vec<u64>)>,
}

pub struct Chart {
    title: &'static str,
    note: String,
    /// Unless each row is divided into shares: the series that all are relative to.
    baseline: Option<usize>,
    panels: Vec<Panel>,
    virtual_programs: Vec<String>,
}

pub fn degrees(runs: Runs<'_>) -> Result<Chart, NoFigure> {
    let gpus = runs
        .iter()
        .map(|it| it.1.trace.gpus.len())
        .max()
        .unwrap_or(0);
    let kinds = (1..=gpus as u64).flat_map(|it| {
        ["read-only", "written"].map(|kind| format!("{}, {kind}", counted(it, "GPU")))
    });
    let series = Vec::from_iter(kinds);
    let panel = |measure, of: fn(&View<'_>) -> Option<Vec<Degree>>| {
        let values = |all: Vec<Degree>| {
            all.into_iter()
                .flat_map(|it| [it.read_only, it.written])
                .chain(std::iter::repeat(0))
        };
        let rows = runs.iter().filter_map(|(name, view)| {
            Some((name.to_string(), values(of(view)?).take(2 * gpus).collect()))
        });
        Panel {
            measure,
            series: series.clone(),
            rows: rows.collect(),
        }
    };
    let panels = vec![
        panel("pages", |it| Some(Sharing::of(it).degrees)),
        panel("accesses", |it| Some(WeightedSharing::of(it)?.degrees)),
    ];
    Chart::new(
        "Sharing degree: how many GPUs touched a page",
        runs,
        None,
        panels,
    )
}

pub fn classes(runs: Runs<'_>) -> Result<Chart, NoFigure> {
    const USERS: [&str; 3] = ["private", "shared", "varied"];
    const USAGES: [&str; 4] = ["read-only", "write-only", "mixed", "varied"];
    let all = Vec::from_iter(
        USERS
            .into_iter()
            .flat_map(|users| USAGES.map(|usage| [users, usage])),
    );
    let rows = runs.iter().map(|(name, view)| {
        let sharing = Sharing::of(view);
        let classes = Class::of_each(view, &sharing);
        let pages = |wanted: &[&str; 2]| {
            let own = sharing
                .allocations
                .iter()
                .filter(|it| classes.get(&it.id).is_some_and(|it| it.names() == *wanted));
            own.map(|it| it.touched).sum()
        };
        (name.to_string(), all.iter().map(pages).collect())
    });
    let panel = Panel {
        measure: "pages",
        series: all.iter().map(|it| it.join(", ")).collect(),
        rows: rows.collect(),
    };
    Chart::new(
        "Touched pages by the class of their allocation",
        runs,
        None,
        vec![panel],
    )
}

pub fn policies(runs: Runs<'_>) -> Result<Chart, NoFigure> {
    let costs = runs
        .iter()
        .map(|(_, view)| Some(policy_costs(view, &*model_of(view)?)));
    let costs = Option::<Vec<_>>::from_iter(costs).ok_or(NoFigure::Nothing(
        "accesses to managed memory to model, in one of the traces",
    ))?;
    let panel = |measure, of: fn(Cost) -> u64| Panel {
        measure,
        series: Policy::ALL.map(|it| it.name.into()).into(),
        rows: runs
            .iter()
            .zip(&costs)
            .map(|(run, all)| (run.0.into(), all.iter().map(|it| of(it.1.cost)).collect()))
            .collect(),
    };
    let panels = vec![
        panel("faults", |it| it.faults),
        panel("traffic_bytes", Cost::traffic),
        panel("stall_ns", |it| it.stall_ns),
    ];
    let baseline = Policy::ALL
        .iter()
        .position(|it| it.name == Policy::ON_TOUCH.name);
    Chart::new(
        "Faults, traffic and stall under each policy",
        runs,
        baseline,
        panels,
    )
}

impl Chart {
    fn new(
        title: &'static str,
        runs: Runs<'_>,
        baseline: Option<usize>,
        mut panels: Vec<Panel>,
    ) -> Result<Self, NoFigure> {
        runs.iter()
            .try_for_each(|it| accesses_note(it.1).map(drop))?;
        let virtual_programs = Vec::from_iter(
            runs.iter()
                .filter(|it| it.1.trace.process.virtual_gpus)
                .map(|it| it.0.to_owned()),
        );
        let gpus = match virtual_programs.len() {
            0 => "measured on GPUs",
            all if all == runs.len() => "recorded on virtual GPUs",
            _ => "recorded partly on virtual GPUs",
        };
        let (filter, gaps) = (
            &runs[0].1.filter,
            runs.iter()
                .map(|it| gaps_note(it.1))
                .max()
                .unwrap_or_default(),
        );
        let start = if baseline.is_some() {
            "Modelled from accesses"
        } else {
            "Accesses"
        };
        let note = format!(
            "{start} {gpus}: {}, in pages of {}.{gaps}",
            selection(filter),
            filter.page_size
        );
        panels.retain(|it| !it.rows.is_empty());
        Ok(Self {
            title,
            note,
            baseline,
            panels,
            virtual_programs,
        })
    }

    pub fn rows(&self) -> Rows<'_> {
        let cells = self.panels.iter().flat_map(|panel| {
            panel.rows.iter().flat_map(move |(name, values)| {
                panel
                    .series
                    .iter()
                    .zip(values)
                    .map(move |it| (panel, name, values, it))
            })
        });
        rows!(for (panel, program, all, (series, value)) in cells => {
            "program": program,
            "measure": panel.measure,
            "series": series,
            "value": *value,
            "percent": percent(*value, all, self.baseline),
            "source": if self.baseline.is_some() { "modelled" } else { "recorded" },
            "virtual": self.virtual_programs.contains(program),
        })
    }

    pub fn drawing(&self) -> Drawing {
        let (panels, baseline) = (self.panels.clone(), self.baseline);
        Drawing::new(self.title, &self.note, move |sheet| {
            if let Some(baseline) = baseline {
                sheet.legend(panels[0].series.iter().cloned().zip((0..).map(series)));
                for panel in &panels {
                    let relative = |all: &[u64]| {
                        Vec::from_iter(all.iter().map(|it| percent(*it, all, Some(baseline))))
                    };
                    let rows = Vec::from_iter(
                        panel
                            .rows
                            .iter()
                            .map(|(name, all)| (name.clone(), relative(all))),
                    );
                    let most = rows
                        .iter()
                        .flat_map(|it| &it.1)
                        .flatten()
                        .copied()
                        .fold(100.0, f64::max);
                    let measure = panel.measure.split('_').next().unwrap_or_default();
                    let axis = Axis::linear(Unit::Percent, 0.0..most, 7)
                        .titled(format!("{measure}, relative to {}", panel.series[baseline]));
                    groups::paint(sheet, &rows, Unit::Percent, axis);
                }
            } else {
                panels.iter().for_each(|it| it.stacks().paint(sheet));
            }
        })
    }
}

impl Panel {
    /// Neighbouring series have one hue. Those that no program has are left out.
    fn stacks(&self) -> Stacks {
        let used = Vec::from_iter(
            (0..self.series.len()).filter(|index| self.rows.iter().any(|it| it.1[*index] > 0)),
        );
        let colour = |index: usize| {
            if index.is_multiple_of(2) {
                pale(series(index / 2))
            } else {
                series(index / 2)
            }
        };
        let rows = self.rows.iter().map(|(name, all)| {
            let shares = used
                .iter()
                .map(|index| percent(all[*index], all, None).unwrap_or(0.0));
            (
                name.clone(),
                shares.collect(),
                Unit::Count.show(all.iter().map(|it| *it as f64).sum()),
            )
        });
        Stacks {
            parts: used
                .iter()
                .map(|index| (self.series[*index].clone(), colour(*index)))
                .collect(),
            rows: rows.collect(),
            unit: Unit::Percent,
            axis_title: format!("share of {} (their number at the right)", self.measure),
        }
    }
}

/// Of the baseline's value, or else of the sum. `None` if that is zero.
fn percent(value: u64, all: &[u64], baseline: Option<usize>) -> Option<f64> {
    let whole = baseline.map_or(all.iter().map(|it| *it as f64).sum(), |index| {
        all[index] as f64
    });
    (whole > 0.0).then(|| 100.0 * value as f64 / whole)
}
