//! Calls that load or link code.

use std::ptr::null_mut;

use super::define::hooks;
use crate::driver::{InputKind, Loader, Options};
use crate::intercept::process;
use crate::recorder::load::links::{self, Link, Place};
use crate::recorder::load::{from_file, from_memory};

/// As for [`Loader::new`].
unsafe fn loader(count: u32, names: *mut u32, values: *mut usize) -> Loader {
    // SAFETY: the caller's promise.
    unsafe {
        Loader::new(count, names, values, || {
            process::session()?.contexts.handles().pop()
        })
    }
}

hooks! { |call, stream, real|
    cuModuleLoad (code, path) => from_file(loader(0, null_mut(), null_mut()), code, path, call);
    cuModuleLoadData | cuModuleLoadFatBinary (code, image) => from_memory(loader(0, null_mut(), null_mut()), code, image, call);
    cuModuleLoadDataEx (code, image, count, names, values) => from_memory(loader(count, names, values), code, image, call);

    cuLibraryLoadData (code, image, jit_names, jit_values, jit_count, names, values, count) => {
        let loader = loader(jit_count, jit_names, jit_values).of_library(Options::copy(count, names, values));
        from_memory(loader, code, image, call)
    };
    cuLibraryLoadFromFile (code, path, jit_names, jit_values, jit_count, names, values, count) => {
        let loader = loader(jit_count, jit_names, jit_values).of_library(Options::copy(count, names, values));
        from_file(loader, code, path, call)
    };

    cuLinkCreate | cuLinkCreate_v2 (count, names, values, link) =>
        links::create(Link::with_options(Options::copy(count, names, values)), link, call);
    cuLinkAddData | cuLinkAddData_v2 (link, kind, data, bytes, _, count, names, values) =>
        links::add(link, (kind, Some(InputKind(kind))), Place::Memory(data, bytes), Options::copy(count, names, values), call);
    cuLinkAddFile | cuLinkAddFile_v2 (link, kind, path, count, names, values) =>
        links::add(link, (kind, Some(InputKind(kind))), Place::File(path), Options::copy(count, names, values), call);
    cuLinkComplete (link, cubin, _) => links::complete(link, cubin, call);
    cuLinkDestroy (link) => links::destroy(link, call);
}
