//! One GPU's touches of managed pages, in the `oracleGeneral` format of the cache simulator libCacheSim.

use std::collections::HashMap;
use std::io::{self, Write};

use uvmprof_analysis::{Via, View};
use uvmprof_trace::{Agent, GpuId, Memory, PageSet};

/// A request for each page of each epoch and copy, in the order of submission and then of address.
pub fn write_libcachesim(view: &View<'_>, gpu: GpuId, out: &mut impl Write) -> io::Result<()> {
    let is_managed = |id| view.trace.allocations[&id].memory == Memory::Managed;
    let own = view
        .runs_by_activity(&[Via::Kernel, Via::Copy])
        .filter(|(it, _)| it.agent == Agent::Gpu(gpu));
    let steps = Vec::from_iter(own.map(|(_, kinds)| {
        let mut pages = PageSet::default();
        kinds
            .into_iter()
            .flatten()
            .filter(|it| it.allocation.is_some_and(is_managed))
            .for_each(|it| pages.insert_run(it.pages));
        Vec::from_iter(pages.runs().map(|it| it.start().0..it.end().0 + 1))
    }));
    let requests = || {
        steps
            .iter()
            .enumerate()
            .flat_map(|(step, runs)| runs.iter().cloned().flatten().map(move |page| (step, page)))
    };
    // Requests are numbered from 1.
    let (mut number, mut later) = (requests().count() as i64, HashMap::new());
    let mut next = Vec::from_iter(requests().rev().map(|(_, page)| {
        number -= 1;
        later.insert(page, number + 1).unwrap_or(-1)
    }));
    let bytes = view.filter.page_size.bytes() as u32;
    requests().try_for_each(|(step, page)| {
        out.write_all(&(step as u32).to_le_bytes())?;
        out.write_all(&page.to_le_bytes())?;
        out.write_all(&bytes.to_le_bytes())?;
        out.write_all(&next.pop().unwrap_or(-1).to_le_bytes())
    })
}
