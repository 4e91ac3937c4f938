//! The threads on which a trace is analysed.

use std::num::NonZero;

use anyhow::{Context, Result};

/// Each replay and pass holds its own state, so more threads take more memory.
const MAX_THREADS: usize = 4;
const STACK_BYTES: usize = 8 << 20;

/// `RAYON_NUM_THREADS` overrides their number.
pub fn start() -> Result<()> {
    let mut pool = rayon::ThreadPoolBuilder::new();
    if std::env::var_os("RAYON_NUM_THREADS").is_none() {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        pool = pool.num_threads(cores.min(MAX_THREADS));
    }
    (pool
        .stack_size(STACK_BYTES)
        .use_current_thread()
        .build_global())
    .context("cannot start threads; set RAYON_NUM_THREADS=1 to use none")
}
