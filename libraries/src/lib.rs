//! The functions of other libraries that the recorder intercepts, and what each call does.
//!
//! `table.rs` has a row for each family of functions: their names, their parameters, and a rule
//! that turns the arguments into a [`Footprint`]. The host runtime's build makes its exports from
//! that, so this crate depends on nothing.

mod blas;
mod call;
mod fft;
mod footprint;
mod lt;
mod nccl;
mod pools;
mod routine;
mod sparse;
mod table;

pub use call::{Call, Library, MAX_WORDS};
pub use footprint::{Footprint, PAGE_BYTES};
pub use pools::PoolChange;
pub use routine::{Effect, Routine, Rule};
pub use table::routines;
