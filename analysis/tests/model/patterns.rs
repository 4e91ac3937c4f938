//! Who feeds whom, the program's loop, and how data passes between GPUs.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use uvmprof_analysis::diagnosis::SteadyUse;
use uvmprof_analysis::page_map::{Limits, PageMap};
use uvmprof_analysis::{Degree, Filter, Flow, View, WeightedSharing};

use super::*;

const GPU2: Agent = Agent::Gpu(GpuId(2));
const ONE_WRITE: Counts = Counts {
    reads: 0,
    writes: 1,
    atomics: 0,
};

fn on_view<T>(program: &Program, ask: impl FnOnce(&View<'_>) -> T) -> T {
    ask(&View::new(&program.0.build(), Filter::default()).unwrap())
}

fn pattern(program: &Program) -> &'static str {
    on_view(program, |view| {
        SteadyUse::of(view).classes[&AllocationId(1)].pattern.name()
    })
}

#[test]
fn each_pattern_is_named() {
    // What each of two GPUs reads and writes in a step.
    for (name, one, other) in [
        ("private", [0..50, 0..50], [50..100, 50..100]),
        ("read-only shared", [0..100, NONE], [0..100, NONE]),
        ("halo exchange", [0..52, 0..50], [48..100, 50..100]),
        ("producer-consumer", [NONE, 0..100], [0..100, NONE]),
        ("migratory", [0..100, 0..100], [0..100, 0..100]),
        ("all-to-all", [0..100, 0..50], [0..100, 50..100]),
        ("falsely shared", [NONE, 0..100], [NONE, 0..100]),
    ] {
        let mut program = Program::filled(2, 100);
        for _ in 0..4 {
            for (gpu, [reads, writes]) in [(GPU0, one.clone()), (GPU1, other.clone())] {
                program.touch(gpu, reads, writes);
            }
        }
        assert_eq!(pattern(&program), name);
    }
}

#[test]
fn the_loop_is_judged_apart_from_its_set_up() {
    let mut program = Program::filled(2, 4);
    let pages = Vec::from_iter(BASE..BASE + 4);
    program.0.launch(GpuId(0), "initialise", &[], &pages);
    program.counted(ONE_WRITE, 1);
    for _ in 0..5 {
        for (gpu, kernel) in [(0, "relax"), (1, "relax"), (0, "reduce"), (1, "reduce")] {
            program.0.launch(GpuId(gpu), kernel, &[], &pages);
            program.counted(ONE_WRITE, 2);
            if let Some(Event::Detail(.., detail)) = program.0.events.last_mut() {
                let words = detail
                    .words_written
                    .runs()
                    .map(|it| Page(it.start().0 + u64::from(gpu)));
                detail.words_written = Vec::from_iter(words).into_iter().collect();
            }
        }
    }
    on_view(&program, |view| {
        let (used, ids) = (SteadyUse::of(view), &[AllocationId(1)][..]);
        let steady = used.steady.unwrap();
        let kernels = Vec::from_iter(
            steady
                .kernels
                .iter()
                .map(|id| &*view.kernel_names[id].short),
        );
        assert_eq!(
            (steady.set_up_epochs, steady.iterations, kernels),
            (1, 5, vec!["relax", "reduce"])
        );
        assert_eq!(view.allocation_details()[ids].truly_shared, 4);
        assert_eq!(
            (
                used.details[ids].truly_shared,
                used.details[ids].falsely_shared
            ),
            (0, 4)
        );
    });
}

#[test]
fn counts_weigh_the_matrix_and_the_degrees() {
    let mut program = Program::filled(2, 10);
    let reads = |reads| Counts {
        reads,
        writes: 0,
        atomics: 0,
    };
    assert_eq!(on_view(program.read(GPU0, 0..6), WeightedSharing::of), None);
    program.counted(reads(100), 64);
    program.read(GPU1, 4..6).counted(reads(7), 64);
    program.write(GPU1, 5..10).counted(ONE_WRITE, 64);
    let weighted = on_view(&program, WeightedSharing::of).unwrap();
    assert_eq!(weighted.matrix, [[600, 200], [15, 19]]);
    assert_eq!(
        weighted.degrees,
        [
            Degree {
                read_only: 400,
                written: 4
            },
            Degree {
                read_only: 107,
                written: 108
            }
        ]
    );
}

#[test]
fn only_kernels_that_run_together_contend() {
    let contended = |program: &Program| {
        let limits = Limits {
            exact_rows: 100,
            rows: 100,
            bins: 100,
            marks: 100,
        };
        let marks = on_view(program, |view| PageMap::of(view, limits))
            .contended
            .marks;
        Vec::from_iter(
            marks
                .into_iter()
                .map(|it| (it.positions.start, it.positions.end)),
        )
    };
    assert_eq!(
        contended(Program::filled(2, 10).write(GPU0, 0..6).write(GPU1, 4..10)),
        []
    );
    assert_eq!(
        contended(
            Program::filled(2, 10)
                .write(GPU0, 0..6)
                .lasting()
                .write(GPU1, 4..10)
        ),
        [(4, 6)]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_flow_equals_a_count_made_page_by_page(
        steps in prop::collection::vec((0..4_usize, 0..20_u64, 0..12_u64, 0..20_u64, 0..12_u64), 1..30),
    ) {
        let (agents, mut program) = ([CPU, GPU0, GPU1, GPU2], Program::new(3));
        program.allocate(0..32);
        let mut expected = vec![vec![0; 4]; 4];
        // For each page: its latest writer, and who has that write.
        let mut latest = BTreeMap::<u64, (usize, Vec<usize>)>::new();
        for (agent, read, reads, written, writes) in steps {
            program.touch(agents[agent], read..read + reads, written..written + writes);
            for (_, (writer, readers)) in latest.range_mut(read..read + reads) {
                expected[*writer][agent] += u64::from(!readers.contains(&agent));
                readers.push(agent);
            }
            latest.extend((written..written + writes).map(|page| (page, (agent, vec![agent]))));
        }
        prop_assert_eq!(on_view(&program, Flow::of), Flow { agents: agents.into(), matrix: expected });
    }
}
