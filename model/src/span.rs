//! Neighbouring blocks that are in the same state.

use std::collections::BTreeMap;
use std::rc::Rc;

use uvmprof_trace::{AllocationId, Page, PageSize};

use crate::block::Block;
use crate::observer::Effect;
use crate::touches::ACCESS_BYTES;
use crate::{BLOCK_PAGES, Cost, Mask, Owner};

#[derive(Clone)]
pub struct Span<S> {
    /// The block after its last.
    pub end: u64,
    pub block: Block,
    /// The parts of each live allocation, by their first pages. Spans that split share them.
    pub parts: Rc<BTreeMap<(Page, AllocationId), (Owner, Mask)>>,
    /// For each GPU that holds pages here, their place in its eviction queue.
    pub ranks: Vec<Option<u64>>,
    /// What the observer remembers.
    pub state: S,
}

impl<S: PartialEq> Span<S> {
    pub fn is_like(&self, other: &Self) -> bool {
        self.ranks == other.ranks
            && self.state == other.state
            && self.block == other.block
            && self.parts == other.parts
    }

    /// Divides what an effect in each of some blocks costs among the owners there.
    pub fn charge(&self, effect: Effect, blocks: u64, mut accept: impl FnMut(Owner, Cost)) {
        let bytes = PageSize::KiB4.bytes();
        let (mut pages, each, figure): (_, _, fn(&mut Cost) -> &mut u64) = match effect {
            Effect::Fault { page, .. } => (Mask::around(page, 1), 1, |it| &mut it.faults),
            Effect::Copy { pages, .. } => (pages, bytes, |it| &mut it.migrated_bytes),
            Effect::RemoteAccess { pages, each } => {
                (pages, each * ACCESS_BYTES, |it| &mut it.remote_bytes)
            }
            Effect::Arrival(_) | Effect::Hit(_) => return,
        };
        while let Some(first) = pages.first() {
            // A block can have thousands of parts. Those of one page have one owner.
            let page = Page((self.end - 1) * BLOCK_PAGES as u64 + first as u64);
            let below = self
                .parts
                .range(..=(page, AllocationId(u64::MAX)))
                .next_back();
            if let Some((_, (owner, own))) = below.filter(|(_, (_, own))| own.has(first)) {
                let mut cost = Cost::default();
                *figure(&mut cost) = (pages & *own).len() * each * blocks;
                accept(*owner, cost);
                pages &= !*own;
            } else {
                pages &= !Mask::around(first, 1);
            }
        }
    }
}
