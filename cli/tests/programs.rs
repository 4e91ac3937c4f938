//! Every `.cu` file in `testdata/programs` and `testdata/virtual` is a test with each toolkit,
//! optimised with one and under `-G` with the other: its trace must equal the access log of its
//! build without probes. So must that of its build by clang, which must also give nvcc's matrix.
//!
//! A line `// nvcc: FLAGS` adds flags, and `// gpus: N` sets the number of GPUs.

#[cfg(feature = "llvm")]
mod clang;

use std::fs;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use libtest_mimic::{Arguments, Failed, Trial};
use serde_json::Value;
use uvmprof_check::{Bench, ExampleOutput, testdata, toolkits};

/// With machine code for both, so that the real ptxas must accept the probes for both.
const TARGETS: &str = "-arch=compute_80 -code=compute_80,sm_80,sm_90";

fn main() {
    let mut trials = Vec::new();
    for (folder, gpus) in [("programs", 4), ("virtual", 2)] {
        let files = fs::read_dir(testdata(folder)).unwrap();
        let mut sources: Vec<_> = files
            .map(|entry| format!("{folder}/{}", entry.unwrap().file_name().display()))
            .collect();
        sources.retain(|source| source.ends_with(".cu"));
        sources.sort();
        for (index, source) in sources.into_iter().enumerate() {
            let program = Arc::new(Program::read(source, gpus));
            let modes = ["-O2", "-G"].into_iter().cycle().skip(index);
            for (toolkit, flags) in toolkits().into_iter().zip(modes) {
                let version = toolkit.file_name().unwrap().display();
                let name = format!("{} {version} {flags}", program.source);
                let program = program.clone();
                trials.push(Trial::test(name, move || {
                    let matrix = program.check_nvcc(&toolkit, flags)?;
                    program.nvcc_matrix.get_or_init(|| matrix);
                    Ok(())
                }));
            }
            #[cfg(feature = "llvm")]
            trials.extend(with_clang::trial(program, index));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

struct Program {
    source: String,
    text: String,
    default_gpus: u32,
    nvcc_matrix: OnceLock<Value>,
}

impl Program {
    fn read(source: String, default_gpus: u32) -> Self {
        Self {
            text: fs::read_to_string(testdata(&source)).unwrap(),
            source,
            default_gpus,
            nvcc_matrix: OnceLock::new(),
        }
    }

    fn setting(&self, prefix: &str) -> Option<&str> {
        self.text.lines().find_map(|line| line.strip_prefix(prefix))
    }

    fn check_nvcc(&self, toolkit: &Path, flags: &str) -> Result<Value, Failed> {
        let own_flags = self.setting("// nvcc: ").unwrap_or_default();
        let flags = format!("{flags} {own_flags} @/{}", self.source);
        let bench = Bench::new(env!("CARGO_BIN_EXE_uvmprof"), toolkit);
        bench.run(&format!("nvcc -arch=sm_80 -cudart=shared {flags} -o plain"));
        bench.run(&format!("uvmprof-cc {TARGETS} {flags} -o probed"));
        self.compare_builds(&bench)
    }

    /// Returns the sharing matrix.
    fn compare_builds(&self, bench: &Bench) -> Result<Value, Failed> {
        let gpus = self.setting("// gpus: ");
        let gpus = gpus.map_or(Ok(self.default_gpus), str::parse)?;
        let is_example = self.text.contains("#include \"example.h\"");
        let arguments = if is_example { "1 --check" } else { "" };
        let (plain, log) = bench.log(&format!("./plain {arguments}"), gpus);
        let (probed, trace) = bench.record(&format!("./probed {arguments}"), gpus);

        let compared = log.truth_for(&trace)?.check(&trace)?;
        if is_example {
            let (plain, probed) = (
                ExampleOutput::parse(&plain.stdout)?,
                ExampleOutput::parse(&probed.stdout)?,
            );
            assert_eq!(probed.results, plain.results);
            assert_eq!(probed.claims.check(&trace)?, compared);
        } else {
            assert_eq!(probed.stdout, plain.stdout);
        }
        let report = bench.run("uvmprof report trace --format json").stdout;
        let matrix = serde_json::from_str::<Value>(&report)?["sharing"]["matrix"].take();
        assert!(matrix.is_array());
        Ok(matrix)
    }
}

#[cfg(feature = "llvm")]
mod with_clang {
    use super::*;

    /// A program with one of these has no test here, unless it looks at `__clang__`.
    const LACKING: [&str; 2] = ["__managed__", "surf2D"];
    /// nvcc's, and what clang takes for it. Each program is one file, so it needs no device link.
    const FLAGS: [(&str, &str); 2] = [
        (
            "-default-stream per-thread",
            "-DCUDA_API_PER_THREAD_DEFAULT_STREAM",
        ),
        ("-rdc=true", ""),
    ];

    pub fn trial(program: Arc<Program>, index: usize) -> Option<Trial> {
        let has = |text| program.text.contains(text);
        if LACKING.into_iter().any(has) && !has("__clang__") {
            return None;
        }
        let mode = ["-O2", "-O3", "-O0"][index % 3];
        let name = format!("{} clang {mode}", program.source);
        Some(Trial::test(name, move || check(&program, mode)))
    }

    fn check(program: &Program, mode: &str) -> Result<(), Failed> {
        // clang 19 knows no newer one.
        let toolkit = &toolkits()[0];
        let flags = program.setting("// nvcc: ").unwrap_or_default().to_owned();
        let flags = (FLAGS.iter()).fold(flags, |flags, (from, to)| flags.replace(from, to));
        let (compiler, libraries) = (clang::compiler(toolkit), clang::libraries(toolkit));
        let build = format!("{compiler} {mode} {flags} @/{} {libraries}", program.source);
        let bench = Bench::new(env!("CARGO_BIN_EXE_uvmprof"), toolkit);
        bench.run(&format!("{build} -o plain"));
        let printed = bench.run(&format!("uvmprof-cc {build} -o probed")).stderr;
        assert!(!printed.contains("in the PTX instead"), "{printed}");

        let matrix = program.compare_builds(&bench)?;
        // It is there by now, unless nvcc's tests failed or were filtered out.
        let under_nvcc = match program.nvcc_matrix.get() {
            Some(matrix) => matrix.clone(),
            None => program.check_nvcc(toolkit, "-O2")?,
        };
        assert_eq!(matrix, under_nvcc);
        Ok(())
    }
}
