//! Copies and memsets.

use uvmprof_virtual_abi::*;

use super::batch::{batch_3d, linear_batch, submit_batch};
use crate::context::Context;
use crate::streams::stream::Stream;
use crate::streams::waits;
use crate::submit::transfers::{self, Call};

/// A row names a synchronous entry point, and an asynchronous one that also takes a stream. The
/// body is a function of the stream and of which was called.
macro_rules! pairs {
    ($($synchronous:ident, $asynchronous:ident($($name:ident),*) => $body:expr;)*) => {
        entry_points! {$(
            $synchronous($($name),*) => at_once(DEFAULT, $body);
            $asynchronous($($name,)* stream) =>
                $body(&Stream::get(DEFAULT, stream)?, Call::Asynchronous);
        )*}
    };
}

pairs! {
    cuMemcpy, cuMemcpyAsync(to, from, bytes) =>
        linear(Side::unified(to), Side::unified(from), bytes);
    cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2(to, from, bytes) =>
        linear(Side::device(to), Side::host(from), bytes);
    cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2(to, from, bytes) =>
        linear(Side::host(to), Side::device(from), bytes);
    cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2(to, from, bytes) =>
        linear(Side::device(to), Side::device(from), bytes);
    cuMemcpyPeer, cuMemcpyPeerAsync(to, to_context, from, from_context, bytes) =>
        copy_between(Memcpy3D::linear(
            Side { context: to_context, ..Side::device(to) },
            Side { context: from_context, ..Side::device(from) },
            bytes,
        ));
    cuMemcpy2D_v2, cuMemcpy2DAsync_v2(parameters) => copy(given(parameters)?.into());
    cuMemcpy3D_v2, cuMemcpy3DAsync_v2(parameters) => copy(*given(parameters)?);
    cuMemcpy3DPeer, cuMemcpy3DPeerAsync(parameters) => copy_between(*given(parameters)?);
    cuMemcpyHtoA_v2, cuMemcpyHtoAAsync_v2(to, offset, from, bytes) =>
        linear(Side::array(to, [offset, 0, 0]), Side::host(from), bytes);
    cuMemcpyAtoH_v2, cuMemcpyAtoHAsync_v2(to, from, offset, bytes) =>
        linear(Side::host(to), Side::array(from, [offset, 0, 0]), bytes);

    cuMemsetD8_v2, cuMemsetD8Async(to, value, count) => fill(to, 0, value, count, 1);
    cuMemsetD16_v2, cuMemsetD16Async(to, value, count) => fill(to, 0, value, count, 1);
    cuMemsetD32_v2, cuMemsetD32Async(to, value, count) => fill(to, 0, value, count, 1);
    cuMemsetD2D8_v2, cuMemsetD2D8Async(to, pitch, value, width, rows) =>
        fill(to, pitch, value, width, rows);
    cuMemsetD2D16_v2, cuMemsetD2D16Async(to, pitch, value, width, rows) =>
        fill(to, pitch, value, width, rows);
    cuMemsetD2D32_v2, cuMemsetD2D32Async(to, pitch, value, width, rows) =>
        fill(to, pitch, value, width, rows);
}

entry_points! {
    cuMemcpy2DUnaligned_v2(parameters) => at_once(DEFAULT, copy(given(parameters)?.into()));
    cuMemcpyDtoA_v2(to, offset, from, bytes) =>
        at_once(DEFAULT, linear(Side::array(to, [offset, 0, 0]), Side::device(from), bytes));
    cuMemcpyAtoD_v2(to, from, offset, bytes) =>
        at_once(DEFAULT, linear(Side::device(to), Side::array(from, [offset, 0, 0]), bytes));
    cuMemcpyAtoA_v2(to, to_offset, from, from_offset, bytes) => {
        let (to, from) =
            (Side::array(to, [to_offset, 0, 0]), Side::array(from, [from_offset, 0, 0]));
        at_once(DEFAULT, linear(to, from, bytes))
    };

    cuMemcpyBatchAsync
        (to, from, sizes, count, attributes, firsts, attribute_count, failed, stream) => {
        // SAFETY: the caller passed three arrays of one length, and two of the other.
        let batch = unsafe {
            linear_batch([to, from, sizes], count, attributes, firsts, attribute_count)
        };
        submit_batch(DEFAULT, stream, 0, batch, failed)
    };
    cuMemcpyBatchAsync_v2
        (to, from, sizes, count, attributes, firsts, attribute_count, stream) => {
        // SAFETY: the caller passed three arrays of one length, and two of the other.
        let batch = unsafe {
            linear_batch([to, from, sizes], count, attributes, firsts, attribute_count)
        };
        submit_batch(DEFAULT, stream, 0, batch, Out::null())
    };
    cuMemcpyWithAttributesAsync(to, from, bytes, attributes, stream) => {
        let arrays = [&to, &from, &bytes].map(std::ptr::from_ref);
        // SAFETY: the caller passed one set of attributes.
        let batch = unsafe { linear_batch(arrays, 1, attributes, &0, 1) };
        submit_batch(DEFAULT, stream, 0, batch, Out::null())
    };
    cuMemcpy3DWithAttributesAsync(copy, flags, stream) =>
        // SAFETY: the caller passed one copy.
        submit_batch(DEFAULT, stream, flags, unsafe { batch_3d(copy, 1) }, Out::null());
    cuMemcpy3DBatchAsync(count, copies, failed, flags, stream) =>
        // SAFETY: the caller passed that many copies.
        submit_batch(DEFAULT, stream, flags, unsafe { batch_3d(copies, count) }, failed);
    cuMemcpy3DBatchAsync_v2(count, copies, flags, stream) => {
        // SAFETY: the caller passed that many copies.
        let batch = unsafe { batch_3d(copies, count) };
        submit_batch(DEFAULT, stream, flags, batch, Out::null())
    };
}

fn at_once(default: DefaultStream, transfer: impl FnOnce(&Stream, Call) -> Result) -> Result {
    transfer(&Stream::get(default, Handle::NULL)?, Call::Synchronous)
}

fn copy(description: Memcpy3D) -> impl FnOnce(&Stream, Call) -> Result {
    move |stream, call| transfers::copy(stream, call, &description)
}

fn linear(to: Side, from: Side, bytes: u64) -> impl FnOnce(&Stream, Call) -> Result {
    copy(Memcpy3D::linear(to, from, bytes))
}

/// The synchronous form comes after all pending work of both contexts.
fn copy_between(description: Memcpy3D) -> impl FnOnce(&Stream, Call) -> Result {
    move |stream, call| {
        let Memcpy3D {
            source,
            destination,
            ..
        } = description;
        let contexts = [
            Context::named(destination.context)?,
            Context::named(source.context)?,
        ];
        let copy = || transfers::copy(stream, call, &description);
        match call {
            Call::Asynchronous => copy(),
            Call::Synchronous => waits::serialize_with(stream, &contexts, copy),
        }
    }
}

fn fill<T: Into<u32>>(
    address: Address,
    pitch: u64,
    value: T,
    width: u64,
    height: u64,
) -> impl FnOnce(&Stream, Call) -> Result {
    let (value, element_bytes) = (value.into(), size_of::<T>() as u32);
    move |stream, call| {
        transfers::fill(
            stream,
            call,
            &Memset {
                address,
                pitch,
                value,
                element_bytes,
                width,
                height,
            },
        )
    }
}
