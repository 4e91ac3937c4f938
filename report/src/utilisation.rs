//! How busy each GPU was, for scripts.

use std::ops::Range;

use serde_json::{Value, json};
use uvmprof_analysis::timeline::Utilisation;
use uvmprof_trace::{EventKind, Nanos};

use crate::Report;

impl Report<'_> {
    /// Null if no GPU is known to have done anything.
    pub(crate) fn utilisation_json(&self) -> Value {
        let gap = |it: &Range<Nanos>| json!({ "start_ns": it.start.0, "end_ns": it.end.0 });
        let rows = Vec::from_iter(Utilisation::of(self.view).into_iter().map(|it| {
            json!({
                "gpu": it.gpu.0,
                "driver_timed": self.view.trace.has(EventKind::Times),
                "start_ns": it.span.start.0,
                "end_ns": it.span.end.0,
                "compute_ns": it.compute.0,
                "copy_ns": it.copy.0,
                "overlap_ns": it.overlap.0,
                "idle_ns": it.idle.0,
                "gaps": it.gaps,
                "longest_gaps": Value::from_iter(it.longest_gaps.iter().map(gap)),
            })
        }));
        json!((!rows.is_empty()).then_some(rows))
    }
}
