//! Small allocations on one page.

use uvmprof_analysis::memory::{Model, Movement, advise};
use uvmprof_analysis::*;
use uvmprof_trace::*;

const BASE: u64 = 0x40_0000;
const PAGE: u64 = BASE >> 12;
const SPARE: AllocationId = AllocationId(1);
const LEFT: AllocationId = AllocationId(2);
const RIGHT: AllocationId = AllocationId(3);

fn address(id: AllocationId) -> u64 {
    BASE + 256 * (id.0 - 1)
}

fn allocated() -> Builder {
    let mut builder = Builder::new(2);
    (builder.events).push(Event::Recording(EventKind::HostAccesses, Ok(())));
    for (id, name) in [(SPARE, "spare"), (LEFT, "left"), (RIGHT, "right")] {
        builder.allocate(name, Memory::Managed, address(id), 64);
    }
    builder
}

/// GPU 0 updates `left` and GPU 1 `right`, in turn. `tell` may say so.
fn in_turn(tell: impl Fn(&mut Builder, GpuId, Epoch, AllocationId)) -> Trace {
    let mut builder = allocated();
    for (gpu, id) in [(GpuId(0), LEFT), (GpuId(1), RIGHT)].repeat(10) {
        let epoch = builder.launch(gpu, "bump", &[PAGE], &[PAGE]).epoch;
        tell(&mut builder, gpu, epoch, id);
    }
    builder.build()
}

fn by_arguments() -> Trace {
    in_turn(|builder, _, _, id| builder.arguments(&[address(id) + 8]))
}

fn words(read: AllocationId, written: AllocationId) -> Detail {
    let word = |id| PageSet::from_iter([Page(address(id) / WORD_BYTES)]);
    let counts = Counts {
        reads: 2,
        writes: 1,
        atomics: 0,
    };
    Detail {
        counts: [((Page(PAGE), LineId(0)), counts)].into(),
        words_read: word(read),
        words_written: word(written),
    }
}

fn by_words() -> Trace {
    in_turn(|builder, gpu, epoch, id| {
        builder
            .events
            .push(Event::Detail(gpu, epoch, words(id, id)))
    })
}

fn view<'t>(trace: &'t Trace, allocation: Option<&str>, page_size: PageSize) -> View<'t> {
    let filter = Filter {
        allocation: allocation.map(Into::into),
        page_size,
        ..Filter::default()
    };
    View::new(trace, filter).unwrap()
}

fn touched(sharing: &Sharing) -> Vec<&[u64]> {
    Vec::from_iter(sharing.allocations.iter().map(|it| &it.touched_by_gpu[..]))
}

fn ping_pong(view: &View<'_>) -> Vec<(Vec<AllocationId>, u64)> {
    let runs = Movement::of(view).unwrap().ping_pong.into_iter();
    runs.map(|it| (it.allocations, it.counts.moves)).collect()
}

#[test]
fn arguments_or_words_tell_whose_access_it_is_and_the_page_stays_one() {
    for trace in [by_arguments(), by_words()] {
        for size in PageSize::ALL {
            let all = view(&trace, None, size);
            let sharing = Sharing::of(&all);
            assert_eq!(sharing.matrix, [[1, 1], [1, 1]]);
            assert_eq!(touched(&sharing), [[0, 0], [1, 0], [0, 1]]);
            assert!(sharing.allocations.iter().map(|it| it.shared).eq([0, 1, 1]));
            assert_eq!((sharing.packed_pages, sharing.multi_writer), (1, 1));
            assert!(all.runs(&Via::ALL).all(|it| it.2.allocation == Some(LEFT)));
            assert_eq!(ping_pong(&all), [(vec![LEFT, RIGHT], 19)]);

            for (name, own) in [("spare", [0, 0]), ("left", [1, 0]), ("right", [0, 1])] {
                let one = view(&trace, Some(name), size);
                let sharing = Sharing::of(&one);
                assert_eq!(touched(&sharing), [own]);
                assert!(sharing.allocations[0].packed, "{name}");
                assert_eq!(ping_pong(&one), [(vec![LEFT, RIGHT], 19)]);
            }
        }
    }
}

#[test]
fn without_a_clue_the_page_is_the_groups() {
    let trace = in_turn(|_, _, _, _| {});
    for name in [None, Some("right")] {
        let view = view(&trace, name, PageSize::KiB4);
        let sharing = Sharing::of(&view);
        assert_eq!(sharing.matrix, [[1, 1], [1, 1]]);
        assert!(touched(&sharing).iter().all(|it| *it == [1, 1]));
        assert_eq!(ping_pong(&view), [(vec![SPARE, LEFT, RIGHT], 19)]);
    }
}

#[test]
fn the_pages_cost_and_advice_are_its_users() {
    let trace = by_arguments();
    let (view, model) = (
        view(&trace, None, PageSize::KiB4),
        Model::of(&trace).unwrap(),
    );
    let costs = model.costs();
    let faults = |ids: &[AllocationId]| {
        let allocations = ids.iter().map(|id| &trace.allocations[id]);
        view.packed_pages().cost_of(allocations, costs).faults
    };
    let each = [&[SPARE][..], &[LEFT], &[RIGHT], &[SPARE, LEFT, RIGHT]].map(faults);
    assert_eq!(each, [0, 20, 20, 20]);
    for advice in advise(&view, &model).unwrap() {
        assert!(
            ![advice.allocations, advice.packed_with]
                .concat()
                .contains(&SPARE)
        );
    }
}

#[test]
fn counts_go_to_what_was_read_and_what_was_written() {
    let mut builder = allocated();
    for (gpu, written) in [(GpuId(0), LEFT), (GpuId(1), RIGHT)] {
        builder.launch(gpu, "copy", &[PAGE], &[PAGE]);
        (builder.events).push(Event::Detail(gpu, Epoch(0), words(LEFT, written)));
    }
    let trace = builder.build();
    let figures = |name| {
        let details = view(&trace, name, PageSize::KiB4).allocation_details();
        Vec::from_iter(details.into_iter().map(|(ids, it)| {
            let counts = it.by_line[&LineId(0)];
            (
                ids,
                [
                    counts.reads,
                    counts.writes,
                    it.truly_shared,
                    it.falsely_shared,
                ],
            )
        }))
    };
    let expected = [(vec![LEFT], [4, 1, 1, 0]), (vec![RIGHT], [0, 1, 0, 1])];
    assert_eq!(figures(None), expected);
    assert_eq!(figures(Some("right")), expected[1..]);
}

fn credited(builder: &Builder) -> Vec<Vec<AllocationId>> {
    let trace = builder.build();
    let view = view(&trace, None, PageSize::KiB4);
    (view.runs(&Via::ALL).map(|it| it.2.credited().to_vec())).collect()
}

#[test]
fn a_copy_is_told_by_its_operands() {
    let mut builder = allocated();
    let operands = Event::Operands(builder.now(), Some(address(RIGHT)), Some(address(LEFT)));
    builder.copy(GpuId(0), &[PAGE], &[PAGE]);
    builder.events.push(operands);
    assert_eq!(credited(&builder), [[RIGHT], [LEFT]]);
}

#[test]
fn one_launch_without_arguments_leaves_its_epoch_untold() {
    let mut builder = allocated();
    let untold = builder.submit(GpuId(0), "any", Probes::COMPLETE);
    builder.launch(GpuId(0), "bump", &[PAGE], &[]);
    builder.merge(&[untold]);
    builder.arguments(&[address(LEFT)]);
    assert_eq!(credited(&builder), [[SPARE, LEFT, RIGHT]]);
}

#[test]
fn a_kernel_may_reach_what_comes_to_its_page_while_it_runs() {
    let mut builder = Builder::new(1);
    let early = builder.allocate("early", Memory::Managed, BASE - 4096, 4096 + 64);
    builder
        .launch(GpuId(0), "serve", &[PAGE - 1, PAGE], &[])
        .end = Nanos(1_000_000);
    let late = builder.allocate("late", Memory::Managed, BASE + 256, 64);
    assert_eq!(credited(&builder), [vec![early], vec![early, late]]);
}

#[test]
fn the_cpu_may_be_using_any_allocation_of_a_page_that_it_takes_turns_on() {
    let users = |turns| {
        let mut builder = allocated();
        for turn in 0..turns {
            let start = builder.now();
            builder.events.push(Event::HostEpoch(HostEpoch {
                order: None,
                epoch: Epoch(turn),
                start,
                end: start,
                reads: PageSet::default(),
                writes: PageSet::from_iter([Page(PAGE)]),
            }));
            builder.launch(GpuId(0), "bump", &[], &[PAGE]);
            builder.arguments(&[address(LEFT)]);
        }
        view(&builder.build(), None, PageSize::KiB4)
            .packed_pages()
            .all[0]
            .users()
    };
    assert_eq!(users(1), [LEFT]);
    assert_eq!(users(3), [SPARE, LEFT, RIGHT]);
}

#[test]
fn a_large_page_with_hundreds_of_allocations_is_one_page() {
    let mut builder = Builder::new(2);
    let ids = Vec::from_iter(
        (0..300).map(|n| builder.allocate("cell", Memory::Managed, BASE + 256 * n, 64)),
    );
    for (gpu, id) in [(0, ids[299]), (1, ids[100])] {
        builder.launch(GpuId(gpu), "bump", &[address(id) >> 12], &[]);
        builder.arguments(&[address(id)]);
    }
    let trace = builder.build();
    let sharing = Sharing::of(&view(&trace, None, PageSize::MiB2));
    assert_eq!(sharing.matrix, [[1, 1], [1, 1]]);
    let touched = sharing.allocations.iter().filter(|it| it.touched > 0);
    assert_eq!(
        Vec::from_iter(touched.map(|it| it.id)),
        [ids[100], ids[299]]
    );
    assert!(sharing.allocations.iter().all(|it| it.packed));
}
