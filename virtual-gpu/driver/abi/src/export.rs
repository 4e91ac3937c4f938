//! Defining C entry points.

use crate::Handle;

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

/// Defines each `$symbol` as a C function that passes `$body` to `$call` as a closure.
///
/// The body gives a `Result`, and sees the symbol's [`DefaultStream`] as `DEFAULT`.
#[macro_export]
macro_rules! export {
    ($call:path, [$($symbol:ident)+] $parameters:tt => $body:expr) => {
        $($crate::export!($call, $symbol $parameters => $body);)+
    };
    ($call:path, $symbol:ident ($($name:ident: $type:ty),* $(,)?) => $body:expr) => {
        /// The CUDA function of this name.
        ///
        /// # Safety
        ///
        /// The arguments must be as NVIDIA's reference for it requires.
        #[unsafe(no_mangle)]
        #[allow(clippy::too_many_arguments)]
        pub unsafe extern "C" fn $symbol($($name: $type),*) -> $crate::Status {
            #[allow(dead_code)]
            const DEFAULT: $crate::DefaultStream = $crate::DefaultStream::of(stringify!($symbol));
            // Hooks tell variants apart by address, so the compiler must not merge equal ones.
            ::std::hint::black_box(stringify!($symbol));
            $call(|| $body)
        }
    };
}

/// Defines C functions that stop the run with their own names.
#[macro_export]
macro_rules! export_unsupported {
    ($($symbol:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $symbol() -> ! {
            $crate::stop_unsupported(stringify!($symbol))
        }
    )*};
}
