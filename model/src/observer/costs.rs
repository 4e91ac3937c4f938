//! Sums faults and traffic for each owner.

use std::collections::BTreeMap;
use std::iter::Sum;

use uvmprof_trace::Nanos;

use crate::{Observer, Owner};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// The CPU's and the GPUs'.
    pub faults: u64,
    pub migrated_bytes: u64,
    /// Accessed in another agent's memory: 4 KiB a page and epoch, unless accesses were counted.
    pub remote_bytes: u64,
}

impl Cost {
    pub const fn traffic(self) -> u64 {
        self.migrated_bytes + self.remote_bytes
    }

    const fn plus(self, other: Self) -> Self {
        Self {
            faults: self.faults + other.faults,
            migrated_bytes: self.migrated_bytes + other.migrated_bytes,
            remote_bytes: self.remote_bytes + other.remote_bytes,
        }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Self::plus)
    }
}

/// An owner that cost nothing may be absent.
pub type Costs = BTreeMap<Owner, Cost>;

impl Observer for Costs {
    type State = ();

    fn on_cost(&mut self, _: Nanos, owner: Owner, cost: Cost) {
        let total = self.entry(owner).or_default();
        *total = total.plus(cost);
    }
}
