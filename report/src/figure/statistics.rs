//! The figures of one run's times and sizes.

use plotters::style::text_anchor::HPos;
use uvmprof_analysis::View;
use uvmprof_analysis::statistics::{Category, Histogram, Metric, Statistics};

use super::groups::{VIOLIN_NOTE, paint, violin_axis};
use super::lettering::width;
use super::notes::hardware;
use super::palette::{BLUE, INK, series};
use super::sheet::{LINE, MARGIN, Point, Sheet, WIDTH};
use super::{Axis, Drawing, NoFigure, Unit};
use crate::statistics::{brief, title};
use crate::words::selection;

pub const fn unit(metric: Metric) -> Unit {
    match metric {
        Metric::Size => Unit::Bytes,
        Metric::Bandwidth => Unit::BytesPerSecond,
        _ => Unit::Nanoseconds,
    }
}

fn note(view: &View<'_>, statistics: &Statistics) -> String {
    let (gpus, part) = (hardware(view.trace), selection(&view.filter));
    format!("Times {}; {gpus}, {part}.", statistics.clock.label())
}

pub fn histograms(view: &View<'_>, statistics: &Statistics) -> Result<Drawing, NoFigure> {
    let all = Category::ALL.map(|category| Metric::ALL.map(|metric| (category, metric)));
    let panels = Vec::from_iter(all.into_iter().flatten().filter_map(|(category, metric)| {
        let histogram = Histogram::of(&statistics.samples(category, metric))?;
        Some((title(category, metric), unit(metric), histogram))
    }));
    if panels.is_empty() {
        return Err(NoFigure::Nothing("kernels, transfers, calls or ranges"));
    }
    Ok(Drawing::new(
        "Histograms",
        &note(view, statistics),
        move |sheet| {
            sheet.min_label_width = width("0000");
            for pair in panels.chunks(2) {
                let lefts = [MARGIN, WIDTH / 2.0 + MARGIN];
                let bottoms = pair
                    .iter()
                    .zip(lefts)
                    .map(|((title, unit, it), left)| histogram(sheet, left, title, *unit, it));
                sheet.top = bottoms.fold(0.0, f64::max);
            }
        },
    ))
}

/// Returns where it ends.
fn histogram(sheet: &Sheet<'_>, left: f64, title: &str, unit: Unit, it: &Histogram) -> f64 {
    let (low, high) = (it.edges[0], it.edges[it.counts.len()]);
    // Samples that are all alike make a spike, not a wall.
    let margin = if it.counts.len() == 1 {
        high / 2.0 + 2.0
    } else {
        (high - low) / 12.0
    };
    let (x, scale) = match it.is_log {
        true => (Axis::log(unit, it.edges.iter().copied(), 4), " (log scale)"),
        false => (
            Axis::linear(unit, (low - margin).max(0.0)..high + margin, 4),
            "",
        ),
    };
    let most = it.counts.iter().copied().max().unwrap_or(0) as f64;
    let y = Axis::linear(Unit::Count, 0.0..most * 1.05, 5).titled("count");
    let span = left..left + WIDTH / 2.0 - 3.0 * MARGIN;
    let panel = sheet.panel_within(span, x.titled(format!("{title}{scale}")), y, 110.0);
    for (edges, count) in it.edges.windows(2).zip(&it.counts).filter(|it| *it.1 > 0) {
        let [from, (right, bottom)] = panel.corners(edges[0]..edges[1], 0.0..*count as f64);
        sheet.rectangle([from, ((right - 0.7).max(from.0 + 2.0), bottom)], BLUE);
    }
    panel.bottom
}

pub fn bandwidth(view: &View<'_>, statistics: &Statistics) -> Result<Drawing, NoFigure> {
    let size = |bytes: &u64| Unit::Bytes.show(*bytes as f64);
    let panels = statistics.items_of(Category::Transfer).filter_map(|item| {
        let rows = item.bandwidth_by_size().into_iter().map(|(sizes, violin)| {
            let mut ends = vec![size(sizes.start()), size(sizes.end())];
            ends.dedup();
            (ends.join(" to "), vec![Some(violin)])
        });
        Some((
            brief(item.category, &item.name).to_owned(),
            Vec::from_iter(rows),
        ))
        .filter(|(_, rows)| !rows.is_empty())
    });
    let panels = Vec::from_iter(panels);
    if panels.is_empty() {
        return Err(NoFigure::Nothing("transfers that the driver timed"));
    }
    let unit = Unit::BytesPerSecond;
    let axis = violin_axis(unit, panels.iter().flat_map(|(_, rows)| rows));
    let note = note(view, statistics) + VIOLIN_NOTE;
    Ok(Drawing::new(
        "Bandwidth by the size of a transfer",
        &note,
        move |sheet| {
            // The same margins in all, so that their axes line up.
            sheet.min_label_width = width("1023 MiB to 1023 MiB");
            for (direction, rows) in &panels {
                paint(sheet, rows, unit, axis.clone().titled(direction));
            }
        },
    ))
}

pub fn clusters(view: &View<'_>, statistics: &Statistics) -> Result<Drawing, NoFigure> {
    let kernels = statistics.clusters();
    let last = kernels
        .iter()
        .map(|it| it.cluster)
        .max()
        .ok_or(NoFigure::Nothing("kernels"))?;
    let note = note(view, statistics) + " Clusters are by k-means on these logarithmic axes.";
    Ok(Drawing::new("Clusters of kernels", &note, move |sheet| {
        sheet.legend((0..=last).map(|cluster| {
            let count = kernels.iter().filter(|it| it.cluster == cluster).count() as u64;
            (
                format!("{} ({})", cluster + 1, crate::counted(count, "kernel")),
                series(cluster),
            )
        }));
        let x = Axis::log(Unit::Nanoseconds, kernels.iter().map(|it| it.median), 7);
        let y = Axis::log(Unit::Count, kernels.iter().map(|it| it.launches as f64), 6);
        let panel = sheet.panel(
            x.titled("median duration"),
            y.titled("launches"),
            320.0,
            LINE,
        );
        let dots = Vec::from_iter(
            kernels
                .iter()
                .map(|it| panel.at(it.median.max(1.0), it.launches as f64)),
        );
        let mut taken = Vec::from_iter(
            dots.iter()
                .map(|(x, y)| [(x - 4.0, y - 4.0), (x + 4.0, y + 4.0)]),
        );
        for (kernel, dot) in kernels.iter().zip(&dots) {
            sheet.dot(*dot, 4.0, series(kernel.cluster));
        }
        // The kernels with the most time come first, and so get the room.
        for (kernel, dot) in kernels.iter().zip(dots).take(24) {
            let name = sheet.lettering.fit(&kernel.name, 170.0);
            if let Some(place) = free_place(dot, width(&name), &taken) {
                sheet.text(&name, (place[0].0, place[0].1 + 6.0), HPos::Left, INK);
                taken.push(place);
            }
        }
    }))
}

/// The corners of a label to the right or left of a dot.
fn free_place((x, y): Point, width: f64, taken: &[[Point; 2]]) -> Option<[Point; 2]> {
    let corners = [(x + 7.0, y - 6.0), (x - 7.0 - width, y - 6.0)];
    let is_free = |[from, to]: &[Point; 2]| {
        let hits = |[start, end]: &[Point; 2]| {
            from.0 < end.0 && start.0 < to.0 && from.1 < end.1 && start.1 < to.1
        };
        from.0 > 6.0 * MARGIN && to.0 < WIDTH - MARGIN && !taken.iter().any(hits)
    };
    corners
        .map(|(x, y)| [(x, y), (x + width, y + 12.0)])
        .into_iter()
        .find(is_free)
}
