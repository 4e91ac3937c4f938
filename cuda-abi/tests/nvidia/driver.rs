//! Names, versions and stream forms. Without a GPU, the driver can still look functions up.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString, c_void};
use std::mem::transmute;
use std::os::unix::ffi::OsStringExt;

use uvmprof_cuda_abi::*;

struct Driver(*mut c_void);

impl Driver {
    fn load() -> Self {
        let path = crate::folders("UVMPROF_TEST_DRIVER")[0].join("cuda-compat/libcuda.so.1");
        let path = CString::new(path.into_os_string().into_vec()).unwrap();
        // SAFETY: loading the driver starts nothing.
        let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) };
        assert!(!library.is_null(), "{path:?} does not load");
        Self(library)
    }

    fn exported(&self, symbol: &CStr) -> usize {
        // SAFETY: the library stays loaded.
        unsafe { libc::dlsym(self.0, symbol.as_ptr()) as usize }
    }

    fn version(&self) -> i32 {
        let (address, mut version) = (self.exported(c"cuDriverGetVersion"), 0);
        // SAFETY: the other tests check this signature.
        let status =
            unsafe { transmute::<usize, function::cuDriverGetVersion>(address)(&mut version) };
        status.result().unwrap();
        version
    }

    fn look_up(&self, name: &CStr, version: i32, flags: u64) -> usize {
        let (address, mut found) = (self.exported(c"cuGetProcAddress_v2"), 0);
        // SAFETY: the other tests check this signature.
        let _ = unsafe {
            let look_up = transmute::<usize, function::cuGetProcAddress_v2>(address);
            look_up(name.as_ptr(), &mut found, version, flags, &mut 0)
        };
        found
    }
}

#[test]
fn every_request_resolves_to_the_symbol_that_the_driver_gives() {
    let driver = Driver::load();
    let newest = driver.version();
    assert!(newest >= 13020);
    // Each version that changed anything, and the one before it.
    let versions = ENTRY_POINTS
        .iter()
        .flat_map(|it| [it.version - 1, it.version]);
    let versions = BTreeSet::from_iter(versions.filter(|version| *version <= newest));
    let mut wrong = BTreeMap::new();
    for name in BTreeSet::from_iter(ENTRY_POINTS.iter().map(EntryPoint::name)) {
        let c_name = CString::new(name).unwrap();
        for &version in &versions {
            for flags in [0, PER_THREAD_LOOKUP] {
                let ours = resolve(name, version, flags).map(|it| driver.exported(it.symbol));
                let theirs = Some(driver.look_up(&c_name, version, flags)).filter(|at| *at != 0);
                if ours != theirs {
                    wrong.entry(name).or_insert((version, flags));
                }
            }
        }
    }
    assert_eq!(wrong, BTreeMap::new());
}

#[test]
fn every_entry_point_is_what_its_own_request_resolves_to() {
    for it in ENTRY_POINTS {
        assert_eq!(resolve(it.name(), it.version, it.flags()), Some(it));
    }
}
