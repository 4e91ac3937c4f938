use uvmprof_analysis::memory::{History, Source};
use uvmprof_analysis::*;
use uvmprof_trace::*;

/// Each word is a launch: a kernel's letter and its GPU. A count before `*` repeats a list.
fn run(script: &str) -> Trace {
    let mut builder = Builder::new(16);
    for stretch in script.split(',') {
        let (times, launches) = stretch.trim().split_once('*').unwrap_or(("1", stretch));
        for word in launches
            .split_whitespace()
            .collect::<Vec<_>>()
            .repeat(times.parse().unwrap())
        {
            let (kernel, gpu) = word.split_at(1);
            builder.launch(GpuId(gpu.parse().unwrap_or(0)), kernel, &[], &[]);
        }
    }
    builder.build()
}

/// Each phase's kernels and instances: `ab:2`.
fn phases(script: &str) -> String {
    let trace = run(script);
    let view = View::new(&trace, Filter::default()).unwrap();
    let parts = view.ranges_and_phases();
    let launches: u64 = parts.iter().map(|part| part.launches).sum();
    assert_eq!(
        launches,
        trace.launches.len() as u64,
        "phases cover the run"
    );
    let words = parts.iter().map(|part| {
        let kernels = part.phase.unwrap().kernels.iter().map(|it| &*it.short);
        format!("{}:{}", String::from_iter(kernels), part.instances)
    });
    Vec::from_iter(words).join(" ")
}

fn within<'t>(trace: &'t Trace, range: &str) -> View<'t> {
    let filter = Filter {
        range: Some(range.into()),
        ..Filter::default()
    };
    View::new(trace, filter).unwrap()
}

#[test]
fn jacobi_is_initialisation_and_then_solver_on_any_number_of_gpus() {
    for gpus in 1..=16 {
        let on_each = |kernel| String::from_iter((0..gpus).map(|gpu| format!("{kernel}{gpu} ")));
        for steps in [1, 2, 50] {
            for initialise in ["i0".into(), on_each("i")] {
                let script = format!("i0, {steps}*j0, {initialise}, {steps}*{}", on_each("j"));
                assert_eq!(phases(&script), "i:2 j:2", "{script}");
            }
        }
    }
}

#[test]
fn kernels_that_take_turns_are_one_phase() {
    for (script, expected) in [
        ("", ""),
        ("a b c", "a:1 b:1 c:1"),
        ("f m, 3*a b, c d", "fm:1 ab:1 cd:1"),
        ("20*a b a c a d", "abcd:1"),
        ("50*a b, s, 50*a b, s, 50*a b, s", "ab:3 s:3"),
        ("i, 50*j, i, 50*j, i, 50*j, i, 50*j", "i:4 j:4"),
        ("10*a b, 10*c d", "ab:1 cd:1"),
        ("10*p0 c1", "pc:1"),
        ("8*a0 a1, 4*b0 a1, 8*b0 b1", "a:5 b:5"),
    ] {
        assert_eq!(phases(script), expected, "{script}");
    }
}

/// As an import gives it: two threads each launch twice in a range of one name, and all runs later.
fn imported() -> Builder {
    let mut builder = Builder::new(2);
    let [call, step, symbol] = ["cudaLaunchKernel", "step", "k"].map(|it| builder.name(it));
    for (id, (thread, start)) in (0..).zip([(0, 100), (1, 150), (0, 300), (1, 350)]) {
        let (gpu, thread) = (GpuId(thread), ThreadId(thread));
        builder.events.extend([
            Event::Range(Range {
                id: RangeId(id),
                kind: RangeKind::PushPop,
                name: step,
                domain: None,
                thread,
                start: Nanos(start),
                end: Some(Nanos(start + 190)),
            }),
            Event::Call(Call {
                id: CallId(id),
                thread,
                name: call,
                start: Nanos(start + 160),
                end: Nanos(start + 170),
            }),
            Event::Timing(Timing {
                gpu,
                stream: StreamId(1),
                start: Nanos(1000 + start),
                end: Nanos(1200 + start),
                work: Work::Kernel {
                    symbol,
                    launch: None,
                },
                call: Some(CallId(id)),
            }),
        ]);
    }
    builder
}

#[test]
fn each_thread_numbers_its_instances_and_owns_its_work() {
    let trace = imported().build();
    for (range, expected) in [("step#0", [0, 1]), ("step#1", [2, 3])] {
        let view = within(&trace, range);
        let expected = expected.map(CallId);
        assert!(view.timed_kernels().filter_map(|it| it.call).eq(expected));
        assert!(view.calls().map(|it| it.id).eq(expected));
    }
}

#[test]
fn migrations_and_faults_follow_the_work_that_caused_them() {
    let (cpu, gpu0) = (Agent::Cpu, Agent::Gpu(GpuId(0)));
    let mut builder = imported();
    for (time, address) in [(120, 0x5000), (700, 0x6000)] {
        builder.events.push(Event::Hint(Hint {
            time: Nanos(time),
            address,
            bytes: 4096,
            kind: HintKind::Prefetch(gpu0),
        }));
    }
    let cases = [
        (1150, 0x1000, gpu0, Cause::Fault, true),
        (1320, 0x2000, gpu0, Cause::Fault, false),
        (200, 0x3000, gpu0, Cause::Fault, false),
        (200, 0x4000, cpu, Cause::Fault, true),
        (600, 0x4000, cpu, Cause::Fault, false),
        (900, 0x5000, gpu0, Cause::UserPrefetch, true),
        (1150, 0x6000, gpu0, Cause::UserPrefetch, false),
        (200, 0x7000, cpu, Cause::Eviction, false),
    ];
    for (time, address, to, cause, _) in cases {
        let (start, end) = (Nanos(time), Nanos(time + 5));
        builder.events.push(Event::Migration(Migration {
            start,
            end,
            address,
            bytes: 4096,
            from: if to == cpu { gpu0 } else { cpu },
            to,
            cause,
        }));
        builder
            .events
            .extend((cause == Cause::Fault).then_some(Event::Fault(Fault {
                start,
                end,
                agent: to,
                address,
                count: 1,
                access_type: 1,
            })));
    }
    let trace = builder.build();
    assert_eq!(
        History::of(&trace, Source::Measured)
            .unwrap()
            .migrations()
            .count(),
        cases.len()
    );
    let history = within(&trace, "step#0").histories().next().unwrap();
    let mut expected = Vec::from_iter(cases.iter().filter(|it| it.4).map(|it| (it.0, it.1)));
    expected.sort_unstable();
    assert!(
        history
            .migrations()
            .map(|it| (it.start.0, it.address))
            .eq(expected)
    );
    assert!(history.faults().map(|it| it.start.0).eq([200, 1150]));
}

#[test]
fn the_phases_modelled_migrations_add_up_to_the_runs() {
    let mut builder = Builder::new(2);
    builder.allocate("grid", Memory::Managed, 2 << 20, 4 << 20);
    builder.launch(GpuId(0), "fill", &[], &[512, 1024]);
    for (gpu, kernel) in [(1, "a"), (0, "b")].repeat(3) {
        builder.launch(GpuId(gpu), kernel, &[512], &[512]);
    }
    builder.launch(GpuId(1), "check", &[1024], &[]);
    let trace = builder.build();
    let bytes = |view: View<'_>| -> u64 {
        (view.histories().flat_map(|it| it.migrations()))
            .map(|it| it.bytes)
            .sum()
    };
    let each = ["phase-0", "phase-1", "phase-2"].map(|name| bytes(within(&trace, name)));
    assert!(each[0] == 0 && each[1] > each[2] && each[2] > 0, "{each:?}");
    assert_eq!(
        bytes(View::new(&trace, Filter::default()).unwrap()),
        each.iter().sum()
    );
}
