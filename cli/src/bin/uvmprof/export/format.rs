//! The formats, and which suit a table or a figure.

use clap::ValueEnum;
use uvmprof_report::TableFormat;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Csv,
    Json,
    Markdown,
    Latex,
    Parquet,
    Svg,
    Png,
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
    pub const OF_FIGURES: [Self; 2] = [Self::Svg, Self::Png];

    pub const fn of_table(self) -> Option<TableFormat> {
        Some(match self {
            Self::Csv => TableFormat::Csv,
            Self::Json => TableFormat::Json,
            Self::Markdown => TableFormat::Markdown,
            Self::Latex => TableFormat::Latex,
            Self::Parquet => TableFormat::Parquet,
            Self::Svg | Self::Png | Self::Perfetto | Self::Libcachesim => return None,
        })
    }

    pub const fn is_binary(self) -> bool {
        matches!(
            self,
            Self::Parquet | Self::Png | Self::Perfetto | Self::Libcachesim
        )
    }
}
