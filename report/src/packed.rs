//! Pages that hold several allocations, and who touched which.

use std::cmp::Reverse;

use uvmprof_analysis::PackedPage;
use uvmprof_trace::{AllocationId, GpuId};

use crate::Report;
use crate::words::{allocation_names, ordinal_ranges};

fn gpu_names<'g>(gpus: impl IntoIterator<Item = &'g GpuId>) -> String {
    format!(
        "gpu{}",
        ordinal_ranges(&Vec::from_iter(gpus.into_iter().map(|it| it.0)))
    )
}

impl Report<'_> {
    /// Those of selected allocations that kernels touched, the most shared first.
    pub(crate) fn packed_pages(&self) -> Vec<&PackedPage> {
        let mut pages = Vec::from_iter(self.view.packed_pages().all.iter().filter(|page| {
            !page.gpus().is_empty() && page.tenants.iter().any(|id| self.view.has_allocation(*id))
        }));
        pages.sort_by_cached_key(|page| Reverse(page.gpus().len()));
        pages
    }

    pub(crate) fn describe_users(&self, page: &PackedPage) -> String {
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
}
