//! Copies and memsets.

use uvmprof_virtual_abi::*;

use crate::context::primary;
use crate::copies::Direction::{self, *};
use crate::copies::{Copy3D, Linear, PeerCopy3D, Pitched, describe_array, on_device};
use crate::driver;

/// How a transfer is queued: on a stream by an asynchronous entry point, or else on the default.
#[derive(Clone, Copy)]
struct Queue(DefaultStream, Option<Handle>);

/// Calls the synchronous or the asynchronous form of a driver function, as `$queue` says.
macro_rules! either {
    ($queue:expr, $synchronous:ident, $asynchronous:ident, $($argument:expr),*) => {
        match $queue {
            Queue(default, None) => driver::$synchronous(default, $($argument),*),
            Queue(default, Some(stream)) => driver::$asynchronous(default, $($argument,)* stream),
        }
    };
}

/// Each row makes synchronous entry points, and asynchronous ones that also take a stream. The
/// function at its end gets the queue, and then the arguments that the row gives it.
macro_rules! transfers {
    ($($($synchronous:ident)+, $($asynchronous:ident)+ ($($name:ident: $type:ty),*) =>
    $function:ident($($argument:expr),*);)*) => {
        entry_points! { with_context {$(
            $($synchronous),+ ($($name: $type),*) =>
                $function(Queue(DEFAULT, None), $($argument),*);
            $($asynchronous),+ ($($name: $type,)* stream: Handle) =>
                $function(Queue(DEFAULT, Some(stream)), $($argument),*);
        )*}}
    };
}

transfers! {
    cudaMemcpy cudaMemcpy_ptds, cudaMemcpyAsync cudaMemcpyAsync_ptsz
        (to: Address, from: Address, bytes: u64, kind: u32) =>
        copy(Linear::new(to, from, bytes, kind)?);
    cudaMemcpyToSymbol cudaMemcpyToSymbol_ptds, cudaMemcpyToSymbolAsync cudaMemcpyToSymbolAsync_ptsz
        (symbol: Address, from: Address, bytes: u64, offset: u64, kind: u32) =>
        copy(Linear::to_symbol(symbol, from, bytes, offset, kind)?);
    cudaMemcpyFromSymbol cudaMemcpyFromSymbol_ptds,
    cudaMemcpyFromSymbolAsync cudaMemcpyFromSymbolAsync_ptsz
        (to: Address, symbol: Address, bytes: u64, offset: u64, kind: u32) =>
        copy(Linear::from_symbol(to, symbol, bytes, offset, kind)?);
    cudaMemcpyPeer, cudaMemcpyPeerAsync
        (to: Address, to_device: i32, from: Address, from_device: i32, bytes: u64) =>
        copy_between((to, primary(to_device)?), (from, primary(from_device)?), bytes);

    cudaMemcpy2D cudaMemcpy2D_ptds, cudaMemcpy2DAsync cudaMemcpy2DAsync_ptsz (
        to: Address, to_pitch: u64, from: Address, from_pitch: u64,
        width: u64, height: u64, kind: u32
    ) => copy_2d(Operand::Rows(to, to_pitch), Operand::Rows(from, from_pitch), width, height, kind);
    cudaMemcpy2DToArray cudaMemcpy2DToArray_ptds,
    cudaMemcpy2DToArrayAsync cudaMemcpy2DToArrayAsync_ptsz (
        to: Handle, x: u64, y: u64, from: Address, pitch: u64, width: u64, height: u64, kind: u32
    ) =>
        copy_2d(Operand::Array(to, x, y), Operand::Rows(from, pitch), width, height, kind);
    cudaMemcpy2DFromArray cudaMemcpy2DFromArray_ptds,
    cudaMemcpy2DFromArrayAsync cudaMemcpy2DFromArrayAsync_ptsz (
        to: Address, pitch: u64, from: Handle, x: u64, y: u64, width: u64, height: u64, kind: u32
    ) =>
        copy_2d(Operand::Rows(to, pitch), Operand::Array(from, x, y), width, height, kind);
    cudaMemcpyToArray cudaMemcpyToArray_ptds, cudaMemcpyToArrayAsync cudaMemcpyToArrayAsync_ptsz
        (to: Handle, x: u64, y: u64, from: Address, bytes: u64, kind: u32) =>
        copy_wrapping(Operand::Array(to, x, y), Operand::Rows(from, 0), bytes, kind);
    cudaMemcpyFromArray cudaMemcpyFromArray_ptds,
    cudaMemcpyFromArrayAsync cudaMemcpyFromArrayAsync_ptsz
        (to: Address, from: Handle, x: u64, y: u64, bytes: u64, kind: u32) =>
        copy_wrapping(Operand::Rows(to, 0), Operand::Array(from, x, y), bytes, kind);

    cudaMemcpy3D cudaMemcpy3D_ptds, cudaMemcpy3DAsync cudaMemcpy3DAsync_ptsz
        (parameters: In<Copy3D>) => copy_3d(&given(parameters)?.for_driver()?);
    cudaMemcpy3DPeer cudaMemcpy3DPeer_ptds, cudaMemcpy3DPeerAsync cudaMemcpy3DPeerAsync_ptsz
        (parameters: In<PeerCopy3D>) => copy_3d_between(&given(parameters)?.for_driver()?);

    cudaMemset cudaMemset_ptds, cudaMemsetAsync cudaMemsetAsync_ptsz
        (to: Address, value: i32, bytes: u64) => fill(to, value as u8, bytes);
    cudaMemset2D cudaMemset2D_ptds, cudaMemset2DAsync cudaMemset2DAsync_ptsz
        (to: Address, pitch: u64, value: i32, width: u64, height: u64) =>
        fill_2d(to, pitch, value as u8, width, height);
    cudaMemset3D cudaMemset3D_ptds, cudaMemset3DAsync cudaMemset3DAsync_ptsz
        (to: Pitched, value: i32, extent: Extent) => fill_3d(to, value as u8, extent);
}

entry_points! {
    with_context {
        cudaMemcpy2DArrayToArray, cudaMemcpy2DArrayToArray_ptds (
            to: Handle, to_x: u64, to_y: u64, from: Handle, x: u64, y: u64, width: u64, height: u64,
            kind: u32,
        ) => {
            let (to, from) = (Operand::Array(to, to_x, to_y), Operand::Array(from, x, y));
            copy_2d(Queue(DEFAULT, None), to, from, width, height, kind)
        };
        cudaMemcpyArrayToArray, cudaMemcpyArrayToArray_ptds (
            to: Handle, to_x: u64, to_y: u64, from: Handle, x: u64, y: u64, bytes: u64, kind: u32
        ) => {
            let (to, from) = (Operand::Array(to, to_x, to_y), Operand::Array(from, x, y));
            copy_wrapping(Queue(DEFAULT, None), to, from, bytes, kind)
        };
    }
}

forwarded! {
    cudaMemcpyBatchAsync cudaMemcpyBatchAsync_ptsz = cuMemcpyBatchAsync_v2;
    cudaMemcpy3DBatchAsync cudaMemcpy3DBatchAsync_ptsz = cuMemcpy3DBatchAsync_v2;
}

/// One end of a 2D copy: an address and a pitch, or an array and a byte and row in it.
#[derive(Clone, Copy)]
enum Operand {
    Rows(Address, u64),
    Array(Handle, u64, u64),
}

impl Operand {
    fn side(self, memory: impl Fn(Address) -> Side, extent: Extent) -> Result<Side> {
        match self {
            Self::Array(array, x, y) => {
                on_device(memory(0)).map(|()| Side::array(array, [x, y, 0]))
            }
            Self::Rows(address, pitch) => {
                ensure(
                    extent.height <= 1 || extent.width <= pitch,
                    Error::InvalidPitchValue,
                )?;
                Ok(memory(address).pitched(pitch))
            }
        }
    }

    /// The place that many bytes further on, going from row to row, and the bytes left in its row.
    fn advanced(self, bytes: u64) -> Result<(Self, u64)> {
        Ok(match self {
            Self::Rows(address, _) => (Self::Rows(address.saturating_add(bytes), 0), u64::MAX),
            Self::Array(array, x, y) => {
                let description = describe_array(array)?;
                let (row, x) = (
                    description.extent.width * description.texel.bytes()?,
                    x.saturating_add(bytes),
                );
                (
                    Self::Array(array, x % row, y.saturating_add(x / row)),
                    row - x % row,
                )
            }
        })
    }
}

fn copy(
    queue: Queue,
    Linear {
        to,
        from,
        bytes,
        direction,
    }: Linear,
) -> Result {
    match direction {
        HostToDevice => either!(
            queue,
            cuMemcpyHtoD_v2,
            cuMemcpyHtoDAsync_v2,
            to,
            from,
            bytes
        ),
        DeviceToHost => either!(
            queue,
            cuMemcpyDtoH_v2,
            cuMemcpyDtoHAsync_v2,
            to,
            from,
            bytes
        ),
        DeviceToDevice => either!(
            queue,
            cuMemcpyDtoD_v2,
            cuMemcpyDtoDAsync_v2,
            to,
            from,
            bytes
        ),
        HostToHost | Inferred => either!(queue, cuMemcpy, cuMemcpyAsync, to, from, bytes),
    }
}

/// Each end is an address and a context.
fn copy_between(
    queue: Queue,
    to: (Address, Handle),
    from: (Address, Handle),
    bytes: u64,
) -> Result {
    either!(
        queue,
        cuMemcpyPeer,
        cuMemcpyPeerAsync,
        to.0,
        to.1,
        from.0,
        from.1,
        bytes
    )
}

fn copy_2d(queue: Queue, to: Operand, from: Operand, width: u64, height: u64, kind: u32) -> Result {
    let (direction, extent) = (Direction::from_number(kind)?, Extent::flat(width, height));
    let source = from.side(|address| direction.source(address), extent)?;
    let destination = to.side(|address| direction.destination(address), extent)?;
    let copy = Memcpy3D {
        source,
        destination,
        extent,
    }
    .flattened();
    either!(
        queue,
        cuMemcpy2DUnaligned_v2,
        cuMemcpy2DAsync_v2,
        Some(&copy)
    )
}

/// The oldest copies treat an array's rows as one run of bytes.
fn copy_wrapping(queue: Queue, to: Operand, from: Operand, bytes: u64, kind: u32) -> Result {
    let mut done = 0;
    while done < bytes {
        let ((to, to_room), (from, from_room)) = (to.advanced(done)?, from.advanced(done)?);
        let width = to_room.min(from_room).min(bytes - done);
        copy_2d(queue, to, from, width, 1, kind)?;
        done += width;
    }
    Ok(())
}

fn copy_3d(queue: Queue, copy: &Memcpy3D) -> Result {
    either!(queue, cuMemcpy3D_v2, cuMemcpy3DAsync_v2, Some(copy))
}

fn copy_3d_between(queue: Queue, copy: &Memcpy3D) -> Result {
    either!(queue, cuMemcpy3DPeer, cuMemcpy3DPeerAsync, Some(copy))
}

fn fill(queue: Queue, to: Address, value: u8, bytes: u64) -> Result {
    either!(queue, cuMemsetD8_v2, cuMemsetD8Async, to, value, bytes)
}

fn fill_2d(queue: Queue, to: Address, pitch: u64, value: u8, width: u64, rows: u64) -> Result {
    either!(
        queue,
        cuMemsetD2D8_v2,
        cuMemsetD2D8Async,
        to,
        pitch,
        value,
        width,
        rows
    )
}

/// The driver has no 3D memset.
fn fill_3d(queue: Queue, to: Pitched, value: u8, extent: Extent) -> Result {
    let Extent {
        width,
        height,
        depth,
    } = extent;
    if extent.is_empty() || depth == 1 || height == to.height {
        return fill_2d(
            queue,
            to.address,
            to.pitch,
            value,
            width,
            height.saturating_mul(depth),
        );
    }
    ensure(height < to.height, Error::InvalidValue)?;
    (0..depth).try_for_each(|slice| {
        let start = slice.saturating_mul(to.height).saturating_mul(to.pitch);
        fill_2d(
            queue,
            to.address.saturating_add(start),
            to.pitch,
            value,
            width,
            height,
        )
    })
}
