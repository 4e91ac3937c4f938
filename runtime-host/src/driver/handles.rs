//! A type for each kind of the driver's handles.

use uvmprof_cuda_abi::Handle;

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name(pub Handle);
    )*};
}

handles! {
    Context,
    Stream,
    Module,
    /// A `CUmodule` or a `CUlibrary`.
    Code,
    /// A `CUfunction`, or a `CUkernel` passed off as one.
    Function,
    Event,
    Graph,
    Node,
    Executable,
}
