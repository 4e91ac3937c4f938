//! What each run is, what keeps runs from being alike, and what the threshold found.

use std::collections::{BTreeMap, BTreeSet};

use uvmprof_analysis::compare::{Aspect, Basis, Doubt, Row, Run};
use uvmprof_analysis::memory::Source;
use uvmprof_trace::{EventKind, Trace};

use super::{ComparisonReport, percent, subject, value};
use crate::words::{listed, selection};
use crate::{blind_spots, counted};

fn hardware(trace: &Trace) -> String {
    let count = trace.gpus.len() as u64;
    let models = BTreeSet::from_iter(trace.gpus.values().map(|gpu| gpu.name.as_str()));
    match trace.process.virtual_gpus {
        true => counted(count, "virtual GPU"),
        false => format!(
            "{} ({})",
            counted(count, "GPU"),
            listed(&Vec::from_iter(models))
        ),
    }
}

/// `./app 7, on 4 virtual GPUs`
pub(super) fn origin(run: &Run<'_>) -> String {
    let trace = run.view.trace;
    let program = match trace.process.command.join(" ") {
        command if command.is_empty() => format!("process {}", trace.process.pid),
        command => command,
    };
    let tool = trace.imported_from.iter().map(|it| format!(", from {it}"));
    let settings = (trace.process.settings.iter()).map(|(name, value)| format!(", {name}={value}"));
    let processes = (trace.job.iter())
        .map(|job| format!(" as {}", counted(job.members.len() as u64, "process")));
    format!(
        "{program}{}, on {}{}",
        String::from_iter(processes),
        hardware(trace),
        String::from_iter(tool.chain(settings))
    )
}

fn not_seen(run: &Run<'_>) -> Vec<String> {
    [
        blind_spots(run.view, &run.coverage),
        crate::caveats::partly_measured(run.view),
        Vec::from_iter(
            (run.coverage.inferred_launches() > 0)
                .then(|| "Some pages are inferred from the arguments of library calls.".into()),
        ),
    ]
    .concat()
}

impl ComparisonReport<'_> {
    pub(super) fn showing(&self) -> String {
        let filter = &self.comparison.runs[0].view.filter;
        format!("{}, in pages of {}", selection(filter), filter.page_size)
    }

    pub(super) fn coverage_differs(&self, run: usize) -> bool {
        let runs = &self.comparison.runs;
        not_seen(&runs[0]) != not_seen(&runs[run])
            || self.comparison.left_out(run).any(|(_, [a, b])| a != b)
    }

    /// Empty if the runs saw everything, and in the same way.
    pub fn coverage(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for line in self.later_runs().flat_map(|run| self.differences(run)) {
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        let mut spots: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for (run, name) in self.comparison.runs.iter().zip(self.names) {
            for spot in not_seen(run) {
                spots.entry(spot).or_default().push(name);
            }
            if run.view.filter.source == Some(Source::Modelled)
                && run.view.completeness(EventKind::Migrations).is_whole()
            {
                lines.push(format!(
                    "{name} has measured migrations, but all runs are compared in the model."
                ));
            }
        }
        let spots = spots
            .into_iter()
            .map(|(spot, names)| format!("Not seen in {}: {spot}", listed(&names)));
        lines.into_iter().chain(spots).collect()
    }

    fn differences(&self, run: usize) -> Vec<String> {
        let (comparison, [first, name]) = (self.comparison, [0, run].map(|it| &self.names[it]));
        let (mut groups, mut lines) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (aspect, bases) in comparison.left_out(run) {
            let whose = match bases.map(|it| it == Basis::VirtualClock) {
                [true, true] => "they".into(),
                [true, false] => format!("those of {first}"),
                [false, true] => format!("those of {name}"),
                [false, false] => {
                    groups.entry(bases).or_default().push(aspect.words());
                    continue;
                }
            };
            lines.push(format!("Not compared: times, because {whose} are on a virtual GPU's clock, which says nothing of a real one's."));
        }
        lines.extend(groups.into_iter().map(|(bases, aspects)| {
            let ([before, after], aspects) = (bases.map(|it| it.describe().1), listed(&aspects));
            format!("Not compared: {aspects}, which are {before} in {first} and {after} in {name}.")
        }));
        let traces = [0, run].map(|it| comparison.runs[it].view.trace);
        let [before, after] = traces.map(hardware);
        if before != after {
            lines.push(format!(
                "The hardware differs: {before} in {first}, and {after} in {name}."
            ));
        }
        let is_timed = [0, run].map(|it| comparison.runs[it].basis(Aspect::KernelTimes))
            == [Basis::Measured; 2];
        let probed = match traces.map(|trace| trace.has(EventKind::KernelAccesses)) {
            [true, false] => Some(first),
            [false, true] => Some(name),
            _ => None,
        };
        let probed = probed.filter(|_| is_timed);
        lines.extend(probed.map(|it| {
            format!("Probes slowed the kernels of {it}; record with --no-probes to compare times.")
        }));
        lines
    }

    /// A sentence for each cost that rose by more than the threshold.
    pub fn regressions(&self) -> Vec<String> {
        self.rises(Row::regresses).collect()
    }

    /// Costs that rose by more than the threshold, but may be noise.
    pub fn untested_rises(&self) -> Vec<String> {
        let times = self.rises(|row, run, limit| {
            row.cells[run].samples.is_some() && row.may_regress(run, limit)
        });
        let counts = self.rises(|row, run, limit| {
            row.cells[run].samples.is_none() && row.may_regress(run, limit)
        });
        let counts = counts.map(|it| {
            it + ", which the timing of streams could cause; record with --serialise-streams"
        });
        times
            .map(|it| it + ", in too few samples to count")
            .chain(counts)
            .collect()
    }

    /// Why passing the threshold would prove nothing.
    pub fn doubts(&self) -> Vec<String> {
        let of_run = |run: usize| {
            let (first, name) = (&self.names[0], &self.names[run]);
            self.comparison
                .doubts(run)
                .into_iter()
                .map(move |doubt| match doubt {
                    Doubt::Incomplete => format!("{first} or {name} is incomplete"),
                    Doubt::NotCompared(aspect) => format!(
                        "{name} has nothing to compare with the {} of {first}",
                        aspect.words()
                    ),
                    Doubt::SeesLess => format!("{name} saw less of its run than {first} did"),
                })
        };
        let runs = self.later_runs().filter(|_| self.threshold.is_some());
        runs.flat_map(of_run).collect()
    }

    /// What the threshold found in one line, and then in detail.
    pub(super) fn ruling(&self) -> Option<(String, Vec<String>)> {
        let (threshold, regressions, doubts) = (self.threshold?, self.regressions(), self.doubts());
        let outcome = match (regressions.is_empty(), doubts.is_empty()) {
            (false, _) => "exceeded",
            (true, false) => "cannot be judged",
            (true, true) => "not exceeded",
        };
        let details = [regressions, doubts, self.untested_rises()].concat();
        Some((format!("Threshold of {threshold}%: {outcome}"), details))
    }

    fn rises(&self, counts: fn(&Row, usize, f64) -> bool) -> impl Iterator<Item = String> {
        let over = self
            .pairs()
            .filter(move |(run, row)| self.threshold.is_some_and(|it| counts(row, *run, it)));
        over.map(|(run, row)| {
            let (name, topic, figure) =
                (&self.names[run], row.topic.name(), row.figure.describe().1);
            let (before, after) = (value(row, 0), value(row, run));
            let change = row.change(run).map(percent).unwrap_or_default();
            format!(
                "{name}: {topic} ({}), {figure}: {before} to {after} ({change})",
                subject(row)
            )
        })
    }
}
