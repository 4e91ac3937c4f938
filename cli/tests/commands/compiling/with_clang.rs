//! `uvmprof-cc clang++` stands in for clang.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::builds::Project;
use super::clang;
use crate::*;

/// Needs no header, so it compiles at once with [`bare`].
const KERNEL: &str = "__attribute__((global)) void k(int *p)";

fn project() -> (Project, String, String) {
    let project = Project::new(bench());
    let toolkit = &project.0.toolkit;
    let (compiler, libraries) = (clang::compiler(toolkit), clang::libraries(toolkit));
    (project, compiler, libraries)
}

fn bare(compiler: &str) -> String {
    format!("{compiler} -nocudainc --cuda-device-only")
}

#[test]
fn messages_and_statuses_are_clangs_own() {
    let (project, compiler, _) = project();
    for (name, body) in [
        ("error.cu", "undeclared = 1;"),
        ("warning.cu", "int unused; *p = 1;"),
        ("assembly.cu", r#"asm("add.nonsense;");"#),
        (
            "back_end.cu",
            r#"[[gnu::warning("late")]] __attribute__((device)) void f(); f();"#,
        ),
    ] {
        fs::write(project.path(name), format!("{KERNEL} {{ {body} }}")).unwrap();
    }
    let bare = bare(&compiler);
    for line in [
        format!("{bare} -c error.cu"),
        format!("{bare} -c -Wall -pie warning.cu"),
        format!("{bare} -c assembly.cu"),
        format!("{bare} -S back_end.cu"),
        format!("{bare} -M warning.cu"),
        format!("{compiler} main.cpp"),
        format!("{compiler} absent.cu"),
        format!("{compiler} --no-such-flag"),
        format!("{compiler} --version"),
    ] {
        let [theirs, ours] = ["", "uvmprof-cc"].map(|wrapper| {
            let finished = project.attempt(&format!("TMPDIR=. {wrapper} {line}"));
            // When ptxas fails, clang goes on to ask for a bug report.
            let before_plea = finished.stderr.split("clang version").next().unwrap();
            // Some lines of the linker and ptxas name temporary files.
            let lines = before_plea
                .lines()
                .filter(|it| !it.contains("main") && !it.contains(".s, line"));
            (
                finished.status,
                finished.stdout,
                lines.collect::<Vec<_>>().join("\n"),
            )
        });
        assert!(!theirs.1.is_empty() || !theirs.2.is_empty(), "{line}");
        assert_eq!(ours, theirs, "{line}");
    }
}

#[test]
fn a_build_in_steps_for_several_gpus_records_by_itself_and_leaves_nothing_behind() {
    let (project, compiler, libraries) = project();
    fs::create_dir(project.path("temporary files")).unwrap();
    fs::write(
        project.path("options"),
        "--cuda-gpu-arch=sm_60 -MD -o 'a b.o'",
    )
    .unwrap();
    let compiled = project.run(&format!(
        "TMPDIR='temporary files' uvmprof-cc {compiler} -O3 @options --no-cuda-include-ptx=all -c touch.cu"
    ));
    assert_eq!(compiled.stderr, "");
    assert_eq!(
        fs::read_dir(project.path("temporary files"))
            .unwrap()
            .count(),
        0
    );
    let dependencies = fs::read_to_string(project.path("a b.d")).unwrap();
    assert_mentions(&dependencies, &["a\\ b.o: touch.cu", "mark.cu"]);

    project.run(&format!(
        "uvmprof-cc {compiler} 'a b.o' main.cpp {libraries} -o app"
    ));
    project.assert_records("./app");
    let allocations = project.run("uvmprof export trace --table allocations --format csv");
    assert_mentions(&allocations.stdout, &["touch.cu:14"]);

    let mut alone = project.0.command("'my project/app'");
    let alone = uvmprof_check::on_virtual_gpus(&mut alone, 2).unwrap();
    assert!(
        alone
            .env("UVMPROF_OUTPUT", "alone")
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(project.0.trace("alone").collections.len(), 2);
}

#[test]
fn relocatable_code_records_once_nvcc_has_linked_it() {
    let (project, compiler, _) = project();
    project.run(&format!(
        "uvmprof-cc {compiler} -O2 -fgpu-rdc -DSEPARATE -c touch.cu mark.cu"
    ));
    project.assert_builds("uvmprof-cc -arch=sm_80 touch.o mark.o main.cpp");
}

#[test]
fn cmake_launches_clang_through_it() {
    let (project, ..) = project();
    let options = format!(
        "-DCMAKE_CUDA_COMPILER_LAUNCHER=uvmprof-cc '-DCMAKE_CUDA_COMPILER={}/bin/clang++-19' \
         '-DCUDAToolkit_ROOT={}' \"-DCMAKE_CUDA_FLAGS={}\"",
        clang::llvm().display(),
        project.0.toolkit.display(),
        clang::options(&project.0.toolkit),
    );
    project.build_with_cmake(&options, "whole");
    project.assert_records("build/whole");
}

/// The stand-in for another version is this clang, with the number changed in what it prints.
#[test]
fn another_version_of_clang_gets_its_probes_in_the_ptx() {
    let (project, compiler, _) = project();
    let script = format!(
        "#!/bin/sh\n{} \"$@\" 2>&1 | sed 's/clang version 19/clang version 21/' >&2",
        bare(&compiler)
    );
    fs::write(project.path("clang++-21"), script).unwrap();
    fs::set_permissions(
        project.path("clang++-21"),
        fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    fs::write(project.path("k.cu"), format!("{KERNEL} {{ *p = 1; }}")).unwrap();
    let ptx_from = |compiler: &str| project.run(&format!("uvmprof-cc {compiler} -O2 -S k.cu -o -"));
    for (compiler, by_pass) in [("./clang++-21", false), (&bare(&compiler), true)] {
        let ptx = ptx_from(compiler).stdout;
        assert_eq!(ptx.matches("$uvmprof_done:").count(), 1, "{ptx}");
        assert_eq!(ptx.contains("// begin inline asm"), by_pass);
        assert_mentions(&ptx, &[".maxnreg 32"]);
    }
    let ir = project.run("uvmprof-cc ./clang++-21 -S -emit-llvm k.cu");
    assert_mentions(&ir.stderr, &["k.cu gets no probes", "clang 19"]);
}

#[test]
fn code_that_goes_through_clang_in_stages_is_probed_once() {
    let (project, compiler, _) = project();
    let bare = format!("uvmprof-cc {} -O2", bare(&compiler));
    fs::write(project.path("k.cu"), format!("{KERNEL} {{ *p = 1; }}")).unwrap();
    project.run(&format!("{bare} -c -save-temps k.cu"));
    project.run(&format!("{bare} -S -emit-llvm k.cu -o k.ll"));
    project.run(&format!(
        "{bare} --target=nvptx64-nvidia-cuda -march=sm_80 -S k.ll -o k.ptx"
    ));
    for name in ["k-cuda-nvptx64-nvidia-cuda-sm_80.s", "k.ll", "k.ptx"] {
        let code = fs::read_to_string(project.path(name)).unwrap();
        assert_eq!(code.matches("uvmprof_done:").count(), 1, "{code}");
        assert_eq!(code.contains(".maxnreg 32"), name != "k.ll", "{code}");
    }
}
