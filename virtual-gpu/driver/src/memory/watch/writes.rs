//! Tells a page that was written from one that was only read. Kernels differ in what they offer.

use std::fs;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use linux_raw_sys::general::{
    UFFD_API, UFFD_FEATURE_WP_ASYNC, UFFD_USER_MODE_ONLY, UFFDIO_REGISTER_MODE_WP, uffdio_api,
    uffdio_range, uffdio_register, uffdio_writeprotect,
};
use linux_raw_sys::ioctl::{UFFDIO_API, UFFDIO_REGISTER, UFFDIO_WRITEPROTECT};
use uvmprof_virtual_abi::Address;
use uvmprof_virtual_machine::PAGE_BYTES;

use super::system::{advise, checked, protect};
use super::tables::PageTables;

/// Bits of an entry of `pagemap`.
const SOFT_DIRTY: u64 = 1 << 55;
const WRITE_PROTECTED: u64 = 1 << 57;
/// From `linux/userfaultfd.h`.
const UFFDIO_WRITEPROTECT_MODE_WP: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Touch {
    Read = 1,
    /// It may have been read too.
    Write = 2,
    Either = 3,
}

pub enum Writes {
    /// Distributions' kernels mark each written page.
    SoftDirty,
    /// Since Linux 6.7 the kernel lifts a userfaultfd's write protection by itself.
    Protected(OwnedFd),
    Unknown,
}

fn control<T>(file: &OwnedFd, request: u32, mut argument: T) -> io::Result<()> {
    // SAFETY: each caller gives the structure that its request takes.
    checked(unsafe { libc::ioctl(file.as_raw_fd(), request.into(), &raw mut argument) }).map(drop)
}

fn span(range: &Range<Address>) -> uffdio_range {
    uffdio_range {
        start: range.start,
        len: range.end - range.start,
    }
}

impl Writes {
    /// The first way that works on `view`, which is not yet in use.
    pub fn find(view: &Range<Address>) -> Self {
        let ways = [Self::soft_dirty, Self::protected].into_iter();
        let mut offered = ways.filter_map(|way| way(view).ok());
        (offered.find(|way| way.works_at(view.start).unwrap_or(false))).unwrap_or(Self::Unknown)
    }

    fn soft_dirty(_: &Range<Address>) -> io::Result<Self> {
        // Until then, all of a new mapping counts as written.
        fs::write("/proc/self/clear_refs", "4").map(|()| Self::SoftDirty)
    }

    fn protected(view: &Range<Address>) -> io::Result<Self> {
        // The flag makes it unprivileged, and costs nothing: no fault is ever handed to us.
        let flags = libc::O_CLOEXEC | UFFD_USER_MODE_ONLY as i32;
        // SAFETY: the call makes a descriptor, which nothing else owns.
        let file = unsafe {
            OwnedFd::from_raw_fd(checked(libc::syscall(libc::SYS_userfaultfd, flags) as i32)?)
        };
        let api = uffdio_api {
            api: UFFD_API.into(),
            features: UFFD_FEATURE_WP_ASYNC.into(),
            ioctls: 0,
        };
        control(&file, UFFDIO_API, api)?;
        let registration = uffdio_register {
            range: span(view),
            mode: UFFDIO_REGISTER_MODE_WP.into(),
            ioctls: 0,
        };
        control(&file, UFFDIO_REGISTER, registration)?;
        Ok(Self::Protected(file))
    }

    /// Reads one page, writes the next, and does both to a third.
    fn works_at(&self, start: Address) -> io::Result<bool> {
        let pages = start..start + 3 * PAGE_BYTES;
        let page = |number: u64| (start + number * PAGE_BYTES) as *mut u8;
        protect(&pages, libc::PROT_READ | libc::PROT_WRITE)?;
        self.expect(&pages)?;
        // SAFETY: the pages are writable, and are never given to the program.
        unsafe {
            page(1).write_volatile(page(0).read_volatile());
            page(2).write_volatile(page(2).read_volatile());
        }
        let mut seen = Vec::new();
        PageTables::open()?.each_run(
            pages.clone(),
            |entry| self.touch(entry),
            |run, touch| {
                seen.push(((run.end - run.start) / PAGE_BYTES, touch));
                Ok(())
            },
        )?;
        advise(&pages, libc::MADV_REMOVE)?;
        protect(&pages, libc::PROT_NONE)?;
        Ok(seen == [(1, Touch::Read), (2, Touch::Write)])
    }

    /// Whether a read counts as a write on a page that [`Self::expect`] was never given.
    pub fn must_expect(&self) -> bool {
        matches!(self, Self::Protected(_))
    }

    /// Gets ready for the next touch of pages that are not mapped.
    pub fn expect(&self, pages: &Range<Address>) -> io::Result<()> {
        let Self::Protected(file) = self else {
            return Ok(());
        };
        let (range, mode) = (span(pages), UFFDIO_WRITEPROTECT_MODE_WP);
        control(
            file,
            UFFDIO_WRITEPROTECT,
            uffdio_writeprotect { range, mode },
        )
    }

    /// Of a mapped page.
    pub fn touch(&self, entry: u64) -> Touch {
        match self {
            Self::SoftDirty if entry & SOFT_DIRTY == 0 => Touch::Read,
            Self::Protected(_) if entry & WRITE_PROTECTED != 0 => Touch::Read,
            Self::SoftDirty | Self::Protected(_) => Touch::Write,
            Self::Unknown => Touch::Either,
        }
    }
}
