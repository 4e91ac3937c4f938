//! The HTML report, in a real browser. This writes the traces that `report/web/tests` opens.

use std::fs;
use std::path::Path;
use std::process::Command;

use uvmprof_check::testdata;
use uvmprof_trace::{
    Builder, Call, CallId, Epoch, Event, EventKind, GpuId, HostEpoch, Memory, Nanos, Page, PageSet,
    Range, RangeId, RangeKind, StreamId, ThreadId, Transfer,
};

use crate::{UVMPROF, assert_fails, bench};

const FIRST_PAGE: u64 = 0x7f00_0000;
const HOSTILE: &str =
    "</script><img src=x onerror=alert(1)><!--<b>=1+1 \"' _%& &amp; $x$ @body@ 热核";

/// Each GPU writes a band of 64 pages, and in later steps reads ever more of its neighbour's.
pub fn bands(gpus: u32, name: &str) -> Builder {
    let mut builder = Builder::new(gpus);
    (builder.events).push(Event::Recording(EventKind::HostAccesses, Ok(())));
    let bytes = u64::from(gpus) * 64 * 4096;
    builder.allocate(name, Memory::Managed, FIRST_PAGE * 4096, bytes);
    let (thread, launch, range) = (
        ThreadId(1),
        builder.name("cuLaunchKernel"),
        builder.name(name),
    );
    builder.events.push(Event::ThreadName(thread, name.into()));
    for step in 0..6 {
        let began = builder.now();
        for gpu in 0..u64::from(gpus) {
            let band = |gpu, pages| Vec::from_iter((0..pages).map(|it| FIRST_PAGE + gpu * 64 + it));
            let (start, id) = (builder.now(), CallId(step * u64::from(gpus) + gpu));
            let (reads, writes) = (band((gpu + 1) % u64::from(gpus), step), band(gpu, 64));
            builder.launch(GpuId(gpu as u32), name, &reads, &writes);
            if let [.., Event::Launch(submitted), _] = &mut builder.events[..] {
                submitted.call = Some(id);
            }
            builder.events.push(Event::Call(Call {
                id,
                thread,
                name: launch,
                start,
                end: Nanos(start.0 + 1200),
            }));
        }
        builder.events.push(Event::Range(Range {
            id: RangeId(step),
            kind: RangeKind::PushPop,
            name: range,
            domain: None,
            thread,
            start: began,
            end: Some(builder.now()),
        }));
    }
    builder
}

/// Of a job of three, each with two GPUs of its own and the same addresses.
pub fn rank(number: u32) -> Builder {
    let mut builder = bands(2, "relax");
    let process = builder.process();
    (process.rank, process.ranks) = (Some(number), Some(3));
    (process.job, process.host) = (Some("job".into()), format!("node{number}"));
    for event in &mut builder.events {
        if let Event::Gpu(gpu) = event {
            gpu.uuid = [(2 * number + gpu.id.0 + 1) as u8; 16];
        }
    }
    builder
}

/// Too scattered to draw exactly. Of 20 million pages, two GPUs share one.
fn haystack() -> Builder {
    const PAGES: u64 = 20 << 20;
    let mut builder = Builder::new(2);
    builder.allocate("haystack", Memory::Device, FIRST_PAGE * 4096, PAGES * 4096);
    let mut random = fastrand::Rng::with_seed(1);
    for launch in 0..200 {
        let gpu = launch % 2;
        let own = |_| FIRST_PAGE + gpu * PAGES / 2 + random.u64(..PAGES / 2);
        let mut reads = Vec::from_iter((0..140).map(own));
        reads.extend((launch / 2 == 60).then_some(FIRST_PAGE + 0x12_3456));
        builder.launch(GpuId(gpu as u32), "gather", &reads, &[]);
    }
    builder
}

/// Allocations of unlike sizes, whose pages between them have every key of every map.
fn every_key() -> Builder {
    let mut builder = Builder::new(2);
    let pages = |range: std::ops::Range<u64>| Vec::from_iter(range.map(|it| FIRST_PAGE + it));
    for (name, first, count) in [("large", 0, 1000), ("small", 1024, 64), ("tiny", 2048, 1)] {
        let address = (FIRST_PAGE + first) * 4096;
        builder.allocate(name, Memory::Managed, address, count * 4096);
    }
    let start = builder.now();
    builder.events.extend([
        Event::Recording(EventKind::HostAccesses, Ok(())),
        Event::HostEpoch(HostEpoch {
            epoch: Epoch(0),
            start,
            end: Nanos(start.0 + 500),
            reads: PageSet::default(),
            writes: pages(0..250).into_iter().map(Page).collect(),
            order: None,
        }),
    ]);
    builder.launch(GpuId(0), "k", &pages(0..500), &pages(300..700));
    builder.launch(GpuId(1), "k", &pages(100..200), &pages(1024..1088));
    builder.launch(GpuId(0), "k", &pages(1056..1088), &pages(2048..2049));
    let start = builder.now();
    builder.events.push(Event::Transfer(Transfer {
        gpu: GpuId(1),
        stream: StreamId(1),
        call: None,
        work: None,
        start,
        end: Nanos(start.0 + 500),
        reads: pages(800..900).into_iter().map(Page).collect(),
        writes: PageSet::default(),
    }));
    builder
}

#[test]
fn the_page_shows_what_the_trace_has() {
    run_beside_traces("page.test.js");
}

#[test]
fn the_page_can_be_worked_in_chromium_and_firefox() {
    run_beside_traces("acting.test.js");
}

fn run_beside_traces(script: &str) {
    let bench = bench();
    let mut hostile = bands(2, HOSTILE);
    if let Event::Process(process) = &mut hostile.events[0] {
        process.command.push(HOSTILE.into());
    }
    hostile.events.push(Event::Gap(HOSTILE.into()));
    for (name, builder) in [
        ("bands", bands(4, "relax")),
        ("sixteen", bands(16, "relax")),
        ("haystack", haystack()),
        ("keys", every_key()),
        ("rank 0", rank(0)),
        ("rank 1", rank(1)),
        ("empty", Builder::new(1)),
        ("hostile '$(x)", hostile),
    ] {
        fs::write(bench.path(name), builder.to_bytes()).unwrap();
    }
    let every_event = testdata("traces/v1-every-event.uvmprof");
    fs::copy(
        testdata("traces/v2-libraries.uvmprof"),
        bench.path("libraries"),
    )
    .unwrap();
    fs::copy(every_event, bench.path("every-event")).unwrap();

    let mut node = Command::new("node");
    node.arg(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../report/web/tests")
            .join(script),
    )
    .current_dir(bench.path(""))
    .envs([("UVMPROF", UVMPROF), ("HOSTILE", HOSTILE)]);
    // Each of its waits has a limit of its own.
    let output = node.output().expect("`cargo xtask test` sets up Node");
    let said = [output.stdout, output.stderr].concat();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&said)
    );
}

#[test]
fn a_story_is_not_a_page_of_its_own() {
    let refused = bench().attempt("uvmprof report @/traces/v1.uvmprof --format html --page 0x1000");
    assert_fails(refused, 1, &["click the page"]);
}
