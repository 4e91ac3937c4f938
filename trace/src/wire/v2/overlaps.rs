//! An epoch names the launches that ran beside its own. With hundreds at once, each epoch names
//! nearly the same ones, so the file has only the change since the GPU's previous epoch.

use std::collections::{BTreeSet, HashMap};

use super::messages::Collection;

/// The launches that each GPU's latest epoch named.
#[derive(Default)]
pub(super) struct Overlaps(HashMap<u32, BTreeSet<u64>>);

impl Overlaps {
    /// Leaves in `overlapping` the launches that came or went.
    pub fn shorten(&mut self, epoch: &mut Collection) {
        let previous = self.0.entry(epoch.gpu).or_default();
        let named = BTreeSet::from_iter(epoch.overlapping.drain(..));
        epoch
            .overlapping
            .extend(named.symmetric_difference(previous));
        *previous = named;
    }

    pub fn restore(&mut self, epoch: &mut Collection) {
        let named = self.0.entry(epoch.gpu).or_default();
        for launch in epoch.overlapping.drain(..) {
            if !named.remove(&launch) {
                named.insert(launch);
            }
        }
        epoch.overlapping.extend(named.iter());
    }
}
