//! Writes a table row by row, so that its size does not matter.

mod latex;
pub(crate) mod markdown;
mod parquet;
pub(crate) mod rows;

use std::io::{self, Write};

use serde_json::Value;

use self::rows::Rows;
use crate::printable;

const SIGNIFICANT_DIGITS: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableFormat {
    Csv,
    Json,
    Markdown,
    Latex,
    Parquet,
}

impl Rows<'_> {
    pub fn write(self, format: TableFormat, out: &mut dyn Write) -> io::Result<()> {
        match format {
            TableFormat::Csv => self.write_csv(out),
            TableFormat::Json => self.write_json(out),
            TableFormat::Markdown => markdown::write(self, out),
            TableFormat::Latex => latex::write(self, out),
            TableFormat::Parquet => parquet::write(self, out),
        }
    }

    /// An array of objects, for a key of a larger document.
    pub(crate) fn into_json(self) -> Value {
        let names = || self.columns.iter().map(|(name, _)| *name);
        Value::from_iter(self.rows.map(|row| Value::from_iter(names().zip(row))))
    }

    fn write_csv(self, out: &mut dyn Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(self.columns.iter().map(|(name, _)| name))
            .map_err(io_error)?;
        for row in self.rows {
            csv.write_record(row.into_iter().map(csv_field))
                .map_err(io_error)?;
        }
        csv.flush()
    }

    /// An array with an object on each line.
    fn write_json(self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(b"[")?;
        for (index, row) in self.rows.enumerate() {
            let object = Value::from_iter(self.columns.iter().map(|(name, _)| *name).zip(row));
            let object = crate::json::for_terminal(&object.to_string());
            write!(out, "{}\n{object}", if index == 0 { "" } else { "," })?;
        }
        out.write_all(b"\n]\n")
    }
}

fn csv_field(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        // A spreadsheet would run it as a formula.
        Value::String(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => {
            format!("'{}", printable(&text))
        }
        Value::String(text) => printable(&text),
        other => other.to_string(),
    }
}

/// A cell of a table that people read: on one line, and with no more decimals than they need.
fn typeset(value: &Value, escape: fn(&str) -> String) -> String {
    match (value, value.as_f64()) {
        (Value::Null, _) => String::new(),
        (Value::String(text), _) => escape(&printable(text)),
        (_, Some(real)) if value.is_f64() && real != 0.0 => {
            let decimals = (SIGNIFICANT_DIGITS - 1.0 - real.abs().log10().floor()).max(1.0);
            let digits = format!("{real:.*}", decimals as usize);
            let digits = digits.trim_end_matches('0');
            format!("{digits}{}", if digits.ends_with('.') { "0" } else { "" })
        }
        _ => value.to_string(),
    }
}

/// Keeps the error's kind, by which callers know a broken pipe.
fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

#[cfg(test)]
mod tests {
    use super::rows::rows;
    use super::*;

    #[test]
    fn people_get_four_digits_or_one_decimal() {
        let reals = [70.7, 0.001_234_56, -12.3456, 1_234_567.89, f64::NAN];
        let mut text = Vec::new();
        let table = rows!(for real in reals.into_iter() => { "x": real, });
        table.write(TableFormat::Markdown, &mut text).unwrap();
        assert_eq!(
            String::from_utf8(text).unwrap(),
            "| x |\n|--:|\n| 70.7 |\n| 0.001235 |\n| -12.35 |\n| 1234567.9 |\n|  |\n"
        );
    }
}
