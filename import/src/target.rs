//! What the export says of the profiled process, its GPUs, and the tool that wrote it.

use std::collections::BTreeMap;

use uvmprof_trace::{Gpu, GpuId, Process};

use crate::database::{Database, Select};
use crate::{Error, Export};

pub(crate) fn metadata(
    database: &Database,
    table: &'static str,
) -> Result<BTreeMap<String, String>, Error> {
    let rest = "WHERE typeof(value) = 'text'";
    let pairs = database.pairs(table, ["name", "value"], rest)?;
    Ok(pairs.into_iter().collect())
}

pub(crate) fn tool(database: &Database) -> Result<String, Error> {
    // The table was renamed after 2022.
    let mut about = metadata(database, "EXPORT_META_DATA")?;
    about.append(&mut metadata(database, "META_DATA_EXPORT")?);
    Ok(match about.get("EXPORT_PRODUCT_VERSION") {
        Some(version) => format!("Nsight Systems {version}"),
        None => "Nsight Systems".into(),
    })
}

pub(crate) fn process(export: &Export, pid: u32) -> Result<Process, Error> {
    let database = &export.database;
    let mut capture = metadata(database, "META_DATA_CAPTURE")?;
    let program = capture.remove("PROCESS_0:COMMAND");
    let arguments = (0..).map_while(|n| capture.remove(&format!("PROCESS_0:ARGUMENT_{n}")));
    let mut command: Vec<_> = program.into_iter().chain(arguments).collect();
    // With several, the command that nsys ran is their launcher's.
    if command.is_empty() || export.processes().len() > 1 {
        let rest = format!("WHERE pid = {pid} AND name IS NOT NULL LIMIT 1");
        let names = database.pairs::<u32, String>("PROCESSES", ["pid", "name"], &rest)?;
        command = names.into_iter().map(|(_, name)| name).collect();
    }
    let mut started_unix_ns = 0;
    let select = Select {
        table: "TARGET_INFO_SESSION_START_TIME",
        columns: &["utcEpochNs?"],
        rest: "",
    };
    database.each(select, |row| {
        started_unix_ns = row.bits("utcEpochNs")?.unwrap_or(0);
        Ok(())
    })?;
    Ok(Process {
        pid,
        command,
        started_unix_ns,
        uvmprof_version: env!("CARGO_PKG_VERSION").into(),
        ..Process::default()
    })
}

/// By the process's CUDA ordinals, which are what the tables of activity use. The table of GPUs
/// numbers them otherwise.
pub(crate) fn gpus(database: &Database, pid: u32) -> Result<BTreeMap<GpuId, Gpu>, Error> {
    let rest = format!("WHERE pid = {pid}");
    let ordinals: Vec<(Option<i64>, u32)> =
        database.pairs("TARGET_INFO_CUDA_DEVICE", ["gpuId?", "cudaId"], &rest)?;
    let ordinals = (ordinals.into_iter()).filter_map(|(id, ordinal)| Some((id?, ordinal)));
    let ordinals: BTreeMap<_, _> = ordinals.collect();

    let mut gpus = BTreeMap::new();
    let select = Select {
        table: "TARGET_INFO_GPU",
        columns: &[
            "id",
            "cuDevice?",
            "name?",
            "uuid?",
            "smCount?",
            "totalMemory?",
        ],
        rest: "",
    };
    database.each(select, |row| {
        let ordinal = if ordinals.is_empty() {
            (row.bits("cuDevice")?).and_then(|ordinal| u32::try_from(ordinal).ok())
        } else {
            ordinals.get(&row.get("id")?).copied()
        };
        // The process could not see this one.
        let Some(id) = ordinal.map(GpuId) else {
            return Ok(());
        };
        let uuid = row.get::<Option<String>>("uuid")?.unwrap_or_default();
        let uuid = uuid::Uuid::try_parse(uuid.trim_start_matches("GPU-")).unwrap_or_default();
        let name: Option<String> = row.get("name")?;
        gpus.entry(id).or_insert(Gpu {
            id,
            uuid: uuid.into_bytes(),
            name: name.unwrap_or_else(|| unknown_gpu(id).name),
            sm_count: row.get::<Option<_>>("smCount")?.unwrap_or(0),
            memory_bytes: row.bits("totalMemory")?.unwrap_or(0),
        });
        Ok(())
    })?;
    Ok(gpus)
}

pub(crate) fn unknown_gpu(id: GpuId) -> Gpu {
    Gpu {
        id,
        uuid: [0; 16],
        name: "unknown GPU".into(),
        sm_count: 0,
        memory_bytes: 0,
    }
}
