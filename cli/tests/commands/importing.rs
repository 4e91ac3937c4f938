//! Exports of Nsight Systems, made here in the shape that each generation of it writes.

use std::fs;

use serde_json::{Value, json};
use uvmprof_trace::{EventKind, GpuId, RangeKind};

use crate::*;

/// Process 7, on a machine whose id fills the upper bits.
const PROCESS: i64 = 1 << 48 | 7 << 24;
const YEARS: [u32; 3] = [2022, 2023, 2026];

/// A kernel on the second of two GPUs pulls 64 KiB over, and the CPU takes a page back.
fn schema(year: u32) -> String {
    let since = |first, text| if year >= first { text } else { "" };
    let (green, count) = (since(2023, "greenContextId,"), since(2026, ", copyCount"));
    let about = if year < 2023 {
        "EXPORT_META_DATA"
    } else {
        "META_DATA_EXPORT"
    };
    // The newer table of ordinals overrules `cuDevice`.
    let (first, second) = if year < 2026 { (1, 0) } else { (0, 1) };
    let ordinals = since(
        2026,
        "CREATE TABLE TARGET_INFO_CUDA_DEVICE (gpuId, cudaId, pid);
         INSERT INTO TARGET_INFO_CUDA_DEVICE VALUES (0, 1, 7), (1, 0, 7), (0, 0, 8);",
    );
    format!(
        "CREATE TABLE {about} (name, value);
         INSERT INTO {about} VALUES ('EXPORT_PRODUCT_VERSION', '{year}.1');
         CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value);
         INSERT INTO StringIds VALUES (1, '_Z5relaxPf'), (2, 'relax');
         CREATE TABLE TARGET_INFO_GPU (id, name, uuid, cuDevice);
         INSERT INTO TARGET_INFO_GPU VALUES
             (0, 'Used', '01010101-0101-0101-0101-010101010101', {first}), (1, 'Idle', '', {second});
         {ordinals}
         CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL
             (start, end, deviceId, {green} streamId, globalPid, shortName, mangledName);
         INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL
             (start, end, deviceId, streamId, globalPid, shortName, mangledName)
             VALUES (1000, 2000, 1, 13, {PROCESS}, 2, 1);
         CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (start, end, deviceId, {green} streamId, globalPid,
             bytes, copyKind, srcDeviceId, dstDeviceId, migrationCause, virtualAddress {count});
         INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY
             (start, end, deviceId, streamId, globalPid, bytes, copyKind, migrationCause, virtualAddress)
             VALUES (3000, 3010, 1, 0, {PROCESS}, 4096, 12, 4, 0x100000),
                    (1100, 1110, 1, 0, {PROCESS}, 4096, 11, 2, 0x100000),
                    (1110, 1200, 1, 0, {PROCESS}, 61440, 11, 3, 0x101000),
                    (500, 600, 1, 13, {PROCESS}, 100, 1, NULL, NULL);"
    )
}

fn optional_tables() -> String {
    format!(
        "CREATE TABLE CUDA_UM_CPU_PAGE_FAULT_EVENTS (start, globalPid, address);
         CREATE TABLE CUDA_UM_GPU_PAGE_FAULT_EVENTS
             (start, end, globalPid, deviceId, address, numberOfPageFaults, faultAccessType);
         INSERT INTO CUDA_UM_GPU_PAGE_FAULT_EVENTS VALUES (1050, 1210, {PROCESS}, 1, 0x100000, 5, 2);
         CREATE TABLE CUPTI_ACTIVITY_KIND_MEMSET (start, end, deviceId, streamId, globalPid, bytes);
         INSERT INTO CUPTI_ACTIVITY_KIND_MEMSET VALUES (700, 750, 0, 13, {PROCESS}, 8);
         CREATE TABLE CUDA_GPU_MEMORY_USAGE_EVENTS
             (start, globalPid, deviceId, address, bytes, memKind, memoryOperationType, name);
         INSERT INTO CUDA_GPU_MEMORY_USAGE_EVENTS VALUES
             (4000, {PROCESS}, 1, 0x100000, 65536, 4, 1, NULL),
             (100, {PROCESS}, 1, 0x100000, 65536, 4, 0, NULL),
             (-5, {PROCESS}, 1, 0x900000, 4, 5, 0, 'total');
         INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY (start, end, deviceId, streamId, globalPid, bytes,
             copyKind, srcDeviceId, dstDeviceId, migrationCause, virtualAddress)
             VALUES (3100, 3110, 0, 0, {PROCESS}, 4096, 13, 1, 0, 1, 0x101000),
                    (3200, 3210, 0, 0, {PROCESS}, 4096, 13, NULL, NULL, 2, 0x102000);"
    )
}

fn with_export(sql: &str) -> Bench {
    let bench = bench();
    let database = rusqlite::Connection::open(bench.path("export")).unwrap();
    let sql = format!("PRAGMA synchronous = OFF; {sql}");
    database.execute_batch(&sql).unwrap();
    bench
}

fn rows(bench: &Bench, arguments: &str) -> Vec<String> {
    let table = bench.run(&format!("uvmprof export trace --table {arguments}"));
    table.stdout.lines().skip(1).map(Into::into).collect()
}

fn report(bench: &Bench) -> Value {
    serde_json::from_str(&bench.run("uvmprof report trace --format json").stdout).unwrap()
}

fn files(bench: &Bench) -> Vec<String> {
    let entries = fs::read_dir(bench.path("")).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn every_generation_gives_the_same_measured_tables() {
    for year in YEARS {
        let bench = with_export(&schema(year));
        bench.run("uvmprof import export -o trace");
        let migrations = [
            "1100,1110,0x100000,4096,cpu,gpu1,fault,measured,false,,,,,",
            "1110,1200,0x101000,61440,cpu,gpu1,driver-prefetch,measured,false,,,,,",
            "3000,3010,0x100000,4096,gpu1,cpu,eviction,measured,false,,,,,",
        ];
        assert_eq!(rows(&bench, "migrations"), migrations);
        assert_eq!(rows(&bench, "migrations --kernel relax"), migrations[..2]);
        assert_eq!(
            rows(&bench, "launches"),
            ["gpu1,,relax(float*),13,1000,2000,false,,false,true,,none,"]
        );
        let trace = bench.trace("trace");
        let used = &trace.gpus[&GpuId(1)];
        assert_eq!((used.name.as_str(), used.uuid), ("Used", [1; 16]));
        assert_eq!(
            trace.imported_from,
            Some(format!("Nsight Systems {year}.1"))
        );
        assert_eq!((trace.process.pid, trace.damage), (7, None));
    }
}

#[test]
fn what_an_export_lacks_is_never_shown_as_zero() {
    let bench = with_export(&schema(2023));
    bench.run("uvmprof import export -o trace");
    let report = report(&bench);
    let faults = report["memory"]["faults"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(faults.iter().map(|it| &it["faults"])),
        [&Value::Null; 3]
    );
    assert_eq!(report["sharing"]["matrix"], Value::Null);
    let text = bench.run("uvmprof report --all trace").stdout;
    let phrases = [
        "Faults (measured) Not recorded.",
        "--cuda-um-gpu-page-faults=true",
    ];
    assert_mentions(&text, &phrases);
    assert!(!text.contains("Sharing matrix"), "{text}");
    let accesses = bench.attempt("uvmprof export trace --table accesses");
    assert_fails(accesses, 0, &["No access was recorded"]);
    let modelled = bench.attempt("uvmprof report --all trace --source modelled");
    assert_fails(modelled, 1, &["no modelled migrations"]);
}

#[test]
fn an_absent_table_of_faults_means_none_if_the_capture_asked_for_them() {
    let bench = with_export(
        &(schema(2023)
            + "CREATE TABLE META_DATA_CAPTURE (name, value);
        INSERT INTO META_DATA_CAPTURE VALUES ('PROCESS_0:COLLECT_UVM_CPU_PAGE_FAULTS', 'true'),
            ('PROCESS_0:COLLECT_UVM_GPU_PAGE_FAULTS', 'false');"),
    );
    bench.run("uvmprof import export -o trace");
    let trace = bench.trace("trace");
    assert!(trace.has(EventKind::CpuFaults) && !trace.has(EventKind::GpuFaults));
}

#[test]
fn faults_allocations_memsets_and_moves_between_gpus_come_too() {
    let bench = with_export(&(schema(2026) + &optional_tables()));
    let finished = bench.run("uvmprof import export -o trace");
    assert_mentions(
        &finished.stderr,
        &["left out 1 of the export's migrations between GPUs"],
    );
    assert_eq!(
        rows(&bench, "allocations"),
        [
            "1,total,,device,0x900000,4,0,,false,",
            "2,,,managed,0x100000,65536,100,4000,false,"
        ]
    );
    assert_eq!(
        rows(&bench, "residency --page-size 64KiB"),
        [
            "100,1200,0x100000,1,cpu,inferred,false,2,,",
            "1110,4000,0x100000,1,gpu1,inferred,false,2,,",
            "3010,4000,0x100000,1,cpu,inferred,false,2,,",
            "3110,4000,0x100000,1,gpu0,inferred,false,2,,",
        ]
    );
    let report = report(&bench);
    let faults = report["memory"]["faults"].as_array().unwrap();
    // An empty table may mean that faults were not traced.
    assert_eq!(
        json!(Vec::from_iter(faults.iter().map(|it| &it["faults"]))),
        json!([null, 0, 5])
    );
    let memset = "transfer,[CUDA memset],bytes,0.0,8,1,8.0,8.0,8,8,0.0,measured,false";
    assert!(rows(&bench, "statistics").contains(&memset.into()));
}

fn with_calls(calls: &[(u64, &str)]) -> String {
    let rows = (10..).zip(calls).map(|(id, (start, name))| {
        format!(
            "INSERT INTO StringIds VALUES ({id}, '{name}_v6000');
             INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES ({start}, {start} + 5, {PROCESS} | 70, {id}, {id});"
        )
    });
    let table =
        "CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId);";
    schema(2023) + table + &String::from_iter(rows)
}

fn imported(sql: &str) -> Bench {
    let bench = with_export(sql);
    bench.run("uvmprof import export -o trace");
    bench
}

#[test]
fn an_export_of_calls_alone_is_imported() {
    let bench = imported(&format!(
        "{} DROP TABLE CUPTI_ACTIVITY_KIND_KERNEL; DROP TABLE CUPTI_ACTIVITY_KIND_MEMCPY;",
        with_calls(&[(10, "cudaMalloc"), (20, "cudaFree")])
    ));
    assert_eq!(bench.trace("trace").process.pid, 7);
    assert_eq!(rows(&bench, "calls").len(), 2);
    assert_mentions(
        &bench.run("uvmprof report --all trace").stdout,
        &["cudaFree"],
    );
}

#[test]
fn the_cpus_faults_are_shown_without_migrations_and_are_its_touches() {
    let bench = imported(&format!(
        "{} DROP TABLE CUPTI_ACTIVITY_KIND_MEMCPY;
         CREATE TABLE CUDA_UM_CPU_PAGE_FAULT_EVENTS (start, globalPid, address);
         INSERT INTO CUDA_UM_CPU_PAGE_FAULT_EVENTS VALUES
             (100, {PROCESS}, 0x100000), (200, {PROCESS}, 0x101000), (2500, {PROCESS}, 0x100000);",
        schema(2023)
    ));
    let memory = &report(&bench)["memory"];
    assert_eq!(
        (&memory["faults"][0]["faults"], &memory["traffic"]),
        (&json!(3), &Value::Null)
    );
    let text = bench
        .run("uvmprof report --all trace --source measured")
        .stdout;
    assert_mentions(&text, &["Faults (measured) agent faults batches cpu 3 -"]);
    assert!(!text.contains("Migrations ("), "{text}");
    assert_eq!(
        rows(&bench, "accesses"),
        [
            "0,100,200,cpu,host,,0x100000,2,read,false,false,,,driver,",
            "1,2500,2500,cpu,host,,0x100000,1,read,false,false,,,driver,"
        ]
    );
}

#[test]
fn migrations_that_must_be_missing_are_not_called_whole() {
    let managed = (300, "cudaMallocManaged");
    let migrations = |calls: &[(u64, &str)], change: &str| {
        let bench = imported(&(with_calls(calls) + change));
        (report(&bench)["memory"].take(), bench)
    };
    let (whole, bench) = migrations(&[managed], "");
    assert_eq!(whole["complete"], true);
    assert_eq!(
        rows(&bench, "residency")[0],
        "305,1110,0x100000,1,cpu,inferred,false,,,"
    );

    let again = "UPDATE CUPTI_ACTIVITY_KIND_MEMCPY SET copyKind = 11 WHERE start = 3000;";
    let (partial, bench) = migrations(&[managed], again);
    assert_eq!(partial["complete"], false);
    assert_mentions(
        &bench.run("uvmprof report --all trace").stdout,
        &[
            "Migrations (measured, incomplete)",
            "0x100000 from cpu at 3000 ns",
        ],
    );
    let table = bench.attempt("uvmprof export trace --table migrations");
    assert_fails(table, 0, &["Only some migrations were measured"]);
    for excuse in ["cudaFree", "cudaMemAdvise"] {
        assert_eq!(
            migrations(&[managed, (1000, excuse), (2500, excuse)], again).0["complete"],
            true
        );
    }

    let none = "DELETE FROM CUPTI_ACTIVITY_KIND_MEMCPY WHERE copyKind > 10;";
    assert_eq!(migrations(&[managed], none).0["traffic"], Value::Null);
    assert_eq!(
        migrations(&[(300, "cudaMalloc")], none).0["traffic"],
        json!([])
    );
}

#[test]
fn each_process_gets_a_trace_of_its_own() {
    let other = PROCESS + (1 << 24);
    let bench = with_export(&format!(
        "{} UPDATE CUPTI_ACTIVITY_KIND_MEMCPY SET globalPid = {other}, deviceId = 0 WHERE start = 3000;",
        schema(2026)
    ));
    assert_fails(
        bench.attempt("uvmprof import export -o trace"),
        1,
        &["2 processes (7, 8)", "%p"],
    );
    bench.run("uvmprof import export -o trace.%p");
    assert_eq!(files(&bench), ["export", "trace.7", "trace.8"]);
    let [first, second] = ["trace.7", "trace.8"].map(|name| bench.trace(name));
    assert_eq!((first.migrations.len(), first.timings.len()), (2, 2));
    assert_eq!((second.migrations.len(), second.timings.len()), (1, 0));
    assert_eq!(
        Vec::from_iter(second.gpus.values().map(|gpu| &gpu.name)),
        ["Used"]
    );
}

#[test]
fn a_bad_export_is_named_and_leaves_no_trace() {
    let whole = schema(2023);
    let (kernels, copies) = ("CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_MEMCPY");
    for (sql, phrase) in [
        ("CREATE TABLE t (x)".into(), "no export of Nsight Systems"),
        (
            format!("{whole} DROP TABLE {kernels}; DROP TABLE {copies}"),
            "no CUDA activity",
        ),
        (
            format!("{whole} DROP TABLE StringIds"),
            "no table StringIds",
        ),
        (
            format!("{whole} ALTER TABLE {copies} DROP bytes"),
            "MEMCPY has no column bytes",
        ),
        (
            format!("{whole} UPDATE {kernels} SET start = 'x'"),
            "KERNEL holds a value",
        ),
        (
            format!("{whole} UPDATE {copies} SET bytes = 1 << 50"),
            "as a size in bytes, and the limit is",
        ),
        (
            format!(
                "{whole} ALTER TABLE StringIds DROP value; ALTER TABLE StringIds ADD value AS (zeroblob(900000000))"
            ),
            "StringIds has no column value",
        ),
    ] {
        let bench = with_export(&sql);
        let finished = limits::capped(&bench, "uvmprof import export -o trace");
        assert_fails(finished, 1, &["cannot import export", phrase]);
        assert_eq!(files(&bench), ["export"]);
    }
    let bench = with_export(&whole);
    let database = fs::read(bench.path("export")).unwrap();
    let trace = uvmprof_trace::Builder::new(1).to_bytes();
    for (bytes, phrase) in [
        (&database[..5000], "damaged or cut short"),
        (b"", "neither an SQLite export"),
        (&trace, "already a uvmprof trace"),
    ] {
        fs::write(bench.path("export"), bytes).unwrap();
        assert_fails(
            bench.attempt("uvmprof import export -o trace"),
            1,
            &[phrase],
        );
        assert_eq!(files(&bench), ["export"]);
    }
}

#[test]
fn only_a_trace_is_replaced_and_only_on_request() {
    let bench = with_export(&schema(2023));
    let export = fs::read(bench.path("export")).unwrap();
    let finished = bench.attempt("uvmprof import export -o ./export --force");
    assert_fails(finished, 1, &["is not a trace"]);
    assert_eq!(fs::read(bench.path("export")).unwrap(), export);
    fs::write(
        bench.path("trace"),
        uvmprof_trace::Builder::new(1).to_bytes(),
    )
    .unwrap();
    assert_fails(
        bench.attempt("uvmprof import export -o trace"),
        1,
        &["--force"],
    );
    assert!(!bench.trace("trace").has(EventKind::Migrations));
    bench.run("uvmprof import export -o trace --force");
    assert!(bench.trace("trace").has(EventKind::Migrations));
}

#[test]
fn a_report_goes_through_the_nsys_on_the_path() {
    let mut bench = with_export(&schema(2023));
    bench.environment.push(("PATH", "."));
    fs::write(bench.path("app.nsys-rep"), "private").unwrap();
    let import = "uvmprof import app.nsys-rep -o trace";
    assert_fails(bench.attempt(import), 1, &["no `nsys` on PATH"]);
    let install = |body: &str| {
        fs::write(bench.path("script"), format!("#!/bin/sh\n{body}\n")).unwrap();
        bench.run("/usr/bin/install script nsys");
    };
    install("echo 'Report is too new' >&2; exit 1");
    assert_fails(
        bench.attempt(import),
        1,
        &["`nsys export` failed (Report is too new)"],
    );
    install(
        r#"[ "$1 $2 $3 $4" = 'export --type sqlite --output' ] && [ -f "$6" ] && /bin/cp export "$5""#,
    );
    bench.run(import);
    assert_eq!(bench.trace("trace").migrations.len(), 3);
    assert_eq!(
        files(&bench),
        ["app.nsys-rep", "export", "nsys", "script", "trace"]
    );
}

#[test]
fn calls_and_ranges_keep_their_threads_names_and_work() {
    let (main, launcher) = (PROCESS | 70, 1_i64 << 48 | 6 << 24 | 60);
    let bench = with_export(&format!(
        "{}
         ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL ADD correlationId DEFAULT 120;
         INSERT INTO StringIds VALUES (3, 'cudaLaunchKernel_v7000'), (4, 'cuMemAlloc_v2'),
             (5, 'cudaLaunchKernelExC_v11060'), (6, 'registered_v1000'), (7, 'solver');
         CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId);
         INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES
             (800, 900, {main}, 120, 3), (10, 20, {main}, 5, 4), (950, 960, {main}, 121, 5);
         CREATE TABLE ThreadNames (nameId, priority, globalTid);
         INSERT INTO ThreadNames VALUES (7, 0, {main}), (7, 0, {launcher});
         CREATE TABLE NVTX_EVENTS (start, end, eventType, text, textId, globalTid, domainId);
         INSERT INTO NVTX_EVENTS VALUES
             (700, 990, 59, CAST(x'73746570ff' AS TEXT), NULL, {main}, 0),
             (710, NULL, 60, NULL, 6, {main}, 1), (1, NULL, 75, 'NCCL', NULL, {main}, 1),
             (720, NULL, 34, 'here', NULL, {main}, 0), (1, 2, 59, 'other', NULL, {launcher}, 0);",
        schema(2023)
    ));
    bench.run("uvmprof import export -o trace");
    let trace = bench.trace("trace");
    assert_eq!(
        Vec::from_iter(trace.calls.iter().map(|it| trace.name(it.name))),
        ["cuMemAlloc_v2", "cudaLaunchKernel", "cudaLaunchKernelExC"]
    );
    let callers = (trace.timings.iter()).filter_map(|it| trace.call(it.call?));
    assert_eq!(
        Vec::from_iter(callers.map(|it| (it.thread.0, it.start.0, it.end.0))),
        [(70, 800, 900)]
    );
    assert_eq!(Vec::from_iter(trace.thread_names.values()), ["solver"]);
    let ranges = trace.ranges.iter().map(|it| {
        let domain = it.domain.map(|id| trace.name(id));
        (
            it.kind,
            domain,
            trace.name(it.name),
            it.end.map(|end| end.0),
        )
    });
    assert_eq!(
        Vec::from_iter(ranges),
        [
            (RangeKind::PushPop, None, "step\u{fffd}", Some(990)),
            (RangeKind::StartEnd, Some("NCCL"), "registered_v1000", None),
            (RangeKind::Mark, None, "here", Some(720)),
        ]
    );
}
