//! The figures of pages against time, with their axes.

use std::collections::BTreeMap;

use plotters::style::text_anchor::HPos;
use uvmprof_analysis::View;
use uvmprof_analysis::page_map::{Layer, Limits, PageMap};
use uvmprof_trace::Nanos;

use super::lettering::width;
use super::map_clock::MapClock;
use super::map_grid::{COLUMNS, Grid, LINES};
use super::map_keys::Colouring;
use super::notes::{accesses_note, allocation_label, gaps_note, scope, time_axis};
use super::palette::{FAINT, INK};
use super::sheet::LINE;
use super::{Axis, Drawing, NoFigure, Unit};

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
        (Colouring::Holder, Some(_)) => {
            " Pages and times are grouped, and a group shows the agent that had most of it."
        }
        (Colouring::Gpu, _) => " Agents that share a cell take its lines in turn.",
        _ => "",
    };
    if layer.marks.is_empty() {
        return Err(NoFigure::Nothing("pages to draw"));
    }
    let clock = MapClock::following(&map.accesses.marks).unwrap_or_else(|| even_clock(layer));
    let grid = Grid::paint(&map, layer, colouring, &clock);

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
    let time = time_axis(view.trace, clock.span());
    let times = (0..=5)
        .map(|tick| f64::from(tick) / 5.0)
        .map(|place| (place, Unit::Nanoseconds.show(clock.time_at(place))));
    let scale = if map.accesses.marks.is_empty() {
        ""
    } else {
        " (short epochs are widened, and pauses cut)"
    };
    let x = Axis::named(0.0..1.0, times.collect()).titled(time.title + scale);
    let (epochs, pages) = (epoch_ticks(view, &clock), page_ticks(&map, &grid));
    let (boxes, bands) = (grid.boxes(), grid.bands);
    Ok(Drawing::new(title, &note, move |sheet| {
        sheet.legend(boxes.keys().map(|paint| paint.legend()));
        sheet.top += LINE + 2.0;
        let spare = pages
            .iter()
            .map(|it| width(&it.1))
            .fold(width("page"), f64::max)
            + 8.0;
        let panel = sheet.panel(x.clone(), y.clone(), HEIGHT, spare);
        for (paint, boxes) in &boxes {
            for (columns, lines) in boxes {
                let [start, end] =
                    [columns.start, columns.end].map(|it| it as f64 / COLUMNS as f64);
                sheet.rectangle(
                    panel.corners(start..end, lines.start as f64..lines.end as f64),
                    paint.legend().1,
                );
            }
        }
        // The edges of the bands go beside the map, where they hide no page.
        for lines in bands.iter().filter(|lines| lines.end - lines.start >= 2.0) {
            let (x, y) = panel.at(0.0, lines.start);
            sheet.rectangle([(x - LINE, y - 0.3), (x, y + 0.3)], INK);
        }
        let ((left, top), (right, _)) = (panel.at(0.0, 0.0), panel.at(1.0, 0.0));
        sheet.text("page", (right + 5.0, top - LINE), HPos::Left, FAINT);
        for (line, label) in &pages {
            let y = panel.at(1.0, *line).1;
            sheet.rectangle([(right, y - 0.3), (right + 3.0, y + 0.3)], FAINT);
            sheet.text(label, (right + 5.0, y), HPos::Left, INK);
        }
        if let Some((name, ticks)) = &epochs {
            sheet.text(name, (left - 8.0, top - 10.0), HPos::Right, FAINT);
            let mut free = f64::MIN;
            for (place, label) in ticks {
                let x = panel.at(*place, 0.0).0;
                if x >= free && x + width(label) <= right {
                    sheet.rectangle([(x - 0.3, top - 3.0), (x + 0.3, top)], FAINT);
                    sheet.text(label, (x, top - 10.0), HPos::Left, INK);
                    free = x + width(label) + 12.0;
                }
            }
        }
    }))
}

/// Pages may wait long with their first holder, which would leave no room for their moves.
fn even_clock(holders: &Layer) -> MapClock {
    let times = || holders.marks.iter().map(|mark| &mark.time);
    let (start, end) = (
        times().map(|it| it.start.0).min().unwrap_or(0),
        times().map(|it| it.end.0).max().unwrap_or(1),
    );
    let first_move = times().map(|it| it.start.0).filter(|it| *it > start).min();
    let lead = first_move.map_or(0, |first| first.saturating_sub((end - first) / 10 + 1));
    MapClock::even(Nanos(start.max(lead))..Nanos(end))
}

type Ticks = Vec<(f64, String)>;

/// Where the epochs of the GPU with the most begin.
fn epoch_ticks(view: &View<'_>, clock: &MapClock) -> Option<(String, Ticks)> {
    let mut by_gpu = BTreeMap::<_, Vec<_>>::new();
    view.collections
        .iter()
        .for_each(|it| by_gpu.entry(it.gpu).or_default().push((it.start, it.epoch)));
    let (gpu, mut epochs) = by_gpu.into_iter().rev().max_by_key(|it| it.1.len())?;
    epochs.sort();
    let ticks = epochs
        .into_iter()
        .map(|(start, epoch)| (clock.place_of(start), epoch.to_string()));
    Some((format!("{gpu} epoch"), ticks.collect()))
}

/// Page numbers within each band, by line.
fn page_ticks(map: &PageMap, grid: &Grid<'_>) -> Ticks {
    let (room, mut ticks) = (LINE * LINES as f64 / HEIGHT, Ticks::new());
    for (index, (band, lines)) in map.bands.iter().zip(&grid.bands).enumerate() {
        let (pages, height) = (
            band.positions.end - band.positions.start,
            lines.end - lines.start,
        );
        let step = ((pages as f64 * 2.0 * room / height) as u64).next_power_of_two();
        for page in (0..pages).step_by(step as usize) {
            let line = grid.line_of(index, band.positions.start + page);
            if line + room <= lines.end && ticks.last().is_none_or(|it| it.0 + room <= line) {
                ticks.push((line, page.to_string()));
            }
        }
    }
    ticks
}
