//! Living inside someone else's process: its loader, threads, signals, clock and environment.

pub mod clock;
pub mod counter;
pub mod debug_log;
pub mod file_marks;
pub mod loader;
pub mod panics;
pub mod per_process;
pub mod settings;
pub mod stderr;
pub mod threads;
