//! Runs one of clang's compilations for the GPU, with the pass between optimiser and back end.
//!
//! ```text
//! source ─ clang ─► optimised IR ─┬─ clang ─► PTX ─ ptxas ─► register counts ──┐
//!                                 └─ pass ─► IR ─ clang ─► PTX ─ PTX rewriter ◄┘
//! ```

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use uvmprof_instrument::llvm::{self, Format};
use uvmprof_instrument::ptx;
use uvmprof_instrument::ptx::pass_guessed_right;

use super::plan::{Job, Plan};
use crate::file;
use crate::toolchain::{Assembler, Error, Rewriter, warn_of_unprobed};

/// Options that would make the back end's run read or write a file once more.
const FRONT_END_FILES: [&str; 8] = [
    "-dependency-file",
    "-imacros",
    "-include",
    "-include-pch",
    "-mlink-bitcode-file",
    "-mlink-builtin-bitcode",
    "-opt-record-file",
    "-serialize-diagnostic-file",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Product {
    Ptx,
    /// For the user, or for link-time optimisation.
    Ir(Format),
}

/// Gives `None` unless the job is the last step for some device code.
pub fn product(plan: &Plan, job: &Job) -> Option<Product> {
    if !job.is_for_gpu() || plan.readers_of(job).any(Job::is_for_gpu) {
        return None;
    }
    let actions = [
        ("-emit-llvm", Product::Ir(Format::Text)),
        ("-emit-llvm-bc", Product::Ir(Format::Bitcode)),
        ("-S", Product::Ptx),
    ];
    let found = actions.into_iter().find(|(action, _)| job.has(action));
    found.map(|(_, product)| product)
}

pub struct Compilation<'a> {
    pub plan: &'a Plan,
    pub job: &'a Job,
    pub detail: bool,
    pub scratch: &'a Path,
    pub warn: &'a dyn Fn(&str),
}

/// Ends the function with a job's status, if it failed.
macro_rules! run {
    ($job:expr) => {{
        let status = $job.run()?;
        if !status.success() {
            return Ok(status);
        }
        status
    }};
}

impl Compilation<'_> {
    /// Code that cannot be instrumented is left as it is, with a warning: the build must not break.
    pub fn run(&self, product: Product) -> Result<ExitStatus, Error> {
        // Only clang's own LLVM is sure to read and write its IR. The PTX is the same for all.
        let has_pass = self.plan.major_version() == Some(llvm::VERSION);
        match product {
            Product::Ir(_) if self.detail => Err(Error::DetailInIr),
            Product::Ir(format) if has_pass => self.make_ir(format),
            Product::Ir(_) => {
                self.give_up(format!("only the IR of clang {} can", llvm::VERSION));
                self.job.run()
            }
            Product::Ptx if has_pass && !self.detail => self.make_ptx_with_pass(),
            Product::Ptx => {
                let plain = self.scratch.join("plain.s");
                let status = run!(writing(self.job.clone(), &plain));
                self.finish(&plain, &plain, ptx::instrument_bytes)
                    .map(|()| status)
            }
        }
    }

    fn make_ir(&self, format: Format) -> Result<ExitStatus, Error> {
        let plain = self.scratch.join("plain.ir");
        let status = run!(writing(self.job.clone(), &plain));
        let ir = read(&plain)?;
        let probed = llvm::instrument(&ir, &self.source(), format, self.warn);
        let probed = probed.inspect_err(|error| self.give_up(error));
        file::write(self.output(), &probed.unwrap_or(ir)).map(|()| status)
    }

    fn make_ptx_with_pass(&self) -> Result<ExitStatus, Error> {
        let [plain_ir, plain, probed_ir, probed] =
            ["plain.bc", "plain.s", "probed.bc", "probed.s"].map(|name| self.scratch.join(name));
        let status = self.compile_plain(&plain_ir, &plain)?;
        if !status.success() {
            return Ok(status);
        }
        match llvm::instrument(
            &read(&plain_ir)?,
            &self.source(),
            Format::Bitcode,
            self.warn,
        ) {
            Ok(ir) => {
                file::write(&probed_ir, &ir)?;
                // Its warnings have been shown.
                run!(self.back_end(&probed_ir, &probed).with(["-w"]));
                if pass_guessed_right(&read(&plain)?, &read(&probed)?) {
                    self.finish(&plain, &probed, ptx::instrument_inline_assembly)?;
                } else {
                    self.finish(&plain, &plain, ptx::instrument_bytes)?;
                }
            }
            Err(error) => {
                let source = self.source();
                (self.warn)(&format!(
                    "{source} gets its probes in the PTX instead: {error}"
                ));
                self.finish(&plain, &plain, ptx::instrument_bytes)?;
            }
        }
        Ok(status)
    }

    /// Makes both files, with the messages and the status of the job as clang would run it.
    fn compile_plain(&self, ir: &Path, ptx: &Path) -> Result<ExitStatus, Error> {
        let mut front_end = writing(self.job.clone(), ir);
        front_end.0.retain(|word| word != "-S");
        let front_end = front_end.with(["-emit-llvm-bc", "-emit-llvm-uselists"]);
        let (status, messages) = front_end.run_quietly()?;
        if status.success() {
            let (status, messages) = self.back_end(ir, ptx).run_quietly()?;
            // Apart from the source, the back end cannot say where a problem is.
            if !status.success() || !messages.is_empty() {
                return writing(self.job.clone(), ptx).run();
            }
        }
        // There is nowhere to report a failure of stderr.
        let _ = io::stderr().write_all(&messages);
        Ok(status)
    }

    fn back_end(&self, ir: &Path, ptx: &Path) -> Job {
        let language = self.job.value_of("-x").unwrap_or_default();
        let mut job = self.job.clone();
        // The driver puts the input last.
        job.0.pop();
        job.0.retain(|word| word != "-v");
        let job = writing(job.without(&FRONT_END_FILES), ptx).with(["-disable-llvm-passes"]);
        if language == "ir" {
            return job.with([ir]);
        }
        // Given IR as its input, clang would forget the language's floating-point options, and
        // fuse other operations. So the IR is linked into an empty file of that language.
        job.with([
            "-mlink-bitcode-file".as_ref(),
            ir.as_os_str(),
            "/dev/null".as_ref(),
        ])
    }

    fn finish(&self, plain: &Path, unfinished: &Path, rewrite: Rewriter) -> Result<(), Error> {
        let text = match self.probe(plain, &read(unfinished)?, rewrite) {
            Ok(instrumented) => warn_of_unprobed(instrumented, &self.source(), self.warn),
            Err(error) => {
                self.give_up(error);
                read(plain)?
            }
        };
        file::write(self.output(), &text)
    }

    fn probe(
        &self,
        plain: &Path,
        text: &[u8],
        rewrite: Rewriter,
    ) -> Result<ptx::Instrumented<Vec<u8>>, ptx::Error> {
        let cpu = self.job.value_of("-target-cpu").unwrap_or_default();
        let cpu = cpu.to_string_lossy();
        let assembly = self
            .plan
            .readers_of(self.job)
            .find(|job| job.has("--gpu-name"));
        let options = |assembly: &Job| {
            let job = assembly.clone().without(&["--gpu-name", "--output-file"]);
            let options = job.0[1..].iter().filter(|word| *word != self.output());
            let options = options.map(|word| word.to_string_lossy().into());
            options.chain([format!("-arch={cpu}")]).collect()
        };
        let ptxas = assembly.map_or_else(|| self.toolkits_ptxas(), |job| PathBuf::from(&job.0[0]));
        let assembler = Assembler {
            ptxas: &ptxas,
            architecture: cpu.trim_start_matches("sm_"),
            runs: assembly.map(options).into_iter().collect(),
            relocatable: self.job.has("-fgpu-rdc") || assembly.is_some_and(|job| job.has("-c")),
        };
        assembler.probe(plain, text, rewrite, self.detail)
    }

    /// For a build that stops at PTX. The job names `TOOLKIT/nvvm/libdevice/libdevice.10.bc`.
    fn toolkits_ptxas(&self) -> PathBuf {
        let libdevice = self.job.value_of("-mlink-builtin-bitcode").map(Path::new);
        let beside = libdevice.and_then(|path| Some(path.ancestors().nth(3)?.join("bin/ptxas")));
        beside
            .filter(|path| path.exists())
            .unwrap_or("ptxas".into())
    }

    fn give_up(&self, reason: impl std::fmt::Display) {
        (self.warn)(&format!("{} gets no probes: {reason}", self.source()));
    }

    fn source(&self) -> String {
        let name = self.job.value_of("-main-file-name").unwrap_or_default();
        name.to_string_lossy().into()
    }

    fn output(&self) -> &Path {
        Path::new(self.job.value_of("-o").unwrap_or(OsStr::new("-")))
    }
}

fn writing(job: Job, output: &Path) -> Job {
    job.without(&["-o"])
        .with([OsString::from("-o"), output.into()])
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    fs::read(path).map_err(Error::read(path))
}
