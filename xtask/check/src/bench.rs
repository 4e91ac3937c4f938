//! A scratch folder in which a test uses uvmprof as a user would. Failures panic.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use uvmprof_trace::Trace;

use crate::{AccessLog, Finished, on_virtual_gpus, run};

pub fn testdata(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../testdata")
        .join(name)
}

/// The root folder of each CUDA toolkit to test with, oldest first.
pub fn toolkits() -> Vec<PathBuf> {
    let listed = env::var_os("UVMPROF_TEST_TOOLKITS");
    env::split_paths(
        &listed.expect("these tests need CUDA toolkits; run them with `cargo xtask test`"),
    )
    .collect()
}

pub struct Bench {
    folder: tempfile::TempDir,
    uvmprof: PathBuf,
    pub toolkit: PathBuf,
    /// Set for every command.
    pub environment: Vec<(&'static str, &'static str)>,
}

impl Bench {
    /// `uvmprof` is the path of that executable, which has `uvmprof-cc` beside it.
    pub fn new(uvmprof: &str, toolkit: &Path) -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            uvmprof: uvmprof.into(),
            toolkit: toolkit.into(),
            environment: Vec::new(),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `line` is split as a shell would. Its program is `uvmprof`, `uvmprof-cc`, `nvcc` or a path,
    /// and `@` in its arguments stands for the `testdata` folder.
    pub fn command(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap();
        let nvcc = self.toolkit.join("bin/nvcc");
        let mut command = Command::new(match words[0].as_str() {
            "uvmprof" | "uvmprof-cc" => self.uvmprof.with_file_name(&words[0]),
            "nvcc" => nvcc.clone(),
            path => self.path(path),
        });
        command.args(
            words[1..]
                .iter()
                .map(|word| word.strip_prefix("@/").map_or(word.into(), testdata)),
        );
        command
            .current_dir(self.folder.path())
            .env("UVMPROF_NVCC", nvcc)
            .envs(self.environment.iter().copied());
        command
    }

    pub fn attempt(&self, line: &str) -> Finished {
        run(&mut self.command(line)).unwrap()
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Finished {
        match self.attempt(line).success() {
            Ok(finished) => finished,
            Err(error) => panic!("{line}: {error}"),
        }
    }

    /// Runs a program on virtual GPUs with no profiler, and returns their log.
    #[track_caller]
    pub fn log(&self, line: &str, gpus: u32) -> (Finished, AccessLog) {
        let (mut command, log) = (self.command(line), self.path("access.log"));
        fs::write(&log, "").unwrap();
        on_virtual_gpus(&mut command, gpus)
            .unwrap()
            .env("UVMPROF_VIRTUAL_LOG", &log);
        let finished = run(&mut command).unwrap().success().unwrap();
        (
            finished,
            AccessLog::parse(&fs::read_to_string(log).unwrap()).unwrap(),
        )
    }

    /// Records a program on virtual GPUs to the file `trace`.
    #[track_caller]
    pub fn record(&self, line: &str, gpus: u32) -> (Finished, Trace) {
        (
            self.run(&format!(
                "uvmprof run --force --virtual-gpus {gpus} -o trace -- {line}"
            )),
            self.trace("trace"),
        )
    }

    pub fn trace(&self, name: &str) -> Trace {
        Trace::read(File::open(self.path(name)).unwrap()).unwrap()
    }
}
