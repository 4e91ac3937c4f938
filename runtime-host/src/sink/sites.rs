//! Which line of the program made an allocation.

use std::ffi::c_void;

use uvmprof_trace::{Frame, Site};

use crate::os::loader;

const MAX_ADDRESSES: usize = 48;
pub const MAX_FRAMES: usize = 8;
const SYSTEM_LIBRARIES: [&str; 7] = [
    "libuvmprof",
    "libcuda.",
    "libcudart.",
    "libc.",
    "libpthread.",
    "libstdc++.",
    "libgomp.",
];
/// Where a stack passes from a native library into Python.
const INTERPRETER: [&str; 4] = ["libffi", "_ctypes.", "libpython", "python"];
const SYSTEM_HEADERS: [&str; 6] = [
    "/cuda_runtime.h",
    "/thrust/",
    "/cub/",
    "/cuda/std/",
    "/include/c++/",
    "/include/crt/",
];
/// The static runtime is part of the program, and known only by its functions' names.
const RUNTIME_PREFIXES: [&str; 3] = ["cuda", "__cuda", "libcudart_static"];

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Origin {
    Call(CallStack),
    Known(Site),
}

impl Origin {
    /// `script` has the frames of the Python script that this thread is running, if any.
    pub fn here(script: Vec<Frame>) -> Self {
        Self::Call(CallStack::capture(script))
    }

    pub fn resolve(self) -> Site {
        match self {
            Self::Call(stack) => stack.resolve(),
            Self::Known(site) => site,
        }
    }
}

/// Quick to take on the program's thread, and resolved later on ours.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CallStack {
    addresses: Vec<usize>,
    script: Vec<Frame>,
}

impl CallStack {
    fn capture(script: Vec<Frame>) -> Self {
        let mut addresses = Vec::new();
        // SAFETY: the unwinder is thread-safe on Linux. The synchronised form shares a lock with
        // `resolve`, and would make the program wait for it.
        unsafe {
            backtrace::trace_unsynchronized(|frame| {
                addresses.push(frame.ip() as usize);
                addresses.len() < MAX_ADDRESSES
            });
        }
        Self { addresses, script }
    }

    /// A script's frames stand for the native ones, which then only offer a name.
    fn resolve(&self) -> Site {
        let Some(innermost) = self.script.first() else {
            return self.resolve_native();
        };
        let variable = source_line(innermost)
            .as_deref()
            .and_then(assigned_variable);
        Site {
            variable: variable.or_else(|| self.resolve_native().variable),
            frames: self.script.clone(),
        }
    }

    fn resolve_native(&self) -> Site {
        let mut frames = Vec::new();
        let addresses = self.addresses.iter().copied();
        let addresses = addresses
            .take_while(|&address| self.script.is_empty() || !in_one_of(&INTERPRETER, address));
        for address in addresses.filter(|&address| !in_one_of(&SYSTEM_LIBRARIES, address)) {
            backtrace::resolve(address as *mut c_void, |symbol| {
                let file = symbol
                    .filename()
                    .map(|file| file.to_string_lossy().into_owned());
                frames.push(Frame {
                    function: symbol
                        .name()
                        .map(|name| name.to_string())
                        .unwrap_or_default(),
                    source: file.zip(symbol.lineno()),
                });
            });
        }
        frames.retain(is_the_programs_own);
        frames.truncate(MAX_FRAMES);
        let line = frames.first().and_then(source_line);
        let variable = line.as_deref().and_then(receiving_variable);
        Site { variable, frames }
    }
}

/// True too for an address in no library.
fn in_one_of(libraries: &[&str], address: usize) -> bool {
    loader::path_of(address as *const c_void).is_none_or(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        libraries.iter().any(|library| name.starts_with(library))
    })
}

fn is_the_programs_own(frame: &Frame) -> bool {
    let function = frame.function.as_str();
    match &frame.source {
        Some((file, _)) => !SYSTEM_HEADERS.iter().any(|header| file.contains(header)),
        None if ["", "_start"].contains(&function) => false,
        None => !RUNTIME_PREFIXES
            .iter()
            .any(|prefix| function.starts_with(prefix)),
    }
}

fn source_line(frame: &Frame) -> Option<String> {
    let (file, line) = frame.source.as_ref()?;
    let source = std::fs::metadata(file)
        .ok()?
        .is_file()
        .then(|| std::fs::read(file))?
        .ok()?;
    let line = source
        .split(|&byte| byte == b'\n')
        .nth(line.checked_sub(1)? as usize)?;
    Some(String::from_utf8_lossy(line).into_owned())
}

/// The first argument of the line's one allocating call, without casts or `&`.
fn receiving_variable(line: &str) -> Option<String> {
    const CALLS: [&str; 5] = [
        "cudaMalloc",
        "cudaHostAlloc",
        "cudaHostRegister",
        "cuMemAlloc",
        "cuMemHost",
    ];
    let calls: Vec<_> = CALLS
        .iter()
        .flat_map(|call| line.match_indices(call))
        .filter(|(start, _)| {
            let after_name =
                line[*start..].trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
            after_name.trim_start().starts_with(['(', '<'])
        })
        .collect();
    let [(start, _)] = calls[..] else { return None };
    let argument = line[start..].split_once('(')?.1.split_once(',')?.0;
    // What follows the last `&`, or else the last cast.
    let name = match argument.rsplit_once('&') {
        Some((_, name)) => name,
        None => argument.rsplit(['*', '(']).next()?,
    };
    let name = name.trim_matches(|c: char| c.is_whitespace() || "()".contains(c));
    let plain = |c: char| c.is_alphanumeric() || "_.->[]:+ ".contains(c);
    (!name.is_empty() && name.chars().all(plain)).then(|| name.to_owned())
}

/// What a line of Python assigns to. Of cuda-python's `status, pointer = …`, the last.
fn assigned_variable(line: &str) -> Option<String> {
    let (targets, value) = line.split_once('=')?;
    let name = targets.split(':').next()?.rsplit(',').next()?.trim();
    let name = name
        .strip_suffix(')')
        .filter(|_| targets.trim_start().starts_with('('))
        .unwrap_or(name);
    let is_plain = |c: char| c.is_alphanumeric() || "_.[]\"'".contains(c);
    let is_assignment =
        !value.starts_with('=') && targets.matches('(').count() == targets.matches(')').count();
    (is_assignment && !["", "_"].contains(&name) && name.chars().all(is_plain)).then(|| name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variable_is_read_from_the_call_or_left_out() {
        for (line, expected) in [
            ("CHECK(cudaMallocManaged(&a_new, nx * ny));", Some("a_new")),
            (
                "cudaMalloc((void **)&plan[i].data, n);",
                Some("plan[i].data"),
            ),
            (
                "cudaMalloc(reinterpret_cast<void**>(&(s->p)), n);",
                Some("s->p"),
            ),
            ("cudaHostRegister((void *)buffer, n, 0);", Some("buffer")),
            ("cudaMallocHost(flags + gpu, 4);", Some("flags + gpu")),
            ("cudaMalloc(&a, 4); cudaMalloc(&b, 4);", None),
            ("cudaHostAlloc(&p, 4, cudaHostAllocPortable);", Some("p")),
            ("cudaMalloc(", None),
            ("thrust::device_vector<int> v(n, 0);", None),
        ] {
            assert_eq!(receiving_variable(line).as_deref(), expected, "{line}");
        }
    }

    #[test]
    fn the_variable_is_what_the_line_assigns_to() {
        for (line, expected) in [
            ("grid = cupy.zeros(n, dtype=float)", Some("grid")),
            ("    self.parts[gpu] = lib.make(n)", Some("self.parts[gpu]")),
            ("err, halo = driver.cuMemAllocManaged(n, 1)", Some("halo")),
            ("(err, halo) = driver.cuMemAlloc(n)", Some("halo")),
            ("größe: int = make(n)", Some("größe")),
            ("run(a, size=4)", None),
            ("if make(n) == 0:", None),
            ("total += make(n)", None),
            ("return make(n)", None),
        ] {
            assert_eq!(assigned_variable(line).as_deref(), expected, "{line}");
        }
    }
}
