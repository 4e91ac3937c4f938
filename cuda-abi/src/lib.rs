//! The CUDA driver API, declared once for the hooks, our own calls and the virtual GPUs.
//!
//! `table.rs` lists every entry point with its version and signature. It expands into:
//!
//! - [`entry`] and [`ENTRY_POINTS`], with each symbol's name and version;
//! - [`function`], with each symbol's type, for calling it;
//! - [`signature!`] and [`for_all_entry_points!`], which hand signatures to another macro, for
//!   defining a symbol or a wrapper.
//!
//! Enums are plain integers here, because a newer driver may use values that we do not know.

#[macro_use]
mod entry_point;

mod attribute;
mod context;
mod copy;
mod error;
mod graph;
mod launch;
mod memory;
mod table;
mod texture;

pub use {
    attribute::*, context::*, copy::*, entry_point::*, error::*, graph::*, launch::*, memory::*,
    table::*, texture::*,
};

/// Every name that a signature uses, with pointers as C has them.
///
/// A signature's names are resolved where it is expanded, so a crate may instead supply safe types
/// of the same layout for `Out`, `In`, `InOut` and `Text`.
pub mod raw {
    pub use std::ffi::{c_char, c_void};

    pub use crate::{Address, Handle, Status};
    pub use crate::{context::*, copy::*, graph::*, launch::*, memory::*, texture::*};

    /// A place for one result.
    pub type Out<T> = *mut T;
    /// One value that the driver reads.
    pub type In<T> = *const T;
    /// One value that the driver reads and writes.
    pub type InOut<T> = *mut T;
    /// A C string.
    pub type Text = *const c_char;
}

/// An address in the space that the host and all GPUs share.
pub type Address = u64;

/// Any opaque handle: a context, stream, event, module, function or graph.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Handle(pub usize);

impl Handle {
    /// No object; as a stream, the entry point's default.
    pub const NULL: Self = Self(0);
    /// `CU_STREAM_LEGACY`.
    pub const LEGACY_STREAM: Self = Self(1);
    /// `CU_STREAM_PER_THREAD`.
    pub const PER_THREAD_STREAM: Self = Self(2);
}
