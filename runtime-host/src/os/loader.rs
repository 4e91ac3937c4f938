//! The executable and the libraries that make up the process.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

macro_rules! c_string {
    ($text:expr) => {
        match std::ffi::CStr::from_bytes_with_nul(concat!($text, "\0").as_bytes()) {
            Ok(text) => text,
            Err(_) => unreachable!(),
        }
    };
}
pub(crate) use c_string;

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

pub fn real_dlsym() -> Dlsym {
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    let mut real = REAL.load(Ordering::Relaxed);
    if real.is_null() {
        // SAFETY: both names are C strings. Every x86-64 glibc has this version.
        real = unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()) };
        REAL.store(real, Ordering::Relaxed);
    }
    // SAFETY: this library links to the C library's `dlvsym`, and `dlsym` lives beside that.
    unsafe { std::mem::transmute::<*mut c_void, Dlsym>(real) }
}

/// The file of the object that holds `address`, unless that is the heap's or a stack's.
pub fn path_of(address: *const c_void) -> Option<PathBuf> {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` takes any address, and on success gives the object's name as a C string.
    let name = unsafe {
        (libc::dladdr(address, info.as_mut_ptr()) != 0)
            .then(|| CStr::from_ptr(info.assume_init().dli_fname))
    };
    Some(OsStr::from_bytes(name?.to_bytes()).into())
}

/// This library's. Its folder is named after the build.
pub fn own_path() -> PathBuf {
    path_of(own_path as *const c_void).unwrap_or_default()
}

/// A handle for `dlsym`.
#[derive(Clone, Copy, PartialEq)]
pub struct Scope(pub usize);

impl Scope {
    /// All that is loaded globally.
    pub const GLOBAL: Self = Self(0);
    /// The part of that which comes after this library.
    pub const NEXT: Self = Self(usize::MAX);

    /// As [`Self::GLOBAL`], but in the loader's order: a search from here starts with this library.
    pub fn of_program() -> Self {
        // SAFETY: nothing is loaded.
        Self(unsafe { libc::dlopen(ptr::null(), libc::RTLD_LAZY) } as usize)
    }

    /// A library that is loaded already, with those that it needs. It then stays loaded.
    pub fn of_library(path: &Path) -> Option<Self> {
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        // SAFETY: the path is a C string, and nothing new is loaded.
        Self::found(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) })
            .map(|handle| Self(handle as usize))
    }

    pub fn symbol(self, name: &CStr) -> Option<*mut c_void> {
        // SAFETY: the handle is never closed, and the name is a C string.
        Self::found(unsafe { real_dlsym()(self.0 as *mut c_void, name.as_ptr()) })
    }

    /// The library in which it finds a function, unless that is this one.
    pub fn library_with(self, name: &CStr) -> Option<Self> {
        let path = path_of(self.symbol(name)?)?;
        Self::of_library(&path).filter(|_| path != own_path())
    }

    /// Clears a failure, which the program might take for its own.
    fn found(address: *mut c_void) -> Option<*mut c_void> {
        // SAFETY: it has no precondition.
        unsafe { libc::dlerror() };
        (!address.is_null()).then_some(address)
    }
}

/// Also one that was loaded for another's use alone.
pub fn any_library_with(name: &CStr) -> Option<Scope> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let paths = maps
        .split(|it| *it == b'\n')
        .filter_map(|line| line.get(line.iter().position(|it| *it == b'/')?..));
    paths
        .filter_map(|it| Scope::of_library(OsStr::from_bytes(it).as_ref()))
        .find_map(|it| it.library_with(name))
}
