//! Asks ptxas how many registers each function takes without probes, and holds it to that.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use uvmprof_instrument::ptx::{self, Instrumented, Options, Registers, next_ceiling, sm_number};

use super::{Error, scratch};
use crate::file;

/// PTX for older GPUs is what the driver compiles on newer ones, with other register counts.
const REFERENCE_SM: u32 = 80;

/// A kernel whose probes make each thread spill this much gives up a step of occupancy instead.
const COSTLY_SPILL_BYTES: u32 = 32;

pub type Rewriter = fn(&[u8], &Options) -> Result<Instrumented<Vec<u8>>, ptx::Error>;

/// How a build assembles the PTX of one architecture.
pub struct Assembler<'a> {
    pub ptxas: &'a Path,
    /// The `90a` of `compute_90a`.
    pub architecture: &'a str,
    /// The options of each ptxas run, with `-arch=` and without files. A PTX-only target has none.
    pub runs: Vec<Vec<String>>,
    pub relocatable: bool,
}

impl Assembler<'_> {
    /// Rewrites `text`, within the registers that the file `plain` takes.
    pub fn probe(
        self,
        plain: &Path,
        text: &[u8],
        rewrite: Rewriter,
        detail: bool,
    ) -> Result<Instrumented<Vec<u8>>, ptx::Error> {
        let relocatable = self.relocatable;
        let (registers, spilled) = self.measure(plain);
        let mut options = Options {
            registers: registers.used(),
            is_refused: registers == Registers::default(),
            relocatable,
            detail,
            plain: (fs::read(plain).ok().filter(|plain| plain != text))
                .map(|plain| String::from_utf8_lossy(&plain).into()),
        };
        let mut probed = rewrite(text, &options)?;
        if probed.text == text {
            return Ok(probed);
        }
        if relocatable {
            probed.text = registers.pass_on(&probed.text)?;
            return Ok(probed);
        }
        let raised = self.raised_limits(&probed, &options.registers, &spilled);
        if raised.is_empty() {
            return Ok(probed);
        }
        options.registers.extend(raised);
        rewrite(text, &options)
    }

    /// Each function's registers, and the bytes that each kernel spills.
    fn measure(&self, ptx: &Path) -> (Registers, HashMap<String, u32>) {
        let (mut registers, mut spilled) = (Registers::default(), HashMap::new());
        // If ptxas objects, it will again when the build runs it.
        for (cubin, log) in self
            .measuring_runs()
            .iter()
            .filter_map(|options| self.run(options, ptx))
        {
            registers.add(&cubin);
            spilled.extend(spilled_bytes(&log));
        }
        (registers, spilled)
    }

    /// For the kernels that spill much at their own occupancy, and can launch at the next.
    fn raised_limits(
        &self,
        probed: &Instrumented<Vec<u8>>,
        registers: &HashMap<String, u32>,
        spilled: &HashMap<String, u32>,
    ) -> HashMap<String, u32> {
        let next = |kernel: &String| Some((kernel.clone(), next_ceiling(*registers.get(kernel)?)?));
        let mut limits: HashMap<_, _> = probed.may_lose_occupancy.iter().filter_map(next).collect();
        let mut options = self.measuring_runs().pop().unwrap_or_default();
        let has_own_limit = options.iter().any(|it| it.contains("maxrregcount"));
        // These two give a block only half an SM's registers.
        if limits.is_empty() || has_own_limit || ["53", "62"].contains(&self.architecture) {
            return HashMap::new();
        }
        options.extend(limits.keys().map(|kernel| format!("--entry={kernel}")));
        let log = tempfile::NamedTempFile::new().ok().and_then(|mut file| {
            file.write_all(&probed.text).ok()?;
            Some(self.run(&options, file.path())?.1)
        });
        let now: HashMap<_, _> = spilled_bytes(&log.unwrap_or_default()).collect();
        let bytes =
            |all: &HashMap<String, u32>, kernel: &str| all.get(kernel).copied().unwrap_or(0);
        limits
            .retain(|kernel, _| bytes(&now, kernel) >= bytes(spilled, kernel) + COSTLY_SPILL_BYTES);
        limits
    }

    fn measuring_runs(&self) -> Vec<Vec<String>> {
        let mut runs = self.runs.clone();
        let is_old = sm_number(self.architecture).is_some_and(|sm| sm < REFERENCE_SM);
        if runs.is_empty() || is_old {
            let mut options = runs.first().cloned().unwrap_or_default();
            options.retain(|option| !option.starts_with("-arch"));
            options.push(if is_old {
                format!("-arch=sm_{REFERENCE_SM}")
            } else {
                format!("-arch=sm_{}", self.architecture)
            });
            options.extend((self.relocatable && runs.is_empty()).then(|| "--compile-only".into()));
            runs.push(options);
        }
        runs
    }

    /// The cubin and the log.
    fn run(&self, options: &[String], ptx: &Path) -> Option<(Vec<u8>, String)> {
        // A PTX-only target is only checked, unless it is given a real architecture.
        let options = options
            .iter()
            .map(|option| option.replace("-arch=compute_", "-arch=sm_"));
        let cubin = tempfile::NamedTempFile::new().ok()?;
        let mut command = Command::new(self.ptxas);
        command
            .args(options)
            .args(["-v", "-o"])
            .args([cubin.path(), ptx]);
        let log = command.stdin(Stdio::null()).output().ok()?.stderr;
        Some((fs::read(&cubin).ok()?, String::from_utf8_lossy(&log).into()))
    }
}

/// What `ptxas -v` says that each kernel spills, with its callees.
fn spilled_bytes(log: &str) -> impl Iterator<Item = (String, u32)> {
    log.split("Compiling entry function '")
        .skip(1)
        .filter_map(|entry| {
            let starts = entry
                .match_indices(" bytes spill stores")
                .map(|(end, _)| &entry[..end]);
            let bytes = starts.filter_map(|start| start.rsplit(' ').next()?.parse::<u32>().ok());
            Some((entry.split_once('\'')?.0.into(), bytes.sum()))
        })
}

/// Does what `ptxas words` would. Relocatable PTX that could not hold its limits gets them here.
pub fn assemble(ptxas: &Path, words: &[OsString]) -> Result<ExitStatus, Error> {
    let assembled = match words
        .iter()
        .any(|word| word == "-c" || word == "--compile-only")
    {
        true => assemble_with_limits(ptxas, words)?,
        false => None,
    };
    // If ptxas objects, it does so in its own words.
    let as_given = || {
        Command::new(ptxas)
            .args(words)
            .status()
            .map_err(Error::spawn(ptxas))
    };
    assembled.map_or_else(as_given, Ok)
}

fn assemble_with_limits(ptxas: &Path, words: &[OsString]) -> Result<Option<ExitStatus>, Error> {
    let output = words
        .iter()
        .position(|word| word == "-o" || word == "--output-file");
    let output = output
        .map(|option| option + 1)
        .filter(|it| *it < words.len());
    let input = words.iter().enumerate().find_map(|(index, word)| {
        let extension = Path::new(word).extension().and_then(OsStr::to_str);
        let is_ptx = matches!(extension, Some("ptx" | "s")) && Some(index) != output;
        let text = is_ptx.then(|| fs::read(word))?.ok()?;
        Some((index, Registers::noted_in(&text)?, text))
    });
    let (Some(output), Some((input, registers, text))) = (output, input) else {
        return Ok(None);
    };
    let sm = (words.iter()).find_map(|word| sm_number(word.to_str()?.rsplit_once("sm_")?.1));
    let sm = sm.unwrap_or(REFERENCE_SM);

    let folder = scratch()?;
    let [limited, cubin] = ["limited.ptx", "limited.cubin"].map(|name| folder.path().join(name));
    let mut changed = words.to_vec();
    (changed[input], changed[output]) = (limited.clone().into(), cubin.clone().into());
    for (text, option) in registers.ways_to_limit(&text, sm) {
        file::write(&limited, &text)?;
        let run = Command::new(ptxas).args(&changed).args(option).output();
        let run = run.map_err(Error::spawn(ptxas))?;
        if run.status.success() {
            let mut code = fs::read(&cubin).map_err(Error::read(&cubin))?;
            registers.restore_limits(&mut code);
            let messages = String::from_utf8_lossy(&run.stderr);
            let messages =
                messages.replace(&*limited.to_string_lossy(), &words[input].to_string_lossy());
            // There is nowhere to report a failure of these.
            let _ = (
                io::stdout().write_all(&run.stdout),
                io::stderr().write_all(messages.as_bytes()),
            );
            fs::write(&words[output], code).map_err(Error::write(&words[output]))?;
            return Ok(Some(run.status));
        }
    }
    Ok(None)
}
