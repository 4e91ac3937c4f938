//! The model's sections in the report for a terminal.

use std::cmp::{Ordering, Reverse};

use bytesize::ByteSize;
use uvmprof_analysis::memory::{Advice, Class, Compared, ModelError};
use uvmprof_analysis::variable_name;

use super::Modelled;
use super::calls::{self, Toolkit};
use crate::Report;
use crate::text::layout::{MAX_ROWS, paragraph, printable, remainder, table};
use crate::text::sharing::short_site;
use crate::words::allocation_names;

const FOOTNOTE: &str = "Names are those at the allocation. Give a prefetch the launch's stream, if \
    it has one. In CUDA 13, device N is {cudaMemLocationTypeDevice, N}, the CPU is \
    {cudaMemLocationTypeHost, 0}, and a prefetch takes one more argument, 0, after that.";

fn bytes(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

impl Report<'_> {
    pub(crate) fn modelled_sections(&self) -> Vec<String> {
        let mut sections = Vec::from_iter(self.class_section());
        if let Some(modelled) = Modelled::of(self.view) {
            sections.extend([modelled.policy_section(), self.advice_section(&modelled)]);
            sections.push(modelled.assumption_section());
            sections.extend(modelled.error.as_ref().map(error_section));
        }
        sections
    }

    fn class_section(&self) -> Option<String> {
        let trace = self.view.trace;
        let mut classes = Vec::from_iter(Class::of_each(self.view, &self.sharing));
        classes.sort_by_key(|(id, _)| Reverse(trace.allocations[id].bytes));
        let rows = classes.iter().take(MAX_ROWS).map(|(id, class)| {
            let name = variable_name(&trace.sites[&trace.allocations[id].site]);
            let [sharing, access] = class.names().map(String::from);
            vec![
                id.to_string(),
                name.unwrap_or_else(|| "-".into()),
                sharing,
                access,
            ]
        });
        (!classes.is_empty()).then(|| {
            "Classes: what over 90% of the pages that kernels touched agree on, else `varied`\n"
                .to_owned()
                + &table(&["id", "name", "sharing", "access"], 4, rows)
                + &remainder(classes.len())
        })
    }

    fn advice_section(
        &self,
        Modelled {
            advice, withheld, ..
        }: &Modelled,
    ) -> String {
        let withheld = String::from_iter(withheld.iter().map(|why| paragraph("  ", why)));
        if !self.view.knows_cpu() {
            return "Advice: none is given\n".to_owned() + &withheld;
        } else if advice.is_empty() {
            let none = "Advice (modelled)\n  No hint that was tried saves enough to add it.\n";
            return none.to_owned() + &withheld;
        }
        let entries = (1..)
            .zip(advice)
            .map(|(number, it)| self.advice_entry(number, it));
        "Advice (modelled; figures are of the whole run, each with the advice above it)\n"
            .to_owned()
            + &entries.collect::<String>()
            + &paragraph("  ", FOOTNOTE)
            + &withheld
    }

    fn advice_entry(&self, number: usize, advice: &Advice) -> String {
        let (trace, before, after) = (self.view.trace, advice.before, advice.after);
        let site = calls::site(trace, advice);
        let ids = match &advice.allocations[..] {
            [only] => format!("id {only}"),
            all => format!("{} allocations from id {}", all.len(), all[0]),
        };
        let neighbours = match &advice.packed_with[..] {
            [] => String::new(),
            others => format!(", on a page with {}", allocation_names(trace, others)),
        };
        let title = format!(
            "{} ({ids}, {}){neighbours}: {}, {}.",
            variable_name(site).unwrap_or_else(|| "pointer".into()),
            short_site(site),
            calls::describe(advice.plan.remedy).1,
            calls::place(trace, advice),
        );
        let change = bytes(before.traffic().abs_diff(after.traffic()));
        let traffic = match after.traffic().cmp(&before.traffic()) {
            Ordering::Less => format!("{change} less traffic, leaving {}", bytes(after.traffic())),
            Ordering::Equal => "the same traffic".into(),
            Ordering::Greater => format!("{change} more traffic"),
        };
        let saving = format!(
            "Faults {} → {}, with {traffic}.",
            before.faults, after.faults
        );
        let label = format!("  {number}. ");
        let indent = " ".repeat(label.len());
        // Source is never wrapped, so that it can be pasted.
        let source = calls::source(trace, advice, Toolkit::Cuda12).into_iter();
        paragraph(&label, &title)
            + &paragraph(&indent, &saving)
            + &source
                .map(|line| format!("{indent}  {}\n", printable(&line)))
                .collect::<String>()
    }
}

impl Modelled {
    fn policy_section(&self) -> String {
        let rows = self.policies.iter().map(|(policy, cost)| {
            let traffic = [cost.migrated_bytes, cost.remote_bytes, cost.traffic()].map(bytes);
            [policy.name.into(), cost.faults.to_string()]
                .into_iter()
                .chain(traffic)
                .collect()
        });
        "What if the driver had another policy (modelled, over the whole run)\n".to_owned()
            + &table(
                &["policy", "faults", "migrated", "remote", "traffic"],
                1,
                rows,
            )
    }

    fn assumption_section(&self) -> String {
        let lines = self.assumptions.iter().map(|line| paragraph("  - ", line));
        "The model assumes\n".to_owned() + &lines.collect::<String>()
    }
}

fn error_section(error: &ModelError) -> String {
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
        row("GPU faults".into(), error.gpu_faults, count),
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
    format!("The model's error, over the whole run{caveat}\n")
        + &table(
            &["", "measured", "modelled", "error"],
            1,
            totals.into_iter().chain(largest),
        )
        + &remainder(routes.len())
}
