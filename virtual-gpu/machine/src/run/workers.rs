//! The threads that run one grid. It starts on one, and takes idle cores once it has run a while.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use super::grid::Grid;
use crate::{Fault, RunError};

/// Warp instructions. Most grids end sooner, and then run their blocks in order.
const MAX_SERIAL_INSTRUCTIONS: u64 = 200_000;

static CORES: LazyLock<u64> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get() as u64));
/// In the whole process.
static BUSY_CORES: AtomicU64 = AtomicU64::new(0);

struct Core;

impl Core {
    fn take(max_busy: u64) -> Option<Self> {
        let take = |busy| (busy < max_busy).then_some(busy + 1);
        BUSY_CORES
            .fetch_update(Relaxed, Relaxed, take)
            .ok()
            .map(|_| Self)
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        BUSY_CORES.fetch_sub(1, Relaxed);
    }
}

/// Clusters start in order, so a block that waits for an earlier one never waits in vain.
#[derive(Default)]
pub(super) struct Workers {
    next_cluster: AtomicU64,
    pub finished_blocks: AtomicU64,
    /// Each has one cluster resident at a time.
    pub helpers: AtomicU64,
    pub has_failed: AtomicBool,
}

impl Workers {
    pub fn take_cluster(&self, clusters: u64) -> Option<u64> {
        Some(self.next_cluster.fetch_add(1, Relaxed)).filter(|number| *number < clusters)
    }
}

impl Grid<'_> {
    /// Runs the grid's own threads to their end.
    pub(super) fn run(&mut self) -> Result<(), RunError> {
        let (workers, _core) = (&Workers::default(), Core::take(u64::MAX));
        let (program, launch, cluster, device) =
            (self.program, self.launch, self.cluster, self.device);
        let (is_child, finished_blocks) = (self.is_child, self.finished_blocks);
        let help = move |_core: Core| {
            let mut grid = Grid::new(program, launch, cluster, device)?;
            grid.is_helper = true;
            (grid.is_child, grid.finished_blocks) = (is_child, finished_blocks);
            let result = grid.run_blocks(workers, |_| {});
            workers.helpers.fetch_sub(1, Relaxed);
            result.map(|()| (std::mem::take(&mut grid.children), grid.into_outcome()))
        };
        let (start, clusters) = (self.instructions, super::volume(self.clusters()));
        thread::scope(|scope| {
            let mut helpers = Vec::new();
            let own = self.run_blocks(workers, |grid| {
                while grid.instructions - start > MAX_SERIAL_INSTRUCTIONS
                    && workers.next_cluster.load(Relaxed) + 1 < clusters
                    && grid.free_cluster_slots(workers) > 1
                    && let Some(core) = Core::take(*CORES)
                {
                    workers.helpers.fetch_add(1, Relaxed);
                    helpers.push(scope.spawn(move || help(core)));
                }
            });
            let mut errors = Vec::from_iter(own.err());
            for helper in helpers {
                match helper
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                {
                    Ok((children, outcome)) => {
                        self.children.ready.extend(children.ready);
                        self.children.tail.extend(children.tail);
                        self.absorb(outcome);
                    }
                    Err(error) => errors.push(error),
                }
            }
            let cause = errors
                .into_iter()
                .min_by_key(|error| error.fault == Fault::Cancelled);
            cause.map_or(Ok(()), Err)
        })
    }
}
