//! Deals out a grid's blocks.
//!
//! A thread normally runs blocks one after another. More become resident only while those that are seem to
//! wait for something, as far as a real GPU would have room for them.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::block::{Block, SliceOutcome};
use super::children::Children;
use super::cluster::{Cluster, Membership};
use super::global::GlobalMemory;
use super::little_endian;
use super::workers::Workers;
use crate::code::Code;
use crate::link::KernelLayout;
use crate::{Device, Fault, Launch, Outcome, Program, RunError, Texture};

const MAX_BLOCK_THREADS: u64 = 1024;
const MAX_SHARED_BYTES: u64 = 1 << 20;
const MAX_CLUSTER_BLOCKS: u64 = 16;
const THREADS_PER_SM: u64 = 2048;
const BLOCKS_PER_SM: u64 = 32;

/// Rounds of spinning after which a grid that still writes gets another block, and one that does
/// not starts to sleep.
const MAX_SPIN_ROUNDS: u32 = 64;
const SPIN_SLEEP: Duration = Duration::from_micros(50);

/// What all the blocks of a run share.
pub(crate) struct Grid<'a> {
    pub program: &'a Program,
    pub launch: &'a Launch<'a>,
    pub device: &'a dyn Device,
    pub layout: &'a KernelLayout,
    /// The blocks of a cluster, if the launch or the kernel asks for clusters.
    pub cluster: Option<[u32; 3]>,
    pub textures: BTreeMap<u64, Rc<Texture>>,
    pub(super) entry: &'a Code,
    pub block_threads: u32,
    pub parameters: Vec<Cell<u64>>,
    pub(super) global: GlobalMemory<'a>,
    /// Whether global or shared memory may have changed in this round.
    pub(super) wrote: bool,
    /// Whether the running warp is to give way while its load is under way.
    pub(super) is_loading: bool,
    pub(super) instructions: u64,
    /// Of the grid that the host launched, as last seen.
    pub(super) finished_blocks: u64,
    pub(super) is_child: bool,
    pub(super) is_helper: bool,
    pub(super) children: Children,
}

pub(crate) fn run_grid(
    program: &Program,
    launch: &Launch<'_>,
    cluster: Option<[u32; 3]>,
    device: &dyn Device,
) -> Result<Outcome, RunError> {
    let mut grid = Grid::new(program, launch, cluster, device)?;
    grid.run()?;
    grid.run_children(true)?;
    Ok(grid.into_outcome())
}

pub(crate) fn volume(dimensions: [u32; 3]) -> u64 {
    dimensions
        .iter()
        .fold(1, |volume: u64, &size| volume.saturating_mul(size.into()))
}

/// The x, y and z of the element with this `number`.
fn coordinates(number: u64, dimensions: [u32; 3]) -> [u32; 3] {
    let [width, height, _] = dimensions.map(u64::from);
    [
        number % width,
        number / width % height,
        number / width / height,
    ]
    .map(|n| n as u32)
}

impl<'a> Grid<'a> {
    /// Gives the kernel's code and its cluster shape, or what is wrong with the launch.
    pub(super) fn check(
        program: &'a Program,
        launch: &Launch<'_>,
        cluster: Option<[u32; 3]>,
    ) -> Result<(&'a Code, Option<[u32; 3]>), &'static str> {
        let kernel = program.kernels.get(launch.kernel).ok_or("no such kernel")?;
        let cluster = cluster.or(kernel.required_cluster);
        let blocks = cluster.unwrap_or([1; 3]);
        let threads = volume(launch.block);
        let shared = u64::from(kernel.static_shared_bytes) + u64::from(launch.dynamic_shared_bytes);
        let rules = [
            (volume(launch.grid) > 0, "the grid is empty"),
            (
                (1..=MAX_BLOCK_THREADS).contains(&threads),
                "a block has 1 to 1024 threads",
            ),
            (
                kernel.max_threads.is_none_or(|max| threads <= volume(max)),
                "the block exceeds .maxntid",
            ),
            (
                kernel.required_threads.is_none_or(|r| r == launch.block),
                "the block is not .reqntid",
            ),
            (shared <= MAX_SHARED_BYTES, "too much shared memory"),
            (
                launch.parameters.len() >= kernel.parameter_bytes,
                "too few parameter bytes",
            ),
            (
                launch.variable_addresses.len() == program.variables.len(),
                "not one address for each variable",
            ),
            (!launch.sm_ids.is_empty(), "there is no SM"),
            (
                kernel
                    .required_cluster
                    .is_none_or(|required| required == blocks),
                "the cluster is not .reqnctapercluster",
            ),
            (
                (1..=MAX_CLUSTER_BLOCKS).contains(&volume(blocks)),
                "a cluster has 1 to 16 blocks",
            ),
            (
                (0..3).all(|axis| launch.grid[axis].is_multiple_of(blocks[axis])),
                "the grid is not a whole number of clusters",
            ),
        ];
        if let Some((_, problem)) = rules.iter().find(|(holds, _)| !holds) {
            return Err(problem);
        }
        let entry = program.code(program.layouts[launch.kernel].function);
        Ok((entry.ok_or("no such kernel")?, cluster))
    }

    pub(super) fn new(
        program: &'a Program,
        launch: &'a Launch<'a>,
        cluster: Option<[u32; 3]>,
        device: &'a dyn Device,
    ) -> Result<Self, RunError> {
        let (entry, cluster) =
            Self::check(program, launch, cluster).map_err(|problem| RunError {
                kernel: (program.kernels.get(launch.kernel))
                    .map_or_else(String::new, |k| k.name.clone()),
                block: [0; 3],
                instruction: String::new(),
                fault: Fault::InvalidLaunch(problem.to_owned()),
            })?;
        let words = launch.parameters.chunks(8).map(little_endian);
        Ok(Self {
            program,
            launch,
            device,
            layout: &program.layouts[launch.kernel],
            cluster,
            textures: BTreeMap::new(),
            entry,
            block_threads: volume(launch.block) as u32,
            parameters: words.map(Cell::new).collect(),
            global: GlobalMemory::new(device, launch.log_pages),
            wrote: false,
            is_loading: false,
            instructions: 0,
            finished_blocks: 0,
            is_child: false,
            is_helper: false,
            children: Children::default(),
        })
    }

    /// `%cluster_nctaid`
    pub fn cluster_shape(&self) -> [u32; 3] {
        self.cluster.unwrap_or([1; 3])
    }

    /// `%nclusterid`
    pub fn clusters(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.launch.grid[axis] / self.cluster_shape()[axis])
    }

    fn start_cluster(
        &self,
        number: u64,
        resident: &mut Vec<Block<'a>>,
        spare: &mut Option<Block<'a>>,
    ) {
        let (shape, sm_ids) = (self.cluster_shape(), self.launch.sm_ids);
        let (blocks, corner) = (volume(shape), coordinates(number, self.clusters()));
        let shared_bytes = self.layout.dynamic_start + u64::from(self.launch.dynamic_shared_bytes);
        let cluster = Cluster::new(blocks as u32, self.block_threads, shared_bytes);
        for rank in 0..blocks {
            let within = coordinates(rank, shape);
            let id = [0, 1, 2].map(|axis| corner[axis] * shape[axis] + within[axis]);
            let sm_id = sm_ids[((number * blocks + rank) % sm_ids.len() as u64) as usize];
            let membership = Membership::new(cluster.clone(), rank as u32);
            resident.push(Block::start(self, id, sm_id, membership, spare.take()));
        }
    }

    pub(super) fn into_outcome(self) -> Outcome {
        Outcome {
            warp_instructions: self.instructions,
            pages: self.global.into_log(),
        }
    }

    /// Counts what a helper or a child did as this grid's.
    pub(super) fn absorb(&mut self, outcome: Outcome) {
        self.instructions += outcome.warp_instructions;
        if let Some(log) = &mut self.global.log {
            log.absorb(outcome.pages);
        }
    }

    /// How many this thread may have resident.
    pub(super) fn free_cluster_slots(&self, workers: &Workers) -> u64 {
        let per_sm = BLOCKS_PER_SM.min(THREADS_PER_SM / u64::from(self.block_threads));
        let blocks = match self.launch.cooperative_workspace {
            _ if self.is_helper => return 1,
            Some(_) => u64::MAX,
            None => per_sm * self.launch.sm_ids.len() as u64,
        };
        (blocks / volume(self.cluster_shape())).max(1) - workers.helpers.load(Relaxed)
    }

    /// Takes clusters from the workers until none is left. Calls `when_empty` between them.
    pub(super) fn run_blocks(
        &mut self,
        workers: &Workers,
        when_empty: impl FnMut(&Self),
    ) -> Result<(), RunError> {
        (self.try_blocks(workers, when_empty))
            .inspect_err(|_| workers.has_failed.store(true, Relaxed))
    }

    fn try_blocks(
        &mut self,
        workers: &Workers,
        mut when_empty: impl FnMut(&Self),
    ) -> Result<(), RunError> {
        let (all_clusters, cluster_blocks) =
            (volume(self.clusters()), volume(self.cluster_shape()));
        let mut resident: Vec<Block<'a>> = Vec::new();
        let mut spare = None;
        let (mut spinning_rounds, mut idle_rounds) = (0_u32, 0_u32);
        let mut wanted = 1;
        loop {
            if resident.is_empty() {
                when_empty(self);
            }
            let room = (self.free_cluster_slots(workers) * cluster_blocks)
                .saturating_sub(resident.len() as u64);
            let clusters = (room / cluster_blocks).min(u64::div_ceil(wanted, cluster_blocks));
            for number in (0..clusters).map_while(|_| workers.take_cluster(all_clusters)) {
                self.start_cluster(number, &mut resident, &mut spare);
            }
            if resident.is_empty() {
                return Ok(());
            }
            let round = self.round(workers, &mut resident, &mut spare)?;
            let idle = round.spun && !round.worked && !self.wrote;
            spinning_rounds = if round.spun {
                spinning_rounds.wrapping_add(1)
            } else {
                0
            };
            idle_rounds = if idle {
                idle_rounds.saturating_add(1)
            } else {
                0
            };
            // Doubling spares a grid barrier one round for each block.
            let stuck = idle || spinning_rounds % MAX_SPIN_ROUNDS == MAX_SPIN_ROUNDS - 1;
            wanted = if stuck { resident.len() as u64 } else { 0 }.max(resident.is_empty().into());
            if stuck {
                // Whatever the kernel waits for may itself wait for its memory to be unused.
                self.global.release_regions();
            }
            match idle_rounds {
                0 => {}
                1..MAX_SPIN_ROUNDS => std::thread::yield_now(),
                // It may be a child that they wait for.
                _ if !self.children.ready.is_empty() => self.run_children(false)?,
                _ => std::thread::sleep(SPIN_SLEEP),
            }
        }
    }

    /// Gives each resident block a turn, and retires those that finish.
    fn round(
        &mut self,
        workers: &Workers,
        resident: &mut Vec<Block<'a>>,
        spare: &mut Option<Block<'a>>,
    ) -> Result<SliceOutcome, RunError> {
        self.wrote = false;
        let mut round = SliceOutcome::default();
        let mut index = 0;
        while let Some(block) = resident.get_mut(index) {
            if self.launch.cancel.load(Relaxed) || workers.has_failed.load(Relaxed) {
                return Err(self.error(block.state.id, String::new(), Fault::Cancelled));
            }
            let slice = block.run_slice(self)?;
            round.spun |= slice.spun;
            round.worked |= slice.worked;
            if block.is_finished() {
                round.worked = true;
                if !self.is_child {
                    self.finished_blocks = workers.finished_blocks.fetch_add(1, Relaxed) + 1;
                }
                *spare = Some(resident.remove(index));
            } else {
                index += 1;
            }
        }
        self.device
            .progress(self.finished_blocks, self.instructions);
        Ok(round)
    }

    pub(super) fn error(&self, block: [u32; 3], instruction: String, fault: Fault) -> RunError {
        let kernel = self.program.kernels[self.launch.kernel].name.clone();
        RunError {
            kernel,
            block,
            instruction,
            fault,
        }
    }
}
