//! Calls that map memory a second time, or pass it between processes.

use std::ffi::c_void;

use uvmprof_cuda_abi::{FABRIC_HANDLE, FILE_DESCRIPTOR_HANDLE};

use super::define::hooks;
use super::memory::{allocate, free};
use super::recording::{after, around};
use crate::intercept::process;
use crate::recorder::MemoryBlock;
use crate::recorder::identity::ShareableHandle;

/// `place` must hold a handle of this `CUmemAllocationHandleType`.
unsafe fn shareable_handle(place: *const c_void, kind: u32) -> ShareableHandle {
    // SAFETY: the caller's promise.
    unsafe {
        match kind {
            FILE_DESCRIPTOR_HANDLE => ShareableHandle::File(*place.cast()),
            FABRIC_HANDLE => ShareableHandle::Fabric(*place.cast()),
            _ => ShareableHandle::Unknown,
        }
    }
}

hooks! { |call, stream, real|
    cuIpcGetMemHandle | cuMemPoolExportPointer (handle, address) =>
        after(call, |session| session.allocations.exported(address, &*handle));
    cuIpcOpenMemHandle | cuIpcOpenMemHandle_v2 (address, handle, _) => allocate(call, || MemoryBlock::opened(&handle, *address));
    cuIpcCloseMemHandle (address) => around(call, |session| match session.allocations.close_unless_last(address) {
        true => call(),
        false => free(address, 1, call),
    });
    cuMemPoolImportPointer (address, _, handle) => allocate(call, || MemoryBlock::imported(&*handle, *address));

    cuMemCreate (memory, ..) => after(call, |session| session.physical_handles.created(*memory));
    cuMemRetainAllocationHandle (memory, address) => after(call, |session| {
        if let Some(identity) = session.allocations.identity_at(address) {
            session.physical_handles.retained(*memory, identity);
        }
    });
    cuMemRelease (memory) => {
        process::session().inspect(|session| session.physical_handles.release(memory));
        call()
    };
    cuMemExportToShareableHandle (shared, memory, kind, _) =>
        after(call, |session| session.physical_handles.exported(session.sink, memory, shareable_handle(shared, kind)));
    cuMemImportFromShareableHandle (memory, shared, kind) => after(call, |session| {
        // A descriptor is passed by value, and a fabric handle by pointer.
        let place = if kind == FILE_DESCRIPTOR_HANDLE { (&raw const shared).cast() } else { shared as _ };
        session.physical_handles.imported(session.sink, *memory, shareable_handle(place, kind))
    });

    cuMemMap (address, bytes, offset, memory, _) => after(call, |session| {
        let physical = session.physical_handles.get(memory).map(|identity| (identity, offset));
        session.add_allocation(MemoryBlock::mapped(memory, physical, address, bytes))
    });
    cuMemUnmap (address, bytes) => free(address, bytes, call);
}
