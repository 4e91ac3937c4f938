//! Follows who holds each page over time.

use std::ops::{Range, RangeInclusive};

use uvmprof_trace::{Agent, Nanos, Page};

use super::{Change, Clock, each_run};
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
#[derive(Clone, PartialEq)]
pub struct OpenResidence {
    agent: Agent,
    since: Nanos,
    pages: Mask,
}

/// Passes on each residence when it ends.
pub struct Residency<'a>(pub &'a mut dyn FnMut(Residence));

impl Residency<'_> {
    fn close(&mut self, blocks: Range<u64>, open: &OpenResidence, end: Nanos) {
        each_run(blocks, open.pages, |run| {
            (self.0)(Residence {
                start: open.since,
                end,
                pages: run.start..=Page(run.end.0 - 1),
                agent: open.agent,
            });
        });
    }
}

impl Observer for Residency<'_> {
    type State = (Clock, Vec<OpenResidence>);

    fn on_change(&mut self, change: &Change<'_>, (clock, all_open): &mut Self::State) {
        let now = clock.advance(change.time);
        for (slot, &agent) in change.agents.iter().enumerate() {
            let resident = change.resident_on(slot);
            let mut new = resident;
            for open in all_open.iter_mut().filter(|it| it.agent == agent) {
                let pages = open.pages & !resident;
                self.close(
                    change.blocks.clone(),
                    &OpenResidence { pages, ..*open },
                    now,
                );
                open.pages &= resident;
                new &= !open.pages;
            }
            all_open.extend((!new.is_empty()).then_some(OpenResidence {
                agent,
                since: now,
                pages: new,
            }));
        }
        all_open.retain(|it| !it.pages.is_empty());
        all_open.shrink_to(2 * all_open.len());
    }

    fn on_end(&mut self, end: Nanos, blocks: Vec<(Range<u64>, Self::State)>) {
        let held = blocks.iter().filter(|(_, (_, open))| !open.is_empty());
        let end = held.fold(end, |end, (_, (clock, _))| end.max(clock.next()));
        for (blocks, (_, open)) in blocks {
            (open.iter()).for_each(|it| self.close(blocks.clone(), it, end));
        }
    }
}
