//! Finding entry points and error names.

use uvmprof_virtual_abi::*;

use super::address_of;
use crate::driver;

/// `CUdriverProcAddressQueryResult`.
const FOUND: u32 = 0;
const NO_SUCH_NAME: u32 = 1;
const VERSION_TOO_OLD: u32 = 2;

entry_points! {
    cuGetProcAddress(name, address, version, flags) =>
        look_up(name, address, version, flags)
            .and_then(|outcome| ensure(outcome == FOUND, Error::SymbolNotFound));
    cuGetProcAddress_v2(name, address, version, flags, outcome) =>
        look_up(name, address, version, flags).map(|found| outcome.offer(found));
    cuGetErrorName(status, name) => describe(status, name, |names| names.driver.as_deref());
    cuGetErrorString(status, text) => describe(status, text, |names| Some(&names.description));
    cuGetExportTable(..) => {
        ensure(!is_called_by_a_compiler(), Error::InvalidValue)?;
        stop(
            "this program, or a library in it, has NVIDIA's static CUDA runtime linked in, which \
             works only with NVIDIA's driver; link it with uvmprof-cc or `-cudart shared` (under CMake, set \
             CMAKE_CUDA_RUNTIME_LIBRARY=Shared)"
        )
    };
}

/// NVRTC and nvJitLink ask for a private table too, but do without it.
fn is_called_by_a_compiler() -> bool {
    let mut callers = [std::ptr::null_mut(); 8];
    // SAFETY: there is room for that many, and `dladdr` takes any address and gives a C string.
    unsafe {
        libc::backtrace(callers.as_mut_ptr(), callers.len() as i32);
        callers.into_iter().any(|caller| {
            let mut object: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(caller, &mut object) != 0 && {
                let path = std::ffi::CStr::from_ptr(object.dli_fname).to_string_lossy();
                path.contains("libnvrtc") || path.contains("libnvJitLink")
            }
        })
    }
}

fn look_up(name: Text, address: Out<usize>, version: i32, flags: u64) -> Result<u32> {
    ensure(
        version <= crate::device::settings::VERSION && flags <= PER_THREAD_LOOKUP,
        Error::InvalidValue,
    )?;
    let name = name.name()?;
    let best = resolve(name, version.min(driver::version()), flags);
    address.put(best.map_or(0, address_of))?;
    Ok(match (best, forms_of(name).next()) {
        (Some(_), _) => FOUND,
        (None, Some(_)) => VERSION_TOO_OLD,
        (None, None) => NO_SUCH_NAME,
    })
}

fn describe(
    status: Status,
    text: Out<*const c_char>,
    pick: fn(&StatusNames) -> Option<&std::ffi::CStr>,
) -> Result {
    let found = StatusNames::of(status)
        .filter(|names| names.driver.is_some())
        .and_then(pick);
    text.put(found.map_or(std::ptr::null(), |text| text.as_ptr()))?;
    ensure(found.is_some(), Error::InvalidValue)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_entry_point_has_an_address_of_its_own() {
        let addresses = HashSet::<usize>::from_iter(ENTRY_POINTS.iter().map(address_of));
        assert_eq!(addresses.len(), ENTRY_POINTS.len());
    }

    #[test]
    fn versions_and_flags_choose_among_forms() {
        let symbol = |name: &std::ffi::CStr, version, flags| {
            let mut address = 0;
            let outcome = look_up(name.into(), Out::new(&mut address), version, flags).unwrap();
            let found = ENTRY_POINTS.iter().find(|form| address_of(form) == address);
            found.map(EntryPoint::symbol_str).ok_or(outcome)
        };
        assert_eq!(symbol(c"cuCtxCreate", 12040, 0), Ok("cuCtxCreate_v3"));
        assert_eq!(symbol(c"cuCtxCreate", 13010, 2), Ok("cuCtxCreate_v4"));
        assert_eq!(symbol(c"cuLaunchKernel", 12060, 1), Ok("cuLaunchKernel"));
        assert_eq!(
            symbol(c"cuMemPrefetchAsync", 12010, 2),
            Ok("cuMemPrefetchAsync_ptsz")
        );
        assert_eq!(symbol(c"cuLaunchKernelEx", 11050, 0), Err(VERSION_TOO_OLD));
        assert_eq!(symbol(c"cuMemAlloc_v2", 12060, 0), Err(NO_SUCH_NAME));
    }
}
