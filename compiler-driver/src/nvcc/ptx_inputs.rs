//! PTX files among nvcc's inputs. They pass no `cicc`, so probed copies take their place.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;

use super::plan::Plan;
use crate::file::{self, rewriter_for};
use crate::toolchain::{Assembler, Error, warn_of_unprobed};

/// Gives the copy, in a new `folder`. It has the same name, which nvcc names its outputs after.
/// PTX that cannot be rewritten is left as it is, with a warning: the build must not break.
pub fn probed_copy(
    plan: &Plan<'_>,
    (architecture, input): (&str, &OsStr),
    folder: &Path,
    detail: bool,
    warn: &dyn Fn(&str),
) -> Result<Option<OsString>, Error> {
    let (path, name) = (Path::new(input), input.to_string_lossy());
    // nvcc says so if it is missing.
    let Ok(text) = fs::read(path) else {
        return Ok(None);
    };
    fs::create_dir(folder).map_err(Error::write(folder))?;
    let copy = folder.join(path.file_name().unwrap_or_default());
    // The input may be a pipe.
    file::write(&copy, &text)?;
    let runs = plan.ptxas_runs(input);
    let assembler = Assembler {
        ptxas: &super::find_tool("ptxas".as_ref(), &plan.search_path())?,
        architecture,
        runs: runs
            .map(|run| run.into_iter().map(String::from).collect())
            .collect(),
        relocatable: plan.is_relocatable(),
    };
    match assembler.probe(&copy, &text, rewriter_for(&text), detail) {
        Ok(probed) => file::write(&copy, &warn_of_unprobed(probed, &name, warn))?,
        Err(error) => {
            warn(&format!("{name} gets no probes: {error}"));
            if path.is_file() {
                return Ok(None);
            }
        }
    }
    Ok(Some(copy.into()))
}
