//! The dynamic sections of the objects in this process.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{ptr, slice};

use crate::os::loader::Scope;

const DT_STRTAB: u64 = 5;
const DT_STRSZ: u64 = 10;
const DT_SONAME: u64 = 14;
const PAGE_BYTES: usize = 4096;

/// `Elf64_Dyn`: a tag and its value.
type Entry = [u64; 2];

/// The public start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    base: usize,
    file: *const c_char,
    entries: *mut Entry,
}

/// `entries` must be a loaded object's dynamic section.
unsafe fn value_of(entries: *mut Entry, tag: u64) -> Option<*mut u64> {
    // SAFETY: the section ends with a tag of 0.
    unsafe {
        let all = (0..).map(|at| entries.add(at));
        let found = all
            .take_while(|it| (**it)[0] != 0)
            .find(|it| (**it)[0] == tag)?;
        Some(&raw mut (*found)[1])
    }
}

/// Loads a library for good, and hides its soname if it was not loaded before.
///
/// The loader would otherwise give it to a library that the program loads later, in place of the
/// version that that one ships and needs.
pub fn load_unlisted(file: &Path) -> Result<Scope, String> {
    if let Some(loaded) = Scope::of_library(file) {
        return Ok(loaded);
    }
    // SAFETY: the file is CUPTI, or the user said so. Its link map lives while it is open, and the
    // page of its dynamic section holds only data.
    unsafe {
        let (mut handle, mut map) =
            open(&CString::new(file.as_os_str().as_bytes()).unwrap_or_default())?;
        // The loader also remembers the name that it was asked for.
        if !file.as_os_str().as_bytes().contains(&b'/') {
            let found = CStr::from_ptr((*map).file).to_owned();
            libc::dlclose(handle);
            (handle, map) = open(&found)?;
        }
        if let Some(soname) = value_of((*map).entries, DT_SONAME) {
            let page = soname.map_addr(|address| address & !(PAGE_BYTES - 1));
            if libc::mprotect(page.cast(), PAGE_BYTES, libc::PROT_READ | libc::PROT_WRITE) == 0 {
                // An offset into the strings: "libcupti.so.12" becomes "ibcupti.so.12".
                *soname += 1;
            }
        }
        Ok(Scope(handle as usize))
    }
}

unsafe fn open(file: &CStr) -> Result<(*mut c_void, *const LinkMap), String> {
    let mut map: *const LinkMap = ptr::null();
    // SAFETY: the caller vouches for the library. A failure leaves a C string for `dlerror`.
    unsafe {
        let handle = libc::dlopen(file.as_ptr(), libc::RTLD_LAZY);
        if handle.is_null()
            || libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) != 0
        {
            return Err(CStr::from_ptr(libc::dlerror())
                .to_string_lossy()
                .into_owned());
        }
        Ok((handle, map))
    }
}

/// The files that define or use one of these symbols. The executable's name is empty.
pub fn objects_that_name(symbols: &[&CStr]) -> Vec<PathBuf> {
    type Search<'a> = (&'a [&'a CStr], Vec<PathBuf>);
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        data: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes an object that stays loaded meanwhile, and our own `Search`.
        unsafe {
            let ((symbols, found), info) = (&mut *data.cast::<Search<'_>>(), &*info);
            let mut names = strings_of(info)
                .unwrap_or_default()
                .split(|byte| *byte == 0);
            if names.any(|name| symbols.iter().any(|symbol| symbol.to_bytes() == name)) {
                found.push(OsStr::from_bytes(CStr::from_ptr(info.dlpi_name).to_bytes()).into());
            }
        }
        0
    }
    let mut search: Search<'_> = (symbols, Vec::new());
    // SAFETY: `visit` takes this type.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}

unsafe fn strings_of(info: &libc::dl_phdr_info) -> Option<&[u8]> {
    // SAFETY: the caller passes a loaded object, whose headers describe mapped memory.
    unsafe {
        let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
        let section = headers.iter().find(|it| it.p_type == libc::PT_DYNAMIC)?;
        let entries = info.dlpi_addr.wrapping_add(section.p_vaddr) as *mut Entry;
        let (start, bytes) = (
            *value_of(entries, DT_STRTAB)?,
            *value_of(entries, DT_STRSZ)?,
        );
        // The loader has made it an address, but for the kernel's own library.
        (start >= info.dlpi_addr).then(|| slice::from_raw_parts(start as *const u8, bytes as usize))
    }
}
