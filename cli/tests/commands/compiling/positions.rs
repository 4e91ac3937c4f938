//! The wrapper among scripts and launchers, with each form of input and output, and what it links
//! away from the place where it was built.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};

use uvmprof_check::{on_virtual_gpus, run};

use super::builds::Project;
use crate::*;

const PTX: &str = ".version 7.8\r\n.target sm_80\r\n.address_size 64\r\n\
    .visible .entry k(.param .u64 p) { .reg .b64 a; ld.param.u64 a, [p]; st.u32 [a], 1; }\r\n";

fn has_probes(code: &[u8]) -> bool {
    String::from_utf8_lossy(code)
        .contains(&*uvmprof_runtime_device::RECORDER_VARIABLE.to_string_lossy())
}

impl Project {
    fn write_script(&self, name: &str, lines: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // Another test's child could inherit our own open file, which would make the script busy.
        fs::write(self.path("draft"), format!("#!/bin/sh\n{lines}\n")).unwrap();
        fs::set_permissions(self.path("draft"), fs::Permissions::from_mode(0o755)).unwrap();
        self.run(&format!("cp draft '{name}'"));
    }
}

/// Most take PTX, which is quick to compile.
#[test]
fn it_works_before_and_behind_scripts_links_and_launchers() {
    let project = Project::new(bench());
    fs::write(project.path("k.ptx"), PTX).unwrap();
    fs::write(
        project.path("k.cu"),
        "__global__ void k(int *p) { *p = 1; }",
    )
    .unwrap();
    let count = "echo >> calls; [ $(wc -l < calls) -le 8 ] || exit 9";
    let nvcc = project.0.toolkit.join("bin/nvcc");
    // It knows only some options, and adds one.
    let choosy = format!(
        "for word; do case $word in --*) exit 9;; esac; done; exec '{}' -O2 \"$@\"",
        nvcc.display()
    );
    for (name, lines) in [
        ("direct/nvcc", format!("{count}; exec uvmprof-cc \"$@\"")),
        (
            "named/nvcc",
            format!("{count}; exec uvmprof-cc nvcc \"$@\""),
        ),
        ("indirect/nvcc", format!("{count}; exec ./other \"$@\"")),
        ("other", "exec uvmprof-cc --uvmprof-detail \"$@\"".into()),
        ("choosy", choosy),
        ("cache/ccache", "exit 9".into()),
        ("hiding", "unset NVCC_APPEND_FLAGS; exec nvcc \"$@\"".into()),
    ] {
        project.write_script(name, &lines);
    }
    fs::create_dir(project.path("link")).unwrap();
    symlink(
        project.0.command("uvmprof-cc").get_program(),
        project.path("link/nvcc"),
    )
    .unwrap();

    let build = |path: &str, compiler: &str, input: &str| {
        let folders = String::from_iter(path.split_whitespace().map(|it| format!("$PWD/{it}:")));
        let printed = project.run(&format!(
            "-u UVMPROF_NVCC sh -c 'rm -f calls k.cubin; PATH=\"{folders}$PATH\"; {compiler} -arch=sm_80 -cubin {input}'"
        ));
        (fs::read(project.path("k.cubin")).unwrap(), printed.stderr)
    };
    for (path, compiler, input) in [
        ("direct", "nvcc", "k.ptx"),
        ("named direct link", "nvcc", "k.ptx"),
        ("link indirect direct", "nvcc", "k.ptx"),
        ("indirect", "nvcc", "k.cu"),
        ("", "uvmprof-cc direct/nvcc", "k.ptx"),
        ("", "uvmprof-cc link/nvcc", "k.ptx"),
        ("", "UVMPROF_NVCC=named/nvcc uvmprof-cc", "k.ptx"),
        ("", "uvmprof-cc uvmprof-cc nvcc", "k.ptx"),
        ("cache", "uvmprof-cc env A=1 nice -n 1 ccache nvcc", "k.ptx"),
        ("", "uvmprof-cc ./choosy", "k.cu"),
    ] {
        let (cubin, printed) = build(path, compiler, input);
        assert!(
            has_probes(&cubin) && printed.is_empty(),
            "{path}: {compiler}: {printed}"
        );
    }
    // sccache runs the steps of a dry run itself, and takes the first value of a variable.
    let dry_run = project
        .run("uvmprof-cc --uvmprof-detail --dryrun -ptx k.cu")
        .stderr;
    assert_eq!(dry_run.matches("#$ CICC_PATH=").count(), 1);
    let steps = dry_run.lines().filter_map(|line| line.strip_prefix("#$ "));
    let steps = steps.map(|line| match line.split_once('=') {
        Some((name, value)) if !name.contains(' ') => format!(
            "export {name}={}\n",
            format_args!("'{}'", value.replace('\'', r"'\''"))
        ),
        _ => format!("{line}\n"),
    });
    project.write_script(
        "steps",
        &String::from_iter(steps).replace("k.ptx", "stepped.ptx"),
    );
    project.run("./steps");
    assert!(has_probes(&fs::read(project.path("stepped.ptx")).unwrap()));

    let (cubin, _) = build("", "uvmprof-cc ./other", "k.ptx");
    assert!(String::from_utf8_lossy(&cubin).contains("_count_span"));
    project.assert_builds(
        "\"UVMPROF_HOME=it's a (home)\" uvmprof-cc ./choosy -arch=sm_80 touch.cu main.cpp",
    );
    let (_, printed) = build("", "uvmprof-cc ./hiding", "k.cu");
    assert_mentions(&printed, &["k.cu gets no probes", "hiding"]);
}

#[test]
fn each_form_of_input_and_output_gets_probes() {
    let bench = bench();
    let name = |extension: &str| {
        OsStr::from_bytes(&[b"caf\xe9.", extension.as_bytes()].concat()).to_owned()
    };
    let source = b"\xef\xbb\xbf__global__ void k(int *p) { *p = 1; } // caf\xe9\r\n";
    let files = [
        ("cu", &source[..]),
        ("ptx", &[PTX.as_bytes(), b"// caf\xe9"].concat()),
        ("options", b"-dlto -lineinfo -src-in-ptx"),
    ];
    for (extension, contents) in files {
        fs::write(bench.path("").join(name(extension)), contents).unwrap();
    }
    let output_of = |line: &str, last: &[&str]| {
        let mut command = bench.command(&format!("uvmprof-cc -arch=sm_80 {line}"));
        command.stdin(fs::File::open(bench.path("").join(name("cu"))).unwrap());
        let output = command
            .args(last.iter().map(|it| name(it)))
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && !printed.contains("no probes"),
            "{line}: {printed}"
        );
        output.stdout
    };

    fs::write(bench.path("k.cu"), source).unwrap();
    let ptx = output_of("-ptx k.cu -o - -optf", &["options"]);
    assert!(has_probes(&ptx) && ptx.windows(7).any(|bytes| bytes == b"// caf\xe9"));
    assert!(has_probes(&output_of("-ptx -o /dev/stdout -x cu -", &[])));
    assert_eq!(output_of("-ptx -o /dev/null", &["cu"]), b"");
    for (option, extension) in [
        ("-cubin", "cubin"),
        ("-fatbin", "fatbin"),
        ("-dc -Xfatbin=-compress=false", "o"),
    ] {
        output_of(option, &["ptx"]);
        assert!(has_probes(
            &fs::read(bench.path("").join(name(extension))).unwrap()
        ));
    }
    assert_eq!(
        fs::read(bench.path("").join(name("ptx"))).unwrap(),
        files[1].1
    );

    let [plain, ours] = ["nvcc", "uvmprof-cc"].map(|compiler| {
        let printed = bench
            .run(&format!("{compiler} -arch=sm_80 -optix-ir k.cu"))
            .stderr;
        (fs::read(bench.path("k.optixir")).unwrap(), printed)
    });
    assert_eq!(ours.0, plain.0);
    assert_mentions(&ours.1, &["k.cu gets no probes", "OptiX"]);
}

#[test]
fn what_it_links_starts_without_our_cache_and_the_toolkit() {
    let project = Project::new(bench());
    let main = r#"#include <cstdio>
        extern char **environ;
        int main(int, char **words) { std::puts(words[1]); for (char **it = environ; *it; it++) std::puts(*it); }"#;
    fs::write(project.path("print.cpp"), main).unwrap();
    let compiler = "UVMPROF_HOME=home uvmprof-cc -arch=sm_80";
    project.run(&format!("{compiler} -Xcompiler -fPIC -c touch.cu main.cpp"));
    project.run(&format!("{compiler} touch.o main.o -o app"));
    project.run(&format!("{compiler} touch.o -shared -o libtouch.so"));
    project.run(&format!("{compiler} touch.o print.cpp -o print"));
    project.run("g++ load.cpp -ldl -o load");

    // It starts a second time to load our library, and no trace of that is left.
    for variables in ["A=1", "LD_PRELOAD=libm.so.6"] {
        let printed = project.run(&format!("-i {variables} ./print word"));
        let lines = printed.stdout.lines().filter(|it| !it.starts_with("NVTX_"));
        assert_eq!(Vec::from_iter(lines), ["word", variables]);
        assert_eq!(printed.stderr, "");
    }

    fs::remove_dir_all(project.path("home")).unwrap();
    for file in ["app", "libtouch.so"] {
        let needed = project.run(&format!("ldd ./{file}")).stdout;
        assert!(
            needed.contains("libc.so") && !needed.contains("uvmprof") && !needed.contains("cudart"),
            "{needed}"
        );
    }
    let mut alone = project.0.command("'my project/app'");
    let alone = run(on_virtual_gpus(&mut alone, 2).unwrap())
        .unwrap()
        .success()
        .unwrap();
    assert_eq!(alone.stderr.lines().count(), 1, "{}", alone.stderr);
    assert_mentions(
        &alone.stderr,
        &["not recording", "libuvmprof.so is not there"],
    );
    project.assert_records("./app");
    project.assert_records("./load ./libtouch.so");
}
