//! What faults, migrations and remote accesses add up to.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::AddAssign;

use uvmprof_trace::Cause;

use crate::observer::Effect;
use crate::rules::Rules;
use crate::{Interconnect, Owner, PAGE_BYTES, SECTOR_BYTES};

macro_rules! cost {
    ($($(#[$doc:meta])* $figure:ident,)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct Cost {
            $($(#[$doc])* pub $figure: u64,)*
        }

        impl Cost {
            fn zip(self, other: Self, join: impl Fn(u64, u64) -> u64) -> Self {
                Self { $($figure: join(self.$figure, other.$figure),)* }
            }
        }
    };
}

cost! {
    /// The pages that faulted, on the CPU and the GPUs.
    faults,
    /// In which the GPUs' faults were served.
    batches,
    migrated_bytes,
    /// The part of those that left a GPU to make room.
    evicted_bytes,
    /// Accessed in another agent's memory.
    remote_bytes,
    /// The time lost to all of these, summed over the agents.
    stall_ns,
    /// The part of it in which the CPU waited for its own faults.
    cpu_stall_ns,
    /// The part of the traffic that rests on no counts: a page is taken to be gone through once.
    assumed_bytes,
    /// The part of the time that does.
    assumed_ns,
}

/// An owner that cost nothing may be absent.
pub type Costs = BTreeMap<Owner, Cost>;

impl Cost {
    pub const fn traffic(self) -> u64 {
        self.migrated_bytes.saturating_add(self.remote_bytes)
    }

    pub(crate) fn times(self, count: u64) -> Self {
        if count == 1 {
            self
        } else {
            self.zip(self, |figure, _| figure.saturating_mul(count))
        }
    }

    /// Of so many of an effect's pages. Batches are timed when their step ends.
    pub(crate) fn of(effect: &Effect, pages: u64, rules: &Rules<'_>, is_cpus: bool) -> Self {
        let (mut cost, machine) = (Self::default(), &rules.machine);
        let time = match *effect {
            Effect::Fault { .. } => {
                cost.faults = pages;
                0.0
            }
            Effect::Copy {
                from,
                to,
                cause,
                pages: all,
            } => {
                let copies = 1 + u64::from(
                    rules.link(to, from) == Interconnect::NoPeers && cause != Cause::Unknown,
                );
                cost.migrated_bytes = pages * PAGE_BYTES * copies;
                cost.evicted_bytes = cost.migrated_bytes * u64::from(cause == Cause::Eviction);
                let bytes = cost.migrated_bytes as f64;
                let share = || 1e3 * pages as f64 / all.len() as f64;
                let own = match cause {
                    // The ideal's, which no link may beat.
                    Cause::Unknown => {
                        return Self::floor(
                            cost.migrated_bytes,
                            rules.fastest_ns_per_byte(),
                            false,
                        );
                    }
                    Cause::UserPrefetch => machine.copy_us * share(),
                    Cause::Fault if is_cpus => {
                        machine.batch_us * share() + bytes * machine.demand_ns_per_byte()
                    }
                    _ => bytes * machine.demand_ns_per_byte(),
                };
                own + bytes * rules.ns_per_byte(to, from)
            }
            Effect::NewBlock { .. } => machine.block_us * 1e3,
            Effect::RemoteAccess {
                by,
                holder,
                bytes_each,
                is_counted,
                ..
            } => {
                cost.remote_bytes = pages.saturating_mul(bytes_each);
                let time = cost.remote_bytes as f64 * rules.ns_per_byte(by, holder);
                if !is_counted {
                    (cost.assumed_bytes, cost.assumed_ns) = (cost.remote_bytes, time.ceil() as u64);
                }
                time
            }
            Effect::Arrival(_) | Effect::Throttle => 0.0,
        };
        cost.stall_ns = time.ceil() as u64;
        cost.cpu_stall_ns = if is_cpus { cost.stall_ns } else { 0 };
        cost
    }

    /// Of bytes that must cross a link.
    pub(crate) fn floor(bytes: u64, ns_per_byte: f64, is_counted: bool) -> Self {
        let stall_ns = (bytes as f64 * ns_per_byte) as u64;
        let (assumed_bytes, assumed_ns) = if is_counted {
            (0, 0)
        } else {
            (bytes, stall_ns)
        };
        Self {
            migrated_bytes: bytes,
            stall_ns,
            assumed_bytes,
            assumed_ns,
            ..Self::default()
        }
    }

    /// If each page without counts had one sector's worth of accesses.
    fn least(mut self) -> Self {
        let spared = |assumed: u64| assumed - assumed / (PAGE_BYTES / SECTOR_BYTES);
        let traffic = if self.remote_bytes > 0 {
            &mut self.remote_bytes
        } else {
            &mut self.migrated_bytes
        };
        *traffic = traffic.saturating_sub(spared(self.assumed_bytes));
        self.stall_ns = self.stall_ns.saturating_sub(spared(self.assumed_ns));
        self
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = self.zip(other, u64::saturating_add);
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |sum, it| sum.zip(it, u64::saturating_add))
    }
}

/// A cost, and how far what the trace does not tell could move each of its figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Estimate {
    /// If kernels take turns, and go through a page once unless their accesses were counted.
    pub cost: Cost,
    pub low: Cost,
    /// See [`Self::is_open`].
    pub high: Cost,
}

impl Estimate {
    /// From the cost in turn, and under the other interleavings.
    pub fn new(cost: Cost, others: impl IntoIterator<Item = Cost>) -> Self {
        let (mut low, mut high) = (cost.least(), cost);
        for other in others {
            (low, high) = (low.zip(other.least(), u64::min), high.zip(other, u64::max));
        }
        Self { cost, low, high }
    }

    /// Whether remote bytes and time have no upper end, because a remote page without counts may
    /// have been read any number of times.
    pub const fn is_open(&self) -> bool {
        self.high.remote_bytes > 0 && self.high.assumed_bytes > 0
    }
}
