//! Each file in `testdata/reports` is a command on its first line and the output that it must
//! give. `SNAPSHOTS=overwrite` rewrites the outputs.

use std::fs;
use std::process::Stdio;

use pulldown_cmark::{Event as Markdown, Options, Parser, Tag};
use serde_json::{Value, json};
use snapbox::{Data, assert_data_eq};
use uvmprof_check::{large_trace, testdata};
use uvmprof_trace::{Builder, Event, EventKind, GpuId, Memory};

use crate::*;

#[test]
fn stored_traces_give_the_stored_reports() {
    let bench = bench();
    let files: Vec<_> = fs::read_dir(testdata("reports"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!files.is_empty());
    // A summary repeats the trace's path.
    fs::copy(testdata("traces/v1.uvmprof"), bench.path("v1.uvmprof")).unwrap();
    for path in files {
        let stored = fs::read_to_string(&path).unwrap();
        let command = stored.lines().next().unwrap();
        let actual = format!("{command}\n{}", bench.run(command).stdout);
        assert_data_eq!(actual, Data::read_from(&path, None).raw());
    }
}

#[test]
fn the_number_of_threads_changes_nothing() {
    let (bench, mut builder) = (bench(), large_trace(48));
    (builder.events).push(Event::Recording(EventKind::HostAccesses, Ok(())));
    fs::write(bench.path("trace"), builder.to_bytes()).unwrap();
    let [one, many] = ["1", "8"].map(|threads| {
        let mut command = bench.command("uvmprof report trace --format json");
        let output = command.env("RAYON_NUM_THREADS", threads).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    });
    assert_mentions(&one, &["\"remedy\"", "read-duplication"]);
    assert_data_eq!(many, Data::text(one).raw());
}

#[test]
fn names_stay_text_in_markdown() {
    let bench = bench();
    let names = [
        "# a | b #",
        "1. <img src=x>",
        "- [a](b) *c* ```",
        "&amp; \\ ~~x~~",
    ];
    let mut builder = Builder::new(2);
    if let Event::Process(process) = &mut builder.events[0] {
        process.command = vec![names[0].into()];
    }
    (builder.events).push(Event::Recording(EventKind::HostAccesses, Ok(())));
    for (block, name) in (1..).zip(names) {
        builder.allocate(name, Memory::Managed, block << 21, 1 << 21);
        for gpu in [0, 1].repeat(4) {
            let pages = Vec::from_iter(block * 512..(block + 1) * 512);
            builder.launch(GpuId(gpu), name, &pages, &[]);
        }
    }
    fs::write(bench.path("trace"), builder.to_bytes()).unwrap();
    bench.run("uvmprof report trace -o report.md");
    let source = fs::read_to_string(bench.path("report.md")).unwrap();
    // The text of each heading, paragraph, item and cell.
    let mut texts = vec![String::new()];
    for event in Parser::new_ext(
        &source,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH,
    ) {
        match event {
            Markdown::Text(text) | Markdown::Code(text) => {
                texts.last_mut().unwrap().push_str(&text)
            }
            Markdown::Html(_)
            | Markdown::InlineHtml(_)
            | Markdown::Start(Tag::Link { .. } | Tag::Emphasis | Tag::Strikethrough) => {
                panic!("{event:?} in {source}")
            }
            _ => texts.push(String::new()),
        }
    }
    assert_eq!(texts[1], names[0]);
    for name in names {
        let advice = format!("{name} (id ");
        assert!(
            texts.iter().any(|it| it == name),
            "no cell {name} in {source}"
        );
        assert!(
            texts.iter().any(|it| it.starts_with(&advice)),
            "no {advice} in {source}"
        );
    }
}

#[test]
fn a_job_says_whose_each_thing_is() {
    let bench = bench();
    for rank in [0, 1] {
        fs::write(
            bench.path(&format!("r{rank}")),
            crate::browsing::rank(rank).to_bytes(),
        )
        .unwrap();
    }
    let run = |words: &str| bench.run(&format!("uvmprof {words}")).stdout;
    let json = |traces| -> Value {
        serde_json::from_str(&run(&format!("report {traces} --format json"))).unwrap()
    };
    let (job, alone) = (json("r1 r0"), json("r1"));
    let facts = ["trace", "rank", "host", "gpus", "ordinals"].map(|key| &job["processes"][1][key]);
    assert_eq!(json!(facts), json!(["r1", 1, "node1", [2, 3], [0, 1]]));
    assert_eq!(
        json!(["process", "rank"].map(|key| &job["allocations"][1][key])),
        json!([1, 1])
    );

    // The ranks share nothing, so the advice for one alone is that for both.
    let code = |report: &Value| {
        let all = report["advice"].as_array().unwrap().iter();

        Vec::from_iter(all.map(|it| json!([it["where"], it["cuda12"], it["cuda13"]])))
    };
    assert_eq!(code(&job), code(&alone));
    let saved = |report: &Value| report["advice"][0]["saving"]["bytes"].as_u64().unwrap();
    assert_eq!(saved(&job), 2 * saved(&alone));
    assert_mentions(
        &json!(code(&job)).to_string(),
        &["cudaGetDeviceCount(&gpus)", "PreferredLocation, gpu)"],
    );

    let missing = "rank 2 of the job's 3 is missing";
    for format in ["text", "markdown"] {
        let report = run(&format!("report r0 r1 --all --format {format}"));
        assert_mentions(
            &report,
            &[
                "2 processes on 2 hosts",
                missing,
                "node1",
                "2 relax of rank 1",
                "relax of ranks 0-1 (2 allocations",
            ],
        );
    }
    assert_mentions(
        &run("report r1"),
        &["only rank 1; ranks 0, 2 of the job's 3 are missing"],
    );
    assert_mentions(
        &run("export r0 r1 --figure map-gpu"),
        &["relax #2 of rank 1"],
    );
    run("export r0 r1 -o job.pftrace");
    let tracks =
        String::from_utf8_lossy(&fs::read(bench.path("job.pftrace")).unwrap()).into_owned();
    assert_mentions(
        &tracks,
        &[
            "(2 processes,",
            "rank 1, thread",
            "rank 1, gpu3: stream 1",
            missing,
        ],
    );
}

#[test]
fn a_truncated_or_foreign_trace_is_named_with_the_fix() {
    let bench = bench();
    let mut builder = Builder::new(1);
    builder.launch(GpuId(0), "k", &[1], &[]);
    let whole = builder.to_bytes();
    let report = |bytes: &[u8]| {
        fs::write(bench.path("file"), bytes).unwrap();
        bench.attempt("uvmprof report --all file")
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
        bench.attempt("uvmprof report --all absent"),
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
        bench.attempt("uvmprof report --all trace --page-size 8KiB"),
        2,
        &["4KiB, 64KiB and 2MiB"],
    );
    assert_fails(
        bench.attempt("uvmprof report --all trace --epochs 5-2"),
        2,
        &["ends before it starts"],
    );
    assert_fails(
        bench.attempt("uvmprof report --all trace --kernel k"),
        1,
        &["no kernel is called"],
    );
    assert_eq!(fs::read(bench.path("trace")).unwrap(), bytes);
    assert_eq!(bench.run("uvmprof report --all trace -o text").stdout, "");
    assert_eq!(
        fs::read_to_string(bench.path("text")).unwrap(),
        bench.run("uvmprof report --all trace").stdout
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
    assert_eq!(cells, ["'=1+1", "a,\"b\"\\nc", "\\u{1b}[2J表"]);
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
    let text = bench.run("uvmprof report --all trace").stdout;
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
