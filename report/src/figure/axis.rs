//! Axes whose ticks are round numbers of their unit.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Nanoseconds,
    Bytes,
    BytesPerSecond,
    Count,
    Percent,
}

impl Unit {
    /// The largest multiple of the unit that is no more than `value`, and its name.
    fn multiple(self, value: f64) -> (f64, &'static str) {
        let (step, names): (f64, &[_]) = match self {
            Self::Nanoseconds => (1e3, &[" ns", " µs", " ms", " s"]),
            Self::Bytes => (1024.0, &[" B", " KiB", " MiB", " GiB", " TiB", " PiB"]),
            Self::BytesPerSecond => (1e3, &[" B/s", " kB/s", " MB/s", " GB/s", " TB/s"]),
            Self::Count => (1e3, &["", "k", "M", "G", "T"]),
            Self::Percent => (1.0, &["%"]),
        };
        let multiples = (0..)
            .map(|power| step.powi(power))
            .zip(names.iter().copied());
        (multiples.take_while(|(size, _)| *size <= value).last()).unwrap_or((1.0, names[0]))
    }

    /// To three digits.
    pub(super) fn show(self, value: f64) -> String {
        let multiple = self.multiple(value);
        let whole_digits = (value / multiple.0).max(1.0).log10() as usize + 1;
        in_multiples(value, multiple, 3_usize.saturating_sub(whole_digits))
    }
}

fn in_multiples(value: f64, (size, name): (f64, &str), decimals: usize) -> String {
    let digits = format!("{:.decimals$}", value / size);
    match digits.trim_end_matches('0').trim_end_matches('.') {
        _ if value == 0.0 => "0".into(),
        trimmed if decimals > 0 => format!("{trimmed}{name}"),
        _ => digits + name,
    }
}

#[derive(Clone)]
pub struct Axis {
    pub range: Range<f64>,
    is_log: bool,
    pub ticks: Vec<(f64, String)>,
    pub has_grid: bool,
    pub title: String,
}

impl Axis {
    pub fn linear(unit: Unit, range: Range<f64>, most_ticks: usize) -> Self {
        let range = range.start..range.end.max(range.start * (1.0 + 1e-9) + 1.0);
        let (size, name) = unit.multiple(range.end / 2.0);
        let scaled = RangedCoordf64::from(range.start / size..range.end / size);
        let values = scaled.key_points(most_ticks).into_iter();
        let whole =
            values.filter(|it| (it * size - (it * size).round()).abs() < 1e-3 || size > 1.0);
        let ticks = whole.map(|it| (it * size, in_multiples(it * size, (size, name), 9)));
        Self::new(range, false, ticks.collect())
    }

    /// It has room around the values, and at least two ticks.
    pub fn log(unit: Unit, values: impl Iterator<Item = f64>, most_ticks: usize) -> Self {
        let (low, high) = values.fold((f64::MAX, 1.0), |(low, high), it| {
            (it.max(1.0).min(low), it.max(high))
        });
        let (low, span) = (low.min(high), high / low.min(high));
        let margin = span.powf(0.06).max((5.0 / span).sqrt());
        let range = low / margin..high * margin;
        let (base, fine): (f64, &[f64]) = match unit {
            Unit::Bytes => (4.0, &[1.0, 2.0]),
            _ => (10.0, &[1.0, 2.0, 5.0]),
        };
        let round = |steps: &[f64]| {
            let powers = (0..40).map(|power| base.powi(power));
            let values = powers.flat_map(|power| steps.iter().map(move |step| step * power));
            Vec::from_iter(values.filter(|value| range.contains(value)))
        };
        let (fine, coarse) = (round(fine), round(&[1.0]));
        let is_roomy = fine.len() <= most_ticks || coarse.len() < 2;
        let values = if is_roomy { fine } else { coarse };
        let stride = values.len().div_ceil(most_ticks).max(1);
        let ticks = values
            .into_iter()
            .step_by(stride)
            .map(|it| (it, unit.show(it)));
        Self::new(range, true, ticks.collect())
    }

    pub fn named(range: Range<f64>, ticks: Vec<(f64, String)>) -> Self {
        Self {
            has_grid: false,
            ..Self::new(range, false, ticks)
        }
    }

    /// Row n reaches from n to n + 1, downwards.
    pub fn rows(names: impl Iterator<Item = String>) -> Self {
        let ticks = Vec::from_iter(names.enumerate().map(|(row, it)| (row as f64 + 0.5, it)));
        Self::named(ticks.len().max(1) as f64..0.0, ticks)
    }

    pub fn titled(mut self, title: impl Into<String>) -> Self {
        self.title = title.into();
        self
    }

    fn new(range: Range<f64>, is_log: bool, ticks: Vec<(f64, String)>) -> Self {
        Self {
            range,
            is_log,
            ticks,
            has_grid: true,
            title: String::new(),
        }
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        let place = |value: f64| if self.is_log { value.ln() } else { value };
        let (start, end) = (place(self.range.start), place(self.range.end));
        let part = ((place(*value) - start) / (end - start)).clamp(0.0, 1.0);
        limit.0 + (part * f64::from(limit.1 - limit.0)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let ticks = self.ticks.iter().map(|(value, _)| *value);
        ticks
            .filter(|_| !hint.weight().allow_light_points())
            .collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        let tick = self.ticks.iter().find(|(at, _)| at == value);
        tick.map(|(_, label)| label.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis) -> String {
        Vec::from_iter(axis.ticks.into_iter().map(|(_, label)| label)).join(", ")
    }

    #[test]
    fn ticks_are_round_and_differ() {
        let linear = |unit, range| labels(Axis::linear(unit, range, 4));
        assert_eq!(linear(Unit::Count, 0.0..0.0), "0, 1");
        assert_eq!(linear(Unit::Bytes, 0.0..5e6), "0, 2 MiB, 4 MiB");
        assert_eq!(
            linear(Unit::Nanoseconds, 5_000_050.0..5_000_350.0),
            "5.0001 ms, 5.0002 ms, 5.0003 ms"
        );
        let log = |unit, values: [f64; 2]| labels(Axis::log(unit, values.into_iter(), 4));
        assert_eq!(log(Unit::Nanoseconds, [3e3, 3e3]), "2 µs, 5 µs");
        assert_eq!(
            log(Unit::Bytes, [4096.0, 262_144.0]),
            "4 KiB, 16 KiB, 64 KiB, 256 KiB"
        );
    }
}
