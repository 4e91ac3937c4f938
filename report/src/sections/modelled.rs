//! The model's sections: classes, other policies, advice, and how far to trust it.

use std::cmp::{Ordering, Reverse};

use bytesize::ByteSize;
use uvmprof_analysis::file_name;
use uvmprof_analysis::memory::{Advice, Compared, Estimate, ModelError};
use uvmprof_trace::Nanos;

use crate::Report;
use crate::document::{Block, MAX_ROWS, Section, Step};
use crate::modelled::advice as words;
use crate::modelled::code::{self, Language};
use crate::modelled::{Modelled, model_of, why_withheld};
use crate::sites::MAX_APART;
use crate::words::{allocation_names, duration, with_process};

const FOOTNOTE: &str = "Names and sizes are as at the allocation. Give a prefetch the launch's stream, if \
    it has one. In CUDA 13, device N is {cudaMemLocationTypeDevice, N}, the CPU is \
    {cudaMemLocationTypeHost, 0}, and a prefetch takes one more argument, 0, after that.";

fn bytes(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

impl Report<'_> {
    pub(super) fn policy_sections(&self) -> Vec<Section> {
        let sections = self.modelled().iter().flat_map(|it| {
            let assumptions = Section::new("The model assumes").list(&it.assumptions);
            [policy_section(it), assumptions]
                .into_iter()
                .chain(it.error.as_ref().map(error_section))
        });
        sections.collect()
    }

    pub(super) fn class_section(&self) -> Option<Section> {
        let groups = self.site_groups(MAX_APART).into_iter();
        let mut classes = Vec::from_iter(groups.filter_map(|group| {
            let all = group
                .members
                .iter()
                .filter_map(|it| self.classes().get(&it.0.id));
            let common = |one: [&'static str; 2], other: [&str; 2]| {
                [0, 1].map(|half| {
                    if one[half] == other[half] {
                        one[half]
                    } else {
                        "varied"
                    }
                })
            };
            Some((all.map(|it| it.names()).reduce(common)?, group))
        }));
        classes.sort_by_key(|(_, group)| Reverse(group.bytes()));
        let rows = classes
            .iter()
            .take(MAX_ROWS)
            .map(|([sharing, access], group)| {
                let id = group.first().id;
                vec![
                    id.to_string(),
                    with_process(self.view.trace, id, group.name()),
                    sharing.to_string(),
                    access.to_string(),
                ]
            });
        (!classes.is_empty()).then(|| {
            Section::new(
                "Classes: what over 90% of the pages that kernels touched agree on, else `varied`",
            )
            .table(&["id", "name", "sharing", "access"], 4, rows)
            .remainder(classes.len())
        })
    }

    pub(super) fn advice_section(&self) -> Option<Section> {
        model_of(self.view)?;
        let section = if !self.view.knows_cpu() {
            Section::new("Advice: none is given")
        } else if self.advice().is_empty() {
            Section::new("Advice")
                .source("modelled")
                .sentence("No hint that was tried saves enough to add it.")
        } else {
            let steps = self.advice().iter().map(|it| self.advice_step(it));
            Section::new("Advice")
                .source("modelled; figures are of the whole run, each with the advice above it")
                .with([Block::Steps(steps.collect())])
                .note_if(
                    self.advice()
                        .iter()
                        .any(|it| Language::of(self.view.trace, it) != Language::Python),
                    FOOTNOTE,
                )
        };
        Some(section.with(why_withheld(self.view).map(|it| Block::Sentence(it.into()))))
    }

    fn advice_step(&self, advice: &Advice) -> Step {
        let (trace, before, after) = (self.view.trace, advice.before, advice.after);
        let site = words::frame(trace, advice).map_or("-".into(), ToString::to_string);
        let ids = match &advice.allocations[..] {
            [only] => format!("id {only}"),
            all => format!("{} allocations from id {}", all.len(), all[0]),
        };
        let neighbours = match &advice.packed_with[..] {
            [] => String::new(),
            others => format!(", on a page with {}", allocation_names(trace, others)),
        };
        let mut name = words::name(trace, advice).unwrap_or_else(|| "pointer".into());
        name.extend(words::processes(trace, advice).map(|it| format!(" of {it}")));
        let title = format!(
            "{name} ({ids}, {}){neighbours}: {}, {}.",
            file_name(&site),
            words::describe(advice.plan.remedy).1,
            words::place(trace, advice),
        );
        let change = bytes(before.traffic().abs_diff(after.traffic()));
        let traffic = match after.traffic().cmp(&before.traffic()) {
            Ordering::Less => format!("{change} less traffic, leaving {}", bytes(after.traffic())),
            Ordering::Equal => "the same traffic".into(),
            Ordering::Greater => format!("{change} more traffic"),
        };
        let saving = format!(
            "Saves {} of {}. Faults {} → {}, with {traffic}.",
            time(before.stall_ns.saturating_sub(after.stall_ns)),
            time(before.stall_ns),
            before.faults,
            after.faults
        );
        let code = code::source(trace, advice, Language::of(trace, advice)).into_iter();
        Step {
            action: title.into(),
            paragraphs: vec![saving.into()],
            code: code.map(Into::into).collect(),
        }
    }
}

fn time(nanoseconds: u64) -> String {
    duration(Nanos(nanoseconds))
}

pub(crate) const COST_HEADER: [&str; 6] = [
    "faults",
    "migrated",
    "remote",
    "traffic",
    "stall",
    "range of the stall",
];

pub(crate) fn cost_cells(estimate: &Estimate) -> [String; 6] {
    let (cost, low, high) = (estimate.cost, estimate.low.stall_ns, estimate.high.stall_ns);
    let range = match estimate.is_open() {
        true => format!("{} to {}+", time(low), time(high)),
        false if low == high => "-".into(),
        false => format!("{} to {}", time(low), time(high)),
    };
    [
        cost.faults.to_string(),
        bytes(cost.migrated_bytes),
        bytes(cost.remote_bytes),
        bytes(cost.traffic()),
        time(cost.stall_ns),
        range,
    ]
}

pub(crate) fn with_range_note<'e>(
    section: Section,
    mut all: impl Iterator<Item = &'e Estimate>,
) -> Section {
    section.note_if(
        all.any(Estimate::is_open),
        "A range with + has no upper end, since a remote page may have been read any number of times. Do not rank such a policy until you have recorded with --detail.",
    )
}

fn policy_section(modelled: &Modelled) -> Section {
    let rows = modelled.policies.iter().map(|(policy, it)| {
        [policy.name.into()]
            .into_iter()
            .chain(cost_cells(it))
            .collect()
    });
    let section = Section::new("What if the driver had another policy")
        .source("modelled, over the whole run")
        .table(&[&["policy"], &COST_HEADER[..]].concat(), 1, rows);
    with_range_note(section, modelled.policies.iter().map(|it| &it.1))
}

fn error_section(error: &ModelError) -> Section {
    let row = |name: String, figure: Option<Compared>, show: fn(u64) -> String| match figure {
        Some(it) => {
            let error = it
                .error()
                .map_or("-".into(), |it| format!("{:+.1}%", it * 100.0));
            vec![name, show(it.measured), show(it.modelled), error]
        }
        None => vec![name, "not recorded".into(), "-".into(), "-".into()],
    };
    let count = |count: u64| count.to_string();
    let totals = [
        row("CPU faults".into(), error.cpu_faults, count),
        row("GPU fault batches".into(), error.gpu_faults, count),
        row("migrated".into(), error.migrated_bytes, bytes),
    ];
    let mut routes = Vec::from_iter(&error.routes);
    routes.sort_by_key(|(_, it)| Reverse(it.measured.max(it.modelled)));
    let largest = routes.iter().take(MAX_ROWS).map(|((from, to, cause), it)| {
        row(
            format!("  {from} → {to}, {}", cause.name()),
            Some(**it),
            bytes,
        )
    });
    let caveat = match error.is_measured_whole {
        true => "",
        false => ", against measurements that are incomplete",
    };
    let rows = totals.into_iter().chain(largest);
    Section::new(format!("The model's error, over the whole run{caveat}"))
        .table(&["", "measured", "modelled", "error"], 1, rows)
        .remainder(routes.len())
}
