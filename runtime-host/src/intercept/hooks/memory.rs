//! Calls that give the program memory, or take it back.

use std::ffi::CStr;

use uvmprof_trace::Memory;

use super::define::hooks;
use super::recording::{Call, after, around, on_success, with_gap};
use crate::driver::{Context, SUCCESS, Status, Stream, memory_at};
use crate::intercept::process;
use crate::recorder::{MemoryBlock, collectors};

pub fn allocate(call: Call<'_>, made: impl FnOnce() -> MemoryBlock) -> Status {
    after(call, |session| session.add_allocation(made()))
}

/// Frees what starts in these bytes.
pub fn free(address: u64, bytes: u64, call: Call<'_>) -> Status {
    around(call, |session| {
        session
            .allocations
            .free(address..address.saturating_add(bytes), call)
    })
}

/// A captured allocation or free is a graph's memory node, and is recorded when the graph runs.
fn in_stream(stream: Stream, call: Call<'_>, record: impl FnOnce() -> Status) -> Status {
    if !stream.executes() {
        return call();
    }
    process::session().inspect(|session| collectors::before_work(session, stream));
    record()
}

hooks! { |call, stream, real|
    cuMemAlloc_v2 (address, bytes) => allocate(call, || MemoryBlock::new(Memory::Device, *address, bytes));
    cuMemAllocPitch_v2 (address, pitch, _, height, _) =>
        allocate(call, || MemoryBlock::new(Memory::Device, *address, *pitch * height));
    cuMemAllocManaged (address, bytes, _) => allocate(call, || MemoryBlock::new(Memory::Managed, *address, bytes));
    cuMemAllocHost_v2 | cuMemHostAlloc (address, bytes, ..) => allocate(call, || MemoryBlock::pinned(*address, bytes));
    cuMemHostRegister | cuMemHostRegister_v2 (address, bytes, _) => allocate(call, || MemoryBlock::pinned(address, bytes));
    cuMemAllocAsync | cuMemAllocFromPoolAsync (address, bytes, .., handle) =>
        in_stream(stream(handle), call, || allocate(call, || MemoryBlock::pooled(memory_at(*address), *address, bytes)));

    // These may wait for kernels.
    cuMemFree_v2 | cuMemFreeHost (address) =>
        around(call, |session| collectors::wait(session, Context::current, false, || free(address, 1, call)));
    cuMemHostUnregister (address) => free(address, 1, call);
    cuMemFreeAsync (address, handle) => in_stream(stream(handle), call, || free(address, 1, call));

    cuMulticastBindMem | cuMulticastBindMem_v2 | cuMulticastBindAddr | cuMulticastBindAddr_v2
    | cuLogicalEndpointBindAddr | cuLogicalEndpointBindMem (..) =>
        with_gap(call, "some memory is bound to a multicast object or a fabric endpoint; accesses through that do not show on it");

    cuExternalMemoryGetMappedBuffer (address, _, buffer) =>
        allocate(call, || MemoryBlock::new(Memory::Device, *address, (*buffer).bytes));

    // It lives until its address is given out again. Here and below we ask a second time, as the
    // program may have left out the address or the size.
    cuGraphicsResourceGetMappedPointer_v2 (_, _, resource) => allocate(call, || {
        let (mut address, mut bytes) = (0, 0);
        let _ = real(&mut address, &mut bytes, resource);
        MemoryBlock::new(Memory::Device, address, bytes)
    });
    cuModuleGetGlobal_v2 | cuLibraryGetGlobal | cuLibraryGetManaged (_, _, code, name) => on_success(call, || {
        let (mut address, mut bytes) = (0, 0);
        if let Some(session) = process::session()
            && real(&mut address, &mut bytes, code, name) == SUCCESS
        {
            session.add_variable(&CStr::from_ptr(name).to_string_lossy(), address, bytes as u64);
        }
    });
}
