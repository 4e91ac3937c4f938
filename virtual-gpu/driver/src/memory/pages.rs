//! Where the host keeps the bytes of a chunk.
//!
//! Device memory starts out private, which lets it be poisoned without being touched. Exporting it
//! moves it to a shared file, at a moment when no kernel or copy is using it. A kernel that
//! spins lets go of its memory now and then, so that moment comes.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::{Condvar, Mutex};
use uvmprof_virtual_abi::{Address, Result};

use crate::shared_file::SharedFile;

/// Whatever must live for a chunk's pages to stay where they are.
pub type Backing = Box<dyn Any + Send + Sync>;

pub struct Pages {
    /// Where the host finds the first byte.
    host: AtomicU64,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    users: usize,
    /// Whether an export waits for the users to finish.
    is_move_due: bool,
    _backing: Backing,
    file: Option<Arc<SharedFile>>,
}

impl Pages {
    pub fn new(host: Address, backing: Backing) -> Self {
        Self {
            host: host.into(),
            state: Mutex::new(State {
                users: 0,
                is_move_due: false,
                _backing: backing,
                file: None,
            }),
            changed: Condvar::new(),
        }
    }

    /// It stays good from [`Self::begin_use`] until [`Self::end_use`].
    pub fn host(&self) -> Address {
        self.host.load(Relaxed)
    }

    pub fn begin_use(&self) {
        let mut state = self.state.lock();
        (self.changed).wait_while(&mut state, |state| state.is_move_due && state.users == 0);
        state.users += 1;
    }

    pub fn end_use(&self) {
        self.state.lock().users -= 1;
        self.changed.notify_all();
    }

    /// The file that holds them from now on. There are `bytes` of them, on the GPU in `slot`.
    pub fn share(&self, slot: u8, bytes: u64) -> Result<Arc<SharedFile>> {
        let mut state = self.state.lock();
        while state.file.is_none() && state.users > 0 {
            state.is_move_due = true;
            self.changed.wait(&mut state);
        }
        state.is_move_due = false;
        self.changed.notify_all();
        if let Some(file) = &state.file {
            return Ok(file.clone());
        }
        let file = SharedFile::create(slot, bytes)?;
        let mapping = file.map(0, bytes)?;
        // SAFETY: both have that many bytes, and nothing else uses either.
        unsafe { (mapping.start as *mut u8).copy_from(self.host() as _, bytes as usize) };
        self.host.store(mapping.start, Relaxed);
        state._backing = Box::new(mapping);
        Ok(state.file.insert(file.into()).clone())
    }
}
