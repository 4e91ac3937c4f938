//! The CPU's part, from the driver's events or not at all, and memory that comes late.

use uvmprof_analysis::memory::{Remedy, advise};
use uvmprof_analysis::{Filter, View};
use uvmprof_trace::Probes;

use crate::*;

/// The CPU uses all of an array, in the given way, before each of two GPUs reads it in turn.
fn steps(step: impl Fn(&mut Program)) -> Program {
    let mut program = Program::filled(2, 2 * BLOCK);
    for gpu in [GPU0, GPU1].repeat(5) {
        step(&mut program);
        program.read(gpu, 0..2 * BLOCK);
    }
    program
}

/// The same run without the CPU's epochs, and with what a driver like the model reports in the
/// given kinds.
fn as_measured(program: &Program, kinds: &[EventKind], has_access_types: bool) -> Trace {
    let (rows, mut builder) = (program.history(), Builder::new(2));
    builder.events.clone_from(&program.0.events);
    (builder.events).retain(|it| !matches!(it, Event::HostEpoch(_) | Event::Recording(..)));
    (builder.events).extend(kinds.iter().map(|it| Event::Recording(*it, Ok(()))));
    if kinds.contains(&EventKind::Migrations) {
        (builder.events).extend(rows.migrations.into_iter().map(Event::Migration));
    }
    let faults = rows.faults.into_iter().filter(|it| it.agent == CPU);
    for mut fault in faults.filter(|_| kinds.contains(&EventKind::CpuFaults)) {
        fault.access_type *= u32::from(has_access_types);
        builder.events.push(Event::Fault(fault));
    }
    builder.build()
}

fn remedies(trace: &Trace) -> Option<Vec<Remedy>> {
    let view = View::new(trace, Filter::default()).unwrap();
    let advice = advise(&view, &Model::of(trace).unwrap())?;
    Some(advice.iter().map(|it| it.plan.remedy).collect())
}

const BOTH: &[EventKind] = &[EventKind::Migrations, EventKind::CpuFaults];

#[test]
fn the_drivers_events_stand_in_for_the_cpus_accesses() {
    let rewriting = steps(|it| _ = it.write(CPU, 0..2 * BLOCK));
    let known = rewriting.0.build();
    assert!(!remedies(&known).unwrap().contains(&Remedy::ReadMostly));
    for (kinds, has_access_types) in [(BOTH, true), (BOTH, false), (&BOTH[..1], false)] {
        let trace = as_measured(&rewriting, kinds, has_access_types);
        let moved = |trace| cost(trace, Policy::AS_RECORDED).migrated_bytes;
        assert_eq!(moved(&trace), moved(&known));
        // Advice for before the CPU's writes needs to know that they are writes.
        let mut expected = remedies(&known).unwrap();
        expected.retain(|it| has_access_types || *it != Remedy::FetchBeforeWrites);
        assert_eq!(remedies(&trace), Some(expected));
    }
    let reading = steps(|it| _ = it.read(CPU, 0..2 * BLOCK));
    assert_eq!(
        remedies(&as_measured(&reading, BOTH, true)).unwrap()[0],
        Remedy::ReadMostly
    );
}

#[test]
fn no_advice_is_given_where_the_cpus_part_is_unknown() {
    let program = steps(|it| _ = it.write(CPU, 0..2 * BLOCK));
    assert_eq!(remedies(&as_measured(&program, &[], false)), None);
    let mut cut_short = as_measured(&program, &BOTH[..1], false);
    (cut_short.recordings).insert(EventKind::Migrations, Err("it was taken".into()));
    assert_eq!(remedies(&cut_short), None);
}

#[test]
fn memory_that_the_cpu_can_write_without_an_event_gets_no_advice() {
    let program = steps(|it| {
        it.hint(0..2 * BLOCK, HintKind::Prefetch(CPU))
            .write(CPU, 0..2 * BLOCK);
    });
    assert_eq!(remedies(&as_measured(&program, BOTH, true)), Some(vec![]));
}

#[test]
fn the_driver_adds_only_what_the_hooks_did_not_see() {
    let mut program = Program::filled(1, 2 * BLOCK);
    program.write(GPU0, 0..2 * BLOCK).read(CPU, 0..1);
    let during = Nanos(program.0.now().0 - 900);
    for page in [0, BLOCK] {
        for (pages, cause) in [
            (page..page + 1, Cause::Fault),
            (page + 1..page + 16, Cause::DriverPrefetch),
        ] {
            program.push(|_| {
                Event::Migration(Migration {
                    start: during,
                    end: during,
                    address: (BASE + pages.start) * PAGE,
                    bytes: (pages.end - pages.start) * PAGE,
                    from: GPU0,
                    to: CPU,
                    cause,
                })
            });
        }
    }
    let trace = program.0.build();
    let added = Vec::from_iter(trace.faulted_epochs().iter().map(|it| &it.epoch.reads));
    assert_eq!(added, [&set(BLOCK..BLOCK + 16)]);
}

#[test]
fn a_page_that_passes_through_the_host_is_not_the_cpus() {
    let epochs = |delay| {
        let mut program = Program::filled(2, 1);
        program.write(GPU0, 0..1).write(GPU1, 0..1);
        let second = program.0.now().0 - 1000;
        for (start, from, to) in [(second + 10 - delay, GPU0, CPU), (second + 20, CPU, GPU1)] {
            program.push(|_| {
                Event::Migration(Migration {
                    start: Nanos(start),
                    end: Nanos(start),
                    address: BASE * PAGE,
                    bytes: PAGE,
                    from,
                    to,
                    cause: Cause::Fault,
                })
            });
        }
        program.0.build().faulted_epochs().len()
    };
    assert_eq!((epochs(0), epochs(100)), (0, 1));
}

#[test]
fn memory_that_is_allocated_while_a_kernel_runs_moves_too() {
    let mut program = Program::new(1);
    let first = program.0.events.len();
    program.write(GPU0, 0..16);
    program.allocate(0..16);
    program.write(CPU, 0..16);
    let end = program.0.now();
    program.read(CPU, 0..16);
    let Event::Collect(epoch) = &mut program.0.events[first + 2] else {
        panic!("a launch is three events");
    };
    epoch.end = end;
    assert_eq!(program.moves(), [(CPU, GPU0, 16), (GPU0, CPU, 16)]);
}

#[test]
fn memory_that_is_freed_between_merged_launches_moves_too() {
    let mut program = Program::filled(1, 16);
    let first = program.0.submit(GpuId(0), "first", Probes::COMPLETE);
    program.0.free(AllocationId(1));
    program.read(GPU0, 0..16).0.merge(&[first]);
    assert_eq!(program.moves(), [(CPU, GPU0, 16)]);
}
