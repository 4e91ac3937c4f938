//! Coverage in words, the same in every format.

use uvmprof_analysis::memory::{Completeness, Source};
use uvmprof_analysis::{Coverage, SymbolName, View};
use uvmprof_trace::{EventKind, Probes, Trace, WindowKind};

use crate::words::{EVENT_KINDS, allocation_name, counted, listed};
use crate::{Report, Table};

const MAX_NAMES: usize = 5;

/// What a kernel with probes does that none of them sees.
pub fn unprobed(probes: &Probes) -> Vec<String> {
    let Probes::Present {
        except,
        unprobed_callees,
    } = probes
    else {
        return Vec::new();
    };
    let calls = (unprobed_callees.iter())
        .map(|callee| format!("calls to {}", SymbolName::new(callee).short));
    except.iter().cloned().chain(calls).collect()
}

/// `None` if the trace has all of the events of a kind.
pub(crate) fn why_off<'v>(view: &'v View<'_>, event_kind: EventKind) -> Option<&'v str> {
    let completeness = view.completeness(event_kind);
    (!completeness.is_whole()).then(|| {
        completeness.why().unwrap_or(match event_kind {
            EventKind::HostAccesses => "build with --uvmprof-host to record them",
            EventKind::Calls | EventKind::Ranges => "they were not recorded",
            _ if view.trace.process.virtual_gpus => "virtual GPUs have no driver that reports them",
            _ => "the driver was not asked for them",
        })
    })
}

/// The driver's events of which the trace has none, in one sentence for each reason.
pub(crate) fn unmeasured(view: &View<'_>) -> Vec<String> {
    let groups = by_reason(view, |it| it.is_absent()).into_iter();
    groups
        .map(|(why, names)| format!("{}, because {why}.", listed(&names)))
        .collect()
}

/// Those of which it has only some.
pub(crate) fn partly_measured(view: &View<'_>) -> Vec<String> {
    let groups = by_reason(view, |it| it.is_partial()).into_iter();
    (groups.map(|(why, names)| format!("Only some {} were measured: {why}.", listed(&names))))
        .collect()
}

fn by_reason<'v>(
    view: &'v View<'_>,
    is_wanted: fn(Completeness<'_>) -> bool,
) -> Vec<(&'v str, Vec<&'static str>)> {
    let mut groups: Vec<(&str, Vec<&str>)> = Vec::new();
    for (event_kind, _, name) in EVENT_KINDS {
        let is_drivers = !matches!(
            event_kind,
            EventKind::KernelAccesses | EventKind::HostAccesses
        );
        if let Some(why) = why_off(view, event_kind)
            .filter(|_| is_drivers && is_wanted(view.completeness(event_kind)))
        {
            match groups.iter_mut().find(|(reason, _)| *reason == why) {
                Some((_, names)) => names.push(name),
                None => groups.push((why, vec![name])),
            }
        }
    }
    groups
}

/// What to call the events of some kinds. A stand-in for the driver can report events on virtual
/// GPUs, but measures nothing.
pub(crate) fn source_label(view: &View<'_>, source: Source, event_kinds: &[EventKind]) -> String {
    let label = match source {
        Source::Modelled => return source.name().into(),
        Source::Measured if view.trace.process.virtual_gpus => "reported on virtual GPUs",
        Source::Measured => source.name(),
    };
    label.to_owned() + incomplete(view, source, event_kinds)
}

/// An ending for a label.
pub(crate) fn incomplete(
    view: &View<'_>,
    source: Source,
    event_kinds: &[EventKind],
) -> &'static str {
    match source == Source::Measured
        && event_kinds
            .iter()
            .any(|it| view.completeness(*it).is_partial())
    {
        true => INCOMPLETE,
        false => "",
    }
}

pub(crate) const INCOMPLETE: &str = ", incomplete";
pub(crate) const FAULTS: &[EventKind] = &[EventKind::CpuFaults, EventKind::GpuFaults];
pub(crate) const MIGRATIONS: &[EventKind] = &[EventKind::Migrations];

/// How the view's migrations, faults and holders are known, if they are.
pub(crate) fn memory_labels(view: &View<'_>) -> [Option<String>; 3] {
    let moves = view.histories().next().map(|it| it.source);
    [
        moves.map(|it| source_label(view, it, MIGRATIONS)),
        (view.fault_history()).map(|it| source_label(view, it.source, FAULTS)),
        moves.map(|it| it.name_for_holders().to_owned() + incomplete(view, it, MIGRATIONS)),
    ]
}

/// Each way in which accesses may be missing. Empty if none is known.
pub fn blind_spots(view: &View<'_>, coverage: &Coverage) -> Vec<String> {
    let missed = match why_off(view, EventKind::KernelAccesses) {
        Some(why) if view.trace.faulted_epochs().is_empty() => {
            vec![format!("No access was recorded: {why}.")]
        }
        Some(why) => vec![format!(
            "No access was recorded: {why}. Only the driver's events show the CPU's."
        )],
        None => missed_accesses(view, coverage),
    };
    with_damage_and_gaps(view.trace, missed)
}

impl Table {
    /// What its reader should know, and no column has a place for.
    pub fn warnings(self, view: &View<'_>) -> Vec<String> {
        let trace = view.trace;
        let is_history = matches!(self, Self::Migrations | Self::Residency);
        let mut lines = match self {
            Self::Statistics => with_damage_and_gaps(trace, Vec::new()),
            _ if trace.has(EventKind::KernelAccesses) => blind_spots(view, &Coverage::of(view)),
            Self::Launches | Self::Allocations | Self::Migrations | Self::Residency => {
                with_damage_and_gaps(trace, Vec::new())
            }
            _ => blind_spots(view, &Coverage::of(view)),
        };
        if is_history && view.histories().next().is_none() {
            let why = why_off(view, EventKind::Migrations).unwrap_or_default();
            lines.push(format!(
                "The table is empty because there are no accesses to model, and migrations were not measured: {why}."
            ));
        } else if let Completeness::Absent(Some(why)) = view.completeness(EventKind::Migrations)
            && is_history
            && trace.has(EventKind::Migrations)
        {
            lines.push(format!("Migrations were not measured: {why}."));
        }
        if is_history || matches!(self, Self::Statistics | Self::Calls | Self::Launches) {
            lines.extend(partly_measured(view));
        }
        lines
    }
}

fn with_damage_and_gaps(trace: &Trace, lines: Vec<String>) -> Vec<String> {
    let damage = (trace.damage).map(|damage| format!("The trace is incomplete: {damage}."));
    let stage = if trace.imported_from.is_some() {
        "importing"
    } else {
        "recording"
    };
    let gaps = trace.gaps.iter().map(|gap| match trace.missing_ranks() {
        Some(missing) if missing == *gap => format!("Not every trace was given: {gap}."),
        _ => format!("While {stage}: {gap}."),
    });
    damage.into_iter().chain(lines).chain(gaps).collect()
}

pub(crate) fn some_of(names: &[&str]) -> String {
    let more = if names.len() > MAX_NAMES { ", …" } else { "" };
    names[..names.len().min(MAX_NAMES)].join(", ") + more
}

fn missed_accesses(view: &View<'_>, coverage: &Coverage) -> Vec<String> {
    let (trace, mut lines) = (view.trace, crate::ranges::launches_left_out(view));
    if trace.launches.is_empty() {
        lines.push("No kernel launch was recorded.".into());
    } else if view.filter.range.is_some() && coverage.launches == 0 {
        lines.push("The range holds no recorded launch.".into());
    }

    let name = |id| view.kernel_names[id].short.as_str();
    let bare = coverage
        .kernels
        .iter()
        .filter(|kernel| kernel.probes == Probes::Absent && kernel.inferred < kernel.launches);
    let bare: Vec<_> = bare.map(|kernel| name(&kernel.id)).collect();
    if !bare.is_empty() {
        lines.push(format!(
            "{} ran without probes: {}. Code that ships only as machine code (SASS) cannot get them: build it with uvmprof-cc, or keep its PTX, as nvcc -arch=sm_NN does. `--section kernels` has bounds on what it touches.",
            counted(bare.len() as u64, "kernel"),
            some_of(&bare),
        ));
    }
    for kernel in &coverage.kernels {
        let except = unprobed(&kernel.probes);
        if !except.is_empty() {
            lines.push(format!(
                "In {1}, {0} have no probes.",
                except.join(" and "),
                name(&kernel.id)
            ));
        }
    }
    lines.extend(bounds(view, coverage));
    if coverage.lost_epochs > 0 {
        lines.push(format!(
            "{} lost: a kernel faulted, or was still queued when the program ended.",
            counted(coverage.lost_epochs, "epoch")
        ));
    }
    if coverage.stray_pages > 0 {
        lines.push(format!(
                "At least {} of 4 KiB at unknown addresses, such as pageable memory, left out of all counts.",
                counted(coverage.stray_pages, "page")
            ));
    }
    if !coverage.unseen_kernels.is_empty() {
        let names: Vec<_> = coverage.unseen_kernels.keys().map(String::as_str).collect();
        lines.push(format!(
            "The driver timed {} that the recorder did not see: {}.",
            counted(coverage.unseen_kernels.values().sum(), "launch"),
            some_of(&names),
        ));
    }
    lines
}

/// How far the accesses that no probe sees can reach, going by the calls that prepared them.
fn bounds(view: &View<'_>, coverage: &Coverage) -> Vec<String> {
    let kinds = Vec::from_iter(coverage.kernels.iter().flat_map(|it| unprobed(&it.probes)));
    let occurs = |kind: &str| kinds.iter().any(|it| it == kind);
    let memory = |kind| {
        let windows = view.windows(kind)?;
        let places = Vec::from_iter(windows.iter().map(|(id, pages)| {
            let name = id.map_or("unknown memory".into(), |id| {
                allocation_name(view.trace, id)
            });
            format!("{} of {name}", counted(pages.len(), "page"))
        }));
        Some(some_of(&Vec::from_iter(places.iter().map(String::as_str))))
    };
    let textures = || match memory(WindowKind::Texture)? {
        places if places.is_empty() => Some("Texture fetches can reach only CUDA arrays.".into()),
        places => Some(format!(
            "Texture fetches can reach only CUDA arrays and {places}."
        )),
    };
    let tensors = || {
        let places = memory(WindowKind::TensorMap).filter(|it| !it.is_empty())?;
        Some(format!(
            "Tensor maps were made only over {places}; a kernel can point one elsewhere."
        ))
    };
    let lines = [
        occurs("texture fetches").then(textures).flatten(),
        occurs("surface accesses").then(|| "Surface accesses can reach only CUDA arrays.".into()),
        occurs("tensor-map accesses").then(tensors).flatten(),
    ];
    lines.into_iter().flatten().collect()
}

impl Report<'_> {
    /// Each way in which an access that was seen may be credited to the wrong thing.
    pub(crate) fn ambiguities(&self) -> Vec<String> {
        let merged = format!(
            "share {}, because the recorder merged them: an access there may be from any of them.",
            counted(self.coverage.merged_epochs, "epoch")
        );
        let cases = [
            (
                self.coverage.inferred_launches(),
                "launch",
                "without probes: their pages are inferred from the arguments of the library calls that made them, and leave out the libraries' own buffers. Add --evidence probed to leave them out.",
            ),
            (self.coverage.merged_launches, "launch", merged.as_str()),
            (
                self.sharing.unknown_pages,
                "page",
                "outside every known allocation, such as the device heap: in the matrix, but in no allocation's row.",
            ),
            (
                self.sharing.packed_pages,
                "page",
                "with several allocations (marked *): one page in the matrix, and in the row of each allocation that may have been touched there.",
            ),
            (
                self.coverage.overlapped_epochs,
                "epoch",
                "with overlapping launches: an access there may be from any of them.",
            ),
        ];
        let occurring = cases.into_iter().filter(|(count, ..)| *count > 0);
        occurring
            .map(|(count, noun, rest)| format!("{} {rest}", counted(count, noun)))
            .collect()
    }
}
