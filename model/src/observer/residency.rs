//! Follows who holds each page over time.

use std::ops::{Range, RangeInclusive};

use rangemap::RangeMap;
use uvmprof_trace::{Agent, Nanos, Page};

use super::{Change, each_run};
use crate::{Mask, Observer};

/// A span in which an agent held a copy of some 4 KiB pages.
#[derive(Clone, Debug, PartialEq)]
pub struct Residence {
    pub start: Nanos,
    pub end: Nanos,
    pub pages: RangeInclusive<Page>,
    pub agent: Agent,
}

/// Pages of a block that an agent has held since some time, and still does.
#[derive(Clone, PartialEq, Eq)]
struct Open {
    agent: Agent,
    since: Nanos,
    pages: Mask,
}

/// Passes on each residence when it ends.
pub struct Residency<'a> {
    accept: &'a mut dyn FnMut(Residence),
    by_block: RangeMap<u64, Vec<Open>>,
}

impl<'a> Residency<'a> {
    pub fn new(accept: &'a mut dyn FnMut(Residence)) -> Self {
        Self {
            accept,
            by_block: RangeMap::new(),
        }
    }

    fn close(&mut self, blocks: Range<u64>, open: &Open, end: Nanos) {
        each_run(blocks, open.pages, |run| {
            (self.accept)(Residence {
                start: open.since,
                end,
                pages: run.start..=Page(run.end.0 - 1),
                agent: open.agent,
            });
        });
    }
}

impl Observer for Residency<'_> {
    const FOLLOWS_CHANGES: bool = true;

    fn on_change(&mut self, change: &Change<'_>) {
        let Range { start, end } = change.blocks;
        let known = self
            .by_block
            .overlapping(start..end)
            .map(|(run, open)| (run.start.max(start)..run.end.min(end), open.clone()));
        let new = self
            .by_block
            .gaps(&change.blocks)
            .map(|run| (run, Vec::new()));
        for (blocks, mut all_open) in Vec::from_iter(known.chain(new)) {
            for (slot, &agent) in change.agents().iter().enumerate() {
                let resident = change.resident_on(slot);
                let mut pages = resident;
                for open in all_open.iter_mut().filter(|it| it.agent == agent) {
                    self.close(
                        blocks.clone(),
                        &Open {
                            pages: open.pages & !resident,
                            ..*open
                        },
                        change.time,
                    );
                    open.pages &= resident;
                    pages &= !open.pages;
                }
                all_open.extend((!pages.is_empty()).then_some(Open {
                    agent,
                    since: change.time,
                    pages,
                }));
            }
            all_open.retain(|it| !it.pages.is_empty());
            all_open.shrink_to_fit();
            self.by_block.insert(blocks, all_open);
        }
    }

    fn on_end(&mut self, end: Nanos) {
        for (blocks, open) in std::mem::take(&mut self.by_block) {
            open.iter()
                .for_each(|it| self.close(blocks.clone(), it, end));
        }
    }
}
