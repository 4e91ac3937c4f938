//! Turns answers into documents (text, Markdown and HTML), JSON, tables and figures.
//!
//! ```
//! use uvmprof_analysis::{Filter, View};
//! use uvmprof_report::{Contents, Report};
//! use uvmprof_trace::Builder;
//!
//! let trace = Builder::new(2).build();
//! let view = View::new(&trace, Filter::default())?;
//! let mut text = Vec::new();
//! Report::new(&view, "app.uvmprof").write_text(&Contents::Summary, &mut text)?;
//! assert!(String::from_utf8(text)?.contains("Coverage"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod answers;
mod caveats;
mod command;
mod compare;
mod detail;
mod document;
mod export;
pub mod figure;
mod findings;
mod html;
mod json;
mod launch_sites;
mod libcachesim;
mod modelled;
mod packed;
mod perfetto;
mod ranges;
mod sections;
mod simulation;
mod sites;
mod statistics;
mod story;
mod tables;
mod words;

use std::io::{self, Write};

use uvmprof_analysis::{Coverage, Sharing, View};

use self::answers::Answers;
use self::sections::Figures;

pub use caveats::blind_spots;
pub use compare::ComparisonReport;
pub use document::printable;
pub use export::TableFormat;
pub use export::rows::Rows;
pub use libcachesim::write_libcachesim;
pub use perfetto::write_perfetto;
pub use sections::{Contents, Topic};
pub use simulation::Simulation;
pub use tables::Table;
pub use words::counted;

pub struct Report<'v> {
    view: &'v View<'v>,
    coverage: Coverage,
    sharing: Sharing,
    /// It gives this report again, in a shell.
    command: String,
    answers: Answers<'v>,
}

impl<'v> Report<'v> {
    /// The commands that it suggests name `trace_path`, or a job's own traces.
    pub fn new(view: &'v View<'v>, trace_path: &str) -> Self {
        let (coverage, sharing) = rayon::join(|| Coverage::of(view), || Sharing::of(view));
        Self {
            view,
            coverage,
            sharing,
            command: command::report(view, trace_path),
            answers: Answers::default(),
        }
    }

    pub fn write_text(&self, contents: &Contents, out: &mut impl Write) -> io::Result<()> {
        self.document(contents, Figures::Without).write_text(out)
    }

    pub fn write_markdown(&self, contents: &Contents, out: &mut impl Write) -> io::Result<()> {
        self.document(contents, Figures::Without)
            .write_markdown(out)
    }
}
