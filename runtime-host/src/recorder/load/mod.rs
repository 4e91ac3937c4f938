//! Probes for code that was built without them, added as the program loads it.
//!
//! ```text
//! the program's image ─► its machine code's registers and architecture
//!          │                                   │
//!          └─► PTX ─► rewriter, or cache ◄─────┘
//!                            └─► driver, in the image's place
//! ```
//!
//! One image is loaded, by the kind of call that the program made. Unloading another would spoil a
//! capture, and asking the driver about a library would load it, which waits for running kernels
//! and needs a context. If any step fails, the program's own call is made.

pub mod budget;
mod cache;
mod candidate;
mod fatbins;
mod image;
pub mod links;
pub mod postponed;
pub mod ptxas;
pub mod recipes;
mod refusal;
mod replace;
mod rewrite;

pub use self::image::unload_library;
pub use self::refusal::explain_refusals;
pub use self::replace::{from_file, from_memory};
