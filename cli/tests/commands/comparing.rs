//! `uvmprof compare`, and the statistics that it rests on.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};
use uvmprof_check::testdata;
use uvmprof_trace::{Builder, Event, GpuId, Memory, Nanos, StreamId, Timing, Work};

use crate::*;

/// A run on real GPUs, in which the kernel takes `nanos` and then a little longer each time.
fn timed(kernel: &str, nanos: u64, launches: u64) -> Builder {
    let mut builder = Builder::new(2);
    if let Event::Process(process) = &mut builder.events[0] {
        process.virtual_gpus = false;
    }
    let (symbol, launch) = (builder.name(kernel), None);
    builder.events.extend((0..launches).map(|more| {
        Event::Timing(Timing {
            gpu: GpuId(0),
            stream: StreamId(1),
            start: Nanos(0),
            end: Nanos(nanos + more),
            work: Work::Kernel { symbol, launch },
            call: None,
        })
    }));
    builder
}

fn with_traces(traces: &[(&str, Builder)]) -> Bench {
    let bench = bench();
    for (name, builder) in traces {
        fs::write(bench.path(name), builder.to_bytes()).unwrap();
    }
    bench
}

fn json(bench: &Bench, command: &str) -> Value {
    serde_json::from_str(
        &bench
            .attempt(&format!("uvmprof {command} --format json"))
            .stdout,
    )
    .unwrap()
}

#[test]
fn statistics_are_the_same_in_the_table_and_both_reports() {
    let bench = with_traces(&[("run", timed("_Z5relaxPf", 1000, 4))]);
    let table = bench.run("uvmprof export run --table statistics").stdout;
    assert_eq!(
        Vec::from_iter(table.lines().take(2)),
        [
            "category,name,metric,share_percent,total,count,mean,median,min,max,stddev,source,virtual",
            "kernel,relax(float*),duration_ns,100.0,4006,4,1001.5,1001.5,1000,1003,1.3,measured,false",
        ]
    );
    assert_eq!(
        json(&bench, "report run")["statistics"],
        json(&bench, "export run --table statistics")
    );
    let text = bench.run("uvmprof report --all run").stdout;
    assert_mentions(
        &text,
        &["Kernel times (measured)", "relax 100.0% 4.01 µs 4 1.00 µs"],
    );
}

#[test]
fn the_threshold_has_a_status_of_its_own() {
    let mut cut = timed("k", 1000, 9).to_bytes();
    cut.pop();
    let bench = with_traces(&[
        ("fast", timed("k", 1000, 9)),
        ("slow", timed("k", 1100, 9)),
        ("rare", timed("k", 5000, 1)),
        ("virtual", Builder::new(2)),
    ]);
    fs::write(bench.path("cut"), cut).unwrap();
    for (arguments, status, phrase) in [
        ("fast slow", 0, ""),
        ("fast slow --threshold 10", 0, ""),
        ("slow fast --threshold 0", 0, ""),
        (
            "fast fast slow --threshold 9.5%",
            3,
            "slow #3: kernel (k), median time: 1.00 µs to 1.10 µs (+10.0%)",
        ),
        ("fast rare --threshold 5", 0, "too few samples"),
        (
            "fast virtual --threshold 5",
            1,
            "nothing to compare with the kernel times of fast",
        ),
        ("fast cut --threshold 5", 1, "is incomplete"),
        ("fast absent --threshold 5", 1, "cannot read absent"),
        (
            "fast virtual --kernel k",
            1,
            "in virtual: no kernel is called",
        ),
        ("fast slow -o slow", 1, "is not replaced"),
        ("fast slow --threshold -1", 2, "0 or more"),
        ("fast", 2, "TRACE"),
    ] {
        assert_fails(
            bench.attempt(&format!("uvmprof compare {arguments}")),
            status,
            &[phrase],
        );
    }

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut unread = bench.command("uvmprof compare fast slow --threshold 5");
    assert_eq!(
        unread
            .stdout(writer)
            .stderr(Stdio::null())
            .status()
            .unwrap()
            .code(),
        Some(3)
    );

    let report = json(&bench, "compare fast slow --threshold 5");
    assert_eq!(
        report["threshold"],
        json!({ "percent": 5.0, "exceeded": true, "doubts": [] })
    );
    let mut rows = report["differences"].as_array().unwrap().iter();
    assert_eq!(
        *rows.find(|row| row["over_threshold"] == true).unwrap(),
        json!({
            "run": "slow", "topic": "kernel", "name": "k", "figure": "duration_ns",
            "baseline": 1004.0, "value": 1104.0, "change_percent": 10_000.0 / 1004.0,
            // Of the ways to choose nine of eighteen.
            "verdict": "significant", "p_value": 2.0 / 48_620.0, "baseline_samples": 9, "samples": 9,
            "over_threshold": true, "source": "measured", "virtual": false,
        })
    );
}

#[test]
fn unlike_clocks_are_named_and_not_compared() {
    let mut simulated = Builder::new(2);
    simulated.launch(GpuId(0), "k", &[], &[]);
    let bench = with_traces(&[("real", timed("k", 1000, 1)), ("virtual", simulated)]);
    for format in ["text", "json", "html"] {
        let output = bench
            .run(&format!("uvmprof compare real virtual --format {format}"))
            .stdout;
        let phrases = [
            "times, because those of virtual are on a virtual GPU",
            "not seen alike",
        ];
        assert_mentions(&output, &phrases);
        assert!(
            !output.contains("median time") && !output.contains("duration_ns"),
            "{output}"
        );
    }
}

#[test]
fn names_stay_text_in_every_format() {
    let name = "=1+1 </script><b>\"_%&|\u{1b}[2J核";
    let run = |nanos, shared: &[u64]| {
        let mut builder = timed(name, nanos, 9);
        builder.allocate(name, Memory::Managed, 0x20_0000, 8192);
        for gpu in [0, 1, 0] {
            builder.launch(GpuId(gpu), name, &[], shared);
        }
        builder
    };
    let bench = with_traces(&[("a", run(1000, &[])), ("<b>\u{1b}", run(2000, &[0x200]))]);
    let output = |format| {
        bench
            .run(&format!("uvmprof compare a '<b>\u{1b}' --format {format}"))
            .stdout
    };
    for (format, escaped) in [
        ("text", "=1+1 </script><b>\"_%&|\\u{1b}[2J核"),
        (
            "html",
            "=1+1 &#60;/script&#62;&#60;b&#62;&#34;_%&#38;|\\u{1b}[2J核",
        ),
        ("markdown", "\\|"),
        ("latex", "\\_\\%\\&"),
    ] {
        let output = output(format);
        assert_mentions(&output, &[escaped]);
        assert!(!output.contains('\u{1b}'), "{output}");
    }
    let page = output("html");
    assert!(page.contains("<svg") && !page.contains("<b>"), "{page}");
    assert_mentions(&output("csv"), &["\"'=1+1 "]);
    let report: Value = serde_json::from_str(&output("json")).unwrap();
    assert!(
        report["differences"]
            .as_array()
            .unwrap()
            .iter()
            .any(|row| row["name"] == name)
    );
}

#[test]
fn the_summary_tells_what_hints_did() {
    // Each GPU keeps its half of the field, and maps the one page of the other's that it reads.
    const HINTS: &str = "fill(field);
        for (int gpu = 0; gpu < 2; gpu++) {
          CHECK(cudaSetDevice(gpu));
          CHECK(cudaDeviceEnablePeerAccess(1 - gpu, 0));
          CHECK(cudaMemAdvise(field + gpu * BYTES / 8, BYTES / 2, cudaMemAdviseSetPreferredLocation, gpu));
        }";
    let (bench, source) = (
        bench(),
        fs::read_to_string(testdata("model/unadvised.cu")).unwrap(),
    );
    let hinted = format!("\n\n{}", source.replace("fill(field);", HINTS));
    for (name, source) in [("plain", source), ("hinted", hinted)] {
        fs::write(bench.path(&format!("{name}.cu")), source).unwrap();
        bench.run(&format!(
            "uvmprof-cc --uvmprof-host -arch=sm_80 -I @/programs {name}.cu -o app"
        ));
        bench.run(&format!(
            "uvmprof run --virtual-gpus 2 -o {name}.uvmprof -- ./app halo"
        ));
    }
    let summary = |runs| json(&bench, &format!("compare {runs}"))["runs"][1]["summary"].clone();
    assert_eq!(
        summary("plain.uvmprof plain.uvmprof"),
        json!(["No change."])
    );
    let text = bench
        .run("uvmprof compare plain.uvmprof hinted.uvmprof --threshold 0")
        .stdout;
    // With hints, 4 MiB go to the GPUs and come back, and each of 16 launches reads a remote page.
    let phrases = [
        "hinted against plain - It adds hints: preferred location (2 calls) on field.",
        "Migrations (modelled) fell from 9.9 MiB to 8.0 MiB (-19.0%), most in field.",
        "Those between GPUs fell from 1.9 MiB to 0 B.",
        "No page ping-pongs any more",
        "remote accesses (modelled) rose from 0 B to 64.0 KiB",
        "GPU faults (modelled) fell from",
        "Sharing is as it was, with 2 pages shared",
        "Threshold of 0%: not exceeded",
    ];
    assert_mentions(&text, &phrases);
    assert!(!text.contains("Only "), "{text}");
    let undone = bench.attempt("uvmprof compare hinted.uvmprof plain.uvmprof --threshold 20");
    assert_mentions(&undone.stdout, &["It drops hints", "now ping-pong"]);
    assert_fails(undone, 3, &["migrated: 8.0 MiB to 9.9 MiB"]);
}

#[test]
fn an_added_or_moved_line_does_not_mix_allocations_up() {
    let run = |sizes: &[(&str, u64)]| {
        let mut builder = Builder::new(2);
        for (block, (name, pages)) in (1..).zip(sizes) {
            builder.allocate(name, Memory::Managed, block << 21, pages * 4096);
            for gpu in (0..4).filter(|_| *pages == 16) {
                builder.launch(GpuId(gpu % 2), "k", &[], &[block << 9]);
            }
        }
        builder
    };
    // Under their callers' names, and under the one name of a helper's variable.
    for [extra, hot, cold] in [["extra", "hot", "cold"], ["p"; 3]] {
        let before = run(&[(hot, 16), (cold, 64)]);
        let bench = with_traces(&[
            ("before", before),
            ("after", run(&[(extra, 1), (cold, 64), (hot, 16)])),
        ]);
        let all = json(&bench, "compare before after");
        let rows = all["differences"].as_array().unwrap().iter();
        for row in rows.filter(|it| it["topic"] == "allocation" && it["verdict"] != "same") {
            assert_eq!(row["verdict"], "added", "{row}");
            assert!(row["figure"] != "bytes" || row["value"] == 4096.0, "{row}");
        }
        assert_mentions(&all["differences"].to_string(), &["added"]);
    }
}
