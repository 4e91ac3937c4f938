//! Which line of the program made an allocation.

use std::ffi::c_void;

use uvmprof_trace::{Frame, Site};

use super::expressions::{self, Source, assigned_variable, receiving_variable};
use crate::os::loader;

const MAX_ADDRESSES: usize = 48;
pub const MAX_FRAMES: usize = 8;
const SYSTEM_LIBRARIES: [&str; 9] = [
    "libuvmprof",
    "libc10",
    "librmm.",
    "libcuda.",
    "libcudart.",
    "libc.",
    "libpthread.",
    "libstdc++.",
    "libgomp.",
];
/// Where a stack passes from a native library into Python.
const INTERPRETER: [&str; 4] = ["libffi", "_ctypes.", "libpython", "python"];
const SYSTEM_HEADERS: [&str; 7] = [
    "/nvtx3/",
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
    /// Of a call that gave memory this name.
    Named(CallStack, String),
    Known(Site),
}

impl Origin {
    /// `script` has the frames of the Python script that this thread is running, if any.
    pub fn here(script: Vec<Frame>) -> Self {
        Self::Call(CallStack::capture(script))
    }

    /// Scripts make arrays at a high rate, and their native frames say nothing.
    pub fn of_array(script: Vec<Frame>) -> Self {
        match script.is_empty() {
            true => Self::here(script),
            false => Self::Call(CallStack {
                addresses: Vec::new(),
                script,
            }),
        }
    }

    pub fn named(script: Vec<Frame>, name: &str) -> Self {
        Self::Named(CallStack::capture(script), name.into())
    }

    /// From return addresses, innermost first.
    pub fn of_stack(addresses: Vec<usize>) -> Self {
        Self::Call(CallStack {
            addresses,
            script: Vec::new(),
        })
    }

    pub fn resolve(self) -> Site {
        match self {
            Self::Call(stack) => stack.resolve(),
            Self::Named(stack, name) => with_name(stack.resolve().frames, name),
            Self::Known(site) => site,
        }
    }
}

/// Its line is the one that spells the name, and not that of a helper which passes it on.
fn with_name(mut frames: Vec<Frame>, name: String) -> Site {
    let lines = frames.iter().map(Source::of).enumerate();
    let own = lines
        .filter_map(|(index, it)| Some((index, it?)))
        .find(|it| it.1.line().contains(&format!("\"{name}\"")));
    frames.drain(..own.as_ref().map_or(0, |it| it.0));
    Site {
        expressions: own.and_then(|(_, source)| expressions::of_variable(source.line(), &name)),
        variable: Some(name),
        frames,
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
        let source = Source::of(innermost);
        let variable = source.as_ref().and_then(|it| assigned_variable(it.line()));
        Site {
            variable: variable.or_else(|| self.resolve_native().variable),
            frames: self.script.clone(),
            expressions: source.and_then(|it| expressions::in_python(it.line())),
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
        let expressions = expressions::in_cpp(frames.iter().map(Source::of));
        let innermost = || receiving_variable(Source::of(frames.first()?)?.line());
        Site {
            variable: expressions
                .as_ref()
                .map(|it| it.variable.clone())
                .or_else(innermost),
            expressions,
            frames,
        }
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
