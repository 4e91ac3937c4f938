//! Pages that hold several allocations, and who touched which.

use std::cmp::Reverse;

use serde_json::{Value, json};
use uvmprof_analysis::PackedPage;
use uvmprof_trace::{AllocationId, GpuId, Memory, PageSize};

use crate::Report;
use crate::tables::hex;
use crate::text::layout::paragraph;
use crate::text::sharing::ordinal_ranges;
use crate::words::allocation_names;

const MAX_IN_TEXT: usize = 10;
const REMEDY: &str = "A page moves as one, whichever of its allocations is touched. To part them, give \
    each 2 MiB, or use cudaMalloc for what one GPU keeps to itself.";

fn gpu_names<'g>(gpus: impl IntoIterator<Item = &'g GpuId>) -> String {
    format!(
        "gpu{}",
        ordinal_ranges(&Vec::from_iter(gpus.into_iter().map(|it| it.0)))
    )
}

impl Report<'_> {
    /// Those of selected allocations that kernels touched, the most shared first.
    fn packed_pages(&self) -> Vec<&PackedPage> {
        let mut pages = Vec::from_iter(self.view.packed_pages().all.iter().filter(|page| {
            !page.gpus().is_empty() && page.tenants.iter().any(|id| self.view.has_allocation(*id))
        }));
        pages.sort_by_cached_key(|page| Reverse(page.gpus().len()));
        pages
    }

    pub(crate) fn packed_section(&self) -> Option<String> {
        let mut pages = self.packed_pages();
        let is_managed = |page: &PackedPage| {
            self.view.trace.allocations[&page.tenants[0]].memory == Memory::Managed
        };
        // Device memory that one GPU uses is none the worse for it.
        pages.retain(|it| {
            is_managed(it) || it.gpus().len() > 1 || self.view.filter.allocation.is_some()
        });
        let lines = pages.iter().take(MAX_IN_TEXT).map(|page| {
            let address = hex(PageSize::KiB4.address_of(page.page));
            paragraph(&format!("  {address}  "), &self.account_of(page))
        });
        let mut text = String::from_iter(lines);
        if let more @ 1.. = pages.len().saturating_sub(MAX_IN_TEXT) {
            text += &format!("  … and {more} more; --format json has them all.\n");
        }
        if pages
            .iter()
            .any(|it| is_managed(it) && it.gpus().len() > 1 && it.users().len() > 1)
        {
            text += &paragraph("  ", REMEDY);
        }
        (!pages.is_empty()).then(|| {
            "Pages of 4 KiB with several allocations (over the whole run)\n".to_owned() + &text
        })
    }

    fn account_of(&self, page: &PackedPage) -> String {
        let names = |ids: &[AllocationId]| allocation_names(self.view.trace, ids);
        let tenants = |is_wanted: &dyn Fn(&AllocationId) -> bool| {
            let ids = Vec::from_iter(page.tenants.iter().copied().filter(is_wanted));
            (!ids.is_empty()).then(|| names(&ids))
        };
        let mut by_gpus = std::collections::BTreeMap::<_, Vec<_>>::new();
        (page.told.iter()).for_each(|(id, gpus)| by_gpus.entry(gpus).or_default().push(*id));
        let mut sentences = Vec::from_iter(
            (by_gpus.iter())
                .map(|(gpus, ids)| format!("Used by {}: {}.", gpu_names(*gpus), names(ids))),
        );
        if page.untold.is_empty() {
            let others = tenants(&|id| page.by_others.contains(id) && !page.told.contains_key(id));
            sentences.extend(others.map(|it| format!("At most by the CPU or copies: {it}.")));
        } else {
            sentences.push(format!(
                "Used by {}: one or more of {}; --detail tells which.",
                gpu_names(&page.untold),
                names(&page.users()),
            ));
        }
        sentences
            .extend(tenants(&|id| !page.is_touched(*id)).map(|it| format!("Not touched: {it}.")));
        sentences.join(" ")
    }

    pub(crate) fn packed_json(&self) -> Value {
        let ids = |ids: &[AllocationId]| Value::from_iter(ids.iter().map(|id| id.0));
        Value::from_iter(self.packed_pages().into_iter().map(|page| {
            json!({
                "address": hex(PageSize::KiB4.address_of(page.page)),
                "allocations": ids(&page.tenants),
                "users": ids(&page.users()),
                "gpus": Value::from_iter(page.gpus().iter().map(|it| it.0)),
                "told": page.untold.is_empty(),
                "account": self.account_of(page),
            })
        }))
    }
}
