//! The section on pages that hold several allocations.

use uvmprof_analysis::PackedPage;
use uvmprof_trace::{Memory, PageSize};

use crate::Report;
use crate::document::{IN_JSON, Section};
use crate::tables::hex;

const MAX_PAGES: usize = 10;
const REMEDY: &str = "A page moves as one, whichever of its allocations is touched. To part them, give \
    each 2 MiB, or use cudaMalloc for what one GPU keeps to itself.";

impl Report<'_> {
    pub(super) fn packed_section(&self) -> Option<Section> {
        let mut pages = self.packed_pages();
        let is_managed = |page: &PackedPage| {
            self.view.trace.allocations[&page.tenants[0]].memory == Memory::Managed
        };
        // Device memory that one GPU uses is none the worse for it.
        pages.retain(|it| {
            is_managed(it) || it.gpus().len() > 1 || self.view.filter.allocation.is_some()
        });
        let lines = pages.iter().take(MAX_PAGES).map(|page| {
            (
                hex(PageSize::KiB4.address_of(page.page)),
                self.describe_users(page),
            )
        });
        let is_contended =
            |it: &&PackedPage| is_managed(it) && it.gpus().len() > 1 && it.users().len() > 1;
        (!pages.is_empty()).then(|| {
            Section::new("Pages of 4 KiB with several allocations")
                .source("over the whole run")
                .fields(lines)
                .omitted(pages.len(), MAX_PAGES, IN_JSON)
                .note_if(pages.iter().any(is_contended), REMEDY)
        })
    }
}
