//! How kernels use each allocation, in the classes of the multi-GPU literature.

use std::collections::BTreeMap;

use uvmprof_trace::{AllocationId, GpuId, PageSet};

use crate::{AllocationDetail, AllocationSharing, Kind, Sharing, Via, View};

/// Each half is `None` unless over 90% of the touched pages agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class {
    pub users: Option<Users>,
    pub usage: Option<Usage>,
    pub pattern: Pattern,
    /// Whether the GPUs' parts of it are many and alternate.
    pub is_interleaved: bool,
}

/// How data passes between GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pattern {
    Private,
    ReadOnlyShared,
    HaloExchange,
    ProducerConsumer,
    Migratory,
    AllToAll,
    FalselyShared,
}

impl Pattern {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Private => "private",
            Self::ReadOnlyShared => "read-only shared",
            Self::HaloExchange => "halo exchange",
            Self::ProducerConsumer => "producer-consumer",
            Self::Migratory => "migratory",
            Self::AllToAll => "all-to-all",
            Self::FalselyShared => "falsely shared",
        }
    }

    fn of(row: &AllocationSharing, by_gpu: &ByGpu, detail: Option<&AllocationDetail>) -> Self {
        let feeds = |from: &GpuId, to: &GpuId| by_gpu[from][1].overlap(&by_gpu[to][0]) > 0;
        let pairs = || {
            by_gpu
                .keys()
                .flat_map(|from| by_gpu.keys().map(move |to| (from, to)))
                .filter(|it| it.0 != it.1)
        };
        let is_false = match detail {
            Some(it) => it.falsely_shared > it.truly_shared,
            // No data can pass if nobody reads what another wrote.
            None => !pairs().any(|(from, to)| feeds(from, to)),
        };
        let feeds_any = |from: &GpuId| pairs().any(|it| it.0 == from && feeds(it.0, it.1));
        match row {
            _ if row.shared == 0 => Self::Private,
            _ if row.shared_written == 0 => Self::ReadOnlyShared,
            _ if is_false && (row.multi_writer > 0 || detail.is_some()) => Self::FalselyShared,
            _ if 4 * row.shared_written <= row.touched
                && by_gpu.values().all(|it| !it[1].is_empty()) =>
            {
                Self::HaloExchange
            }
            _ if 2 * row.multi_writer > row.shared_written => Self::Migratory,
            _ if by_gpu.keys().all(feeds_any) => Self::AllToAll,
            _ => Self::ProducerConsumer,
        }
    }
}

/// The pages that each GPU read, and those that it wrote.
type ByGpu = BTreeMap<GpuId, [PageSet; 2]>;

/// Whether, going up the pages, the user changes far more often than there are users.
fn is_interleaved(by_gpu: &ByGpu, kind: Kind) -> bool {
    let runs = by_gpu
        .iter()
        .flat_map(|(gpu, it)| it[kind as usize].runs().map(move |run| (run, gpu)));
    let mut runs = Vec::from_iter(runs);
    runs.sort_by_key(|it| *it.0.start());
    let changes = runs
        .windows(2)
        .filter(|it| it[0].1 != it[1].1 && it[0].0.end() < it[1].0.start());
    changes.count() >= 3 * by_gpu.len()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Users {
    Private,
    Shared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    ReadOnly,
    WriteOnly,
    Mixed,
}

impl Class {
    pub const fn names(self) -> [&'static str; 2] {
        let users = match self.users {
            Some(Users::Private) => "private",
            Some(Users::Shared) => "shared",
            None => "varied",
        };
        let usage = match self.usage {
            Some(Usage::ReadOnly) => "read-only",
            Some(Usage::WriteOnly) => "write-only",
            Some(Usage::Mixed) => "mixed",
            None => "varied",
        };
        [users, usage]
    }

    /// For each allocation that the view's kernels touched.
    pub fn of_each(view: &View<'_>, sharing: &Sharing) -> BTreeMap<AllocationId, Self> {
        Self::with_details(view, sharing, &view.allocation_details())
    }

    /// Likewise, for a caller that has the view's details already.
    pub(crate) fn with_details(
        view: &View<'_>,
        sharing: &Sharing,
        details: &BTreeMap<Vec<AllocationId>, AllocationDetail>,
    ) -> BTreeMap<AllocationId, Self> {
        let mut pages = BTreeMap::<_, ByGpu>::new();
        for (activity, kind, run) in view.runs(&[Via::Kernel]) {
            for id in run.credited() {
                let kinds = pages
                    .entry(*id)
                    .or_default()
                    .entry(activity.gpu())
                    .or_default();
                kinds[kind as usize].insert_run(run.pages.clone());
            }
        }
        let class = |row: &AllocationSharing| {
            let (by_gpu, [mut read, mut written]) =
                (pages.get(&row.id)?, <[PageSet; 2]>::default());
            for [reads, writes] in by_gpu.values() {
                read |= reads;
                written |= writes;
            }
            let mixed = read.overlap(&written);
            let users = [
                (Users::Private, row.touched - row.shared),
                (Users::Shared, row.shared),
            ];
            let usages = [
                (Usage::ReadOnly, read.len() - mixed),
                (Usage::WriteOnly, written.len() - mixed),
                (Usage::Mixed, mixed),
            ];
            Some((
                row.id,
                Self {
                    users: agreed(&users),
                    usage: agreed(&usages),
                    pattern: Pattern::of(row, by_gpu, details.get(&[row.id][..])),
                    is_interleaved: is_interleaved(
                        by_gpu,
                        if written.is_empty() {
                            Kind::Read
                        } else {
                            Kind::Write
                        },
                    ),
                },
            ))
        };
        sharing.allocations.iter().filter_map(class).collect()
    }
}

fn agreed<T: Copy>(votes: &[(T, u64)]) -> Option<T> {
    let total: u64 = votes.iter().map(|(_, pages)| pages).sum();
    let (winner, _) = votes.iter().find(|(_, pages)| pages * 10 > total * 9)?;
    Some(*winner)
}
