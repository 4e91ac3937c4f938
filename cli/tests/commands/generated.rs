//! Random kernels: the trace of each must equal the access log of the same PTX without probes.

mod streaming;

use std::cell::RefCell;
use std::fs;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use uvmprof_instrument::ptx::{Options, instrument};
use uvmprof_trace::PageSet;

use crate::*;

const TEMPLATE: &str = include_str!("../../../testdata/ptx/generated.ptx");

/// `@` is a state space and `#` an address, aligned as the number says.
const LANE_FORMS: [(&str, u64); 17] = [
    ("ld@.u8 %v0, #", 1),
    ("st@.u16 #, %v0", 2),
    ("ld.volatile@.u32 %v0, #", 4),
    ("ld.acquire.gpu@.u64 %wide, #", 8),
    ("ld@.v4.u32 {%v0, %v1, %v2, %v3}, #", 16),
    ("st@.v2.u64 #, {%wide, %wide}", 16),
    ("atom@.add.u32 %v0, #, 1", 4),
    ("atom.sys@.cas.b64 %wide, #, 1, 2", 8),
    ("red@.max.s32 #, 3", 4),
    ("ld.global.nc.u32 %v0, #", 4),
    ("prefetch.global.L2 #", 1),
    ("cp.async.ca.shared.global [staging], #, 16", 16),
    (
        "cp.async.ca.shared.global [staging], #, 8, %sometimes_zero",
        8,
    ),
    (
        "cp.async.bulk.global.shared::cta.bulk_group #, [staging], %size",
        16,
    ),
    (
        "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 #, [staging], 8208",
        16,
    ),
    (
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [staging], #, 32, [arrived]",
        16,
    ),
    ("call update, (%at)", 4),
];

/// All lanes run these together, with one address.
const WARP_FORMS: [(&str, u64); 6] = [
    ("ldu@.u32 %v0, #", 4),
    (
        "wmma.load.a.sync.aligned.row.m32n8k16@.s8 {%v0, %v1, %v2, %v3}, #, %stride",
        32,
    ),
    (
        "wmma.load.b.sync.aligned.row.m8n32k16@.s8 {%v0, %v1, %v2, %v3}, #",
        32,
    ),
    (
        "wmma.load.b.sync.aligned.col.m8n8k128@.b1 {%v0}, #, 40960",
        32,
    ),
    (
        "wmma.load.c.sync.aligned.col.m16n16k16@.f16 {%v0, %v1, %v2, %v3}, #, %stride",
        32,
    ),
    (
        "wmma.store.d.sync.aligned.row.m8n8k32@.s32 #, {%v0, %v1}, %stride",
        32,
    ),
];

/// One access, at an address that depends on `index` and the loop counters.
fn access(forms: &'static [(&str, u64)], index: &'static str) -> impl Strategy<Value = String> {
    let near_an_edge =
        (1u64..8000, -40i64..40).prop_map(|(page, by)| (page << 17).wrapping_add_signed(by));
    let step = select(&[0u64, 4, 1000, 4096, 70_000][..]);
    let place = (near_an_edge, step, -5000i64..5000, 0..8);
    (select(forms), place).prop_map(move |((form, align), (first, step, offset, space))| {
        let offset = offset & -(align as i64);
        let generic = form.starts_with("call") || (form.contains('@') && space < 3);
        let base = match space {
            // Generic, but not global.
            0 if generic && !["wmma", "ldu", "call"].iter().any(|name| form.starts_with(name)) => format!("cvta.shared.u64 %at, staging; sub.s64 %at, %at, {offset};"),
            7 if !generic && !form.contains("wmma") && !form.contains("bulk") => format!("mov.u64 %at, table; add.u64 %at, %at, {};", (8192 + first % 4096) & !15),
            _ => format!(
                "mad.wide.u32 %at, {index}, {step}, {first}; mad.wide.u32 %at, %rounds, 12288, %at; \
                 and.b64 %at, %at, -{align}; add.u64 %at, %at, %pages;{}",
                if generic { " cvta.global.u64 %at, %at;" } else { "" }
            ),
        };
        let form = form.replace('@', if generic { "" } else { ".global" });
        format!("{base}\n{};\n", form.replace('#', &format!("[%at+{offset}]")))
    })
}

/// Code that lanes may run apart: accesses under guards, branches and loops of their own lengths.
fn divergent() -> impl Strategy<Value = String> {
    let condition = || {
        (1u32..70, 0u32..40).prop_map(|(modulus, bound)| {
            format!("rem.u32 %t, %thread, {modulus}; setp.lt.u32 %p, %t, {bound};")
        })
    };
    let guarded = (
        condition(),
        select(&["", "@%p ", "@!%p "][..]),
        access(&LANE_FORMS, "%thread"),
    );
    let guarded = guarded.prop_map(|(test, guard, access)| {
        format!("{test} {}", access.replacen('\n', &format!("\n{guard}"), 1))
    });
    guarded.prop_recursive(3, 8, 3, move |inner| {
        let block = || prop::collection::vec(inner.clone(), 1..3).prop_map(|parts| parts.concat());
        prop_oneof![
            (condition(), block(), block()).prop_map(|(test, yes, no)| format!("{{ {test} @!%p bra no;\n{yes} bra done; no:\n{no} done: }}\n")),
            (1u32..4, block()).prop_map(|(most, body)| format!(
                "{{ .reg .b32 left; rem.u32 left, %thread, {most}; again:\n{body} add.u32 %rounds, %rounds, 1; \
                 setp.ne.u32 %p, left, 0; sub.u32 left, left, 1; @%p bra again; }}\n"
            )),
        ]
    })
}

/// Straight code in which accesses share bases, and other instructions change what they depend on.
fn straight_run() -> impl Strategy<Value = String> {
    let set_base = |base: usize| {
        let step = select(&[0u32, 4, 132, 4096, 70_000][..]);
        (1u32..8000, -600i32..600, step).prop_map(move |(page, by, step)| {
            let first = (page << 17).wrapping_add_signed(by & -4);
            format!("mad.wide.u32 %base{base}, %thread, {step}, {first}; add.u64 %base{base}, %base{base}, %pages;\n")
        })
    };
    let forms = [
        "ld.global.u32 %v0, #",
        "ld.global.u32 %v1, #",
        "ld.u32 %v2, #",
        "st.global.u32 #, 1",
        "red.global.add.u32 #, 1",
    ];
    let guards = ["", "", "", "@%p ", "@!%p "];
    let offsets = [-4, 0, 0, 4, 508, 1024, 4096, 4100, 8192];
    let base = || prop_oneof![0..2usize, 0..6usize];
    let access = (
        select(forms.to_vec()),
        select(guards.to_vec()),
        base(),
        select(offsets.to_vec()),
    );
    let access = access.prop_map(|(form, guard, base, offset)| {
        format!(
            "{guard}{};\n",
            form.replace('#', &format!("[%base{base}+{offset}]"))
        )
    });
    let others = [
        "add.u64 %base0, %base0, 12288;",
        "@%p add.u64 %base1, %base1, 12288;",
        "not.pred %p, %p;",
        "{ .reg .b64 %base0; add.u64 %base0, %base1, 20480; st.global.u32 [%base0], 1; }",
        "{ @%p bra over; ld.global.u32 %v0, [%base0+28672]; over: }",
        "add.u64 %at, %base0, 36864; and.b64 %at, %at, -8; ld.global.u64 %at, [%at];",
    ];
    let step = prop_oneof![
        12 => access,
        2 => select(others.to_vec()).prop_map(|code| format!("{code}\n")),
        1 => base().prop_flat_map(set_base),
    ];
    let bases: Vec<_> = (0..6).map(set_base).collect();
    (bases, prop::collection::vec(step, 1..24)).prop_map(|(bases, steps)| {
        format!(
            "setp.lt.u32 %p, %thread, 5; {}{}",
            bases.concat(),
            steps.concat()
        )
    })
}

fn kernel() -> impl Strategy<Value = String> {
    let warp = access(&WARP_FORMS, "%warp")
        .prop_map(|access| format!("bar.warp.sync -1; mov.u32 %rounds, 0; {access}"));
    prop::collection::vec(
        prop_oneof![2 => divergent(), 1 => warp, 2 => straight_run()],
        1..6,
    )
    .prop_map(|parts| TEMPLATE.replace("// BODY", &parts.concat()))
}

/// Of whole warps.
fn one_launch() -> impl Strategy<Value = String> {
    (1..4, 1..3).prop_map(|(blocks, warps)| format!("{blocks},1,{}", 32 * warps))
}

#[test]
fn random_kernels_match_the_access_log_and_assemble() {
    assert!(compare_random_kernels((kernel(), one_launch()), 48, false).accesses > 2000);
}

#[test]
fn scouts_spans_and_twins_lose_no_page_and_add_none() {
    let compared = compare_random_kernels((streaming::kernel(), streaming::launches()), 160, false);
    assert!(
        compared.accesses > 4000 && compared.repeats > 50,
        "{compared:?}"
    );
    assert!(compared.scouts > 40 && compared.spans > 20, "{compared:?}");
}

#[test]
fn counts_and_slices_of_random_kernels_match_the_access_log() {
    assert!(compare_random_kernels((kernel(), one_launch()), 24, true).accesses > 2000);
}

#[test]
fn scouts_and_twins_count_each_access_once() {
    let compared = compare_random_kernels((streaming::kernel(), streaming::launches()), 40, true);
    assert!(compared.scouts > 3 && compared.repeats > 5, "{compared:?}");
}

#[derive(Debug, Default)]
struct Compared {
    /// Of pages, or with detail of lanes.
    accesses: u64,
    repeats: usize,
    /// How many kernels had any.
    scouts: usize,
    spans: usize,
}

/// With `detail`, a kernel that runs once also has time slices, and every other has few tallies.
fn compare_random_kernels(
    kernels: impl Strategy<Value = (String, String)>,
    cases: u32,
    detail: bool,
) -> Compared {
    let bench = RefCell::new(bench());
    bench
        .borrow()
        .run("nvcc -cudart=shared -x c++ @/harness/load_ptx.cu -lcuda -o load");
    let compared = RefCell::new(Compared::default());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 60,
        ..Config::default()
    };
    let cases = (kernels, any::<[bool; 2]>(), prop::bool::weighted(0.25));
    let verdict = TestRunner::new(config).run(
        &cases,
        |((plain, shape), [interleaves, is_cramped], relocatable)| {
            let (mut bench, mut compared) = (bench.borrow_mut(), compared.borrow_mut());
            let is_sliced = detail && !shape.contains(' ');
            let properties = if interleaves {
                "major=9,interleavedWarps=1"
            } else {
                "major=9"
            };
            bench.environment = vec![("UVMPROF_VIRTUAL_PROPERTIES", properties)];
            if detail {
                let mebibytes = if is_cramped { "1" } else { "16" };
                bench
                    .environment
                    .extend([("UVMPROF_DETAIL", "1"), ("UVMPROF_COUNTS_MIB", mebibytes)]);
                bench
                    .environment
                    .extend(is_sliced.then_some(("UVMPROF_SLICE_US", "200")));
            }
            let probed = instrument(
                &plain,
                &Options {
                    detail,
                    relocatable,
                    ..Default::default()
                },
            )
            .unwrap();
            prop_assert_eq!(probed.unprobed, []);
            compared.scouts += usize::from(probed.text.contains("$uvmprof_scouted"));
            compared.spans += usize::from(probed.text.contains("add.u64 %uvmprof_trips"));
            fs::write(bench.path("plain.ptx"), plain).unwrap();
            fs::write(bench.path("probed.ptx"), probed.text).unwrap();
            bench.run(&format!(
                "{}/bin/ptxas -O0 -arch=sm_90 probed.ptx",
                bench.toolkit.display()
            ));
            let (_, log) = bench.log(&format!("./load plain.ptx {shape}"), 1);
            let (_, trace) = bench.record(&format!("./load probed.ptx {shape}"), 1);
            let pages = log.truth_for(&trace).and_then(|truth| {
                let pages = truth.check(&trace)?;
                if detail {
                    truth.check_counts(&trace)
                } else {
                    Ok(pages)
                }
            });
            if is_sliced {
                let mut sliced = [PageSet::default(), PageSet::default()];
                for slice in trace.slices.values().flatten() {
                    sliced[0] |= &slice.reads;
                    sliced[1] |= &slice.writes;
                }
                let whole = &trace.collections[0];
                prop_assert!(sliced[0].runs().eq(whole.reads.runs()));
                prop_assert!(sliced[1].runs().eq(whole.writes.runs()));
            }
            compared.accesses += pages.map_err(|error| TestCaseError::fail(error.to_string()))?;
            compared.repeats += trace
                .launches
                .values()
                .filter(|it| it.repeats.is_some())
                .count();
            Ok(())
        },
    );
    verdict.unwrap();
    compared.into_inner()
}
