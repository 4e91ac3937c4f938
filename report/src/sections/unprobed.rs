//! The sections on kernels without probes.

use crate::Report;
use crate::caveats::some_of;
use crate::document::{MAX_ROWS, Section};
use crate::words::allocation_name;

impl Report<'_> {
    pub(super) fn library_section(&self) -> Option<Section> {
        let all = self.library_functions();
        let rows = all.iter().take(MAX_ROWS).map(|it| {
            let counts = [it.launches, it.reads.len(), it.writes.len()].map(|it| it.to_string());
            [it.function.into()].into_iter().chain(counts).collect()
        });
        (!all.is_empty()).then(|| {
            Section::new("Library calls")
                .id("library-calls")
                .source("inferred from arguments")
                .table(
                    &["function", "launches", "pages read", "pages written"],
                    1,
                    rows,
                )
                .remainder(all.len())
        })
    }

    pub(super) fn bound_section(&self) -> Option<Section> {
        let (view, all) = (self.view, self.bounds());
        let rows = all.iter().take(MAX_ROWS).map(|it| {
            let names = Vec::from_iter(
                it.allocations
                    .iter()
                    .flatten()
                    .map(|id| allocation_name(view.trace, *id)),
            );
            let at_most = match (&it.allocations, it.follows_pointers()) {
                (None, _) => "not known".into(),
                (_, true) => "follows pointers".into(),
                (_, false) => it.at_most.len().to_string(),
            };
            vec![
                view.kernel_names[&it.kernel].short.clone(),
                it.gpu.to_string(),
                some_of(&Vec::from_iter(names.iter().map(String::as_str))),
                it.launches.to_string(),
                it.at_least
                    .as_ref()
                    .map_or("not measured".into(), |it| it.len().to_string()),
                at_most,
            ]
        });
        (!all.is_empty()).then(|| {
            Section::new("Pages of kernels without probes").id("bounds").style("wide")
                .source("bounds")
                .table(&["kernel", "GPU", "may touch", "launches", "at least", "at most"], 3, rows)
                .remainder(all.len())
                .note("A fault proves a touch. Unless a kernel follows pointers, it touches only the allocations that its parameters point into. None of these pages is in another table.")
        })
    }
}
