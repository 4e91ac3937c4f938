//! The exported tables, whatever their format. Columns may be added at the end; none may change.

use uvmprof_analysis::memory::{Explained, Origin, Origins, Source, explain, regroup};
use uvmprof_analysis::{Kind, Via, View, variable_name};
use uvmprof_trace::job::address_in_process;
use uvmprof_trace::{AllocationId, EventKind, Evidence};

pub(crate) use crate::export::rows::{Rows, rows};
use crate::words::id_list;

macro_rules! tables {
    ($($table:ident $name:literal $rows:path,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Table {
            $($table,)*
        }

        impl Table {
            pub const ALL: &[Self] = &[$(Self::$table,)*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$table => $name,)*
                }
            }

            pub fn rows<'v>(self, view: &'v View<'v>) -> Rows<'v> {
                match self {
                    $(Self::$table => $rows(view),)*
                }
            }
        }
    };
}

tables! {
    Accesses "accesses" accesses,
    Launches "launches" launches,
    Allocations "allocations" allocations,
    Migrations "migrations" migrations,
    Residency "residency" residency,
    Counts "counts" crate::detail::counts,
    Slices "slices" crate::detail::slices,
    Statistics "statistics" crate::statistics::rows,
    Calls "calls" crate::ranges::calls,
    Ranges "ranges" crate::ranges::ranges,
    Overlaps "overlaps" overlaps,
}

pub fn hex(address: u64) -> String {
    format!("{:#x}", address_in_process(address))
}

/// For a column with room for one id: a selected one of those credited, if it can be `filed`.
pub(crate) fn one_of(
    view: &View<'_>,
    credited: &[AllocationId],
    filed: Option<AllocationId>,
) -> Option<u64> {
    let choices = filed
        .iter()
        .filter(|id| credited.contains(id))
        .chain(credited);
    choices
        .copied()
        .find(|id| view.has_allocation(*id))
        .map(|id| id.0)
}

fn accesses<'v>(view: &'v View<'v>) -> Rows<'v> {
    rows!(for (activity, kind, run) in view.runs(&Via::ALL), from view.trace, activity.process => {
        "epoch": activity.epoch.0,
        "start_ns": activity.start.0,
        "end_ns": activity.end.0,
        "agent": activity.agent.to_string(),
        "via": activity.via.name(),
        "allocation": one_of(view, run.credited(), run.allocation),
        "address": hex(view.filter.page_size.address_of(*run.pages.start())),
        "pages": run.page_count(),
        "kind": if kind == Kind::Read { "read" } else { "write" },
        "packed": run.packing.is_some(),
        "virtual": view.trace.process.virtual_gpus,
        "credited": id_list(run.credited()),
        "filed_under": run.allocation.map(|id| id.0),
        "source": if activity.is_drivers { "driver" } else { "recorded" },
        "evidence": activity.evidence(view.trace).map(Evidence::name),
    })
}

fn launches<'v>(view: &'v View<'v>) -> Rows<'v> {
    rows!(for row in view.launch_rows(), from view.trace, view.trace.process_of_stream(row.gpu, row.stream) => {
        "agent": row.gpu.to_string(),
        "epoch": row.epoch.map(|epoch| epoch.0),
        "kernel": row.kernel.map(|name| &name.full),
        "stream": row.stream.0,
        "start_ns": row.start.0,
        "end_ns": row.end.map(|end| end.0),
        "instrumented": row.is_instrumented,
        "launch": row.launch.map(|id| id.0),
        "virtual": view.trace.process.virtual_gpus,
        "driver_timed": row.is_timed,
        "site": crate::launch_sites::site_of(view.trace, row.launch),
        "evidence": row.evidence.name(),
        "function": row.launch.and_then(|id| view.trace.library_functions.get(&id)).map(|it| view.trace.name(*it)),
    })
}

fn overlaps<'v>(view: &'v View<'v>) -> Rows<'v> {
    let (trace, runs) = (view.trace, view.overlaps().into_iter());
    rows!(for (launch, epochs) in runs, from trace, trace.process_of_stream(launch.gpu, launch.stream) => {
        "agent": launch.gpu.to_string(),
        "launch": launch.id.0,
        "first_epoch": epochs.start().0,
        "last_epoch": epochs.end().0,
        "virtual": trace.process.virtual_gpus,
    })
}

fn allocations<'v>(view: &'v View<'v>) -> Rows<'v> {
    let trace = view.trace;
    let with_sites = view
        .allocations
        .iter()
        .map(|allocation| (allocation, &trace.sites[&allocation.site]));
    rows!(for (allocation, site) in with_sites, from trace, trace.process_at(allocation.address) => {
        "allocation": allocation.id.0,
        "name": variable_name(site),
        "site": site.own_frames().first().map(ToString::to_string),
        "memory": allocation.memory.name(),
        "address": hex(allocation.address),
        "bytes": allocation.bytes,
        "start_ns": allocation.start.0,
        "end_ns": trace.frees.get(&allocation.id).map(|freed| freed.0),
        "virtual": trace.process.virtual_gpus,
        "parent": trace.parents.get(&allocation.id).map(|id| id.0),
    })
}

fn migrations<'v>(view: &'v View<'v>) -> Rows<'v> {
    let trace = view.trace;
    let all = view.histories().flat_map(move |history| {
        let mut origins = Origins::new(trace);
        let unexplained = move |migration| Explained {
            origin: origins.of_migration(&migration),
            migration,
            line: None,
            used_bytes: None,
        };
        let is_joined = history.source == Source::Measured && trace.has(EventKind::KernelAccesses);
        let rows: Box<dyn Iterator<Item = _>> = match is_joined {
            true => Box::new(explain(trace, history.migrations()).into_iter()),
            false => Box::new(history.migrations().map(unexplained)),
        };
        rows.map(move |it| (it.migration, history.source, it))
    });
    rows!(for (migration, source, cause) in all, from view.trace, view.trace.process_at(migration.address) => {
        "start_ns": migration.start.0,
        "end_ns": migration.end.0,
        "address": hex(migration.address),
        "bytes": migration.bytes,
        "from": migration.from.to_string(),
        "to": migration.to.to_string(),
        "cause": migration.cause.name(),
        "source": source.name(),
        "virtual": view.trace.process.virtual_gpus,
        "allocation": cause.origin.allocation.map(|id| id.0),
        "epoch": cause.origin.epoch.map(|it| it.0),
        "kernel": kernel_of(view, &cause.origin),
        "line": cause.line.or_else(|| crate::launch_sites::site_of(trace, Some(cause.origin.kernel?.launch))),
        "used_bytes": cause.used_bytes,
    })
}

fn residency<'v>(view: &'v View<'v>) -> Rows<'v> {
    let size = view.filter.page_size;
    let all = view.histories().flat_map(move |history| {
        let (mut residency, mut origins) = (
            regroup(&history.residency(), size),
            Origins::new(view.trace),
        );
        residency.sort_by_key(|it| it.start);
        let parts = residency
            .into_iter()
            .flat_map(move |it| origins.of_residence(it, size));
        parts.map(move |(it, origin)| (it, origin, history.source))
    });
    rows!(for (residence, origin, source) in all, from view.trace, view.trace.process_at(size.address_of(*residence.pages.start())) => {
        "start_ns": residence.start.0,
        "end_ns": residence.end.0,
        "address": hex(size.address_of(*residence.pages.start())),
        "pages": residence.pages.end().0 - residence.pages.start().0 + 1,
        "agent": residence.agent.to_string(),
        "source": source.name_for_holders(),
        "virtual": view.trace.process.virtual_gpus,
        "allocation": origin.allocation.map(|id| id.0),
        "epoch": origin.epoch.map(|it| it.0),
        "kernel": kernel_of(view, &origin),
    })
}

fn kernel_of<'v>(view: &'v View<'_>, origin: &Origin<'_>) -> Option<&'v String> {
    let id = view.trace.launches[&origin.kernel?.launch]
        .kernels
        .first()?;
    Some(&view.kernel_names[id].full)
}
