//! Makes any text fit to be drawn, in the font that uvmprof carries.

use std::sync::LazyLock;

use ttf_parser::Face;

use crate::printable;

pub const FAMILY: &str = "DejaVu Sans";
pub const TEXT_SIZE: f64 = 11.0;

static FACE: LazyLock<Face<'static>> =
    LazyLock::new(|| Face::parse(dejavu::sans::regular(), 0).expect("the font is whole"));

pub fn is_carried(letter: char) -> bool {
    FACE.glyph_index(letter).is_some()
}

/// At [`TEXT_SIZE`]. A letter of another font is taken to be square.
pub fn width(text: &str) -> f64 {
    let advance = |letter| FACE.glyph_hor_advance(FACE.glyph_index(letter)?);
    let em = FACE.units_per_em();
    let units = text.chars().map(|it| f64::from(advance(it).unwrap_or(em)));
    units.sum::<f64>() * TEXT_SIZE / f64::from(em)
}

#[derive(Clone, Copy, Default)]
pub struct Lettering<'l> {
    /// Letters that no font has. They are spelled as numbers, not drawn as identical boxes.
    pub missing: &'l [char],
}

impl Lettering<'_> {
    pub fn spell(self, text: &str) -> String {
        let spell = |letter: char| match letter {
            // XML cannot hold the first two.
            _ if matches!(letter, '\u{fffe}' | '\u{ffff}') || self.missing.contains(&letter) => {
                letter.escape_unicode().to_string()
            }
            _ => letter.into(),
        };
        printable(text).chars().map(spell).collect()
    }

    /// Namespaces go first, then the middle: the end is what tells instances of a template apart.
    pub fn fit(self, text: &str, max_width: f64) -> String {
        let mut text = self.spell(text);
        while width(&text) > max_width
            && let Some((outer, inner)) = text.split_once("::")
            && !outer.contains(['<', '('])
        {
            text = format!("…{inner}");
        }
        if width(&text) <= max_width {
            return text;
        }
        let half = |letters: &mut dyn Iterator<Item = char>| {
            let mut left = (max_width - width("…")) / 2.0;
            Vec::from_iter(letters.take_while(|letter| {
                left -= width(letter.encode_utf8(&mut [0; 4]));
                left >= 0.0
            }))
        };
        let (head, tail) = (half(&mut text.chars()), half(&mut text.chars().rev()));
        head.iter().chain(&['…']).chain(tail.iter().rev()).collect()
    }

    pub fn wrap(self, text: &str, max_width: f64) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        for word in text
            .split_whitespace()
            .map(|word| self.fit(word, max_width))
        {
            match lines.last_mut() {
                Some(line) if width(&format!("{line} {word}")) <= max_width => {
                    *line += &format!(" {word}")
                }
                _ => lines.push(word),
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_loses_its_namespaces_and_then_its_middle() {
        let fit = |like| Lettering::default().fit("cub::detail::reduce<a::b, 256>", width(like));
        assert_eq!(fit("…reduce<a::b, 256> "), "…reduce<a::b, 256>");
        let short = fit("…reduce…256>");
        assert!(short.starts_with("…red") && short.ends_with("256>") && !short.contains("::"));
    }
}
