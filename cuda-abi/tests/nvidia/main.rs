//! The table against NVIDIA's own driver library and headers. The recorder and the virtual GPUs
//! are both made from it, so nothing else would notice a mistake in it.

mod driver;
mod headers;

use std::path::PathBuf;

fn folders(variable: &str) -> Vec<PathBuf> {
    let folders = std::env::var_os(variable);
    let folders =
        folders.expect("these tests need NVIDIA's files; run them with `cargo xtask test`");
    std::env::split_paths(&folders).collect()
}
