//! Stands in for nvcc's host compiler, which gets the same `-Xcompiler` options for every step.
//!
//! The stand-in is a link to us with a link to the real compiler beside it. It needs no variable,
//! because CMake reads its path from `nvcc -v` and then links with it.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::plan::{Plan, Step};
use crate::toolchain::{Error, Installation};

pub const OPTIONS: [&str; 2] = ["-ccbin", "--compiler-bindir"];
const REAL: &str = ".uvmprof-real";

/// What to give to `-ccbin`, unless nvcc compiles no host code.
pub fn install(plan: &Plan<'_>, ours: &Installation<'_>) -> Result<Option<PathBuf>, Error> {
    let Some(compilation) = plan.host_compilations().next() else {
        return Ok(None);
    };
    let mut programs = Vec::new();
    for Step(words) in [compilation].into_iter().chain(plan.host_link()) {
        programs.push(super::find_tool(&words[0], &plan.search_path())?);
    }
    programs.dedup();
    let name = |program: &Path| PathBuf::from(program.file_name().unwrap_or_default());
    let links = programs.iter().flat_map(|program| {
        [
            (name(program), ours.wrapper),
            (beside(&name(program)), program.as_path()),
        ]
    });
    let folder = ours.folder_with_links(&links.collect::<Vec<_>>())?;
    Ok(Some(match &programs[..] {
        [only] => folder.join(name(only)),
        // In a folder, nvcc compiles with `gcc` and links with `g++`.
        _ => folder,
    }))
}

/// The compiler that we stand in for, if we were run under this path.
pub fn real_host_compiler(called_as: &Path) -> Option<PathBuf> {
    fs::read_link(beside(called_as)).ok()
}

fn beside(stand_in: &Path) -> PathBuf {
    let mut path = OsString::from(stand_in);
    path.push(REAL);
    path.into()
}
