//! The figure of a simulation: traffic and stall against what was swept.

use uvmprof_analysis::memory::{Cost, Scenario};

use super::groups::Stacks;
use super::notes::{gaps_note, hardware};
use super::palette::{BLUE, series};
use super::{Axis, Drawing, Unit};
use crate::Simulation;
use crate::words::choices;

const TICKS: usize = 5;
type Panel = (&'static str, Unit, fn(Cost) -> u64);
const PANELS: [Panel; 2] = [
    ("traffic", Unit::Bytes, Cost::traffic),
    ("stall", Unit::Nanoseconds, |it| it.stall_ns),
];

/// The last thing that varies goes along the axis, with a line for each combination of the others.
/// If only the policy varies, it has bars.
pub fn sweep(simulation: &Simulation<'_>) -> Drawing {
    let (results, view) = (&simulation.results, simulation.view);
    let first = results.first().map(|it| choices(&it.0)).unwrap_or_default();
    let varies = |index: &usize| {
        results
            .iter()
            .any(|it| choices(&it.0)[*index] != first[*index])
    };
    let swept = (1..first.len()).rfind(varies);
    let name_of = |scenario: &Scenario| {
        let others = choices(scenario)
            .into_iter()
            .enumerate()
            .filter(|(index, _)| *index == 0 || varies(index) && Some(*index) != swept);
        let words = others.filter_map(|(index, (name, value))| {
            if index == 0 {
                value
            } else {
                Some(format!("{name} {}", value?))
            }
        });
        Vec::from_iter(words).join(", ")
    };
    let (mut lines, mut steps) = (Vec::<(String, Vec<Cost>)>::new(), Vec::new());
    for (scenario, _, estimate) in results {
        let name = name_of(scenario);
        let index = lines.iter().position(|it| it.0 == name).unwrap_or_else(|| {
            lines.push((name, Vec::new()));
            lines.len() - 1
        });
        lines[index].1.push(estimate.cost);
        steps.extend(
            swept
                .filter(|_| index == 0)
                .and_then(|it| choices(scenario).swap_remove(it).1),
        );
    }
    let caveat = match results.iter().any(|it| it.2.is_open()) {
        true => {
            " Remote accesses were not counted, so each remote page is taken to be gone through once."
        }
        false => "",
    };
    let note = format!(
        "Modelled from the accesses on {}, with kernels taking turns.{caveat}{}",
        hardware(view.trace),
        gaps_note(view)
    );
    let Some(axis_title) = swept.map(|it| first[it].0) else {
        return Drawing::new("Traffic and stall under each policy", &note, move |sheet| {
            for (title, unit, figure) in PANELS {
                let rows = lines.iter().map(|(name, costs)| {
                    (
                        name.clone(),
                        vec![figure(costs[0]) as f64],
                        unit.show(figure(costs[0]) as f64),
                    )
                });
                Stacks {
                    parts: vec![(String::new(), BLUE)],
                    rows: rows.collect(),
                    unit,
                    axis_title: title.into(),
                }
                .paint(sheet);
            }
        });
    };
    Drawing::new(
        &format!("Traffic and stall against {axis_title}"),
        &note,
        move |sheet| {
            sheet.legend(lines.iter().map(|it| it.0.clone()).zip((0..).map(series)));
            sheet.min_label_width = 55.0;
            for (title, unit, figure) in PANELS {
                let mut x = Axis::linear(Unit::Count, -0.3..steps.len() as f64 - 0.7, TICKS)
                    .titled(axis_title);
                x.ticks = (0..)
                    .map(f64::from)
                    .zip(steps.iter().cloned())
                    .step_by(steps.len().div_ceil(10))
                    .collect();
                let highest = lines
                    .iter()
                    .flat_map(|it| &it.1)
                    .map(|it| figure(*it))
                    .max()
                    .unwrap_or(0);
                let panel = sheet.panel(
                    x,
                    Axis::linear(unit, 0.0..highest as f64 * 1.05, TICKS).titled(title),
                    170.0,
                    20.0,
                );
                // Each is drawn smaller than the last, so that one hides none that it lies on.
                for (index, (_, costs)) in lines.iter().enumerate() {
                    let points = || {
                        (0..)
                            .zip(costs)
                            .map(|(step, it)| panel.at(f64::from(step), figure(*it) as f64))
                    };
                    sheet.line(points(), series(index));
                    points().for_each(|it| {
                        sheet.dot(
                            it,
                            2.0 + 0.8 * (lines.len() - 1 - index).min(8) as f64,
                            series(index),
                        )
                    });
                }
            }
        },
    )
}
