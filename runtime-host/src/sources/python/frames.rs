//! Reads this thread's Python frames without the interpreter's lock.
//!
//! Taking that could deadlock: its holder may be waiting for a lock that our caller has. It is not
//! needed, because a thread's frames stand still while the thread is in native code, and what they
//! refer to is immutable. CPython has no interface for this, so the layouts are from its headers.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use crate::os::loader::Scope;

type Address = usize;

/// Byte offsets, for one minor version.
struct Layout {
    version: &'static str,
    /// The pointers to follow from the thread's state to its innermost frame.
    to_frame: &'static [usize],
    /// In a frame.
    previous: usize,
    code: usize,
    position: Position,
    /// In a code object. Its name follows.
    file: usize,
    /// Where a string's characters start: if they are ASCII, and if not.
    characters: (usize, usize),
}

enum Position {
    /// Where the instruction's index is in a frame, and the bytes that it counts in.
    Index(usize, c_int),
    /// Where its address is in a frame, and where instructions start in a code object.
    Pointer(usize, usize),
}

#[rustfmt::skip]
const LAYOUTS: [Layout; 7] = {
    use Position::*;
    [
        Layout { version: "3.8.", to_frame: &[24], previous: 24, code: 32, position: Index(104, 1), file: 104, characters: (48, 72) },
        Layout { version: "3.9.", to_frame: &[24], previous: 24, code: 32, position: Index(104, 1), file: 104, characters: (48, 72) },
        Layout { version: "3.10.", to_frame: &[24], previous: 24, code: 32, position: Index(96, 2), file: 104, characters: (48, 72) },
        Layout { version: "3.11.", to_frame: &[56, 8], previous: 48, code: 32, position: Pointer(56, 184), file: 112, characters: (48, 72) },
        Layout { version: "3.12.", to_frame: &[56, 0], previous: 8, code: 0, position: Pointer(56, 192), file: 112, characters: (40, 56) },
        Layout { version: "3.13.", to_frame: &[72], previous: 8, code: 0, position: Pointer(56, 200), file: 112, characters: (40, 56) },
        Layout { version: "3.14.", to_frame: &[72], previous: 8, code: 0, position: Pointer(56, 208), file: 112, characters: (40, 56) },
    ]
};

/// From 3.14, the low bits of a frame's reference say how it is counted.
const TAGS: Address = 3;
const TYPE: usize = 8;
const STRING_LENGTH: usize = 16;
const STRING_STATE: usize = 32;
const COMPACT: u8 = 0x20;
const ASCII: u8 = 0x40;

/// None of these functions needs the lock.
struct Interpreter {
    layout: &'static Layout,
    is_running: unsafe extern "C" fn() -> c_int,
    thread_state: unsafe extern "C" fn() -> Address,
    line_at: unsafe extern "C" fn(Address, c_int) -> c_int,
    code_type: Address,
}

/// Looks for it outside the cell's lock: `dlsym` waits for a thread that is loading a library,
/// which may be calling us.
fn interpreter() -> &'static Option<Interpreter> {
    static FOUND: OnceLock<Option<Interpreter>> = OnceLock::new();
    FOUND.get().unwrap_or_else(|| {
        let found = find_interpreter();
        FOUND.get_or_init(|| found)
    })
}

fn find_interpreter() -> Option<Interpreter> {
    let symbol = |name| Scope::GLOBAL.symbol(name).map(|address| address as Address);
    // SAFETY: the types are those of `Python.h`.
    unsafe {
        let version =
            function::<unsafe extern "C" fn() -> *const c_char>(symbol(c"Py_GetVersion")?);
        let version = CStr::from_ptr(version()).to_string_lossy();
        let code_type = symbol(c"PyCode_Type")?;
        // Free-threaded and reference-tracing builds have more before an object's type.
        (read::<Address>(code_type + TYPE) == symbol(c"PyType_Type")?).then_some(Interpreter {
            layout: (LAYOUTS.iter()).find(|layout| version.starts_with(layout.version))?,
            is_running: function(symbol(c"Py_IsInitialized")?),
            thread_state: function(symbol(c"PyGILState_GetThisThreadState")?),
            line_at: function(symbol(c"PyCode_Addr2Line")?),
            code_type,
        })
    }
}

unsafe fn function<F: Copy>(address: Address) -> F {
    // SAFETY: the caller names the function's type.
    unsafe { std::mem::transmute_copy(&address) }
}

unsafe fn read<T>(address: Address) -> T {
    // SAFETY: the caller knows that one is there.
    unsafe { (address as *const T).read() }
}

/// Good only until this thread returns to Python.
pub struct LiveFrame {
    interpreter: &'static Interpreter,
    frame: Address,
    code: Address,
}

/// Innermost first. There are none unless a known CPython called us.
pub fn live_frames() -> impl Iterator<Item = LiveFrame> {
    interpreter().iter().flat_map(|interpreter| {
        let layout = interpreter.layout;
        let follow = |from: Address, offset: usize| {
            // SAFETY: each pointer is null, or leads to what the layout says.
            Some(unsafe { read::<Address>(from + offset) } & !TAGS).filter(|to| *to != 0)
        };
        // SAFETY: both may be called at any time. The states go only after the first turns false.
        let state =
            unsafe { ((interpreter.is_running)() != 0).then(|| (interpreter.thread_state)()) };
        let innermost = (layout.to_frame.iter())
            .fold(state.filter(|state| *state != 0), |at, offset| {
                follow(at?, *offset)
            });
        std::iter::successors(innermost, move |frame| follow(*frame, layout.previous)).filter_map(
            move |frame| {
                // A frame that only marks a call from C may have None here.
                let code = follow(frame, layout.code)
                    .filter(|code| follow(*code, TYPE) == Some(interpreter.code_type))?;
                Some(LiveFrame {
                    interpreter,
                    frame,
                    code,
                })
            },
        )
    })
}

impl LiveFrame {
    pub fn file(&self) -> String {
        self.text(self.interpreter.layout.file)
    }

    pub fn function(&self) -> String {
        self.text(self.interpreter.layout.file + size_of::<Address>())
    }

    pub fn line(&self) -> Option<u32> {
        // SAFETY: the frame and its code are as the layout says.
        let line = unsafe {
            let offset = match self.interpreter.layout.position {
                Position::Index(at, unit) => read::<c_int>(self.frame + at) * unit,
                Position::Pointer(at, start) => {
                    read::<Address>(self.frame + at).wrapping_sub(self.code + start) as c_int
                }
            };
            (self.interpreter.line_at)(self.code, offset)
        };
        line.try_into().ok()
    }

    /// A string of the code object.
    fn text(&self, offset: usize) -> String {
        let (ascii, other) = self.interpreter.layout.characters;
        // SAFETY: a compact string holds `length` characters of `width` bytes after its header.
        unsafe {
            let string = read::<Address>(self.code + offset);
            let (length, state) = (
                read::<usize>(string + STRING_LENGTH),
                read::<u8>(string + STRING_STATE),
            );
            if state & COMPACT == 0 {
                return String::new();
            }
            let start = string + if state & ASCII != 0 { ascii } else { other };
            let width = usize::from(state >> 2 & 7);
            let character = |index: usize| match (width, start + index * width) {
                (1, at) => read::<u8>(at).into(),
                (2, at) => read::<u16>(at).into(),
                (_, at) => read::<u32>(at),
            };
            let characters = (0..length).map(character).map(char::from_u32);
            characters
                .map(|it| it.unwrap_or(char::REPLACEMENT_CHARACTER))
                .collect()
        }
    }
}
