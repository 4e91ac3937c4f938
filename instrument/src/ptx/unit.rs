//! What the passes work on.

use std::collections::HashMap;

use uvmprof_ptx::{Module, Rewrite};
use uvmprof_runtime_device::Manifest;

use super::reach::Reach;
use super::trace_values::Tracer;

#[derive(Default)]
pub struct Options {
    /// How many registers each function takes without probes. A kernel that is not here gets no limit.
    pub registers: HashMap<String, u32>,
    /// Whether functions are compiled apart from their callers.
    pub relocatable: bool,
    /// Whether to add the probes for counts and time slices.
    pub detail: bool,
    /// Whether ptxas refuses the code. A twin would have it give each of its errors twice.
    pub is_refused: bool,
    /// If the LLVM pass has put probes in: the PTX without them, from which twins are made.
    pub plain: Option<String>,
}

/// One PTX module on its way through the passes. They all read the original, and add edits.
pub struct Unit<'m, 's> {
    pub module: &'m Module<'m>,
    /// What [`Options::plain`] holds.
    pub plain: Option<&'m Module<'m>>,
    pub tracer: Tracer<'m>,
    pub options: &'m Options,
    /// The 90 of `.target sm_90a`.
    pub sm: u32,
    pub reach: Reach,
    /// Where the recorder's declaration ends, if the LLVM pass has made one.
    pub recorder_end: Option<usize>,
    pub rewrite: Rewrite<'s>,
    /// Each function's manifest for its own instructions, without its callees'.
    pub own_manifests: HashMap<&'m str, Manifest>,
    /// Each kernel that can make accesses which no probe sees, and those accesses in words.
    pub unprobed: Vec<(String, Vec<String>)>,
    pub may_lose_occupancy: Vec<String>,
}

impl Unit<'_, '_> {
    pub fn is_detailed(&self) -> bool {
        self.options.detail && self.sm >= 70 && self.recorder_end.is_none()
    }

    pub fn declare(&mut self, declarations: &str) {
        (self.rewrite).insert(self.module.header_end(), format!(" {declarations}"));
    }
}
