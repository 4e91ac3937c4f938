use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run {}: {cause}", .program.display())]
    Spawn { program: PathBuf, cause: io::Error },
    #[error("cannot write to {}: {cause}; set UVMPROF_HOME to a folder that you can write", .path.display())]
    Cache { path: PathBuf, cause: io::Error },
    #[error("cannot read {}: {cause}", .path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}", .path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot instrument {}: {problem}", .path.display())]
    Input { path: PathBuf, problem: String },
    #[error("the options files are too many or too large, or name each other in a circle: {0}")]
    OptionsFiles(String),
    #[error("the output has no probes, because nvcc --dryrun fails with these arguments: {0}")]
    NoPlan(String),
    #[error("nvcc --dryrun does not print {0}; uvmprof-cc needs the nvcc of CUDA 11.8 or later")]
    Unrecognised(&'static str),
    #[error("cannot find {}; {}", .0.display(), .1)]
    NoCompiler(PathBuf, &'static str),
    #[error("the host compiler does not compile the C code that starts the recording: {0}")]
    Startup(String),
    #[error("uvmprof-cc was run as `{0}`, but not by its own nvcc")]
    StrayShim(String),
    #[error(
        "this uvmprof-cc was built without the LLVM pass, which clang and LLVM IR need. Install \
         LLVM 19 (on Debian or Ubuntu, `apt install llvm-19-dev clang-19`), then repeat uvmprof's \
         `cargo install` with `--features llvm`; or compile with nvcc"
    )]
    NoLlvm,
    #[error(
        "--uvmprof-host cannot be combined with {0}: it takes the place of a sanitizer. Leave out \
         one of the two"
    )]
    Sanitizer(String),
    #[error("--uvmprof-host needs clang, or gcc 9 or later, and {} is neither", .0.display())]
    HostCompiler(PathBuf),
    #[error("as a launcher of a host compiler, uvmprof-cc needs -c; link in a separate command")]
    HostCompileAndLink,
    #[error(
        "--uvmprof-detail needs PTX, not LLVM IR; give it the PTX that llc makes of the plain IR"
    )]
    DetailInIr,
}

macro_rules! for_map_err {
    ($($name:ident: $variant:ident { $field:ident }),*) => {$(
        pub(crate) fn $name(path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Self {
            let $field = path.as_ref().into();
            |cause| Self::$variant { $field, cause }
        }
    )*};
}

impl Error {
    for_map_err!(spawn: Spawn { program }, cache: Cache { path }, read: Read { path }, write: Write { path });
}
