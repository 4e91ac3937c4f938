//! Pages against time: who touched each, and who held it.
//!
//! The allocations are laid end to end as *bands*, so that each page has a *position*. A *mark* is a
//! rectangle of positions by time, and the *rows* lie between the edges of the accesses' marks.
//!
//! ```text
//! band a   row 0   ████        ████        █ gpu0
//!          row 1   ████  ▒▒▒▒  ████  ▒▒▒▒  ▒ gpu1
//! band b   row 2         ▒▒▒▒        ▒▒▒▒
//! ```
//!
//! Within its [`Limits`] a map is exact. Beyond them a mark grows to whole rows and bins of time. It
//! never shrinks or goes, and each row keeps the exact count of its shared pages.

mod bands;
mod contention;
mod grid;
mod rows;
mod span_matrices;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::ops::Range;

use uvmprof_trace::{Agent, Nanos};

pub use self::bands::{Band, band_edges};
use self::bands::{Bands, Neighbours};
use self::grid::Grid;
pub use self::rows::Row;
pub use self::span_matrices::SpanMatrices;
use crate::memory::Source;
use crate::{Kind, Via, View};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most rows of an exact map.
    pub exact_rows: usize,
    /// About the most rows of a reduced map. Every band has at least one.
    pub rows: usize,
    pub bins: usize,
    /// For accesses, and again for holders. Bins are doubled until the marks fit, or one is left.
    pub marks: usize,
}

#[derive(Debug, PartialEq)]
pub struct PageMap {
    pub bands: Vec<Band>,
    pub rows: Vec<Row>,
    /// By kernels, copies and the CPU.
    pub accesses: Layer,
    /// Where and when kernels on several GPUs were touching the same pages.
    pub contended: Layer,
    pub holders: Layer,
    /// Of the holders. `None` if they are not known.
    pub source: Option<Source>,
    /// `None` if all pages of a row are alike, so that a span's matrix follows from the marks.
    pub matrices: Option<SpanMatrices>,
}

#[derive(Debug, PartialEq)]
pub struct Layer {
    /// In the order of their starts.
    pub marks: Vec<Mark>,
    /// The edges of the bins of time. `None` if the times are exact.
    pub bins: Option<Vec<Nanos>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    /// Never empty.
    pub time: Range<Nanos>,
    pub positions: Range<u64>,
    pub agent: Agent,
    pub role: Role,
    /// Another agent did more in these rows and bins.
    pub is_minor: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    Access { by_kernel: bool, writes: bool },
    Holder,
}

impl Mark {
    pub const fn is_kernels(&self) -> bool {
        matches!(self.role, Role::Access { by_kernel, .. } if by_kernel)
    }
}

impl Layer {
    fn exact(mut marks: Vec<Mark>) -> Self {
        marks.sort_by_key(|mark| mark.time.start);
        Self { marks, bins: None }
    }
}

impl PageMap {
    pub fn of(view: &View<'_>, limits: Limits) -> Self {
        let (bands, marks) = accesses(view);
        let mut edges = rows::edges(&bands.all, &marks);
        let is_exact = edges.len() <= limits.exact_rows && marks.len() <= limits.marks;
        let exact_edges = edges.len();
        if !is_exact && exact_edges > limits.rows {
            edges = rows::thin(&bands.all, Some(&edges), limits.rows);
        }
        let rows = rows::between(&edges, &bands.all, &marks);
        let times = times(&marks);
        let contended = match contention::marks(view, &marks) {
            all if all.len() <= limits.marks => Layer::exact(all),
            all => {
                let mut grid = Grid::new(
                    rows::thin(&bands.all, None, limits.rows),
                    times.clone(),
                    limits,
                );
                all.iter().for_each(|mark| grid.add(mark));
                grid.into_layer(limits.marks)
            }
        };
        let (accesses, matrices) = if is_exact || marks.is_empty() {
            (Layer::exact(marks), None)
        } else {
            let is_thinned = edges.len() < exact_edges;
            let mut grid = Grid::new(edges, times.clone(), limits);
            marks.iter().for_each(|mark| grid.add(mark));
            let layer = grid.into_layer(limits.marks);
            let gpus = Vec::from_iter(view.trace.gpus.keys().copied());
            let bins = layer.bins.as_ref().filter(|_| is_thinned);
            let matrices = bins.map(|bins| SpanMatrices::of(marks, &gpus, bins));
            (layer, matrices)
        };
        let (source, holders) = holders(view, &bands, &times, limits);
        Self {
            bands: bands.all,
            rows,
            accesses,
            contended,
            holders,
            source,
            matrices,
        }
    }
}

/// An epoch that has time slices gives way to them.
fn accesses(view: &View<'_>) -> (Bands, Vec<Mark>) {
    let role = |via, kind| Role::Access {
        by_kernel: via == Via::Kernel,
        writes: kind == Kind::Write,
    };
    let (mut runs, mut sliced, mut neighbours) =
        (Vec::new(), HashSet::new(), Neighbours::default());
    for it in view.slice_rows() {
        let (agent, time) = (Agent::Gpu(it.gpu), lasting(it.slice.start, it.slice.end));
        sliced.insert((agent, it.epoch));
        let role = role(Via::Kernel, it.kind);
        runs.push((it.allocation, it.pages, time, agent, role));
    }
    let mut others = Vec::new();
    for (it, kind, run) in view.runs(&Via::ALL) {
        if run.packing.is_some() {
            neighbours.add(view.trace, &it, &run);
            if it.via != Via::Kernel {
                others.push((run, lasting(it.start, it.end), it.agent, role(it.via, kind)));
                continue;
            }
        }
        if it.via != Via::Kernel || !sliced.contains(&(it.agent, it.epoch)) {
            let (time, role) = (lasting(it.start, it.end), role(it.via, kind));
            runs.push((run.allocation, run.pages, time, it.agent, role));
        }
    }
    for (run, time, agent, role) in others {
        let band = neighbours.band_of(view.trace, &run, time.start);
        runs.push((band, run.pages, time, agent, role));
    }
    let bands = Bands::new(view, runs.iter().map(|run| (run.0, &run.1)), &neighbours);
    let marks = runs.into_iter();
    let marks = marks.map(|(allocation, pages, time, agent, role)| Mark {
        time,
        positions: bands.of_run(allocation, pages),
        agent,
        role,
        is_minor: false,
    });
    let marks = marks.collect();
    (bands, marks)
}

/// There may be too many to keep, so they go to a grid as soon as they pass the limit.
fn holders(
    view: &View<'_>,
    bands: &Bands,
    access_times: &[Nanos],
    limits: Limits,
) -> (Option<Source>, Layer) {
    let Some(history) = view.histories().next() else {
        return (None, Layer::exact(Vec::new()));
    };
    let (mut marks, mut grid) = (Vec::new(), None::<Grid>);
    let mut add = |mark: Mark| {
        if let Some(grid) = &mut grid {
            return grid.add(&mark);
        }
        marks.push(mark);
        if marks.len() > limits.marks {
            let ends = [Nanos(0), view.trace.end.unwrap_or_default()];
            let times = [access_times, &times(&marks), &ends].concat();
            let rows = rows::thin(&bands.all, None, limits.rows);
            let grid = grid.insert(Grid::new(rows, times, limits));
            std::mem::take(&mut marks)
                .iter()
                .for_each(|it| grid.add(it));
        }
    };
    history.each_residence(|it| {
        let time = lasting(it.start, it.end);
        bands.each_part(&it.pages, &time, |positions| {
            add(Mark {
                time: time.clone(),
                positions,
                agent: it.agent,
                role: Role::Holder,
                is_minor: false,
            });
        });
    });
    let layer = grid.map_or(Layer::exact(marks), |grid| grid.into_layer(limits.marks));
    (Some(history.source), layer)
}

fn times(marks: &[Mark]) -> Vec<Nanos> {
    let mut spans = Vec::from_iter(marks.iter().map(|it| [it.time.start, it.time.end]));
    spans.dedup();
    spans.concat()
}

/// Those between `edges` that a span reaches into. It starts at or after the first.
fn cells<T: Ord>(edges: &[T], span: &Range<T>) -> Range<usize> {
    edges.partition_point(|edge| *edge <= span.start) - 1
        ..edges.partition_point(|edge| *edge < span.end)
}

/// An instant lasts a nanosecond, so that it has a place.
fn lasting(start: Nanos, end: Nanos) -> Range<Nanos> {
    let start = start.0.min(u64::MAX - 1);
    Nanos(start)..Nanos(end.0.max(start + 1))
}
