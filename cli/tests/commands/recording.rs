mod driver_calls;
mod endings;
mod hazards;
mod names;
mod processes;
mod signals;
mod strain;

use std::fs;
use std::sync::LazyLock;

use uvmprof_check::run;
use uvmprof_trace::{Builder, Memory};

use crate::*;

const RUN: &str = "uvmprof run --virtual-gpus 1 -o trace";

fn endings() -> Bench {
    static PROGRAM: LazyLock<Vec<u8>> = LazyLock::new(|| built("harness/endings.cu"));
    bench_with_app(&PROGRAM)
}

fn report(bench: &Bench) -> String {
    bench.run("uvmprof report --all trace").stdout
}

#[test]
fn output_and_status_are_the_programs() {
    let finished = endings().attempt(&format!("{RUN} ./app status"));
    assert_eq!(finished.stdout, "to stdout\n");
    assert_fails(
        finished,
        7,
        &["recorded 1 launch on 1 virtual GPU in trace"],
    );
}

#[test]
fn launches_still_queued_at_exit_are_collected_and_refused_ones_are_not_listed() {
    let bench = endings();
    for (ending, launches) in [("unsynchronised", 1), ("refused", 2)] {
        let (_, trace) = bench.record(&format!("./app {ending}"), 1);
        assert_eq!(
            (trace.launches.len(), trace.collections.len(), trace.damage),
            (launches, launches, None)
        );
        assert!(
            trace
                .collections
                .iter()
                .all(|epoch| epoch.writes.len() == 1 && epoch.overlapping.is_empty())
        );
    }
}

#[test]
fn a_full_arena_is_reported_with_the_fix() {
    let bench = endings();
    assert_eq!(
        bench.record("./app vast", 1).1.collections[1].writes.len(),
        1
    );
    let mut small = bench.command(&format!("{RUN} --force ./app vast"));
    run(small.env("UVMPROF_ARENA_MIB", "6"))
        .unwrap()
        .success()
        .unwrap();
    assert_mentions(
        &report(&bench),
        &[
            "At least 1 page",
            "arena of gpu0 is full",
            "raise UVMPROF_ARENA_MIB",
        ],
    );
}

#[test]
fn allocations_have_their_kind_line_name_and_lifetime() {
    let source = fs::read_to_string(uvmprof_check::testdata("programs/pipeline.cu")).unwrap();
    let line_of = |call| source.lines().position(|line| line.contains(call)).unwrap() as u32 + 1;
    for (bench, flags) in benches().zip(["-O0", "-O3"]) {
        bench.run(&format!(
            "uvmprof-cc -arch=sm_80 {flags} @/programs/pipeline.cu -o app"
        ));
        let (_, trace) = bench.record("./app", 2);
        let found = trace.allocations.values().map(|allocation| {
            let site = &trace.sites[&allocation.site];
            let (file, line) = site.frames[0].source.clone().unwrap();
            assert!(file.ends_with("/pipeline.cu"), "{file}");
            (
                allocation.memory,
                line,
                site.variable.as_deref().unwrap(),
                trace.frees.contains_key(&allocation.id),
            )
        });
        let expected = [
            (
                Memory::Pinned,
                line_of("cudaHostAlloc("),
                "buffers[0]",
                true,
            ),
            (
                Memory::Managed,
                line_of("cudaMallocManaged("),
                "buffers[gpu + 1]",
                false,
            ),
            (
                Memory::Device,
                line_of("cudaMalloc("),
                "buffers[gpu + 1]",
                true,
            ),
        ];
        assert_eq!(found.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn only_launches_that_overlap_share_an_epoch_and_a_reset_frees_memory() {
    let bench = bench();
    bench.run("uvmprof-cc -arch=sm_80 @/programs/streams.cu -o app");
    let (_, trace) = bench.record("./app", 1);
    let (together, after) = trace.collections.split_at(4);
    assert!(together.iter().any(|epoch| !epoch.overlapping.is_empty()));
    assert_eq!(
        after
            .iter()
            .map(|epoch| (epoch.epoch.0, epoch.overlapping.len()))
            .collect::<Vec<_>>(),
        [(4, 0), (5, 0), (6, 0)]
    );
    assert_eq!((trace.allocations.len(), trace.frees.len()), (3, 2));
}

#[test]
fn a_program_without_probes_is_told_how_to_get_them() {
    let bench = bench();
    bench.run("nvcc -arch=sm_80 -cudart=shared @/programs/stencil.cu -o app");
    assert_mentions(
        &bench
            .run("uvmprof run -o trace --virtual-gpus 2 --load-mib 0 ./app")
            .stderr,
        &["no kernel had probes", "uvmprof-cc"],
    );
    assert_mentions(
        &report(&bench),
        &["Not seen: 1 kernel ran without probes: diffuse"],
    );
    assert_mentions(
        &bench.run("uvmprof export trace --table accesses").stderr,
        &["without probes"],
    );
    assert_mentions(
        &bench.run("uvmprof run --virtual-gpus 1 true").stderr,
        &["nothing was recorded"],
    );
}

#[test]
fn a_static_runtime_on_virtual_gpus_is_told_to_link_the_shared_one() {
    for bench in benches() {
        bench.run("nvcc -arch=sm_80 -cudart static @/programs/stencil.cu -o app");
        assert_fails(
            bench.attempt(&format!("{RUN} ./app")),
            125,
            &[
                "static",
                "-cudart shared",
                "CMAKE_CUDA_RUNTIME_LIBRARY=Shared",
            ],
        );
    }
}

#[test]
fn a_missing_driver_is_named_with_the_way_round_it() {
    let bench = bench();
    // Hides a real driver, if the machine has one.
    fs::write(bench.path("libcuda.so.1"), "").unwrap();
    let finished = run(bench
        .command("uvmprof run true")
        .env("LD_LIBRARY_PATH", bench.path("")))
    .unwrap();
    assert_fails(finished, 125, &["libcuda.so.1", "--virtual-gpus"]);
}

#[test]
fn own_failures_have_their_own_statuses_and_lose_nothing() {
    let bench = bench();
    let earlier = Builder::new(1).to_bytes();
    fs::write(bench.path("trace"), &earlier).unwrap();
    assert_fails(
        bench.attempt(&format!("{RUN} true")),
        125,
        &["trace exists", "--force"],
    );
    assert_fails(
        bench.attempt(&format!("{RUN} --force ./absent")),
        127,
        &["./absent"],
    );
    assert_fails(
        bench.attempt(&format!("{RUN} --force ./trace")),
        126,
        &["./trace"],
    );
    assert_fails(
        bench.attempt("uvmprof run --virtual-gpus 1 -o absent/trace true"),
        125,
        &["cannot write a trace in"],
    );
    assert_fails(
        bench.attempt("uvmprof run --virtual-gpus 0 true"),
        125,
        &["--virtual-gpus"],
    );
    assert_eq!(fs::read(bench.path("trace")).unwrap(), earlier);
}
