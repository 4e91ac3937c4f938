//! What is known of an entry point, and the macro that expands the table of them.

use std::ffi::CStr;

use crate::{ENTRY_POINTS, Handle};

/// `CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM`.
pub const PER_THREAD_LOOKUP: u64 = 2;

/// One version of one driver function.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EntryPoint {
    /// What the driver exports it as.
    pub symbol: &'static CStr,
    /// The CUDA version that introduced it: 12060 for 12.6.
    pub version: i32,
}

impl EntryPoint {
    pub(crate) const fn new(symbol_and_nul: &'static str, version: i32) -> Self {
        match CStr::from_bytes_with_nul(symbol_and_nul.as_bytes()) {
            Ok(symbol) => Self { symbol, version },
            Err(_) => unreachable!(),
        }
    }

    /// The symbol, as a Rust string.
    pub const fn symbol_str(&self) -> &'static str {
        match self.symbol.to_str() {
            Ok(symbol) => symbol,
            Err(_) => unreachable!(),
        }
    }

    /// The name that `cuGetProcAddress` knows it by: the symbol without its suffixes.
    pub fn name(&self) -> &'static str {
        let symbol = self.symbol_str();
        symbol.split_once('_').map_or(symbol, |(name, _)| name)
    }

    pub const fn default_stream(&self) -> DefaultStream {
        DefaultStream::of(self.symbol_str())
    }

    /// The flags with which `cuGetProcAddress` gives it.
    pub const fn flags(&self) -> u64 {
        match self.default_stream() {
            DefaultStream::Legacy => 0,
            DefaultStream::PerThread => PER_THREAD_LOOKUP,
        }
    }
}

/// All versions and stream forms of the function that `cuGetProcAddress` knows as `name`.
pub fn forms_of(name: &str) -> impl Iterator<Item = &'static EntryPoint> {
    let starts_alike =
        move |form: &&EntryPoint| form.symbol.to_bytes().starts_with(name.as_bytes());
    (ENTRY_POINTS.iter().filter(starts_alike)).filter(move |form| form.name() == name)
}

/// What `cuGetProcAddress` gives: the newest form that `version` had. If a per-thread form is
/// asked for and the function has any, no other will do.
pub fn resolve(name: &str, version: i32, flags: u64) -> Option<&'static EntryPoint> {
    let has_such_a_form = forms_of(name).any(|form| form.flags() == flags);
    let flags = if has_such_a_form { flags } else { 0 };
    forms_of(name)
        .filter(|form| form.version <= version && form.flags() == flags)
        .max_by_key(|form| form.version)
}

/// What a null stream means to an entry point.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DefaultStream {
    /// The context's one stream that orders itself against all blocking streams.
    Legacy,
    /// The calling thread's own stream.
    PerThread,
}

impl DefaultStream {
    /// The meaning for the entry point named `symbol`, which its suffix tells.
    pub const fn of(symbol: &str) -> Self {
        match symbol.as_bytes() {
            [.., b'_', b'p', b't', b's', b'z'] | [.., b'_', b'p', b't', b'd', b's'] => {
                Self::PerThread
            }
            _ => Self::Legacy,
        }
    }

    /// `stream`, with null replaced by the handle that names this default.
    pub fn resolve(self, stream: Handle) -> Handle {
        match (stream, self) {
            (Handle::NULL, Self::Legacy) => Handle::LEGACY_STREAM,
            (Handle::NULL, Self::PerThread) => Handle::PER_THREAD_STREAM,
            _ => stream,
        }
    }
}

/// Expands `table.rs`. The first token is a `$`, for the macros that this one defines.
macro_rules! table {
    (
        $dollar:tt
        $($($symbol:ident $version:literal $(/ $twin:ident $twin_version:literal)?),+ ($($parameters:tt)*);)*
        @without_signatures $($other:ident $other_version:literal,)*
    ) => {
        table!(@entries $($($symbol $version $($twin $twin_version)?)+)* $($other $other_version)*);
        table!(@macros $dollar $({$([$symbol $($twin)?])+} ($($parameters)*))* @others $($other)*);
    };
    (@entries $($symbol:ident $version:literal)*) => {
        /// Each entry point, by its symbol.
        #[allow(non_upper_case_globals)]
        pub mod entry {
            use crate::EntryPoint;
            $(pub const $symbol: EntryPoint = EntryPoint::new(concat!(stringify!($symbol), "\0"), $version);)*
        }

        /// Every entry point.
        pub static ENTRY_POINTS: &[crate::EntryPoint] = &[$(entry::$symbol),*];
    };
    (@function $symbol:ident ($($name:ident: $type:ty),*)) => {
        pub type $symbol = unsafe extern "C" fn($($name: $type),*) -> Status;
    };
    (@macros $dollar:tt $({$([$symbol:ident $($twin:ident)?])+} $parameters:tt)* @others $($other:ident)*) => {
        /// The type of each entry point that has a signature, by its symbol.
        #[allow(non_camel_case_types)]
        pub mod function {
            use crate::raw::*;
            $($(
                table!(@function $symbol $parameters);
                $(pub type $twin = $symbol;)?
            )+)*
        }

        /// Hands one signature to another macro. `signature!(cuStreamQuery, callback, rest)` is
        /// `callback! { [cuStreamQuery cuStreamQuery_ptsz] (stream: Handle) rest }`.
        #[macro_export]
        macro_rules! signature {$($(
            ($symbol, $dollar callback:ident, $dollar($dollar rest:tt)*) => {
                $dollar callback! { [$symbol $($twin)?] $parameters $dollar($dollar rest)* }
            };
        )+)*}

        /// Hands the whole table to another macro: each row in the form that [`signature!`] gives,
        /// then `@without_signatures` and the other symbols.
        #[macro_export]
        macro_rules! for_all_entry_points {
            ($dollar callback:ident) => {
                $dollar callback! { $($([$symbol $($twin)?] $parameters)+)* @without_signatures $($other)* }
            };
        }
    };
}
