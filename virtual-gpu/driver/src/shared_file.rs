//! Files in memory, through which mappings and processes share a GPU's memory and events.
//!
//! A file's name holds its id and its GPU, so a descriptor is all that another process needs. An
//! IPC handle names the exporter's descriptor, which the importer opens under `/proc`.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, RawFd};
use std::process;

use uvmprof_virtual_abi::{Address, Error, IpcHandle, Result, ensure, given};

use crate::handles::unique_id;

const NAME: &str = "uvmprof-shared-";

/// What an IPC handle is for.
#[derive(Clone, Copy)]
pub enum HandleKind {
    Memory = 0x6d65_6d6f,
    Event = 0x6576_6e74,
}

pub struct SharedFile {
    file: File,
    /// The same in every process, and no other file on the machine has it.
    pub id: u64,
    /// Of the GPU that it stands for.
    pub slot: u8,
}

impl SharedFile {
    pub fn create(slot: u8, bytes: u64) -> Result<Self> {
        // Under 2^53, so that any reader of the log's JSON keeps it exact.
        let id = u64::from(process::id()) << 31 | unique_id();
        let name = CString::new(format!("{NAME}{id}-{slot}")).expect("numbers hold no NUL");
        let created = Self {
            file: memory_file(&name)?,
            id,
            slot,
        };
        created.resize(bytes).map(|()| created)
    }

    pub fn resize(&self, bytes: u64) -> Result {
        self.file
            .set_len(bytes)
            .map_err(|_| Error::MemoryAllocation)
    }

    pub fn bytes(&self) -> u64 {
        self.file.metadata().map_or(0, |file| file.len())
    }

    /// The process that created it.
    pub fn process(&self) -> u32 {
        (self.id >> 31) as u32
    }

    pub fn map(&self, offset: u64, bytes: u64) -> Result<Mapping> {
        let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED);
        let (anywhere, descriptor) = (std::ptr::null_mut(), self.file.as_raw_fd());
        // SAFETY: the kernel picks an unused range.
        let start = unsafe {
            libc::mmap(
                anywhere,
                bytes as _,
                protection,
                flags,
                descriptor,
                offset as _,
            )
        };
        ensure(start != libc::MAP_FAILED, Error::MemoryAllocation)?;
        Ok(Mapping {
            start: start as Address,
            bytes,
        })
    }

    /// A descriptor for the program to own. It keeps the memory alive.
    pub fn export_descriptor(&self) -> Result<RawFd> {
        let reopened = Self::import_descriptor(self.file.as_raw_fd());
        Ok(reopened
            .map_err(|_| Error::OperatingSystem)?
            .file
            .into_raw_fd())
    }

    pub fn import_descriptor(descriptor: RawFd) -> Result<Self> {
        given(Self::open(&format!("/proc/self/fd/{descriptor}")))
    }

    /// A handle for this file and for three numbers, which works while the file is open here.
    pub fn export_handle(&self, kind: HandleKind, [a, b, c]: [u64; 3]) -> IpcHandle {
        let descriptor = self.file.as_raw_fd() as u64;
        let words = [
            kind as u64,
            process::id().into(),
            descriptor,
            self.id,
            a,
            b,
            c,
            0,
        ];
        IpcHandle(std::array::from_fn(|at| {
            words[at / 8].to_le_bytes()[at % 8]
        }))
    }

    /// As on hardware, the process that exported a handle cannot open it.
    pub fn import_handle(kind: HandleKind, handle: IpcHandle) -> Result<(Self, [u64; 3])> {
        let words = handle.0.as_chunks().0;
        let [found_kind, process, descriptor, id, a, b, c] =
            std::array::from_fn(|at| u64::from_le_bytes(words[at]));
        ensure(found_kind == kind as u64, Error::InvalidValue)?;
        ensure(
            process != u64::from(process::id()),
            Error::DeviceUninitialized,
        )?;
        let file = Self::open(&format!("/proc/{process}/fd/{descriptor}"));
        let file = file.filter(|file| file.id == id);
        Ok((file.ok_or(Error::InvalidResourceHandle)?, [a, b, c]))
    }

    fn open(link: &str) -> Option<Self> {
        let target = fs::read_link(link).ok()?;
        let name = target.to_str()?.strip_prefix("/memfd:")?;
        let (id, slot) = name
            .strip_prefix(NAME)?
            .split(' ')
            .next()?
            .split_once('-')?;
        Some(Self {
            id: id.parse().ok()?,
            slot: slot.parse().ok()?,
            file: File::options().read(true).write(true).open(link).ok()?,
        })
    }
}

/// Part of a file in this process's memory, until it is dropped.
pub struct Mapping {
    pub start: Address,
    bytes: u64,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: these pages are this mapping's own, and whatever uses them keeps it alive.
        unsafe { libc::munmap(self.start as _, self.bytes as usize) };
    }
}

/// An empty file that lives in memory.
pub fn memory_file(name: &CStr) -> Result<File> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) };
    ensure(descriptor >= 0, Error::MemoryAllocation)?;
    // SAFETY: the descriptor is open, and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(descriptor) })
}
