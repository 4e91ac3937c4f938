//! What stops a kernel.

use uvmprof_virtual_machine::Fault::{self, *};

use crate::rig::{BASE, END, Rig};

const DECLARATIONS: &str =
    ".shared .align 16 .b8 tile[64]; .const .u32 fixed; .extern .func missing();
    .func endless() { call endless; ret; }";

fn fault(body: &str) -> Fault {
    Rig::new(64).declaring(DECLARATIONS).fault(body)
}

#[test]
fn each_mistake_has_its_fault() {
    let last = END - BASE - 16;
    let cases = [
        (
            format!("ld.volatile.u32 r, [own+{last}];"),
            IllegalAddress(END),
        ),
        (
            format!("cp.async.bulk.global.shared::cta.bulk_group [base+{last}], [tile], 32;"),
            IllegalAddress(END),
        ),
        (
            "ld.volatile.v2.u32 {r0, r1}, [own];".into(),
            MisalignedAddress(BASE + 4),
        ),
        (
            "cp.async.bulk.global.shared::cta.bulk_group [base+8], [tile], 16;".into(),
            MisalignedAddress(BASE + 8),
        ),
        ("setp.eq.u32 p, t, 63; @p trap;".into(), Trap),
        ("call missing;".into(), UnsupportedCall("missing".into())),
        ("call endless;".into(), StackOverflow),
        ("mov.u64 d, -1; alloca.u64 d, d;".into(), StackOverflow),
        (
            "shape: .callprototype _ (); call base, shape;".into(),
            InvalidTarget(BASE),
        ),
        (
            "arms: .branchtargets only; brx.idx t, arms; only: ret;".into(),
            InvalidTarget(1),
        ),
        ("shr.u32 r, t, 5; bar.sync r;".into(), Deadlock),
        ("forever: bra forever;".into(), Cancelled),
    ];
    for (body, expected) in cases {
        assert_eq!(fault(&body), expected, "{body}");
    }
}

#[test]
fn each_space_has_its_bounds() {
    for body in [
        "mov.u32 r, tile; st.shared.u32 [r+4096], t;",
        "mapa.shared::cluster.u32 r, tile, 1; ld.volatile.shared::cluster.u32 r, [r];",
        "cvta.const.u64 d, fixed; st.u32 [d], t;",
        "cvta.shared.u64 d, tile; ld.volatile.global.u32 r, [d];",
        ".local .u32 own_word; cvta.local.u64 d, own_word; ld.volatile.u32 r, [d+4096];",
        "ldmatrix.sync.aligned.m8n8.x1.b16 {r}, [base];",
    ] {
        assert!(matches!(fault(body), IllegalAddress(_)), "{body}");
    }
}

#[test]
fn undefined_uses_are_illegal() {
    for body in [
        "mbarrier.arrive.shared.b64 d, [tile];",
        "mov.u32 r, 24; cp.async.bulk.global.shared::cta.bulk_group [base], [tile], r;",
        "tex.1d.v4.u32.s32 {r0, r1, r2, r3}, [base, {t}];",
    ] {
        assert!(matches!(fault(body), IllegalInstruction(_)), "{body}");
    }
}

#[test]
fn an_unknown_instruction_stops_only_lanes_that_reach_it() {
    let body = "setp.eq.u32 p, t, 1; @p future.b32 r;";
    assert!(Rig::new(1).attempt(body).is_ok());
    assert_eq!(
        Rig::new(2).attempt(body),
        Err(UnsupportedInstruction("future".into()))
    );
    assert_eq!(
        Rig::new(1).attempt("add.future.u32 r, t, t;"),
        Err(UnsupportedInstruction("add with .future".into()))
    );
}

#[test]
fn a_grid_must_be_whole_clusters() {
    let mut rig = Rig::new(1);
    (rig.grid, rig.cluster) = ([3, 1, 1], Some([2, 1, 1]));
    assert!(matches!(rig.attempt(""), Err(InvalidLaunch(_))));
}
