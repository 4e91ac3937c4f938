//! Classes, and which advice is given.

use uvmprof_analysis::memory::{Advice, Class, Place, Remedy, advise};
use uvmprof_analysis::{Filter, Sharing, View};

use crate::*;

fn advice(program: &Program) -> Vec<Advice> {
    let trace = program.0.build();
    advise(
        &View::new(&trace, Filter::default()).unwrap(),
        &Model::of(&trace).unwrap(),
    )
    .unwrap()
}

fn remedies(program: &Program) -> Vec<Remedy> {
    advice(program).iter().map(|it| it.plan.remedy).collect()
}

#[test]
fn a_class_needs_over_nine_pages_in_ten_of_what_is_selected() {
    let class = |program: &Program, epochs| {
        let trace = program.0.build();
        let view = View::new(
            &trace,
            Filter {
                epochs,
                ..Filter::default()
            },
        )
        .unwrap();
        Class::of_each(&view, &Sharing::of(&view))[&AllocationId(1)].names()
    };
    let mut program = Program::filled(2, 200);
    program.write(GPU0, 0..100).read(GPU1, 0..9);
    assert_eq!(class(&program, None), ["private", "write-only"]);
    program.read(GPU1, 0..10);
    assert_eq!(class(&program, None), ["varied", "varied"]);
    program.read(GPU1, 0..91);
    assert_eq!(class(&program, None), ["shared", "mixed"]);
    assert_eq!(
        class(&program, Some(Epoch(1)..=Epoch(2))),
        ["private", "read-only"]
    );
}

#[test]
fn nothing_is_advised_that_saves_nothing() {
    let mut program = Program::filled(1, 2 * BLOCK);
    program
        .hint(0..2 * BLOCK, HintKind::Prefetch(GPU0))
        .read(GPU0, 0..2 * BLOCK);
    assert_eq!(remedies(&program), []);
    // Keeping the halves apart would save under a hundredth of the traffic.
    let (half, mut program) = (1024 * BLOCK, Program::filled(2, 2048 * BLOCK));
    program.gpu_blocks(2048);
    for _ in 0..20 {
        program
            .touch(GPU0, 0..half + 1, 0..half)
            .write(GPU1, half..2 * half);
    }
    assert_eq!(remedies(&program), [Remedy::PrefetchOnce]);
    // A prefetch would save faults here, but move far more.
    let mut program = Program::filled(1, 64 * BLOCK);
    assert_eq!(remedies(program.read(GPU0, 0..2 * BLOCK)), []);
}

#[test]
fn a_round_trip_in_a_loop_is_prefetched_both_ways_each_time() {
    let mut program = Program::filled(1, BLOCK);
    for _ in 0..3 {
        program.write(GPU0, 0..BLOCK).write(CPU, 0..BLOCK);
    }
    let advice = advice(&program);
    let places: Vec<_> = advice.iter().map(|it| it.plan.place.clone()).collect();
    assert_eq!(
        places,
        [Place::Before, Place::After].map(|side| side(("step".into(), None)))
    );
    assert_eq!(
        [advice[0].before, advice[1].before, advice[1].after].map(|it| it.faults),
        [42, 24, 6]
    );
}

#[test]
fn a_partition_is_kept_in_place_and_peer_access_is_asked_for_only_if_absent() {
    let mut program = Program::filled(2, 2 * BLOCK);
    for _ in 0..20 {
        program.touch(GPU0, 0..BLOCK + 1, 0..BLOCK).touch(
            GPU1,
            BLOCK - 1..2 * BLOCK,
            BLOCK..2 * BLOCK,
        );
    }
    let first = advice(&program).remove(0);
    let (half, prefer) = (BLOCK * PAGE, |agent| {
        HintKind::PreferredLocation(Some(agent))
    });
    assert_eq!(
        first.plan.calls,
        [(0..half, prefer(GPU0)), (half..2 * half, prefer(GPU1))]
    );
    assert_eq!(
        (first.peers_below, first.after.remote_bytes),
        (Some(2), 40 * PAGE)
    );
    program.peer(0, 1, true);
    assert!(advice(&program).iter().all(|it| it.peers_below.is_none()));
}
