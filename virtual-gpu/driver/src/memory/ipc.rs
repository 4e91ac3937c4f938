//! Device memory that one process exports with an IPC handle, and others open.
//!
//! As on hardware, a handle stands for the whole allocation that holds the pointer, opening it maps
//! that allocation's whole chunk, and the exporter's GPU need not be visible to the importer.

use std::sync::Arc;

use parking_lot::Mutex;
use uvmprof_virtual_abi::*;

use super::allocation::Allocation;
use super::chunk::{Block, Chunk};
use super::class::{Class, Origin};
use super::kind::Kind;
use super::mapping::{Addresses, GRANULE};
use crate::context::Context;
use crate::device::properties;
use crate::driver::Driver;
use crate::shared_file::{HandleKind, SharedFile};
use crate::streams::capture;

/// `CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS`.
const ENABLE_PEER_ACCESS: u32 = 1;

static IMPORTS: Mutex<Vec<Import>> = Mutex::new(Vec::new());

struct Import {
    handle: IpcHandle,
    context: Arc<Context>,
    /// The exporting process, and the slot of its GPU.
    source: (u32, u8),
    file_id: u64,
    allocation: Arc<Allocation>,
    /// How many more times it was opened than closed.
    references: u32,
}

pub fn export(address: Address) -> Result<IpcHandle> {
    Context::current()?;
    let found = Allocation::containing(address);
    let allocation = given(found.filter(|found| found.class().is_ipc_capable()))?;
    let chunk = &allocation.block.chunk;
    let file = (chunk.pages).share(chunk.class.gpu.slot, chunk.range.end - chunk.range.start)?;
    let offset = allocation.address - chunk.range.start;
    allocation.log_sharing(&file, offset);
    // The id tells it from an earlier allocation at the same place.
    Ok(file.export_handle(
        HandleKind::Memory,
        [offset, allocation.bytes, allocation.id],
    ))
}

pub fn open(handle: IpcHandle, flags: u32) -> Result<Address> {
    let context = Context::current()?;
    capture::forbid_unsafe_call()?;
    ensure(flags <= ENABLE_PEER_ACCESS, Error::InvalidValue)?;
    let mut imports = IMPORTS.lock();
    let is_ours = |import: &Import| import.context.id == context.id;
    if let Some(import) = (imports.iter_mut()).find(|it| is_ours(it) && it.handle == handle) {
        import.references += 1;
        return Ok(import.allocation.address);
    }

    let (file, [offset, bytes, _]) = SharedFile::import_handle(HandleKind::Memory, handle)?;
    ensure(
        offset.saturating_add(bytes) <= file.bytes(),
        Error::InvalidValue,
    )?;
    let (source, own_slot) = ((file.process(), file.slot), context.gpu.slot);
    let is_peer = flags == ENABLE_PEER_ACCESS && properties::are_peers(own_slot, file.slot);
    ensure(
        own_slot == file.slot || is_peer,
        Error::PeerAccessUnsupported,
    )?;
    // Of each GPU here, only one context may open the handles of each GPU there.
    let is_rival =
        |it: &Import| !is_ours(it) && (it.source, it.context.gpu.slot) == (source, own_slot);
    ensure(!imports.iter().any(is_rival), Error::MapBufferObjectFailed)?;

    let chunk = match imports
        .iter()
        .find(|it| is_ours(it) && it.file_id == file.id)
    {
        Some(neighbour) => neighbour.allocation.block.chunk.clone(),
        None => map(&file, &context)?,
    };
    let start = chunk.range.start + offset;
    let allocation = Allocation::new(
        Block {
            chunk,
            range: start..start + bytes,
        },
        bytes,
        0,
    )
    .list();
    allocation.log_start(Some(context.gpu.ordinal));
    allocation.log_sharing(&file, offset);
    imports.push(Import {
        handle,
        context,
        source,
        file_id: file.id,
        allocation,
        references: 1,
    });
    Ok(start)
}

fn map(file: &SharedFile, context: &Arc<Context>) -> Result<Arc<Chunk>> {
    let (addresses, mapping) = (
        Addresses::take(file.bytes(), GRANULE)?,
        file.map(0, file.bytes())?,
    );
    let class = Class {
        kind: Kind::Device,
        gpu: Driver::gpu_in_slot(file.slot).unwrap_or(context.gpu),
        origin: Origin::Imported(context.clone()),
    };
    let (range, host) = (addresses.range.clone(), mapping.start);
    Ok(
        Block::over(class, range, host, Box::new((mapping, addresses)))
            .chunk
            .clone(),
    )
}

/// The last close waits for the context's work, as a free does.
pub fn close(address: Address) -> Result {
    let current = Context::current()?;
    capture::forbid_unsafe_call()?;
    let mut imports = IMPORTS.lock();
    let at = given(
        imports
            .iter()
            .position(|it| it.allocation.address == address),
    )?;
    imports[at].references -= 1;
    if imports[at].references == 0 {
        let import = imports.swap_remove(at);
        drop(imports);
        import.context.schedule.wait_for_everything();
        import.allocation.end_now();
    }
    current.after_waiting()
}

pub fn close_all(context_id: u64) {
    for import in IMPORTS
        .lock()
        .extract_if(.., |it| it.context.id == context_id)
    {
        import.allocation.end_now();
    }
}
