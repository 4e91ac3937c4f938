//! Streams, events and the state of captures, whatever the work in them is.

pub mod capture;
pub mod event;
mod interprocess;
pub mod stream;
pub mod waits;
