//! The sections on migrations and faults.

use std::collections::BTreeSet;

use bytesize::ByteSize;
use uvmprof_analysis::memory::{Contended, Movement, Source, Tally, Unused};
use uvmprof_trace::{Agent, EventKind, Memory};

use crate::caveats::{FAULTS, MIGRATIONS, source_label};
use crate::document::Section;
use crate::tables::hex;
use crate::words::{allocation_names, duration, known_name, ordinal_ranges, remote_map_cause};
use crate::{Report, counted};

const MAX_RUNS: usize = 10;

impl Report<'_> {
    pub(super) fn movement_sections(&self) -> Vec<Section> {
        let has_managed = (self.view.allocations.iter()).any(|it| it.memory == Memory::Managed);
        // Without managed memory, the model has nothing to say.
        let is_shown = |source: &Source| has_managed || *source == Source::Measured;
        let mut sections = Vec::new();
        if let Some(movement) = self.movement() {
            let source = movement.source.filter(is_shown);
            sections.extend(source.map(|it| self.traffic_section(movement, it)));
            sections.extend(is_shown(&movement.fault_source).then(|| self.fault_section(movement)));
            sections.extend(source.and_then(|it| self.ping_pong_section(movement, it)));
        }
        sections.extend(self.unused_section());
        sections.extend(Contended::of(self.view).map(|it| self.contention_section(&it)));
        sections
    }

    fn traffic_section(&self, movement: &Movement, source: Source) -> Section {
        let section =
            Section::new("Migrations").source(source_label(self.view, source, MIGRATIONS));
        if movement.traffic.is_empty() {
            return section.sentence("None.");
        }
        let mut total = Tally::default();
        movement.traffic.values().for_each(|it| total.add(*it));
        let columns = if source == Source::Measured { 7 } else { 6 };
        let row = |names: [String; 3], it: &Tally| {
            let share = percent(it.bytes, total.bytes);
            let size = ByteSize(it.bytes).to_string();
            let figures = [it.count.to_string(), size, share, duration(it.time)];
            names.into_iter().chain(figures).take(columns).collect()
        };
        let rows = movement.traffic.iter().map(|((from, to, cause), it)| {
            row([from.to_string(), to.to_string(), cause.name().into()], it)
        });
        let all = row(["all", "", ""].map(String::from), &total);
        let header = ["from", "to", "cause", "count", "size", "share", "time"];
        section.table(&header[..columns], 3, rows.chain([all]))
    }

    fn fault_section(&self, movement: &Movement) -> Section {
        let source = source_label(self.view, movement.fault_source, FAULTS);
        let section = Section::new("Faults").source(source);
        if movement.faults.values().all(Option::is_none) {
            return section.sentence("Not recorded.");
        }
        let columns = if movement.touches.is_empty() { 3 } else { 6 };
        let rows = movement.faults.iter().map(|(agent, faults)| {
            let faults = faults.map_or("unknown".into(), |count| count.to_string());
            let touches = match movement.touches.get(agent) {
                Some(it) => {
                    let share = percent(it.unfaulted, it.all);
                    [it.all.to_string(), it.unfaulted.to_string(), share]
                }
                None => ["-"; 3].map(String::from),
            };
            let batches = movement
                .batches_of(*agent)
                .map_or("-".into(), |it| it.to_string());
            let cells = [agent.to_string(), faults, batches]
                .into_iter()
                .chain(touches);
            cells.take(columns).collect()
        });
        let header = [
            "agent",
            "faults",
            "batches",
            "touches",
            "never faulted",
            "share",
        ];
        let legend = "A touch is one managed page in one epoch. Fault events alone miss those that never faulted.";
        section
            .table(&header[..columns], 1, rows)
            .note_if(columns > 3, legend)
    }

    fn ping_pong_section(&self, movement: &Movement, source: Source) -> Option<Section> {
        let (trace, runs) = (self.view.trace, &movement.ping_pong);
        let worst = runs.first()?;
        let rows = runs.iter().take(MAX_RUNS).map(|run| {
            let owner = match run.allocations[..] {
                [] => "-".into(),
                [id] => {
                    let name = known_name(trace, id);
                    format!("{id} {}", name.unwrap_or_default())
                }
                _ => allocation_names(trace, &run.allocations),
            };
            vec![
                hex(run.address),
                owner,
                agents(&run.counts.agents),
                ByteSize(run.bytes).to_string(),
                run.counts.moves.to_string(),
                ByteSize(run.moved_bytes()).to_string(),
            ]
        });
        let header = ["address", "allocation", "between", "size", "moves", "moved"];
        let title = "Ping-pong: pages that went back at least twice to an earlier holder";
        let section = Section::new(title)
            .source(source_label(self.view, source, MIGRATIONS))
            .table(&header, 3, rows)
            .omitted(
                movement.ping_pong_runs,
                MAX_RUNS,
                "--format json has the worst 1,000",
            );
        // Several processes may have the address.
        let owner = worst.allocations.first().filter(|_| trace.job.is_some());
        let owner = owner.map_or(String::new(), |id| format!(" --allocation {id}"));
        Some(section.note(format!(
            "Follow one with --page {}{owner}.",
            hex(worst.address)
        )))
    }

    fn unused_section(&self) -> Option<Section> {
        let mut all = Vec::from_iter(self.unused().as_ref()?);
        all.sort_by_key(|(_, it)| std::cmp::Reverse(it.unused_bytes));
        let sum = |figure: fn(&Unused) -> u64| {
            all.iter()
                .map(|it| figure(it.1))
                .fold(0, u64::saturating_add)
        };
        let row = |name: String,
                   Unused {
                       moved_bytes,
                       unused_bytes,
                   }| {
            vec![
                name,
                ByteSize(moved_bytes).to_string(),
                ByteSize(unused_bytes).to_string(),
                percent(unused_bytes, moved_bytes),
            ]
        };
        let total = row(
            "all".into(),
            Unused {
                moved_bytes: sum(|it| it.moved_bytes),
                unused_bytes: sum(|it| it.unused_bytes),
            },
        );
        let worst = all
            .iter()
            .take(MAX_RUNS)
            .filter(|(_, it)| it.unused_bytes > 0);
        let rows = worst.map(|(id, it)| {
            row(
                id.map_or("-".into(), |id| allocation_names(self.view.trace, &[id])),
                **it,
            )
        });
        let section = Section::new("Moved and never touched")
            .source(source_label(self.view, Source::Measured, MIGRATIONS))
            .table(&["allocation", "moved", "never touched", "share"], 1, rows.chain([total]))
            .note("Evictions are left out, as are moves to an agent whose accesses are not all known.");
        Some(section)
    }

    fn contention_section(&self, contended: &Contended) -> Section {
        let label = source_label(self.view, Source::Measured, &[EventKind::Contention]);
        let (thrashing, throttling) = (contended.thrashing, contended.throttling);
        let section = Section::new("Thrashing and remote maps").source(label);
        if *contended == Contended::default() {
            return section.sentence("None.");
        }
        let section = section.sentence(format!(
            "The driver detected thrashing {}, on {}, and throttled {}, for {}.",
            counted(thrashing.count, "time"),
            ByteSize(thrashing.bytes),
            counted(throttling.count, "time"),
            duration(throttling.time),
        ));
        let rows = contended.remote_maps.iter().map(|((from, to, cause), it)| {
            vec![
                from.to_string(),
                to.to_string(),
                remote_map_cause(*cause).into(),
                it.count.to_string(),
                ByteSize(it.bytes).to_string(),
            ]
        });
        if contended.remote_maps.is_empty() {
            return section;
        }
        section.table(&["from", "to", "cause", "remote maps", "size"], 3, rows)
    }
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// `cpu gpu0-2,5`
fn agents(agents: &BTreeSet<Agent>) -> String {
    let ordinals = agents.iter().filter_map(|agent| match agent {
        Agent::Gpu(gpu) => Some(gpu.0),
        Agent::Cpu => None,
    });
    let cpu = if agents.contains(&Agent::Cpu) {
        "cpu "
    } else {
        ""
    };
    format!("{cpu}gpu{}", ordinal_ranges(&Vec::from_iter(ordinals)))
}
