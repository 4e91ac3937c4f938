//! Copies and memsets.

use uvmprof_virtual_abi::*;

use crate::context::Context;
use crate::memory::transfer::{self, Call, Extent, Side};
use crate::work::stream::Stream;

/// Each row makes a synchronous pair of entry points, and an asynchronous pair that also takes a
/// stream. The body is a function of the stream and of which pair was called.
macro_rules! transfers {
    ($(
        $legacy:ident $per_thread:ident $legacy_async:ident $per_thread_async:ident $version:literal
        ($($name:ident: $type:ty),*) => $body:expr;
    )*) => {
        entry_points! {$(
            $legacy $version, $per_thread 7000 ($($name: $type),*) =>
                $body(&Stream::get(DEFAULT, Handle::NULL)?, Call::Synchronous);
            $legacy_async $version, $per_thread_async 7000 ($($name: $type,)* stream: Handle) =>
                $body(&Stream::get(DEFAULT, stream)?, Call::Asynchronous);
        )*}
    };
}

transfers! {
    cuMemcpy cuMemcpy_ptds cuMemcpyAsync cuMemcpyAsync_ptsz 4000
        (to: Address, from: Address, bytes: u64) =>
        copy(Side::anywhere(to), Side::anywhere(from), bytes, 1);
    cuMemcpyHtoD_v2 cuMemcpyHtoD_v2_ptds cuMemcpyHtoDAsync_v2 cuMemcpyHtoDAsync_v2_ptsz 3020
        (to: Address, from: Address, bytes: u64) =>
        copy(Side::device(to), Side::anywhere(from), bytes, 1);
    cuMemcpyDtoH_v2 cuMemcpyDtoH_v2_ptds cuMemcpyDtoHAsync_v2 cuMemcpyDtoHAsync_v2_ptsz 3020
        (to: Address, from: Address, bytes: u64) =>
        copy(Side::anywhere(to), Side::device(from), bytes, 1);
    cuMemcpyDtoD_v2 cuMemcpyDtoD_v2_ptds cuMemcpyDtoDAsync_v2 cuMemcpyDtoDAsync_v2_ptsz 3020
        (to: Address, from: Address, bytes: u64) =>
        copy(Side::device(to), Side::device(from), bytes, 1);
    cuMemcpyPeer cuMemcpyPeer_ptds cuMemcpyPeerAsync cuMemcpyPeerAsync_ptsz 4000
        (to: Address, to_context: Handle, from: Address, from_context: Handle, bytes: u64) =>
        copy_between([to_context, from_context], to, from, bytes);
    cuMemcpy2D_v2 cuMemcpy2D_v2_ptds cuMemcpy2DAsync_v2 cuMemcpy2DAsync_v2_ptsz 3020
        (wanted: Option<&Memcpy2D>) => copy_2d(wanted.ok_or(Error::InvalidValue)?)?;

    cuMemsetD8_v2 cuMemsetD8_v2_ptds cuMemsetD8Async cuMemsetD8Async_ptsz 3020
        (to: Address, value: u8, count: u64) => fill(to, 0, value.to_le_bytes(), count, 1);
    cuMemsetD16_v2 cuMemsetD16_v2_ptds cuMemsetD16Async cuMemsetD16Async_ptsz 3020
        (to: Address, value: u16, count: u64) => fill(to, 0, value.to_le_bytes(), count, 1);
    cuMemsetD32_v2 cuMemsetD32_v2_ptds cuMemsetD32Async cuMemsetD32Async_ptsz 3020
        (to: Address, value: u32, count: u64) => fill(to, 0, value.to_le_bytes(), count, 1);
    cuMemsetD2D8_v2 cuMemsetD2D8_v2_ptds cuMemsetD2D8Async cuMemsetD2D8Async_ptsz 3020
        (to: Address, pitch: u64, value: u8, width: u64, rows: u64) =>
        fill(to, pitch, value.to_le_bytes(), width, rows);
    cuMemsetD2D16_v2 cuMemsetD2D16_v2_ptds cuMemsetD2D16Async cuMemsetD2D16Async_ptsz 3020
        (to: Address, pitch: u64, value: u16, width: u64, rows: u64) =>
        fill(to, pitch, value.to_le_bytes(), width, rows);
    cuMemsetD2D32_v2 cuMemsetD2D32_v2_ptds cuMemsetD2D32Async cuMemsetD2D32Async_ptsz 3020
        (to: Address, pitch: u64, value: u32, width: u64, rows: u64) =>
        fill(to, pitch, value.to_le_bytes(), width, rows);
}

fn copy(to: Side, from: Side, row_bytes: u64, rows: u64) -> impl FnOnce(&Stream, Call) -> Result {
    move |stream, call| transfer::copy(stream, call, to, from, Extent { row_bytes, rows })
}

/// The synchronous form comes after all pending work of both contexts.
fn copy_between(
    contexts: [Handle; 2],
    to: Address,
    from: Address,
    bytes: u64,
) -> impl FnOnce(&Stream, Call) -> Result {
    move |stream, call| {
        let contexts = [Context::named(contexts[0])?, Context::named(contexts[1])?];
        let copy = || copy(Side::device(to), Side::device(from), bytes, 1)(stream, call);
        match call {
            Call::Asynchronous => copy(),
            Call::Synchronous => stream.serialize_with(&contexts, copy),
        }
    }
}

fn copy_2d(wanted: &Memcpy2D) -> Result<impl FnOnce(&Stream, Call) -> Result> {
    let (to, from) = (side(&wanted.destination)?, side(&wanted.source)?);
    Ok(copy(to, from, wanted.width as u64, wanted.height as u64))
}

fn side(side: &Memcpy2DSide) -> Result<Side> {
    let offset = side
        .y
        .checked_mul(side.pitch)
        .and_then(|rows| rows.checked_add(side.x));
    let at = |start: Address| {
        offset
            .and_then(|offset| start.checked_add(offset as u64))
            .ok_or(Error::InvalidValue)
    };
    let found = match side.memory_type {
        memory_type::HOST => Side::anywhere(at(side.host)?),
        memory_type::DEVICE => Side::device(at(side.device)?),
        memory_type::UNIFIED => Side::anywhere(at(side.device)?),
        _ => return Err(Error::InvalidValue),
    };
    Ok(found.pitched(side.pitch as u64))
}

fn fill<const BYTES: usize>(
    to: Address,
    pitch: u64,
    element: [u8; BYTES],
    width: u64,
    rows: u64,
) -> impl FnOnce(&Stream, Call) -> Result {
    move |stream, call| {
        transfer::fill(
            stream,
            call,
            Side::device(to).pitched(pitch),
            &element,
            width,
            rows,
        )
    }
}
