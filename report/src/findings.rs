//! The diagnosis in words, the same in every format.

use bytesize::ByteSize;
use uvmprof_analysis::diagnosis::{Cause, Finding};
use uvmprof_analysis::file_name;
use uvmprof_analysis::memory::{Pattern, Source};
use uvmprof_trace::{self as trace, EventKind, KernelId, Memory, Nanos};

use crate::caveats::{MIGRATIONS, source_label};
use crate::words::{allocation_name, clipped, duration, listed};
use crate::{Report, blind_spots, counted};

pub const MAX_FINDINGS: usize = 5;
const MAX_NAMES: usize = 3;
const NAME_COLUMNS: usize = 32;

pub struct Told<'r> {
    pub finding: &'r Finding,
    /// The allocations with their lines, and the causes.
    pub title: String,
    pub explanation: String,
    pub cost: String,
    pub fix: String,
    /// The indices of the advice for its allocations.
    pub advice: Vec<usize>,
}

/// Its name for scripts, and for a title.
pub const fn names(cause: Cause) -> (&'static str, &'static str) {
    match cause {
        Cause::Oversubscription => ("oversubscription", "oversubscription"),
        Cause::FalseSharing => ("false-sharing", "false sharing"),
        Cause::ContendedAtomics => ("contended-atomics", "contended atomics"),
        Cause::MultiWriter => ("multi-writer", "several GPUs write the same pages"),
        Cause::Interleaved => ("interleaved", "work is interleaved across GPUs"),
        Cause::CpuInEveryStep => ("cpu-in-every-step", "the CPU touches it in every step"),
        Cause::PackedNeighbours => ("packed-neighbours", "packed neighbours"),
        Cause::Recycled => ("recycled", "a pool recycles memory between GPUs"),
        Cause::ReadByAll => ("read-by-all", "a table that all GPUs read"),
        Cause::Unused => ("moved-unused", "bytes are moved but never used"),
        Cause::HandedOver => ("handed-over", "GPUs hand it on by faults"),
        Cause::InitialisedByGpu => ("initialised-by-gpu", "initialisation by one GPU"),
        Cause::InitialisedByCpu => ("initialised-by-cpu", "initialisation by the CPU"),
    }
}

impl Report<'_> {
    /// `None` where too little is known to say.
    pub(crate) fn is_healthy(&self) -> Option<bool> {
        let is_modelled = self
            .view
            .allocations
            .iter()
            .all(|it| it.memory != Memory::Pageable);
        let is_seen = is_modelled
            && self.view.knows_cpu()
            && blind_spots(self.view, &self.coverage).is_empty();
        self.diagnosis()
            .as_ref()
            .map(|it| it.is_healthy())
            .filter(|is_healthy| is_seen || !is_healthy)
    }

    pub(crate) fn verdict(&self) -> String {
        let (view, trace) = (self.view, self.view.trace);
        let Some(diagnosis) = self.diagnosis() else {
            let has_managed = view
                .allocations
                .iter()
                .any(|it| it.memory == Memory::Managed);
            return match trace.has(EventKind::KernelAccesses) {
                false => format!(
                    "No cause can be named, because accesses were not recorded.{}",
                    self.measured_moves()
                ),
                true if !has_managed
                    && view
                        .allocations
                        .iter()
                        .any(|it| it.memory == Memory::Pageable) =>
                {
                    format!(
                        "No cause can be named, because the model is of managed memory, and this is pageable.{}",
                        self.measured_moves()
                    )
                }
                true if !has_managed => {
                    "None of this memory is managed, so no page migrates.".into()
                }
                true => format!(
                    "No cause can be named without the model of the driver.{}",
                    self.measured_moves()
                ),
            };
        };
        let total = view
            .packed_pages()
            .cost_of(view.allocations.iter().copied(), &diagnosis.costs);
        let steps = self.steady_use().steady.as_ref();
        let steps = steps.map_or(String::new(), |it| {
            format!(", with a loop of {}", counted(it.iterations, "step"))
        });
        let sum = format!(
            "{} migrate and the stall is {}{steps}.",
            ByteSize(total.migrated_bytes),
            duration(Nanos(total.stall_ns))
        );
        match self.is_healthy() {
            Some(true) => format!("This program is healthy: no page keeps faulting. In all, {sum}"),
            Some(false) => format!("In all, {sum}"),
            None if view.knows_cpu() => {
                format!("Nothing that was seen keeps faulting, but not all was seen. In all, {sum}")
            }
            None => format!(
                "No page keeps faulting between GPUs, but what the CPU touches is not known. In all, {sum}"
            ),
        }
    }

    fn measured_moves(&self) -> String {
        let Some(movement) = self
            .movement()
            .as_ref()
            .filter(|it| it.source == Some(Source::Measured))
        else {
            return String::new();
        };
        let sum = |is_wanted: fn(trace::Cause) -> bool| {
            let own = movement.traffic.iter().filter(|it| is_wanted(it.0.2));
            ByteSize(own.map(|it| it.1.bytes).fold(0, u64::saturating_add))
        };
        format!(
            " The driver moved {} ({}), {} of it to make room, and {} went back and forth.",
            sum(|_| true),
            source_label(self.view, Source::Measured, MIGRATIONS),
            sum(|it| it == trace::Cause::Eviction),
            counted(movement.ping_pong_runs as u64, "run") + " of pages",
        )
    }

    /// How the findings' figures are known.
    pub(crate) fn findings_source(&self) -> Option<String> {
        Some(match self.diagnosis().as_ref()?.source {
            Source::Modelled => "modelled".into(),
            measured => format!(
                "migrations {}; faults and stalls modelled",
                source_label(self.view, measured, MIGRATIONS)
            ),
        })
    }

    /// The costliest first.
    pub(crate) fn findings(&self) -> Vec<Told<'_>> {
        let all = self.diagnosis().iter().flat_map(|it| &it.findings);
        all.take(MAX_FINDINGS).map(|it| self.tell(it)).collect()
    }

    fn tell<'r>(&self, finding: &'r Finding) -> Told<'r> {
        let (trace, cost) = (self.view.trace, finding.cost);
        let bytes = finding
            .allocations
            .iter()
            .map(|id| trace.allocations[id].bytes);
        let (explanations, fixes): (Vec<_>, Vec<_>) = finding
            .causes
            .iter()
            .map(|it| self.explain(finding, *it))
            .unzip();
        let is_own = |index: &usize| {
            self.advice()[*index]
                .allocations
                .iter()
                .any(|id| finding.allocations.contains(id))
        };
        let advice = Vec::from_iter((0..self.advice().len()).filter(is_own));
        let saved = advice
            .iter()
            .map(|index| &self.advice()[*index])
            .map(|it| it.before.stall_ns.saturating_sub(it.after.stall_ns));
        let saved = Some(saved.sum())
            .filter(|it| *it > 0)
            .map(|it| format!(" The advice has code that saves {}.", duration(Nanos(it))));
        Told {
            finding,
            title: format!(
                "{}: {}.",
                self.subject(finding),
                Vec::from_iter(finding.causes.iter().map(|it| names(*it).1)).join("; ")
            ),
            explanation: explanations.join(" "),
            cost: format!(
                "{} of data cause {} of migration, {} and a stall of {}.",
                ByteSize(bytes.fold(0, u64::saturating_add)),
                ByteSize(cost.migrated_bytes),
                counted(cost.faults, "fault"),
                duration(Nanos(cost.stall_ns)),
            ),
            fix: fixes.join(" ") + &saved.unwrap_or_default(),
            advice,
        }
    }

    /// `plate (heat.cu:51) and next (heat.cu:52)`
    fn subject(&self, finding: &Finding) -> String {
        let (trace, mut ids) = (self.view.trace, finding.allocations.clone());
        ids.sort();
        let mut all = indexmap::IndexMap::<_, usize>::new();
        for id in ids {
            let frame = trace.sites[&trace.allocations[&id].site]
                .own_frames()
                .first();
            let line =
                frame.map(|it| format!(" ({})", clipped(file_name(&it.to_string()), NAME_COLUMNS)));
            let is_one_of_many = finding.allocations.len() > MAX_NAMES
                && trace.sites[&trace.allocations[&id].site].variable.is_none();
            let name = if is_one_of_many {
                "memory".into()
            } else {
                allocation_name(trace, id)
            };
            *all.entry((clipped(&name, NAME_COLUMNS), line.unwrap_or_default()))
                .or_default() += 1;
        }
        let mut names =
            Vec::from_iter(
                all.iter()
                    .take(MAX_NAMES)
                    .map(|((name, line), count)| match count {
                        1 => format!("{name}{line}"),
                        _ => format!("{name} ×{count}{line}"),
                    }),
            );
        names.extend((all.len() > MAX_NAMES).then(|| format!("{} more", all.len() - MAX_NAMES)));
        listed(&Vec::from_iter(names.iter().map(String::as_str)))
    }

    /// What happens, and what to do about it.
    fn explain(&self, it: &Finding, cause: Cause) -> (String, String) {
        let name = |id: Option<KernelId>| {
            id.map_or("the kernel".into(), |id| {
                format!(
                    "`{}`",
                    clipped(&self.view.kernel_names[&id].short, NAME_COLUMNS)
                )
            })
        };
        let kernel = name(it.kernel);
        let (what, fix): (&str, &str) = match cause {
            Cause::Oversubscription => (
                "It does not fit, so the driver evicts pages that are needed again.",
                "Work through it in parts that fit, or keep the rest on the CPU.",
            ),
            Cause::FalseSharing => (
                "GPUs write different words of the same pages.",
                &format!(
                    "Pad it, or divide it anew, so that each GPU has whole pages in {kernel}."
                ),
            ),
            Cause::ContendedAtomics => (
                &format!("In {kernel}, several GPUs make atomics on the same words."),
                "Let each GPU update a copy of its own, and combine the copies afterwards.",
            ),
            Cause::MultiWriter => (
                "That is false sharing if each has words of its own, and contention if not; --detail tells which.",
                &format!("Give each GPU pages of its own to write in {kernel}."),
            ),
            Cause::Interleaved => (
                match 10 * it.shared >= 9 * it.touched {
                    true => "Nearly every page is written by one GPU and read by others.",
                    false => {
                        "The GPUs' parts alternate, and the driver moves up to 2 MiB at a time."
                    }
                },
                &format!("Look at how {kernel} divides it, and give each GPU one contiguous part."),
            ),
            Cause::CpuInEveryStep => (
                &format!(
                    "The CPU {} it between kernels, so it goes back and forth.",
                    if it.cpu_writes { "writes" } else { "reads" }
                ),
                "Do the CPU's part in a kernel or less often, or prefetch it both ways.",
            ),
            Cause::PackedNeighbours => (
                "They lie on one page, which moves as one.",
                "Allocate what is written apart from the rest.",
            ),
            Cause::Recycled => (
                "Each new array gets pages that still lie where the last one was used.",
                "Give each GPU a pool of its own, or keep the arrays from step to step.",
            ),
            Cause::ReadByAll => (
                "No kernel of the loop writes it, yet it moves from reader to reader.",
                match it.cpu_writes {
                    true => "Give each GPU a copy after the CPU writes it.",
                    false => "Advise it read-mostly, so that each GPU has a copy.",
                },
            ),
            Cause::Unused if it.pattern == Pattern::HaloExchange => (
                &format!(
                    "Only {} shared, but a fault on one fetches up to 2 MiB around it.",
                    counted(it.shared, "page") + if it.shared == 1 { " is" } else { " are" }
                ),
                "Keep each part on its GPU, and let the neighbours reach the edges there.",
            ),
            Cause::Unused => (
                "A fault fetches up to 2 MiB around it, and most of that is not touched.",
                "Put the data that is used together, or map it where it lies.",
            ),
            Cause::HandedOver => (
                &format!(
                    "Its pattern is {}, so it must move, but each page waits for a fault.",
                    it.pattern.name()
                ),
                "Prefetch it to the next GPU before that launches.",
            ),
            Cause::InitialisedByGpu => (
                &it.filler.map_or(String::new(), |(agent, kernel)| {
                    format!(
                        "{agent} fills it in {}, and the others fetch their parts by faults.",
                        name(kernel)
                    )
                }),
                "Let each GPU initialise the part that it will use.",
            ),
            Cause::InitialisedByCpu => (
                "The CPU fills it, and it reaches the GPUs by faults, once.",
                "Fill it in a kernel on the GPU that will use it, or prefetch it there.",
            ),
        };
        (what.into(), fix.into())
    }
}
