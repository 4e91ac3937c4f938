//! Instruments one file of LLVM IR or PTX, outside any build.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use uvmprof_instrument::ptx::{self, Options};
use uvmprof_runtime_device::RECORDER_VARIABLE;

use crate::toolchain::{Error, Rewriter, warn_of_unprobed};

/// The extensions tell the formats. An `output` of `-` is stdout.
pub fn instrument_file(
    input: &Path,
    output: &Path,
    detail: bool,
    warn: &dyn Fn(&str),
) -> Result<(), Error> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    if identity(input).is_some_and(|input| Some(input) == identity(output)) {
        return Err(unusable(
            input,
            "an input is not replaced; choose another name for -o",
        ));
    }
    let probed = match input.extension().and_then(|name| name.to_str()) {
        Some("ll" | "bc") if detail => return Err(Error::DetailInIr),
        Some("ll" | "bc") => instrument_ir(input, output, warn)?,
        Some("ptx" | "s") => instrument_ptx(input, detail, warn)?,
        _ => return Err(unusable(input, "its name must end in .ll, .bc, .ptx or .s")),
    };
    write(output, &probed)
}

pub fn write(output: &Path, contents: &[u8]) -> Result<(), Error> {
    let written = if output == "-" {
        io::stdout().write_all(contents)
    } else {
        fs::write(output, contents)
    };
    written.map_err(Error::write(output))
}

#[cfg(feature = "llvm")]
fn instrument_ir(input: &Path, output: &Path, warn: &dyn Fn(&str)) -> Result<Vec<u8>, Error> {
    use uvmprof_instrument::llvm::{self, Format};

    let format = match output.extension() {
        Some(extension) if extension == "bc" => Format::Bitcode,
        _ => Format::Text,
    };
    let (ir, name) = (fs::read(input), input.to_string_lossy());
    llvm::instrument(&ir.map_err(Error::read(input))?, &name, format, warn)
        .map_err(|error| unusable(input, error))
}

#[cfg(not(feature = "llvm"))]
fn instrument_ir(_: &Path, _: &Path, _: &dyn Fn(&str)) -> Result<Vec<u8>, Error> {
    Err(Error::NoLlvm)
}

fn instrument_ptx(input: &Path, detail: bool, warn: &dyn Fn(&str)) -> Result<Vec<u8>, Error> {
    if fs::metadata(input).is_ok_and(|file| file.len() > uvmprof_ptx::MAX_BYTES as u64) {
        return Err(unusable(input, uvmprof_ptx::ErrorKind::TooLong));
    }
    let text = fs::read(input).map_err(Error::read(input))?;
    if has_probes(&text) && detail {
        return Err(unusable(
            input,
            "it has probes already, and detail cannot be added to them",
        ));
    }
    let instrumented = rewriter_for(&text)(
        &text,
        &Options {
            detail,
            ..Default::default()
        },
    );
    let instrumented = instrumented.map_err(|error| unusable(input, error))?;
    Ok(warn_of_unprobed(
        instrumented,
        &input.to_string_lossy(),
        warn,
    ))
}

fn has_probes(text: &[u8]) -> bool {
    uvmprof_ptx::readable(text).contains(&*RECORDER_VARIABLE.to_string_lossy())
}

/// PTX that has probes may come from the LLVM pass, and be unfinished.
pub fn rewriter_for(text: &[u8]) -> Rewriter {
    match has_probes(text) {
        true => ptx::instrument_inline_assembly,
        false => ptx::instrument_bytes,
    }
}

fn unusable(input: &Path, problem: impl ToString) -> Error {
    Error::Input {
        path: input.into(),
        problem: problem.to_string(),
    }
}
