//! Turns answers into documents (text, Markdown and HTML), JSON, tables and figures.
//!
//! ```
//! use uvmprof_analysis::{Filter, View};
//! use uvmprof_report::Report;
//! use uvmprof_trace::Builder;
//!
//! let trace = Builder::new(2).build();
//! let view = View::new(&trace, Filter::default())?;
//! let mut text = Vec::new();
//! Report::new(&view).write_text(&mut text)?;
//! assert!(String::from_utf8(text)?.contains("Coverage"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod answers;
mod caveats;
mod compare;
mod detail;
mod document;
mod export;
pub mod figure;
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
mod statistics;
mod story;
mod tables;
mod words;

use std::cell::OnceCell;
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
pub use simulation::Simulation;
pub use tables::Table;
pub use words::counted;

pub struct Report<'v> {
    view: &'v View<'v>,
    coverage: Coverage,
    sharing: Sharing,
    /// One page's story needs none of them.
    answers: OnceCell<Answers<'v>>,
}

impl<'v> Report<'v> {
    pub fn new(view: &'v View<'v>) -> Self {
        let (coverage, sharing) = rayon::join(|| Coverage::of(view), || Sharing::of(view));
        Self {
            view,
            coverage,
            sharing,
            answers: OnceCell::new(),
        }
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        self.document(Figures::Without).write_text(out)
    }

    pub fn write_markdown(&self, out: &mut impl Write) -> io::Result<()> {
        self.document(Figures::Without).write_markdown(out)
    }

    fn answers(&self) -> &Answers<'v> {
        (self.answers).get_or_init(|| Answers::of(self.view, &self.sharing))
    }
}
