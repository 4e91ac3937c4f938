//! Classes, and which advice is given.

use uvmprof_analysis::memory::{
    Advice, Class, Device, Launches, Part, Place, Remedy, Verb, advise,
};
use uvmprof_analysis::{Filter, Sharing, View};
use uvmprof_trace::Expressions;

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
    assert_eq!(remedies(&program), [Remedy::PrefetchShareEachTime]);
    // A prefetch would save faults here, but move far more.
    let mut program = Program::filled(1, 64 * BLOCK);
    assert_eq!(remedies(program.read(GPU0, 0..2 * BLOCK)), []);
    // Sending a page that all write to each in turn saves no fault.
    let mut program = Program::filled(2, 1);
    for _ in 0..40 {
        program.write(GPU0, 0..1).write(GPU1, 0..1).write(CPU, 0..1);
    }
    assert!(!remedies(&program).contains(&Remedy::PrefetchToAll));
}

#[test]
fn a_round_trip_in_a_loop_is_prefetched_both_ways_each_time() {
    let each = Launches {
        symbol: "step".into(),
        nth: None,
        only_on: None,
    };
    // The CPU may read a kernel's results before it writes, so they come back at once. Its first fill still faults.
    for (written, back, faults) in [
        (NONE, Place::BeforeCpuWrites, 0),
        (0..BLOCK, Place::After(each.clone()), 6),
    ] {
        let mut program = Program::filled(1, BLOCK);
        for _ in 0..3 {
            program
                .touch(GPU0, 0..BLOCK, written.clone())
                .write(CPU, 0..BLOCK);
        }
        let advice = advice(&program);
        let places = Vec::from_iter(advice.iter().map(|it| it.plan.place.clone()));
        assert_eq!(places, [Place::Before(each.clone()), back]);
        assert_eq!(
            (advice[0].before.faults, advice[1].after.faults),
            (42, faults)
        );
    }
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
    let calls = Vec::from_iter(
        first
            .plan
            .calls
            .iter()
            .map(|it| (it.verb, it.device, it.part)),
    );
    assert_eq!(calls, [(Verb::Prefer, Device::Each, Part::Share)]);
    assert_eq!(
        (first.peers_below, first.after.remote_bytes),
        (Some(2), 40 * PAGE)
    );
    program.peer(0, 1, true);
    assert!(advice(&program).iter().all(|it| it.peers_below.is_none()));
}

#[test]
fn what_does_not_fit_is_kept_on_the_cpu() {
    let mut program = Program::filled(1, 12 * BLOCK);
    program.gpu_blocks(10);
    (0..10).for_each(|_| _ = program.read(GPU0, 0..12 * BLOCK));
    let advice = advice(&program);
    let last = advice.last().unwrap().after;
    assert!(
        advice
            .iter()
            .any(|it| it.plan.remedy == Remedy::KeepRestOnCpu)
    );
    assert_eq!(
        [last.migrated_bytes, last.remote_bytes],
        [10, 20].map(|it| it * BLOCK * PAGE)
    );
}

#[test]
fn a_target_of_atomics_from_all_gpus_is_not_sent_to_the_cpu() {
    let mut program = Program::filled(2, BLOCK);
    for gpu in [GPU0, GPU1].repeat(4) {
        program.touch(gpu, 0..BLOCK, 0..BLOCK).counted(
            Counts {
                atomics: 500,
                ..Counts::default()
            },
            16,
        );
    }
    assert!(!remedies(&program).contains(&Remedy::KeepOnCpu));
}

#[test]
fn a_scalar_that_one_gpu_writes_beside_anothers_table_gets_a_block_of_its_own() {
    let mut program = Program::new(2);
    for (name, offset, bytes) in [("scalar", 0, 4), ("table", 512, 64 * PAGE - 512)] {
        program
            .0
            .allocate(name, Memory::Managed, BASE * PAGE + offset, bytes);
        if let [.., Event::Site(_, site), _] = &mut program.0.events[..] {
            let (variable, address) = (name.into(), name.into());
            site.expressions = Some(Expressions {
                variable,
                address,
                ..Expressions::default()
            });
        }
    }
    for _ in 0..50 {
        program.write(GPU1, 0..1).0.arguments(&[BASE * PAGE]);
        program.write(GPU0, 0..64).0.arguments(&[BASE * PAGE + 512]);
    }
    let first = advice(&program).remove(0);
    assert_eq!(
        (first.plan.remedy, first.allocations),
        (Remedy::OwnBlock, vec![AllocationId(1)])
    );
    assert_eq!(first.after.migrated_bytes, 0);
}
