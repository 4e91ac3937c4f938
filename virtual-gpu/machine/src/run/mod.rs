//! Runs a grid. On each thread blocks take turns, and within them warps, and within those lanes.

mod access;
mod barriers;
mod block;
mod builtins;
mod bytes;
mod call;
mod children;
mod cluster;
mod context;
mod global;
mod grid;
mod path;
mod spin;
mod stack;
mod warp;
mod workers;

pub(crate) use access::{Access, AtomicFn};
pub(crate) use bytes::{Location, little_endian};
pub(crate) use context::Context;
pub(crate) use grid::{run_grid, volume};
