//! Recording stays exact at large sizes and under pressure.

use std::collections::BTreeSet;

use uvmprof_runtime_device::ring::SLOTS;
use uvmprof_trace::{AllocationId, GpuId, LaunchId, Page, PageSet, PageSize, Trace};

use super::*;

fn strain() -> Bench {
    static PROGRAM: LazyLock<Vec<u8>> = LazyLock::new(|| built("harness/strain.cu"));
    bench_with_app(&PROGRAM)
}

/// Also checks that nothing was lost, and that the program stayed within `max_mib` of memory.
#[track_caller]
fn record(bench: &Bench, arguments: &str, gpus: u32, max_mib: u64) -> Trace {
    let (finished, trace) = bench.record(&format!("./app {arguments}"), gpus);
    check(&finished.stdout, max_mib, trace)
}

#[track_caller]
fn check(stdout: &str, max_mib: u64, trace: Trace) -> Trace {
    let peak_mib = stdout.trim().parse::<u64>().unwrap() >> 10;
    println!("{:?}: {peak_mib} MiB at most", trace.process.command);
    assert!(peak_mib <= max_mib);
    assert_eq!((trace.damage, &trace.gaps[..]), (None, &[][..]));
    assert_eq!(trace.collections.len(), trace.launches.len());
    trace
}

/// Every `stride`th page of an allocation, from page `first` on.
fn pages(trace: &Trace, allocation: u64, first: u64, count: u64, stride: u64) -> PageSet {
    let base = PageSize::KiB4.page_at(trace.allocations[&AllocationId(allocation)].address);
    (0..count)
        .map(|index| Page(base.0 + first + index * stride))
        .collect()
}

fn launches_with_no_synchronisation(count: u64) {
    let mut bench = strain();
    // The interpreter would spend its time scanning a copy of the bitmap for each SM.
    bench
        .environment
        .push(("UVMPROF_VIRTUAL_PROPERTIES", "multiProcessorCount=1"));
    // With no deadline, as a million take minutes.
    let output = bench
        .command(&format!("{RUN} ./app launches {count}"))
        .output()
        .unwrap();
    let trace = check(
        str::from_utf8(&output.stdout).unwrap(),
        100,
        bench.trace("trace"),
    );
    assert_eq!(trace.collections.len() as u64, count);
    for (launch, epoch) in (0..).zip(&trace.collections) {
        assert_eq!(
            (epoch.launch, epoch.overlapping.len()),
            (LaunchId(launch), 0)
        );
        assert_eq!(epoch.writes, pages(&trace, 2, launch % 7, 1, 1));
    }
}

#[test]
fn ten_thousand_launches_with_no_synchronisation() {
    launches_with_no_synchronisation(10_000);
}

#[test]
#[ignore = "takes minutes"]
fn a_million_launches_with_no_synchronisation() {
    launches_with_no_synchronisation(1_000_000);
}

#[test]
fn a_hundred_thousand_allocations() {
    allocations();
}

#[test]
#[ignore = "takes long unoptimised"]
fn a_hundred_thousand_allocations_are_reported() {
    assert_mentions(&report(&allocations()), &["gpu0 1000"]);
}

fn allocations() -> Bench {
    let bench = strain();
    let trace = record(&bench, "allocations 100000", 1, 200);
    assert_eq!(
        (trace.allocations.len(), trace.frees.len()),
        (100_001, 100_000)
    );
    assert_eq!(trace.collections.len(), 1000);
    for (launch, epoch) in (0..).zip(&trace.collections) {
        assert_eq!(epoch.writes, pages(&trace, 2 + 100 * launch, 0, 1, 1));
    }
    bench
}

#[test]
fn two_hundred_gibibytes_sparsely_touched() {
    let bench = strain();
    let trace = record(&bench, "gibibytes 200", 2, 200);
    let touched = pages(&trace, 2, 0, 1600, 1 << 15);
    assert_eq!(
        Vec::from_iter(trace.collections.iter().map(|it| &it.writes)),
        [&touched; 2]
    );
    assert_mentions(&report(&bench), &["gpu0 1600 1600"]);
}

#[test]
fn a_full_ring_holds_up_no_launch_call_and_drops_nothing() {
    let records = (SLOTS + 1000).next_multiple_of(100);
    for (case, launches) in [("stalled", 11), ("behind-spin", 3)] {
        let trace = record(&strain(), &format!("{case} {records}"), 1, 300);
        assert_eq!(trace.launches.len(), launches);
        let (mut written, mut expected) = (PageSet::default(), pages(&trace, 1, 0, 1, 1));
        trace
            .collections
            .iter()
            .for_each(|it| written |= &it.writes);
        expected |= &pages(&trace, 2, 0, records, 64);
        assert!(written == expected, "{case}");
    }
}

#[test]
fn overlapping_streams_lose_no_page_and_name_the_launch_that_touched_it() {
    let trace = record(&strain(), "streams 1000", 1, 200);
    let mut found = BTreeSet::new();
    let first = pages(&trace, 2, 0, 1, 1).last().unwrap().0;
    for epoch in &trace.collections {
        for page in epoch
            .writes
            .runs()
            .flat_map(|run| run.start().0..=run.end().0)
        {
            let writer = LaunchId(1 + page - first);
            assert!(epoch.launches().any(|launch| launch == writer));
            assert!(found.insert(page));
        }
    }
    assert_eq!(found.len(), 1000);
}

#[test]
fn slow_line_tables_keep_no_event_from_the_file() {
    let bench = strain();
    assert_fails(
        bench.attempt(&format!("{RUN} ./app line-tables 0")),
        128 + 9,
        &[],
    );
    let trace = bench.trace("trace");
    assert_eq!(trace.collections[0].writes, pages(&trace, 1, 0, 1, 1));
    assert!(trace.sites.values().all(|site| site.frames.is_empty()));
    assert_mentions(&report(&bench), &["incomplete"]);
}

#[test]
fn with_no_gpu_memory_for_the_recorder_the_program_runs_and_the_report_says_so() {
    let mut bench = strain();
    bench
        .environment
        .push(("UVMPROF_VIRTUAL_PROPERTIES", "totalGlobalMem=64MiB"));
    bench.environment.push(("UVMPROF_ARENA_MIB", "65"));
    let (finished, trace) = bench.record("./app each-gpu 0", 2);
    assert!(trace.launches.is_empty());
    let told = ["gpu1 is not recorded", "no room", "lower UVMPROF_ARENA_MIB"];
    assert_mentions(&finished.stderr, &told);
    assert_mentions(&report(&bench), &told);
    bench.environment.push(("UVMPROF_ARENA_MIB", "6"));
    assert_eq!(record(&bench, "each-gpu 0", 2, 200).launches.len(), 2);
}

#[test]
fn visible_devices_in_another_order_keep_their_ordinals_and_their_identities() {
    let mut bench = strain();
    let all = record(&bench, "each-gpu 0", 4, 300).gpus;
    bench.environment.push(("CUDA_VISIBLE_DEVICES", "3,0,2"));
    let trace = record(&bench, "each-gpu 0", 4, 300);
    assert_eq!(trace.gpus.len(), 3);
    for (ordinal, physical) in (0..).zip([3, 0, 2]) {
        assert_eq!(trace.gpus[&GpuId(ordinal)].uuid, all[&GpuId(physical)].uuid);
        let epoch = trace.collections.iter().find(|it| it.gpu == GpuId(ordinal));
        assert_eq!(
            epoch.unwrap().writes,
            pages(&trace, 2, ordinal.into(), 1, 1)
        );
    }
}

#[test]
fn a_bad_setting_is_warned_of_once_however_many_gpus_there_are() {
    let mut bench = strain();
    let variables = ["UVMPROF_DETAIL", "UVMPROF_SLICE_US", "UVMPROF_ARENA_MIB"];
    bench
        .environment
        .extend(variables.map(|name| (name, "bad")));
    let warnings = bench.record("./app each-gpu 0", 3).0.stderr;
    assert_eq!(variables.map(|name| warnings.matches(name).count()), [1; 3]);
}
