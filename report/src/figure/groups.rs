//! Bars and violins that lie along named rows, since names are long.

use plotters::style::RGBAColor;
use plotters::style::text_anchor::HPos;
use uvmprof_analysis::statistics::Violin;

use super::lettering::width;
use super::palette::{FAINT, INK, series};
use super::sheet::{Point, Sheet};
use super::{Axis, Drawing, Unit};

const MAX_ROWS: usize = 16;
const TICKS: usize = 7;
pub(super) const VIOLIN_NOTE: &str =
    " The axis is logarithmic. A bar joins the quartiles; the dot and the label are the median.";

type Row<T> = (String, Vec<Option<T>>);

/// Rows that each have a value, or none, in each series.
pub struct Groups<T> {
    pub title: String,
    /// Whether it is measured or modelled, and on what.
    pub note: String,
    pub unit: Unit,
    pub series: Vec<String>,
    /// Only the first sixteen are drawn.
    pub rows: Vec<Row<T>>,
}

/// Cuts rows to those that fit, and gives a sentence that says so.
pub(super) fn first_rows<T>(rows: &mut Vec<T>) -> String {
    let all = rows.len();
    rows.truncate(MAX_ROWS);
    match all {
        ..=MAX_ROWS => String::new(),
        _ => format!(" The first {MAX_ROWS} of {all} rows."),
    }
}

impl Groups<f64> {
    pub fn bars(self) -> Drawing {
        let values = self
            .rows
            .iter()
            .take(MAX_ROWS)
            .flat_map(|(_, row)| row)
            .flatten();
        let axis = Axis::linear(self.unit, 0.0..values.copied().fold(0.0, f64::max), TICKS);
        draw(self, axis)
    }
}

impl Groups<Violin> {
    pub fn violins(mut self) -> Drawing {
        self.note += VIOLIN_NOTE;
        let axis = violin_axis(self.unit, self.rows.iter().take(MAX_ROWS));
        draw(self, axis)
    }
}

pub(super) fn violin_axis<'r>(unit: Unit, rows: impl Iterator<Item = &'r Row<Violin>>) -> Axis {
    let violins = rows.flat_map(|(_, row)| row).flatten();
    Axis::log(unit, violins.flat_map(|it| it.quartiles), TICKS)
}

fn draw<T: Shape + 'static>(mut groups: Groups<T>, axis: Axis) -> Drawing {
    let note = groups.note + &first_rows(&mut groups.rows);
    Drawing::new(&groups.title, &note, move |sheet| {
        if groups.series.len() > 1 {
            sheet.legend(groups.series.iter().cloned().zip((0..).map(series)));
        }
        paint(sheet, &groups.rows, groups.unit, axis.clone());
    })
}

pub(super) fn paint<T: Shape>(sheet: &mut Sheet<'_>, rows: &[Row<T>], unit: Unit, axis: Axis) {
    let slots = rows.first().map_or(1, |(_, values)| values.len()) as f64 + 0.5;
    let names = Axis::rows(rows.iter().map(|(name, _)| name.clone()));
    let (height, start) = (
        rows.len().max(1) as f64 * slots * T::HEIGHT,
        axis.range.start,
    );
    let panel = sheet.panel(axis, names, height, T::LABEL_WIDTH);
    for (row, (_, values)) in rows.iter().enumerate() {
        for (index, value) in values.iter().enumerate() {
            let middle = row as f64 + (index as f64 + 0.75) / slots;
            let at = |value, offset| panel.at(value, middle + offset * 0.45 / slots);
            let (end, label) = match value {
                Some(value) => value.paint(sheet, &at, series(index), unit),
                None => (start, "none".into()),
            };
            let (x, y) = at(end, 0.0);
            sheet.text(&label, (x + 6.0, y), HPos::Left, FAINT);
        }
    }
}

/// From a value and an offset between -1 and 1 to a point in a shape's part of its row.
type Place<'p> = &'p dyn Fn(f64, f64) -> Point;

pub(super) trait Shape {
    const HEIGHT: f64;
    const LABEL_WIDTH: f64;

    /// Returns where it ends, and what to write there.
    fn paint(
        &self,
        sheet: &Sheet<'_>,
        at: Place<'_>,
        colour: RGBAColor,
        unit: Unit,
    ) -> (f64, String);
}

impl Shape for f64 {
    const HEIGHT: f64 = 15.0;
    const LABEL_WIDTH: f64 = 60.0;

    fn paint(
        &self,
        sheet: &Sheet<'_>,
        at: Place<'_>,
        colour: RGBAColor,
        unit: Unit,
    ) -> (f64, String) {
        let (from, to) = (at(0.0, -1.0), at(*self, 1.0));
        if *self > 0.0 {
            sheet.rectangle([from, (to.0.max(from.0 + 1.0), to.1)], colour);
        }
        (*self, unit.show(*self))
    }
}

impl Shape for Violin {
    const HEIGHT: f64 = 20.0;
    const LABEL_WIDTH: f64 = 115.0;

    fn paint(
        &self,
        sheet: &Sheet<'_>,
        at: Place<'_>,
        colour: RGBAColor,
        unit: Unit,
    ) -> (f64, String) {
        let [least, lower, median, upper, most] = self.quartiles;
        let side = |sign: f64| (self.outline.iter()).map(move |it| at(it.0, sign * it.1.max(0.06)));
        sheet.polygon(side(1.0).chain(side(-1.0).rev()), colour);
        // One with no width must still show its colour.
        if at(most, 0.0).0 - at(least, 0.0).0 < 3.0 {
            let ((x, top), (_, bottom)) = (at(median, -1.0), at(median, 1.0));
            sheet.rectangle([(x - 1.5, top), (x + 1.5, bottom)], colour);
        }
        sheet.rectangle([at(lower, -0.1), at(upper, 0.1)], INK);
        sheet.dot(at(median, 0.0), 2.3, INK);
        (
            most,
            format!(
                "{}, n={}",
                unit.show(median),
                Unit::Count.show(self.count as f64)
            ),
        )
    }
}

/// Rows whose parts lie end to end.
pub(super) struct Stacks {
    pub parts: Vec<(String, RGBAColor)>,
    /// Each with its name, its parts, and what is written after it.
    pub rows: Vec<(String, Vec<f64>, String)>,
    pub unit: Unit,
    pub axis_title: String,
}

impl Stacks {
    pub fn paint(&self, sheet: &mut Sheet<'_>) {
        if self.parts.len() > 1 {
            sheet.legend(self.parts.iter().cloned());
        }
        let longest = (self.rows.iter().map(|it| it.1.iter().sum())).fold(0.0, f64::max);
        let x = Axis::linear(self.unit, 0.0..longest + 1e-6, TICKS).titled(&self.axis_title);
        let y = Axis::rows(self.rows.iter().map(|it| it.0.clone()));
        let spare = self.rows.iter().map(|it| width(&it.2)).fold(0.0, f64::max) + 8.0;
        let panel = sheet.panel(x, y, self.rows.len() as f64 * 22.0, spare);
        for (row, (_, values, label)) in self.rows.iter().enumerate() {
            let (row, mut end) = (row as f64, 0.0);
            for (value, (_, colour)) in values.iter().zip(&self.parts).filter(|it| *it.0 > 0.0) {
                sheet.rectangle(
                    panel.corners(end..end + value, row + 0.16..row + 0.84),
                    *colour,
                );
                end += value;
            }
            let (x, y) = panel.at(end, row + 0.5);
            sheet.text(label, (x + 5.0, y), HPos::Left, FAINT);
        }
    }
}
