//! The builds that real projects have. Each makes the program of `testdata/builds`.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use uvmprof_check::{run, testdata};

use crate::*;

const PARTS: &str = "-DSEPARATE touch.cu mark.cu main.cpp";

/// Puts the project in a folder with a space in its name, in which these methods run commands.
pub struct Project(pub Bench);

impl Project {
    pub fn new(bench: Bench) -> Self {
        let project = Self(bench);
        fs::create_dir(project.path("")).unwrap();
        for file in fs::read_dir(testdata("builds")).unwrap().flatten() {
            fs::copy(file.path(), project.path("").join(file.file_name())).unwrap();
        }
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path("my project").join(name)
    }

    /// `line` may also start with `cmake`, `make` or `g++`.
    fn command(&self, line: &str) -> Command {
        let tools = env::var_os("UVMPROF_TEST_CMAKE").expect("run these with `cargo xtask test`");
        let first = [
            Path::new(&tools).join("bin"),
            Path::new(UVMPROF).with_file_name(""),
            self.0.toolkit.join("bin"),
        ];
        let others = env::var_os("PATH").unwrap();
        let search: OsString =
            env::join_paths(first.into_iter().chain(env::split_paths(&others))).unwrap();
        let mut command = self.0.command(&format!("/usr/bin/env {line}"));
        command.current_dir(self.path("")).env("PATH", search);
        command
    }

    pub fn attempt(&self, line: &str) -> Finished {
        run(&mut self.command(line)).unwrap()
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Finished {
        let finished = self.attempt(line);
        assert!(
            finished.status.success(),
            "{line}:\n{}{}",
            finished.stdout,
            finished.stderr
        );
        finished
    }

    #[track_caller]
    pub fn assert_records(&self, program: &str) {
        self.run(&format!(
            "uvmprof run --force --virtual-gpus 2 -o trace -- {program}"
        ));
        let report = self.run("uvmprof report trace --format json").stdout;
        let report: Value = serde_json::from_str(&report).unwrap();
        assert_eq!(report["sharing"]["matrix"], json!([[2, 1], [1, 2]]));
        assert_mentions(
            &self.run("uvmprof report --all trace").stdout,
            &["all fully probed"],
        );
    }

    /// Returns what the compiler printed.
    #[track_caller]
    pub fn assert_builds(&self, line: &str) -> String {
        let printed = self.run(&format!("{line} -o app")).stderr;
        self.assert_records("./app");
        fs::remove_file(self.path("app")).unwrap();
        printed
    }

    pub fn build_with_cmake(&self, options: &str, target: &str) {
        self.run(&format!(
            "cmake -B build -DCMAKE_CUDA_ARCHITECTURES=80 -DCMAKE_CUDA_RUNTIME_LIBRARY=Shared {options}"
        ));
        self.run(&format!("cmake --build build --target {target}"));
    }

    pub fn assert_makes(&self, is_launcher: bool) {
        let toolkit = self.toolkit();
        let nvcc = format!("uvmprof-cc \"{toolkit}/bin/nvcc\"");
        let nvcc = if is_launcher { &nvcc } else { "uvmprof-cc" };
        let make = format!("make 'NVCC={nvcc}' 'CUDA_LIB={toolkit}/lib'");
        self.run(&make);
        self.assert_records("./app");
        self.run(&format!("{make} --question"));
    }

    pub fn assert_cmake_builds(&self, is_launcher: bool) {
        let toolkit = self.toolkit();
        let options = if is_launcher {
            format!(
                "'-DCMAKE_CUDA_COMPILER={toolkit}/bin/nvcc' -DCMAKE_CUDA_COMPILER_LAUNCHER=uvmprof-cc"
            )
        } else {
            "-DCMAKE_CUDA_COMPILER=uvmprof-cc".into()
        };
        self.build_with_cmake(&options, "all");
        self.assert_records("build/whole");
        self.assert_records("build/separate");
    }

    fn toolkit(&self) -> std::path::Display<'_> {
        self.0.toolkit.display()
    }
}

fn projects() -> impl Iterator<Item = Project> {
    benches().map(Project::new)
}

#[test]
fn options_for_each_tool_reach_it() {
    for project in projects() {
        let host = env::var("NVCC_CCBIN").unwrap_or("g++".into());
        let compiled = project.run(&format!(
            "uvmprof-cc -gencode arch=compute_80,code=sm_80 -lineinfo -maxrregcount 24 -Xptxas -v \
             -ccbin '{host}' -Xcompiler -fopenmp --threads 2 -MD -MF 'a b.d' -c touch.cu -o 'a b.o'"
        ));
        let printed = compiled.stdout + &compiled.stderr;
        assert_mentions(
            &printed,
            &["Compiling entry function '_Z5touchPi' for 'sm_80'"],
        );
        assert!(
            printed.lines().all(|line| !line.starts_with("#$")),
            "{printed}"
        );
        assert_mentions(
            &fs::read_to_string(project.path("a b.d")).unwrap(),
            &["mark.cu"],
        );
        project.assert_builds("uvmprof-cc -arch=sm_80 -Xcompiler -fopenmp 'a b.o' main.cpp");
    }
}

/// CMake passes some options in files, and an options file may name another.
#[test]
fn link_time_optimisation_is_turned_off_wherever_it_is_asked_for() {
    let asked = [
        "-optf 'outer options'",
        "-gencode arch=compute_80,code=lto_80",
    ];
    for (project, asked) in projects().zip(asked) {
        fs::write(project.path("outer options"), "--options-file \"in ner\"\n").unwrap();
        fs::write(project.path("in ner"), "-arch=sm_80 \"-dlto\" -I\"a b\"").unwrap();
        for line in [
            format!("uvmprof-cc {asked} -rdc=true {PARTS}"),
            format!("NVCC_APPEND_FLAGS='-arch=sm_80 -dlto' uvmprof-cc -G {PARTS} -rdc=true"),
        ] {
            let printed = project.assert_builds(&line);
            assert_eq!(printed.lines().count(), 1, "{printed}");
            assert_mentions(&printed, &["link-time optimisation is turned off"]);
        }
    }
}

#[test]
fn a_library_records_when_dlopen_loads_it() {
    for project in projects() {
        project
            .run("uvmprof-cc -arch=compute_80 -shared -Xcompiler -fPIC touch.cu -o 'lib touch.so'");
        project.run("g++ load.cpp -ldl -o load");
        project.assert_records("./load './lib touch.so'");
    }
}

#[test]
fn make_builds_in_steps_and_links_with_the_host_compiler() {
    for (project, is_launcher) in projects().zip([false, true]) {
        project.assert_makes(is_launcher);

        // The virtual GPUs run the PTX, but real ones need these in what nvlink made.
        let linked = fs::read(project.path("device.o")).unwrap();
        let linked = String::from_utf8_lossy(&linked);
        let recorder = uvmprof_runtime_device::RECORDER_VARIABLE.to_string_lossy();
        for name in [
            &*recorder,
            &(uvmprof_runtime_device::Manifest::prefix() + "0"),
        ] {
            assert!(
                linked.contains(&format!("\0{name}\0")),
                "nvlink dropped {name}"
            );
        }
    }
}

#[test]
fn cmake_takes_it_as_the_compiler_and_as_the_launcher() {
    for (project, is_launcher) in projects().zip([true, false]) {
        project.assert_cmake_builds(is_launcher);
    }
}

/// Those have no `libcudart.so`, and their nvcc looks for libraries in a `lib64` that they lack.
#[test]
fn a_toolkit_laid_out_as_nvidias_python_packages_links() {
    let project = projects().last().unwrap();
    let (from, to) = (&project.0.toolkit, project.path("site packages"));
    let target = from.join("targets/x86_64-linux");
    for folder in ["bin", "lib"] {
        fs::create_dir_all(to.join(folder)).unwrap();
    }
    for name in [
        "nvvm",
        "bin/cudafe++",
        "bin/crt",
        "bin/fatbinary",
        "bin/nvlink",
        "bin/ptxas",
    ] {
        symlink(from.join(name), to.join(name)).unwrap();
    }
    for name in [
        "include",
        "lib/libcudart.so.13",
        "lib/libcudart_static.a",
        "lib/libcudadevrt.a",
    ] {
        symlink(target.join(name), to.join(name)).unwrap();
    }
    fs::copy(from.join("bin/nvcc"), to.join("bin/nvcc")).unwrap();
    let profile = r#"
TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
LD_LIBRARY_PATH += $(TOP)/lib:
PATH += $(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64"
"#;
    fs::write(to.join("bin/nvcc.profile"), profile).unwrap();
    let nvcc = format!("uvmprof-cc '{}/bin/nvcc'", to.display());
    project.run(&format!("{nvcc} -c touch.cu main.cpp"));
    for runtime in ["static", "shared"] {
        project.assert_builds(&format!("{nvcc} -cudart={runtime} touch.o main.o"));
    }
}

#[test]
fn allocations_have_their_callers_names_in_a_release_build() {
    let project = Project::new(bench());
    let source = testdata("names");
    let options = format!(
        "-S '{}' -DCMAKE_BUILD_TYPE=Release -DCMAKE_CUDA_COMPILER=uvmprof-cc",
        source.display()
    );
    project.build_with_cmake(&options, "all");
    project.run("uvmprof run --virtual-gpus 1 -o trace -- build/names");
    let listed = project
        .run("uvmprof report trace --section allocations")
        .stdout;
    assert_mentions(
        &listed,
        &[
            "heights names.cu:25",
            "speeds names.cu:26",
            "masses names.cu:27",
            "charges names.cu:28",
            "node ×2000 names.cu:30",
        ],
    );
    assert!(listed.lines().count() < 30, "{listed}");
}
