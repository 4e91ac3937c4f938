//! Calls that give the program a function or a kernel.

use super::define::hooks;
use crate::driver::{Code, Function, functions};

hooks! { |call, stream, real|
    Lookup:
    cuModuleGetFunction (found, module, name) => functions::look_up(false, Code(module), name, call, || Function(*found));
    cuLibraryGetKernel (found, library, name) => functions::look_up(true, Code(library), name, call, || Function(*found));
    cuKernelGetFunction (found, kernel) => functions::resolve(Function(kernel), call, || Function(*found));
    cuModuleEnumerateFunctions | cuLibraryEnumerateKernels (found, count, _) =>
        functions::enumerate(call, || (0..count as usize).map(|at| Function(*found.add(at))));
}
