//! Input past a limit is refused, and input just within it is taken, in little memory and time.

mod fatbins;
mod mutate;
mod traces;

use std::fs;

use uvmprof_trace::{Agent, Builder, Event, GpuId, Hint, HintKind, MAX_BYTES, Memory, Nanos};

use crate::*;

/// Runs one of our commands with 512 MiB of memory, 20 seconds of CPU time and 64 MiB of output.
pub fn capped(bench: &Bench, line: &str) -> Finished {
    let folder = UVMPROF.strip_suffix("uvmprof").unwrap();
    let caps = "--data=536870912 --cpu=20 --fsize=67108864 --core=0";
    bench.attempt(&format!("/usr/bin/prlimit {caps} '{folder}'{line}"))
}

fn report(change: impl FnOnce(&mut Builder)) -> Finished {
    let (bench, mut builder) = (bench(), Builder::new(2));
    change(&mut builder);
    fs::write(bench.path("trace"), builder.to_bytes()).unwrap();
    capped(&bench, "uvmprof report --all trace")
}

fn prefetch(bytes: u64, gpu: u32, time: u64) -> Event {
    Event::Hint(Hint {
        time: Nanos(time),
        address: 1 << 44,
        bytes,
        kind: HintKind::Prefetch(Agent::Gpu(GpuId(gpu))),
    })
}

#[test]
fn a_trace_past_a_limit_is_refused_with_the_limit() {
    for (event, phrase) in [
        (
            prefetch(MAX_BYTES + 1, 0, 0),
            "a size in bytes, and the limit is 17592186044416",
        ),
        (prefetch(1, 64, 0), "gpu64 as a GPU, and the limit is gpu63"),
        (prefetch(1, 0, u64::MAX), "a time in nanoseconds"),
    ] {
        let finished = report(|builder| builder.events.push(event));
        assert_fails(finished, 1, &["past what uvmprof reads", phrase]);
    }
}

#[test]
fn a_trace_at_the_limits_is_reported() {
    let finished = report(|builder| {
        *builder = Builder::new(64);
        builder.allocate("vast", Memory::Managed, 1 << 44, MAX_BYTES);
        builder.launch(GpuId(63), "k", &[1 << 32], &[(1 << 33) - 1]);
        builder.events.push(prefetch(MAX_BYTES, 63, 1 << 56));
    });
    assert_mentions(&finished.success().unwrap().stdout, &["vast", "16.0 TiB"]);
}

#[test]
fn an_allocation_of_millions_of_times_a_gpus_memory_is_not_replayed() {
    let finished = report(|builder| {
        if let Event::Gpu(gpu) = &mut builder.events[1] {
            gpu.memory_bytes = 1;
        }
        builder.allocate("vast", Memory::Managed, 1 << 44, 4 << 40);
        builder.launch(GpuId(0), "k", &[1 << 32], &[]);
        builder.events.push(prefetch(4 << 40, 0, 1 << 40));
    });
    assert_mentions(&finished.success().unwrap().stdout, &["vast", "4.0 TiB"]);
}

#[test]
fn a_name_that_would_demangle_to_terabytes_stays_mangled() {
    let mut symbol = String::from("_Z1f1a1bIS_S_E");
    for earlier in "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars() {
        symbol += &format!("S0_IS{earlier}_S{earlier}_E");
    }
    let finished = report(|builder| {
        builder.launch(GpuId(0), &symbol, &[1], &[]);
    });
    assert_mentions(
        &finished.success().unwrap().stdout,
        &["1 launch of 1 kernel"],
    );
    assert_eq!(uvmprof_analysis::SymbolName::new(&symbol).full, symbol);
    let start = uvmprof_analysis::SymbolName::new(&symbol[..25]).full;
    assert_eq!(start, "f(a, b<a, a>, b<b<a, a>, b<a, a> >)");
}

#[test]
fn ptx_that_is_too_deep_or_too_long_is_refused() {
    let bench = bench();
    let instrument = || capped(&bench, "uvmprof-cc --uvmprof-instrument in.ptx");
    for start in [".entry k() ", ".global .b8 x[] = "] {
        fs::write(
            bench.path("in.ptx"),
            start.to_owned() + &"{".repeat(1 << 20),
        )
        .unwrap();
        assert_fails(instrument(), 1, &["nested too deeply"]);
    }
    bench.run("/usr/bin/truncate --size=1025M in.ptx");
    assert_fails(instrument(), 1, &["over 1 GiB"]);
}

#[test]
fn options_files_that_multiply_or_are_vast_are_refused() {
    let bench = bench();
    let write = |name: &str, text: String| fs::write(bench.path(name), text).unwrap();
    write("circle", "-optf circle,circle ".repeat(50));
    for level in 0..9 {
        write(
            &format!("fan{level}"),
            format!("-optf fan{} ", level + 1).repeat(50),
        );
    }
    bench.run("/usr/bin/truncate --size=4G vast");
    for file in ["circle", "fan0", "vast"] {
        let finished = capped(&bench, &format!("uvmprof-cc -optf {file} app.cu"));
        assert_fails(
            finished,
            1,
            &["options files", "16 levels, 1024 files or 16 MiB"],
        );
    }
}
