//! All that happened to one page, in order.

use std::ops::RangeInclusive;

use uvmprof_trace::{
    Agent, Allocation, AllocationId, Contention, Fault, Hint, Migration, Nanos, Page, PageSize,
};

use super::spans::join_neighbours;
use super::{Row, Selection, Source, regroup};
use crate::{Activity, Kind, NoMatch, Via, View};

pub struct Story<'t> {
    /// Of the page, in the view's page size.
    pub address: u64,
    pub events: Vec<(Nanos, PageEvent<'t>)>,
}

#[derive(Clone, Debug)]
pub enum PageEvent<'t> {
    Allocated(&'t Allocation),
    Hinted(&'t Hint),
    /// On a packed page, with the allocations that it may have been to.
    Accessed(Activity<'t>, Kind, Vec<AllocationId>),
    Faulted(Fault),
    Contended(&'t Contention),
    Migrated(Migration),
    Held {
        by: Agent,
        until: Nanos,
    },
    Freed(&'t Allocation),
}

impl PageEvent<'_> {
    /// Those of one instant are told in this order, causes before their effects.
    const fn rank(&self) -> u8 {
        match self {
            Self::Allocated(_) => 0,
            Self::Hinted(_) => 1,
            Self::Accessed(..) => 2,
            Self::Faulted(_) => 3,
            Self::Contended(_) => 4,
            Self::Migrated(_) => 5,
            Self::Held { .. } => 6,
            Self::Freed(_) => 7,
        }
    }
}

impl<'t> Story<'t> {
    pub fn of(view: &View<'t>, address: u64) -> Result<Self, NoMatch> {
        let address = view.address_in_job(address)?;
        let events = view.page_events(Some(address)).into_iter();
        let events = Vec::from_iter(events.map(|(time, _, what)| (time, what)));
        if events.is_empty() {
            return Err(NoMatch::Page(uvmprof_trace::job::address_in_process(
                address,
            )));
        }
        let size = view.filter.page_size;
        Ok(Self {
            address: size.address_of(size.page_at(address)),
            events,
        })
    }
}

impl<'t> View<'t> {
    /// On the page at `address`, or else on all. Each has the pages in whose story it is.
    pub fn page_events(
        &self,
        address: Option<u64>,
    ) -> Vec<(Nanos, RangeInclusive<Page>, PageEvent<'t>)> {
        use PageEvent::*;
        let (trace, size) = (self.trace, self.filter.page_size);
        let is_wanted = |pages: &RangeInclusive<Page>| {
            address.is_none_or(|address| pages.contains(&size.page_at(address)))
        };
        let mut events = Vec::new();
        let mut add =
            |time, pages, what| events.extend(is_wanted(&pages).then_some((time, pages, what)));
        let pages = |address, bytes: u64| size.pages_of(address, bytes.max(1));
        for it in &self.allocations {
            add(it.start, pages(it.address, it.bytes), Allocated(it));
            if let Some(time) = trace.frees.get(&it.id) {
                add(*time, pages(it.address, it.bytes), Freed(it));
            }
        }
        for it in &trace.hints {
            add(it.time, pages(it.address, it.bytes), Hinted(it));
        }
        for (it, kind, run) in self.runs(&Via::ALL) {
            let credited = run.packing.map(|it| it.credited).unwrap_or_default();
            add(it.start, run.pages, Accessed(it, kind, credited));
        }
        self.each_row(|source, row| match row {
            Row::Fault(all) => all.near(address).for_each(|it| {
                let count = it.count / source.pages_of(&it);
                for address in
                    (0..source.pages_of(&it)).map(|page| it.address + page * PageSize::KiB4.bytes())
                {
                    add(
                        it.start,
                        pages(address, 1),
                        Faulted(Fault {
                            address,
                            count,
                            ..it
                        }),
                    );
                }
            }),
            Row::Migration(all) => (all.near(address))
                .for_each(|it| add(it.start, pages(it.address, it.bytes), Migrated(it))),
            Row::Move(_) | Row::Batches(_) => {}
        });
        if self.filter.source != Some(Source::Modelled) {
            let selection = Selection::of(self);
            for it in (trace.contentions.iter()).filter(|it| selection.has_contention(it)) {
                add(it.start, pages(it.address, it.bytes), Contended(it));
            }
        }
        if let Some(history) = self.histories().next() {
            let mut residency = Vec::new();
            history.each_residence(|it| {
                if is_wanted(&size.holding(&it.pages)) {
                    residency.push(it);
                }
            });
            for it in regroup(&join_neighbours(residency), size) {
                let (by, until) = (it.agent, it.end);
                add(it.start, it.pages, Held { by, until });
            }
        }
        events.sort_by_key(|(time, _, what)| (*time, what.rank()));
        events
    }
}
