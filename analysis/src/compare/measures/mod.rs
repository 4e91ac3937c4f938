//! Each run's figures, under keys that other runs share.

mod memory;

use std::collections::BTreeMap;

pub use self::memory::BETWEEN_GPUS;
use super::sites::labels;
use super::{Aspect, Figure, Run, Topic};
use crate::statistics::{Category, Item, Metric, Summary, matched};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub topic: Topic,
    pub name: Option<String>,
    pub figure: Figure,
    pub aspect: Aspect,
}

pub(super) enum Measure {
    Count(u64),
    /// A sum of times: one sample of a noisy thing.
    Time(u64),
    Samples(Vec<u64>),
}

impl Measure {
    pub fn figures(&self) -> (Option<f64>, Option<Summary>) {
        match self {
            Self::Count(value) | Self::Time(value) => (Some(*value as f64), None),
            Self::Samples(samples) => {
                let summary = Summary::of(samples);
                (summary.map(|it| it.median), summary)
            }
        }
    }
}

/// By the run's index.
pub(super) type Found = BTreeMap<usize, Measure>;

#[derive(Default)]
pub(super) struct Measures {
    all: BTreeMap<Key, Found>,
    /// The one that is being measured.
    run: usize,
}

impl Measures {
    pub fn of(runs: &[Run<'_>]) -> BTreeMap<Key, Found> {
        let mut measures = Self::default();
        let statistics = Vec::from_iter(runs.iter().map(|run| &run.statistics));
        for (name, items) in Category::ALL
            .into_iter()
            .flat_map(|it| matched(&statistics, it))
        {
            for (index, item) in items.into_iter().enumerate() {
                measures.run = index;
                item.into_iter().for_each(|item| measures.item(name, item));
            }
        }
        let labels = labels(runs.iter().map(|run| run.view));
        for (index, (run, labels)) in runs.iter().zip(&labels).enumerate() {
            measures.run = index;
            measures.sharing(run, labels);
            measures.movement(run);
            measures.owned_migrations(run, labels);
            measures.remote_accesses(run, labels);
            measures.hints(run, labels);
        }
        measures.all
    }

    fn found(
        &mut self,
        aspect: Aspect,
        topic: Topic,
        name: Option<&str>,
        figure: Figure,
    ) -> &mut Found {
        let name = name.map(String::from);
        self.all
            .entry(Key {
                topic,
                name,
                figure,
                aspect,
            })
            .or_default()
    }

    fn add(
        &mut self,
        aspect: Aspect,
        topic: Topic,
        name: Option<&str>,
        figure: Figure,
        amount: u64,
    ) {
        let run = self.run;
        let zero = match figure {
            Figure::TotalTime => Measure::Time(0),
            _ => Measure::Count(0),
        };
        let measure = self
            .found(aspect, topic, name, figure)
            .entry(run)
            .or_insert(zero);
        if let Measure::Count(sum) | Measure::Time(sum) = measure {
            *sum = sum.saturating_add(amount);
        }
    }

    fn item(&mut self, name: &str, item: &Item) {
        let (topic, run) = (Topic::Timed(item.category), self.run);
        let (counts, times) = match item.category {
            Category::Transfer if item.is_migration => (None, Aspect::MigrationTimes),
            Category::Transfer => (Some(Aspect::Copies), Aspect::CopyTimes),
            Category::Kernel => (Some(Aspect::Launches), Aspect::KernelTimes),
            Category::Call => (Some(Aspect::Calls), Aspect::CallTimes),
            Category::Range => (Some(Aspect::Ranges), Aspect::RangeTimes),
        };
        let total = |metric| item.samples(metric).into_iter().reduce(u64::saturating_add);
        // Ranges nest, and calls wait for each other, so their sums mean nothing.
        let adds_up = matches!(item.category, Category::Kernel | Category::Transfer);
        if let Some(aspect) = counts {
            for name in adds_up.then_some(None).into_iter().chain([Some(name)]) {
                let sums = [
                    (aspect, Figure::Count, Some(item.count)),
                    (aspect, Figure::Bytes, total(Metric::Size)),
                    (
                        times,
                        Figure::TotalTime,
                        total(Metric::Duration).filter(|_| name.is_none()),
                    ),
                ];
                for (aspect, figure, sum) in sums {
                    sum.into_iter()
                        .for_each(|sum| self.add(aspect, topic, name, figure, sum));
                }
            }
        }
        for (metric, aspect) in [
            (Metric::Duration, times),
            (Metric::Bandwidth, times),
            (Metric::Overhead, Aspect::LaunchTimes),
            (Metric::Slack, Aspect::LaunchTimes),
        ] {
            let samples = item.samples(metric);
            if !samples.is_empty() {
                let found = self.found(aspect, topic, Some(name), Figure::Median(metric));
                found.insert(run, Measure::Samples(samples));
            }
        }
    }
}
