//! Measured events, from a double of CUPTI; hints; and the mode without probes.

mod own_client;

use std::sync::LazyLock;

use uvmprof::libraries::VIRTUAL_GPUS;
use uvmprof_check::{model_error_table, run};
use uvmprof_trace::Agent::Cpu;
use uvmprof_trace::EventKind::{
    Contention, CpuFaults, GpuFaults, KernelAccesses, Migrations, Times,
};
use uvmprof_trace::{
    Agent, Cause, ContentionKind, EventKind, GpuId, HintKind, LaunchId, Memory, Trace, Work,
};

use crate::*;

const GPU0: Agent = Agent::Gpu(GpuId(0));
const GPU1: Agent = Agent::Gpu(GpuId(1));
const MEASURED: [EventKind; 5] = [Migrations, CpuFaults, GpuFaults, Contention, Times];

/// The program `app` and the library `double`, built with one toolkit.
struct Rig(Bench);

/// The bytes of both, for each toolkit.
static BUILT: LazyLock<Vec<[Vec<u8>; 2]>> = LazyLock::new(|| {
    let build = |bench: Bench| {
        let library = "/usr/bin/g++ -std=c++17 -shared -fPIC -x c++";
        let (driver, toolkit) = (driver(), bench.toolkit.display());
        // The double has the driver's soname, so it can depend on the driver only by path.
        bench.run(&format!(
            "{library} /dev/null '-Wl,-soname={driver}' -o stub"
        ));
        bench.run(&format!(
            "{library} '-I{toolkit}/targets/x86_64-linux/include' @/harness/cupti_double.cu \
             -Wl,-soname=libcuda.so.1,-Bsymbolic,--no-as-needed,stub -ldl -o double"
        ));
        bench.run("uvmprof-cc -cudart=shared -arch=sm_80 @/harness/measured.cu -o app");
        ["app", "double"].map(|name| std::fs::read(bench.path(name)).unwrap())
    };
    benches().map(build).collect()
});

fn driver() -> String {
    VIRTUAL_GPUS[2].unpack().unwrap().display().to_string()
}

fn rigs() -> impl Iterator<Item = Rig> {
    BUILT.iter().map(|[app, double]| {
        let bench = bench_with_app(app);
        std::fs::write(bench.path("double"), double).unwrap();
        Rig(bench)
    })
}

fn rig() -> Rig {
    rigs().next().unwrap()
}

impl Rig {
    fn record(&self, options: &str, variables: &[(&str, &str)]) -> (Finished, Trace) {
        let line = format!("uvmprof run --force --virtual-gpus 2 -o trace {options} -- ./app");
        let (mut command, double) = (self.0.command(&line), self.0.path("double"));
        command
            .env("LD_PRELOAD", &double)
            .env("UVMPROF_CUPTI", &double);
        command
            .env("DRIVER", driver())
            .envs(variables.iter().copied());
        let finished = run(&mut command).unwrap().success().unwrap();
        (finished, self.0.trace("trace"))
    }
}

/// The address of the first managed allocation.
fn pages_of(trace: &Trace) -> u64 {
    let mut allocations = trace.allocations.values();
    allocations
        .find(|it| it.memory == Memory::Managed)
        .unwrap()
        .address
}

fn moves_of(trace: &Trace) -> Vec<(u64, Agent, Agent, Cause)> {
    let mut migrations = trace.migrations.to_vec();
    migrations.sort_by_key(|it| it.start);
    migrations
        .iter()
        .map(|it| (it.bytes, it.from, it.to, it.cause))
        .collect()
}

const MOVES: [(u64, Agent, Agent, Cause); 5] = [
    (4096, Cpu, GPU1, Cause::Fault),
    (4096, GPU1, Cpu, Cause::Eviction),
    (4096, Cpu, GPU1, Cause::UserPrefetch),
    (8192, GPU1, GPU0, Cause::DriverPrefetch),
    (4096, Cpu, GPU0, Cause::Fault),
];

fn assert_timed(trace: &Trace, launches: [Option<LaunchId>; 2]) {
    let kernel = |symbol: &str, launch| Work::Kernel {
        symbol: *trace.names.iter().find(|it| it.1 == symbol).unwrap().0,
        launch,
    };
    let copy = |from, to, bytes| Work::Copy { from, to, bytes };
    let expected = [
        (1, kernel("touch", launches[0])),
        (1, Work::Memset { bytes: 100 }),
        (1, copy(GPU1, Cpu, 200)),
        (1, copy(GPU0, GPU1, 300)),
        (1, kernel("behind_the_gate", None)),
        (0, kernel("touch_again", launches[1])),
    ];
    let mut timings = trace.timings.to_vec();
    timings.sort_by_key(|it| it.start);
    assert!(timings.iter().all(|it| it.end.0 - it.start.0 == 1000));
    assert_eq!(
        Vec::from_iter(timings.into_iter().map(|it| (it.gpu.0, it.work))),
        expected
    );
}

#[test]
fn a_twin_is_timed_under_its_kernels_name() {
    let (_, trace) = rig().record("", &[("REPEAT", "1")]);
    let evidence = trace.launches.values().map(|it| it.evidence.name());
    assert_eq!(
        Vec::from_iter(evidence),
        ["probed", "repeated", "repeated", "repeated"]
    );
    assert_eq!((trace.timings.len(), trace.collections.len()), (4, 4));
    for (timing, epoch) in trace.timings.iter().zip(&trace.collections) {
        let Work::Kernel { symbol, launch } = timing.work else {
            panic!("{timing:?}")
        };
        assert_eq!(
            (trace.name(symbol), launch),
            ("touch_again", Some(epoch.launch))
        );
        assert_eq!((epoch.launch_start, epoch.writes.len()), (timing.start, 1));
    }
}

fn why_not(trace: &Trace, kind: EventKind) -> &str {
    trace.recordings[&kind].as_ref().unwrap_err()
}

#[test]
fn every_kind_of_record_arrives_with_its_cause_and_none_of_our_own_work() {
    for rig in rigs() {
        let (finished, trace) = rig.record("", &[]);
        assert_mentions(&finished.stdout, &["the recorder ran a kernel"]);
        assert_mentions(
            &finished.stderr,
            &["recorded 2 launches and 5 migrations on"],
        );
        assert!(MEASURED.into_iter().all(|kind| trace.has(kind)));
        assert_eq!(moves_of(&trace), MOVES);
        assert_timed(&trace, [Some(LaunchId(0)), Some(LaunchId(1))]);

        // The runtime's call hides the driver's within it. The double reports no other of its calls.
        let name = |id| trace.name(trace.call(id).unwrap().name);
        let queued_by = trace.timings.iter().filter_map(|it| it.call.map(name));
        let calls = [
            "cuLaunchKernel",
            "cuMemsetD8Async",
            "cudaMemcpyAsync",
            "cuLaunchKernel",
        ];
        assert_eq!(Vec::from_iter(queued_by), calls);
        let all = trace.calls.iter().map(|it| trace.name(it.name));
        let queuing = all.filter(|it| {
            ["Launch", "Memset", "Memcpy"]
                .iter()
                .any(|work| it.contains(work))
        });
        assert_eq!(Vec::from_iter(queuing), calls);
        assert_eq!(trace.timings.at(0).call, trace.launches[&LaunchId(0)].call);
        assert_eq!(trace.timings.at(2).call, trace.transfers[1].call);

        let pages = pages_of(&trace);
        let addresses = trace.migrations.iter().map(|it| it.address);
        assert!(addresses.take(3).eq([pages, pages, pages + 4096]));
        let faults = (trace.faults.iter())
            .map(|it| (it.agent, it.count, it.access_type, it.end.0 - it.start.0));
        assert_eq!(
            Vec::from_iter(faults),
            [(GPU1, 3, 2, 1000), (Cpu, 1, 1, 0), (GPU0, 3, 2, 1000)]
        );
        assert_eq!(trace.faults.at(1).address, pages);
        let remote = ContentionKind::RemoteMap {
            from: GPU1,
            to: Cpu,
            cause: 3,
        };
        assert_eq!(
            Vec::from_iter(trace.contentions.iter().map(|it| (it.kind, it.bytes))),
            [
                (ContentionKind::Thrashing, 4096),
                (ContentionKind::Throttling, 4096),
                (remote, 4096)
            ]
        );

        // The double stamps the kernel during its launch, and the program then waits for a flush.
        let (kernel, launch) = (&trace.timings.at(0), &trace.launches[&LaunchId(0)]);
        assert_eq!(kernel.stream, launch.stream);
        assert!((launch.submitted..trace.hints[0].time).contains(&kernel.start));

        assert_eq!(trace.gaps.len(), 2, "{:?}", trace.gaps);
        let losses = [
            "kernel behind_the_gate run on gpu1",
            "2 of CUPTI's records had no time",
        ];
        assert_mentions(&trace.gaps.join("\n"), &losses);
        assert_mentions(&rig.0.run("uvmprof report --all trace").stdout, &losses);

        let report = rig.0.run("uvmprof report trace --format json").stdout;
        let table = model_error_table(&report).unwrap();
        assert_mentions(
            &table,
            &[
                "migrated bytes 24576",
                "gpu1 to cpu, eviction 4096 0 -100.0%",
            ],
        );
    }
}

#[test]
fn dropped_records_make_every_channel_incomplete() {
    let trace = rig().record("", &[("DROP", "7")]).1;
    assert_eq!(moves_of(&trace), MOVES);
    assert_mentions(&trace.gaps.join("\n"), &["CUPTI dropped 7"]);
    for kind in MEASURED {
        assert_mentions(why_not(&trace, kind), &["CUPTI dropped 7"]);
    }
}

/// `testdata/hardware/cupti` has such a tape and its trace, which a test of the decoder replays.
#[test]
fn a_tape_has_the_raw_records() {
    let rig = rig();
    let (_, trace) = rig.record("", &[("_UVMPROF_CUPTI_TAPE", "tape")]);
    let tape = std::fs::read(rig.0.path("tape")).unwrap();
    let has = |bytes: &[u8]| tape.windows(bytes.len()).any(|it| it == bytes);
    assert!(has(b"behind_the_gate") && has(&pages_of(&trace).to_le_bytes()));
}

#[test]
fn the_hardware_checks_pass_on_what_the_double_measures_and_fail_without_it() {
    use uvmprof_check::hardware::cupti::*;
    let rig = rig();
    rig.0
        .run("uvmprof-cc -arch=sm_80 @/hardware/cases.cu -ldl -o cases");
    let script = "#!/bin/sh\nexec ./cases 1 --check ${CASE-timed} $UVMPROF_CUPTI";
    std::fs::write(rig.0.path("script"), script).unwrap();
    rig.0.run("/usr/bin/install script app");
    let checks = [check_records, check_flushes, check_launches, check_own_work];
    let mut trace = rig.record("", &[]).1;
    checks.iter().for_each(|check| check(&trace).unwrap());

    let taken = rig.record("", &[("CASE", "take-cupti")]).1;
    assert!(taken.timings.len() == 1 && !taken.has(Times));

    let passes = |trace: &Trace| checks.map(|check| check(trace).is_ok());
    (trace.timings).edit(|rows| rows[7].work = Work::Memset { bytes: 4 });
    assert_eq!(passes(&trace), [true, false, true, false]);
    assert_eq!(
        passes(&rig.record("", &[("REFUSE", "callback=27")]).1),
        [true, false, false, true]
    );
    assert_eq!(
        passes(&rig.record("", &[("REFUSE", "kind10=27")]).1),
        [false, false, false, true]
    );
}

#[test]
fn prefetches_advice_and_peer_access_are_recorded_without_cupti() {
    for (rig, has_batches) in rigs().zip([false, true]) {
        let (finished, trace) = rig.0.record("./app", 2);
        assert!(!finished.stderr.contains("warning"), "{}", finished.stderr);
        for kind in MEASURED {
            assert_mentions(why_not(&trace, kind), &["virtual GPUs"]);
        }
        assert!(trace.driver_settings.is_empty());

        let mut expected = vec![
            (4096, 4096, HintKind::Prefetch(GPU1)),
            (0, 8192, HintKind::ReadMostly(true)),
            (0, 8192, HintKind::ReadMostly(false)),
            (0, 8192, HintKind::PreferredLocation(Some(Cpu))),
            (0, 8192, HintKind::PreferredLocation(None)),
            (0, 8192, HintKind::AccessedBy(GPU1, true)),
            (0, 8192, HintKind::AccessedBy(GPU1, false)),
            (0, 4096, HintKind::Prefetch(Cpu)),
            (4096, 4096, HintKind::Prefetch(Cpu)),
        ];
        expected.extend(has_batches.then_some((0, 8, HintKind::Prefetch(GPU1))));
        let hints =
            (trace.hints.iter()).map(|it| (it.address - pages_of(&trace), it.bytes, it.kind));
        assert_eq!(Vec::from_iter(hints), expected);
        assert!(trace.hints.is_sorted_by_key(|it| it.time));

        // The last is the reset's doing.
        let peers = (trace.peer_accesses.iter()).map(|it| (it.from.0, it.to.0, it.enabled));
        assert_eq!(
            Vec::from_iter(peers),
            [(1, 0, true), (1, 0, false), (0, 1, true), (0, 1, false)]
        );
    }
}

#[test]
fn without_probes_the_same_is_measured_and_nothing_of_ours_runs() {
    let rig = rig();
    let (finished, trace) = rig.record("--no-probes", &[]);
    assert_eq!(finished.stdout, "");
    let summary = "recorded 3 allocations, 3 kernel times and 5 migrations on 2 virtual GPUs";
    assert_mentions(&finished.stderr, &[summary]);
    assert_mentions(why_not(&trace, KernelAccesses), &["--no-probes"]);
    assert!(trace.launches.is_empty() && trace.collections.is_empty() && !trace.hints.is_empty());
    assert_eq!(moves_of(&trace), MOVES);
    assert_timed(&trace, [None; 2]);
    assert!(!trace.gaps.join("").contains("behind_the_gate"));
    assert_mentions(
        &rig.0.run("uvmprof report --all trace").stdout,
        &["--no-probes"],
    );

    // An arena larger than the GPU would be a gap, had it been asked for.
    let small = "--no-probes --virtual-property totalGlobalMem=512MiB";
    let (finished, trace) = rig.record(
        small,
        &[("UVMPROF_CUPTI", "off"), ("UVMPROF_ARENA_MIB", "1024")],
    );
    assert_eq!(trace.gaps, [""; 0]);
    let warning = "warning: migrations were not measured: UVMPROF_CUPTI is off";
    assert_mentions(&finished.stderr, &["recorded 3 allocations on", warning]);

    let both = rig
        .0
        .attempt("uvmprof run --no-probes --split-graphs ./app");
    assert!(!both.status.success());
    assert_mentions(&both.stderr, &["cannot be used with"]);
}

#[test]
fn a_refusal_costs_only_its_channels_and_is_explained() {
    let rig = rig();
    let (all, counters) = (&MEASURED[..], &MEASURED[..4]);
    let real = rig.0.toolkit.join("lib/libcupti.so.12");
    let cases = [
        (
            "REFUSE",
            "subscribe=39",
            all,
            "another tool holds CUPTI, such as nsys",
        ),
        (
            "REFUSE",
            "subscribe=15",
            all,
            "does not work with this driver",
        ),
        ("REFUSE", "configure=28", counters, "on this platform"),
        ("REFUSE", "configure=29", counters, "on one of the GPUs"),
        ("REFUSE", "configure=30", counters, "lacks peer access"),
        ("REFUSE", "kind25=31", counters, "under MPS"),
        ("REFUSE", "kind25=33", counters, "virtualised GPU"),
        ("REFUSE", "counter4=35", &[GpuFaults], "run as root"),
        (
            "REFUSE",
            "counter3=27",
            &[CpuFaults],
            "refused (CUPTI error 27)",
        ),
        (
            "UVMPROF_CUPTI",
            "/no/libcupti.so",
            all,
            "/no/libcupti.so does not load as CUPTI",
        ),
        (
            "UVMPROF_CUPTI",
            real.to_str().unwrap(),
            all,
            "virtual GPUs have nothing to measure",
        ),
    ];
    for (variable, value, lost, why) in cases {
        let trace = rig.record("", &[(variable, value)]).1;
        assert_eq!(trace.collections.len(), 2, "{value}");
        for kind in MEASURED {
            assert_eq!(trace.has(kind), !lost.contains(&kind), "{value}");
        }
        assert_eq!(
            trace.migrations.len(),
            if trace.has(Migrations) { 5 } else { 0 },
            "{value}"
        );
        assert_eq!(
            trace.timings.len(),
            if trace.has(Times) { 6 } else { 0 },
            "{value}"
        );
        assert_mentions(why_not(&trace, lost[0]), &[why]);
        assert_mentions(&rig.0.run("uvmprof report --all trace").stdout, &[why]);
    }
}

#[test]
fn a_refusal_of_part_of_a_channel_is_a_gap() {
    let trace = rig().record("", &[("REFUSE", "counter8=30 callback=27")]).1;
    assert_eq!(trace.migrations.len(), 4);
    assert_timed(&trace, [None; 2]);
    let gaps = trace.gaps.join("\n");
    assert_mentions(
        &gaps,
        &[
            "migrations between GPUs are not measured: some pair",
            "not matched to launches",
        ],
    );
    assert!(!gaps.contains("CUPTI saw"), "{gaps}");
}

#[test]
fn a_cupti_that_hangs_does_not_hang_the_program() {
    let trace = rig().record("", &[("REFUSE", "hang")]).1;
    assert_eq!((trace.damage, trace.collections.len()), (None, 2));
    assert_mentions(&trace.gaps.join("\n"), &["did not hand over its records"]);
}
