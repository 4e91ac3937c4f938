//! The two executables, used as a user would.

mod annotating;
mod browsing;
mod comparing;
mod compiling;
mod covering;
mod detail;
mod diagnosing;
mod doctor;
mod exporting;
mod generated;
mod importing;
mod intercepting;
mod libraries;
mod limits;
mod loading;
mod measuring;
mod migrating;
mod modelling;
mod pools;
mod probing;
mod processes;
mod python;
mod recording;
mod repeating;
mod reporting;
mod skipping;

use uvmprof_check::{Bench, Finished, toolkits};

const UVMPROF: &str = env!("CARGO_BIN_EXE_uvmprof");

fn benches() -> impl Iterator<Item = Bench> {
    toolkits()
        .into_iter()
        .map(|toolkit| Bench::new(UVMPROF, &toolkit))
}

/// With the oldest toolkit.
fn bench() -> Bench {
    benches().next().unwrap()
}

/// A program in `testdata`, for tests that share one build.
fn built(source: &str) -> Vec<u8> {
    let bench = bench();
    bench.run(&format!("uvmprof-cc -arch=sm_80 @/{source} -o app"));
    std::fs::read(bench.path("app")).unwrap()
}

fn bench_with_app(program: &[u8]) -> Bench {
    let bench = bench();
    std::fs::write(bench.path("built"), program).unwrap();
    // Another test's child could inherit our own open file, which would make the program busy.
    bench.run("/usr/bin/install built app");
    bench
}

#[track_caller]
fn assert_mentions(text: &str, phrases: &[&str]) {
    let unwrapped = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for phrase in phrases {
        assert!(unwrapped.contains(phrase), "no {phrase:?} in:\n{text}");
    }
}

#[track_caller]
fn assert_fails(finished: Finished, status: i32, phrases: &[&str]) {
    assert_eq!(finished.status.code(), Some(status), "{}", finished.stderr);
    assert_mentions(&finished.stderr, phrases);
}
