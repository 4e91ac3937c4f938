//! The lines of a Python script that launched kernels.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use uvmprof_analysis::{SymbolName, View};
use uvmprof_trace::{LaunchId, Trace};

pub fn site_of(trace: &Trace, launch: Option<LaunchId>) -> Option<&str> {
    Some(trace.name(*trace.launch_sites.get(&launch?)?))
}

/// Each line with each kernel and its launches, the busiest first.
pub fn of<'v>(view: &'v View<'v>) -> Vec<(&'v str, &'v SymbolName, usize)> {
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
