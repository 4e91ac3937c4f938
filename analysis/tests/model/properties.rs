//! What must hold for any program.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use uvmprof_analysis::memory::Residence;

use crate::*;

/// Two allocations, which meet inside a block.
const PARTS: [Range<u64>; 2] = [100..2 * BLOCK + 7, 2 * BLOCK + 7..6 * BLOCK];

#[derive(Clone, Debug)]
enum Step {
    Touch(Agent, Range<u64>, Range<u64>),
    Hint(Range<u64>, HintKind),
    Peer(u32, u32, bool),
    Reallocate(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let agent = || prop::sample::select(vec![CPU, GPU0, GPU1, Agent::Gpu(GpuId(2))]);
    let pages = || {
        let start = prop_oneof![100..200u64, 100..6 * BLOCK];
        (start, prop_oneof![1..40u64, 1..5 * BLOCK])
            .prop_map(|(start, length)| start..(start + length).min(6 * BLOCK))
    };
    let hint = prop_oneof![
        agent().prop_map(HintKind::Prefetch),
        any::<bool>().prop_map(HintKind::ReadMostly),
        prop::option::of(agent()).prop_map(HintKind::PreferredLocation),
        (agent(), any::<bool>()).prop_map(|(agent, on)| HintKind::AccessedBy(agent, on)),
    ];
    let touch = (agent(), pages(), pages());
    let peer = (0..3u32, 1..3u32, prop::bool::weighted(0.8));
    prop_oneof![
        8 => touch.prop_map(|(by, reads, writes)| Step::Touch(by, reads, writes)),
        5 => (pages(), hint).prop_map(|(pages, kind)| Step::Hint(pages, kind)),
        3 => peer.prop_map(|(from, ahead, on)| Step::Peer(from, (from + ahead) % 3, on)),
        1 => (0..2usize).prop_map(Step::Reallocate),
    ]
}

fn holders(history: &Rows, page: u64, time: Nanos) -> Vec<Agent> {
    let holds = |it: &&Residence| {
        (it.start..it.end).contains(&time) && it.pages.contains(&Page(BASE + page))
    };
    history
        .residency
        .iter()
        .filter(holds)
        .map(|it| it.agent)
        .collect()
}

fn check(steps: Vec<Step>, capacity: u64, counters: u8) {
    let mut program = Program::new(3);
    program
        .gpu_blocks(capacity)
        .setting("access_counter_migration_enable", &counters.to_string());
    let mut ids = PARTS.map(|pages| program.allocate(pages));
    // For each page: whether it has been touched, and whether it is read-mostly.
    let mut pages = vec![(false, false); 6 * BLOCK as usize];
    let mut moments = Vec::new();
    for step in steps {
        match step {
            Step::Touch(by, reads, writes) => {
                program.touch(by, reads.clone(), writes.clone());
                reads
                    .chain(writes)
                    .for_each(|page| pages[page as usize].0 = true);
            }
            Step::Hint(range, kind) => {
                program.hint(range.clone(), kind);
                if let HintKind::ReadMostly(on) = kind {
                    range.for_each(|page| pages[page as usize].1 = on);
                }
            }
            Step::Peer(from, to, enabled) => _ = program.peer(from, to, enabled),
            Step::Reallocate(part) => {
                program.0.free(ids[part]);
                ids[part] = program.allocate(PARTS[part].clone());
                PARTS[part]
                    .clone()
                    .for_each(|page| pages[page as usize] = (false, false));
            }
        }
        moments.push((
            Nanos(program.0.events.len() as u64 * 1000 - 1),
            pages.clone(),
        ));
    }
    let trace = program.touch(CPU, NONE, NONE).0.build();
    let history = modelled(&trace).unwrap();

    for (time, pages) in moments {
        let mut held = vec![0; pages.len()];
        let mut blocks = BTreeMap::<_, BTreeSet<_>>::new();
        for it in history
            .residency
            .iter()
            .filter(|it| (it.start..it.end).contains(&time))
        {
            let (first, last) = (it.pages.start().0 - BASE, it.pages.end().0 - BASE);
            (first..=last).for_each(|page| held[page as usize] += 1);
            blocks
                .entry(it.agent)
                .or_default()
                .extend(first / BLOCK..=last / BLOCK);
        }
        for (page, (copies, (touched, read_mostly))) in held.into_iter().zip(pages).enumerate() {
            assert!(
                copies >= 1 || !touched,
                "page {page} has no holder at {time}"
            );
            assert!(
                copies <= 1 || read_mostly,
                "page {page} has {copies} holders at {time}"
            );
        }
        assert!(
            blocks
                .iter()
                .all(|(agent, blocks)| *agent == CPU || blocks.len() as u64 <= capacity)
        );
    }
    for it in &history.migrations {
        for page in [it.address, it.address + it.bytes - 1].map(|address| address / PAGE - BASE) {
            let before = holders(&history, page, Nanos(it.start.0 - 1));
            assert!(
                before.contains(&it.from) && !before.contains(&it.to),
                "{it:?} with {before:?}"
            );
            assert!(
                holders(&history, page, it.start).contains(&it.to),
                "{it:?} never arrives"
            );
        }
    }

    let recorded = cost(&trace, Policy::AS_RECORDED);
    assert_eq!(recorded.faults, history.faults.len() as u64);
    assert_eq!(
        recorded.migrated_bytes,
        history.migrations.iter().map(|it| it.bytes).sum::<u64>()
    );
    let traffic = Policy::ALL.map(|policy| cost(&trace, policy).traffic());
    assert_eq!(
        traffic.iter().min(),
        traffic.last(),
        "the ideal is no bound: {:?}",
        traffic
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn pages_are_neither_lost_nor_forged(
        steps in prop::collection::vec(step(), 1..20),
        capacity in 1..8u64,
        counters in 0..2u8,
    ) {
        check(steps, capacity, counters);
    }
}
