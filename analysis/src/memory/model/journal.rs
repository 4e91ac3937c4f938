//! Writes a replay down, row by row.

use std::ops::Range;

use uvmprof_trace::{Agent, Fault, Migration, Nanos, Page, PageSize};

use super::block::{Block, Effect};
use super::mask::{BLOCK_PAGES, Mask};
use crate::memory::{History, Residence, Source};

/// CUPTI's numbers.
const READ: u32 = 1;
const WRITE: u32 = 2;

/// Pages of a block that an agent has held since some time, and still does.
#[derive(Clone)]
pub struct Stay {
    slot: usize,
    since: Nanos,
    pages: Mask,
}

pub struct Journal {
    agents: Vec<Agent>,
    history: History,
}

fn page(block: u64, index: usize) -> Page {
    Page(block * BLOCK_PAGES as u64 + index as u64)
}

impl Journal {
    pub fn new(agents: Vec<Agent>) -> Self {
        let history = History {
            source: Source::Modelled,
            migrations: Vec::new(),
            faults: Vec::new(),
            residency: Vec::new(),
        };
        Self { agents, history }
    }

    /// The same has just happened in each of the blocks.
    pub fn record(&mut self, blocks: Range<u64>, state: &Block, stays: &mut Vec<Stay>, now: Nanos) {
        let has_rows =
            |effect: &Effect| matches!(effect, Effect::Fault { .. } | Effect::Copy { .. });
        if state.effects.iter().any(has_rows) {
            for block in blocks.clone() {
                (state.effects.iter()).for_each(|effect| self.add_rows(block, *effect, now));
            }
        }
        for (slot, holding) in state.holdings.iter().enumerate() {
            let mut new = holding.resident;
            for stay in stays.iter_mut().filter(|stay| stay.slot == slot) {
                let pages = stay.pages & !holding.resident;
                self.close(blocks.clone(), &Stay { pages, ..*stay }, now);
                stay.pages &= holding.resident;
                new &= !stay.pages;
            }
            stays.push(Stay {
                slot,
                since: now,
                pages: new,
            });
        }
        stays.retain(|stay| !stay.pages.is_empty());
    }

    fn add_rows(&mut self, block: u64, effect: Effect, now: Nanos) {
        let address = |index| PageSize::KiB4.address_of(page(block, index));
        match effect {
            Effect::Fault { by, page, write } => self.history.faults.push(Fault {
                start: now,
                end: now,
                agent: self.agents[by],
                address: address(page),
                count: 1,
                access_type: if write { WRITE } else { READ },
            }),
            Effect::Copy {
                pages,
                from,
                to,
                cause,
            } => {
                self.history
                    .migrations
                    .extend(pages.runs().map(|run| Migration {
                        start: now,
                        end: now,
                        address: address(run.start),
                        bytes: run.len() as u64 * PageSize::KiB4.bytes(),
                        from: self.agents[from],
                        to: self.agents[to],
                        cause,
                    }));
            }
            Effect::Arrival(_) | Effect::RemoteAccess { .. } => {}
        }
    }

    pub fn close(&mut self, blocks: Range<u64>, stay: &Stay, end: Nanos) {
        let agent = self.agents[stay.slot];
        let mut add = |pages| {
            self.history.residency.push(Residence {
                start: stay.since,
                end,
                pages,
                agent,
            })
        };
        if stay.pages == Mask::FULL {
            return add(page(blocks.start, 0)..=page(blocks.end - 1, BLOCK_PAGES - 1));
        }
        for run in stay.pages.runs() {
            (blocks.clone())
                .for_each(|block| add(page(block, run.start)..=page(block, run.end - 1)));
        }
    }

    pub fn finish(self) -> History {
        let mut history = self.history;
        history.migrations.sort_by_key(|it| it.start);
        history.faults.sort_by_key(|it| it.start);
        let span = |it: &Residence| (it.start, it.end, it.agent);
        (history.residency).sort_unstable_by_key(|it| (span(it), *it.pages.start()));
        history.residency.dedup_by(|next, kept| {
            let joins = span(next) == span(kept) && kept.pages.end().0 + 1 == next.pages.start().0;
            if joins {
                kept.pages = *kept.pages.start()..=*next.pages.end();
            }
            joins
        });
        history
    }
}
