//! The model of the driver, on recorded programs.

mod cpu;
mod packed;
mod simulating;

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;
use uvmprof_check::testdata;
use uvmprof_trace::{Builder, Event, EventKind, GpuId, Memory};

use crate::*;

fn json(bench: &Bench, command: &str) -> Value {
    serde_json::from_str(
        &bench
            .run(&format!("uvmprof {command} --format json"))
            .stdout,
    )
    .unwrap()
}

/// A line for each source, destination and cause, with its rows and bytes.
fn migrations(bench: &Bench, arguments: &str) -> Vec<String> {
    let gpu = "--virtual-gpus 1 --virtual-property totalGlobalMem=67108864";
    bench.run(&format!(
        "uvmprof run --force {gpu} -o trace -- ./app {arguments}"
    ));
    let mut sums = BTreeMap::<_, (u64, u64)>::new();
    for row in json(bench, "export trace --table migrations")
        .as_array()
        .unwrap()
    {
        assert_eq!(row["source"], "modelled");
        let route = ["from", "to", "cause"].map(|column| row[column].as_str().unwrap());
        let (rows, bytes) = sums.entry(route.join(" ")).or_default();
        (*rows, *bytes) = (*rows + 1, *bytes + row["bytes"].as_u64().unwrap());
    }
    sums.iter()
        .map(|(route, (rows, bytes))| format!("{route} {rows} {bytes}"))
        .collect()
}

#[test]
fn known_patterns_give_their_migrations() {
    let benches = ["", "--uvmprof-host"].map(|option| {
        let bench = bench();
        bench.run(&format!(
            "uvmprof-cc {option} -arch=sm_80 @/model/placement.cu -o app"
        ));
        (bench, option)
    });
    #[rustfmt::skip]
    let cases: [(&str, &[&str]); 7] = [
        // What Nsight Systems measured for this pattern on an RTX 4060.
        ("sweep 4", &[
            "cpu gpu0 driver-prefetch 24 8290304", "cpu gpu0 fault 24 98304",
            "gpu0 cpu driver-prefetch 12 4145152", "gpu0 cpu fault 12 49152",
        ]),
        ("sweep 14", &[
            "cpu gpu0 driver-prefetch 84 29016064", "cpu gpu0 fault 84 344064",
            "gpu0 cpu driver-prefetch 42 14508032", "gpu0 cpu fault 42 172032",
        ]),
        ("overflow", &[
            "cpu gpu0 driver-prefetch 1 61440", "cpu gpu0 fault 1 4096",
            "cpu gpu0 user-prefetch 1 2097152", "gpu0 cpu eviction 1 2097152",
        ]),
        ("gg", &[]),
        ("cc", &[]),
        // The prefetcher brings an allocation's padding too.
        ("gc", &["gpu0 cpu driver-prefetch 1 61440", "gpu0 cpu fault 1 4096"]),
        ("cg", &["cpu gpu0 driver-prefetch 1 61440", "cpu gpu0 fault 1 4096"]),
    ];
    for (arguments, expected) in cases {
        for (bench, option) in &benches {
            assert_eq!(
                migrations(bench, arguments),
                expected,
                "{arguments} {option}"
            );
        }
    }
}

/// Adds to the source's lines as a user would, going only by what the report says.
fn paste(lines: &mut [String], advice: &Value, toolkit: &str) {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let calls: Vec<_> = advice[toolkit]
        .as_array()
        .unwrap()
        .iter()
        .map(text)
        .collect();
    let (calls, place) = (calls.join("\n"), text(&advice["where"]));
    let (side, calls, line) = match place.split(' ').collect::<Vec<_>>()[..] {
        [side, "the", "allocation"] => {
            let number: usize = text(&advice["site"])
                .rsplit(':')
                .next()
                .unwrap()
                .parse()
                .unwrap();
            (side, calls, &mut lines[number - 1])
        }
        [side, first, second, "of", kernel] => {
            let launch = lines
                .iter_mut()
                .find(|line| line.contains(&format!("{kernel}<<<")));
            let calls = match first {
                "each" => calls,
                _ => format!("{{ static int launch; if (++launch == {second}) {{ {calls} }} }}"),
            };
            (side, calls, launch.unwrap())
        }
        _ => panic!("no such place: {place}"),
    };
    *line = match side {
        "before" => format!("{calls}\n{line}"),
        _ => format!("{line}\n{calls}"),
    };
}

#[test]
fn pasting_the_advice_gives_the_predicted_traffic() {
    let source = fs::read_to_string(testdata("model/unadvised.cu")).unwrap();
    let build = |bench: &Bench, source: &str| {
        fs::write(bench.path("app.cu"), source).unwrap();
        bench.run("uvmprof-cc -arch=sm_80 -I @/programs app.cu -o app");
    };
    let report = |bench: &Bench, program| {
        bench.record(&format!("./app {program}"), 2);
        json(bench, "report trace")
    };
    let original = bench();
    build(&original, &source);
    let programs = [
        ("lookup", &["read-mostly", "prefetch"][..]),
        ("halo", &["prefer-gpu", "prefetch", "prefetch-back"]),
        ("batches", &["prefetch", "prefetch-back"]),
    ];
    let advised = programs.map(|(program, remedies)| {
        let advice = report(&original, program)["advice"]
            .as_array()
            .unwrap()
            .clone();
        assert_eq!(
            Vec::from_iter(advice.iter().map(|it| it["remedy"].clone())),
            remedies,
            "{program}"
        );
        let text = original.run("uvmprof report --all trace").stdout;
        for call in advice
            .iter()
            .flat_map(|it| it["cuda12"].as_array().unwrap())
        {
            assert!(
                text.contains(call.as_str().unwrap()),
                "no {call} in:\n{text}"
            );
        }
        let section = &text[text.find("What if").unwrap()..];
        assert!(
            section.lines().all(|line| line.chars().count() <= 100),
            "{section}"
        );
        (program, advice)
    });

    for bench in benches() {
        let is_13 = bench.run("nvcc --version").stdout.contains("release 13");
        let mut lines: Vec<_> = source.lines().map(String::from).collect();
        for advice in advised.iter().flat_map(|(_, advice)| advice) {
            paste(&mut lines, advice, if is_13 { "cuda13" } else { "cuda12" });
        }
        build(&bench, &lines.join("\n"));
        for (program, advice) in &advised {
            let (report, predicted) = (report(&bench, program), &advice.last().unwrap()["after"]);
            assert_ne!(*predicted, advice[0]["before"]);
            for figure in ["faults", "migrated_bytes", "remote_bytes"] {
                assert_eq!(
                    report["memory"]["policies"][0][figure], predicted[figure],
                    "{program}: {figure}"
                );
            }
        }
    }
}

#[test]
fn the_advice_uses_the_variable_of_an_allocation_that_was_named() {
    let (bench, mut builder, address) = (bench(), Builder::new(2), 0x7f00_0000_0000);
    (builder.events).push(Event::Recording(EventKind::HostAccesses, Ok(())));
    builder.allocate("table", Memory::Managed, address, 1 << 20);
    for name in ["first", "x); system(\"rm\""] {
        (builder.events).push(Event::AllocationName(address, builder.now(), name.into()));
    }
    let pages = Vec::from_iter((0..256).map(|page| (address >> 12) + page));
    for launch in 0..12 {
        builder.launch(GpuId(launch % 2), "look_up", &pages, &[]);
    }
    fs::write(bench.path("trace"), builder.to_bytes()).unwrap();
    let report = json(&bench, "report trace");
    assert_eq!(report["allocations"][0]["name"], "x); system(\"rm\"");
    let code = report["advice"][0]["cuda12"].to_string();
    assert!(
        code.contains("(table, ") && !code.contains("system"),
        "{code}"
    );
}
