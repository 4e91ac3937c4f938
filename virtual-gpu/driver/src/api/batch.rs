//! Unpacking the calls that take a batch of copies or ranges.

use uvmprof_virtual_abi::*;

use crate::graph::Work;
use crate::streams::stream::Stream;
use crate::submit;
use crate::texture::array::Array;
use crate::work::transfer::Copy;

/// `CUmemcpySrcAccessOrder`.
const ORDERS: std::ops::RangeInclusive<u32> = 1..=3;
const DURING_THE_CALL: u32 = 2;
/// `CUmemcpy3DOperandType`.
const POINTER: u32 = 1;
const ARRAY: u32 = 2;

/// Each copy, or what is wrong with it.
pub type Batch = Vec<Result<Copy>>;

/// No batch may be empty, or go to the legacy stream.
pub fn batch_stream(
    default: DefaultStream,
    stream: Handle,
    count: usize,
    flags: u64,
) -> Result<Stream> {
    let stream = Stream::get(default, stream)?;
    ensure(
        count > 0 && flags == 0 && !stream.is_legacy(),
        Error::InvalidValue,
    )?;
    Ok(stream)
}

/// The value for each of `count` items, where each value holds from its first item to the next's.
///
/// # Safety
///
/// Both arrays must be null, or have `value_count` elements.
pub unsafe fn spread<T: Clone>(
    values: *const T,
    firsts: *const usize,
    value_count: usize,
    count: usize,
) -> Result<Vec<T>> {
    // SAFETY: the caller's promise.
    let (values, firsts) = unsafe { (list(values, value_count)?, list(firsts, value_count)?) };
    let ordered = firsts
        .iter()
        .chain([&count])
        .is_sorted_by(|one, next| one < next);
    ensure(ordered && firsts.first() == Some(&0), Error::InvalidValue)?;
    Ok((0..count)
        .map(|at| values[firsts.partition_point(|&first| first <= at) - 1].clone())
        .collect())
}

/// # Safety
///
/// The destinations, sources and sizes must each be null or have `count` elements. The rest is as
/// for [`spread`].
pub unsafe fn linear_batch(
    [to, from, sizes]: [*const u64; 3],
    count: usize,
    attributes: *const CopyAttributes,
    firsts: *const usize,
    attribute_count: usize,
) -> Result<Batch> {
    // SAFETY: the caller's promise.
    let (to, from, sizes, attributes) = unsafe {
        (
            list(to, count)?,
            list(from, count)?,
            list(sizes, count)?,
            spread(attributes, firsts, attribute_count, count)?,
        )
    };
    let describe =
        |at: usize| Memcpy3D::linear(Side::unified(to[at]), Side::unified(from[at]), sizes[at]);
    Ok((0..count)
        .map(|at| prepare(&describe(at), attributes[at].source_order))
        .collect())
}

/// # Safety
///
/// `copies` must be null, or have `count` elements.
pub unsafe fn batch_3d(copies: *const BatchedCopy, count: usize) -> Result<Batch> {
    // SAFETY: the caller's promise.
    let copies = unsafe { list(copies, count) }?.iter();
    Ok(copies
        .map(|copy| prepare(&describe(copy)?, copy.source_order))
        .collect())
}

/// Submits all the copies, or none. `failed` gets the position of a bad one.
pub fn submit_batch(
    default: DefaultStream,
    stream: Handle,
    flags: u64,
    batch: Result<Batch>,
    failed: Out<usize>,
) -> Result {
    let position = batch.iter().flatten().position(|copy| copy.is_err());
    failed.offer(position.unwrap_or(usize::MAX));
    let copies = batch?.into_iter().collect::<Result<Vec<_>>>()?;
    let stream = batch_stream(default, stream, copies.len(), flags)?;
    copies
        .into_iter()
        .try_for_each(|copy| submit::work(&stream, Work::Copy(copy.into())).map(drop))
}

fn prepare(description: &Memcpy3D, order: u32) -> Result<Copy> {
    ensure(ORDERS.contains(&order), Error::InvalidValue)?;
    let mut copy = Copy::new(description)?;
    if order == DURING_THE_CALL {
        copy.stage();
    }
    Ok(copy)
}

fn describe(copy: &BatchedCopy) -> Result<Memcpy3D> {
    let texel_bytes = |operand: &BatchOperand| {
        let array = (operand.kind == ARRAY).then(|| Array::get(Handle(operand.words[0] as usize)));
        array
            .map(|array| array?.description.texel.bytes())
            .transpose()
    };
    let element = match (texel_bytes(&copy.source)?, texel_bytes(&copy.destination)?) {
        (Some(one), Some(other)) if one != other => return Err(Error::InvalidValue),
        (one, other) => one.or(other).unwrap_or(1),
    };
    let bytes = |elements: u64| elements.saturating_mul(element);
    let side = |operand: &BatchOperand| match (operand.kind, operand.words) {
        (POINTER, [address, row, height, _]) => Ok(Side {
            height,
            ..Side::unified(address).pitched(bytes(row))
        }),
        (ARRAY, [array, x, y, z]) => Ok(Side::array(Handle(array as usize), [bytes(x), y, z])),
        _ => Err(Error::InvalidValue),
    };
    Ok(Memcpy3D {
        source: side(&copy.source)?,
        destination: side(&copy.destination)?,
        extent: Extent {
            width: bytes(copy.extent.width),
            ..copy.extent
        },
    })
}
