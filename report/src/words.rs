//! Names for what the trace holds as numbers.

use uvmprof_analysis::memory::Scenario;
use uvmprof_analysis::timeline::Track;
use uvmprof_analysis::{Filter, file_name, variable_name};
use uvmprof_trace::job::Member;
use uvmprof_trace::{AllocationId, EventKind, Nanos, ProcessId, Site, Trace};

/// As many as a page has room for, at the usual alignment.
const MAX_NAMES: usize = 16;

/// Each with its key in JSON, and its name in a sentence.
pub const EVENT_KINDS: [(EventKind, &str, &str); 9] = [
    (EventKind::KernelAccesses, "kernel_accesses", "accesses"),
    (EventKind::HostAccesses, "host_accesses", "CPU accesses"),
    (EventKind::Migrations, "migrations", "migrations"),
    (EventKind::CpuFaults, "cpu_faults", "CPU faults"),
    (EventKind::GpuFaults, "gpu_faults", "GPU faults"),
    (EventKind::Contention, "thrashing", "thrashing"),
    (EventKind::Times, "times", "times"),
    (EventKind::Calls, "calls", "CUDA calls"),
    (EventKind::Ranges, "ranges", "NVTX ranges"),
];

pub fn access_type(number: u32) -> &'static str {
    name(&["read", "write", "atomic", "prefetch"], number)
}

pub fn remote_map_cause(number: u32) -> &'static str {
    let causes = [
        "coherence",
        "thrashing",
        "policy",
        "out-of-memory",
        "eviction",
    ];
    name(&causes, number)
}

/// CUPTI counts from 1, and keeps 0 for what it does not know.
fn name(names: &[&'static str], number: u32) -> &'static str {
    let index = (number as usize).checked_sub(1);
    index.and_then(|it| names.get(it)).unwrap_or(&"unknown")
}

/// The options that give it, or `None` if it is the recorded one.
pub fn what_if(scenario: &Scenario) -> Option<String> {
    let parts = choices(scenario)
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name} {}", value?)));
    Some(Vec::from_iter(parts).join(", ")).filter(|it| !it.is_empty())
}

/// Those of a scenario's options that take a name.
pub fn named_choices(scenario: &Scenario) -> [(&'static str, Option<&'static str>); 6] {
    [
        ("policy", scenario.policy),
        ("placement", scenario.placement),
        ("prefetch", scenario.prefetch),
        ("eviction", scenario.eviction),
        ("topology", scenario.topology.map(|it| it.name())),
        ("machine", scenario.machine.map(|it| it.name)),
    ]
}

/// Each thing that a scenario can change, with its value if it does.
pub fn choices(scenario: &Scenario) -> Vec<(&'static str, Option<String>)> {
    let memory = (
        "GPU memory",
        scenario
            .gpu_memory
            .map(|it| bytesize::ByteSize(it).to_string()),
    );
    let parameters = scenario
        .parameters
        .iter()
        .map(|it| (it.name, Some(it.value.clone())));
    named_choices(scenario)
        .map(|(name, value)| (name, value.map(String::from)))
        .into_iter()
        .chain([memory])
        .chain(parameters)
        .collect()
}

/// `the whole run`, or `epochs 3-7, kernel relax`
pub fn selection(filter: &Filter) -> String {
    let epochs = filter
        .epochs
        .as_ref()
        .map(|epochs| match (epochs.start().0, epochs.end().0) {
            (first, u64::MAX) => format!("epochs from {first}"),
            (first, last) => format!("epochs {first}-{last}"),
        });
    let selection = [
        filter.range.as_ref().map(|range| format!("range {range}")),
        epochs,
        filter
            .kernel
            .as_ref()
            .map(|kernel| format!("kernel {kernel}")),
        filter
            .allocation
            .as_ref()
            .map(|allocation| format!("allocation {allocation}")),
        filter
            .memory
            .map(|memory| format!("{} memory", memory.name())),
        filter.inferred.map(|it| {
            if it {
                "launches known from arguments"
            } else {
                "launches not known from arguments"
            }
            .into()
        }),
        what_if(&filter.scenario).map(|it| format!("modelled with {it}")),
    ];
    let selection: Vec<_> = selection.into_iter().flatten().collect();
    if selection.is_empty() {
        "the whole run".into()
    } else {
        selection.join(", ")
    }
}

/// `1 page`, `2 pages`.
pub fn counted(count: u64, noun: &str) -> String {
    let suffix = match count {
        1 => "",
        _ if noun.ends_with("launch") || noun.ends_with("process") => "es",
        _ if noun.ends_with("copy") => return format!("{count} copies"),
        _ => "s",
    };
    format!("{count} {noun}{suffix}")
}

/// On one line of at most so many columns.
pub fn clipped(text: &str, columns: usize) -> String {
    let (text, width) = (crate::printable(text), textwrap::core::display_width);
    if width(&text) <= columns {
        return text;
    }
    let ends = text
        .char_indices()
        .map(|it| it.0)
        .take_while(|end| width(&text[..*end]) < columns);
    format!("{}…", &text[..ends.last().unwrap_or(0)])
}

/// `a, b and c`
pub fn listed(items: &[&str]) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}

/// The process whose memory it is. `None` outside a job.
pub fn process_of(trace: &Trace, id: AllocationId) -> Option<&Member> {
    trace.member(trace.process_at(trace.allocations[&id].address))
}

/// `None` outside a job, and for a track that is of all its processes.
pub fn process_of_track(trace: &Trace, track: Track) -> Option<ProcessId> {
    trace.job.as_ref()?;
    match track {
        Track::Ranges(thread) | Track::Calls(thread) => Some(trace.process_of_thread(thread)),
        Track::Stream(gpu, stream) => Some(trace.process_of_stream(gpu, stream)),
        _ => None,
    }
}

/// `grid`, or in a job `grid of rank 1`.
pub fn with_process(trace: &Trace, id: AllocationId, name: String) -> String {
    match process_of(trace, id) {
        Some(member) => format!("{name} of {}", member.label),
        None => name,
    }
}

/// The variable's name, with its process in a job. `None` if neither is known.
pub fn known_name(trace: &Trace, id: AllocationId) -> Option<String> {
    match variable_name(&trace.sites[&trace.allocations[&id].site]) {
        Some(name) => Some(with_process(trace, id, name)),
        None => process_of(trace, id).map(|it| it.label.clone()),
    }
}

/// `grid`, or `allocation 3`
pub fn allocation_name(trace: &Trace, id: AllocationId) -> String {
    let name = variable_name(&trace.sites[&trace.allocations[&id].site]);
    with_process(
        trace,
        id,
        name.unwrap_or_else(|| format!("allocation {id}")),
    )
}

/// `left, right`, with each name once.
pub fn allocation_names(trace: &Trace, ids: &[AllocationId]) -> String {
    let mut names = Vec::new();
    for name in ids.iter().map(|id| allocation_name(trace, *id)) {
        if names.contains(&name) {
            continue;
        } else if names.len() == MAX_NAMES {
            return names.join(", ") + ", …";
        }
        names.push(name);
    }
    names.join(", ")
}

/// `2 3`, for a cell of a table.
pub fn id_list(ids: &[AllocationId]) -> Option<String> {
    (!ids.is_empty()).then(|| Vec::from_iter(ids.iter().map(ToString::to_string)).join(" "))
}

pub fn span(first: u64, last: u64) -> String {
    if first == last {
        first.to_string()
    } else {
        format!("{first}-{last}")
    }
}

pub fn duration(time: Nanos) -> String {
    let units = [(1_000_000_000, "s"), (1_000_000, "ms"), (1_000, "µs")];
    match units.into_iter().find(|(unit, _)| time.0 >= *unit) {
        Some((unit, name)) => format!("{:.2} {name}", time.0 as f64 / unit as f64),
        None => format!("{time} ns"),
    }
}

/// With the caller, which is what tells apart the allocations of one helper function.
pub fn short_site(site: &Site) -> String {
    let places = site
        .own_frames()
        .iter()
        .take(2)
        .map(|frame| file_name(&frame.to_string()).to_owned());
    places
        .reduce(|inner, outer| format!("{inner} < {outer}"))
        .unwrap_or_else(|| "-".into())
}

/// `0-2,5`
pub fn ordinal_ranges(ordinals: &[u32]) -> String {
    let runs = ordinals
        .chunk_by(|a, b| a + 1 == *b)
        .map(|run| span(run[0].into(), run[run.len() - 1].into()));
    runs.reduce(|all, next| format!("{all},{next}"))
        .unwrap_or_else(|| "-".into())
}
