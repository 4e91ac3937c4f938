//! One rule of the driver at a time. Expected figures are worked out from the rule.
#![allow(clippy::single_range_in_vec_init)]

use HintKind::*;
use uvmprof_analysis::memory::Movement;
use uvmprof_analysis::memory::{Compared, ModelError};
use uvmprof_analysis::{Filter, View};

use crate::*;

#[test]
fn a_sweep_faults_six_times_in_each_block() {
    let mut program = Program::filled(1, BLOCK);
    program.read(GPU0, 0..BLOCK);
    assert_eq!(
        program.rows(Cause::Fault),
        [0, 16, 32, 64, 128, 256].map(|page| page..page + 1)
    );
    assert_eq!(
        program.rows(Cause::DriverPrefetch),
        [1..16, 17..32, 33..64, 65..128, 129..256, 257..512]
    );
}

#[test]
fn a_thousand_sweeps_of_32_gib_are_counted_exactly() {
    let (blocks, mut program) = (16 << 10, Program::new(2));
    program.gpu_blocks(20 << 10).allocate(0..blocks * BLOCK);
    for _ in 0..500 {
        program
            .write(GPU0, 0..blocks * BLOCK)
            .write(GPU1, 0..blocks * BLOCK);
    }
    assert_eq!(
        program.figures(Policy::AS_RECORDED),
        [6000 * blocks, 999 * blocks * BLOCK, 0]
    );
}

#[test]
fn sweeps_of_more_than_fits_evict_all_that_they_bring() {
    let (blocks, capacity) = (16 << 10, 10_001);
    let mut program = Program::filled(1, blocks * BLOCK);
    program.gpu_blocks(capacity);
    for _ in 0..20 {
        program.write(GPU0, 0..blocks * BLOCK);
    }
    let moved = (40 * blocks - capacity) * BLOCK;
    assert_eq!(
        program.figures(Policy::AS_RECORDED),
        [21 * 6 * blocks, moved, 0]
    );
}

#[test]
fn the_prefetcher_follows_the_recorded_settings() {
    let faults = |name, value| {
        let mut program = Program::filled(1, BLOCK);
        program
            .setting(name, value)
            .read(GPU0, 0..BLOCK)
            .rows(Cause::Fault)
            .len()
    };
    assert_eq!(faults("prefetch_enable", "0"), 512);
    assert_eq!(faults("prefetch_threshold", "1"), 1);
    assert_eq!(faults("prefetch_threshold", "99"), 32);
    assert_eq!(faults("prefetch_threshold", "101"), 6);
    assert_eq!(faults("prefetch_min_faults", "3"), 8);
}

#[test]
fn the_prefetcher_moves_an_allocations_padding() {
    let mut program = Program::filled(1, 10);
    assert_eq!(program.read(GPU0, 0..1).moves(), [(CPU, GPU0, 16)]);
}

#[test]
fn the_prefetcher_stays_within_one_advice() {
    let mut program = Program::filled(1, 10);
    program.hint(6..10, ReadMostly(true)).read(GPU0, 0..1);
    assert_eq!(program.rows(Cause::DriverPrefetch), [1..6]);
    assert_eq!(program.read(GPU0, 9..12).moves(), [(CPU, GPU0, 10)]);
}

#[test]
fn a_read_duplicates_a_read_mostly_page_and_a_write_collapses_it() {
    let mut program = Program::filled(2, 16);
    program.hint(0..16, ReadMostly(true));
    for _ in 0..3 {
        program.read(GPU0, 0..16).read(GPU1, 0..16).read(CPU, 0..16);
    }
    assert_eq!(program.moves(), [(CPU, GPU0, 16), (CPU, GPU1, 16)]);
    program.write(GPU0, 3..5).read(GPU1, 0..16);
    assert_eq!(program.moves()[2..], [(GPU0, GPU1, 2)]);
    // One to fill, one for each first read, one for each written page, and one to read them again.
    assert_eq!(program.figures(Policy::AS_RECORDED)[0], 6);
}

#[test]
fn unsetting_read_mostly_keeps_the_preferred_copy() {
    let mut program = Program::filled(2, 16);
    program
        .hint(0..16, ReadMostly(true))
        .hint(0..16, PreferredLocation(Some(GPU1)));
    program
        .hint(0..16, Prefetch(GPU0))
        .hint(0..16, Prefetch(GPU1));
    program.hint(0..16, ReadMostly(false)).read(CPU, 0..16);
    assert_eq!(
        program.moves(),
        [(CPU, GPU0, 16), (CPU, GPU1, 16), (GPU1, CPU, 16)]
    );
}

#[test]
fn a_preferred_location_holds_pages_only_for_those_who_can_map_it() {
    let mut program = Program::filled(2, 16);
    program
        .hint(0..16, PreferredLocation(Some(GPU0)))
        .peer(1, 0, true);
    program.read(GPU1, 0..16).read(GPU1, 0..4);
    assert_eq!(program.moves(), [(CPU, GPU0, 16)]);
    assert_eq!(program.figures(Policy::AS_RECORDED), [2, 16, 20]);
    program.peer(1, 0, false).read(GPU1, 0..16).read(CPU, 0..16);
    assert_eq!(program.moves()[1..], [(GPU0, GPU1, 16), (GPU1, CPU, 16)]);
}

#[test]
fn the_first_touch_at_the_preferred_location_fills_the_block() {
    let mut program = Program::new(1);
    program.allocate(0..BLOCK);
    program
        .hint(0..BLOCK, PreferredLocation(Some(GPU0)))
        .write(GPU0, 0..BLOCK);
    assert_eq!(program.figures(Policy::AS_RECORDED), [1, 0, 0]);
}

#[test]
fn accessed_by_maps_a_page_wherever_it_goes_without_a_fault() {
    let mut program = Program::filled(2, 16);
    program.peer(1, 0, true).hint(0..16, AccessedBy(GPU1, true));
    program
        .read(GPU1, 0..16)
        .write(GPU0, 0..16)
        .read(GPU1, 0..16);
    assert_eq!(program.moves(), [(CPU, GPU0, 16)]);
    assert_eq!(program.figures(Policy::AS_RECORDED), [2, 16, 32]);
}

#[test]
fn access_counters_move_a_block_only_where_they_are_on() {
    let mut program = Program::filled(1, BLOCK);
    program.hint(0..BLOCK, AccessedBy(GPU0, true));
    program.setting("access_counter_mimc_migration_enable", "-1");
    assert_eq!(program.read(GPU0, 0..7).read(GPU0, 7..20).moves(), []);
    program.setting("access_counter_mimc_migration_enable", "1");
    assert_eq!(program.rows(Cause::AccessCounter), [0..BLOCK]);
    assert_eq!(program.figures(Policy::AS_RECORDED)[2], 8);
    assert_eq!(
        program.setting("access_counter_threshold", "641").moves(),
        []
    );
}

#[test]
fn exact_counts_drive_the_counters_and_the_remote_traffic() {
    let run = |reads| {
        let mut program = Program::filled(1, 3 * BLOCK);
        program.setting("access_counter_migration_enable", "1");
        program
            .hint(0..3 * BLOCK, AccessedBy(GPU0, true))
            .read(GPU0, BLOCK..BLOCK + 1);
        let counts = Counts {
            reads,
            ..Counts::default()
        };
        let counts = [0, 1]
            .map(|line| ((Page(BASE + BLOCK), LineId(line)), counts))
            .into();
        program.push(|_| {
            Event::Detail(
                GpuId(0),
                Epoch(0),
                Detail {
                    counts,
                    ..Detail::default()
                },
            )
        });
        let remote = cost(&program.0.build(), Policy::AS_RECORDED).remote_bytes;
        (program.rows(Cause::AccessCounter), remote)
    };
    assert_eq!(run(1), (vec![], 2 * 32));
    assert_eq!(run(1 << 20), (vec![BLOCK..2 * BLOCK], 256 * 128));
}

#[test]
fn eviction_takes_the_block_that_was_filled_longest_ago_though_it_is_in_use() {
    let mut program = Program::filled(1, 4 * BLOCK);
    program
        .gpu_blocks(3)
        .read(GPU0, 0..3 * BLOCK)
        .read(GPU0, 0..BLOCK);
    assert_eq!(program.rows(Cause::Eviction), []);
    program.read(GPU0, 3 * BLOCK..3 * BLOCK + 1);
    assert_eq!(program.rows(Cause::Eviction), [0..BLOCK]);
    let scratch = program
        .0
        .allocate("scratch", Memory::Device, 1 << 40, BLOCK * PAGE);
    program.0.free(scratch);
    program.read(GPU0, 0..1);
    assert_eq!(program.rows(Cause::Eviction), [0..BLOCK, BLOCK..2 * BLOCK]);
}

#[test]
fn a_gpu_with_access_counters_goes_on_mapping_what_it_evicts() {
    let mut program = Program::filled(1, 2 * BLOCK);
    program
        .gpu_blocks(1)
        .setting("access_counter_migration_enable", "1");
    program.read(GPU0, 0..2 * BLOCK).read(GPU0, 0..1);
    assert_eq!(program.figures(Policy::AS_RECORDED), [24, 3 * BLOCK, 1]);
    program.setting("map_remote_on_eviction", "0");
    assert_eq!(
        program.figures(Policy::AS_RECORDED),
        [25, 4 * BLOCK + 16, 0]
    );
}

#[test]
fn a_reused_address_has_neither_the_old_pages_nor_the_old_advice() {
    for is_free_seen in [true, false] {
        let mut program = Program::filled(1, 16);
        program.hint(0..16, PreferredLocation(Some(CPU)));
        if is_free_seen {
            program.0.free(AllocationId(1));
        }
        program.allocate(0..8);
        // The rest of its 64 KiB is padding.
        assert_eq!(
            program.write(GPU0, 0..16).read(CPU, 0..16).moves(),
            [(GPU0, CPU, 16)]
        );
    }
}

#[test]
fn a_page_outlives_one_of_the_allocations_on_it() {
    let mut program = Program::new(1);
    let [first, _] = [0, 256].map(|offset| {
        program
            .0
            .allocate("flag", Memory::Managed, BASE * PAGE + offset, 4)
    });
    program.write(CPU, 0..1).0.free(first);
    assert_eq!(program.read(GPU0, 0..1).rows(Cause::Fault), [0..1]);
}

#[test]
fn a_memset_places_pages_on_its_gpu() {
    let mut program = Program::new(2);
    program.allocate(0..1);
    program.0.copy(GpuId(1), &[], &[BASE]);
    assert_eq!(program.read(CPU, 0..1).moves(), [(GPU1, CPU, 16)]);
}

#[test]
fn epochs_go_in_the_order_of_submission_and_rows_never_go_back_in_time() {
    let mut program = Program::filled(2, 1);
    program.setting("prefetch_enable", "0");
    program.0.launch(GpuId(0), "late", &[BASE], &[]).start = Nanos(90_000);
    let history = program.read(GPU1, 0..1).history();
    let rows: Vec<_> = history
        .migrations
        .iter()
        .map(|it| (it.start.0, it.to))
        .collect();
    assert_eq!(rows, [(90_000, GPU0), (90_001, GPU1)]);
}

#[test]
fn without_the_cpus_accesses_what_is_read_first_was_filled_there() {
    let mut program = Program(Builder::new(1));
    program.allocate(0..3 * BLOCK);
    program.hint(0..BLOCK, Prefetch(GPU0));
    program
        .touch(GPU0, 0..2 * BLOCK, BLOCK..3 * BLOCK)
        .read(GPU0, 0..3 * BLOCK);
    assert_eq!(program.rows(Cause::UserPrefetch), [0..BLOCK]);
    assert_eq!(program.moves(), [(CPU, GPU0, 2 * BLOCK)]);
    let says_so = |program: &Program| {
        Model::of(&program.0.build()).unwrap().assumptions()[0]
            .contains("Build with --uvmprof-host")
    };
    assert!(says_so(&program) && !says_so(&Program::filled(1, 1)));
}

#[test]
fn there_is_no_model_without_accesses() {
    assert_eq!(modelled(&Builder::new(1).build()), None);
    let mut program = Program::filled(1, 1);
    program.push(|_| Event::Recording(EventKind::KernelAccesses, Err("off".into())));
    assert_eq!(modelled(&program.0.build()), None);
}

#[test]
fn each_policy_gives_its_own_figures_for_a_producer_and_a_consumer() {
    let mut program = Program::new(2);
    program.allocate(0..32);
    program
        .hint(0..32, PreferredLocation(Some(CPU)))
        .write(GPU0, 0..32);
    for _ in 0..3 {
        program.write(GPU0, 0..4).read(GPU1, 0..4);
    }
    let expected = [
        [2, 0, 56],
        [7, 80, 0],
        [3, 0, 12],
        // The second read brings the count to 256, and takes all that gpu1 maps. The next write
        // faults, and maps it from there.
        [4, 32, 12],
        [4, 16, 12],
        [13, 24, 0],
        [0, 12, 0],
    ];
    assert_eq!(Policy::ALL.map(|policy| program.figures(policy)), expected);
}

#[test]
fn the_error_compares_only_what_was_measured() {
    let mut program = Program::filled(1, 16);
    let error = |program: &Program| {
        let trace = program.0.build();
        let view = View::new(&trace, Filter::default()).unwrap();
        ModelError::of(&view, &Model::of(&trace).unwrap())
    };
    assert_eq!(error(program.read(GPU0, 0..16)), None);
    program.push(|_| Event::Recording(EventKind::Migrations, Ok(())));
    program.push(|start| {
        let (address, bytes, cause) = (BASE * PAGE, 8 * PAGE, Cause::Fault);
        Event::Migration(Migration {
            start,
            end: start,
            address,
            bytes,
            from: CPU,
            to: GPU0,
            cause,
        })
    });
    let error = error(&program).unwrap();
    assert_eq!(error.migrated_bytes.and_then(Compared::error), Some(1.0));
    assert_eq!(
        Vec::from_iter(error.routes.values().map(|it| it.error())),
        [Some(-0.875), None]
    );
    assert_eq!((error.cpu_faults, error.gpu_faults), (None, None));
}

#[test]
fn a_long_ping_pong_of_a_huge_array_is_summed_without_its_rows() {
    let (blocks, launches) = (16_384, 200);
    let all = 0..blocks * BLOCK;
    let mut program = Program::new(2);
    program.gpu_blocks(blocks).allocate(all.clone());
    program.write(CPU, all.clone());
    // Cuts the array up, which must not last.
    (0..1000).for_each(|n| _ = program.read(GPU1, n * 7 * BLOCK..(n * 7 + 1) * BLOCK));
    (0..launches).for_each(|n| _ = program.write([GPU0, GPU1][n as usize % 2], all.clone()));

    let trace = program.0.build();
    let movement = Movement::of(&View::new(&trace, Filter::default()).unwrap()).unwrap();
    let sweeps = launches * blocks + 1000;
    let moved =
        (movement.traffic.values()).fold((0, 0), |sum, it| (sum.0 + it.count, sum.1 + it.bytes));
    assert_eq!(moved, (sweeps * 12, sweeps * BLOCK * PAGE));
    let touches = movement.touches[&GPU0];
    assert_eq!(touches.all, launches / 2 * blocks * BLOCK);
    assert_eq!(touches.unfaulted, launches / 2 * blocks * (BLOCK - 6));
    assert_eq!(
        (movement.ping_pong.len(), movement.ping_pong_runs),
        (1000, 2000)
    );
}
