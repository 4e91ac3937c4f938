//! What the real nvcc makes of Thrust keeps its text, and its meaning: with every instruction
//! written anew from what was parsed, ptxas gives the same machine code.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use uvmprof_ptx::{Instruction, ItemKind, Module, Operand, Rewrite, StatementKind, parse};

use crate::assert_lossless;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/virtual/thrust.cu");

fn list(operands: &[Operand<'_>]) -> String {
    operands.iter().map(operand).collect::<Vec<_>>().join(", ")
}

fn operand(parsed: &Operand<'_>) -> String {
    match parsed {
        Operand::Name(name) => name.to_string(),
        Operand::Component(name, selector) => format!("{name}.{selector}"),
        Operand::Offset(name, offset) => format!("{name}+{offset}"),
        Operand::Integer(value) => format!("{value:#x}"),
        Operand::Float32(bits) => format!("0f{bits:08x}"),
        Operand::Float64(bits) => format!("0d{bits:016x}"),
        Operand::Not(inner) => format!("!{}", operand(inner)),
        Operand::Pair(first, second) => format!("{}|{}", operand(first), operand(second)),
        Operand::Address(address) => match address.base {
            Some(base) => format!("[{base}+{}]", address.offset),
            None => format!("[{}]", address.offset),
        },
        Operand::Vector(parts) => format!("{{{}}}", list(parts)),
        Operand::List(parts) => format!("({})", list(parts)),
        _ => panic!("nvcc is not known to write {parsed:?} for Thrust"),
    }
}

fn instruction(parsed: &Instruction<'_>) -> String {
    let guard = parsed.guard.map_or(String::new(), |guard| {
        format!(
            "@{}{} ",
            if guard.negated { "!" } else { "" },
            guard.predicate
        )
    });
    let name = [&[parsed.opcode], &parsed.modifiers[..]].concat().join(".");
    format!("{guard}{name} {};", list(&parsed.operands))
}

/// The module's text, less the debugging information with which ptxas would copy that text to its output.
fn for_release<'a>(module: &Module<'a>) -> Rewrite<'a> {
    let mut rewrite = Rewrite::new(module.source);
    for item in &module.items {
        match &item.kind {
            ItemKind::Target(names) => {
                rewrite.replace(item.span.clone(), format!(".target {}", names[0]))
            }
            ItemKind::Section(_) | ItemKind::File { .. } => rewrite.replace(item.span.clone(), ""),
            ItemKind::Function(function) => {
                for statement in function.body.iter().flat_map(|body| &body.statements) {
                    if let StatementKind::Location { .. } = statement.kind {
                        rewrite.replace(statement.span.clone(), "");
                    }
                }
            }
            _ => {}
        }
    }
    rewrite
}

/// Runs a tool in `folder`, and gives the file that it makes.
fn output(folder: &Path, tool: PathBuf, arguments: &[&str]) -> Vec<u8> {
    let mut command = Command::new(tool);
    command
        .args(arguments)
        .args(["-arch=sm_80", "-o", "output"]);
    assert!(command.current_dir(folder).status().unwrap().success());
    fs::read(folder.join("output")).unwrap()
}

fn round_trip(toolkit: usize, flag: &str) {
    let toolkits = env::var_os("UVMPROF_TEST_TOOLKITS");
    let toolkits =
        toolkits.expect("these tests need CUDA toolkits; run them with `cargo xtask test`");
    let toolkits: Vec<_> = env::split_paths(&toolkits).collect();
    let (tools, folder) = (
        toolkits[toolkit % toolkits.len()].join("bin"),
        tempfile::tempdir().unwrap(),
    );
    let text = output(
        folder.path(),
        tools.join("nvcc"),
        &["-std=c++17", "-ptx", flag, SOURCE],
    );
    let text = String::from_utf8(text).unwrap();
    let module = parse(&text).unwrap();
    assert_lossless(&module);
    assert!(module.functions().any(|each| each.name.contains("thrust")));

    let mut rewritten = for_release(&module);
    for body in module.functions().filter_map(|each| each.body.as_ref()) {
        for (span, parsed) in body.instructions() {
            rewritten.replace(span.clone(), instruction(parsed));
        }
    }
    let [before, after] = [for_release(&module), rewritten].map(|text| {
        fs::write(folder.path().join("input.ptx"), text.to_string()).unwrap();
        output(folder.path(), tools.join("ptxas"), &["input.ptx"])
    });
    assert!(before == after, "the machine code differs");
}

#[test]
fn optimised_thrust_round_trips() {
    round_trip(0, "-O3");
}

#[test]
fn debug_thrust_round_trips() {
    round_trip(1, "-G");
}
