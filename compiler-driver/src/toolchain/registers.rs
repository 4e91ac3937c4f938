//! Asks ptxas how many registers each function takes without probes, and holds it to that.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use uvmprof_instrument::ptx::{self, Instrumented, Options, Registers, sm_number};

use super::{Error, scratch};
use crate::file;

/// PTX for older GPUs is what the driver compiles on newer ones, with other register counts.
const REFERENCE_SM: u32 = 80;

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
        let registers = self.measure(plain);
        let options = Options {
            registers: registers.used(),
            relocatable,
            detail,
            plain: (fs::read(plain).ok().filter(|plain| plain != text))
                .map(|plain| String::from_utf8_lossy(&plain).into()),
        };
        let mut probed = rewrite(text, &options)?;
        if relocatable && probed.text != text {
            probed.text = registers.pass_on(&probed.text)?;
        }
        Ok(probed)
    }

    fn measure(self, ptx: &Path) -> Registers {
        let Self {
            ptxas,
            architecture,
            mut runs,
            relocatable,
        } = self;
        let is_old = sm_number(architecture).is_some_and(|sm| sm < REFERENCE_SM);
        if runs.is_empty() || is_old {
            let mut options = runs.first().cloned().unwrap_or_default();
            options.retain(|option| !option.starts_with("-arch"));
            options.push(if is_old {
                format!("-arch=sm_{REFERENCE_SM}")
            } else {
                format!("-arch=sm_{architecture}")
            });
            options.extend((relocatable && runs.is_empty()).then(|| "--compile-only".into()));
            runs.push(options);
        }

        let mut registers = Registers::default();
        for options in runs {
            // A PTX-only target is only checked, unless it is given a real architecture.
            let options = options
                .iter()
                .map(|option| option.replace("-arch=compute_", "-arch=sm_"));
            let Ok(cubin) = tempfile::NamedTempFile::new() else {
                continue;
            };
            let mut command = Command::new(ptxas);
            command.args(options).arg("-o").args([cubin.path(), ptx]);
            // If ptxas objects, it will again when the build runs it.
            let assembled = command.stdin(Stdio::null()).output();
            registers.add(&assembled.and_then(|_| fs::read(&cubin)).unwrap_or_default());
        }
        registers
    }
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
