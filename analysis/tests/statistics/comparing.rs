//! What matches between runs, what is significant, and what is never compared.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use uvmprof_analysis::compare::{Aspect, Comparison, Doubt, Figure, Topic, Verdict, common_source};
use uvmprof_analysis::statistics::{Category, Metric};
use uvmprof_trace::{Cause, Hint, HintKind, Memory, Migration, Probes};

use crate::*;

const KERNELS: Topic = Topic::Timed(Category::Kernel);
const MEDIAN: Figure = Figure::Median(Metric::Duration);

fn compare<T>(runs: &[&Builder], ask: impl FnOnce(&Comparison<'_>) -> T) -> T {
    let traces = Vec::from_iter(runs.iter().map(|it| it.build()));
    let source = common_source(&traces);
    let view = |trace| {
        View::new(
            trace,
            Filter {
                source,
                ..Filter::default()
            },
        )
        .unwrap()
    };
    ask(&Comparison::of(&Vec::from_iter(traces.iter().map(view))))
}

/// Of the last run.
fn verdicts(runs: &[&Builder], topic: Topic, figure: Figure) -> Vec<String> {
    compare(runs, |comparison| {
        let rows = comparison
            .rows
            .iter()
            .filter(|it| (it.topic, it.figure) == (topic, figure));
        Vec::from_iter(rows.filter_map(|row| {
            Some(format!(
                "{} {}",
                row.name.as_ref()?,
                row.cells.last()?.verdict.name()
            ))
        }))
    })
}

/// Each variable is allocated on its line, and both GPUs touch as many of its pages as given.
fn allocating(base: u64, variables: &[(&str, u32, u64)]) -> Builder {
    let mut builder = Builder::new(2);
    for (index, (name, line, shared)) in (0..).zip(variables) {
        let first = base + index * 0x200;
        builder.allocate(name, Memory::Managed, first << 12, 1 << 20);
        if let [.., Event::Site(_, site), _] = &mut builder.events[..] {
            site.variable = site.variable.take().filter(|name| !name.is_empty());
            site.frames[0].source = Some((format!("/{base}/app.cu"), *line));
        }
        for gpu in [0, 1] {
            builder.launch(GpuId(gpu), "k", &Vec::from_iter(first..first + shared), &[]);
        }
    }
    builder
}

fn measure_migration(builder: &mut Builder, bytes: u64) {
    builder.events.push(Event::Migration(Migration {
        start: builder.now(),
        end: builder.now(),
        address: 0x20_0000,
        bytes,
        from: Agent::Cpu,
        to: GPU,
        cause: Cause::Fault,
    }));
}

#[test]
fn allocations_match_by_name_and_site_wherever_their_lines_and_addresses_went() {
    let shared = |before, after| {
        let runs = [&allocating(0x200, before), &allocating(0x8000, after)];
        verdicts(&runs, Topic::Allocation, Figure::Shared)
    };
    // The first `p` has moved to the line of the second.
    assert_eq!(
        shared(
            &[("p", 10, 1), ("p", 11, 2), ("gone", 12, 3), ("q", 13, 4)],
            &[("q", 5, 5), ("p", 11, 1), ("p", 12, 2), ("new", 13, 4)]
        ),
        [
            "gone (app.cu:12) removed",
            "new (app.cu:13) added",
            "p (app.cu:10) same",
            "p (app.cu:11) same",
            "q (app.cu:13) changed"
        ]
    );
    assert_eq!(
        shared(&[("p", 10, 1), ("p", 20, 2)], &[("p", 20, 2)]),
        ["p (app.cu:10) removed", "p (app.cu:20) same"]
    );
    assert_eq!(
        shared(&[("p", 10, 1)], &[("", 10, 1)]),
        ["p (app.cu:10) same"]
    );
}

#[test]
fn only_a_shift_that_chance_does_not_explain_is_significant() {
    let (mut before, mut after) = (timed(), timed());
    for (name, first, second) in [
        ("slower", 100..120, 115..135),
        ("noisy", 100..120, 101..121),
        ("rare", 100..103, 900..903),
        ("old", 1..2, 0..0),
        ("new", 0..0, 1..2),
    ] {
        run_kernel(&mut before, name, first);
        run_kernel(&mut after, name, second);
    }
    assert_eq!(
        verdicts(&[&before, &after], KERNELS, MEDIAN),
        [
            "new added",
            "noisy not-significant",
            "old removed",
            "rare too-few-samples",
            "slower significant"
        ]
    );
    compare(&[&before, &after], |comparison| {
        let over = |percent| {
            comparison
                .rows
                .iter()
                .filter(move |it| it.regresses(1, percent))
        };
        // From 109.5 to 124.5.
        assert_eq!(
            Vec::from_iter(over(0.0).map(|it| it.name.as_deref())),
            [Some("slower")]
        );
        assert_eq!((over(13.6).count(), over(13.8).count()), (1, 0));
        assert!(
            comparison
                .find(KERNELS, Some("rare"), MEDIAN)
                .unwrap()
                .may_regress(1, 50.0)
        );
    });
}

#[test]
fn what_is_significant_alone_is_not_among_many_tests() {
    let (mut before, mut after) = (timed(), timed());
    run_kernel(&mut before, "a", 1..5);
    run_kernel(&mut after, "a", 5..9);
    assert_eq!(
        verdicts(&[&before, &after], KERNELS, MEDIAN),
        ["a significant"]
    );
    run_kernel(&mut before, "b", 1..5);
    run_kernel(&mut after, "b", 2..6);
    assert_eq!(
        verdicts(&[&before, &after], KERNELS, MEDIAN)[0],
        "a not-significant"
    );
}

#[test]
fn times_meet_only_times_of_the_same_real_clock() {
    let [mut driver, mut recorder, mut simulated] = [timed(), real(), Builder::new(2)];
    run_kernel(&mut driver, "k", [1]);
    recorder.launch(GpuId(0), "k", &[], &[]);
    simulated.launch(GpuId(0), "k", &[], &[]);
    for runs in [
        [&driver, &simulated],
        [&simulated, &driver],
        [&driver, &recorder],
        [&simulated; 2],
    ] {
        assert_eq!(verdicts(&runs, KERNELS, MEDIAN), [""; 0]);
        assert_eq!(verdicts(&runs, KERNELS, Figure::Count), ["k same"]);
    }
    compare(&[&driver, &driver, &simulated], |comparison| {
        let cell = comparison.find(KERNELS, Some("k"), MEDIAN).unwrap().cells[2];
        assert_eq!((cell.value, cell.verdict), (None, Verdict::NotCompared));
        assert!(
            comparison
                .doubts(2)
                .contains(&Doubt::NotCompared(Aspect::KernelTimes))
        );
        assert_eq!(comparison.doubts(1), []);
    });
}

#[test]
fn measured_migrations_never_meet_modelled_ones() {
    let modelled = allocating(0x200, &[("p", 1, 1)]);
    let mut both = allocating(0x200, &[("p", 1, 1)]);
    measure_migration(&mut both, 4096);
    let mut measured = Builder::new(2);
    measured.events.push(Event::Recording(
        EventKind::KernelAccesses,
        Err("off".into()),
    ));
    measure_migration(&mut measured, 8192);
    let migrated = |runs: [&Builder; 2]| {
        compare(&runs, |it| {
            it.find(Topic::Migration, None, Figure::Migrated)?.change(1)
        })
    };
    assert_eq!(migrated([&both, &modelled]), Some(0.0));
    assert_eq!(migrated([&both, &measured]), Some(100.0));
    assert_eq!(migrated([&modelled, &measured]), None);
}

#[test]
fn a_run_that_sees_less_is_in_doubt() {
    let (whole, mut bare) = (
        allocating(0x200, &[("p", 1, 1)]),
        allocating(0x200, &[("p", 1, 1)]),
    );
    bare.submit(GpuId(0), "library", Probes::Absent);
    assert_eq!(
        compare(&[&whole, &bare], |it| it.doubts(1)),
        [Doubt::SeesLess]
    );
    let mut dropping = allocating(0x200, &[("p", 1, 1)]);
    dropping
        .events
        .push(Event::Gap("records were dropped".into()));
    assert_eq!(
        compare(&[&whole, &dropping], |it| it.doubts(1)),
        [Doubt::SeesLess]
    );
    assert_eq!(compare(&[&bare, &bare], |it| it.doubts(1)), []);
}

/// Each step is a choice of event, and two numbers for it.
fn generated(is_real: bool, base: u64, steps: &[(u8, u64, u64)]) -> Builder {
    let mut builder = if is_real { real() } else { Builder::new(2) };
    builder.allocate("first", Memory::Managed, base << 12, 64 << 12);
    for (index, (choice, one, other)) in (1..).zip(steps.iter().copied()) {
        let (name, gpu, now) = (
            format!("n{}", one % 2),
            GpuId(other as u32 % 2),
            builder.now(),
        );
        match choice {
            0 => {
                builder.allocate(&name, Memory::Managed, (base + 512 * index) << 12, 1 + one);
            }
            1 => run_kernel(&mut builder, &name, one..one + other % 8),
            2 => copy(&mut builder, [Agent::Cpu, Agent::Gpu(gpu)], one, other),
            3 => drop(call(&mut builder, &name, one, one + other)),
            4 => range(
                &mut builder,
                &name,
                RangeKind::PushPop,
                one,
                Some(one + other),
            ),
            5 => builder.events.push(Event::Hint(Hint {
                time: now,
                address: (base + one) << 12,
                bytes: 4096,
                kind: HintKind::PreferredLocation(Some(Agent::Gpu(gpu))),
            })),
            _ => drop(builder.launch(gpu, &name, &[base + one], &[base + other])),
        }
    }
    builder
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_run_does_not_differ_from_itself_at_any_address(
        is_real: bool,
        steps in prop::collection::vec((0..9_u8, 0..64_u64, 0..64_u64), 0..40),
    ) {
        let (run, moved) = (generated(is_real, 0x200, &steps), generated(is_real, 0x10_0000, &steps));
        compare(&[&run, &run, &moved], |comparison| {
            assert!(!comparison.rows.is_empty());
            for row in &comparison.rows {
                assert!(row.cells.iter().all(|it| it.verdict == Verdict::Same), "{row:?}");
                assert!(!row.regresses(2, 0.0));
            }
            assert_eq!(comparison.doubts(2), []);
        });
    }
}
