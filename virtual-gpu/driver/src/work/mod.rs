//! Work, and the order in which it runs.

pub mod capture;
pub mod event;
pub mod graph;
pub mod grid;
mod progress;
pub mod queue;
mod running;
pub mod schedule;
pub mod stream;

use crate::context::Context;
use crate::memory::transfer::{Copy, Fill};
use grid::Grid;

/// Something that a stream can run, or a graph can hold.
pub enum Work {
    Kernel(Grid),
    Copy(Copy),
    Fill(Fill),
    Host {
        function: extern "C" fn(usize),
        data: usize,
    },
}

impl Work {
    /// The context that a kernel runs in.
    fn kernel_context(&self) -> Option<&Context> {
        match self {
            Self::Kernel(grid) => Some(grid.context()),
            _ => None,
        }
    }

    /// Runs on a stream of `context`, unless that has faulted. A kernel is logged as `launch`.
    fn run(&self, context: &Context, launch: u64) {
        if context.check().is_err() {
            return;
        }
        match self {
            Self::Kernel(grid) => grid.run(launch),
            Self::Copy(copy) => copy.run(context.gpu),
            Self::Fill(fill) => fill.run(context.gpu),
            Self::Host { function, data } => {
                context.flush_output();
                function(*data);
            }
        }
    }
}
