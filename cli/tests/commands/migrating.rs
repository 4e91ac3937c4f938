//! What the report and the tables say of migrations, where a trace has the driver's events.

use std::fs;

use serde_json::{Value, json};
use uvmprof_trace::{
    Agent, Builder, Cause, Contention, ContentionKind, Event, EventKind, Fault, GpuId, Hint,
    HintKind, LaunchId, Memory, Migration, Nanos, Probes, StreamId, Timing, Work,
};

use crate::*;

const GRID: u64 = 0x7f00_0020_0000;

fn time(builder: &mut Builder, gpu: u32, start: u64, symbol: &str, launch: Option<LaunchId>) {
    let symbol = builder.name(symbol);
    builder.events.push(Event::Timing(Timing {
        gpu: GpuId(gpu),
        stream: StreamId(1),
        start: Nanos(start),
        end: Nanos(start + 400),
        work: Work::Kernel { symbol, launch },
        call: None,
    }));
}

/// Two GPUs take turns to write the first of two pages.
fn taking_turns() -> Builder {
    let mut builder = Builder::new(2);
    if let Event::Process(process) = &mut builder.events[0] {
        process.virtual_gpus = false;
    }
    let grid = builder.allocate("grid", Memory::Managed, GRID, 8192);
    builder.events.push(Event::Hint(Hint {
        time: Nanos(4500),
        address: GRID,
        bytes: 8192,
        kind: HintKind::AccessedBy(Agent::Cpu, true),
    }));
    let (page, mut from) = (GRID >> 12, Agent::Cpu);
    for gpu in [0, 1, 0, 1] {
        let epoch = builder.launch(GpuId(gpu), "relax", &[page + 1], &[page]);
        let (start, launch, to) = (epoch.start.0, epoch.launch, Agent::Gpu(GpuId(gpu)));
        time(&mut builder, gpu, start + 50, "relax", Some(launch));
        builder.events.extend([
            Event::Fault(Fault {
                start: Nanos(start + 100),
                end: Nanos(start + 300),
                agent: to,
                address: GRID,
                count: 3,
                access_type: 2,
            }),
            Event::Migration(Migration {
                start: Nanos(start + 200),
                end: Nanos(start + 300),
                address: GRID,
                bytes: 4096,
                from: std::mem::replace(&mut from, to),
                to,
                cause: Cause::Fault,
            }),
        ]);
    }
    builder.events.push(Event::Contention(Contention {
        start: Nanos(26_400),
        end: Nanos(26_400),
        address: GRID,
        bytes: 4096,
        kind: ContentionKind::Thrashing,
    }));
    builder.free(grid);
    let on = [
        EventKind::Migrations,
        EventKind::GpuFaults,
        EventKind::Contention,
        EventKind::Times,
    ];
    builder
        .events
        .extend(on.map(|it| Event::Recording(it, Ok(()))));
    (builder.events).push(Event::Recording(
        EventKind::CpuFaults,
        Err("CUPTI refused".into()),
    ));
    builder
}

fn with_trace(builder: &Builder) -> Bench {
    let bench = bench();
    fs::write(bench.path("trace"), builder.to_bytes()).unwrap();
    bench
}

fn json(bench: &Bench, line: &str) -> Value {
    let line = format!("uvmprof {line} trace --format json");
    serde_json::from_str(&bench.run(&line).stdout).unwrap()
}

fn column(rows: &Value, key: &str) -> Value {
    Value::from_iter(rows.as_array().unwrap().iter().map(|row| row[key].clone()))
}

#[test]
fn tables_give_both_sources_and_the_report_prefers_the_measured() {
    let bench = with_trace(&taking_turns());
    for (table, drivers) in [("migrations", "measured"), ("residency", "inferred")] {
        let sources = |option| {
            let rows = json(&bench, &format!("export --table {table} {option}"));
            let mut sources = column(&rows, "source").as_array().unwrap().clone();
            sources.dedup();
            sources
        };
        assert_eq!(sources(""), [drivers, "modelled"]);
        assert_eq!(sources("--source modelled"), ["modelled"]);
    }
    let report = json(&bench, "report");
    let memory = &report["memory"];
    assert_eq!(memory["source"], "measured");
    assert_eq!(
        column(&memory["traffic"], "bytes"),
        json!([4096, 8192, 4096])
    );
    assert_eq!(column(&memory["faults"], "faults"), json!([null, 6, 6]));
    assert_eq!(
        column(&memory["faults"], "never_faulted"),
        json!([null, 2, 2])
    );
    assert_eq!(column(&memory["ping_pong"], "moves"), json!([4]));
    assert_eq!(memory["contention"]["thrashing"]["count"], 1);
    assert_eq!(report["coverage"]["not_seen"], json!([]));

    let text = bench.run("uvmprof report --all trace").stdout;
    let phrases = [
        "Migrations (measured)",
        "cpu unknown",
        "CPU faults, because CUPTI refused.",
    ];
    assert_mentions(&text, &phrases);
    assert!(
        text.lines().all(|line| line.chars().count() <= 100),
        "{text}"
    );
    let text = bench
        .run("uvmprof report --all trace --source modelled")
        .stdout;
    assert_mentions(&text, &["Migrations (modelled)", "Faults (modelled)"]);
}

#[test]
fn events_from_before_their_recording_stopped_are_never_shown_as_whole() {
    let mut builder = taking_turns();
    let stopped = [
        EventKind::Migrations,
        EventKind::GpuFaults,
        EventKind::Contention,
        EventKind::Times,
    ];
    (builder.events)
        .extend(stopped.map(|it| Event::Recording(it, Err("the program took CUPTI".into()))));
    let bench = with_trace(&builder);
    let text = bench.run("uvmprof report --all trace").stdout;
    assert_mentions(
        &text,
        &[
            "Only some migrations, GPU faults, thrashing and times were measured: the program took CUPTI.",
            "Migrations (measured, incomplete)",
            "Faults (measured, incomplete)",
            "estimated by the recorder",
            "against measurements that are incomplete",
            "Advice: none is given",
        ],
    );
    assert!(!text.contains("(measured)"), "{text}");
    let report = json(&bench, "report");
    let expected =
        json!({ "recorded": false, "partial": true, "why_not": "the program took CUPTI" });
    assert_eq!(report["coverage"]["channels"]["migrations"], expected);
    assert_eq!(
        column(&report["memory"]["faults"], "never_faulted"),
        json!([null, null, null])
    );
    fs::write(bench.path("whole"), taking_turns().to_bytes()).unwrap();
    let comparison = bench
        .run("uvmprof compare whole trace --source measured")
        .stdout;
    assert_mentions(&comparison, &["measured only in part"]);
}

#[test]
fn a_pages_story_is_in_order() {
    let bench = with_trace(&taking_turns());
    let story = json(&bench, "report --page 0x7f0000200abc");
    let turn = ["write", "fault", "migrate", "hold"];
    let opening = ["allocate", "hold", "advise"];
    let events = [&opening[..], &turn.repeat(4), &["thrashing", "free"]].concat();
    assert_eq!(column(&story["events"], "event"), json!(events));
    assert_mentions(
        &bench
            .run("uvmprof report trace --page 0x7f0000200000")
            .stdout,
        &[
            "migrations (*): measured; holders (*): inferred",
            "write gpu1 epoch 1, relax",
            "* migrate gpu1 from gpu0 (fault)",
        ],
    );
    let finished = bench.attempt("uvmprof report trace --page 0x1000 -o text");
    assert_fails(
        finished,
        1,
        &["nothing that is selected happened at 0x1000"],
    );
    assert!(!bench.path("text").exists());
}

#[test]
fn launches_take_the_drivers_times_and_kernels_that_only_it_saw_are_named() {
    let mut builder = taking_turns();
    let untimed = builder.launch(GpuId(0), "last", &[], &[]).start.0;
    time(&mut builder, 0, 90_000, "hidden", None);
    let bench = with_trace(&builder);
    let rows = json(&bench, "export --table launches");
    let starts = json!([8050, 14_050, 20_050, 26_050, untimed, 90_000]);
    assert_eq!(column(&rows, "start_ns"), starts);
    let timed = json!([true, true, true, true, false, true]);
    assert_eq!(column(&rows, "driver_timed"), timed);
    assert_eq!(
        json(&bench, "report")["coverage"]["not_seen"],
        json!(["The driver timed 1 launch that the recorder did not see: hidden."])
    );
}

#[test]
fn with_the_probes_off_no_epoch_is_lost_and_no_matrix_is_shown() {
    let mut builder = Builder::new(2);
    let launch = builder.submit(GpuId(0), "relax", Probes::COMPLETE);
    let off = Event::Recording(EventKind::KernelAccesses, Err("the probes were off".into()));
    builder.events.push(off);
    time(&mut builder, 0, 9000, "relax", Some(launch));
    let bench = with_trace(&builder);
    let report = json(&bench, "report");
    assert_eq!(report["coverage"]["lost_epochs"], 0);
    assert_eq!(report["sharing"]["matrix"], Value::Null);
    assert_eq!(report["memory"]["traffic"], Value::Null);
    let text = bench.run("uvmprof report --all trace").stdout;
    assert_mentions(
        &text,
        &[
            "No access was recorded: the probes were off.",
            "relax 100.0% 400 ns 1",
        ],
    );
    assert!(!text.contains("(measured)"), "{text}");
    let finished = bench.attempt("uvmprof export trace --table migrations");
    assert_fails(finished, 0, &["The table is empty because"]);
}
