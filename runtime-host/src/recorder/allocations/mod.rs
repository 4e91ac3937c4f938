//! The program's live allocations, and the arrays inside them.

mod arrays;
mod table;

pub use self::table::Allocations;
