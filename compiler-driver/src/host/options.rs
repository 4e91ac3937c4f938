//! What makes each compiler announce every access.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::toolchain::{Error, Installation};

/// Calls of these would be expanded in place after the code has been instrumented.
const EXPANDED: [&str; 12] = [
    "memcpy", "memmove", "mempcpy", "memset", "bzero", "memcmp", "bcmp", "strcpy", "stpcpy",
    "strncpy", "strcat", "strncat",
];

/// Compilers turn `strstr` into `strncmp`, and clang 16 crashes if only that one is off.
const NO_STRING_COMPARISONS: [&str; 3] = [
    "-fno-builtin-strcmp",
    "-fno-builtin-strncmp",
    "-fno-builtin-strstr",
];

fn for_all() -> impl Iterator<Item = String> {
    let builtins = EXPANDED.map(|name| format!("-fno-builtin-{name}"));
    builtins.into_iter().chain(["-fsanitize=thread".into()])
}

/// Follows the user's options, in a command with `-c`.
pub fn for_driver(compiler: &Path, ours: &Installation<'_>) -> Result<Vec<OsString>, Error> {
    let macros = Command::new(compiler)
        .args(["-dM", "-E", "-x", "c", "/dev/null"])
        .stdin(Stdio::null())
        .output()
        .map_err(Error::spawn(compiler))?;
    let macros = String::from_utf8_lossy(&macros.stdout);
    let value = |name: &str| {
        let (_, rest) = macros.split_once(&format!("#define {name} "))?;
        rest.lines().next()?.trim().parse::<u32>().ok()
    };
    let mut options: Vec<OsString> = for_all().map(Into::into).collect();
    // The hooks are added to machine code, and only to calls through the PLT.
    options.extend(["-fno-lto", "-fplt"].map(Into::into));
    match (value("__clang__"), value("__GNUC__"), value("__NVCOMPILER")) {
        (Some(_), _, None) => {
            options.extend(for_llvm());
            options.extend(["-fno-vectorize", "-fno-slp-vectorize"].map(Into::into));
        }
        (None, Some(version @ 9..), None) => {
            let header = ours.cached_file("headers", include_bytes!("builtins.h"))?;
            options.extend(["-include".into(), header.into()]);
            // Unlike -fno-builtin, this leaves strcmp in constant expressions.
            options.push("--param=builtin-string-cmp-inline-length=0".into());
            // Or libraries would take paths meant for the real sanitizer.
            options.push("-U__SANITIZE_THREAD__".into());
            if version >= 11 {
                let quiet = ["--param=tsan-instrument-func-entry-exit=0", "-Wno-tsan"];
                options.extend(quiet.map(Into::into));
            } else {
                // These compare with `repz cmpsb`.
                options.extend(NO_STRING_COMPARISONS.map(Into::into));
            }
        }
        _ => return Err(Error::HostCompiler(compiler.into())),
    }
    Ok(options)
}

/// LLVM would also skip vectors of more than 16 bytes, so its vectorisers must be off.
fn for_llvm() -> impl Iterator<Item = OsString> {
    let settings = [
        "-tsan-instrument-read-before-write",
        "-tsan-instrument-func-entry-exit=0",
    ];
    let settings = settings.into_iter().flat_map(|setting| ["-mllvm", setting]);
    settings.chain(NO_STRING_COMPARISONS).map(Into::into)
}

/// The same, for the words of a `clang -cc1` job.
#[cfg(feature = "llvm")]
pub fn for_clang_front_end(words: &mut Vec<OsString>) {
    let unwanted = ["-vectorize-loops", "-vectorize-slp", "-fno-plt"];
    words.retain(|word| !unwanted.iter().any(|it| word == it));
    words.extend(for_all().map(Into::into).chain(for_llvm()));
}
