//! Which physical memory an allocation shows, so that all its mappings, in any process, count as one.

use std::collections::HashMap;
use std::os::fd::RawFd;

use parking_lot::Mutex;
use twox_hash::XxHash3_128;
use uvmprof_cuda_abi::{Handle, IpcHandle};
use uvmprof_trace::{Event, MemoryId};

use crate::os::{clock, file_marks};
use crate::sink::Sink;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Identity {
    pub id: MemoryId,
    /// Whether it came from another process.
    pub is_imported: bool,
}

impl Identity {
    /// Of memory that this process made. No other process has the id.
    pub fn new() -> Self {
        let parts = [
            std::process::id().into(),
            clock::ORIGIN.unix_ns,
            clock::now().0,
        ];
        let id = MemoryId(XxHash3_128::oneshot(
            parts.map(u64::to_le_bytes).as_flattened(),
        ));
        Self {
            id,
            is_imported: false,
        }
    }

    pub fn imported(handle: &IpcHandle) -> Self {
        Self {
            id: id_of(handle),
            is_imported: true,
        }
    }
}

/// The exporter and the importer see the same bytes.
pub fn id_of(handle: &IpcHandle) -> MemoryId {
    MemoryId(XxHash3_128::oneshot(&handle.0))
}

/// The form in which memory from `cuMemCreate` passes between processes.
pub enum ShareableHandle {
    File(RawFd),
    Fabric(IpcHandle),
    Unknown,
}

/// The memory behind each of the program's `CUmemGenericAllocationHandle`s, and how many times it
/// has yet to release that handle.
#[derive(Default)]
pub struct PhysicalHandles(Mutex<HashMap<Handle, (Identity, u32)>>);

impl PhysicalHandles {
    /// `None` for a multicast object.
    pub fn get(&self, handle: Handle) -> Option<Identity> {
        Some(self.0.lock().get(&handle)?.0)
    }

    pub fn created(&self, handle: Handle) {
        self.0.lock().insert(handle, (Identity::new(), 1));
    }

    /// The program has got one more reference to `handle`. Gives the memory that it already stood
    /// for, or else `memory`.
    pub fn retained(&self, handle: Handle, memory: Identity) -> Identity {
        let mut handles = self.0.lock();
        let (memory, references) = handles.entry(handle).or_insert((memory, 0));
        *references += 1;
        *memory
    }

    /// To be called before the driver is: another thread may then be given the handle.
    pub fn release(&self, handle: Handle) {
        let mut handles = self.0.lock();
        match handles.get_mut(&handle) {
            Some((_, references @ 2..)) => *references -= 1,
            _ => drop(handles.remove(&handle)),
        }
    }

    pub fn exported(&self, sink: &dyn Sink, handle: Handle, shared: ShareableHandle) {
        let public = match shared {
            // If this fails, the importer says so.
            ShareableHandle::File(file) => file_marks::mark(file, Identity::new().id.0 as u64)
                .ok()
                .map(id_of_mark),
            ShareableHandle::Fabric(bytes) => Some(id_of(&bytes)),
            ShareableHandle::Unknown => None,
        };
        if let Some((memory, public)) = self.get(handle).zip(public) {
            sink.record(Event::Export(memory.id, public));
        }
    }

    pub fn imported(&self, sink: &dyn Sink, handle: Handle, shared: ShareableHandle) {
        let public = match shared {
            ShareableHandle::File(file) => file_marks::mark_of(file).map(id_of_mark),
            ShareableHandle::Fabric(bytes) => Some(id_of(&bytes)),
            ShareableHandle::Unknown => None,
        };
        let id = public.unwrap_or_else(|| {
            sink.gap("some imported memory is of unknown origin, so sharing with the process that exported it does not show");
            Identity::new().id
        });
        // The driver may give a handle that the program has already.
        let known = self.retained(
            handle,
            Identity {
                id,
                is_imported: true,
            },
        );
        if known.id != id {
            sink.record(Event::Export(known.id, id));
        }
    }
}

fn id_of_mark(mark: u64) -> MemoryId {
    MemoryId(mark.into())
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn an_importer_learns_the_exporters_id_or_says_that_it_cannot() {
        let events = Mutex::new(Vec::new());
        let (exporter, importer) = (PhysicalHandles::default(), PhysicalHandles::default());
        let files = [(); 2].map(|()| File::open("/dev/zero").unwrap());
        let file = |at: usize| ShareableHandle::File(files[at].as_raw_fd());
        let fabric = || ShareableHandle::Fabric(IpcHandle([7; 64]));
        exporter.created(Handle(1));
        exporter.exported(&events, Handle(1), file(0));
        exporter.exported(&events, Handle(1), fabric());
        importer.imported(&events, Handle(1), file(0));
        importer.imported(&events, Handle(2), fabric());
        importer.imported(&events, Handle(3), file(1));

        let own = exporter.get(Handle(1)).unwrap().id;
        let exports = [1, 2].map(|at| Event::Export(own, importer.get(Handle(at)).unwrap().id));
        let events = events.into_inner();
        assert_eq!(events[..2], exports);
        assert!(matches!(&events[2..], [Event::Gap(gap)] if gap.contains("unknown origin")));
    }

    #[test]
    fn a_handle_is_forgotten_with_its_last_reference() {
        let handles = PhysicalHandles::default();
        handles.created(Handle(1));
        let memory = handles.retained(Handle(1), Identity::new());
        for expected in [Some(memory), None] {
            handles.release(Handle(1));
            assert_eq!(handles.get(Handle(1)), expected);
        }
    }
}
