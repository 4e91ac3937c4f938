//! Kernel launches.

use std::slice;

use uvmprof_virtual_abi::*;
use uvmprof_virtual_machine::Kernel;

use crate::code::function::Function;
use crate::work::Work;
use crate::work::grid::Grid;
use crate::work::stream::Stream;

/// `CU_LAUNCH_PARAM_*`: the keys in a launch's `extra`.
const END: usize = 0;
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;

/// `CUlaunchAttributeID`.
const COOPERATIVE: u32 = 2;
const CLUSTER_DIMENSION: u32 = 4;
/// Those that only affect speed: none, access policy, synchronisation policy, cluster scheduling,
/// overlap with the previous kernel, priority, two of memory domains, carveout, NVLink scheduling.
const HINTS: [u32; 10] = [0, 1, 3, 5, 6, 8, 9, 10, 14, 16];

entry_points! {
    cuLaunchKernel 4000, cuLaunchKernel_ptsz 7000 (
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32,
        shared_bytes: u32, stream: Handle, arguments: PointerList, extra: PointerList,
    ) => {
        let shape = shape([grid_x, grid_y, grid_z], [x, y, z], shared_bytes);
        // SAFETY: the caller passed this function's arguments.
        unsafe { launch(&Stream::get(DEFAULT, stream)?, function, shape, false, arguments, extra) }
    };
    cuLaunchCooperativeKernel 9000, cuLaunchCooperativeKernel_ptsz 9000 (
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32,
        shared_bytes: u32, stream: Handle, arguments: PointerList,
    ) => {
        let stream = Stream::get(DEFAULT, stream)?;
        let shape = shape([grid_x, grid_y, grid_z], [x, y, z], shared_bytes);
        // SAFETY: the caller passed this function's arguments.
        unsafe { launch(&stream, function, shape, true, arguments, std::ptr::null()) }
    };
    cuLaunchKernelEx 11060, cuLaunchKernelEx_ptsz 11060 (
        config: Option<&LaunchConfig>, function: Handle, arguments: PointerList, extra: PointerList,
    ) => {
        let config = config.ok_or(Error::InvalidValue)?;
        let stream = Stream::get(DEFAULT, config.stream)?;
        // SAFETY: the caller passed its attributes, and this function's arguments.
        unsafe {
            launch(&stream, function, config.shape, is_cooperative(config)?, arguments, extra)
        }
    };
}

fn shape(grid: [u32; 3], block: [u32; 3], dynamic_shared_bytes: u32) -> Shape {
    Shape {
        grid: Dim3(grid),
        block: Dim3(block),
        dynamic_shared_bytes,
    }
}

/// Launches in the stream's context, whichever is current.
///
/// # Safety
///
/// As for [`pack`].
unsafe fn launch(
    stream: &Stream,
    handle: Handle,
    shape: Shape,
    cooperative: bool,
    arguments: PointerList,
    extra: PointerList,
) -> Result {
    let function = Function::in_context(handle, &stream.context)?;
    // SAFETY: the caller's promise is the same.
    let parameters = unsafe { pack(function.kernel(), arguments, extra) }?;
    let grid = Grid::new(function, handle, shape, cooperative, parameters)?;
    stream.submit(Work::Kernel(grid)).map(drop)
}

/// Copies a launch's arguments, which the program may overwrite once the call returns.
///
/// # Safety
///
/// `arguments` must be null or point to each of the kernel's arguments, and `extra` must be null
/// or a list of keys and values with its end marker.
unsafe fn pack(kernel: &Kernel, arguments: PointerList, extra: PointerList) -> Result<Vec<u8>> {
    if !extra.is_null() {
        ensure(arguments.is_null(), Error::InvalidValue)?;
        // SAFETY: the caller vouches for the list.
        let buffer = unsafe { packed_buffer(extra) }?;
        return Ok(buffer
            .get(..kernel.parameter_bytes)
            .ok_or(Error::InvalidValue)?
            .to_vec());
    }
    ensure(
        !arguments.is_null() || kernel.parameters.is_empty(),
        Error::InvalidValue,
    )?;
    let mut packed = vec![0; kernel.parameter_bytes];
    for (index, parameter) in kernel.parameters.iter().enumerate() {
        let place = &mut packed[parameter.offset..][..parameter.bytes];
        // SAFETY: there is a pointer for each parameter, to a value of its size.
        unsafe {
            place
                .as_mut_ptr()
                .copy_from((*arguments.add(index)).cast(), place.len())
        };
    }
    Ok(packed)
}

/// # Safety
///
/// `extra` must be a list of keys and values with its end marker, whose buffer outlives `'a`.
unsafe fn packed_buffer<'a>(mut extra: PointerList) -> Result<&'a [u8]> {
    let (mut start, mut bytes) = (std::ptr::null::<u8>(), 0);
    // SAFETY: every key but the last has a value, of the type that the key says.
    unsafe {
        loop {
            match *extra as usize {
                END if start.is_null() => return Ok(&[]),
                END => return Ok(slice::from_raw_parts(start, bytes)),
                BUFFER_POINTER => start = (*extra.add(1)).cast(),
                BUFFER_SIZE => bytes = *(*extra.add(1)).cast::<usize>(),
                _ => return Err(Error::InvalidValue),
            }
            extra = extra.add(2);
        }
    }
}

/// Checks a launch's attributes.
///
/// # Safety
///
/// The configuration must point to as many attributes as it says.
unsafe fn is_cooperative(config: &LaunchConfig) -> Result<bool> {
    ensure(
        config.attribute_count == 0 || !config.attributes.is_null(),
        Error::InvalidValue,
    )?;
    let mut cooperative = false;
    for at in 0..config.attribute_count as usize {
        // SAFETY: the attribute exists, and only the words that its id selects are read.
        let (id, word) = unsafe {
            let attribute = &*config.attributes.add(at);
            (attribute.id, |index: usize| {
                attribute.value[index].assume_init()
            })
        };
        match id {
            COOPERATIVE => cooperative = word(0) != 0,
            CLUSTER_DIMENSION => ensure(
                (0..3).all(|axis| word(axis) <= 1),
                Error::InvalidClusterSize,
            )?,
            _ if HINTS.contains(&id) => {}
            _ => stop_unsupported(format_args!("launch attribute {id}")),
        }
    }
    Ok(cooperative)
}
