//! One page over time, which tells a producer and its consumer from GPUs that all share it.

use std::collections::{BTreeMap, BTreeSet};

use plotters::style::RGBAColor;
use uvmprof_analysis::memory::{PageEvent, Story};
use uvmprof_analysis::{Kind, View};
use uvmprof_trace::{Agent, EventKind};

use super::notes::{accesses_note, allocation_label, scope, time_axis};
use super::palette::{BLUE, GRID, INK, ORANGE};
use super::sheet::LINE;
use super::{Axis, Drawing, NoFigure};
use crate::caveats::memory_labels;

/// Each with its colour, and its part of an agent's row.
const LAYERS: [(&str, RGBAColor, [f64; 2]); 4] = [
    ("holds a copy", GRID, [0.08, 0.92]),
    ("reads", BLUE, [0.2, 0.48]),
    ("writes", ORANGE, [0.52, 0.8]),
    ("faults", INK, [0.08, 0.92]),
];

pub fn page(view: &View<'_>, address: Option<u64>) -> Result<Drawing, NoFigure> {
    let story = Story::of(view, address.ok_or(NoFigure::NoPage)?)?;
    let mut spans: BTreeMap<(usize, Agent), Vec<_>> = BTreeMap::new();
    let mut owners = Vec::new();
    for (start, event) in &story.events {
        let (layer, agent, end) = match event {
            PageEvent::Held { by, until } => (0, *by, *until),
            PageEvent::Accessed(it, Kind::Read, _) => (1, it.agent, it.end),
            PageEvent::Accessed(it, Kind::Write, _) => (2, it.agent, it.end),
            PageEvent::Faulted(it) => (3, it.agent, *start),
            PageEvent::Allocated(it) => {
                owners.push(allocation_label(view, Some(it.id)));
                continue;
            }
            _ => continue,
        };
        spans.entry((layer, agent)).or_default().push((*start, end));
    }
    // A holder may wait long before the first access and after the last.
    let has_events = spans.keys().any(|(layer, _)| *layer > 0);
    let shown = spans
        .iter()
        .filter(|((layer, _), _)| *layer > 0 || !has_events);
    let times = shown
        .flat_map(|(_, spans)| spans)
        .flat_map(|(start, end)| [*start, *end]);
    let (first, last) =
        (times.clone().min().zip(times.max())).ok_or(NoFigure::Nothing("events on that page"))?;
    let margin = (last.0 - first.0) / 40 + 1;
    let mut span = first..last;
    (span.start.0, span.end.0) = (
        first.0.saturating_sub(margin),
        last.0.saturating_add(margin),
    );
    let x = time_axis(view.trace, span);

    let gpus = view.trace.gpus.keys().copied().map(Agent::Gpu);
    let agents = Vec::from_iter(BTreeSet::from_iter(gpus.chain(spans.keys().map(|it| it.1))));
    let mut title = format!("Page {}", crate::tables::hex(story.address));
    if !owners.is_empty() {
        title += &format!(" of {}", owners.join(", "));
    }
    let mut note = match view.trace.has(EventKind::KernelAccesses) {
        true => accesses_note(view)?,
        false => format!("No access was recorded {}", scope(view)),
    };
    note.extend(match memory_labels(view) {
        [_, Some(faults), Some(holders)] if faults == holders => {
            Some(format!(" Holders and faults are {faults}."))
        }
        [_, Some(faults), Some(holders)] => {
            Some(format!(" Holders are {holders}; faults are {faults}."))
        }
        [_, faults, _] => faults.map(|it| format!(" Faults are {it}.")),
    });
    Ok(Drawing::new(&title, &note, move |sheet| {
        let layers = BTreeSet::from_iter(spans.keys().map(|it| it.0));
        sheet.legend(
            layers
                .into_iter()
                .map(|it| (LAYERS[it].0.into(), LAYERS[it].1)),
        );
        let y = Axis::rows(agents.iter().map(ToString::to_string));
        let panel = sheet.panel(x.clone(), y, agents.len() as f64 * 36.0, LINE);
        for ((layer, agent), spans) in &spans {
            let (_, colour, [top, bottom]) = LAYERS[*layer];
            let row = agents.partition_point(|it| it < agent) as f64;
            let shown = spans
                .iter()
                .map(|(start, end)| start.0 as f64..end.0 as f64);
            let shown = shown.filter(|it| it.end >= x.range.start && it.start <= x.range.end);
            let mut boxes =
                Vec::from_iter(shown.map(|it| panel.corners(it, row + top..row + bottom)));
            boxes.dedup_by(|[from, to], [_, end]| {
                let touches = from.0 <= end.0;
                if touches {
                    end.0 = end.0.max(to.0);
                }
                touches
            });
            boxes
                .into_iter()
                .for_each(|corners| sheet.rectangle(corners, colour));
        }
    }))
}
