//! How long contexts last, and what goes with them.

pub mod primary;
mod teardown;
