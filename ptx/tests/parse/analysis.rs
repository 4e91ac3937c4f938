//! Control flow, dominators and def-use, against their definitions on random functions.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use uvmprof_ptx::{Analysis, parse};

const LABELS: usize = 5;
const REGISTERS: usize = 8;

/// One statement each. Those that have a flag may be guarded by `p`.
#[derive(Clone, Debug, PartialEq)]
enum Line {
    Label(usize),
    Branch(bool, usize),
    /// Goes to the first two labels, through a table that is the last statement.
    Indexed(bool),
    Return(bool),
    Add(bool, usize, usize),
    Store(usize, usize),
}

impl Line {
    fn text(&self) -> String {
        let guard = |guarded: &bool| if *guarded { "@p " } else { "" };
        match self {
            Self::Label(label) => format!("L{label}:"),
            Self::Branch(guarded, label) => format!("{}bra L{label};", guard(guarded)),
            Self::Indexed(guarded) => format!("{}brx.idx r0, table;", guard(guarded)),
            Self::Return(guarded) => format!("{}ret;", guard(guarded)),
            Self::Add(guarded, to, from) => format!("{}add.u64 r{to}, r{from}, 1;", guard(guarded)),
            Self::Store(address, value) => format!("st.u64 [r{address}], r{value};"),
        }
    }

    fn writes(&self, register: usize) -> bool {
        matches!(*self, Self::Add(_, to, _) if to == register)
    }

    fn reads(&self, register: usize) -> bool {
        match *self {
            Self::Indexed(_) => register == 0,
            Self::Add(_, _, from) => register == from,
            Self::Store(address, value) => [address, value].contains(&register),
            _ => false,
        }
    }
}

fn functions() -> impl Strategy<Value = Vec<Line>> {
    let guarded = || prop::bool::weighted(0.7);
    let line = prop_oneof![
        5 => (guarded(), 0..LABELS).prop_map(|(guarded, label)| Line::Branch(guarded, label)),
        1 => guarded().prop_map(Line::Indexed),
        1 => guarded().prop_map(Line::Return),
        5 => (prop::bool::weighted(0.2), 0..REGISTERS, 0..REGISTERS).prop_map(|(a, b, c)| Line::Add(a, b, c)),
        2 => (0..REGISTERS, 0..REGISTERS).prop_map(|(address, value)| Line::Store(address, value)),
    ];
    let with_labels = |lines: Vec<Line>| [lines, (0..LABELS).map(Line::Label).collect()].concat();
    prop::collection::vec(line, 0..20)
        .prop_map(with_labels)
        .prop_shuffle()
}

/// The statements that may run just after one.
fn next(lines: &[Line], at: usize) -> Vec<usize> {
    let label = |label| {
        lines
            .iter()
            .position(|it| *it == Line::Label(label))
            .unwrap()
    };
    let (goes_on, mut next) = match lines.get(at) {
        None => (false, vec![]),
        Some(&Line::Branch(guarded, to)) => (guarded, vec![label(to)]),
        Some(&Line::Indexed(guarded)) => (guarded, vec![label(0), label(1)]),
        Some(&Line::Return(guarded)) => (guarded, vec![]),
        Some(_) => (true, vec![]),
    };
    next.extend(goes_on.then_some(at + 1));
    next
}

/// The statements that some path gets to without going on from `barrier`.
fn reached(lines: &[Line], barrier: Option<usize>) -> BTreeSet<usize> {
    let (mut seen, mut to_visit) = (BTreeSet::new(), vec![0]);
    while let Some(at) = to_visit.pop() {
        if seen.insert(at) && Some(at) != barrier {
            to_visit.extend(next(lines, at));
        }
    }
    seen
}

fn analyse(statements: &str, check: impl FnOnce(&Analysis<'_>)) {
    let source = format!(".entry k() {{ {statements} }}");
    let module = parse(&source).unwrap();
    check(&Analysis::of(
        module.functions().next().unwrap().body.as_ref().unwrap(),
    ));
}

fn for_random_functions(check: impl Fn(&[Line], &Analysis<'_>)) {
    let config = Config {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let test = |lines: Vec<Line>| {
        let text = String::from_iter(lines.iter().map(|line| line.text() + "\n"));
        analyse(&(text + "table: .branchtargets L0, L1;"), |analysis| {
            check(&lines, analysis)
        });
        Ok(())
    };
    TestRunner::new(config).run(&functions(), test).unwrap();
}

#[test]
fn blocks_run_straight_and_have_the_edges_of_their_last_statement() {
    for_random_functions(|lines, Analysis { flow, .. }| {
        let all = flow.blocks().flat_map(|block| flow.statements(block));
        assert!(all.eq(0..=lines.len()));
        for block in flow.blocks() {
            let last = flow.statements(block).end - 1;
            assert!((flow.statements(block).start..last).all(|at| next(lines, at) == [at + 1]));
            let starts = flow
                .successors(block)
                .iter()
                .map(|it| flow.statements(*it).start);
            assert!(starts.eq(BTreeSet::from_iter(next(lines, last))));
            let before = flow
                .blocks()
                .filter(|it| flow.successors(*it).contains(&block));
            assert_eq!(flow.predecessors(block), Vec::from_iter(before));
        }
        let edges =
            (0..lines.len()).flat_map(|at| next(lines, at).into_iter().map(move |to| (at, to)));
        assert!(
            flow.backward_branches()
                .eq(edges.filter(|(at, to)| to < at))
        );
    });
}

#[test]
fn a_block_dominates_those_that_cannot_be_reached_without_it() {
    for_random_functions(
        |lines,
         Analysis {
             flow, dominators, ..
         }| {
            let start = |block| flow.statements(block).start;
            for above in flow.blocks() {
                let without = reached(lines, Some(start(above)));
                for below in flow.blocks() {
                    let expected = above == below || !without.contains(&start(below));
                    assert_eq!(dominators.dominates(above, below), expected);
                }
            }
            for block in flow.reverse_postorder() {
                let strict = flow
                    .blocks()
                    .filter(|it| *it != block && dominators.dominates(*it, block));
                let nearest = strict
                    .clone()
                    .find(|it| strict.clone().all(|other| dominators.dominates(other, *it)));
                assert_eq!(dominators.immediate(block), nearest);
            }
        },
    );
}

#[test]
fn definitions_and_uses_are_the_instructions_that_write_and_read() {
    for_random_functions(|lines, analysis| {
        for register in 0..REGISTERS {
            let (name, all) = (format!("r{register}"), 0..lines.len());
            let writers = Vec::from_iter(all.clone().filter(|at| lines[*at].writes(register)));
            let readers = Vec::from_iter(all.filter(|at| lines[*at].reads(register)));
            assert_eq!(analysis.def_use.definitions(&name), writers);
            assert_eq!(analysis.def_use.uses(&name), readers);
            for at in reached(lines, None) {
                let has_run = |writer: &usize| {
                    matches!(lines[*writer], Line::Add(false, ..))
                        && !reached(lines, Some(*writer)).contains(&at)
                };
                let expected = writers
                    .first()
                    .copied()
                    .filter(|it| writers.len() == 1 && has_run(it));
                assert_eq!(analysis.only_definition(&name, at), expected);
            }
        }
    });
}

#[test]
fn a_label_in_an_inner_scope_hides_an_outer_one() {
    let statements =
        "again: { @p bra again; again: } { @p bra done; } { done: @p bra again; } done: ret;";
    analyse(statements, |Analysis { flow, .. }| {
        assert!(flow.backward_branches().eq([(10, 0)]));
        let is_edge = |from, to| {
            flow.successors(flow.block_of(from))
                .contains(&flow.block_of(to))
        };
        assert!(is_edge(2, 3) && !is_edge(2, 0) && is_edge(6, 12) && !is_edge(6, 9));
    });
}

#[test]
fn an_empty_function_and_a_very_long_one_are_analysed() {
    analyse("", |analysis| assert_eq!(analysis.flow.blocks(), 0..1));
    analyse(&("@p bra end;".repeat(50_000) + "end: ret;"), |analysis| {
        assert_eq!(analysis.dominators.immediate(50_000), Some(0));
        assert!(analysis.always_precedes(100, 49_000));
    });
}
