//! The lines of a Python script that launched kernels.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use uvmprof_analysis::{SymbolName, View, file_name};
use uvmprof_trace::{LaunchId, Trace};

use crate::Report;
use crate::text::layout::{MAX_ROWS, remainder, table};

pub fn site_of(trace: &Trace, launch: Option<LaunchId>) -> Option<&str> {
    Some(trace.name(*trace.launch_sites.get(&launch?)?))
}

/// Each line with each kernel and its launches, the busiest first.
fn lines<'v>(view: &'v View<'v>) -> Vec<(&'v str, &'v SymbolName, usize)> {
    let mut launches = BTreeMap::new();
    let rows = (!view.trace.launch_sites.is_empty()).then(|| view.launch_rows());
    for row in rows.into_iter().flatten() {
        if let Some((site, kernel)) = site_of(view.trace, row.launch).zip(row.kernel) {
            // A launch has a row in each epoch that it overlaps.
            let entry = launches.entry((site, &kernel.full));
            entry
                .or_insert((kernel, BTreeSet::new()))
                .1
                .insert(row.launch);
        }
    }
    let lines = launches
        .into_iter()
        .map(|((site, _), (kernel, ids))| (site, kernel, ids.len()));
    let mut lines = Vec::from_iter(lines);
    lines.sort_by_key(|(.., launches)| Reverse(*launches));
    lines
}

impl Report<'_> {
    pub(crate) fn script_section(&self) -> Option<String> {
        let lines = lines(self.view);
        let rows = (lines.iter().take(MAX_ROWS)).map(|(site, kernel, launches)| {
            vec![
                file_name(site).into(),
                kernel.short.clone(),
                launches.to_string(),
            ]
        });
        (!lines.is_empty()).then(|| {
            "Launches by line of the script\n".to_owned()
                + &table(&["site", "kernel", "launches"], 2, rows)
                + &remainder(lines.len())
        })
    }

    pub(crate) fn script_json(&self) -> Value {
        let rows = lines(self.view).into_iter();
        rows.map(|(site, kernel, launches)| json!({ "site": site, "kernel": kernel.full, "launches": launches }))
            .collect()
    }
}
