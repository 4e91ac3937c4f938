//! Finds the allocation of pages that moved, and what their receiver was running.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use uvmprof_trace::{
    Agent, AllocationId, Cause, Collection, Epoch, Lifetimes, Memory, Migration, Nanos, Page,
    PageSize, Trace,
};

use super::Residence;
use crate::Activity;

/// Of the epochs that had begun, the latest so many may still be running.
const MAX_RUNNING: usize = 32;

#[derive(Clone, Copy, Default)]
pub struct Origin<'t> {
    /// The lowest that it has a page of, or else the one whose padding it is.
    pub allocation: Option<AllocationId>,
    /// Of the agent that received the pages, or that made room.
    pub epoch: Option<Epoch>,
    /// If that is a GPU.
    pub kernel: Option<&'t Collection>,
}

/// It must be asked in the order of time.
pub struct Origins<'t> {
    lifetimes: Lifetimes<'t>,
    /// In the order of their starts.
    epochs: HashMap<Agent, Vec<Activity<'t>>>,
}

impl<'t> Origins<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let managed = trace
            .allocations
            .values()
            .filter(|it| it.memory == Memory::Managed);
        let kernels = Activity::of_running_kernels(trace);
        let mut epochs = HashMap::<_, Vec<_>>::new();
        for it in kernels.chain(Activity::of_cpu(trace)) {
            epochs.entry(it.agent).or_default().push(it);
        }
        epochs
            .values_mut()
            .for_each(|all| all.sort_by_key(|it| it.start));
        Self {
            lifetimes: Lifetimes::new(trace, &Vec::from_iter(managed)),
            epochs,
        }
    }

    pub fn of_migration(&mut self, it: &Migration) -> Origin<'t> {
        let agent = match it.cause {
            Cause::UserPrefetch => None,
            Cause::Eviction => Some(it.from),
            _ => Some(it.to),
        };
        self.find(it.start, it.address..=it.address + (it.bytes - 1), agent)
    }

    /// Cut where allocations begin.
    pub fn of_residence(&mut self, it: Residence, size: PageSize) -> Vec<(Residence, Origin<'t>)> {
        let (first, last) = it.pages.clone().into_inner();
        self.lifetimes.advance_to(it.start);
        let later = self
            .lifetimes
            .live
            .overlapping(size.addresses_of(&it.pages))
            .skip(1);
        let mut starts = Vec::from_iter(
            [first]
                .into_iter()
                .chain(later.map(|it| size.page_at(it.address))),
        );
        starts.dedup();
        let ends = starts[1..].iter().map(|it| Page(it.0 - 1)).chain([last]);
        let part = |(first, last): (&Page, Page)| {
            let origin = self.find(
                it.start,
                size.addresses_of(&(*first..=last)),
                Some(it.agent),
            );
            (
                Residence {
                    pages: *first..=last,
                    ..it.clone()
                },
                origin,
            )
        };
        starts.iter().zip(ends).map(part).collect()
    }

    fn find(
        &mut self,
        time: Nanos,
        addresses: RangeInclusive<u64>,
        agent: Option<Agent>,
    ) -> Origin<'t> {
        self.lifetimes.advance_to(time);
        let (live, block) = (&self.lifetimes.live, PageSize::MiB2.bytes());
        let block_start = addresses.start() / block * block;
        let own = live.overlapping(addresses.clone()).next();
        let allocation = own.or_else(|| live.overlapping(block_start..=*addresses.end()).last());

        let all = agent
            .and_then(|it| self.epochs.get(&it))
            .map_or(&[][..], Vec::as_slice);
        let begun = all[..all.partition_point(|it| it.start <= time)]
            .iter()
            .rev();
        let running = Vec::from_iter(begun.take(MAX_RUNNING).filter(|it| it.end >= time));
        let pages = PageSize::KiB4.pages_of(block_start, block);
        let touches = |it: &&&Activity<'_>| {
            [it.reads, it.writes]
                .iter()
                .any(|set| !set.within(pages.clone()).is_empty())
        };
        let chosen = running
            .iter()
            .filter(|_| running.len() > 1)
            .find(touches)
            .or(running.first());
        Origin {
            allocation: allocation.map(|it| it.id),
            epoch: chosen.map(|it| it.epoch),
            kernel: chosen.and_then(|it| it.collection),
        }
    }
}
