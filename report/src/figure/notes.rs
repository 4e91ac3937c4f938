//! What a figure says about itself, so that it can be read away from its report.

use std::ops::Range;

use uvmprof_analysis::{Coverage, View, file_name, variable_name};
use uvmprof_trace::{AllocationId, EventKind, Nanos, Trace};

use super::{Axis, NoFigure, Unit};
use crate::caveats::why_off;
use crate::words::{selection, with_process};
use crate::{blind_spots, counted};

pub fn hardware(trace: &Trace) -> String {
    let noun = if trace.process.virtual_gpus {
        "virtual GPU"
    } else {
        "GPU"
    };
    counted(trace.gpus.len() as u64, noun)
}

/// `on 4 virtual GPUs: the whole run, in pages of 4 KiB.`
pub fn scope(view: &View<'_>) -> String {
    let (gpus, size) = (hardware(view.trace), view.filter.page_size);
    format!(
        "on {gpus}: {}, in pages of {size}.",
        selection(&view.filter)
    )
}

pub fn accesses_note(view: &View<'_>) -> Result<String, NoFigure> {
    match why_off(view, EventKind::KernelAccesses) {
        Some(why) => Err(NoFigure::NoAccesses(why.into())),
        None => {
            let verb = if view.trace.process.virtual_gpus {
                "recorded"
            } else {
                "measured"
            };
            Ok(format!(
                "Accesses {verb} {}{}",
                scope(view),
                gaps_note(view)
            ))
        }
    }
}

pub fn gaps_note(view: &View<'_>) -> &'static str {
    let coverage = view
        .trace
        .has(EventKind::KernelAccesses)
        .then(|| Coverage::of(view));
    match coverage.map(|it| {
        (
            !blind_spots(view, &it).is_empty(),
            it.inferred_launches() > 0,
        )
    }) {
        Some((true, true)) => {
            " Some accesses are inferred from library calls, and some were not seen."
        }
        Some((true, false)) => " Some accesses were not seen.",
        Some((false, true)) => " Some accesses are inferred from library calls.",
        _ => "",
    }
}

pub fn allocation_label(view: &View<'_>, id: Option<AllocationId>) -> String {
    let Some(id) = id else {
        return "unknown".into();
    };
    let site = &view.trace.sites[&view.trace.allocations[&id].site];
    let place = || Some(file_name(&site.own_frames().first()?.to_string()).to_owned());
    let name = variable_name(site).or_else(place).unwrap_or_default();
    with_process(view.trace, id, format!("{name} #{id}"))
}

pub fn time_axis(trace: &Trace, span: Range<Nanos>) -> Axis {
    let title = if trace.process.virtual_gpus {
        "time on a virtual clock, not GPU time"
    } else {
        "time"
    };
    Axis::linear(Unit::Nanoseconds, span.start.0 as f64..span.end.0 as f64, 7).titled(title)
}
