//! Queues of jobs, their worker threads, and the order among those of a context.

pub mod attributes;
mod connections;
pub mod queue;
pub mod schedule;
