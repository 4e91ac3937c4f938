//! Each export, read by a program or parser that is not ours.

mod figures;
mod jobs;
mod outputs;
mod perfetto;
mod tables;

use std::fs::{self, File};

use serde_json::Value;
use uvmprof_trace::{
    Agent, Builder, Call, CallId, Cause, Event, EventKind, GpuId, Memory, Migration, Nanos, Range,
    RangeId, RangeKind, StreamId, ThreadId, Timing, Work,
};

use crate::*;

const NAMES: [&str; 8] = [
    "</script><b>&amp;",
    "=1+1",
    "\"a\" 'b' `c`,,",
    "_%&#$x$ {y}~^",
    "a|b\\|c\\",
    "[x](y) *z* --",
    "one\ntwo\u{1b}",
    "Ядро 表",
];

/// Runs `duckdb` or `python3`, and returns what it printed.
fn read_with(bench: &Bench, program: &str, arguments: &[&str]) -> String {
    let readers = std::env::var("UVMPROF_TEST_READERS")
        .expect("these tests need DuckDB and Perfetto's schema; run them with `cargo xtask test`");
    let mut command = bench.command(&format!("'{readers}/bin/{program}'"));
    let finished = uvmprof_check::run(command.args(arguments)).unwrap();
    finished.success().unwrap().stdout
}

fn duckdb(bench: &Bench, query: &str) -> Vec<Value> {
    // Its `-json` would quote booleans.
    let query = query.trim_end().trim_end_matches(';');
    let copy = format!("COPY ({query}) TO 'answer.json' (ARRAY)");
    read_with(bench, "duckdb", &["-init", "/dev/null", "-c", &copy]);
    serde_json::from_slice(&fs::read(bench.path("answer.json")).unwrap()).unwrap()
}

fn json(bench: &Bench, arguments: &str) -> Value {
    let output = bench.run(&format!("uvmprof {arguments} --format json"));
    serde_json::from_str(&output.stdout).unwrap()
}

fn save(bench: &Bench, name: &str, builder: &Builder) {
    fs::write(bench.path(name), builder.to_bytes()).unwrap();
}

/// Has an allocation, a kernel and a range with each of [`NAMES`].
fn named() -> Builder {
    let mut builder = Builder::new(2);
    for (page, name) in (1..).zip(NAMES) {
        builder.allocate(name, Memory::Managed, page * 4096, 1);
        let start = builder.now().0;
        builder.launch(GpuId(0), name, &[page], &[]);
        range(&mut builder, name, RangeKind::PushPop, start, start + 900);
    }
    builder
}

fn range(builder: &mut Builder, name: &str, kind: RangeKind, start: u64, end: u64) {
    let range = Range {
        id: RangeId(builder.events.len() as u64),
        kind,
        name: builder.name(name),
        domain: None,
        thread: ThreadId(7),
        start: Nanos(start),
        end: Some(Nanos(end)),
    };
    builder.events.push(Event::Range(range));
}

/// As if from two real GPUs. In each millisecond, each gets a copy, a kernel and two migrations.
fn timed(steps: u64) -> Builder {
    let mut builder = Builder::new(2);
    builder.process().virtual_gpus = false;
    for kind in [
        EventKind::Times,
        EventKind::Migrations,
        EventKind::Calls,
        EventKind::Ranges,
    ] {
        builder.events.push(Event::Recording(kind, Ok(())));
    }
    builder.allocate("grid", Memory::Managed, 0x10_0000, 4 * 4096);
    for turn in 0..2 * steps {
        let (step, gpu) = (turn / 2, GpuId(turn as u32 % 2));
        let begin = (step + 1) * 1_000_000 + u64::from(gpu.0) * 10_000;
        let name = ["relax", "reduce"][usize::from(step % 3 == 2)];
        let own = 0x101 + u64::from(gpu.0);
        let launch = Some(builder.launch(gpu, name, &[0x100, own], &[own]).launch);
        let (to, bytes) = (Agent::Gpu(gpu), 4096 << (step % 3 * 2));
        let from = Agent::Cpu;
        let symbol = builder.name(name);
        let works = [
            ("cudaMemcpyAsync", Work::Copy { from, to, bytes }, 5_000),
            ("cudaLaunchKernel", Work::Kernel { symbol, launch }, 100_000),
        ];
        for (index, (call, work, delay)) in (0..).zip(works) {
            let (id, start) = (CallId(2 * turn + index), begin + index * 2000);
            let call = Call {
                id,
                thread: ThreadId(7),
                name: builder.name(call),
                start: Nanos(start),
                end: Nanos(start + 1000 + turn % 7 * 100),
            };
            let timing = Timing {
                gpu,
                stream: StreamId(1),
                start: Nanos(begin + delay),
                end: Nanos(begin + 2 * delay + turn % 5 * delay / 4),
                work,
                call: Some(id),
            };
            builder
                .events
                .extend([Event::Call(call), Event::Timing(timing)]);
        }
        for (cause, address) in [
            (Cause::Fault, 0x10_0000),
            (Cause::DriverPrefetch, 0x10_3000),
        ] {
            builder.events.push(Event::Migration(Migration {
                start: Nanos(begin + 110_000),
                end: Nanos(begin + 130_000),
                address,
                bytes: 4096,
                from: Agent::Gpu(GpuId(1 - gpu.0)),
                to,
                cause,
            }));
        }
        range(
            &mut builder,
            "step",
            RangeKind::PushPop,
            begin,
            begin + 5000,
        );
    }
    builder
}

#[test]
fn options_that_do_not_go_together_are_named_and_nothing_is_written() {
    let bench = bench();
    save(&bench, "a", &named());
    save(&bench, "b", &timed(1));
    for (arguments, status, phrase) in [
        ("a", 1, "--table NAME, --figure NAME or --format perfetto"),
        (
            "a --table launches --figure matrix",
            2,
            "cannot be used with",
        ),
        (
            "a --table launches --format png",
            1,
            "a table's formats are",
        ),
        (
            "a --figure matrix --format csv",
            1,
            "a figure's formats are",
        ),
        ("a --figure page", 2, "--page <ADDRESS>"),
        (
            "a --figure matrix --page 0x1000",
            1,
            "only with --figure page",
        ),
        (
            "a --figure page --page 0x40000000",
            1,
            "nothing that is selected happened",
        ),
        (
            "a --figure bandwidth",
            1,
            "no transfers that the driver timed",
        ),
        ("a b --figure matrix", 1, "shows one trace"),
        ("a b --figure kernel-bars", 1, "cannot share an axis"),
        ("a ./a --table launches", 1, "./a is given twice"),
        (
            "b a --table launches --kernel relax",
            1,
            "a: no kernel is called",
        ),
    ] {
        let finished = bench.attempt(&format!("uvmprof export {arguments} -o out"));
        assert_fails(finished, status, &[phrase]);
        assert!(!bench.path("out").exists(), "{arguments}");
    }
}

#[test]
fn only_text_is_written_to_a_terminal() {
    let bench = bench();
    save(&bench, "trace", &Builder::new(1));
    for (arguments, is_refused) in [
        ("--table launches --format parquet", true),
        ("--figure matrix --format png", true),
        ("--format perfetto", true),
        ("--table launches --format latex", false),
        ("-o out.pftrace", false),
    ] {
        let terminal = File::options().write(true).open("/dev/ptmx").unwrap();
        let mut command = bench.command(&format!("uvmprof export trace {arguments}"));
        let output = command.stdout(terminal).output().unwrap();
        let complains =
            String::from_utf8_lossy(&output.stderr).contains("not written to a terminal");
        assert_eq!(
            (!output.status.success(), complains),
            (is_refused, is_refused),
            "{arguments}"
        );
    }
}
