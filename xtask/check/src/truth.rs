//! The pages that each launch must show.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use uvmprof_trace::{Collection, GpuId, LaunchId, Page, PageSet, Trace};

/// Pages read, and pages written.
#[derive(Clone, Default)]
pub struct Touched(pub [PageSet; 2]);

impl Touched {
    fn of(collection: &Collection) -> Self {
        Self([collection.reads.clone(), collection.writes.clone()])
    }

    fn union(all: impl Iterator<Item = Self>) -> Self {
        all.fold(Self::default(), |mut sum, one| {
            sum.0
                .iter_mut()
                .zip(&one.0)
                .for_each(|(sum, pages)| *sum |= pages);
            sum
        })
    }

    /// Describes what `other` lacks of this.
    fn beyond(&self, other: &Self) -> Option<String> {
        (0..2).find_map(|kind| {
            let mut extra = self.0[kind].clone();
            other.0[kind].runs().for_each(|run| extra.remove_run(run));
            let Page(first) = *extra.runs().next()?.start();
            Some(format!(
                "{} {}, first at {:#x}",
                extra.len(),
                ["reads", "writes"][kind],
                first << 12
            ))
        })
    }
}

/// Each GPU's launches, in order.
#[derive(Default)]
pub struct Truth {
    pub(crate) launches: BTreeMap<GpuId, Vec<Touched>>,
    /// Whether some launch also touches memory outside all allocations, which is not compared.
    pub(crate) has_unknown_pages: bool,
}

impl Truth {
    /// Returns how many page accesses were compared.
    ///
    /// An epoch may hold only pages of the launches that it names, and those epochs must hold all
    /// of a launch's pages. Where launches do not overlap, that is equality.
    pub fn check(&self, trace: &Trace) -> Result<u64> {
        if let Some(problem) = trace
            .damage
            .map(|damage| damage.to_string())
            .or(trace.gaps.first().cloned())
        {
            bail!("the trace is incomplete: {problem}");
        }
        let mut expected: BTreeMap<LaunchId, &Touched> = BTreeMap::new();
        for gpu in self
            .launches
            .keys()
            .chain(trace.gpus.keys())
            .collect::<BTreeSet<_>>()
        {
            let recorded = trace
                .launches
                .values()
                .filter(|launch| launch.gpu == *gpu && !launch.kernels.is_empty());
            let (recorded, real): (Vec<_>, _) = (
                recorded.collect(),
                self.launches.get(gpu).map_or(&[][..], Vec::as_slice),
            );
            ensure!(
                recorded.len() == real.len(),
                "{gpu} has {} launches, not {}",
                recorded.len(),
                real.len()
            );
            expected.extend(recorded.iter().map(|launch| launch.id).zip(real));
        }

        let mut naming: BTreeMap<LaunchId, Vec<&Collection>> = BTreeMap::new();
        let mut saw_unknown_pages = false;
        for collection in &trace.collections {
            let mut seen = Touched::of(collection);
            if self.has_unknown_pages {
                let known = allocated_pages(trace);
                saw_unknown_pages |= seen
                    .0
                    .iter()
                    .any(|pages| pages.overlap(&known) < pages.len());
                seen.0 = seen.0.map(|pages| &pages & &known);
            }
            saw_unknown_pages |= collection.stray_pages > 0;
            let allowed = Touched::union(
                collection
                    .launches()
                    .filter_map(|id| expected.get(&id).copied().cloned()),
            );
            if let Some(spurious) = seen.beyond(&allowed) {
                bail!(
                    "{} epoch {}: spurious: {spurious}",
                    collection.gpu,
                    collection.epoch
                );
            }
            collection
                .launches()
                .for_each(|id| naming.entry(id).or_default().push(collection));
        }
        for (id, real) in &expected {
            let seen = Touched::union(
                naming
                    .get(id)
                    .into_iter()
                    .flatten()
                    .map(|collection| Touched::of(collection)),
            );
            if let Some(missed) = real.beyond(&seen) {
                bail!("{} launch {id}: missed: {missed}", trace.launches[id].gpu);
            }
        }
        ensure!(
            saw_unknown_pages == self.has_unknown_pages,
            "the trace and the truth differ on whether unknown addresses were touched"
        );
        Ok(expected
            .values()
            .flat_map(|touched| &touched.0)
            .map(PageSet::len)
            .sum())
    }
}

fn allocated_pages(trace: &Trace) -> PageSet {
    let mut pages = PageSet::default();
    for allocation in trace.allocations.values() {
        pages.insert_run(Page(allocation.address >> 12)..=Page(allocation.last_address() >> 12));
    }
    pages
}

#[cfg(test)]
mod tests {
    use uvmprof_trace::Builder;

    use super::*;

    #[test]
    fn a_page_missed_spurious_or_in_the_wrong_epoch_fails() {
        let touched = |read| Touched([[Page(read)].into_iter().collect(), PageSet::default()]);
        let truth = Truth {
            launches: [(GpuId(0), vec![touched(1), touched(2)])].into(),
            has_unknown_pages: false,
        };
        let verdict = |first: &[u64], second: &[u64], overlapping: Vec<LaunchId>| {
            let mut builder = Builder::new(1);
            builder.launch(GpuId(0), "k", first, &[]).overlapping = overlapping;
            builder.launch(GpuId(0), "k", second, &[]);
            truth
                .check(&builder.build())
                .map_err(|error| error.to_string())
        };
        assert_eq!(verdict(&[1], &[2], vec![]), Ok(2));
        assert_eq!(verdict(&[1, 2], &[], vec![LaunchId(1)]), Ok(2));
        assert!(verdict(&[1], &[], vec![]).unwrap_err().contains("missed"));
        assert!(
            verdict(&[1], &[2, 3], vec![])
                .unwrap_err()
                .contains("spurious")
        );
        assert!(
            verdict(&[1, 2], &[], vec![])
                .unwrap_err()
                .contains("spurious")
        );
    }
}
