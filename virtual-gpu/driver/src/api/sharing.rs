//! Memory and events that are shared with other processes.

use uvmprof_virtual_abi::*;

use crate::memory::ipc;
use crate::memory::physical::Physical;
use crate::memory::value::Value;
use crate::streams::event::Event;

entry_points! {
    cuIpcGetMemHandle(handle, address) => handle.put_with(|| ipc::export(address));
    cuIpcOpenMemHandle, cuIpcOpenMemHandle_v2(address, handle, flags) =>
        address.put_with(|| ipc::open(handle, flags));
    cuIpcCloseMemHandle(address) => ipc::close(address);
    cuIpcGetEventHandle(handle, event) => handle.put(Event::get(event)?.export()?);
    cuIpcOpenEventHandle(event, handle) => event.put_with(|| Event::import(handle));

    cuMemExportToShareableHandle(descriptor, memory, kind, flags) => {
        ensure(!descriptor.is_null() && flags == 0, Error::InvalidValue)?;
        // SAFETY: for this kind of handle, the caller passed a place for an `int`.
        unsafe { Value::Narrow(Physical::get(memory)?.export(kind)? as u32).write(descriptor) }
    };
    cuMemImportFromShareableHandle(memory, descriptor, kind) =>
        memory.put_with(|| Physical::import(descriptor as i32, kind));
}
