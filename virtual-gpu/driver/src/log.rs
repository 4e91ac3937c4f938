//! The access log: what was allocated, and which pages each kernel and copy touched.
//!
//! The processes of a job may all write to one log. Each line has its process's id, and its GPUs and
//! addresses are that process's own.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;
use serde::Serialize;
use uvmprof_settings::VIRTUAL_LOG;
use uvmprof_virtual_abi::{Address, stop};

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Entry<'a> {
    /// The first line of each process, with its GPUs in the order of their ordinals.
    Process {
        uuids: Vec<String>,
    },
    Allocate {
        address: Address,
        bytes: u64,
        memory: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        gpu: Option<i32>,
    },
    /// The allocation at `address` shows physical memory that others may show too.
    Share {
        address: Address,
        /// An id that is the same in every process.
        memory: u64,
        offset: u64,
        /// Whether another process allocated the memory.
        imported: bool,
    },
    Free {
        address: Address,
    },
    Kernel {
        gpu: i32,
        launch: u64,
        name: &'a str,
        reads: &'a BTreeSet<u64>,
        writes: &'a BTreeSet<u64>,
        #[serde(skip_serializing_if = "BTreeSet::is_empty")]
        indirect: &'a BTreeSet<u64>,
        /// Each is a page, then its reads, writes and atomics.
        counts: Vec<[u64; 4]>,
        /// Each is a page, then the bytes written to it.
        bytes_written: Vec<(&'a u64, &'a u64)>,
        instructions: u64,
        warps: u64,
    },
    Fault {
        gpu: i32,
        launch: u64,
        name: &'a str,
    },
    Copy {
        gpu: i32,
        reads: BTreeSet<u64>,
        writes: BTreeSet<u64>,
    },
    Variable {
        name: &'a str,
        gpu: Option<i32>,
        address: Address,
        bytes: u64,
    },
    Heap {
        gpu: i32,
        address: Address,
        bytes: u64,
    },
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    entry: &'a Entry<'a>,
    pid: u32,
}

static LOG: OnceLock<(PathBuf, Mutex<File>)> = OnceLock::new();

/// Appends, because child processes inherit the path.
pub fn open(path: PathBuf) {
    let file = File::options().create(true).append(true).open(&path);
    let file = file.unwrap_or_else(|error| cannot_write(&path, &error));
    LOG.get_or_init(|| (path, Mutex::new(file)));
}

pub fn is_kept() -> bool {
    LOG.get().is_some()
}

impl Entry<'_> {
    /// Does nothing unless there is a log.
    pub fn write(&self) {
        let Some((path, file)) = LOG.get() else {
            return;
        };
        let line = Line {
            entry: self,
            pid: std::process::id(),
        };
        let mut line = serde_json::to_vec(&line).expect("entries hold only numbers and text");
        line.push(b'\n');
        if let Err(error) = file.lock().write_all(&line) {
            cannot_write(path, &error);
        }
    }
}

fn cannot_write(path: &Path, error: &std::io::Error) -> ! {
    stop(format_args!(
        "cannot write the access log {} that {VIRTUAL_LOG} names: {error}",
        path.display()
    ))
}
