//! Copies and memsets.

use uvmprof_virtual_abi::*;

use crate::context::primary;
use crate::{driver, registry};

/// `cudaMemcpyKind`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    HostToHost,
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    Inferred,
}

use Direction::*;

impl Direction {
    fn from_number(kind: u32) -> Result<Self> {
        let all = [
            HostToHost,
            HostToDevice,
            DeviceToHost,
            DeviceToDevice,
            Inferred,
        ];
        all.get(kind as usize)
            .copied()
            .ok_or(Error::InvalidMemcpyDirection)
    }
}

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
/// function at its end gets the queue and then the arguments.
macro_rules! transfers {
    ($($($synchronous:ident)+, $($asynchronous:ident)+ ($($name:ident: $type:ty),*) =>
    $function:ident;)*) => {
        entry_points! { with_context {$(
            $($synchronous),+ ($($name: $type),*) => $function(Queue(DEFAULT, None), $($name),*);
            $($asynchronous),+ ($($name: $type,)* stream: Handle) =>
                $function(Queue(DEFAULT, Some(stream)), $($name),*);
        )*}}
    };
}

transfers! {
    cudaMemcpy cudaMemcpy_ptds, cudaMemcpyAsync cudaMemcpyAsync_ptsz
        (to: Address, from: Address, bytes: u64, kind: u32) => copy;
    cudaMemcpyToSymbol cudaMemcpyToSymbol_ptds, cudaMemcpyToSymbolAsync cudaMemcpyToSymbolAsync_ptsz
        (symbol: Address, from: Address, bytes: u64, offset: u64, kind: u32) => copy_to_symbol;
    cudaMemcpyFromSymbol cudaMemcpyFromSymbol_ptds,
    cudaMemcpyFromSymbolAsync cudaMemcpyFromSymbolAsync_ptsz
        (to: Address, symbol: Address, bytes: u64, offset: u64, kind: u32) => copy_from_symbol;
    cudaMemcpyPeer, cudaMemcpyPeerAsync
        (to: Address, to_device: i32, from: Address, from_device: i32, bytes: u64) => copy_between;
    cudaMemcpy2D cudaMemcpy2D_ptds, cudaMemcpy2DAsync cudaMemcpy2DAsync_ptsz (
        to: Address, to_pitch: usize, from: Address, from_pitch: usize,
        width: usize, height: usize, kind: u32
    ) => copy_2d;
    cudaMemset cudaMemset_ptds, cudaMemsetAsync cudaMemsetAsync_ptsz
        (to: Address, value: i32, bytes: u64) => fill;
    cudaMemset2D cudaMemset2D_ptds, cudaMemset2DAsync cudaMemset2DAsync_ptsz
        (to: Address, pitch: u64, value: i32, width: u64, height: u64) => fill_2d;
}

fn copy(queue: Queue, to: Address, from: Address, bytes: u64, kind: u32) -> Result {
    match Direction::from_number(kind)? {
        HostToDevice => either!(queue, cuMemcpyHtoD, cuMemcpyHtoDAsync, to, from, bytes),
        DeviceToHost => either!(queue, cuMemcpyDtoH, cuMemcpyDtoHAsync, to, from, bytes),
        DeviceToDevice => either!(queue, cuMemcpyDtoD, cuMemcpyDtoDAsync, to, from, bytes),
        HostToHost | Inferred => either!(queue, cuMemcpy, cuMemcpyAsync, to, from, bytes),
    }
}

fn copy_to_symbol(
    queue: Queue,
    symbol: Address,
    from: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result {
    ensure(
        !matches!(Direction::from_number(kind)?, HostToHost | DeviceToHost),
        Error::InvalidMemcpyDirection,
    )?;
    copy(queue, inside(symbol, offset, bytes)?, from, bytes, kind)
}

fn copy_from_symbol(
    queue: Queue,
    to: Address,
    symbol: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result {
    ensure(
        !matches!(Direction::from_number(kind)?, HostToHost | HostToDevice),
        Error::InvalidMemcpyDirection,
    )?;
    copy(queue, to, inside(symbol, offset, bytes)?, bytes, kind)
}

/// The address of part of a variable.
fn inside(symbol: Address, offset: u64, bytes: u64) -> Result<Address> {
    let (address, size) = registry::variable(symbol)?;
    ensure(offset.saturating_add(bytes) <= size, Error::InvalidValue)?;
    Ok(address + offset)
}

fn copy_between(
    queue: Queue,
    to: Address,
    to_device: i32,
    from: Address,
    from_device: i32,
    bytes: u64,
) -> Result {
    let (to_context, from_context) = (primary(to_device)?, primary(from_device)?);
    either!(
        queue,
        cuMemcpyPeer,
        cuMemcpyPeerAsync,
        to,
        to_context,
        from,
        from_context,
        bytes
    )
}

#[allow(clippy::too_many_arguments)]
fn copy_2d(
    queue: Queue,
    to: Address,
    to_pitch: usize,
    from: Address,
    from_pitch: usize,
    width: usize,
    height: usize,
    kind: u32,
) -> Result {
    let direction = Direction::from_number(kind)?;
    ensure(
        height <= 1 || width <= to_pitch.min(from_pitch),
        Error::InvalidPitchValue,
    )?;
    let side = |device, pitch, also_on_device| Memcpy2DSide {
        memory_type: match [DeviceToDevice, also_on_device].contains(&direction) {
            true => memory_type::DEVICE,
            false => memory_type::UNIFIED,
        },
        device,
        pitch,
        ..Memcpy2DSide::default()
    };
    let (destination, source) = (
        side(to, to_pitch, HostToDevice),
        side(from, from_pitch, DeviceToHost),
    );
    either!(
        queue,
        cuMemcpy2D,
        cuMemcpy2DAsync,
        &Memcpy2D {
            source,
            destination,
            width,
            height
        }
    )
}

fn fill(queue: Queue, to: Address, value: i32, bytes: u64) -> Result {
    either!(queue, cuMemsetD8, cuMemsetD8Async, to, value as u8, bytes)
}

fn fill_2d(queue: Queue, to: Address, pitch: u64, value: i32, width: u64, height: u64) -> Result {
    either!(
        queue,
        cuMemsetD2D8,
        cuMemsetD2D8Async,
        to,
        pitch,
        value as u8,
        width,
        height
    )
}
