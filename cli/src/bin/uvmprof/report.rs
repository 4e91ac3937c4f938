use anyhow::Result;
use uvmprof_report::Report;

use crate::query::Query;

/// Show how GPUs share pages: coverage, the GPU × GPU matrix, sharing degrees and allocations
///
/// Examples:
///
///     uvmprof report app.uvmprof
///     uvmprof report app.uvmprof --kernel jacobi_kernel --page-size 64KiB
///     uvmprof report app.uvmprof --epochs 10-19 --format json
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Options {
    /// For people or for scripts
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    query: Query,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Options {
    pub fn run(self) -> Result<()> {
        self.query.answer(|view, out| {
            if let Some(damage) = view.trace.damage {
                eprintln!("warning: the trace is incomplete: {damage}");
            }
            match self.format {
                Format::Text => Report::new(view).write_text(out),
                Format::Json => Report::new(view).write_json(out),
            }
        })
    }
}
