//! The parser, on a module of awkward syntax and on damaged copies of it.

mod analysis;
mod thrust;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use uvmprof_ptx::Operand::{Float32, Float64, Generic, Integer, List, Name, Not, Pair, Vector};
use uvmprof_ptx::{
    Address, ErrorKind, FunctionKind, Instruction, ItemKind, Linkage, Module, Operand, Rewrite,
    Span, StatementKind, Version, parse,
};

const SYNTAX: &str = include_str!("../../../testdata/ptx/syntax.ptx");

fn instruction(opcode: &str) -> Instruction<'static> {
    let module = parse(SYNTAX).unwrap();
    let body = module.functions().last().unwrap().body.as_ref().unwrap();
    let found = body
        .instructions()
        .map(|(_, each)| each)
        .find(|each| format!("{}.{}", each.opcode, each.modifiers.join(".")).starts_with(opcode));
    found.unwrap().clone()
}

/// The spans of every item, or of a defined function's header, statements and last brace.
fn pieces(module: &Module<'_>) -> Vec<Span> {
    let mut spans = Vec::new();
    for item in &module.items {
        match &item.kind {
            ItemKind::Function(function) if function.body.is_some() => {
                let body = function.body.as_ref().unwrap();
                spans.push(item.span.start..body.span.start + 1);
                spans.extend(body.statements.iter().map(|each| each.span.clone()));
                spans.push(body.span.end - 1..item.span.end);
            }
            _ => spans.push(item.span.clone()),
        }
    }
    spans
}

/// Rebuilds the text from its pieces, and checks that nothing but comments lies between them.
fn assert_lossless(module: &Module<'_>) {
    let mut rebuilt = Rewrite::new(module.source);
    let mut gaps = Rewrite::new(module.source);
    for span in pieces(module) {
        rebuilt.replace(span.clone(), &module.source[span.clone()]);
        gaps.replace(span, " ");
    }
    assert_eq!(rebuilt.to_string(), module.source);
    assert_eq!(parse(&gaps.to_string()).unwrap().items, []);
}

fn assert_rejected_or_lossless(text: &str) {
    match parse(text) {
        Ok(module) => assert_lossless(&module),
        Err(error) => assert!(error.line <= text.lines().count()),
    }
}

#[test]
fn statements_cover_the_text() {
    assert_lossless(&parse(SYNTAX).unwrap());
}

#[test]
fn reads_the_header() {
    let module = parse(SYNTAX).unwrap();
    assert_eq!(module.version(), Some(Version { major: 8, minor: 5 }));
    assert_eq!(module.target(), ["sm_80"]);
    assert!(SYNTAX[..module.header_end()].ends_with(".address_size 64"));
}

#[test]
fn reads_functions() {
    let module = parse(SYNTAX).unwrap();
    let [printf, nothing, kernel] = module.functions().collect::<Vec<_>>()[..] else {
        panic!("expected three functions");
    };
    assert_eq!((printf.linkage, &printf.body), (Linkage::Extern, &None));
    assert!(nothing.directives_span.is_empty());
    assert!(SYNTAX[nothing.directives_span.start..].starts_with('{'));
    assert_eq!((kernel.kind, kernel.name), (FunctionKind::Entry, "corners"));
    assert_eq!(kernel.directive("maxntid"), Some(&[256, 1, 1][..]));
    assert_eq!(
        &SYNTAX[kernel.directives_span.clone()],
        ".maxntid 256, 1, 1\n.minnctapersm 2"
    );
    let alignments: Vec<_> = kernel.parameters.iter().map(|p| p.alignment).collect();
    assert_eq!(alignments, [None, Some(8)]);
    let StatementKind::Variables(predicates) = &kernel.body.as_ref().unwrap().statements[0].kind
    else {
        panic!("expected registers");
    };
    assert!(predicates[0].declares("%p2") && !predicates[0].declares("%p3"));
}

#[test]
fn reads_initializers() {
    let module = parse(SYNTAX).unwrap();
    let variable = |name| module.variables().find(|each| each.name == name).unwrap();
    assert!(variable("spare").managed);
    assert_eq!(variable("counter").initializer, Some(Integer(48)));
    assert_eq!(variable("pointers").dimensions, [None]);
    assert_eq!(
        variable("pointers").initializer,
        Some(Vector(vec![Generic("counter", 4), Integer(0)]))
    );
    let Some(Vector(rows)) = &variable("weights").initializer else {
        panic!("expected rows");
    };
    let first = vec![Float32(1_f32.to_bits()), Float64((-0.15_f64).to_bits())];
    assert_eq!(rows[0], Vector(first));
}

#[test]
fn reads_operands() {
    let load = instruction("ld.global.L1");
    assert_eq!(load.modifiers, ["global", "L1::no_allocate", "v2", "u32"]);
    assert!(
        load.guard
            .is_some_and(|g| g.negated && g.predicate == "%p1")
    );
    let address = Operand::Address(Address {
        base: Some("address"),
        offset: -8,
    });
    assert_eq!(
        load.operands,
        [Vector(vec![Name("%r2"), Name("_")]), address]
    );
    let pair = Pair(Name("%p1").into(), Name("%p2").into());
    assert_eq!(
        instruction("setp").operands,
        [pair, Name("%r1"), Integer(32), Not(Name("%p0").into())]
    );
    assert_eq!(
        instruction("call").operands,
        [Name("callee"), List(vec![]), Name("prototype")]
    );
}

#[test]
fn takes_unknown_opcodes() {
    let source = ".func f() { future.2d.a::b {a, b}|p, [map, {x, y}], -r.h0, 0xE+1; }";
    assert_lossless(&parse(source).unwrap());
}

#[test]
fn errors_give_their_line() {
    let message = |source| parse(source).unwrap_err().to_string();
    assert_eq!(
        message(".func f() {\n mov.b32 a, b\n ret;\n}"),
        "line 3: expected ;, found `ret`"
    );
    assert_eq!(
        message(".func f() {\n ret;\n"),
        "line 2: expected a statement, found the end of the text"
    );
    assert_eq!(
        message("\n.global .u32 x = 1/0;"),
        "line 2: not a constant expression"
    );
}

#[test]
fn nesting_is_bounded() {
    for opener in ["{", "(", "[", "-", "a[", "1?", "1(", "(.s64)"] {
        for prefix in [".global .u32 x = ", ".func f() { mov a, "] {
            let error = parse(&(prefix.to_owned() + &opener.repeat(100_000))).unwrap_err();
            assert_eq!(error.kind, ErrorKind::TooDeep, "{opener}");
        }
    }
    let scopes = ".func f() ".to_owned() + &"{".repeat(100_000);
    assert_eq!(parse(&scopes).unwrap_err().kind, ErrorKind::TooDeep);
}

#[test]
fn long_tokens_fit_the_stack() {
    let long = "a::b\\".repeat(200_000);
    for source in [
        format!(".file 1 \"{long}a\""),
        format!("//{long}\n/*{long}*/"),
    ] {
        assert_lossless(&parse(&source).unwrap());
    }
    assert!(parse(&format!(".a{} {{", "::b".repeat(200_000))).is_err());
}

#[test]
fn edits_apply_in_text_order() {
    let mut rewrite = Rewrite::new("abcdef");
    rewrite.replace(2..4, "X");
    rewrite.insert(6, "!");
    rewrite.insert(2, "1");
    rewrite.insert(2, "2");
    assert_eq!(rewrite.to_string(), "ab12Xef!");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damaged_text_is_rejected_or_kept_whole(
        damage in prop::collection::vec((0..SYNTAX.len() - 8, 0..8_usize, "[ -~\né]{0,3}"), 1..3),
    ) {
        let mut damaged = Rewrite::new(SYNTAX);
        for (start, length, text) in damage {
            damaged.replace(start..start + length, text);
        }
        assert_rejected_or_lossless(&damaged.to_string());
    }

    #[test]
    fn shuffled_tokens_are_rejected_or_kept_whole(
        moves in prop::collection::vec(any::<(Index, Index, u8)>(), 1..4),
    ) {
        let mut tokens: Vec<_> = SYNTAX.split_inclusive(|c: char| !c.is_alphanumeric()).collect();
        for (from, to, length) in moves {
            let (from, to) = (from.index(tokens.len()), to.index(tokens.len()));
            let run: Vec<_> = tokens[from..].iter().copied().take(usize::from(length % 4)).collect();
            tokens.splice(to..to + usize::from(length > 127), run);
        }
        assert_rejected_or_lossless(&tokens.concat());
    }

    #[test]
    fn integers_keep_their_value_in_every_radix(value: u64) {
        let source = format!(".const .u64 x[] = {{{value}, {value:#x}U, 0{value:o}, {value:#b}}};");
        let module = parse(&source).unwrap();
        let expected = Vector(vec![Integer(value as i64); 4]);
        prop_assert_eq!(&module.variables().next().unwrap().initializer, &Some(expected));
    }
}
