//! The C types that the virtual driver and runtime exchange, as safe Rust types.
//!
//! The runtime reaches the driver only through `dlopen`, so what both must agree on lives here.

mod attribute;
mod copy;
mod error;
mod export;
mod graph;
mod pointer;
mod pool;
mod stop;
mod structs;
mod texture;

pub use attribute::{DeviceAttribute, FunctionAttribute, PointerAttribute};
pub use error::{Error, Result, Status, StatusNames, ensure};
pub use export::DefaultStream;
pub use pointer::{Address, Handle, Out, Text, given, list};
pub use stop::{stop, stop_unsupported};
pub use {copy::*, graph::*, pool::*, structs::*, texture::*};
