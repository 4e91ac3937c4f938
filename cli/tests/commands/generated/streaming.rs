//! Random kernels whose accesses a scout, a loop's span or a twin may stand in for, and launches of them.

use proptest::prelude::*;
use proptest::sample::select;

const TEMPLATE: &str = include_str!("../../../../testdata/ptx/streaming.ptx");

/// Each sets `TO` from `FROM`. The last few have no step.
const ARITHMETIC: [&str; 22] = [
    "mov.u32 TO, FROM",
    "add.s32 TO, FROM, 1009",
    "add.s32 TO, FROM, %thread",
    "sub.s32 TO, FROM, %one",
    "sub.s32 TO, 37, FROM",
    "sub.s32 TO, FROM, %lane",
    "shl.b32 TO, FROM, 2",
    "mul.lo.s32 TO, FROM, 7",
    "mad.lo.s32 TO, FROM, 3, %block",
    "mad.lo.s32 TO, %one, 5, FROM",
    "mad.lo.s32 TO, %row, 3001, FROM",
    "mad.lo.s32 TO, %one, 2000, FROM",
    "mul.lo.s32 TO, FROM, 1100",
    "not.b32 TO, FROM",
    "setp.gt.u32 %again, %lane, 6; add.s32 TO, FROM, 7000; selp.b32 TO, TO, FROM, %again",
    "mad.lo.s32 TO, %step, 5000, FROM",
    "ld.global.u32 %data#, [%start]; mad.lo.s32 TO, %data#, 5000, FROM",
    "mov.u32 TO, %laneid; mad.lo.s32 TO, TO, 5000, FROM",
    "mul.lo.s32 TO, FROM, FROM",
    "xor.b32 TO, FROM, 4100",
    "add.u16x2 TO, FROM, FROM",
    "mov.u32 TO, FROM; setp.eq.u32 %again, %lane, 40; @%again add.s32 TO, TO, 9000",
];
const WIDENINGS: [&str; 5] = [
    "cvt.s64.s32 %wide#, %index#",
    "cvt.u64.u32 %narrow#, %index#; shl.b64 %wide#, %narrow#, 1",
    "mul.wide.s32 %wide#, %index#, 4",
    "mul.wide.u32 %wide#, %index#, 4",
    "mad.wide.u32 %wide#, %index#, 1, 4000",
];
/// Where `ACCESS` runs, given `%p#`.
const CONTROL: [&str; 15] = [
    "ACCESS",
    "ACCESS",
    "@%p# ACCESS",
    "@!%p# bra over#; ACCESS over#:",
    "@%p# bra over#; ACCESS over#:",
    "@%p# ret; ACCESS",
    "{ .reg .pred %p#; setp.lt.u32 %p#, %thread, 3; @%p# bra over#; } ACCESS over#:",
    "mov.u32 %rounds, 0; bra in#; again#: ACCESS in#: add.u32 %rounds, %rounds, 1; \
     and.b32 %value, %thread, 3; setp.lt.u32 %again, %rounds, %value; @%again bra again#;",
    "ld.global.u32 %data#, [%start]; setp.eq.u32 %again, %data#, 2; @%again bra over#; ACCESS over#:",
    "ld.global.u32 %data#, [%start]; setp.eq.u32 %again, %data#, 2; @%again bra over#; \
     add.u32 %value, %value, 1; over#: ACCESS",
    "setp.eq.u32 %again, %row, 1; @%again bra over#; ACCESS bra end#; over#: add.s64 %at#, %at#, 65536; ACCESS end#:",
    // A loop over the grid, and loops that walk forward and back for as long as data says.
    "mov.u32 %data#, %thread; again#: ACCESS add.s64 %at#, %at#, 9000; add.s32 %data#, %data#, 50; \
     setp.lt.s32 %p#, %data#, 170; @%p# bra again#;",
    "ld.global.u32 %data#, [%start]; again#: ACCESS add.s64 %at#, %at#, 3000; sub.s32 %data#, %data#, 1; \
     setp.ge.s32 %again, %data#, -2; @%again bra again#;",
    "ld.global.u32 %data#, [%start]; again#: add.s64 %at#, %at#, -4096; @%p# bra over#; ACCESS over#: \
     st.global.u8 [%at#+70000], 1; sub.s32 %data#, %data#, 1; setp.ge.s32 %again, %data#, 0; @%again bra again#;",
    "and.b32 %data#, %thread, 7; mov.u64 %walk#, 0; again#: add.s64 %at#, %walk#, %pages#; add.s64 %walk#, %walk#, 1500; \
     ACCESS sub.s32 %data#, %data#, 1; setp.ge.s32 %again, %data#, 0; @%again bra again#;",
];

/// One access, with `#` for its number.
fn part() -> impl Strategy<Value = String> {
    let arithmetic = || select(&ARITHMETIC[..]);
    // Some cross the end of the signed or unsigned numbers.
    let bias = select(&[0, 0, 1000, 4070, -30, i32::MAX - 30][..]);
    let index = (arithmetic(), arithmetic(), bias).prop_map(|(first, second, bias)| {
        let first = first.replace("TO", "%first#").replace("FROM", "%thread");
        let second = second.replace("TO", "%second#").replace("FROM", "%first#");
        format!("{first}; {second}; add.s32 %index#, %second#, {bias};")
    });
    let relation = select(&["lt.u32", "ge.s32", "eq.s32", "ne.u32", "gt.s32"][..]);
    let compared = select(&["%thread", "%first#", "%lane"][..]);
    let condition = (relation, compared, 0..70)
        .prop_map(|(relation, value, bound)| format!("setp.{relation} %p#, {value}, {bound};"));
    let forms = [
        "ld.global.u8 %value, [%at#+?];",
        "st.global.u8 [%at#+?], %step;",
        "ld.u8 %value, [%at#+?];",
    ];
    let access = (
        select(forms.to_vec()),
        -40..40_i32,
        select(&[0, 60, 4096, 9000][..]),
    );
    let shape = (select(&WIDENINGS[..]), select(&CONTROL[..]));
    (index, condition, access, shape).prop_map(|(index, condition, access, (widening, control))| {
        let (form, offset, apart) = access;
        let accesses = [offset, offset + apart].map(|it| form.replace('?', &it.to_string()));
        format!(
            "{index} {condition} {widening}; add.s64 %at#, %wide#, %pages#;\n{}\n",
            control.replace("ACCESS", &accesses.join(" "))
        )
    })
}

pub fn kernel() -> impl Strategy<Value = String> {
    prop::collection::vec(part(), 1..4).prop_map(|parts| {
        // Pages of its own, so that no part marks what another missed.
        let numbered = parts.iter().enumerate().map(|(number, part)| {
            let own = format!("add.s64 %pages#, %middle, {};\n{part}", (number + 1) << 28);
            own.replace('#', &number.to_string())
        });
        TEMPLATE.replace("// BODY", &numbered.collect::<String>())
    })
}

/// A few shapes and arguments, each of which may come several times.
pub fn launches() -> impl Strategy<Value = String> {
    let grid = select(&["1,1", "3,2", "35,1"][..]);
    let block = select(&["1,1,1", "7,3,2", "32,2,1", "100,1,1", "16,5,1"][..]);
    let kinds = prop::collection::vec((grid, block), 1..3);
    let choice = (
        any::<prop::sample::Index>(),
        select(&[0, 0, 3500][..]),
        select(&[1, 1, 4][..]),
    );
    (kinds, prop::collection::vec(choice, 3..8)).prop_map(|(kinds, choices)| {
        let launch = |(kind, offset, one): &(prop::sample::Index, _, _)| {
            let (grid, block) = kind.get(&kinds);
            format!("{grid},{block},{offset},{one} ")
        };
        choices.iter().map(launch).collect()
    })
}
