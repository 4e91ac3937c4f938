//! Coverage in words, the same in every format.

use uvmprof_analysis::{Coverage, SymbolName, View};
use uvmprof_trace::Probes;

use crate::Report;

const MOST_NAMES: usize = 5;

/// `1 page`, `2 pages`.
pub fn counted(count: u64, noun: &str) -> String {
    let suffix = match count {
        1 => "",
        _ if noun.ends_with("launch") => "es",
        _ if noun.ends_with("copy") => return format!("{count} copies"),
        _ => "s",
    };
    format!("{count} {noun}{suffix}")
}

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

/// Each way in which accesses may be missing. Empty if none is known.
pub fn blind_spots(view: &View<'_>, coverage: &Coverage) -> Vec<String> {
    let trace = view.trace;
    let mut lines = Vec::new();
    lines.extend(
        trace
            .damage
            .map(|damage| format!("The trace is incomplete: {damage}.")),
    );
    if trace.launches.is_empty() {
        lines.push("No kernel launch was recorded.".into());
    }

    let name = |id| view.kernel_names[id].short.as_str();
    let bare = coverage
        .kernels
        .iter()
        .filter(|kernel| kernel.probes == Probes::Absent);
    let bare: Vec<_> = bare.map(|kernel| name(&kernel.id)).collect();
    if !bare.is_empty() {
        let more = if bare.len() > MOST_NAMES { ", …" } else { "" };
        lines.push(format!(
            "{} ran without probes: {}{more}. Build with uvmprof-cc in place of nvcc; a prebuilt library's kernels cannot be recorded.",
            counted(bare.len() as u64, "kernel"),
            bare[..bare.len().min(MOST_NAMES)].join(", "),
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
    lines.extend(
        trace
            .gaps
            .iter()
            .map(|gap| format!("While recording: {gap}.")),
    );
    lines
}

impl Report<'_> {
    /// Each way in which an access that was seen may be credited to the wrong thing.
    pub(crate) fn ambiguities(&self) -> Vec<String> {
        let cases = [
            (
                self.sharing.unknown_pages,
                "page",
                "outside every known allocation, such as the device heap: in the matrix, but in no allocation's row.",
            ),
            (
                self.sharing.packed_pages,
                "page",
                "with several allocations (marked *): counted under the lowest.",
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
