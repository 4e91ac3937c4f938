//! The formats, and which suit a table or a figure.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use uvmprof_report::TableFormat;
use uvmprof_report::figure::Drawing;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Csv,
    Json,
    Markdown,
    Latex,
    Parquet,
    Svg,
    Png,
    Pdf,
    Perfetto,
    Libcachesim,
}

impl Format {
    /// The default comes first.
    pub const OF_TABLES: [Self; 5] = [
        Self::Csv,
        Self::Json,
        Self::Markdown,
        Self::Latex,
        Self::Parquet,
    ];
    pub const OF_FIGURES: [Self; 3] = [Self::Svg, Self::Png, Self::Pdf];

    pub const fn of_table(self) -> Option<TableFormat> {
        Some(match self {
            Self::Csv => TableFormat::Csv,
            Self::Json => TableFormat::Json,
            Self::Markdown => TableFormat::Markdown,
            Self::Latex => TableFormat::Latex,
            Self::Parquet => TableFormat::Parquet,
            Self::Svg | Self::Png | Self::Pdf | Self::Perfetto | Self::Libcachesim => return None,
        })
    }

    /// Without a file, the output goes to stdout.
    pub fn check_output(self, file: Option<&Path>) -> Result<()> {
        let is_binary = matches!(
            self,
            Self::Parquet | Self::Png | Self::Pdf | Self::Perfetto | Self::Libcachesim
        );
        ensure!(
            !(is_binary && file.is_none() && io::stdout().is_terminal()),
            "this format is binary, and is not written to a terminal; give -o FILE"
        );
        Ok(())
    }

    /// It must be one of [`Self::OF_FIGURES`].
    pub fn write_figure(self, drawing: &Drawing, out: &mut dyn Write) -> io::Result<()> {
        let missing = String::from_iter(match self {
            Self::Png => drawing.write_png(out)?,
            Self::Pdf => drawing.write_pdf(out)?,
            _ => return out.write_all(drawing.svg().as_bytes()),
        });
        if !missing.is_empty() {
            eprintln!(
                "warning: no font here has the letters {missing:?}, so they are spelled as numbers; install one, such as Noto, or export SVG"
            );
        }
        Ok(())
    }
}
