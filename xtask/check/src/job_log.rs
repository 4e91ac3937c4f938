//! The access log of a whole job, as the truth for what `uvmprof` says of another run's traces.
//!
//! The log's processes are joined by their GPUs' UUIDs and by the memory that they share. Addresses
//! differ between runs, so an allocation is known by its GPU, its kind, its size and its place
//! among those like it.
//!
//! Probes add variables to a module and so move the others. All of a GPU's therefore count as one
//! page, and the matrices agree only if those that are used fit in one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use uvmprof_trace::{GpuId, Trace, job};

use crate::access_log::is_variable;

const PAGE_BYTES: u64 = 4096;
const VARIABLE: &str = "variable";

type Uuid = String;

#[derive(Deserialize)]
struct Line {
    pid: u64,
    #[serde(flatten)]
    entry: Entry,
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Entry {
    Process {
        uuids: Vec<Uuid>,
    },
    Allocate {
        address: u64,
        bytes: u64,
        memory: String,
        gpu: usize,
    },
    Variable {
        address: u64,
        bytes: u64,
        gpu: Option<usize>,
    },
    Share {
        address: u64,
        memory: u64,
        offset: u64,
        imported: bool,
    },
    Free {
        address: u64,
    },
    Kernel(Touched),
    Copy(Touched),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Touched {
    gpu: usize,
    reads: Vec<u64>,
    writes: Vec<u64>,
}

/// A row of the `accesses` table.
#[derive(Deserialize)]
struct Row {
    agent: String,
    via: String,
    kind: String,
    allocation: Option<u64>,
    address: Value,
    pages: u64,
}

struct Allocation {
    process: u64,
    gpu: Uuid,
    memory: String,
    bytes: Range<u64>,
    /// In the log, by line.
    life: Range<u64>,
    /// The allocation whose memory it shows, and where in that its own start is.
    alias_of: Option<(usize, u64)>,
}

/// A page of physical memory, by a name that is the same in every run.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Page {
    gpu: Uuid,
    memory: String,
    allocation_bytes: u64,
    /// How many allocations like it came before.
    earlier: usize,
    index: u64,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Access {
    gpu: Uuid,
    via: String,
    kind: String,
    page: Page,
}

impl Allocation {
    fn touches(&self, page: u64) -> bool {
        self.bytes.start / PAGE_BYTES <= page && page * PAGE_BYTES < self.bytes.end
    }

    fn likeness(&self) -> (&Uuid, &str, u64) {
        (&self.gpu, &self.memory, self.bytes.end - self.bytes.start)
    }
}

/// `page` is a page of `all[index]`. One that several allocations are on is named for the lowest.
fn name_page(all: &[Allocation], index: usize, page: u64) -> Page {
    let own = &all[index];
    if let Some((home, start)) = own.alias_of {
        let offset = (page * PAGE_BYTES).saturating_sub(own.bytes.start);
        return name_page(all, home, (start + offset) / PAGE_BYTES);
    }
    if own.memory == VARIABLE {
        return Page {
            gpu: own.gpu.clone(),
            memory: VARIABLE.into(),
            ..Page::default()
        };
    }
    let homes = || all.iter().filter(|it| it.alias_of.is_none());
    let overlaps = |it: &&Allocation| it.life.start < own.life.end && own.life.start < it.life.end;
    let on_page = homes().filter(|it| it.process == own.process && it.touches(page));
    let first = on_page
        .filter(overlaps)
        .min_by_key(|it| it.bytes.start)
        .unwrap_or(own);
    let (gpu, memory, allocation_bytes) = first.likeness();
    let alike = homes().filter(|it| it.likeness() == first.likeness());
    Page {
        gpu: gpu.clone(),
        memory: memory.into(),
        allocation_bytes,
        earlier: alike.filter(|it| it.life.start < first.life.start).count(),
        index: page - first.bytes.start / PAGE_BYTES,
    }
}

fn logged_accesses(log: &str) -> Result<BTreeSet<Access>> {
    let (mut all, mut touches) = (Vec::<Allocation>::new(), Vec::new());
    let (mut gpus, mut homes) = (HashMap::<_, Vec<Uuid>>::new(), BTreeMap::new());
    for (now, line) in (0..).zip(log.lines()) {
        let Line { pid, entry } = serde_json::from_str(line)?;
        let live = |matches: &dyn Fn(&Allocation) -> bool| {
            let found = all
                .iter()
                .position(|it| it.process == pid && now < it.life.end && matches(it));
            found.with_context(|| format!("line {} of the log is outside all allocations", now + 1))
        };
        let via = if matches!(entry, Entry::Kernel(_)) {
            "kernel"
        } else {
            "copy"
        };
        match entry {
            Entry::Process { uuids } => drop(gpus.insert(pid, uuids)),
            Entry::Allocate {
                address,
                bytes,
                memory,
                gpu,
            } => all.push(Allocation {
                process: pid,
                gpu: gpus[&pid][gpu].clone(),
                memory,
                bytes: address..address + bytes,
                life: now..u64::MAX,
                alias_of: None,
            }),
            Entry::Variable {
                address,
                bytes,
                gpu,
            } => all.push(Allocation {
                process: pid,
                gpu: gpu.map_or(Uuid::new(), |gpu| gpus[&pid][gpu].clone()),
                memory: VARIABLE.into(),
                bytes: address..address + bytes,
                life: now..u64::MAX,
                alias_of: None,
            }),
            // A handle is made before it is opened, so the home is always logged first.
            Entry::Share {
                address,
                memory,
                offset,
                imported,
            } => {
                let own = live(&|it| it.bytes.start == address)?;
                let home = *homes.entry((memory, offset)).or_insert(own);
                ensure!(
                    home != own || !imported,
                    "nobody exported the memory of line {}",
                    now + 1
                );
                all[own].alias_of = (home != own).then(|| (home, all[home].bytes.start));
            }
            Entry::Free { address } => {
                let own = live(&|it| it.bytes.start == address)?;
                all[own].life.end = now;
            }
            Entry::Kernel(touched) | Entry::Copy(touched) => {
                for (kind, pages) in [("read", touched.reads), ("write", touched.writes)] {
                    for page in pages {
                        let gpu = gpus[&pid][touched.gpu].clone();
                        touches.push((gpu, via, kind, live(&|it| it.touches(page))?, page));
                    }
                }
            }
            Entry::Other => {}
        }
    }
    let access = |(gpu, via, kind, index, page): (_, &str, &str, _, _)| Access {
        gpu,
        via: via.into(),
        kind: kind.into(),
        page: name_page(&all, index, page),
    };
    Ok(BTreeSet::from_iter(touches)
        .into_iter()
        .map(access)
        .collect())
}

/// `gpus` are the job's, in the order of their numbers.
fn exported_accesses(rows: Vec<Row>, trace: &Trace, gpus: &[Uuid]) -> Result<BTreeSet<Access>> {
    let allocations = trace.allocations.values().map(|it| {
        let address = job::address_in_process(it.address);
        Allocation {
            process: trace.process_at(it.address).0.into(),
            gpu: it
                .gpu
                .map_or(Uuid::new(), |GpuId(gpu)| gpus[gpu as usize].clone()),
            memory: if is_variable(it, trace) {
                VARIABLE
            } else {
                it.memory.name()
            }
            .into(),
            bytes: address..address + it.bytes,
            life: it.start.0..trace.frees.get(&it.id).map_or(u64::MAX, |end| end.0),
            alias_of: None,
        }
    });
    let (all, mut accesses) = (Vec::from_iter(allocations), BTreeSet::new());
    for Row {
        agent,
        via,
        kind,
        allocation,
        address,
        pages,
    } in rows
    {
        // The log knows nothing of the CPU.
        let Some(gpu) = agent.strip_prefix("gpu") else {
            continue;
        };
        let index = trace
            .allocations
            .keys()
            .position(|id| Some(id.0) == allocation);
        let index =
            index.with_context(|| format!("{agent} touched {address}, in no allocation"))?;
        let first = match &address {
            Value::String(text) => u64::from_str_radix(text.trim_start_matches("0x"), 16)?,
            number => serde_json::from_value(number.clone())?,
        } / PAGE_BYTES;
        let gpu = &gpus[gpu.parse::<usize>()?];
        accesses.extend((first..first + pages).map(|page| Access {
            gpu: gpu.clone(),
            via: via.clone(),
            kind: kind.clone(),
            page: name_page(&all, index, page),
        }));
    }
    Ok(accesses)
}

/// Fails unless the job's `accesses` table and sharing matrix are those of the log. Gives how many
/// distinct accesses of a page by a GPU were compared, and the matrix.
pub fn check_job(
    uvmprof: &Path,
    log: &str,
    traces: &[PathBuf],
) -> Result<(usize, Vec<Vec<usize>>)> {
    let read = |path: &PathBuf| Ok((path.display().to_string(), Trace::read(File::open(path)?)?));
    let trace = job::merge(traces.iter().map(read).collect::<Result<_>>()?)?;
    ensure!(
        trace.gaps.is_empty(),
        "the traces are incomplete: {:?}",
        trace.gaps
    );
    let uuid = |gpu: &uvmprof_trace::Gpu| format!("{:032x}", u128::from_be_bytes(gpu.uuid));
    let gpus = Vec::from_iter(trace.gpus.values().map(uuid));

    let logged = logged_accesses(log)?;
    let rows = json_from(uvmprof, &["export", "--table", "accesses"], traces)?;
    let exported = exported_accesses(rows, &trace, &gpus)?;
    for (fault, one, other) in [
        ("missed", &logged, &exported),
        ("spurious", &exported, &logged),
    ] {
        let extra = Vec::from_iter(one.difference(other));
        ensure!(
            extra.is_empty(),
            "{} accesses are {fault}, first {:?}",
            extra.len(),
            extra[0]
        );
    }

    let pages = gpus.iter().map(|gpu| {
        let own = logged
            .iter()
            .filter(|it| it.gpu == *gpu && it.via == "kernel");
        BTreeSet::from_iter(own.map(|it| &it.page))
    });
    let pages = Vec::from_iter(pages);
    let row = |one: &BTreeSet<_>| {
        pages
            .iter()
            .map(|other| one.intersection(other).count())
            .collect()
    };
    let matrix: Vec<Vec<_>> = pages.iter().map(row).collect();
    let reported = json_from::<Value>(uvmprof, &["report"], traces)?["sharing"]["matrix"].take();
    ensure!(
        reported == Value::from(matrix.clone()),
        "the matrix is {reported}, not {matrix:?}"
    );
    Ok((logged.len(), matrix))
}

fn json_from<T: DeserializeOwned>(
    uvmprof: &Path,
    arguments: &[&str],
    traces: &[PathBuf],
) -> Result<T> {
    let mut command = Command::new(uvmprof);
    command
        .args(arguments)
        .args(["--format", "json"])
        .args(traces);
    Ok(serde_json::from_str(
        &crate::run(&mut command)?.success()?.stdout,
    )?)
}
