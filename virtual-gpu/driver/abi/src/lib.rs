//! The C types that the virtual driver and runtime exchange, as safe Rust types.
//!
//! The runtime reaches the driver only through `dlopen`, so what both must agree on lives here.

mod attribute;
mod error;
mod export;
mod pointer;
mod stop;
mod structs;

pub use attribute::{DeviceAttribute, FunctionAttribute, PointerAttribute};
pub use error::{Error, Result, Status, StatusNames, ensure};
pub use export::DefaultStream;
pub use pointer::{Address, Handle, Out, Text};
pub use stop::{stop, stop_unsupported};
pub use structs::*;
