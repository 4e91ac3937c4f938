//! An opened export, and the processes in it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use tempfile::TempDir;
use uvmprof_trace::is_trace;

use crate::convert::{ACTIVITY_TABLES, convert};
use crate::database::{Database, Select};
use crate::{Error, Summary, nsys};

const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";
/// The process id, within a serialized global id.
const PID: &str = "IFNULL((globalPid >> 24) & 0xFFFFFF, 0)";

pub struct Export {
    pub(crate) database: Database,
    processes: BTreeSet<u32>,
    /// Holds the database, if it was made from a report.
    _scratch: Option<TempDir>,
}

impl Export {
    /// A `.nsys-rep` is exported first, to a folder within `scratch` that goes when this does.
    pub fn open(path: &Path, scratch: &Path) -> Result<Self, Error> {
        let mut start = Vec::new();
        File::open(path)?.take(64).read_to_end(&mut start)?;
        let (database, scratch) = if start.starts_with(SQLITE_MAGIC) {
            (Database::open(path)?, None)
        } else if is_trace(&start[..]) {
            return Err(Error::AlreadyTrace);
        } else if path.extension().is_some_and(|it| it == "nsys-rep") {
            let folder = TempDir::with_prefix_in("uvmprof-import-", scratch)?;
            let exported = folder.path().join("export.sqlite");
            nsys::export(path, &exported)?;
            (Database::open(&exported)?, Some(folder))
        } else {
            return Err(Error::Foreign);
        };
        Ok(Self {
            processes: processes(&database)?,
            database,
            _scratch: scratch,
        })
    }

    /// The ids of those that used CUDA. There is at least one.
    pub fn processes(&self) -> Vec<u32> {
        self.processes.iter().copied().collect()
    }

    /// A trace is of one process, since each has its own addresses and GPU ordinals.
    pub fn write_trace(&self, pid: u32, file: impl Write) -> Result<Summary, Error> {
        convert(self, pid, file)
    }

    /// The clause that keeps a table's rows of one process.
    pub(crate) fn only(&self, table: &str, pid: u32) -> String {
        match self.processes.len() {
            1 => String::new(),
            _ if self.database.has_column(table, "globalPid") => format!("WHERE {PID} = {pid}"),
            _ => format!("WHERE {pid} = 0"),
        }
    }
}

fn processes(database: &Database) -> Result<BTreeSet<u32>, Error> {
    let (mut pids, mut is_active) = (BTreeSet::new(), false);
    for table in ACTIVITY_TABLES {
        is_active |= database.has_rows(table)?;
        if database.has_column(table, "globalPid") {
            let select = Select {
                table,
                columns: &["globalPid"],
                rest: "GROUP BY globalPid",
            };
            database.each(select, |row| {
                pids.extend(row.bits("globalPid")?.map(pid_of));
                Ok(())
            })?;
        }
    }
    let is_export =
        database.has_table("StringIds") || ACTIVITY_TABLES.iter().any(|it| database.has_table(it));
    match (is_active, is_export) {
        (true, _) if pids.is_empty() => Ok(BTreeSet::from([0])),
        (true, _) => Ok(pids),
        (false, true) => Err(Error::NoActivity),
        (false, false) => Err(Error::OtherDatabase),
    }
}

fn pid_of(global_id: u64) -> u32 {
    (global_id >> 24) as u32 & 0xff_ffff
}
