//! The page map, for the page's script.

use uvmprof_analysis::page_map::{self, Layer, PageMap, Role, band_edges};
use uvmprof_analysis::{View, variable_name};
use uvmprof_trace::Nanos;

use super::columns::{Steps, agent_number, column};
use crate::json::json_types;
use crate::words::{allocation_names, short_site};

/// The bits of a mark's flags.
pub(super) const BY_KERNEL: u8 = 1;
pub(super) const WRITES: u8 = 2;
pub(super) const IS_MINOR: u8 = 4;

json_types! {
    pub(super) struct PackedMap {
        bands: Vec<Band>,
        /// As fractions of the map's height.
        band_edges: Vec<f64>,
        rows: PackedRows,
        accesses: PackedMarks,
        contended: PackedMarks,
        holders: PackedMarks,
        matrices: Option<SpanMatrices>,
    }

    /// An allocation's pages, as the positions `from` to `to`.
    struct Band {
        allocation: Option<u64>,
        name: Option<String>,
        /// The names of the others that are used on its first or last page.
        packed_with: Option<String>,
        site: Option<String>,
        /// In a job, the name of its process.
        process: Option<String>,
        first_page: u64,
        from: u64,
        to: u64,
    }

    struct PackedRows {
        pages: Vec<u64>,
        shared: Vec<u64>,
        shared_written: Vec<u64>,
        /// Counts from the row's first page.
        first_shared: Vec<u64>,
    }

    /// A column of steps holds each value's difference from the one before.
    struct PackedMarks {
        start_steps: Vec<i64>,
        lengths: Vec<u64>,
        from: Vec<u64>,
        pages: Vec<u64>,
        agent: Vec<i64>,
        flags: Vec<u8>,
        bins: Option<Vec<u64>>,
    }

    struct SpanMatrices {
        edges: Vec<u64>,
        matrices: Vec<Vec<Vec<Vec<u64>>>>,
    }
}

pub(super) fn pack(view: &View<'_>, map: PageMap) -> PackedMap {
    PackedMap {
        bands: column(&map.bands, |it| band(view, it)),
        band_edges: band_edges(&map.bands),
        rows: PackedRows {
            pages: column(&map.rows, |it| it.positions.end - it.positions.start),
            shared: column(&map.rows, |it| it.shared),
            shared_written: column(&map.rows, |it| it.shared_written),
            first_shared: column(&map.rows, |row| {
                row.first_shared.map_or(0, |it| it - row.positions.start)
            }),
        },
        accesses: marks(&map.accesses),
        contended: marks(&map.contended),
        holders: marks(&map.holders),
        matrices: map.matrices.map(|it| SpanMatrices {
            edges: times(&it.edges),
            matrices: it.matrices,
        }),
    }
}

fn band(view: &View<'_>, band: &page_map::Band) -> Band {
    let trace = view.trace;
    let site = (band.allocation).map(|id| &trace.sites[&trace.allocations[&id].site]);
    let address = view.filter.page_size.address_of(band.first);
    Band {
        allocation: band.allocation.map(|id| id.0),
        name: site.and_then(variable_name),
        packed_with: (!band.packed_with.is_empty())
            .then(|| allocation_names(trace, &band.packed_with)),
        site: site.filter(|it| !it.frames.is_empty()).map(short_site),
        process: trace
            .member(trace.process_at(address))
            .map(|it| it.label.clone()),
        first_page: band.first.0,
        from: band.positions.start,
        to: band.positions.end,
    }
}

fn marks(Layer { marks, bins }: &Layer) -> PackedMarks {
    let mut starts = Steps::default();
    PackedMarks {
        start_steps: column(marks, |it| starts.to(it.time.start.0)),
        lengths: column(marks, |it| it.time.end.0 - it.time.start.0),
        from: column(marks, |it| it.positions.start),
        pages: column(marks, |it| it.positions.end - it.positions.start),
        agent: column(marks, |it| agent_number(it.agent)),
        flags: column(marks, |it| flags(it.role, it.is_minor)),
        bins: bins.as_deref().map(times),
    }
}

fn flags(role: Role, is_minor: bool) -> u8 {
    let (by_kernel, writes) = match role {
        Role::Access { by_kernel, writes } => (by_kernel, writes),
        Role::Holder => (false, false),
    };
    (u8::from(by_kernel) * BY_KERNEL)
        | (u8::from(writes) * WRITES)
        | (u8::from(is_minor) * IS_MINOR)
}

fn times(times: &[Nanos]) -> Vec<u64> {
    column(times, |time| time.0)
}
