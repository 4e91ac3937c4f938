//! Defining C entry points.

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
