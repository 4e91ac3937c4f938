//! What one trace costs in each of some scenarios, as a table and as a figure.

use std::io::{self, Write};

use rayon::prelude::*;
use uvmprof_analysis::memory::{Estimate, Machine, Scenario};
use uvmprof_analysis::{NoMatch, View};

use crate::document::{Chapter, Document, Section};
use crate::export::rows::{Rows, rows};
use crate::figure::{Drawing, sweep};
use crate::modelled::model_of;
use crate::sections::modelled::{COST_HEADER, cost_cells, with_range_note};
use crate::words::choices;

pub struct Simulation<'v> {
    pub(crate) view: &'v View<'v>,
    pub(crate) results: Vec<(Scenario, Machine, Estimate)>,
    assumptions: Vec<String>,
}

impl<'v> Simulation<'v> {
    /// Of the view's allocations, over the whole run. All the scenarios must change the same things.
    pub fn of(view: &'v View<'v>, scenarios: Vec<Scenario>) -> Result<Self, NoMatch> {
        let (model, packed) = (
            model_of(view).ok_or(NoMatch::Modelled)?,
            view.packed_pages(),
        );
        let assumptions = model
            .with(scenarios.first().cloned().unwrap_or_default())
            .assumptions();
        let replay = |scenario: Scenario| {
            let model = model.with(scenario.clone());
            let estimate = model.estimate(scenario.policy(), |costs| {
                packed.cost_of(view.allocations.iter().copied(), costs)
            });
            (scenario, model.machine(), estimate)
        };
        Ok(Self {
            view,
            results: scenarios.into_par_iter().map(replay).collect(),
            assumptions,
        })
    }

    pub fn rows(&self) -> Rows<'_> {
        let recorded = self
            .view
            .trace
            .gpus
            .values()
            .map(|it| it.memory_bytes)
            .min();
        let table = rows!(for (scenario, machine, it) in self.results.iter() => {
            "policy": scenario.policy().name,
            "gpu_memory_bytes": scenario.gpu_memory.or(recorded),
            "faults": it.cost.faults,
            "migrated_bytes": it.cost.migrated_bytes,
            "remote_bytes": it.cost.remote_bytes,
            "stall_ns": it.cost.stall_ns,
            "batches": it.cost.batches,
            "stall_low_ns": it.low.stall_ns,
            "stall_high_ns": it.high.stall_ns,
            "range_open": it.is_open(),
            "placement": scenario.placement,
            "prefetch": scenario.prefetch,
            "eviction": scenario.eviction,
            "topology": scenario.topology.map(|it| it.name()),
            "machine": machine.name,
            "source": "modelled",
        });
        let names = self
            .results
            .iter()
            .take(1)
            .flat_map(|it| &it.0.parameters)
            .map(|it| it.name);
        names.enumerate().fold(table, |table, (index, name)| {
            table.with_each(
                name,
                self.results
                    .iter()
                    .map(move |it| it.0.parameters[index].value.as_str()),
            )
        })
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let given = |scenario| {
            choices(scenario)
                .into_iter()
                .filter_map(|(name, value)| Some((name, value?)))
        };
        let names = Vec::from_iter(
            self.results
                .iter()
                .take(1)
                .flat_map(|it| given(&it.0))
                .map(|it| it.0),
        );
        let rows = self.results.iter().map(|(scenario, _, it)| {
            given(scenario)
                .map(|it| it.1)
                .chain(cost_cells(it))
                .collect()
        });
        let table = Section::new("What if")
            .source("modelled, over the whole run")
            .table(&[&names, &COST_HEADER[..]].concat(), names.len(), rows);
        let table = with_range_note(table, self.results.iter().map(|it| &it.2));
        let sections = [
            table,
            Section::new("The model assumes").list(&self.assumptions),
        ];
        Document {
            title: "What if".into(),
            chapters: vec![Chapter::plain(sections)],
        }
        .write_text(out)
    }

    pub fn figure(&self) -> Drawing {
        sweep::sweep(self)
    }
}
