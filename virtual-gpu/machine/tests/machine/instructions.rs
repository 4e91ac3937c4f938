//! What single instructions compute.

use crate::rig::{Rig, assemble, table};

fn number(text: &str) -> u64 {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).unwrap(),
        None => text.parse::<i64>().unwrap() as u64,
    }
}

#[test]
fn one_thread_gets_the_listed_values() {
    let (rig, mut all, mut wrong) = (Rig::new(1), String::new(), Vec::new());
    for (code, expected) in table(include_str!("instructions.txt")) {
        let (register, expected) = expected.split_once(' ').unwrap();
        let (store, bytes) = match register {
            "h" => ("st.b16 [base+64], h", 2),
            "r" => ("st.b32 [base+64], r", 4),
            "d" => ("st.b64 [base+64], d", 8),
            _ => ("selp.b32 r, 1, 0, p; st.b32 [base+64], r", 4),
        };
        let body = format!("{{ {code}; {store}; }}\n");
        let found = rig.attempt(&body).map(|_| rig.read(64, bytes));
        if found != Ok(number(expected) & u64::MAX >> (64 - 8 * bytes)) {
            wrong.push(format!("{code} gives {found:x?}, not {expected}"));
        }
        all += &body;
    }
    assemble(&rig.text(&all));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn lanes_exchange_values() {
    type Expected = fn(u32) -> u32;
    let cases: [(&str, Expected); 14] = [
        ("shfl.sync.up.b32 r, t, 3, 0, -1", |t| {
            t.checked_sub(3).unwrap_or(t)
        }),
        ("shfl.sync.down.b32 r, t, 2, 0x181f, -1", |t| {
            if t % 8 < 6 { t + 2 } else { t }
        }),
        ("shfl.sync.bfly.b32 r, t, 5, 31, -1", |t| t ^ 5),
        ("shfl.sync.idx.b32 r, t, 1, 0x1c1f, -1", |t| t / 4 * 4 + 1),
        (
            "shfl.sync.down.b32 r|p, t, 4, 31, -1; selp.b32 r, 1, 0, p",
            |t| (t < 28).into(),
        ),
        (
            "setp.lt.u32 p, t, 5; vote.sync.ballot.b32 r, !p, -1",
            |_| !0x1f,
        ),
        (
            "setp.eq.u32 p, t, 5; vote.sync.any.pred q, p, -1; selp.b32 r, 1, 0, q",
            |_| 1,
        ),
        ("and.b32 r1, t, 1; match.any.sync.b32 r, r1, -1", |t| {
            0x5555_5555 << (t % 2)
        }),
        ("match.all.sync.b32 r, t, -1", |_| 0),
        ("redux.sync.add.u32 r, t, -1", |_| 496),
        (
            "sub.s32 r1, 9, t; and.b32 r2, t, 16; shl.b32 r2, 0xffff, r2; redux.sync.min.s32 r, r1, r2",
            |t| {
                if t < 16 {
                    -6_i32 as u32
                } else {
                    -22_i32 as u32
                }
            },
        ),
        (
            "elect.sync _|p, -1; vote.sync.ballot.b32 r, p, -1; popc.b32 r, r",
            |_| 1,
        ),
        ("mov.u32 r, %lanemask_lt", |t| (1 << t) - 1),
        (
            "mad.lo.u32 r1, t, 0x20002, 0x10000; movmatrix.sync.aligned.m8n8.trans.b16 r, r1",
            |t| (t % 4 * 16 + t / 4) * 0x1_0001 + 0x8_0000,
        ),
    ];
    let rig = Rig::new(32);
    for (code, expected) in cases {
        rig.run(&format!("{code}; st.u32 [own], r;"));
        assert_eq!(
            rig.words(0, 32),
            Vec::from_iter((0..32).map(expected)),
            "{code}"
        );
    }
}
