//! The figure of what each policy of placement would cost.

use uvmprof_analysis::View;
use uvmprof_analysis::memory::Cost;

use super::groups::Stacks;
use super::notes::{gaps_note, hardware};
use super::palette::{BLUE, ORANGE, SKY};
use super::{Drawing, NoFigure, Unit};
use crate::modelled::{model_of, policy_costs};

pub fn policies(view: &View<'_>) -> Result<Drawing, NoFigure> {
    let model = model_of(view).ok_or(NoFigure::Nothing("accesses to managed memory to model"))?;
    let costs = policy_costs(view, &model);
    let stacks = |title: &str, unit: Unit, parts, values: fn(Cost) -> Vec<u64>| {
        let rows = costs.iter().map(|&(policy, estimate)| {
            let values = Vec::from_iter(values(estimate.cost).into_iter().map(|it| it as f64));
            let label = unit.show(values.iter().sum());
            (policy.name.into(), values, label)
        });
        Stacks {
            parts,
            rows: rows.collect(),
            unit,
            axis_title: title.into(),
        }
    };
    let kinds = vec![
        ("migrated".into(), BLUE),
        ("accessed remotely".into(), ORANGE),
    ];
    let panels = [
        stacks("traffic", Unit::Bytes, kinds, |it| {
            vec![it.migrated_bytes, it.remote_bytes]
        }),
        stacks("faults", Unit::Count, vec![("".into(), SKY)], |it| {
            vec![it.faults]
        }),
        stacks("stall", Unit::Nanoseconds, vec![("".into(), SKY)], |it| {
            vec![it.stall_ns]
        }),
    ];
    let allocations = match &view.filter.allocation {
        Some(which) => format!("allocation {which}"),
        None => "all managed memory".into(),
    };
    let note = format!(
        "Modelled from the accesses on {}: {allocations}, over the whole run.{}",
        hardware(view.trace),
        gaps_note(view)
    );
    Ok(Drawing::new(
        "Traffic, faults and stall under each policy",
        &note,
        move |sheet| {
            panels.iter().for_each(|stacks| stacks.paint(sheet));
        },
    ))
}
