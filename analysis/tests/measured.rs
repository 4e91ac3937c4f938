//! Residency and totals from the driver's events.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use uvmprof_analysis::memory::{History, Movement, Residence, Source, regroup};
use uvmprof_analysis::{Filter, View};
use uvmprof_trace::{
    Agent, Builder, Cause, Epoch, Event, EventKind, Fault, GpuId, Hint, HintKind, Memory,
    Migration, Nanos, Page, PageSize, Trace,
};

const CPU: Agent = Agent::Cpu;
const GPU0: Agent = Agent::Gpu(GpuId(0));
const GPU1: Agent = Agent::Gpu(GpuId(1));
const READ: u32 = 1;
const WRITE: u32 = 2;

/// Pages 16 to 79 are allocated at time 4000.
fn program() -> Builder {
    let mut builder = Builder::new(2);
    builder.allocate("grid", Memory::Managed, 16 << 12, 64 << 12);
    (builder.events).push(Event::Recording(EventKind::Migrations, Ok(())));
    builder
}

/// It takes 10 ns.
fn migration(start: u64, page: u64, pages: u64, from: Agent, to: Agent) -> Event {
    Event::Migration(Migration {
        start: Nanos(start),
        end: Nanos(start + 10),
        address: page << 12,
        bytes: pages << 12,
        from,
        to,
        cause: Cause::Fault,
    })
}

fn fault(time: u64, page: u64, agent: Agent, access_type: u32) -> Event {
    Event::Fault(Fault {
        start: Nanos(time),
        end: Nanos(time),
        agent,
        address: page << 12,
        count: 1,
        access_type,
    })
}

fn history(events: impl IntoIterator<Item = Event>) -> Trace {
    let mut builder = program();
    builder.events.extend(events);
    builder.build()
}

fn residency(trace: &Trace) -> Vec<Residence> {
    History::of(trace, Source::Measured).unwrap().residency()
}

fn holders(trace: &Trace, page: u64) -> Vec<(Agent, u64, u64)> {
    let held = residency(trace)
        .into_iter()
        .filter(|it| it.pages.contains(&Page(page)));
    held.map(|it| (it.agent, it.start.0, it.end.0)).collect()
}

fn free(time: u64) -> Event {
    Event::Free(uvmprof_trace::AllocationId(1), Nanos(time))
}

#[test]
fn a_page_is_held_from_its_allocation_or_first_fault_until_it_is_freed() {
    let history = history([
        fault(4500, 17, CPU, WRITE),
        fault(4600, 20, GPU1, WRITE),
        fault(4990, 16, GPU0, READ),
        migration(5000, 16, 2, CPU, GPU0),
        free(9000),
    ]);
    let moved = |since| [(CPU, since, 5010), (GPU0, 5010, 9000)];
    assert_eq!(holders(&history, 16), moved(4000));
    assert_eq!(holders(&history, 17), moved(4500));
    assert_eq!(holders(&history, 20), [(GPU1, 4600, 9000)]);
    assert_eq!(holders(&history, 21), []);
}

#[test]
fn read_mostly_pages_keep_their_copies_until_a_write() {
    let advice = Event::Hint(Hint {
        time: Nanos(4100),
        address: 16 << 12,
        bytes: 4096,
        kind: HintKind::ReadMostly(true),
    });
    let history = history([
        advice,
        migration(5000, 16, 1, CPU, GPU0),
        fault(6000, 16, GPU1, WRITE),
        migration(6100, 16, 1, CPU, GPU1),
        migration(7000, 16, 1, GPU1, GPU0),
        fault(8000, 16, GPU0, WRITE),
        free(9000),
    ]);
    let expected = [
        (CPU, 4000, 6110),
        (GPU0, 5010, 6110),
        (GPU1, 6110, 8000),
        (GPU0, 7010, 9000),
    ];
    assert_eq!(holders(&history, 16), expected);
}

#[test]
fn ping_pong_takes_two_returns_within_one_lifetime() {
    let mut builder = program();
    builder.events.extend([
        migration(4100, 16, 8, CPU, GPU0),
        migration(4200, 16, 8, GPU0, CPU),
        migration(4300, 18, 2, CPU, GPU0),
        free(4400),
    ]);
    builder.allocate("reused", Memory::Managed, 16 << 12, 64 << 12);
    builder.events.push(migration(90_000, 16, 8, CPU, GPU0));
    let trace = builder.build();
    let view = View::new(&trace, Filter::default()).unwrap();
    let [run] = &Movement::of(&view).unwrap().ping_pong[..] else {
        panic!("not one run");
    };
    assert_eq!((run.address, run.bytes), (18 << 12, 2 << 12));
    assert_eq!((run.counts.moves, run.counts.returns), (3, 2));
}

#[test]
fn filters_select_migrations_by_time_and_cut_them_to_allocations() {
    let mut builder = program();
    builder.allocate("other", Memory::Managed, 80 << 12, 4096);
    let first = builder.launch(GpuId(0), "a", &[16], &[]).start.0;
    let second = builder.launch(GpuId(0), "b", &[16], &[]).start.0;
    builder.events.extend([
        migration(first, 78, 4, CPU, GPU0),
        migration(first + 600, 30, 1, GPU0, CPU),
        migration(second, 31, 1, CPU, GPU0),
        migration(second, 32, 1, CPU, GPU1),
    ]);
    let trace = builder.build();
    let selected = |change: fn(&mut Filter)| {
        let mut filter = Filter::default();
        change(&mut filter);
        let view = View::new(&trace, filter).unwrap();
        let migrations = view.histories().next().unwrap().migrations();
        Vec::from_iter(migrations.map(|it| (it.address >> 12, it.bytes >> 12)))
    };
    assert_eq!(selected(|it| it.kernel = Some("b".into())), [(31, 1)]);
    assert_eq!(
        selected(|it| it.allocation = Some("other".into())),
        [(80, 1)]
    );
    assert_eq!(
        selected(|it| it.epochs = Some(Epoch(0)..=Epoch(1))),
        [(78, 4), (30, 1), (31, 1)]
    );
}

#[test]
fn a_touch_faulted_only_if_its_own_agent_faulted_on_it_in_its_epoch() {
    let mut builder = program();
    let start = builder
        .launch(GpuId(0), "a", &[16, 17, 18], &[18, 500])
        .start
        .0;
    builder.launch(GpuId(0), "a", &[16], &[]);
    builder.events.extend([
        Event::Recording(EventKind::GpuFaults, Ok(())),
        fault(start + 1, 16, GPU0, READ),
        fault(start + 1, 17, GPU1, READ),
        fault(start - 1, 18, GPU0, READ),
    ]);
    let trace = builder.build();
    let movement = Movement::of(&View::new(&trace, Filter::default()).unwrap()).unwrap();
    assert_eq!(movement.fault_source, Source::Measured);
    let touches = movement.touches[&GPU0];
    assert_eq!((touches.all, touches.unfaulted), (4, 3));
    assert_eq!(
        Vec::from_iter(movement.faults.into_values()),
        [None, Some(2), Some(1)]
    );
}

fn completeness(trace: &Trace, kind: EventKind) -> String {
    format!(
        "{:?}",
        View::new(trace, Filter::default())
            .unwrap()
            .completeness(kind)
    )
}

#[test]
fn a_page_that_leaves_where_it_is_not_shows_that_events_are_missing() {
    let twice = |between: Option<Event>| {
        let moves = [5000, 7000].map(|time| migration(time, 16, 2, CPU, GPU0));
        completeness(
            &history(moves.into_iter().chain(between)),
            EventKind::Migrations,
        )
    };
    assert!(
        twice(None).starts_with("Partial") && twice(None).contains("0x10000 from cpu at 7000 ns")
    );
    assert!(twice(Some(migration(6000, 16, 1, GPU0, CPU))).contains("0x11000"));
    assert_eq!(twice(Some(migration(6000, 16, 2, GPU0, CPU))), "Whole");
    assert_eq!(twice(Some(free(6000))), "Whole");
    let read_mostly = Event::Hint(Hint {
        time: Nanos(4100),
        address: 16 << 12,
        bytes: 8192,
        kind: HintKind::ReadMostly(true),
    });
    assert_eq!(twice(Some(read_mostly)), "Whole");
}

#[test]
fn silence_is_zero_only_where_nothing_had_to_happen() {
    let run = |gpus: &[u32], events: &[Event]| {
        let mut builder = program();
        for gpu in gpus {
            builder.launch(GpuId(*gpu), "k", &[], &[16]);
        }
        (builder.events).push(Event::Recording(EventKind::GpuFaults, Ok(())));
        builder.events.extend_from_slice(events);
        let trace = builder.build();
        let source = Movement::of(&View::new(&trace, Filter::default()).unwrap())
            .unwrap()
            .source;
        let kinds =
            [EventKind::Migrations, EventKind::GpuFaults].map(|it| completeness(&trace, it));
        (
            source.unwrap(),
            kinds
                .map(|it| it.split('(').next().unwrap().to_owned())
                .join(" "),
        )
    };
    let first = [fault(8100, 16, GPU0, WRITE)];
    assert_eq!(run(&[0], &first), (Source::Measured, "Whole Whole".into()));
    assert_eq!(run(&[0], &[]), (Source::Measured, "Whole Absent".into()));
    assert_eq!(
        run(&[0, 1], &[]),
        (Source::Modelled, "Absent Absent".into())
    );
    assert_eq!(
        run(&[0, 1], &first),
        (Source::Modelled, "Absent Partial".into())
    );
}

#[test]
fn a_page_outside_known_allocations_is_not_held_before_it_is_known_to_exist() {
    let trace = history([migration(5000, 100, 1, CPU, GPU0)]);
    assert_eq!(holders(&trace, 100)[0], (CPU, 5000, 5010));
}

fn held_at(residency: &[Residence], time: u64) -> Vec<(u64, Agent)> {
    let held = (residency.iter()).filter(|it| (it.start.0..it.end.0).contains(&time));
    let pages = |it: &Residence| (it.pages.start().0..=it.pages.end().0).zip([it.agent; 64]);
    let mut held: Vec<_> = held.flat_map(pages).collect();
    held.sort();
    held
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// The moves are arbitrary, as they are when the driver has dropped some.
    #[test]
    fn a_page_has_one_holder_which_is_the_one_that_it_leaves(
        moves in prop::collection::vec((16..64_u64, 1..16_u64, 0..3_usize, 1..3_usize), 1..20),
    ) {
        let agents = [CPU, GPU0, GPU1];
        let events = (50..).zip(moves).map(|(tick, (page, pages, from, step))| {
            migration(tick * 100, page, pages, agents[from], agents[(from + step) % 3])
        });
        let history = history(events.chain([free(9000)]));
        let residency = residency(&history);
        let large = regroup(&residency, PageSize::KiB64);
        let mut moved = BTreeSet::new();
        for it in history.migrations.iter() {
            let pages = it.address >> 12..(it.address + it.bytes) >> 12;
            moved.extend(pages.clone());
            for (time, holder) in [(it.start.0, it.from), (it.end.0, it.to)] {
                let held = held_at(&residency, time);
                prop_assert!(pages.clone().all(|page| held.contains(&(page, holder))));
                for page in &moved {
                    prop_assert_eq!(held.iter().filter(|(it, _)| it == page).count(), 1);
                }
                let regrouped = BTreeSet::from_iter(held.iter().map(|(page, by)| (page / 16, *by)));
                prop_assert_eq!(held_at(&large, time), Vec::from_iter(regrouped));
            }
        }
    }
}
