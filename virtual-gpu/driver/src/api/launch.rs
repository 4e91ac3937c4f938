//! Kernel launches.

use std::slice;
use std::sync::Arc;

use uvmprof_virtual_abi::*;
use uvmprof_virtual_machine::Kernel;

use crate::code::library;
use crate::context::Context;
use crate::device::properties;
use crate::driver::Driver;
use crate::graph::Work;
use crate::scheduling::attributes::{self, Attributes};
use crate::streams::capture;
use crate::streams::event::Event;
use crate::streams::stream::Stream;
use crate::submit;
use crate::work::grid::Grid;

/// `CU_LAUNCH_PARAM_*`: the keys in a launch's `extra`.
const END: usize = 0;
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;

/// `CUDA_COOPERATIVE_LAUNCH_MULTI_DEVICE_NO_*_LAUNCH_SYNC`.
const NO_WAIT_BEFORE: u32 = 1;
const NO_WAIT_AFTER: u32 = 2;

entry_points! {
    cuLaunchKernel
        (function, grid_x, grid_y, grid_z, x, y, z, shared_bytes, stream, arguments, extra) => {
        let shape = shape([grid_x, grid_y, grid_z], [x, y, z], shared_bytes);
        let call = KernelCall { function, shape, arguments, extra };
        // SAFETY: the caller passed this function's arguments.
        unsafe { launch(&Stream::get(DEFAULT, stream)?, &call, Attributes::default()) }
    };
    cuLaunchCooperativeKernel
        (function, grid_x, grid_y, grid_z, x, y, z, shared_bytes, stream, arguments) => {
        let stream = Stream::get(DEFAULT, stream)?;
        let shape = shape([grid_x, grid_y, grid_z], [x, y, z], shared_bytes);
        let call = KernelCall { function, shape, arguments, extra: std::ptr::null() };
        // SAFETY: the caller passed this function's arguments.
        unsafe { launch(&stream, &call, Attributes::cooperative()) }
    };
    cuLaunchKernelEx(config, function, arguments, extra) => {
        let config = config.ok_or(Error::InvalidValue)?;
        let stream = Stream::get(DEFAULT, config.stream)?;
        let call = KernelCall { function, shape: config.shape, arguments, extra };
        // SAFETY: the caller passed its attributes, and this function's arguments.
        unsafe {
            let (attributes, events) = read_attributes(config)?;
            launch(&stream, &call, attributes)?;
            events.iter().try_for_each(|event| event.record(&stream))
        }
    };
    cuLaunchCooperativeKernelMultiDevice(launches, count, flags) =>
        // SAFETY: the caller passed that many launches, each with its function's arguments.
        unsafe { launch_together(list(launches, count as usize)?, flags) };

    // Clusters may span the whole GPU here.
    cuOccupancyMaxPotentialClusterSize(size, function, ..) => {
        let function = library::function_in(function, &Context::current()?)?;
        size.put(function.max_cluster_blocks() as i32)
    };
    cuOccupancyMaxActiveClusters(clusters, function, config) => {
        let config = given(config)?;
        let function = library::function_in(function, &Context::current()?)?;
        // SAFETY: the caller passed its attributes.
        let parameters = unsafe { read_attributes(config) }?.0.cluster();
        let size =
            parameters.or(function.kernel().required_cluster).map_or(0, |size| Dim3(size).volume());
        ensure((1..=function.max_cluster_blocks()).contains(&size), Error::InvalidClusterSize)?;
        let Shape { block, dynamic_shared_bytes, .. } = config.shape;
        let per_sm = function.blocks_per_sm(block.volume() as i32, dynamic_shared_bytes.into())?;
        clusters.put(per_sm * properties::sm_ids().0.len() as i32 / size as i32)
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
unsafe fn launch(stream: &Stream, call: &KernelCall, attributes: Attributes) -> Result {
    // SAFETY: the caller's promise is the same.
    let work = unsafe { kernel_work(call, &stream.context, attributes) }?;
    match submit::work(stream, work)? {
        Some(end) if Driver::started().launches_block => {
            end.wait();
            stream.context.after_waiting()
        }
        _ => Ok(()),
    }
}

/// # Safety
///
/// As for [`pack`].
pub(super) unsafe fn kernel_work(
    call: &KernelCall,
    context: &Arc<Context>,
    attributes: Attributes,
) -> Result<Work> {
    let function = library::function_in(call.function, context)?;
    // SAFETY: the caller's promise is the same.
    let parameters = unsafe { pack(function.kernel(), call.arguments, call.extra) }?;
    Ok(Work::Kernel(Arc::new(Grid::new(
        function,
        call.function,
        call.shape,
        attributes,
        parameters,
    )?)))
}

/// One cooperative launch on each of several GPUs.
///
/// # Safety
///
/// As for [`pack`].
unsafe fn launch_together(launches: &[DeviceLaunch], flags: u32) -> Result {
    ensure(
        !launches.is_empty() && flags <= NO_WAIT_BEFORE | NO_WAIT_AFTER,
        Error::InvalidValue,
    )?;
    let (mut streams, mut kernels) = (Vec::<Stream>::new(), Vec::new());
    for &DeviceLaunch {
        function,
        shape,
        stream,
        arguments,
    } in launches
    {
        ensure(
            stream.0 > Handle::PER_THREAD_STREAM.0,
            Error::InvalidResourceHandle,
        )?;
        let stream = Stream::get(DefaultStream::Legacy, stream)?;
        capture::forbid_on_stream(&stream)?;
        let repeats = streams
            .iter()
            .any(|other| other.context.gpu.ordinal == stream.context.gpu.ordinal);
        ensure(!repeats && shape == launches[0].shape, Error::InvalidValue)?;
        let call = KernelCall {
            function,
            shape,
            arguments,
            extra: std::ptr::null(),
        };
        // SAFETY: the caller's promise is the same.
        kernels.push(unsafe { kernel_work(&call, &stream.context, Attributes::cooperative()) }?);
        streams.push(stream);
    }
    let meet_unless = |flag| {
        let tails: Vec<_> = streams.iter().map(|stream| stream.queue.tail()).collect();
        for stream in streams.iter().filter(|_| flags & flag == 0) {
            let tails = tails.clone();
            stream.enqueue(move || tails.iter().for_each(|tail| tail.wait()));
        }
    };
    meet_unless(NO_WAIT_BEFORE);
    streams
        .iter()
        .zip(kernels)
        .try_for_each(|(stream, kernel)| submit::work(stream, kernel).map(drop))?;
    meet_unless(NO_WAIT_AFTER);
    Ok(())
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

/// A launch's attributes, and its events. Those may fire as late as the kernel's end.
///
/// # Safety
///
/// The configuration must point to as many attributes as it says.
unsafe fn read_attributes(config: &LaunchConfig) -> Result<(Attributes, Vec<Arc<Event>>)> {
    let (mut found, mut events) = (Attributes::default(), Vec::new());
    // SAFETY: the attributes exist, and only the member that each id selects is read.
    unsafe {
        for LaunchAttribute { id, value, .. } in
            list(config.attributes, config.attribute_count as usize)?
        {
            match *id {
                attributes::IGNORED => {}
                attributes::PROGRAMMATIC_EVENT | attributes::COMPLETION_EVENT => {
                    events.push(Event::get(
                        value.as_ptr().cast::<Handle>().read_unaligned(),
                    )?);
                }
                id => found.set(id, value)?,
            }
        }
    }
    Ok((found, events))
}
