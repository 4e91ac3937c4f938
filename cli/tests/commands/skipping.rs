//! Recording only some launches.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use uvmprof_trace::{PageSize, Trace};

use crate::*;

const GROUP: u64 = 32;

static APP: LazyLock<Vec<u8>> = LazyLock::new(|| built("harness/skipping.cu"));

fn record(bench: &Bench, options: &str) -> (Finished, Trace) {
    let line = format!("uvmprof run -f --virtual-gpus 1 -o trace {options}");
    (bench.run(&line), bench.trace("trace"))
}

/// The groups of pages that were written, each of which must be whole.
fn groups(trace: &Trace) -> Vec<u64> {
    let first = trace.allocations.values().next().unwrap().address;
    let runs = trace.collections.iter().flat_map(|it| it.writes.runs());
    let pages = runs.flat_map(|run| run.start().0..=run.end().0);
    let pages = BTreeSet::from_iter(pages.map(|page| page - PageSize::KiB4.page_at(first).0));
    let groups = BTreeSet::from_iter(pages.iter().map(|page| page / GROUP));
    assert_eq!(
        pages.len() as u64,
        groups.len() as u64 * GROUP,
        "{groups:?}"
    );
    Vec::from_iter(groups)
}

#[test]
fn chosen_launches_lose_nothing_and_gain_nothing_across_streams_and_graphs() {
    let bench = bench_with_app(&APP);
    let thirds = [0, 3, 6, 9, 12, 15, 18, 21, 24];
    let cases: [(&str, &[u64], usize); 7] = [
        ("--kernel third", &[&thirds[..], &[25]].concat(), 17),
        ("--kernel 'third<int>' --split-graphs", &thirds, 18),
        ("--launches 3-6", &[3, 4, 5, 6], 22),
        ("--launches 23- --serialise-streams", &[23, 24, 25, 26], 23),
        ("--profiler-api", &[5, 6, 7, 20, 21], 21),
        ("--profiler-api --kernel other --launches 1-", &[7, 20], 24),
        ("--kernel other --kernel third", &Vec::from_iter(0..27), 0),
    ];
    for (options, expected, skipped) in cases {
        let (_, trace) = record(&bench, &format!("{options} ./app"));
        assert_eq!(groups(&trace), expected, "{options}");
        assert_eq!(trace.skipped.len(), skipped, "{options}");
        assert_eq!(trace.collections.len(), trace.launches.len());
        assert_eq!(trace.gaps, [""; 0]);
    }
}

#[test]
fn the_report_says_what_was_skipped() {
    let bench = bench_with_app(&APP);
    let (finished, _) = record(&bench, "--kernel third ./app");
    assert_mentions(&finished.stderr, &["9 launches", "skipped 17"]);
    let said = [
        "UVMPROF_KERNEL=third",
        "Not seen: 17 launches skipped while recording, as asked: other.",
    ];
    assert_mentions(&bench.run("uvmprof report --all trace").stdout, &said);

    let (finished, trace) = record(&bench, "--kernel misspelt ./app");
    assert_mentions(
        &finished.stderr,
        &["warning:", "none of 26 launches was chosen"],
    );
    assert!(trace.collections.is_empty());
    let backwards = bench.attempt("uvmprof run --launches 7-3 ./app");
    assert_fails(backwards, 125, &["rising range"]);
}

#[test]
fn a_skipped_kernel_that_waits_for_a_recorded_one_does_not_hang() {
    let (_, trace) = record(&bench_with_app(&APP), "--kernel third ./app wait");
    assert_eq!(groups(&trace), [0, 3]);
    assert_mentions(&trace.gaps.concat(), &["a skipped launch did not end"]);
}
