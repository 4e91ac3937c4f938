//! A figure that is ready to be written as SVG, PNG or PDF.

use std::collections::BTreeSet;
use std::io::{self, Write};

use plotters::style::RGBColor;
use resvg::{tiny_skia, usvg};

use super::lettering::{FAMILY, Lettering, is_carried};
use super::palette::SERIES;
use super::sheet::{Sheet, WIDTH, units};

pub struct Drawing {
    title: String,
    /// Where its numbers are from.
    note: String,
    paint: Box<dyn Fn(&mut Sheet<'_>)>,
}

impl Drawing {
    pub(super) fn new(title: &str, note: &str, paint: impl Fn(&mut Sheet<'_>) + 'static) -> Self {
        Self {
            title: title.into(),
            note: note.into(),
            paint: Box::new(paint),
        }
    }

    /// Black on white.
    pub fn svg(&self) -> String {
        self.document(Lettering::default())
    }

    /// For an HTML page. It has no background and no ids, and takes the page's `color` and `--series-N`.
    pub fn inline_svg(&self) -> String {
        let (mut body, size) = self.body(Lettering::default());
        // No text can match, since its quotes are escaped.
        body = body.replace(r##""#000000""##, r#""currentColor""#);
        for (index, RGBColor(red, green, blue)) in SERIES.into_iter().enumerate() {
            let colour = format!("#{red:02X}{green:02X}{blue:02X}");
            let themed = format!(r#"style="fill:var(--series-{index},{colour})""#);
            body = body.replace(&format!(r#"fill="{colour}""#), &themed);
        }
        format!("<svg {size} style=\"max-width:100%;height:auto\">\n{body}")
    }

    /// Returns the letters that no font on this machine has, and that it spelled as numbers.
    pub fn write_png(&self, out: &mut dyn Write) -> io::Result<Vec<char>> {
        let (tree, missing) = self.typeset()?;
        let zoom = units(1.0) as f32;
        let size = tree.size().to_int_size().scale_by(zoom);
        let image = size.and_then(|size| tiny_skia::Pixmap::new(size.width(), size.height()));
        let mut image = image.ok_or_else(|| io::Error::other("the figure is too large"))?;
        let transform = tiny_skia::Transform::from_scale(zoom, zoom);
        resvg::render(&tree, transform, &mut image.as_mut());
        out.write_all(&image.encode_png()?)?;
        Ok(missing)
    }

    /// With its fonts inside, and as wide as two columns of a paper. It returns what a PNG does.
    pub fn write_pdf(&self, out: &mut dyn Write) -> io::Result<Vec<char>> {
        let ((tree, missing), page) = (self.typeset()?, svg2pdf::PageOptions { dpi: 100.0 });
        let pdf = svg2pdf::to_pdf(&tree, svg2pdf::ConversionOptions::default(), page);
        out.write_all(&pdf.map_err(|error| io::Error::other(error.to_string()))?)?;
        Ok(missing)
    }

    fn typeset(&self) -> io::Result<(usvg::Tree, Vec<char>)> {
        let mut options = usvg::Options::default();
        let fonts = options.fontdb_mut();
        fonts.load_font_data(dejavu::sans::regular().into());
        let foreign = self.svg();
        let foreign = foreign
            .chars()
            .filter(|it| !it.is_ascii() && !is_carried(*it));
        let mut missing = Vec::from_iter(BTreeSet::from_iter(foreign));
        if !missing.is_empty() {
            fonts.load_system_fonts();
            for face in fonts.faces() {
                fonts.with_face_data(face.id, |data, index| {
                    if let Ok(face) = ttf_parser::Face::parse(data, index) {
                        missing.retain(|letter| face.glyph_index(*letter).is_none());
                    }
                });
            }
        }
        let svg = self.document(Lettering { missing: &missing });
        let tree = usvg::Tree::from_str(&svg, &options).map_err(io::Error::other)?;
        Ok((tree, missing))
    }

    fn document(&self, lettering: Lettering<'_>) -> String {
        let (body, size) = self.body(lettering);
        let paper = r#"<rect width="100%" height="100%" fill="white"/>"#;
        format!("<svg xmlns=\"http://www.w3.org/2000/svg\" {size}>\n{paper}\n{body}")
    }

    /// All after the opening tag, and that tag's attributes.
    fn body(&self, lettering: Lettering<'_>) -> (String, String) {
        let mut svg = String::new();
        let mut sheet = Sheet::new(&mut svg, lettering);
        sheet.heading(&self.title, &self.note);
        (self.paint)(&mut sheet);
        let height = sheet.top.ceil();
        drop(sheet);
        let (_, body) = svg.split_once('\n').unwrap_or_default();
        let body = body.replace(&format!(r#" font-family="{FAMILY}""#), "");
        let (across, down) = (units(WIDTH), units(height));
        let size = format!(
            r#"width="{WIDTH}" height="{height}" viewBox="0 0 {across} {down}" font-family="{FAMILY}, Verdana, sans-serif""#
        );
        (body.replace(r#" opacity="1""#, ""), size)
    }
}
