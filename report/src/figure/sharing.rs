//! The figures of who shares what: the matrix, degrees, and each allocation's class.

use std::cmp::Reverse;

use plotters::style::text_anchor::HPos;
use plotters::style::{Color, RGBAColor, WHITE};
use uvmprof_analysis::memory::Class;
use uvmprof_analysis::{Sharing, View, WeightedSharing};
use uvmprof_trace::GpuId;

use super::groups::{Stacks, first_rows};
use super::lettering::width;
use super::notes::{accesses_note, allocation_label};
use super::palette::{BLUE, INK, NEUTRAL, ORANGE, SKY, VERMILION};
use super::sheet::{MARGIN, Sheet, WIDTH};
use super::{Axis, Drawing, NoFigure, Unit};
use crate::counted;

fn sharing(view: &View<'_>) -> Result<(Sharing, String), NoFigure> {
    let note = accesses_note(view)?;
    let sharing = Sharing::of(view);
    if sharing.matrix.iter().flatten().all(|pages| *pages == 0) {
        return Err(NoFigure::Nothing("accesses by kernels"));
    }
    Ok((sharing, note))
}

pub fn matrix(view: &View<'_>) -> Result<Drawing, NoFigure> {
    let (Sharing { gpus, matrix, .. }, note) = sharing(view)?;
    let note = note + " The diagonal has all that one GPU touched.";
    let weighted = WeightedSharing::of(view);
    Ok(Drawing::new(
        "Pages that both GPUs touched",
        &note,
        move |sheet| {
            paint_matrix(sheet, &gpus, &matrix);
            if let Some(WeightedSharing { matrix, .. }) = &weighted {
                sheet.heading(
                    "Accesses by the row's GPU to pages that the column's touched",
                    "The diagonal has all of its accesses.",
                );
                paint_matrix(sheet, &gpus, matrix);
            }
        },
    ))
}

fn paint_matrix(sheet: &mut Sheet<'_>, gpus: &[GpuId], matrix: &[Vec<u64>]) {
    let y = Axis::rows(gpus.iter().map(ToString::to_string));
    let (count, labels) = (gpus.len() as f64, 48.0);
    let side = ((WIDTH - 2.0 * MARGIN - labels) / count).min(80.0);
    let x = Axis::named(0.0..count, y.ticks.clone());
    let left = (WIDTH - side * count - labels) / 2.0;
    let panel = sheet.panel_within(left..WIDTH - left, x, y, side.min(56.0) * count);
    sheet.top = panel.bottom;
    let most = matrix.iter().flatten().copied().max().unwrap_or(1) as f64;
    for (y, row) in matrix.iter().enumerate() {
        for (x, pages) in row.iter().enumerate() {
            let (x, y) = (x as f64, y as f64);
            // By the root, or a thin halo would look like none beside the diagonal.
            let depth = (*pages as f64 / most).sqrt();
            let shade = if *pages == 0 {
                NEUTRAL.mix(0.1)
            } else {
                BLUE.mix(0.12 + 0.88 * depth)
            };
            sheet.rectangle(panel.corners(x + 0.02..x + 0.98, y + 0.03..y + 0.97), shade);
            let exact = Some(pages.to_string()).filter(|it| width(it) < side - 4.0);
            let label = exact.unwrap_or_else(|| Unit::Count.show(*pages as f64));
            let colour: RGBAColor = if depth > 0.7 { WHITE.into() } else { INK };
            sheet.text(&label, panel.at(x + 0.5, y + 0.5), HPos::Center, colour);
        }
    }
}

pub fn degrees(view: &View<'_>) -> Result<Drawing, NoFigure> {
    let (sharing, note) = sharing(view)?;
    let stacks = |what: &str, degrees: Vec<[u64; 2]>| {
        let total = degrees.iter().flatten().map(|it| *it as f64).sum::<f64>();
        let rows = (1..).zip(degrees).map(|(gpus, counts)| {
            let shares = counts.map(|count| 100.0 * count as f64 / total);
            let (count, share) = (counts[0].saturating_add(counts[1]), shares[0] + shares[1]);
            (
                counted(gpus, "GPU"),
                shares.into(),
                format!("{share:.1}% ({count})"),
            )
        });
        (total > 0.0).then(|| Stacks {
            parts: vec![
                ("read-only pages".into(), BLUE),
                ("written pages".into(), ORANGE),
            ],
            rows: rows.collect(),
            unit: Unit::Percent,
            axis_title: format!("share of {what}"),
        })
    };
    let pages = sharing.degrees.iter().map(|it| [it.read_only, it.written]);
    let panels = [
        stacks("touched pages", pages.collect()),
        stacks(
            "counted accesses",
            WeightedSharing::of(view)
                .iter()
                .flat_map(|it| &it.degrees)
                .map(|it| [it.read_only, it.written])
                .collect(),
        ),
    ];
    Ok(Drawing::new(
        "Pages by the number of GPUs that touched them",
        &note,
        move |sheet| {
            panels
                .iter()
                .flatten()
                .for_each(|stacks| stacks.paint(sheet));
        },
    ))
}

pub fn classes(view: &View<'_>) -> Result<Drawing, NoFigure> {
    let (sharing, note) = sharing(view)?;
    let classes = Class::of_each(view, &sharing);
    let mut touched = Vec::from_iter(sharing.allocations.iter().filter(|it| it.touched > 0));
    if touched.is_empty() {
        return Err(NoFigure::Nothing("accesses to a known allocation"));
    }
    touched.sort_by_key(|it| Reverse((it.shared, it.touched)));
    let note = note
        + " A class needs over 90% of the pages to agree. The most shared pages first."
        + &first_rows(&mut touched);
    let rows = touched.into_iter().map(|it| {
        let counts = [
            it.touched - it.shared,
            it.shared - it.shared_written,
            it.shared_written - it.multi_writer,
            it.multi_writer,
        ];
        let shares = counts.map(|count| 100.0 * count as f64 / it.touched as f64);
        let label = format!("{} ({})", classes[&it.id].names().join(", "), it.touched);
        (allocation_label(view, Some(it.id)), shares.into(), label)
    });
    let stacks = Stacks {
        parts: vec![
            ("private".into(), NEUTRAL),
            ("shared, read-only".into(), SKY),
            ("shared, one writer".into(), ORANGE),
            ("shared, several writers".into(), VERMILION),
        ],
        rows: rows.collect(),
        unit: Unit::Percent,
        axis_title: "share of touched pages (their number in brackets)".into(),
    };
    Ok(Drawing::new(
        "Classes of allocations",
        &note,
        move |sheet| stacks.paint(sheet),
    ))
}
