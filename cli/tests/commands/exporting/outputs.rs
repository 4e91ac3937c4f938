//! What every command does with `-o`.

use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;

use super::*;

const WRITERS: [&str; 6] = [
    "report t --format html",
    "report t",
    "compare t t",
    "export t --table allocations",
    "export t --figure matrix",
    "export t --format perfetto",
];

/// With the traces `t` and `u`.
fn bench_with_traces() -> Bench {
    let (bench, mut builder) = (bench(), Builder::new(1));
    builder.allocate("a", Memory::Managed, 4096, 4096);
    builder.launch(GpuId(0), "k", &[1], &[1]);
    for (pid, name) in (1..).zip(["t", "u"]) {
        builder.process().pid = pid;
        fs::write(bench.path(name), builder.to_bytes()).unwrap();
    }
    bench
}

fn listing(bench: &Bench) -> String {
    bench.run("/usr/bin/find . -mindepth 1").stdout
}

fn text(bench: &Bench, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(bench.path(name)).unwrap()).into_owned()
}

#[test]
fn a_write_that_fails_or_is_killed_leaves_the_old_file_and_nothing_else() {
    let bench = bench_with_traces();
    fs::write(bench.path("old"), "precious").unwrap();
    fs::create_dir(bench.path("empty")).unwrap();
    let before = listing(&bench);
    let files = WRITERS
        .iter()
        .flat_map(|it| ["old", "new"].map(|name| format!("{it} -o {name}")));
    let folders =
        ["empty", "new/deeper/"].map(|name| format!("export t u --table launches -o {name}"));
    for line in files.chain(folders) {
        // The limit is met in mid-write: as an error, or as a signal that nothing handles.
        for (signal, status) in [("ignore", Some(1)), ("default", None)] {
            let limited = format!("env --{signal}-signal=XFSZ prlimit --fsize=20 --core=0");
            let mut command = bench.command(&format!("/usr/bin/{limited} '{UVMPROF}' {line}"));
            let ended = command.output().unwrap().status;
            assert_eq!(ended.code(), status, "{line}");
            assert!(status.is_some() || ended.signal() == Some(libc::SIGXFSZ));
            assert_eq!(text(&bench, "old"), "precious", "{line}");
            assert_eq!(listing(&bench), before, "{line}");
        }
    }
}

#[test]
fn an_interrupted_import_leaves_nothing_of_what_nsys_wrote() {
    let bench = bench_with_traces();
    fs::write(bench.path("r.nsys-rep"), "report").unwrap();
    let script =
        "#!/bin/sh\necho half >\"$5\"; kill $PPID; while kill -0 $PPID; do /bin/sleep 0.01; done";
    fs::write(bench.path("script"), script).unwrap();
    bench.run("/usr/bin/install script nsys");
    let before = (listing(&bench), text(&bench, "t"));
    let mut import = bench.command("uvmprof import r.nsys-rep --force -o t");
    let ended = import.env("PATH", bench.path("")).status().unwrap();
    assert_eq!(ended.signal(), Some(libc::SIGTERM));
    assert_eq!((listing(&bench), text(&bench, "t")), before);
}

#[test]
fn links_permissions_and_streams_survive() {
    let bench = bench_with_traces();
    let report = bench.run("uvmprof report t").stdout;
    let write = |name: &str| bench.run(&format!("uvmprof report t -o {name}")).stdout;
    fs::create_dir(bench.path("sub")).unwrap();
    symlink("file", bench.path("sub/link")).unwrap();
    symlink("sub/link", bench.path("link")).unwrap();
    write("link");
    assert_eq!(text(&bench, "sub/file"), report);

    let file = bench.path("sub/file");
    for is_shared in [false, true] {
        fs::write(&file, report.repeat(2)).unwrap();
        fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
        if is_shared {
            fs::hard_link(&file, bench.path("hard")).unwrap();
        }
        write("link");
        assert_eq!(text(&bench, "sub/file"), report);
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o640);
    }
    assert_eq!(text(&bench, "hard"), report);
    assert!(bench.path("link").is_symlink() && bench.path("sub/link").is_symlink());

    assert_eq!(write("/dev/stdout"), report);
    assert_eq!(write("/dev/null"), "");
    let script = "mkfifo fifo; echo first >log; \"$0\" report t -o /dev/stdout >>log; \
                  \"$0\" report t -o fifo & cat fifo; wait; test -p fifo";
    assert_eq!(
        bench
            .run(&format!("/bin/sh -c '{script}' '{UVMPROF}'"))
            .stdout,
        report
    );
    assert_eq!(text(&bench, "log"), format!("first\n{report}"));
    assert_fails(
        bench.attempt("uvmprof report t -o /dev/full"),
        1,
        &["No space"],
    );
}

#[test]
fn the_extension_is_followed_or_refused() {
    let bench = bench_with_traces();
    for (command, extension, format) in [
        ("report t", "html", "html"),
        ("report t", "HTM", "html"),
        ("report t", "Json", "json"),
        ("report t", "txt", "text"),
        ("report t", "out", "text"),
        ("compare t u", "html", "html"),
        ("compare t u", "csv", "csv"),
        ("compare t u", "MD", "markdown"),
        ("compare t u", "tex", "latex"),
        ("export t --table launches", "txt", "csv"),
        ("export t --table launches", "JSON", "json"),
        ("export t --figure matrix", "1", "svg"),
    ] {
        let expected = bench
            .run(&format!("uvmprof {command} --format {format}"))
            .stdout;
        for option in ["", &format!("--format {format}")] {
            bench.run(&format!("uvmprof {command} {option} -o x.{extension}"));
            assert!(
                text(&bench, &format!("x.{extension}")) == expected,
                "{command} {extension}"
            );
        }
    }
    let before = listing(&bench);
    for (line, why) in [
        ("report t -o y.pdf", "use .txt, .json, .html"),
        ("report t -o y.csv", "use .txt, .json, .html"),
        ("report t -o y.html.gz", "ends in .gz"),
        ("report t -o y.uvmprof", "ends in .uvmprof"),
        (
            "report t --format json -o y.HTML",
            "--format is json, but -o ends in .HTML",
        ),
        ("report t --format html -o y.txt", "--format is html"),
        ("compare t u -o y.png", "ends in .png"),
        ("export t --figure matrix -o y.JPG", "use .svg, .png, .pdf"),
        ("export t --figure matrix -o y.txt", "use .svg, .png"),
        (
            "export t --figure matrix --format svg -o y.png",
            "--format is svg",
        ),
        ("export t --table launches -o y.xlsx", "use .csv, .json"),
        ("export t u --table launches -o y.csv/", "use .parquet"),
        ("export t --format perfetto -o y.json", "use .pftrace"),
        ("import export.sqlite -o y.json", "use .uvmprof"),
        ("run --virtual-gpus 1 -o y.html true", "use .uvmprof"),
    ] {
        let status = if line.starts_with("run") { 125 } else { 1 };
        assert_fails(bench.attempt(&format!("uvmprof {line}")), status, &[why]);
    }
    assert_eq!(listing(&bench), before);
}

#[test]
fn force_keeps_the_old_trace_until_there_is_a_new_one() {
    let bench = bench_with_traces();
    fs::write(bench.path("script"), "#!/no/such/interpreter").unwrap();
    bench.run("/usr/bin/install script broken");
    let (before, old) = (listing(&bench), text(&bench, "t"));
    let run = "uvmprof run --force --virtual-gpus 1 -o";
    for program in [
        "./absent",
        "./script",
        "./broken",
        "false",
        "sh -c 'kill -9 $PPID'",
    ] {
        let finished = bench.attempt(&format!("{run} t -- {program}"));
        assert!(!finished.status.success() && !finished.stderr.contains("uvmprof: recorded"));
        assert_eq!(
            (listing(&bench), text(&bench, "t")),
            (before.clone(), old.clone())
        );
    }
    assert_mentions(
        &bench.run(&format!("{run} t true")).stderr,
        &["t is still that of an earlier run"],
    );

    symlink("t", bench.path("link")).unwrap();
    fs::set_permissions(bench.path("t"), PermissionsExt::from_mode(0o600)).unwrap();
    let records = format!("env _UVMPROF_DOCTOR_STEP=recording '{UVMPROF}' doctor");
    bench.run(&format!("{run} link -- {records}"));
    assert!(bench.path("link").is_symlink());
    assert_eq!(bench.trace("t").process.command[1], "doctor");
    assert_eq!(bench.path("t").metadata().unwrap().mode() & 0o777, 0o600);
}

#[test]
fn no_command_needs_tmpdir() {
    for folder in ["absent", "/proc", ""] {
        let mut bench = bench_with_traces();
        bench.environment.push(("TMPDIR", folder));
        let records = format!("env _UVMPROF_DOCTOR_STEP=recording '{UVMPROF}' doctor");
        let said = bench
            .run(&format!("uvmprof run --virtual-gpus 1 -- {records}"))
            .stderr;
        assert_mentions(&said, &["recorded 1 launch"]);
        for command in WRITERS {
            bench.run(&format!("uvmprof {command} -o out"));
        }
        let mut doctor = bench.command("uvmprof doctor --virtual-gpus 1");
        let said = uvmprof_check::run(doctor.env("UVMPROF_NVCC", "absent")).unwrap();
        assert_mentions(&said.stdout, &["ok recording"]);
    }
}
