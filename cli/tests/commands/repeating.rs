//! Launches that are proven to repeat run without probes, and have the same pages all the same.

use std::fs;
use std::sync::LazyLock;

use uvmprof_trace::{Evidence, Trace};

use crate::*;

const BUILD: &str = "-arch=sm_80 @/harness/repeats.cu -lcuda";

/// Holds `plain` and `probed`.
static PROGRAMS: LazyLock<Bench> = LazyLock::new(|| {
    let bench = bench();
    bench.run(&format!("nvcc -cudart=shared {BUILD} -o plain"));
    bench.run(&format!("uvmprof-cc --uvmprof-detail {BUILD} -o detailed"));
    bench.run(&format!("uvmprof-cc {BUILD} -o probed"));
    bench
});

fn program(name: &str) -> String {
    PROGRAMS.path(name).display().to_string()
}

/// Checks the pages and the output, and gives each launch's evidence by its first letter.
fn evidence(bench: &Bench, probed: &str, case: &str) -> String {
    let (plain, log) = bench.log(&format!("{} {case}", program("plain")), 1);
    let (probed, trace) = bench.record(&format!("{probed} {case}"), 1);
    assert_eq!(probed.stdout, plain.stdout, "{case}");
    let truth = log.truth_for(&trace).unwrap();
    assert!(truth.check(&trace).unwrap() > 0, "{case}");
    if !trace.details.is_empty() {
        truth.check_counts(&trace).unwrap();
    }
    letters(&trace)
}

fn letters(trace: &Trace) -> String {
    trace
        .launches
        .values()
        .map(|it| &it.evidence.name()[..1])
        .collect()
}

const KEYS: &str = "pprrrrrrrrppppr";

#[test]
fn only_what_reaches_an_address_tells_launches_apart() {
    let mut bench = bench();
    for probed in ["probed", "plain"] {
        assert_eq!(evidence(&bench, &program(probed), "keys"), KEYS);
    }
    for table in ["launches", "accesses"] {
        let rows = bench
            .run(&format!(
                "uvmprof export trace --table {table} --format json"
            ))
            .stdout;
        let kinds = ["probed", "repeated"].map(|it| format!(r#""evidence":"{it}""#));
        assert!(kinds.iter().all(|kind| rows.contains(kind)), "{rows}");
    }
    bench.environment.push(("UVMPROF_DETAIL", "1"));
    assert_eq!(evidence(&bench, &program("detailed"), "keys"), KEYS);
    assert_eq!(bench.trace("trace").details.len(), KEYS.len());
    bench.environment = vec![("UVMPROF_PROBE_EVERY_LAUNCH", "1")];
    assert_eq!(
        evidence(&bench, &program("probed"), "keys"),
        "p".repeat(KEYS.len())
    );
}

#[test]
fn a_repeat_runs_the_programs_own_instructions_and_no_collector() {
    let bench = bench();
    let kernels = || {
        let log = fs::read_to_string(bench.path("access.log")).unwrap();
        let entries = log
            .lines()
            .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        Vec::from_iter(entries.filter_map(|entry| entry["instructions"].as_u64()))
    };
    bench.log(&format!("{} reset", program("plain")), 1);
    let plain = kernels()[0];
    fs::remove_file(bench.path("access.log")).unwrap();
    let run = format!(
        "uvmprof run --virtual-gpus 1 -o trace -- {} exit",
        program("probed")
    );
    let finished =
        uvmprof_check::run(bench.command(&run).env("UVMPROF_VIRTUAL_LOG", "access.log")).unwrap();
    assert_mentions(&finished.stderr, &["recorded 10 launches"]);
    // An opener, and two launches with their collectors.
    assert_eq!(kernels()[5..], [plain; 8]);
    assert_eq!(bench.trace("trace").collections.len(), 10);
}

#[test]
fn what_depends_on_data_or_on_the_gpu_is_probed_each_time() {
    assert_eq!(
        evidence(&bench(), &program("probed"), "unproven"),
        "p".repeat(16)
    );
}

#[test]
fn a_twin_has_its_kernels_variables_and_attributes_and_is_not_listed() {
    assert_eq!(evidence(&bench(), &program("probed"), "attributes"), "pprr");
}

#[test]
fn a_reset_forgets_and_freed_memory_is_never_reported() {
    let (bench, steps) = (bench(), "pprrrrrrrr");
    assert_eq!(
        evidence(&bench, &program("probed"), "reset"),
        steps.repeat(2)
    );
    assert!(evidence(&bench, &program("probed"), "lifetimes").starts_with(steps));

    let (_, trace) = bench.record(&format!("{} fault", program("probed")), 1);
    assert_eq!(
        (letters(&trace), trace.collections.len()),
        (format!("{steps}r"), steps.len())
    );
    assert_mentions(&bench.run("uvmprof report --all trace").stdout, &["lost"]);
}

#[test]
fn streams_that_overlap_repeat_only_epochs_that_ran_alone() {
    let bench = bench();
    for (case, at_most) in [("streams", 44), ("threads", 6)] {
        let letters = evidence(&bench, &program("probed"), case);
        assert!(letters.matches('p').count() <= at_most, "{case}: {letters}");
        let trace = bench.trace("trace");
        for launch in trace
            .launches
            .values()
            .filter(|it| it.evidence == Evidence::Repeated)
        {
            let original = trace
                .collections
                .iter()
                .find(|it| Some(it.launch) == launch.repeats);
            assert_eq!(original.unwrap().overlapping, [], "{case}");
        }
    }
}

#[test]
fn nothing_waits_for_a_launch_that_is_behind_a_polling_kernel() {
    assert_eq!(
        evidence(&bench(), &program("probed"), "held"),
        "p".repeat(15)
    );
}

#[test]
fn a_graph_repeats_through_all_its_changes() {
    let expected = ["prr", "rrr", "prr", "prr", "prr", "ppp"].concat();
    assert_eq!(evidence(&bench(), &program("probed"), "graphs"), expected);
}

#[test]
fn relocatable_code_has_twins_with_each_toolkit() {
    for bench in benches() {
        bench.run(&format!("uvmprof-cc -rdc=true -lineinfo {BUILD} -o linked"));
        assert_eq!(evidence(&bench, "./linked", "keys"), KEYS);
        // The virtual GPUs run PTX, so they would not notice if the linker dropped them.
        bench.run("uvmprof-cc -arch=sm_80 -dc @/harness/repeats.cu -o unlinked.o");
        bench.run("nvcc -arch=sm_80 -dlink -cubin unlinked.o -o linked.cubin");
        let kernels =
            uvmprof_fatbin::register_counts(&fs::read(bench.path("linked.cubin")).unwrap());
        assert!(
            kernels
                .unwrap()
                .contains_key("_Z7advance4Step__uvmprof_twin")
        );
    }
}

#[cfg(feature = "llvm")]
#[test]
fn the_llvm_pass_leaves_twins_too() {
    use crate::compiling::clang;
    let bench = bench();
    let (compiler, libraries) = (
        clang::compiler(&bench.toolkit),
        clang::libraries(&bench.toolkit),
    );
    let stubs = bench.toolkit.join("lib/stubs");
    let build = format!(
        "{compiler} -O2 -gline-tables-only @/harness/repeats.cu {libraries} -L{} -lcuda",
        stubs.display()
    );
    bench.run(&format!("uvmprof-cc {build} -o by_clang"));
    assert_eq!(evidence(&bench, "./by_clang", "keys"), KEYS);
}
