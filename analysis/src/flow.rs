//! Who feeds whom: the pages that one agent wrote and another read next.

use std::collections::HashMap;

use rangemap::RangeMap;
use uvmprof_trace::Agent;

use crate::memory::update;
use crate::{Kind, Via, View};

#[derive(Debug, PartialEq)]
pub struct Flow {
    /// The CPU, then each GPU.
    pub agents: Vec<Agent>,
    /// Rows write and columns read. A write of a page counts once for each other agent that reads it.
    pub matrix: Vec<Vec<u64>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct LatestWrite {
    by: u8,
    /// A bit for each agent that has yet to read it.
    unread: u128,
}

impl Flow {
    /// In the order of submission. An epoch's reads come before its writes.
    pub fn of(view: &View<'_>) -> Self {
        let gpus = view.trace.gpus.keys().copied().map(Agent::Gpu);
        let agents = Vec::from_iter([Agent::Cpu].into_iter().chain(gpus));
        let mut matrix = vec![vec![0_u64; agents.len()]; agents.len()];
        // A reused address is another page, but a packed one is the same for all that are on it.
        let mut files = HashMap::<_, RangeMap<u64, LatestWrite>>::new();
        for (activity, kind, run) in view.runs(&Via::ALL) {
            let own = agents.partition_point(|it| *it < activity.agent);
            let file = run
                .packing
                .as_ref()
                .map_or(run.allocation, |it| it.tenants.first().copied());
            let (writes, pages) = (
                files.entry(file).or_default(),
                run.pages.start().0..run.pages.end().0 + 1,
            );
            if kind == Kind::Write {
                writes.insert(
                    pages,
                    LatestWrite {
                        by: own as u8,
                        unread: !(1 << own),
                    },
                );
            } else if writes
                .overlapping(&pages)
                .any(|it| it.1.unread >> own & 1 == 1)
            {
                update(writes, pages, |part, it| {
                    let cell = &mut matrix[usize::from(it.by)][own];
                    *cell = cell
                        .saturating_add((part.end - part.start) * (it.unread >> own & 1) as u64);
                    it.unread &= !(1 << own);
                });
            }
        }
        Self { agents, matrix }
    }
}
