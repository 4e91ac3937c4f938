//! The driver's functions, found as NVIDIA's runtime finds them, so that hooks see the same calls.
#![allow(dead_code, non_snake_case, clippy::too_many_arguments)]

use std::ffi::{CStr, CString};
use std::sync::{LazyLock, OnceLock};

use uvmprof_virtual_abi::*;

type GetProcAddress = extern "C" fn(Text, Out<usize>, i32, u64, Out<u32>) -> Status;

static GET_PROC_ADDRESS: LazyLock<Option<GetProcAddress>> = LazyLock::new(|| {
    // SAFETY: both names are C strings, and the symbol has this type in `cuda.h`.
    unsafe {
        let library = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW);
        if library.is_null() {
            return None;
        }
        let symbol = libc::dlsym(library, c"cuGetProcAddress_v2".as_ptr());
        std::mem::transmute::<*mut c_void, Option<GetProcAddress>>(symbol)
    }
});

/// A driver function's address, null if there is none, and the driver's account of the search.
pub fn look_up(name: &CStr, version: i32, flags: u64) -> Result<(usize, u32)> {
    let get = GET_PROC_ADDRESS.ok_or(Error::InsufficientDriver)?;
    let mut outcome = 0;
    let address =
        Out::receive(|address| get(name.into(), address, version, flags, Out::new(&mut outcome)))?;
    Ok((address, outcome))
}

fn address_of(cache: &OnceLock<Result<usize>>, entry_point: &EntryPoint) -> Result<usize> {
    *cache.get_or_init(|| {
        let name = CString::new(entry_point.name()).expect("identifiers hold no NUL");
        match look_up(&name, entry_point.version, entry_point.flags())? {
            (0, _) => Err(Error::CallRequiresNewerDriver),
            (address, _) => Ok(address),
        }
    })
}

/// The result that `call` writes.
pub fn ask<T: Default>(call: impl FnOnce(Out<T>) -> Result) -> Result<T> {
    Out::receive(|place| call(place).into())
}

/// Makes a function of each signature. One that has a per-thread form first takes which to call.
macro_rules! functions {
    ($([$($symbol:ident)+] ($($parameters:tt)*))* @without_signatures $($other:ident)*) => {
        $(functions!(@function [$($symbol)+] $($parameters)*);)*
    };
    (@function [$symbol:ident] $($name:ident: $type:ty),*) => {
        pub fn $symbol($($name: $type),*) -> Result {
            static ADDRESS: OnceLock<Result<usize>> = OnceLock::new();
            functions!(@call address_of(&ADDRESS, &entry::$symbol)?, $($name: $type),*)
        }
    };
    (@function [$symbol:ident $per_thread:ident] $($name:ident: $type:ty),*) => {
        pub fn $symbol(default: DefaultStream, $($name: $type),*) -> Result {
            static ADDRESSES: [OnceLock<Result<usize>>; 2] = [const { OnceLock::new() }; 2];
            let address = match default {
                DefaultStream::Legacy => address_of(&ADDRESSES[0], &entry::$symbol),
                DefaultStream::PerThread => address_of(&ADDRESSES[1], &entry::$per_thread),
            };
            functions!(@call address?, $($name: $type),*)
        }
    };
    (@call $address:expr, $($name:ident: $type:ty),*) => {{
        type Function = extern "C" fn($($type),*) -> Status;
        // SAFETY: the driver gave this address for the entry point that has this signature.
        let function = unsafe { std::mem::transmute::<usize, Function>($address) };
        function($($name),*).result()
    }};
}

for_all_entry_points!(functions);
