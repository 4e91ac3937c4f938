//! Triton makes its cubins with `ptxas`, a process that has this library loaded too.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, fs};

use super::budget;
use super::recipes::Recipe;

/// Those that change no result.
const SWITCHES: [&str; 8] = [
    "-v",
    "-g",
    "-m64",
    "-lineinfo",
    "-suppress-debug-info",
    "--gpu-name=",
    "-arch=",
    "--regAllocOptLevel=",
];
const WITH_VALUES: [&str; 3] = ["--gpu-name", "-arch", "--opt-level"];

static ARGUMENTS: OnceLock<Vec<OsString>> = OnceLock::new();

/// At a process's start, since `ptxas` writes over its arguments.
pub fn note_arguments() -> Option<()> {
    let mut arguments = env::args_os();
    let is_ptxas = PathBuf::from(arguments.next()?)
        .file_name()?
        .as_encoded_bytes()
        .starts_with(b"ptxas");
    is_ptxas.then(|| ARGUMENTS.set(arguments.collect()))?.ok()
}

/// At its exit: if it is `ptxas`, remembers the PTX of its cubin.
pub fn remember_output() -> Option<()> {
    let mut arguments = ARGUMENTS.get().filter(|_| budget::is_on())?.iter().cloned();
    let (mut input, mut output, mut may_fuse) = (None, None, true);
    while let Some(argument) = arguments.next() {
        match &*argument.to_string_lossy() {
            "--fmad=false" => may_fuse = false,
            "-o" => output = arguments.next(),
            it if WITH_VALUES.contains(&it) => drop(arguments.next()),
            it if SWITCHES
                .iter()
                .any(|known| it == *known || known.ends_with('=') && it.starts_with(known)) => {}
            it if !it.starts_with('-') && input.is_none() => input = Some(argument),
            _ => return None,
        }
    }
    let read = |path: PathBuf| fs::read(path.is_file().then_some(path)?).ok();
    let (ptx, cubin) = (PathBuf::from(input?), PathBuf::from(output?));
    // After a failure, the file may be an earlier run's.
    let changed = |path: &PathBuf| path.metadata().ok()?.modified().ok();
    (changed(&cubin)? >= changed(&ptx)?).then_some(())?;
    let text = String::from_utf8(read(ptx)?).ok()?;
    Recipe::compiled(if may_fuse { text } else { unfused(&text) }.into())?.remember(&read(cubin)?);
    Some(())
}

/// The driver's compiler has no `--fmad=false`, but it fuses no instruction that says how to round.
fn unfused(ptx: &str) -> String {
    let words = ptx.split_inclusive(|it: char| it.is_whitespace() || ";{}".contains(it));
    String::from_iter(words.map(|word| {
        let has = |starts: &[&str]| starts.iter().any(|it| word.contains(it));
        match word.split_once('.') {
            Some((opcode @ ("add" | "sub" | "mul"), rest))
                if has(&[".f16", ".bf16", ".f32", ".f64"]) && !has(&[".r"]) =>
            {
                format!("{opcode}.rn.{rest}")
            }
            _ => word.into(),
        }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_floating_point_arithmetic_that_could_be_fused_gets_a_rounding() {
        let kept = "add.s32 %r1, %r1, 1; mul.rz.f32 %f1, %f1, %f1; atom.add.f32 %f1, [%rd1], %f1; mul.wide.u32 %rd1, %r1, 4;";
        assert_eq!(unfused(kept), kept);
        assert_eq!(
            unfused("{mul.ftz.f32 a, b, c;\n@%p1 sub.f64 a, b, c;add.bf16x2\ta, b, c;}"),
            "{mul.rn.ftz.f32 a, b, c;\n@%p1 sub.rn.f64 a, b, c;add.rn.bf16x2\ta, b, c;}"
        );
    }
}
