//! The ideal's cost where accesses were counted: each 32-byte sector crosses a link only to be read
//! after another agent wrote it. A remote access can carry less than a page, so pages are no floor.

use std::ops::RangeInclusive;

use uvmprof_trace::{Memory, Page, PageSet, PageSize, WORD_BYTES};

use super::tenants::Tenants;
use crate::schedule::{Action, Schedule};
use crate::{CPU, Cost, Costs, PAGE_BYTES, SECTOR_BYTES};

const PAGE_SECTORS: u64 = PAGE_BYTES / SECTOR_BYTES;

pub fn costs(schedule: &Schedule<'_>, ns_per_byte: f64) -> Costs {
    let (mut costs, mut tenants) = (Costs::new(), Tenants::default());
    // For each agent, the sectors of which it lacks the latest contents.
    let mut stale = vec![PageSet::default(); schedule.agents.len()];
    let write = |stale: &mut [PageSet], by, sectors: &PageSet| {
        for (slot, own) in stale.iter_mut().enumerate() {
            if slot == by {
                *own -= sectors
            } else {
                *own |= sectors
            }
        }
    };
    for step in &schedule.steps {
        match &step.action {
            Action::Allocate(it) | Action::Free(it) if it.memory == Memory::Managed => {
                tenants.set_live(schedule, it, matches!(step.action, Action::Allocate(_)));
                // Its first and last pages may have another allocation too, which only lowers the floor.
                let sectors = of_pages([PageSize::KiB4.pages_of(it.address, it.bytes)].into_iter());
                stale.iter_mut().for_each(|own| *own -= &sectors);
            }
            Action::Fill(pages) => write(&mut stale, CPU, &of_pages([pages.clone()].into_iter())),
            Action::Access(work) => {
                let mut all = [PageSet::default(), PageSet::default()];
                for member in schedule.members(work) {
                    let words = member
                        .detail(schedule.trace)
                        .map(|it| [&it.words_read, &it.words_written]);
                    for (kind, pages) in [&member.reads, &member.writes].into_iter().enumerate() {
                        let whole = of_pages(pages.runs());
                        all[kind] |=
                            &words.map_or_else(|| whole.clone(), |it| &whole & &of_words(it[kind]));
                    }
                }
                let needed = &stale[work.by] & &all[0];
                for run in needed.runs() {
                    let (mut next, end) = (run.start().0, run.end().0 + 1);
                    for (pages, owner) in
                        tenants.within(next / PAGE_SECTORS..end.div_ceil(PAGE_SECTORS))
                    {
                        let own =
                            next.max(pages.start * PAGE_SECTORS)..end.min(pages.end * PAGE_SECTORS);
                        costs.entry(owner).or_default().migrated_bytes +=
                            own.end.saturating_sub(own.start) * SECTOR_BYTES;
                        next = next.max(own.end);
                    }
                }
                stale[work.by] -= &needed;
                write(&mut stale, work.by, &all[1]);
            }
            _ => {}
        }
    }
    costs
        .values_mut()
        .for_each(|it| *it = Cost::floor(it.migrated_bytes, ns_per_byte, true));
    costs
}

fn of_pages(runs: impl Iterator<Item = RangeInclusive<Page>>) -> PageSet {
    let mut sectors = PageSet::default();
    runs.for_each(|it| {
        sectors.insert_run(
            Page(it.start().0 * PAGE_SECTORS)..=Page((it.end().0 + 1) * PAGE_SECTORS - 1),
        )
    });
    sectors
}

fn of_words(words: &PageSet) -> PageSet {
    let (mut sectors, sector) = (PageSet::default(), |word: &Page| {
        Page(word.0 / (SECTOR_BYTES / WORD_BYTES))
    });
    words
        .runs()
        .for_each(|it| sectors.insert_run(sector(it.start())..=sector(it.end())));
    sectors
}
