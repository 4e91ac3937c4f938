//! The report for scripts. Keys may be added; none may change or go.

use std::io::{self, Write};

use serde_json::{Value, json};
use uvmprof_analysis::{AllocationSharing, KernelUse, variable_name};
use uvmprof_trace::{EventKind, Probes};

use crate::Report;
use crate::caveats::{blind_spots, partly_measured, unprobed, why_off};
use crate::tables::hex;
use crate::words::CHANNELS;

pub(crate) const VERSION: u32 = 1;

impl Report<'_> {
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{:#}", self.json())
    }

    pub(crate) fn json(&self) -> Value {
        let (trace, coverage, sharing) = (self.view.trace, &self.coverage, &self.sharing);
        let gpus = trace.gpus.values().map(|gpu| {
            let uuid = format!("GPU-{}", uuid::Uuid::from_bytes(gpu.uuid));
            json!({ "ordinal": gpu.id.0, "uuid": uuid, "name": gpu.name })
        });
        let has_accesses = trace.has(EventKind::KernelAccesses);
        let channels = CHANNELS.map(|(channel, key, _)| {
            let (why, partial) = (
                why_off(self.view, channel),
                self.view.completeness(channel).is_partial(),
            );
            (
                key,
                json!({ "recorded": why.is_none(), "partial": partial, "why_not": why }),
            )
        });
        let degrees = (1..).zip(&sharing.degrees).map(|(gpus, degree)| {
            json!({ "gpus": gpus, "read_only": degree.read_only, "written": degree.written })
        });
        let mut report = json!({
            "version": VERSION,
            "command": trace.process.command,
            "virtual": trace.process.virtual_gpus,
            "imported_from": trace.imported_from,
            "settings": Value::from_iter(trace.process.settings.iter().cloned()),
            "gpus": Value::from_iter(gpus),
            "page_bytes": self.view.filter.page_size.bytes(),
            "coverage": {
                "not_seen": blind_spots(self.view, coverage),
                "partly_measured": partly_measured(self.view),
                "truncated": trace.damage.is_some(),
                "launches": coverage.launches,
                "skipped_launches": self.view.skipped_launches().count(),
                "epochs": coverage.epochs,
                "copies": coverage.copies,
                "lost_epochs": coverage.lost_epochs,
                "overlapped_epochs": coverage.overlapped_epochs,
                "merged_epochs": coverage.merged_epochs,
                "merged_launches": coverage.merged_launches,
                "stray_pages": coverage.stray_pages,
                "unknown_pages": sharing.unknown_pages,
                "packed_pages": sharing.packed_pages,
                "channels": Value::from_iter(channels),
            },
            "sharing": {
                "gpus": Value::from_iter(sharing.gpus.iter().map(|gpu| gpu.0)),
                "matrix": has_accesses.then_some(&sharing.matrix),
                "degrees": has_accesses.then(|| Value::from_iter(degrees)),
            },
            "allocations": Value::from_iter(sharing.allocations.iter().map(|row| self.allocation_json(row))),
            "packed": self.packed_json(),
            "launch_sites": self.script_json(),
            "statistics": self.statistics_json(),
            "ranges": self.ranges_json(),
            "utilisation": self.utilisation_json(),
            "memory": self.memory_json(),
            "detail": self.detail_json(),
            "kernels": Value::from_iter(coverage.kernels.iter().map(|kernel| self.kernel_json(kernel))),
        });
        self.add_modelled_json(&mut report);
        report
    }

    fn allocation_json(&self, row: &AllocationSharing) -> Value {
        let allocation = &self.view.trace.allocations[&row.id];
        let site = &self.view.trace.sites[&allocation.site];
        let mut places = site.frames.iter().map(ToString::to_string);
        let has_accesses = self.view.trace.has(EventKind::KernelAccesses);
        json!({
            "allocation": row.id.0,
            "name": variable_name(site),
            "site": places.next(),
            "callers": Value::from_iter(places),
            "memory": allocation.memory.name(),
            "address": hex(allocation.address),
            "bytes": allocation.bytes,
            "pages": row.pages,
            "touched": has_accesses.then_some(row.touched),
            "touched_by_gpu": has_accesses.then_some(&row.touched_by_gpu),
            "shared": has_accesses.then_some(row.shared),
            "shared_written": has_accesses.then_some(row.shared_written),
            "multi_writer": has_accesses.then_some(row.multi_writer),
            "packed": row.packed,
        })
    }

    fn kernel_json(&self, kernel: &KernelUse) -> Value {
        json!({
            "kernel": self.view.kernel_names[&kernel.id].full,
            "launches": kernel.launches,
            "instrumented": kernel.probes != Probes::Absent,
            "unprobed": unprobed(&kernel.probes),
        })
    }
}
