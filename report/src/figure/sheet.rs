//! Lays text, legends and panels out from the top down. Lengths are in CSS pixels.

use std::ops::Range;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::axis::Axis;
use super::lettering::{FAMILY, Lettering, TEXT_SIZE, width};
use super::palette::{FAINT, GRID, INK};

pub const WIDTH: f64 = 720.0;
/// Plotters places things on whole units, which are a PNG's pixels.
pub const UNITS_PER_PIXEL: f64 = 3.0;
pub const MARGIN: f64 = 12.0;
pub const LINE: f64 = 15.0;
const MAX_LABEL_WIDTH: f64 = 230.0;
const TICK: f64 = 3.0;
const TITLE_SIZE: f64 = 14.0;
const NEVER_FAILS: &str = "a string takes any write";

pub type Point = (f64, f64);

pub fn units(pixels: f64) -> i32 {
    (pixels * UNITS_PER_PIXEL).round() as i32
}

fn font(size: f64, colour: RGBAColor) -> TextStyle<'static> {
    // Plotters divides by this, to go from a line's height to the size of its letters.
    (FAMILY, size * UNITS_PER_PIXEL * 1.24)
        .into_font()
        .color(&colour)
}

pub struct Sheet<'s> {
    area: DrawingArea<SVGBackend<'s>, Shift>,
    pub lettering: Lettering<'s>,
    /// Where the next thing goes.
    pub top: f64,
    /// The room that the names of rows get, however short.
    pub min_label_width: f64,
}

impl<'s> Sheet<'s> {
    pub fn new(svg: &'s mut String, lettering: Lettering<'s>) -> Self {
        // Its height is known only in the end.
        let size = (units(WIDTH).cast_unsigned(), 1 << 24);
        Self {
            area: SVGBackend::with_string(svg, size).into_drawing_area(),
            lettering,
            top: MARGIN,
            min_label_width: 0.0,
        }
    }

    pub fn heading(&mut self, title: &str, note: &str) {
        let max_width = WIDTH - 2.0 * MARGIN;
        let title = self
            .lettering
            .fit(title, max_width * TEXT_SIZE / TITLE_SIZE);
        self.write(
            &title,
            (MARGIN, self.top + 7.0),
            HPos::Left,
            font(TITLE_SIZE, INK),
        );
        self.top += LINE + 4.0;
        for line in self.lettering.wrap(note, max_width) {
            self.text(&line, (MARGIN, self.top + LINE / 2.0), HPos::Left, FAINT);
            self.top += LINE;
        }
        self.top += 6.0;
    }

    pub fn legend(&mut self, entries: impl IntoIterator<Item = (String, RGBAColor)>) {
        let mut left = MARGIN;
        for (name, colour) in entries {
            let name = self.lettering.fit(&name, MAX_LABEL_WIDTH);
            if left + LINE + width(&name) > WIDTH - MARGIN {
                (left, self.top) = (MARGIN, self.top + LINE + 2.0);
            }
            let corners = [(left, self.top + 2.0), (left + 11.0, self.top + 13.0)];
            self.draw(&Rectangle::new(corners.map(in_units), colour.filled()));
            self.text(&name, (left + LINE, self.top + LINE / 2.0), HPos::Left, INK);
            left += width(&name) + 2.0 * LINE;
        }
        self.top += LINE + 8.0;
    }

    pub fn text(&self, text: &str, at: Point, side: HPos, colour: RGBAColor) {
        self.write(text, at, side, font(TEXT_SIZE, colour));
    }

    fn write(&self, text: &str, at: Point, side: HPos, style: TextStyle<'_>) {
        let style = style.pos(Pos::new(side, VPos::Center));
        self.draw(&Text::new(self.lettering.spell(text), in_units(at), style));
    }

    fn draw<E>(&self, element: &E)
    where
        for<'e> &'e E: plotters::element::PointCollection<'e, (i32, i32)>,
        E: plotters::element::Drawable<SVGBackend<'s>>,
    {
        self.area.draw(element).expect(NEVER_FAILS);
    }

    /// A panel across the sheet, but for `spare` at the right. The next thing goes below it.
    pub fn panel(&mut self, x: Axis, y: Axis, height: f64, spare: f64) -> Panel<'s> {
        let panel = self.panel_within(MARGIN..WIDTH - MARGIN - spare, x, y, height);
        self.top = panel.bottom;
        panel
    }

    /// `height` is that of the plot alone, and `span` holds its labels too.
    pub fn panel_within(&self, span: Range<f64>, x: Axis, mut y: Axis, height: f64) -> Panel<'s> {
        for (_, label) in &mut y.ticks {
            *label = self.lettering.fit(label, MAX_LABEL_WIDTH);
        }
        let widest = y
            .ticks
            .iter()
            .map(|(_, it)| width(it))
            .fold(self.min_label_width, f64::max);
        let title_room = |axis: &Axis| {
            if axis.title.is_empty() {
                0.0
            } else {
                LINE + 3.0
            }
        };
        let (left, below) = (
            widest + 3.0 * TICK + title_room(&y),
            LINE + TICK + title_room(&x),
        );
        let size = in_units((span.end - span.start, height + below));
        let area = (self.area.clone()).shrink(in_units((span.start, self.top)), size);
        let mut chart = ChartBuilder::on(&area)
            .y_label_area_size(units(left))
            .x_label_area_size(units(below))
            .build_cartesian_2d(x.clone(), y.clone())
            .expect(NEVER_FAILS);
        let mut mesh = chart.configure_mesh();
        if !x.has_grid {
            mesh.disable_x_mesh();
        }
        if !y.has_grid {
            mesh.disable_y_mesh();
        }
        mesh.bold_line_style(GRID.stroke_width(2))
            .axis_style(FAINT.stroke_width(2))
            .label_style(font(TEXT_SIZE, INK))
            .set_all_tick_mark_size(units(TICK))
            .x_desc(&x.title)
            .y_desc(&y.title)
            .draw()
            .expect(NEVER_FAILS);
        Panel {
            plot: chart.plotting_area().clone(),
            bottom: self.top + height + below + MARGIN,
        }
    }

    pub fn rectangle(&self, corners: [Point; 2], colour: RGBAColor) {
        self.draw(&Rectangle::new(corners.map(in_units), colour.filled()));
    }

    pub fn polygon(&self, points: impl Iterator<Item = Point>, colour: RGBAColor) {
        self.draw(&Polygon::new(Vec::from_iter(points.map(in_units)), colour));
    }

    pub fn line(&self, points: impl Iterator<Item = Point>, colour: RGBAColor) {
        self.draw(&PathElement::new(
            Vec::from_iter(points.map(in_units)),
            colour.stroke_width(units(1.5).cast_unsigned()),
        ));
    }

    pub fn dot(&self, centre: Point, radius: f64, colour: RGBAColor) {
        self.draw(&Circle::new(
            in_units(centre),
            units(radius),
            colour.filled(),
        ));
    }
}

fn in_units((x, y): Point) -> (i32, i32) {
    (units(x), units(y))
}

pub struct Panel<'s> {
    plot: DrawingArea<SVGBackend<'s>, Cartesian2d<Axis, Axis>>,
    pub bottom: f64,
}

impl Panel<'_> {
    /// Where a value lies on the sheet.
    pub fn at(&self, x: f64, y: f64) -> Point {
        let (x, y) = self.plot.map_coordinate(&(x, y));
        (
            f64::from(x) / UNITS_PER_PIXEL,
            f64::from(y) / UNITS_PER_PIXEL,
        )
    }

    /// The corners of a box that is at least a pixel wide and high, so that nothing vanishes.
    pub fn corners(&self, x: Range<f64>, y: Range<f64>) -> [Point; 2] {
        let (one, other) = (self.at(x.start, y.start), self.at(x.end, y.end));
        let (top, bottom) = (one.1.min(other.1), one.1.max(other.1));
        [
            (one.0, top.min(bottom - 1.0)),
            (other.0.max(one.0 + 1.0), bottom),
        ]
    }
}
