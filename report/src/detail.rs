//! The tables of counts and time slices.

use uvmprof_analysis::{Kind, View};

use crate::tables::{Rows, hex, one_of, rows};
use crate::words::id_list;

pub(crate) fn counts<'v>(view: &'v View<'v>) -> Rows<'v> {
    let processes = view.processes_of_epochs();
    rows!(for row in view.count_rows(), from view.trace, processes[&(row.gpu, row.epoch)] => {
        "epoch": row.epoch.0,
        "agent": row.gpu.to_string(),
        "allocation": one_of(view, &row.credited, row.allocation),
        "address": hex(view.filter.page_size.address_of(row.page)),
        "line": view.trace.lines.get(&row.line),
        "reads": row.counts.reads,
        "writes": row.counts.writes,
        "atomics": row.counts.atomics,
        "virtual": view.trace.process.virtual_gpus,
        "credited": id_list(&row.credited),
    })
}

pub(crate) fn slices<'v>(view: &'v View<'v>) -> Rows<'v> {
    let processes = view.processes_of_epochs();
    rows!(for row in view.slice_rows(), from view.trace, processes[&(row.gpu, row.epoch)] => {
        "epoch": row.epoch.0,
        "start_ns": row.slice.start.0,
        "end_ns": row.slice.end.0,
        "agent": row.gpu.to_string(),
        "allocation": one_of(view, &row.credited, row.allocation),
        "address": hex(view.filter.page_size.address_of(*row.pages.start())),
        "pages": row.pages.end().0 - row.pages.start().0 + 1,
        "kind": if row.kind == Kind::Read { "read" } else { "write" },
        "virtual": view.trace.process.virtual_gpus,
        "credited": id_list(&row.credited),
    })
}
