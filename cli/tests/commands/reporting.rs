//! Each file in `testdata/reports` is a command on its first line and the output that it must
//! give. `BLESS=1` rewrites the outputs.

use std::fs;
use std::process::Stdio;

use uvmprof_check::testdata;
use uvmprof_trace::{Builder, GpuId, Memory};

use crate::*;

#[test]
fn stored_traces_give_the_stored_reports() {
    let bench = bench();
    let files: Vec<_> = fs::read_dir(testdata("reports"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!files.is_empty());
    for path in files {
        let stored = fs::read_to_string(&path).unwrap();
        let command = stored.lines().next().unwrap();
        let actual = format!("{command}\n{}", bench.run(command).stdout);
        if std::env::var_os("BLESS").is_some() {
            fs::write(&path, &actual).unwrap();
        } else {
            assert_eq!(actual, stored, "{}", path.display());
        }
    }
}

#[test]
fn a_truncated_or_foreign_trace_is_named_with_the_fix() {
    let bench = bench();
    let mut builder = Builder::new(1);
    builder.launch(GpuId(0), "k", &[1], &[]);
    let whole = builder.to_bytes();
    let report = |bytes: &[u8]| {
        fs::write(bench.path("file"), bytes).unwrap();
        bench.attempt("uvmprof report file")
    };
    assert_fails(
        report(&whole[..whole.len() - 3]),
        0,
        &["incomplete", "truncated", "copy or record it again"],
    );
    assert_fails(
        report(&whole[..14]),
        1,
        &["cannot read file", "truncated", "copy or record it again"],
    );
    assert_fails(
        report(b"\x7fELF\x02\x01\x01\0\0\0\0\0"),
        1,
        &["not a uvmprof trace", "uvmprof run"],
    );
    assert_fails(
        bench.attempt("uvmprof report absent"),
        1,
        &["cannot read absent"],
    );
}

#[test]
fn bad_options_are_named_and_no_trace_is_written_over() {
    let bench = bench();
    let bytes = Builder::new(1).to_bytes();
    fs::write(bench.path("trace"), &bytes).unwrap();
    assert_fails(
        bench.attempt("uvmprof report trace -o ./trace"),
        1,
        &["is a trace"],
    );
    assert_fails(
        bench.attempt("uvmprof report trace --page-size 8KiB"),
        2,
        &["4KiB, 64KiB and 2MiB"],
    );
    assert_fails(
        bench.attempt("uvmprof report trace --epochs 5-2"),
        2,
        &["ends before it starts"],
    );
    assert_fails(
        bench.attempt("uvmprof report trace --kernel k"),
        1,
        &["no kernel is called"],
    );
    assert_eq!(fs::read(bench.path("trace")).unwrap(), bytes);
    assert_eq!(bench.run("uvmprof report trace -o text").stdout, "");
    assert_eq!(
        fs::read_to_string(bench.path("text")).unwrap(),
        bench.run("uvmprof report trace").stdout
    );
}

#[test]
fn names_stay_text() {
    let bench = bench();
    let names = ["=1+1", "a,\"b\"\nc", "\u{1b}[2J表"];
    let mut builder = Builder::new(1);
    for (page, name) in (1..).zip(names) {
        builder.allocate(name, Memory::Managed, page * 4096, 1);
        builder.launch(GpuId(0), name, &[page], &[]);
    }
    fs::write(bench.path("trace"), builder.to_bytes()).unwrap();

    let table = bench.run("uvmprof export trace --table allocations").stdout;
    let cells: Vec<_> = csv::Reader::from_reader(table.as_bytes())
        .records()
        .map(|row| row.unwrap()[1].to_owned())
        .collect();
    assert_eq!(cells, ["'=1+1", names[1], names[2]]);
    let rows: Vec<serde_json::Value> = serde_json::from_str(
        &bench
            .run("uvmprof export trace --table launches --format json")
            .stdout,
    )
    .unwrap();
    assert_eq!(
        rows.iter()
            .map(|row| row["kernel"].as_str().unwrap())
            .collect::<Vec<_>>(),
        names
    );
    let text = bench.run("uvmprof report trace").stdout;
    assert!(
        text.contains(r"\u{1b}[2J表") && !text.contains('\u{1b}'),
        "{text}"
    );
}

#[test]
fn a_closed_pipe_is_no_error() {
    let bench = bench();
    let mut builder = Builder::new(1);
    builder.launch(
        GpuId(0),
        "k",
        &(0..100_000).map(|page| page * 2).collect::<Vec<_>>(),
        &[],
    );
    fs::write(bench.path("trace"), builder.to_bytes()).unwrap();
    for format in ["csv", "json"] {
        let mut command = bench.command(&format!(
            "uvmprof export trace --table accesses --format {format}"
        ));
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
    }
}
