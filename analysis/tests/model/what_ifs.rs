//! Scenarios, and the policies that are bounds.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use uvmprof_analysis::memory::Parameter;

use crate::*;

fn under(policy: Policy<'static>) -> Scenario {
    Scenario {
        policy: Some(policy.name),
        ..Scenario::default()
    }
}

/// One GPU reads whole blocks, one in each launch.
fn reading(blocks: &[u64]) -> Program {
    let mut program = Program::filled(1, 8 * BLOCK);
    for block in blocks {
        program.read(GPU0, block * BLOCK..(block + 1) * BLOCK);
    }
    program
}

fn blocks_moved(room: u64, program: &Program, eviction: &'static str) -> u64 {
    let scenario = Scenario {
        eviction: Some(eviction),
        gpu_memory: Some((room + 1) * BLOCK * PAGE),
        ..Scenario::default()
    };
    program.estimate(scenario).cost.migrated_bytes / (BLOCK * PAGE)
}

#[test]
fn each_eviction_misses_as_the_textbook_says() {
    let program = reading(&[7, 0, 1, 2, 0, 3, 0, 4, 2, 3, 0, 3, 2, 1, 2, 0, 1, 7, 0, 1]);
    // All but three of the blocks that come in also go out.
    let misses = ["driver", "lru", "belady"].map(|it| (blocks_moved(3, &program, it) + 3) / 2);
    assert_eq!(misses, [15, 12, 9]);
}

#[test]
fn a_parameter_overrides_the_recorded_one() {
    let mut program = reading(&[0]);
    program.setting("prefetch_threshold", "99");
    let faults = |parameters| {
        program
            .estimate(Scenario {
                parameters,
                ..Scenario::default()
            })
            .cost
            .batches
    };
    let lowest = Parameter::new("uvm_perf_prefetch_threshold", "1").unwrap();
    assert_eq!([vec![], vec![lowest]].map(faults), [32, 1]);
}

#[test]
fn the_best_for_each_allocation_beats_any_one_policy() {
    let mut program = Program::filled(2, BLOCK);
    program.allocate(BLOCK..2 * BLOCK);
    for gpu in [GPU0, GPU1].repeat(20) {
        program.touch(gpu, 0..BLOCK, BLOCK..BLOCK + 1);
    }
    let stall = |policy| program.estimate(under(policy)).cost.stall_ns;
    assert!(
        Policy::CHOICES
            .into_iter()
            .all(|it| stall(it) > stall(Policy::PER_ALLOCATION))
    );
}

#[test]
fn without_counts_a_remote_policy_has_an_open_range_that_holds_the_counted_figure() {
    let run = |reads: Option<u64>| {
        let mut program = Program::filled(2, BLOCK);
        program.read(GPU0, 0..BLOCK).read(GPU1, 0..BLOCK);
        if let Some(reads) = reads {
            program.counted(
                Counts {
                    reads,
                    ..Counts::default()
                },
                1024,
            );
        }
        program.estimate(under(Policy::FIRST_TOUCH))
    };
    let (unknown, light, heavy) = (run(None), run(Some(1)), run(Some(1 << 20)));
    assert!(unknown.is_open() && !heavy.is_open());
    assert_eq!(unknown.low.remote_bytes, light.cost.remote_bytes);
    assert!(heavy.cost.remote_bytes > unknown.high.remote_bytes);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_eviction_beats_beladys(blocks in prop::collection::vec(0..8u64, 1..30)) {
        let [driver, lru, belady] = ["driver", "lru", "belady"].map(|it| blocks_moved(3, &reading(&blocks), it));
        assert!(belady <= driver.min(lru));
    }

    #[test]
    fn sweeps_miss_as_in_a_textbook_cache(
        sweeps in prop::collection::vec((0..20u64, 1..40u64), 2..8),
        room in 2..32usize,
    ) {
        let mut program = Program::filled(1, 60 * BLOCK);
        for (first, count) in &sweeps {
            program.read(GPU0, first * BLOCK..(first + count) * BLOCK);
        }
        let touches = Vec::from_iter(sweeps.iter().flat_map(|(first, count)| *first..first + count));
        for eviction in ["lru", "belady"] {
            let (mut held, mut moves) = (Vec::new(), 0);
            for (now, block) in touches.iter().enumerate() {
                moves += u64::from(!held.contains(block));
                held.retain(|it| it != block);
                if held.len() == room {
                    let wait = |at: &usize| touches[now..].iter().take_while(|it| **it != held[*at]).count();
                    held.remove((0..room).filter(|_| eviction == "belady").max_by_key(wait).unwrap_or(0));
                    moves += 1;
                }
                held.push(*block);
            }
            assert_eq!(blocks_moved(room as u64, &program, eviction), moves, "{eviction}");
        }
    }

    #[test]
    fn with_counts_no_policy_beats_the_ideal(
        steps in prop::collection::vec((0..2u32, 0..40u64, 1..8u64, any::<bool>(), 0..11u32), 1..12),
    ) {
        let mut program = Program::filled(2, 48);
        for (gpu, first, length, is_write, log) in steps {
            let (gpu, pages, words) = (Agent::Gpu(GpuId(gpu)), first..first + length, 1 << log);
            let (reads, writes) = if is_write { (0, words) } else { (words, 0) };
            if is_write { program.write(gpu, pages) } else { program.read(gpu, pages) };
            program.counted(Counts { reads, writes, atomics: 0 }, 1024 >> log);
        }
        let ideal = program.estimate(under(Policy::IDEAL)).cost;
        for policy in Policy::NAMED {
            let cost = program.estimate(under(policy)).cost;
            assert!(ideal.traffic() <= cost.traffic() && ideal.stall_ns <= cost.stall_ns, "{}", policy.name);
        }
    }
}
