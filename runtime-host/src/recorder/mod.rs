//! Records launches, allocations, copies and hints into a sink.
//!
//! From the bottom up:
//!
//! | Modules | Job |
//! |---|---|
//! | `ring`, `epochs`, `drain` | from the records that a GPU publishes to epochs |
//! | `services`, `device`, `contexts` | a recorder for each context, and what they share |
//! | `flight`, `end_marks` | which launches overlap, and when those without a collector end |
//! | `allocations`, `identity`, `kernels`, `twins`, `peers` | tables of what the program has made |
//! | `session` | all of those together |
//! | the rest | what each kind of driver call does to a session |

mod allocations;
mod arguments;
mod block;
pub mod collectors;
mod contexts;
pub mod copies;
mod detail;
mod device;
mod directory;
mod drain;
mod end_marks;
mod epochs;
pub mod filter;
pub mod first_launch;
mod flight;
pub mod free_memory;
pub mod graphs;
pub mod hints;
pub mod identity;
mod kernels;
pub mod launches;
pub mod library_calls;
pub mod lifecycle;
pub mod load;
mod manifests;
mod observer;
mod pageable;
mod part;
mod peers;
mod poller;
mod repeats;
mod ring;
mod selection;
mod services;
mod session;
mod streams;
mod switches;
mod twins;

pub use self::arguments::Arguments;
pub use self::block::MemoryBlock;
pub use self::observer::{Observer, Submitted};
pub use self::repeats::Twin;
pub use self::session::Session;
