//! Paints a map's marks on a grid, so that a figure's size does not grow with its trace.
//!
//! Where agents compete for a cell, the smallest mark wins, and equal ones take the lines in turn.
//! Where there are too few lines for that, the agent that shows least wins.

use std::collections::BTreeMap;
use std::ops::Range;

use uvmprof_analysis::page_map::{Layer, Mark, PageMap, Row, band_edges};
use uvmprof_trace::Agent;

use super::map_clock::MapClock;
use super::map_keys::{Colouring, Key};

pub const COLUMNS: usize = 400;
pub const LINES: usize = 240;

/// Columns and lines.
pub type Cells = (Range<usize>, Range<usize>);

#[derive(Clone, Copy)]
struct Cell<'m> {
    key: Key,
    mark: &'m Mark,
    /// The lowest wins.
    rank: (bool, u32, usize),
}

pub struct Grid<'m> {
    map: &'m PageMap,
    clock: &'m MapClock,
    /// The lines of each band.
    pub bands: Vec<Range<f64>>,
    /// Line by line.
    cells: Vec<Option<Cell<'m>>>,
    /// How many cells each agent has.
    shown: Vec<usize>,
}

impl<'m> Grid<'m> {
    pub fn paint(
        map: &'m PageMap,
        layer: &'m Layer,
        colouring: Colouring,
        clock: &'m MapClock,
    ) -> Self {
        let edges = band_edges(&map.bands);
        let marks = layer.marks.iter().chain(&map.contended.marks);
        let agents = marks.map(|it| number(it.agent)).max().unwrap_or(0) + 1;
        let mut grid = Self {
            map,
            clock,
            shown: vec![0; agents],
            bands: edges
                .windows(2)
                .map(|it| it[0] * LINES as f64..it[1] * LINES as f64)
                .collect(),
            cells: vec![None; COLUMNS * LINES],
        };
        let (span, is_holder) = (clock.span(), colouring == Colouring::Holder);
        for mark in layer
            .marks
            .iter()
            .filter(|it| it.time.end > span.start && it.time.start < span.end)
        {
            let (key, Range { start, end }) =
                (Key::of_mark(colouring, mark), mark.positions.clone());
            grid.fill(
                mark,
                start..end,
                key,
                is_holder && mark.is_minor,
                is_holder && layer.bins.is_none(),
            );
            let rows = &map.rows[map.rows.partition_point(|row| row.positions.end <= start)..];
            for row in rows
                .iter()
                .take_while(|row: &&Row| key == Key::Private && row.positions.start < end)
            {
                let own = row.positions.start.max(start)..row.positions.end.min(end);
                Key::of_row(row)
                    .into_iter()
                    .for_each(|key| grid.fill(mark, own.clone(), key, false, false));
            }
        }
        if matches!(colouring, Colouring::Gpu | Colouring::Holder) {
            map.contended
                .marks
                .iter()
                .for_each(|it| grid.fill(it, it.positions.clone(), Key::Several, false, false));
        }
        grid
    }

    pub fn line_of(&self, band: usize, position: u64) -> f64 {
        let (pages, lines) = (&self.map.bands[band].positions, &self.bands[band]);
        let part = (position - pages.start) as f64 / (pages.end - pages.start) as f64;
        lines.start + part * (lines.end - lines.start)
    }

    fn fill(
        &mut self,
        mark: &'m Mark,
        Range { start, end }: Range<u64>,
        key: Key,
        yields: bool,
        finds_copies: bool,
    ) {
        let band = |position| {
            self.map
                .bands
                .partition_point(|it| it.positions.end <= position)
        };
        let lines = whole(
            self.line_of(band(start), start)..self.line_of(band(end - 1), end),
            LINES,
        );
        let column = |time| self.clock.place_of(time) * COLUMNS as f64;
        let columns = whole(column(mark.time.start)..column(mark.time.end), COLUMNS);
        let size = (lines.len() * columns.len()).ilog2() / 2;
        let shown = &mut self.shown;
        let is_thin = lines.len() < shown.len();
        for line in lines {
            let new = Cell {
                key,
                mark,
                rank: (yields, size, (number(mark.agent) + line) % shown.len()),
            };
            for cell in &mut self.cells[line * COLUMNS..][columns.clone()] {
                let rank = |it: &Cell<'_>| match (it.rank, is_thin) {
                    ((yields, size, _), true) => (yields, size, shown[number(it.mark.agent)]),
                    (rank, false) => rank,
                };
                let winner = match (*cell, key) {
                    (None, _) => new,
                    (Some(old), Key::Agent(_)) if finds_copies && collide(mark, old.mark) => Cell {
                        key: Key::Copies,
                        ..new
                    },
                    (
                        Some(
                            old @ Cell {
                                key: Key::Agent(_) | Key::Copy,
                                ..
                            },
                        ),
                        Key::Agent(_) | Key::Copy,
                    ) => std::cmp::min_by_key(new, old, rank),
                    (Some(old), _) => Cell {
                        key: key.over(old.key),
                        ..new
                    },
                };
                shown[number(winner.mark.agent)] += 1;
                if let Some(old) = cell.replace(winner) {
                    shown[number(old.mark.agent)] -= 1;
                }
            }
        }
    }

    /// The columns and lines of each run of cells, joined with those below it that are the same.
    pub fn boxes(&self) -> BTreeMap<Key, Vec<Cells>> {
        let mut boxes: BTreeMap<_, Vec<Cells>> = BTreeMap::new();
        let mut latest = BTreeMap::new();
        let paints = Vec::from_iter(self.cells.iter().map(|cell| cell.map(|it| it.key)));
        for (line, cells) in paints.chunks(COLUMNS).enumerate() {
            let mut end = 0;
            for run in cells.chunk_by(PartialEq::eq) {
                let start = end;
                end += run.len();
                let Some(paint) = run[0] else { continue };
                let boxes = boxes.entry(paint).or_default();
                let index = latest.entry((paint, start, end)).or_insert(usize::MAX);
                match boxes.get_mut(*index) {
                    Some((_, lines)) if lines.end == line => lines.end += 1,
                    _ => {
                        *index = boxes.len();
                        boxes.push((start..end, line..line + 1));
                    }
                }
            }
        }
        boxes
    }
}

fn number(agent: Agent) -> usize {
    match agent {
        Agent::Cpu => 0,
        Agent::Gpu(gpu) => gpu.0 as usize + 1,
    }
}

/// Whether two agents had one page at one time.
fn collide(one: &Mark, other: &Mark) -> bool {
    one.agent != other.agent
        && one.positions.start.max(other.positions.start)
            < one.positions.end.min(other.positions.end)
        && one.time.start.max(other.time.start) < one.time.end.min(other.time.end)
}

/// At least one cell of `count`.
fn whole(span: Range<f64>, count: usize) -> Range<usize> {
    let start = (span.start.round() as usize).min(count - 1);
    start..(span.end.round() as usize).clamp(start + 1, count)
}
