//! Fuzzes the trace reader, and all that is done with what it lets through.

use std::os::unix::process::ExitStatusExt;

use fastrand::Rng;
use uvmprof_check::{large_trace, testdata};
use uvmprof_trace::{Trace, Writer, read_events};

use super::mutate::{cases, mutate};
use super::*;

const HEADER_BYTES: usize = 12;
const CHUNK_HEADER_BYTES: usize = 8;

/// Each event's bytes.
fn events_of(trace: &[u8]) -> Vec<Vec<u8>> {
    let mut events = Vec::new();
    let keep = |event| {
        let mut file = Vec::new();
        let mut writer = Writer::new(&mut file).unwrap();
        writer.append(&event).and_then(|()| writer.flush()).unwrap();
        events.push(file.split_off(HEADER_BYTES + CHUNK_HEADER_BYTES));
    };
    assert_eq!(read_events(trace, keep).unwrap(), None);
    events
}

/// Has the kinds of event that the stored traces lack.
fn made_up() -> Vec<u8> {
    let mut builder = large_trace(6);
    let trace = builder.build();
    let first = trace.allocations.values().next().unwrap();
    let mut skipped = trace.launches.values().next().unwrap().clone();
    skipped.id.0 = 100;
    builder.events.extend([
        Event::Overhead(trace.calls.at(0).id, Nanos(10)),
        Event::AllocationName(first.address, first.start, "named".into()),
        Event::Skipped(skipped),
        Event::LaunchSite(
            *trace.launches.keys().next().unwrap(),
            trace.calls.at(0).name,
        ),
    ]);
    builder.to_bytes()
}

/// With the right checksum, so that the damage gets past it.
fn file_of(events: &[Vec<u8>]) -> Vec<u8> {
    let (mut file, chunk) = (Vec::new(), events.concat());
    Writer::new(&mut file).unwrap();
    file.extend((chunk.len() as u32).to_le_bytes());
    file.extend(crc32fast::hash(&chunk).to_le_bytes());
    [file, chunk].concat()
}

/// Keeps each change that leaves a whole trace, and counts those that the reader caught.
fn mutant(mut events: Vec<Vec<u8>>, random: &mut Rng, caught: &mut u64) -> Vec<u8> {
    for _ in 0..random.usize(10..200) {
        let mut changed = events.clone();
        let [one, other] = [(); 2].map(|()| random.usize(..events.len()));
        match random.u8(..16) {
            0 => drop(changed.remove(one)),
            1 => changed.insert(one, events[other].clone()),
            2 => changed.swap(one, other),
            _ => mutate(&mut changed[one], random),
        }
        match Trace::read(&file_of(&changed)[..]) {
            Ok(trace) if trace.damage.is_none() => events = changed,
            _ => *caught += 1,
        }
    }
    file_of(&events)
}

/// What a command lists for one of its options, so that whatever is added gets fuzzed too.
fn values_of(bench: &Bench, command: &str, option: &str) -> Vec<String> {
    let error = bench
        .attempt(&format!("uvmprof {command} trace {option} ?"))
        .stderr;
    let (_, listed) = error.split_once("[possible values: ").unwrap();
    let values = listed.split(']').next().unwrap().split(", ");
    values
        .map(|value| format!("{command} trace {option} {value}"))
        .collect()
}

#[test]
fn no_trace_makes_a_command_crash_or_run_away() {
    let bench = bench();
    let stored = [
        "v1",
        "v1-every-event",
        "v1-annotated",
        "v2",
        "v2-every-event",
    ]
    .map(|name| events_of(&fs::read(testdata(&format!("traces/{name}.uvmprof"))).unwrap()));
    let seeds = [
        &stored[0],
        &stored[1],
        &stored[2],
        &stored[3],
        &stored[4],
        &events_of(&made_up()),
    ];
    let families = [
        values_of(&bench, "report", "--format"),
        values_of(&bench, "export", "--table"),
        values_of(&bench, "export", "--figure"),
        [
            values_of(&bench, "compare trace", "--format"),
            vec!["export trace --format perfetto".into(); 3],
        ]
        .concat(),
    ];
    let (mut caught, mut answered, mut failures) = (0, 0, Vec::new());
    for (seed, mut random) in cases(15) {
        let events = seeds[seed as usize % seeds.len()].clone();
        fs::write(
            bench.path("trace"),
            mutant(events, &mut random, &mut caught),
        )
        .unwrap();
        for family in &families {
            let command = random.choice(family).unwrap();
            let filter = random.choice([
                "",
                "",
                "--page-size 2MiB",
                "--source modelled",
                "--epochs 1-",
            ]);
            let page = command
                .ends_with("--figure page")
                .then_some("--page 0x7f0000000000");
            let line = format!(
                "uvmprof {command} {} {} -o out",
                filter.unwrap(),
                page.unwrap_or_default()
            );
            let Finished { status, stderr, .. } = capped(&bench, &line);
            answered += u64::from(status.success());
            let is_refused = status.code() == Some(1) && stderr.contains("error: ");
            // A table may well be long, if it is streamed.
            let is_long = status.signal() == Some(libc::SIGXFSZ)
                && (command.contains("--table") || command.contains("perfetto"));
            if !(status.success() || is_refused || is_long) {
                let kept = format!("{}/fuzz-{seed}.uvmprof", env!("CARGO_TARGET_TMPDIR"));
                fs::copy(bench.path("trace"), &kept).unwrap();
                let panic = stderr.find("panicked").map_or("", |at| &stderr[at..]);
                failures.push(format!(
                    "{kept}: {line}: {status}: {}",
                    panic.escape_debug()
                ));
            }
        }
    }
    println!("the reader caught {caught} changes, and {answered} commands answered");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(caught > 100 && answered > 24);
}
