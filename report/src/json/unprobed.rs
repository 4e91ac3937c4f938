//! Kernels without probes.

use super::json_types;
use crate::Report;

json_types! {
    pub(crate) struct LibraryCall {
        function: String,
        launches: u64,
        pages_read: u64,
        pages_written: u64,
    }

    pub(crate) struct Bound {
        kernel: String,
        gpu: u32,
        launches: u64,
        at_least: Option<u64>,
        at_most: Option<u64>,
        allocations: Option<Vec<u64>>,
        follows_pointers: bool,
    }
}

impl LibraryCall {
    pub fn all(report: &Report<'_>) -> Vec<Self> {
        Vec::from_iter(report.library_functions().iter().map(|it| Self {
            function: it.function.into(),
            launches: it.launches,
            pages_read: it.reads.len(),
            pages_written: it.writes.len(),
        }))
    }
}

impl Bound {
    pub fn all(report: &Report<'_>) -> Vec<Self> {
        Vec::from_iter(report.bounds().iter().map(|it| {
            Self {
                kernel: report.view.kernel_names[&it.kernel].full.clone(),
                gpu: it.gpu.0,
                launches: it.launches,
                at_least: it.at_least.as_ref().map(|it| it.len()),
                at_most: (it.allocations.is_some() && !it.follows_pointers())
                    .then(|| it.at_most.len()),
                allocations: it
                    .allocations
                    .as_ref()
                    .map(|ids| ids.iter().map(|id| id.0).collect()),
                follows_pointers: it.follows_pointers(),
            }
        }))
    }
}
