//! System calls on the views.

use std::io;
use std::ops::Range;

use uvmprof_virtual_abi::Address;

pub fn checked(result: i32) -> io::Result<i32> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(result),
    }
}

pub fn protect(range: &Range<Address>, protection: i32) -> io::Result<()> {
    let bytes = (range.end - range.start) as usize;
    // SAFETY: the views are ours, and are reached only through raw pointers.
    checked(unsafe { libc::mprotect(range.start as _, bytes, protection) }).map(drop)
}

pub fn advise(range: &Range<Address>, advice: i32) -> io::Result<()> {
    let bytes = (range.end - range.start) as usize;
    // SAFETY: as in `protect`.
    checked(unsafe { libc::madvise(range.start as _, bytes, advice) }).map(drop)
}
