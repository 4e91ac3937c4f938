//! The formats, and which suit a table or a figure.

use std::io::{self, Write};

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

    pub const fn is_binary(self) -> bool {
        matches!(
            self,
            Self::Parquet | Self::Png | Self::Pdf | Self::Perfetto | Self::Libcachesim
        )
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
