//! Tells a replay as the rows that the driver would report.

use std::ops::Range;

use smallvec::SmallVec;
use uvmprof_trace::{Cause, Fault, Migration, Nanos, Page, PageSize};

use super::{Change, Effect, each_run, page};
use crate::{CPU, Interconnect, Mask, Observer, Slot};

const BLOCK_BYTES: u64 = PageSize::MiB2.bytes();
/// CUPTI's numbers.
const READ: u32 = 1;
const WRITE: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Row {
    /// The model's stands for one fault on each of `count` consecutive pages.
    Fault(Repeated<Fault>),
    /// A GPU's faults again, as `count` batches.
    Batches(Fault),
    Migration(Repeated<Migration>),
    /// The same migrations again, joined into long ranges. The cause is that of the first.
    Move(Migration),
}

/// The same row in each of some consecutive 2 MiB blocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Repeated<T> {
    pub first: T,
    pub times: u64,
}

/// What can be repeated: it has a time and an address.
pub trait Placed: Copy {
    fn start(&self) -> Nanos;
    fn address(&self) -> u64;
    fn at(self, address: u64) -> Self;
}

macro_rules! placed {
    ($($row:ty),*) => {$(
        impl Placed for $row {
            fn start(&self) -> Nanos {
                self.start
            }

            fn address(&self) -> u64 {
                self.address
            }

            fn at(self, address: u64) -> Self {
                Self { address, ..self }
            }
        }
    )*};
}
placed!(Fault, Migration);

impl<T: Placed> Repeated<T> {
    pub const fn once(first: T) -> Self {
        Self { first, times: 1 }
    }

    pub fn nth(&self, n: u64) -> T {
        self.first.at(self.first.address() + n * BLOCK_BYTES)
    }

    /// The only one that could share a page with `address`, or else all.
    pub fn near(&self, address: Option<u64>) -> impl Iterator<Item = T> {
        let only = address.map(|address| {
            let blocks = (address / BLOCK_BYTES).saturating_sub(self.first.address() / BLOCK_BYTES);
            blocks.min(self.times - 1)
        });
        only.map_or(0..self.times, |n| n..n + 1)
            .map(|n| self.nth(n))
    }
}

pub struct Rows<'a>(pub &'a mut dyn FnMut(Row));

impl Observer for Rows<'_> {
    const FOLLOWS_CHANGES: bool = true;

    fn on_batches(&mut self, batches: Fault) {
        self.0(Row::Batches(batches));
    }

    fn on_change(&mut self, change: &Change<'_>) {
        let (now, blocks, agents, accept) =
            (change.time, &change.blocks, change.agents(), &mut self.0);
        let times = blocks.end - blocks.start;
        let migration = |run: Range<Page>, [from, to]: [Slot; 2], cause| Migration {
            start: now,
            end: now,
            address: PageSize::KiB4.address_of(run.start),
            bytes: (run.end.0 - run.start.0) * PageSize::KiB4.bytes(),
            from: agents[from],
            to: agents[to],
            cause,
        };
        let mut moves = SmallVec::<[([Slot; 2], Cause, Mask); 4]>::new();
        for effect in change.effects {
            match *effect {
                Effect::Fault {
                    by,
                    pages,
                    is_write,
                } => {
                    for run in pages.runs() {
                        let first = Fault {
                            start: now,
                            end: now,
                            agent: agents[by],
                            address: PageSize::KiB4.address_of(page(blocks.start, run.start)),
                            count: run.len() as u64,
                            access_type: if is_write { WRITE } else { READ },
                        };
                        accept(Row::Fault(Repeated { first, times }));
                    }
                }
                Effect::Copy {
                    pages,
                    from,
                    to,
                    cause,
                } => {
                    let is_staged = change.rules.link(to, from) == Interconnect::NoPeers
                        && cause != Cause::Unknown;
                    let legs: &[_] = if is_staged {
                        &[[from, CPU], [CPU, to]]
                    } else {
                        &[[from, to]]
                    };
                    for leg in legs {
                        each_run(blocks.start..blocks.start + 1, pages, |run| {
                            accept(Row::Migration(Repeated {
                                first: migration(run, *leg, cause),
                                times,
                            }));
                        });
                    }
                    match moves.iter_mut().find(|(route, ..)| *route == [from, to]) {
                        Some((_, _, moved)) => *moved |= pages,
                        None => moves.push(([from, to], cause, pages)),
                    }
                }
                _ => {}
            }
        }
        for (route, cause, pages) in moves {
            each_run(blocks.clone(), pages, |run| {
                accept(Row::Move(migration(run, route, cause)))
            });
        }
    }
}
