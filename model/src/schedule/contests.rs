//! The pages that kernels on several GPUs touch while nothing orders them.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use smallvec::SmallVec;

use super::{Action, Schedule, Touch, Visit, Work};
use crate::block::Needs;
use crate::{Mask, SECTOR_BYTES, Slot};

/// Within one block.
#[derive(PartialEq, Eq, Hash)]
pub struct Contest {
    /// With counts, each has the most bytes that it takes to one page.
    pub parties: Box<[(Slot, Needs, Option<u64>)]>,
    /// A GPU cannot fault on a page more often than it accesses it.
    pub max_trades: u64,
}

#[derive(Default)]
pub struct Contests {
    pub distinct: Vec<Contest>,
    /// Each with the index of its contest in place of a visit's.
    touches: Vec<Touch>,
    /// By the index of the last step of a wave: its range of those.
    after: Vec<Range<u32>>,
    /// The starts of the ranges that several waves have.
    recurring: HashSet<u32, RandomState>,
}

impl Contests {
    pub fn of(schedule: &Schedule<'_>) -> Self {
        let mut all = Self {
            after: vec![0..0; schedule.steps.len()],
            ..Self::default()
        };
        let kernels = Vec::from_iter(schedule.steps.iter().enumerate().filter_map(
            |(index, step)| match &step.action {
                Action::Access(work) if work.wave.is_some() => Some((index, work)),
                _ => None,
            },
        ));
        let (mut distinct, mut known) = (
            IndexSet::<_, RandomState>::default(),
            HashMap::<_, _, RandomState>::default(),
        );
        let mut by_visits = HashMap::<_, _, RandomState>::default();
        for wave in kernels
            .chunk_by(|one, other| one.1.wave == other.1.wave)
            .filter(|it| it.len() > 1)
        {
            let key = Vec::from_iter(
                wave.iter()
                    .map(|(_, work)| (work.by, schedule.patterns.id(work))),
            );
            all.recurring.extend(
                known
                    .get(&key)
                    .filter(|it: &&Range<u32>| !it.is_empty())
                    .map(|it| it.start),
            );
            let touches = known.entry(key).or_insert_with(|| {
                let first = all.touches.len() as u32;
                each_overlap(schedule, wave, |Range { start, end }, visits| {
                    let contest = *by_visits
                        .entry(visits)
                        .or_insert_with_key(|visits: &Visits| {
                            let visits = visits.iter().map(|(by, it)| {
                                (*by as Slot, &schedule.patterns.visits[*it as usize])
                            });
                            Contest::of(visits).map(|it| distinct.insert_full(it).0 as u32)
                        });
                    all.touches
                        .extend(contest.map(|visit| Touch { start, end, visit }));
                });
                first..all.touches.len() as u32
            });
            all.after[wave[wave.len() - 1].0] = touches.clone();
        }
        Self {
            distinct: distinct.into_iter().collect(),
            ..all
        }
    }

    pub fn after(&self, step: usize) -> &[Touch] {
        &self.touches[self.after[step].start as usize..self.after[step].end as usize]
    }

    /// Whether the same kernels meet on the same pages at another time too.
    pub fn recurs(&self, step: usize) -> bool {
        self.recurring.contains(&self.after[step].start)
    }

    pub fn all(&self) -> &[Touch] {
        &self.touches
    }
}

type Visits = SmallVec<[(u32, u32); 2]>;

/// For each run of blocks that several of the kernels visit: their slots and visits.
fn each_overlap(
    schedule: &Schedule<'_>,
    wave: &[(usize, &Work)],
    mut accept: impl FnMut(Range<u32>, Visits),
) {
    let mut left = Vec::from_iter(
        wave.iter()
            .map(|(_, work)| (work.by as u32, &schedule.patterns.whole(work).touches[..])),
    );
    let mut next = 0;
    loop {
        left.retain_mut(|(_, touches)| {
            *touches = &touches[usize::from(touches.first().is_some_and(|it| it.end <= next))..];
            !touches.is_empty()
        });
        let heads = || left.iter().map(|(by, touches)| (*by, touches[0]));
        let Some(start) = heads()
            .map(|(_, it)| it.start.max(next))
            .min()
            .filter(|_| left.len() > 1)
        else {
            return;
        };
        next = heads()
            .map(|(_, it)| if it.start > start { it.start } else { it.end })
            .min()
            .unwrap_or(u32::MAX);
        let visits = Visits::from_iter(
            heads()
                .filter(|(_, it)| it.start <= start)
                .map(|(by, it)| (by, it.visit)),
        );
        if visits.len() > 1 {
            accept(start..next, visits);
        }
    }
}

impl Contest {
    /// `None` if the visits have no page in common.
    fn of<'v>(visits: impl Iterator<Item = (Slot, &'v Visit)> + Clone) -> Option<Self> {
        let add = |(once, twice): (Mask, Mask), pages: Mask| (once | pages, twice | (once & pages));
        let shared = visits
            .clone()
            .map(|(_, it)| it.reads | it.writes)
            .fold(Default::default(), add)
            .1;
        let mut max_trades = 0u64;
        let parties = Box::<[_]>::from_iter(visits.filter_map(|(by, visit)| {
            let mut needs = visit.needs(shared);
            needs.touched.first()?;
            let counted = visit
                .counted()
                .filter(|(pages, _)| !(Mask::of(pages.clone()) & shared).is_empty());
            let bytes = counted.map(|it| it.1).max();
            match bytes.map(|it| it / SECTOR_BYTES) {
                Some(accesses) => {
                    max_trades = max_trades.saturating_add(accesses.saturating_sub(1))
                }
                // Without counts, what is both read and written may be an atomic.
                None => (max_trades, needs.atomics) = (u64::MAX, needs.writes & visit.reads),
            }
            Some((by, needs, bytes))
        }));
        (!parties.is_empty()).then_some(Self {
            parties,
            max_trades,
        })
    }
}
