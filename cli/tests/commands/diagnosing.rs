//! The first screen of a report: its findings, its size and its names.

use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;
use uvmprof_analysis::{Filter, View};
use uvmprof_report::{Contents, Report, Table, Topic};
use uvmprof_trace::{Builder, Event, EventKind, GpuId, Memory};

use crate::*;

fn report(bench: &Bench, arguments: &str) -> Value {
    let printed = bench.run(&format!("uvmprof report {arguments} --format json"));
    serde_json::from_str(&printed.stdout).unwrap()
}

#[track_caller]
fn assert_fits(text: &str) {
    let widest = text.lines().map(|it| it.width()).max();
    assert!(text.lines().count() <= 60 && widest <= Some(100), "{text}");
}

#[test]
fn each_cause_is_named_and_a_healthy_program_is_told_so() {
    let bench = bench();
    bench.run("uvmprof-cc --uvmprof-host --uvmprof-detail -arch=sm_80 @/model/causes.cu -o app");
    let record = |program: &str, options: &str| {
        bench.run(&format!(
            "uvmprof run -f --virtual-gpus 4 {options} -o trace -- ./app {program}"
        ));
    };
    for (cause, run, model, allocation) in [
        ("interleaved", "", "", "data (causes.cu:33)"),
        ("false-sharing", "--detail", "", "data (causes.cu:33)"),
        ("contended-atomics", "--detail", "", "data (causes.cu:33)"),
        (
            "packed-neighbours",
            "",
            "",
            "flag (causes.cu:35) and limit (causes.cu:36)",
        ),
        ("initialised-by-gpu", "", "", "data (causes.cu:33)"),
        ("initialised-by-cpu", "", "", "data (causes.cu:33)"),
        ("cpu-in-every-step", "", "", "data (causes.cu:33)"),
        ("read-by-all", "", "", "data (causes.cu:33)"),
        (
            "oversubscription",
            "",
            "--gpu-memory 12MiB",
            "data (causes.cu:33)",
        ),
        ("moved-unused", "", "", "data (causes.cu:33)"),
        ("handed-over", "", "", "data (causes.cu:33)"),
    ] {
        record(cause, run);
        let all = report(&bench, &format!("trace {model}"));
        let first = &all["findings"][0];
        assert_eq!(first["causes"], json!([cause]), "{first:#}");
        assert_eq!(all["healthy"], cause == "initialised-by-cpu", "{cause}");
        let text = bench.run(&format!("uvmprof report trace {model}")).stdout;
        let told = ["title", "explanation", "cost", "fix"].map(|it| first[it].as_str().unwrap());
        assert_mentions(told[0], &[allocation]);
        assert_mentions(&text, &told);
        assert_fits(&text);
        if matches!(cause, "interleaved" | "false-sharing" | "read-by-all") {
            let total = &all["memory"]["policies"][0]["migrated_bytes"];
            assert_eq!(first["migrated_bytes"], *total, "{cause}");
        }
    }

    record("healthy", "");
    assert_eq!(report(&bench, "trace")["findings"], json!([]));
    assert_mentions(
        &bench.run("uvmprof report trace").stdout,
        &["This program is healthy"],
    );
    record("contended-atomics", "");
    assert_eq!(
        report(&bench, "trace")["findings"][0]["cause"],
        "multi-writer"
    );
}

#[test]
fn what_was_not_seen_is_never_called_healthy() {
    let bench = bench();
    for (knows_cpu, has_gap, verdict) in [
        (true, false, json!(true)),
        (true, true, Value::Null),
        (false, false, Value::Null),
    ] {
        let mut builder = Builder::new(1);
        builder
            .events
            .extend(knows_cpu.then_some(Event::Recording(EventKind::HostAccesses, Ok(()))));
        builder
            .events
            .extend(has_gap.then(|| Event::Gap("a library's kernels".into())));
        builder.allocate("grid", Memory::Managed, 1 << 21, 4096);
        (0..4).for_each(|_| _ = builder.launch(GpuId(0), "k", &[], &[512]));
        fs::write(bench.path("trace"), builder.to_bytes()).unwrap();
        assert_eq!(report(&bench, "trace")["healthy"], verdict);
    }
}

#[test]
fn the_sections_together_are_the_whole_report() {
    let (bench, start) = (bench(), "uvmprof report @/traces/v1-every-event.uvmprof");
    let each = Topic::ALL.iter().map(|it| {
        bench
            .run(&format!("{start} --section {}", it.name()))
            .stdout
    });
    let each = Vec::from_iter(each);
    let all = bench.run(&format!("{start} --all")).stdout;
    for line in all.lines().skip_while(|it| !it.starts_with("Findings")) {
        assert!(each.iter().any(|it| it.contains(line)), "{line}");
    }
    assert!(each.iter().all(|it| 2 * it.len() < all.len()));
    assert_fails(
        bench.attempt(&format!("{start} --section matrices")),
        2,
        &["sharing", "flow"],
    );
}

#[test]
fn no_name_sends_escapes_to_a_terminal() {
    const NAME: &str = "a\u{1b}[31m\u{9b}2J\u{7}\u{7f}\rb";
    let (bench, mut builder) = (bench(), crate::browsing::bands(2, NAME));
    builder.process().command.push(NAME.into());
    builder.events.push(Event::Gap(NAME.into()));
    fs::write(bench.path(NAME), builder.to_bytes()).unwrap();
    let mut lines = Vec::from([
        "report".into(),
        "report --kernel absent".into(),
        "report --page 0x7f000000000".into(),
    ]);
    for (command, formats) in [
        ("report --all", "text markdown json html"),
        (
            "compare @/traces/v2.uvmprof",
            "text markdown json html csv latex",
        ),
        ("simulate", "csv json markdown latex"),
        ("export --figure map-gpu", "svg"),
    ] {
        lines.extend(
            formats
                .split(' ')
                .map(|it| format!("{command} --format {it}")),
        );
    }
    for table in Table::ALL {
        lines.extend(
            ["csv", "json"].map(|it| format!("export --table {} --format {it}", table.name())),
        );
    }
    for line in lines {
        let output = bench
            .command(&format!("uvmprof {line}"))
            .arg(NAME)
            .output()
            .unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(
            output.status.success(),
            !line.contains("absent"),
            "{line}: {said}"
        );
        assert_eq!(
            said.chars()
                .find(|it| it.is_control() && !"\n\t".contains(*it)),
            None,
            "{line}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 48, ..Default::default() })]

    #[test]
    fn the_summary_fits_one_screen_whatever_the_trace(
        gpus in prop_oneof![1..9_u32, 9..65_u32],
        names in prop::collection::vec("[a-z表\n ]{1,8}|[a-z]{150}|表{90}", 1..14),
        launches in prop::collection::vec((any::<u32>(), any::<usize>(), 0..64_u64, any::<bool>()), 0..150),
        has_gaps: bool,
    ) {
        let mut builder = Builder::new(gpus);
        builder.process().command.extend(names.iter().cloned());
        builder.events.push(Event::Recording(EventKind::HostAccesses, Ok(())));
        builder.events.extend(names.iter().filter(|_| has_gaps).cloned().map(Event::Gap));
        for (block, name) in (1..).zip(&names) {
            builder.allocate(name, Memory::Managed, block << 21, 1 << 21);
        }
        for (gpu, which, first, writes) in launches {
            let which = which % names.len();
            let pages = Vec::from_iter((first..128).step_by(which + 1).map(|it| 512 * (which as u64 + 1) + it));
            builder.launch(GpuId(gpu % gpus), &names[which], &pages, if writes { &pages } else { &[] });
        }
        let (trace, mut text) = (builder.build(), Vec::new());
        let view = View::new(&trace, Filter::default()).unwrap();
        Report::new(&view, &names[0]).write_text(&Contents::Summary, &mut text).unwrap();
        let text = String::from_utf8(text).unwrap();
        assert_fits(&text);
        assert_mentions(&text, &["Coverage", "Findings", "--all"]);
    }
}
