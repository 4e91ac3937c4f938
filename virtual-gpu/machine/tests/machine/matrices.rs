//! Matrix products against plain loops, and the layouts that the PTX ISA gives.

use std::collections::BTreeSet;

use uvmprof_virtual_machine::Fault;

use crate::rig::{BASE, Rig, pages};

/// Where each of A, B, C and D starts.
const STARTS: [usize; 4] = [0x1000, 0x4_0000, 0x8_0000, 0xC_0000];

fn bits(ty: &str) -> usize {
    match ty {
        "e4m3" => 8,
        _ => ty.trim_start_matches(char::is_alphabetic).parse().unwrap(),
    }
}

/// A small whole number in any type.
fn encode(ty: &str, value: i64) -> u64 {
    let single = u64::from((value as f32).to_bits());
    let narrow = |bias: u64, fraction: u32, sign: u32| match value {
        0 => 0,
        _ => {
            single >> 31 << sign
                | ((single & 0x7FFF_FFFF) - ((127 - bias) << 23)) >> (23 - fraction)
        }
    };
    match ty {
        "f64" => (value as f64).to_bits(),
        "f32" | "tf32" => single,
        "bf16" => single >> 16,
        "f16" => narrow(15, 10, 15),
        "e4m3" => narrow(7, 3, 7),
        _ => value as u64 & u64::MAX >> (64 - bits(ty)),
    }
}

/// An element of the `matrix`th matrix. No two rows or columns of one are alike.
fn element(ty: &str, matrix: usize, row: usize, column: usize) -> i64 {
    let mixed = ((row * 257 + column + matrix * 9973) as u32).wrapping_mul(0x9E37_79B9);
    let value = i64::from((mixed ^ mixed >> 15).wrapping_mul(0x85EB_CA6B) >> 29);
    match ty {
        "b1" => value % 2,
        "u4" | "u8" => value,
        _ => value - 4,
    }
}

fn product(
    a: impl Fn(usize) -> i64,
    ty: &str,
    sum_type: &str,
    k: usize,
    [row, column]: [usize; 2],
) -> i64 {
    let term = |step| match (a(step), element(ty, 1, step, column)) {
        (a, b) if ty == "b1" => a ^ b,
        (a, b) => a * b,
    };
    element(sum_type, 2, row, column) + (0..k).map(term).sum::<i64>()
}

/// Sets the `index`th element from `start`, where all bits are zero so far.
fn put(rig: &Rig, start: usize, index: usize, ty: &str, value: i64) {
    let (bit, bytes) = (index * bits(ty), bits(ty).div_ceil(8));
    let merged = rig.read(start + bit / 8, bytes) | encode(ty, value) << (bit % 8);
    rig.write(start + bit / 8, &merged.to_le_bytes()[..bytes]);
}

/// Registers for `count` words of `ty`; each `matrix` has its own.
fn registers(ty: &str, matrix: usize, count: usize) -> Vec<String> {
    let (letter, first) = if ty == "f64" {
        ('d', [0, 8, 12, 16][matrix])
    } else {
        ('r', matrix * 8)
    };
    (first..first + count)
        .map(|number| format!("{letter}{number}"))
        .collect()
}

fn braced(registers: &[String]) -> String {
    format!("{{{}}}", registers.join(", "))
}

fn check_wmma([m, n, k]: [usize; 3], ty: &str, sum_type: &str, layouts: [&str; 4], strided: bool) {
    let (rig, shape) = (Rig::new(32), format!("m{m}n{n}k{k}"));
    let (mut lines, mut lists) = (Vec::new(), Vec::new());
    let mut touched = [BTreeSet::new(), BTreeSet::new()];
    let mut results = Vec::new();
    for (matrix, [rows, columns]) in [[m, k], [k, n], [m, n], [m, n]].into_iter().enumerate() {
        let (own_type, layout, start) = (
            if matrix < 2 { ty } else { sum_type },
            layouts[matrix],
            STARTS[matrix] - 32,
        );
        let length = if layout == "row" { columns } else { rows };
        // Far enough apart to leave pages between lines.
        let stride = if strided {
            6176 * 8 / bits(own_type)
        } else {
            length
        };
        for (row, column) in (0..rows * columns).map(|cell| (cell / columns, cell % columns)) {
            let index = if layout == "row" {
                row * stride + column
            } else {
                column * stride + row
            };
            let offset = start + index * bits(own_type) / 8;
            touched[matrix / 3].insert(offset as u64 / 4096);
            match matrix {
                3 => results.push((
                    offset,
                    product(
                        |step| element(ty, 0, row, step),
                        ty,
                        sum_type,
                        k,
                        [row, column],
                    ),
                )),
                _ => put(
                    &rig,
                    start,
                    index,
                    own_type,
                    element(own_type, matrix, row, column),
                ),
            }
        }
        let count = match own_type {
            "f16" if matrix < 2 => 8,
            _ => rows * columns * bits(own_type).min(32) / 1024,
        };
        let list = braced(&registers(own_type, matrix, count));
        let (name, space) = [
            ("load.a", ".global"),
            ("load.b", ""),
            ("load.c", ""),
            ("store.d", ".global"),
        ][matrix];
        let operands = match matrix {
            3 => format!("[base+{start}], {list}"),
            _ => format!("{list}, [base+{start}]"),
        };
        let stride = if strided {
            format!(", {stride}")
        } else {
            String::new()
        };
        lines.push(format!(
            "wmma.{name}.sync.aligned.{layout}.{shape}{space}.{own_type} {operands}{stride};"
        ));
        lists.push(list);
    }
    let types = if ty == "f16" {
        String::new()
    } else {
        format!(".{ty}.{ty}")
    };
    let operation = if ty == "b1" { ".xor.popc" } else { "" };
    let (layouts, inputs) = (layouts[..2].join("."), lists[..3].join(", "));
    lines.insert(3, format!("wmma.mma{operation}.sync.aligned.{layouts}.{shape}.{sum_type}{types}.{sum_type} {}, {inputs};", lists[3]));
    let log = rig.run(&lines.join("\n")).pages;
    for (offset, expected) in results {
        assert_eq!(
            rig.read(offset, bits(sum_type) / 8),
            encode(sum_type, expected),
            "{lines:#?}"
        );
    }
    assert_eq!(
        [pages(&log.read), pages(&log.written)],
        touched.map(Vec::from_iter),
        "{lines:#?}"
    );
}

#[test]
fn wmma_multiplies_and_touches_only_its_lines() {
    let mut forms = vec![([16, 16, 8], "tf32", "f32"), ([8, 8, 4], "f64", "f64")];
    for shape in [[16, 16, 16], [8, 32, 16], [32, 8, 16]] {
        let types = [
            ("f16", "f16"),
            ("f16", "f32"),
            ("bf16", "f32"),
            ("s8", "s32"),
            ("u8", "s32"),
        ];
        forms.extend(types.map(|(ty, sum_type)| (shape, ty, sum_type)));
    }
    for (index, (shape, ty, sum_type)) in forms.into_iter().enumerate() {
        check_wmma(
            shape,
            ty,
            sum_type,
            ["row", "col", "col", "row"],
            index % 2 == 0,
        );
        check_wmma(
            shape,
            ty,
            sum_type,
            ["col", "row", "row", "col"],
            index % 2 == 1,
        );
    }
    for (k, ty, strided) in [(32, "s4", true), (32, "u4", false), (128, "b1", true)] {
        check_wmma([8, 8, k], ty, "s32", ["row", "col", "row", "col"], strided);
    }
}

/// The row and column of a lane's element `i`, from its group of four and its place in that.
type Layout = fn(usize, usize, usize) -> [usize; 2];

const SUMS: Layout = |group, t, i| [group + i / 2 * 8, t * 2 + i % 2];
const HALF_A: Layout = |group, t, i| [group + i / 2 % 2 * 8, t * 2 + i % 2 + i / 4 * 8];
const HALF_B: Layout = |group, t, i| [t * 2 + i % 2 + i / 2 * 8, group];
const BYTE_A: Layout = |group, t, i| [group + i / 4 % 2 * 8, t * 4 + i % 4 + i / 8 * 16];
const BYTE_B: Layout = |group, t, i| [t * 4 + i % 4 + i / 4 * 16, group];
const WORD_A: Layout = |group, t, i| [group + i % 2 * 8, t + i / 2 * 4];
const WORD_B: Layout = |group, t, i| [t + i * 4, group];

/// Each lane loads its fragments from 64 bytes of its own. `dense` gives the A that they stand for.
fn check_mma(
    name: &str,
    [ty, sum_type]: [&str; 2],
    counts: [usize; 3],
    layouts: [Layout; 3],
    (k, dense): (usize, &dyn Fn(usize, usize) -> i64),
    more: &str,
) {
    let rig = Rig::new(32);
    let (mut code, mut lists) = ("mad.wide.u32 own, t, 64, base;".to_owned(), Vec::new());
    let mut stores = String::new();
    for matrix in 0..4 {
        let (own_type, count) = (
            if matrix < 2 { ty } else { sum_type },
            counts[matrix.min(2)],
        );
        let word = bits(own_type).max(32);
        let list = registers(own_type, matrix, count * bits(own_type) / word);
        for (register, offset) in list.iter().zip((STARTS[matrix]..).step_by(word / 8)) {
            match matrix {
                3 => stores += &format!("st.b{word} [own+{offset}], {register};"),
                _ => code += &format!("ld.b{word} {register}, [own+{offset}];"),
            }
        }
        for (lane, i) in (0..32 * count)
            .map(|n| (n / count, n % count))
            .filter(|_| matrix < 3)
        {
            let [row, column] = layouts[matrix](lane / 4, lane % 4, i);
            put(
                &rig,
                STARTS[matrix] + lane * 64,
                i,
                own_type,
                element(own_type, matrix, row, column),
            );
        }
        lists.push(braced(&list));
    }
    let (before, after) = more.split_once('|').unwrap_or_default();
    let operation = if ty == "b1" { ".xor.popc" } else { "" };
    rig.run(&format!(
        "{code}{before} {name}.{sum_type}.{ty}.{ty}.{sum_type}{operation} {}, {}{after}; {stores}",
        lists[3],
        lists[..3].join(", ")
    ));
    let bytes = bits(sum_type) / 8;
    for (lane, i) in (0..32 * counts[2]).map(|n| (n / counts[2], n % counts[2])) {
        let cell = layouts[2](lane / 4, lane % 4, i);
        let expected = product(|step| dense(cell[0], step), ty, sum_type, k, cell);
        assert_eq!(
            rig.read(STARTS[3] + lane * 64 + i * bytes, bytes),
            encode(sum_type, expected),
            "{name}.{ty}"
        );
    }
}

#[test]
fn mma_has_the_layouts_of_the_isa() {
    let nibbles: [Layout; 2] = [
        |group, t, i| [group + i / 8 % 2 * 8, t * 8 + i % 8 + i / 16 * 32],
        |group, t, i| [t * 8 + i % 8 + i / 8 * 32, group],
    ];
    let single_bits: [Layout; 2] = [
        |group, t, i| [group + i / 32 * 8, t * 32 + i % 32],
        |group, t, i| [t * 32 + i, group],
    ];
    let forms = [
        (16, 8, ["f16", "f16"], [HALF_A, HALF_B]),
        (16, 16, ["f16", "f32"], [HALF_A, HALF_B]),
        (16, 16, ["bf16", "f32"], [HALF_A, HALF_B]),
        (16, 4, ["tf32", "f32"], [WORD_A, WORD_B]),
        (16, 8, ["tf32", "f32"], [WORD_A, WORD_B]),
        (8, 4, ["f64", "f64"], [WORD_A, WORD_B]),
        (16, 16, ["f64", "f64"], [WORD_A, WORD_B]),
        (8, 16, ["u8", "s32"], [BYTE_A, BYTE_B]),
        (16, 32, ["s8", "s32"], [BYTE_A, BYTE_B]),
        (16, 32, ["e4m3", "f32"], [BYTE_A, BYTE_B]),
        (16, 64, ["s4", "s32"], nibbles),
        (16, 128, ["b1", "s32"], single_bits),
    ];
    for (m, k, types, [a, b]) in forms {
        let name = format!("mma.sync.aligned.m{m}n8k{k}.row.col");
        let dense = |row, column| element(types[0], 0, row, column);
        check_mma(
            &name,
            types,
            [m * k / 32, k / 4, m / 4],
            [a, b, SUMS],
            (k, &dense),
            "",
        );
    }
}

#[test]
fn volta_mma_computes_four_products() {
    // Each product gets rows and columns of its own.
    fn first(group: usize) -> usize {
        group % 4 * 8
    }
    fn outer(group: usize, within: usize) -> usize {
        first(group) + group / 4 * 4 + within
    }
    let a: [Layout; 2] = [
        |group, t, i| [outer(group, t), i],
        |group, t, i| [outer(group, i), t],
    ];
    let b: [Layout; 2] = [
        |group, t, i| [i, outer(group, t)],
        |group, t, i| [t, outer(group, i)],
    ];
    let sums: [Layout; 2] = [
        |group, t, i| [outer(group, t), first(group) + i],
        |group, t, i| {
            [
                outer(group, (t & 1) + (i & 2)),
                first(group) + (i & 4) + (t & 2) + (i & 1),
            ]
        },
    ];
    for (form, (layouts, sum_type)) in [("row.col", "f16"), ("col.row", "f32")]
        .into_iter()
        .enumerate()
    {
        let (name, dense) = (
            format!("mma.sync.aligned.m8n8k4.{layouts}"),
            |row, column| element("f16", 0, row, column),
        );
        check_mma(
            &name,
            ["f16", sum_type],
            [4, 4, 8],
            [a[form], b[form], sums[form]],
            (4, &dense),
            "",
        );
    }
}

#[test]
fn sparse_mma_spreads_a_by_its_metadata() {
    // Nibble 0xD keeps columns 1 and 3 of four, and 0x8 columns 0 and 2: rows 8 and up get that.
    let forms = [
        (
            32,
            ["f16", "f32"],
            [HALF_A, HALF_B],
            "and.b32 r32, t, 2; setp.eq.u32 p, r32, 2; selp.b32 r32, 0x8888DDDD, 0x44444444, p;|, r32, 1",
        ),
        (
            64,
            ["s8", "s32"],
            [BYTE_A, BYTE_B],
            "and.b32 r32, t, 1; setp.eq.u32 p, r32, 1; selp.b32 r32, 0x88888888, 0xDDDDDDDD, p;|, r32, 0",
        ),
    ];
    for (k, types, [a, b], metadata) in forms {
        let name = format!("mma.sp::ordered_metadata.sync.aligned.m16n8k{k}.row.col");
        let dense = |row: usize, column: usize| {
            element(types[0], 0, row, column / 2) * i64::from(column % 2 != row / 8)
        };
        check_mma(
            &name,
            types,
            [k / 4, k / 4, 4],
            [a, b, SUMS],
            (k, &dense),
            metadata,
        );
    }
}

#[test]
fn tiles_go_through_shared_memory_by_rows() {
    let rig = Rig::new(32).declaring(".shared .align 16 .b16 tiles[256];");
    // Tile 0 holds 0 to 63 and tile 1 the rest. The rows are stored, and then loaded in reverse.
    rig.run(
        "mad.lo.u32 r0, t, 0x20002, 0x10000; add.u32 r1, r0, 0x400040;
        mov.u32 r2, tiles; mad.lo.u32 r3, t, 16, r2;
        stmatrix.sync.aligned.m8n8.x2.shared.b16 [r3], {r0, r1};
        xor.b32 r4, t, 7; mad.lo.u32 r3, r4, 16, r2;
        ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {r5, r6}, [r3];
        st.u32 [own], r5; st.u32 [own+128], r6;",
    );
    let pair = |n: u32| {
        let first = n / 32 * 64 + (7 - n % 4 * 2) * 8 + n % 32 / 4;
        (first - 8) << 16 | first
    };
    assert_eq!(rig.words(0, 64), Vec::from_iter((0..64).map(pair)));
}

#[test]
fn wmma_needs_a_whole_warp_and_aligned_lines() {
    let load =
        |stride| format!("wmma.load.a.sync.aligned.row.m16n16k16.s8 {{r0, r1}}, [base], {stride};");
    assert!(matches!(
        Rig::new(31).fault(&load(16)),
        Fault::IllegalInstruction(_)
    ));
    assert_eq!(
        Rig::new(32).fault(&load(24)),
        Fault::MisalignedAddress(BASE + 24)
    );
}

#[test]
fn wgmma_reads_each_layout_of_shared_memory() {
    /// An element's offset, from its place along M or N and along K.
    type Offset = fn(usize, usize) -> usize;
    // Each has the swizzle mode of its descriptor, and whether it is transposed. The leading
    // offset is 2048, and the stride 128 without a swizzle and 1024 with one.
    let layouts: [(u64, u32, Offset); 5] = [
        (0, 0, |m, k| {
            m % 8 * 16 + m / 8 * 128 + k % 8 * 2 + k / 8 * 2048
        }),
        (0, 1, |m, k| {
            m % 8 * 2 + m / 8 * 128 + k % 8 * 16 + k / 8 * 2048
        }),
        (1, 0, |m, k| m * 128 + ((k * 2) ^ (m % 8 * 16))),
        (1, 1, |m, k| k * 128 + ((m * 2) ^ (k % 8 * 16))),
        (3, 1, |m, k| {
            m / 16 * 2048 + k / 8 * 1024 + k % 8 * 32 + ((m % 16 * 2) ^ (k % 8 / 4 * 16))
        }),
    ];
    for (swizzle, transposed, offset) in layouts {
        let rig =
            Rig::new(128).declaring(".shared .align 1024 .b8 both[16384]; .shared .b64 arrived;");
        for (m, k) in (0..64 * 16).map(|cell| (cell / 16, cell % 16)) {
            put(&rig, offset(m, k), 0, "f16", element("f16", 0, m, k));
            put(&rig, 8192 + offset(m, k), 0, "f16", element("f16", 1, k, m));
        }
        let fields = swizzle << 62 | if swizzle == 0 { 8 << 32 } else { 64 << 32 } | 128 << 16;
        let sums = registers("f32", 0, 12);
        let stores = sums
            .iter()
            .zip(0..)
            .map(|(register, i)| format!("st.b32 [own+{}], {register};", 0x8000 + i * 512));
        let multiply = |keep, sign| {
            format!(
                "wgmma.mma_async.sync.aligned.m64n24k16.f32.f16.f16 {}, d0, d1, {keep}, {sign}, 1, {transposed}, {transposed};",
                braced(&sums)
            )
        };
        rig.run(&format!(
            "setp.eq.u32 p, t, 0; @p mbarrier.init.shared.b64 [arrived], 1;
            @p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [both], [base], 16384, [arrived];
            bar.sync 0; mov.u64 d0, both; shr.u64 d0, d0, 4; or.b64 d0, d0, {fields:#x}; add.u64 d1, d0, 512;
            wgmma.fence.sync.aligned; {} wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; {}",
            [multiply(0, 1), multiply(1, -1), multiply(1, 1), multiply(1, 1)].concat(),
            stores.collect::<String>(),
        ));
        for (thread, i) in (0..128 * 12).map(|n| (n / 12, n % 12)) {
            let [row, column] = SUMS(thread % 32 / 4, thread % 4, i % 4);
            let (row, column) = (row + thread / 32 * 16, column + i / 4 * 8);
            let sum: i64 = (0..16)
                .map(|k| element("f16", 0, row, k) * element("f16", 1, k, column))
                .sum();
            let found = f32::from_bits(rig.words(0x8000 + i * 512 + thread * 4, 1)[0]);
            assert_eq!(
                found,
                2.0 * sum as f32,
                "mode {swizzle}, transposed {transposed}"
            );
        }
    }
}
