//! The state of an event that several processes record and wait for.
//!
//! Each record takes the next number. The event's page holds the latest number, and then a ring of
//! those that have happened: records in different streams may happen in any order.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use uvmprof_virtual_abi::{Error, IpcHandle, Result, ensure};
use uvmprof_virtual_machine::PAGE_BYTES;

use crate::shared_file::{HandleKind, Mapping, SharedFile};

const WORDS: usize = PAGE_BYTES as usize / size_of::<u64>();
const POLL_GAP: Duration = Duration::from_micros(50);

/// All this process's events are in one file, because MPI libraries create hundreds.
static FILE: Mutex<Option<SharedFile>> = Mutex::new(None);

pub struct SharedEvent {
    page: Mapping,
    /// None if it was imported.
    pub handle: Option<IpcHandle>,
}

impl SharedEvent {
    pub fn create() -> Result<Arc<Self>> {
        let mut file = FILE.lock();
        let file = match &mut *file {
            Some(file) => file,
            none => none.insert(SharedFile::create(0, 0)?),
        };
        let offset = file.bytes();
        file.resize(offset + PAGE_BYTES)?;
        Ok(Arc::new(Self {
            page: file.map(offset, PAGE_BYTES)?,
            handle: Some(file.export_handle(HandleKind::Event, [offset, 0, 0])),
        }))
    }

    pub fn open(handle: IpcHandle) -> Result<Arc<Self>> {
        let (file, [offset, ..]) = SharedFile::import_handle(HandleKind::Event, handle)?;
        ensure(offset < file.bytes(), Error::InvalidValue)?;
        let page = file.map(offset, PAGE_BYTES)?;
        Ok(Arc::new(Self { page, handle: None }))
    }

    /// A new record, which every process now sees as the latest.
    pub fn record(self: &Arc<Self>) -> SharedRecord {
        SharedRecord(self.clone(), self.words()[0].fetch_add(1, SeqCst) + 1)
    }

    /// One that has happened, if there has been none.
    pub fn latest(self: &Arc<Self>) -> SharedRecord {
        SharedRecord(self.clone(), self.words()[0].load(SeqCst))
    }

    fn words(&self) -> &[AtomicU64; WORDS] {
        // SAFETY: the mapping is one aligned page, which every process uses only through atomics.
        unsafe { &*(self.page.start as *const _) }
    }
}

/// An event, and the number of one of its records.
#[derive(Clone)]
pub struct SharedRecord(Arc<SharedEvent>, u64);

impl SharedRecord {
    pub fn reach(&self) {
        self.place().fetch_max(self.1, SeqCst);
    }

    pub fn is_reached(&self) -> bool {
        self.place().load(SeqCst) >= self.1
    }

    pub fn wait(&self) {
        while !self.is_reached() {
            std::thread::sleep(POLL_GAP);
        }
    }

    fn place(&self) -> &AtomicU64 {
        &self.0.words()[1 + self.1 as usize % (WORDS - 1)]
    }
}
