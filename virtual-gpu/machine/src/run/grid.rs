//! Deals out a grid's blocks.
//!
//! Blocks normally run one after another. More become resident only while those that are seem to
//! wait for something, as far as a real GPU would have room for them.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::block::{Block, Turn};
use super::global::GlobalMemory;
use crate::code::Code;
use crate::link::KernelLayout;
use crate::{Fault, Kernel, Launch, Memory, Outcome, Program, RunError};

const MAX_BLOCK_THREADS: u64 = 1024;
const MAX_SHARED_BYTES: u64 = 1 << 20;
const THREADS_PER_SM: u64 = 2048;
const BLOCKS_PER_SM: u64 = 32;

/// Rounds of spinning after which a grid that still writes gets another block, and one that does
/// not starts to sleep.
const PATIENCE: u32 = 64;
const NAP: Duration = Duration::from_micros(50);

/// What all the blocks of a run share.
pub(crate) struct Grid<'a> {
    pub program: &'a Program,
    pub launch: &'a Launch<'a>,
    pub layout: &'a KernelLayout,
    pub(super) entry: &'a Code,
    pub block_threads: u32,
    pub parameters: Vec<Cell<u64>>,
    pub(super) global: GlobalMemory<'a>,
    /// Whether global or shared memory may have changed in this round.
    pub(super) wrote: bool,
    pub(super) instructions: u64,
}

pub(crate) fn run_grid(
    program: &Program,
    launch: &Launch<'_>,
    memory: &dyn Memory,
) -> Result<Outcome, RunError> {
    let mut grid = Grid::new(program, launch, memory).map_err(|problem| RunError {
        kernel: (program.kernels.get(launch.kernel)).map_or_else(String::new, |k| k.name.clone()),
        block: [0; 3],
        instruction: String::new(),
        fault: Fault::InvalidLaunch(problem.to_owned()),
    })?;
    grid.run()?;
    Ok(Outcome {
        warp_instructions: grid.instructions,
        pages: grid.global.into_log(),
    })
}

fn volume(dimensions: [u32; 3]) -> u64 {
    dimensions
        .iter()
        .fold(1, |volume: u64, &size| volume.saturating_mul(size.into()))
}

fn check(kernel: &Kernel, launch: &Launch<'_>, variables: usize) -> Result<(), &'static str> {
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
            launch.variable_addresses.len() == variables,
            "not one address for each variable",
        ),
        (!launch.sm_ids.is_empty(), "there is no SM"),
    ];
    rules
        .iter()
        .find(|(holds, _)| !holds)
        .map_or(Ok(()), |(_, problem)| Err(*problem))
}

impl<'a> Grid<'a> {
    fn new(
        program: &'a Program,
        launch: &'a Launch<'a>,
        memory: &'a dyn Memory,
    ) -> Result<Self, &'static str> {
        let kernel = program.kernels.get(launch.kernel).ok_or("no such kernel")?;
        check(kernel, launch, program.variables.len())?;
        let layout = &program.layouts[launch.kernel];
        let word = |bytes: &[u8]| {
            Cell::new(
                bytes
                    .iter()
                    .rev()
                    .fold(0, |word, &byte| word << 8 | u64::from(byte)),
            )
        };
        Ok(Self {
            program,
            launch,
            layout,
            entry: program.code(layout.function).ok_or("no such kernel")?,
            block_threads: volume(launch.block) as u32,
            parameters: launch.parameters.chunks(8).map(word).collect(),
            global: GlobalMemory::new(memory, launch.log_pages),
            wrote: false,
            instructions: 0,
        })
    }

    fn residency_limit(&self) -> u64 {
        if self.launch.cooperative_workspace.is_some() {
            return u64::MAX;
        }
        let per_sm = BLOCKS_PER_SM.min(THREADS_PER_SM / u64::from(self.block_threads));
        per_sm * self.launch.sm_ids.len() as u64
    }

    fn run(&mut self) -> Result<(), RunError> {
        let mut unstarted = 0..volume(self.launch.grid);
        let mut resident: Vec<Block<'a>> = Vec::new();
        let mut spare = None;
        let (mut spinning_rounds, mut idle_rounds) = (0_u32, 0_u32);
        let mut wanted = 1;
        loop {
            let room = self.residency_limit() - resident.len() as u64;
            for number in unstarted.by_ref().take(room.min(wanted) as usize) {
                resident.push(Block::start(self, number, spare.take()));
            }
            if resident.is_empty() {
                return Ok(());
            }
            let round = self.round(&mut resident, &mut spare)?;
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
            let stuck = idle || spinning_rounds % PATIENCE == PATIENCE - 1;
            wanted = if stuck { resident.len() as u64 } else { 0 }.max(resident.is_empty().into());
            match idle_rounds {
                0 => {}
                1..PATIENCE => std::thread::yield_now(),
                _ => std::thread::sleep(NAP),
            }
        }
    }

    /// Gives each resident block a turn, and retires those that finish.
    fn round(
        &mut self,
        resident: &mut Vec<Block<'a>>,
        spare: &mut Option<Block<'a>>,
    ) -> Result<Turn, RunError> {
        self.wrote = false;
        let mut round = Turn::default();
        let mut index = 0;
        while let Some(block) = resident.get_mut(index) {
            if self.launch.cancel.load(Relaxed) {
                return Err(self.error(block.state.id, String::new(), Fault::Cancelled));
            }
            let turn = block.turn(self)?;
            round.spun |= turn.spun;
            round.worked |= turn.worked;
            if block.is_finished() {
                round.worked = true;
                *spare = Some(resident.remove(index));
            } else {
                index += 1;
            }
        }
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
