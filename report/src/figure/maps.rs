//! Pages against time, painted on a grid so that a figure's size does not grow with its trace.

use std::collections::BTreeMap;
use std::ops::Range;

use uvmprof_analysis::View;
use uvmprof_analysis::page_map::{Layer, Limits, Mark, PageMap, Row, band_edges};
use uvmprof_trace::Nanos;

use super::map_keys::{Colouring, Key};
use super::notes::{accesses_note, allocation_label, gaps_note, scope, time_axis};
use super::palette::INK;
use super::sheet::LINE;
use super::{Axis, Drawing, NoFigure};

const COLUMNS: usize = 400;
const LINES: usize = 240;
const HEIGHT: f64 = 360.0;
const LIMITS: Limits = Limits {
    exact_rows: 20_000,
    rows: LINES,
    bins: COLUMNS,
    marks: 50_000,
};

pub fn map(view: &View<'_>, colouring: Colouring) -> Result<Drawing, NoFigure> {
    let map = PageMap::of(view, LIMITS);
    let (title, layer) = match colouring {
        Colouring::Gpu => ("Who touched each page", &map.accesses),
        Colouring::Sharing => ("Accesses to private and shared pages", &map.accesses),
        Colouring::Kind => ("Reads and writes of each page", &map.accesses),
        Colouring::Holder => ("Who held each page", &map.holders),
    };
    let mut note = match (colouring, map.source) {
        (Colouring::Holder, None) => {
            return Err(NoFigure::Nothing("migrations, measured or modelled"));
        }
        (Colouring::Holder, Some(source)) => format!(
            "From migrations {}{} {}{}",
            source.name(),
            crate::caveats::incomplete(view, source, crate::caveats::MIGRATIONS),
            scope(view),
            gaps_note(view)
        ),
        _ => accesses_note(view)?,
    };
    note += match (colouring, &layer.bins) {
        (Colouring::Sharing, _) => {
            " A page is shared if two GPUs touched it at any time shown. A cell with any shared page is drawn as shared."
        }
        (Colouring::Kind, _) => "",
        (_, Some(_)) => {
            " Pages and times are grouped, and a group shows the agent that had most of it."
        }
        (_, None) => "",
    };
    let grid = Grid::paint(&map, layer, colouring).ok_or(NoFigure::Nothing("pages to draw"))?;

    let (mut labels, mut lowest) = (Vec::new(), f64::MIN);
    for (band, lines) in map.bands.iter().zip(&grid.bands) {
        let middle = (lines.start + lines.end) / 2.0;
        if (middle - lowest) * HEIGHT / LINES as f64 >= LINE - 3.0 {
            let mut label = allocation_label(view, band.allocation);
            if !band.packed_with.is_empty() {
                label += &format!(
                    " + {}",
                    crate::words::allocation_names(view.trace, &band.packed_with)
                );
            }
            labels.push((middle, label));
            lowest = middle;
        }
    }
    let y = Axis::named(LINES as f64..0.0, labels)
        .titled("pages of each allocation (sizes not to scale)");
    let mut x = time_axis(view.trace, grid.span.clone());
    x.has_grid = false;
    let (boxes, bands) = (grid.boxes(), grid.bands);
    Ok(Drawing::new(title, &note, move |sheet| {
        sheet.legend(boxes.keys().map(|paint| paint.legend()));
        let panel = sheet.panel(x.clone(), y.clone(), HEIGHT, LINE);
        let Range { start, end } = x.range;
        let time = |column: usize| start + (end - start) * column as f64 / COLUMNS as f64;
        for (paint, boxes) in &boxes {
            for (columns, lines) in boxes {
                let (across, down) = (
                    time(columns.start)..time(columns.end),
                    lines.start as f64..lines.end as f64,
                );
                sheet.rectangle(panel.corners(across, down), paint.legend().1);
            }
        }
        // The edges of the bands go beside the map, where they hide no page.
        for lines in bands.iter().filter(|lines| lines.end - lines.start >= 2.0) {
            let (x, y) = panel.at(start, lines.start);
            sheet.rectangle([(x - LINE, y - 0.3), (x, y + 0.3)], INK);
        }
    }))
}

type Cells = (Range<usize>, Range<usize>);

struct Grid<'m> {
    span: Range<Nanos>,
    /// The lines of each band.
    bands: Vec<Range<f64>>,
    /// Line by line, each with the mark that painted it last.
    cells: Vec<Option<(Key, &'m Mark)>>,
}

impl<'m> Grid<'m> {
    /// `None` if there is no mark.
    fn paint(map: &PageMap, layer: &'m Layer, colouring: Colouring) -> Option<Self> {
        let mut marks = Vec::from_iter(&layer.marks);
        marks.sort_by_key(|mark| !mark.is_minor);
        let times = || marks.iter().map(|mark| &mark.time);
        let mut span = times().map(|it| it.start).min()?..times().map(|it| it.end).max()?;
        // Pages may wait long with their first holder, which would leave no room for their moves.
        let first_move = times()
            .map(|it| it.start)
            .filter(|it| *it > span.start)
            .min();
        if let Some(first) = first_move.filter(|_| colouring == Colouring::Holder) {
            let lead = (span.end.0 - first.0) / 10 + 1;
            span.start.0 = span.start.0.max(first.0.saturating_sub(lead));
        }
        let marks = marks.into_iter().filter(|it| it.time.end > span.start);
        let mut grid = Self {
            span: span.clone(),
            bands: band_edges(&map.bands)
                .windows(2)
                .map(|it| it[0] * LINES as f64..it[1] * LINES as f64)
                .collect(),
            cells: vec![None; COLUMNS * LINES],
        };
        for mark in marks {
            let paint = Key::of_mark(colouring, mark);
            let Range { start, end } = mark.positions;
            grid.fill(map, mark, start..end, paint, layer.bins.is_none());
            let rows = &map.rows[map.rows.partition_point(|row| row.positions.end <= start)..];
            let is_wanted = |row: &&Row| paint == Key::Private && row.positions.start < end;
            for row in rows.iter().take_while(is_wanted) {
                let Some(paint) = Key::of_row(row) else {
                    continue;
                };
                grid.fill(
                    map,
                    mark,
                    row.positions.start.max(start)..row.positions.end.min(end),
                    paint,
                    false,
                );
            }
        }
        Some(grid)
    }

    fn fill(
        &mut self,
        map: &PageMap,
        mark: &'m Mark,
        positions: Range<u64>,
        paint: Key,
        is_exact: bool,
    ) {
        let line = |band: usize, position: u64| {
            let (pages, lines) = (&map.bands[band].positions, &self.bands[band]);
            let part = (position - pages.start) as f64 / (pages.end - pages.start) as f64;
            lines.start + part * (lines.end - lines.start)
        };
        let band = |position| map.bands.partition_point(|it| it.positions.end <= position);
        let Range { start, end } = positions;
        let lines = line(band(start), start)..line(band(end - 1), end);
        let (start, length) = (self.span.start.0, self.span.end.0 - self.span.start.0);
        let column =
            |time: Nanos| time.0.saturating_sub(start) as f64 / length as f64 * COLUMNS as f64;
        let columns = whole(column(mark.time.start)..column(mark.time.end), COLUMNS);
        for line in whole(lines, LINES) {
            for cell in &mut self.cells[line * COLUMNS..][columns.clone()] {
                let paint = match *cell {
                    Some((Key::Agent(_), other))
                        if is_exact && paint != Key::Copy && collide(mark, other) =>
                    {
                        Key::Several
                    }
                    Some((earlier, _)) => paint.over(earlier),
                    None => paint,
                };
                *cell = Some((paint, mark));
            }
        }
    }

    /// The columns and lines of each run of cells, joined with those below it that are the same.
    fn boxes(&self) -> BTreeMap<Key, Vec<Cells>> {
        let mut boxes: BTreeMap<_, Vec<Cells>> = BTreeMap::new();
        let mut latest = BTreeMap::new();
        let paints = Vec::from_iter(self.cells.iter().map(|cell| cell.map(|(paint, _)| paint)));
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
