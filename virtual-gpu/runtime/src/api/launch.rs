//! Kernels: launching them, and asking about them.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ptr::null;

use uvmprof_virtual_abi::*;

use crate::driver::{self, ask};
use crate::{context, registry};

/// What goes between `<<<` and `>>>`. It also opens `cudaLaunchConfig_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Configuration {
    grid: Dim3,
    block: Dim3,
    shared_bytes: u64,
    stream: Handle,
}

/// `cudaLaunchConfig_t`.
#[repr(C)]
pub struct ExtendedConfiguration {
    basic: Configuration,
    attributes: *const LaunchAttribute,
    attribute_count: u32,
}

/// `cudaLaunchParams`.
#[repr(C)]
pub struct RuntimeLaunch {
    host: Address,
    grid: Dim3,
    block: Dim3,
    arguments: PointerList,
    shared_bytes: u64,
    stream: Handle,
}

/// `cudaFuncAttributes`.
#[repr(C)]
pub struct FunctionAttributes {
    sizes: [u64; 3],
    integers: [i32; 13],
    reserved: [i32; 16],
}

thread_local! {
    // A stack, because a launch's arguments may launch kernels. It is never dropped, because exit
    // handlers may launch after the thread's destructors have run.
    static PENDING: ManuallyDrop<RefCell<Vec<Configuration>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

entry_points! {
    at_once {
        __cudaPushCallConfiguration
            (grid: Dim3, block: Dim3, shared_bytes: u64, stream: Handle) => {
            let configuration = Configuration { grid, block, shared_bytes, stream };
            PENDING.with(|pending| pending.borrow_mut().push(configuration));
            Ok(())
        };
        __cudaPopCallConfiguration
            (grid: Out<Dim3>, block: Out<Dim3>, shared_bytes: Out<u64>, stream: Out<Handle>) => {
            let popped = PENDING.with(|pending| pending.borrow_mut().pop());
            let popped = popped.ok_or(Error::MissingConfiguration)?;
            grid.put(popped.grid)?;
            block.put(popped.block)?;
            shared_bytes.put(popped.shared_bytes)?;
            stream.put(popped.stream)
        };
    }

    with_driver {
        cudaGetKernel, __cudaGetKernel (kernel: Out<Handle>, host: Address) =>
            kernel.put(registry::kernel(host)?);
        cudaFuncGetName (name: Out<*const c_char>, host: Address) =>
            driver::cuKernelGetName(name, registry::kernel(host)?);
    }

    with_context {
        cudaLaunchKernel, cudaLaunchKernel_ptsz, __cudaLaunchKernel, __cudaLaunchKernel_ptsz (
            host: Address, grid: Dim3, block: Dim3, arguments: PointerList,
            shared_bytes: u64, stream: Handle,
        ) => launch(host, grid, block, shared_bytes, |function, shape| {
            let ([i, j, k], [x, y, z], shared) = (grid.0, block.0, shape.dynamic_shared_bytes);
            driver::cuLaunchKernel(
                DEFAULT, function, i, j, k, x, y, z, shared, stream, arguments, null(),
            )
        });
        cudaLaunchCooperativeKernel, cudaLaunchCooperativeKernel_ptsz (
            host: Address, grid: Dim3, block: Dim3, arguments: PointerList,
            shared_bytes: u64, stream: Handle,
        ) => launch(host, grid, block, shared_bytes, |function, shape| {
            let ([i, j, k], [x, y, z], shared) = (grid.0, block.0, shape.dynamic_shared_bytes);
            driver::cuLaunchCooperativeKernel(
                DEFAULT, function, i, j, k, x, y, z, shared, stream, arguments,
            )
        });
        cudaLaunchKernelExC, cudaLaunchKernelExC_ptsz
            (parameters: In<ExtendedConfiguration>, host: Address, arguments: PointerList) =>
            launch_extended(DEFAULT, parameters.ok_or(Error::InvalidValue)?, host, arguments);
        cudaLaunchCooperativeKernelMultiDevice
            (launches: *const RuntimeLaunch, count: u32, flags: u32) => {
            // SAFETY: the caller passed that many.
            let launches =
                unsafe { list(launches, count as usize) }?.iter().map(RuntimeLaunch::for_driver);
            let launches = launches.collect::<Result<Vec<_>>>()?;
            driver::cuLaunchCooperativeKernelMultiDevice(launches.as_ptr(), count, flags)
        };

        cudaGetFuncBySymbol (function: Out<Handle>, host: Address) =>
            function.put(registry::function(host)?);
        abi12_cudaFuncGetAttributes (attributes: Out<FunctionAttributes>, host: Address) =>
            attributes.put(function_attributes(registry::function(host)?)?);
        cudaFuncSetAttribute (host: Address, attribute: u32, value: i32) =>
            driver::cuFuncSetAttribute(registry::function(host)?, attribute, value);
        cudaFuncSetCacheConfig (host: Address, preference: u32) =>
            driver::cuFuncSetCacheConfig(registry::function(host)?, preference);
        cudaFuncSetSharedMemConfig (host: Address, banks: u32) =>
            driver::cuFuncSetSharedMemConfig(registry::function(host)?, banks);
        cudaKernelSetAttributeForDevice
            (kernel: Address, attribute: u32, value: i32, device: i32) => {
            let function = function_in(context::primary(device)?, kernel)?;
            driver::cuFuncSetAttribute(function, attribute, value)
        };
        cudaOccupancyAvailableDynamicSMemPerBlock
            (bytes: Out<u64>, host: Address, blocks: i32, threads: i32) => {
            let function = registry::function(host)?;
            driver::cuOccupancyAvailableDynamicSMemPerBlock(bytes, function, blocks, threads)
        };
        cudaOccupancyMaxPotentialClusterSize
            (size: Out<i32>, host: Address, parameters: In<ExtendedConfiguration>) => {
            let (config, function) = (given(parameters)?.for_driver()?, registry::function(host)?);
            driver::cuOccupancyMaxPotentialClusterSize(size, function, Some(&config))
        };
        cudaOccupancyMaxActiveClusters
            (clusters: Out<i32>, host: Address, parameters: In<ExtendedConfiguration>) => {
            let (config, function) = (given(parameters)?.for_driver()?, registry::function(host)?);
            driver::cuOccupancyMaxActiveClusters(clusters, function, Some(&config))
        };
        cudaFuncGetParamInfo (host: Address, index: usize, offset: Out<usize>, bytes: Out<usize>) =>
            driver::cuFuncGetParamInfo(registry::function(host)?, index, offset, bytes);
        cudaOccupancyMaxActiveBlocksPerMultiprocessor
            (blocks: Out<i32>, host: Address, threads: i32, shared_bytes: u64) =>
            occupancy(blocks, host, threads, shared_bytes, 0);
        cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
            (blocks: Out<i32>, host: Address, threads: i32, shared_bytes: u64, flags: u32) =>
            occupancy(blocks, host, threads, shared_bytes, flags);
    }
}

forwarded! {
    cudaLibraryLoadData = cuLibraryLoadData;
    cudaLibraryLoadFromFile = cuLibraryLoadFromFile;
    cudaLibraryUnload = cuLibraryUnload;
    cudaLibraryGetKernel = cuLibraryGetKernel;
    cudaLibraryGetKernelCount = cuLibraryGetKernelCount;
    cudaLibraryEnumerateKernels = cuLibraryEnumerateKernels;
    cudaLibraryGetGlobal = cuLibraryGetGlobal;
    cudaLibraryGetManaged = cuLibraryGetManaged;
}

impl ExtendedConfiguration {
    fn for_driver(&self) -> Result<LaunchConfig> {
        let &Self {
            basic,
            attributes,
            attribute_count,
        } = self;
        let shape = shape(basic.grid, basic.block, basic.shared_bytes)?;
        Ok(LaunchConfig {
            shape,
            stream: basic.stream,
            attributes,
            attribute_count,
        })
    }
}

impl RuntimeLaunch {
    fn for_driver(&self) -> Result<DeviceLaunch> {
        let &Self {
            host,
            grid,
            block,
            arguments,
            shared_bytes,
            stream,
        } = self;
        let context =
            ask(|context| driver::cuStreamGetCtx(DefaultStream::Legacy, stream, context))?;
        let (function, shape) = (
            function_in(context, host)?,
            shape(grid, block, shared_bytes)?,
        );
        Ok(DeviceLaunch {
            function,
            shape,
            stream,
            arguments,
        })
    }
}

fn function_in(context: Handle, host: Address) -> Result<Handle> {
    driver::cuCtxPushCurrent_v2(context)?;
    let function = registry::function(host);
    driver::cuCtxPopCurrent_v2(Out::null()).and(function)
}

fn shape(grid: Dim3, block: Dim3, shared_bytes: u64) -> Result<Shape> {
    Ok(Shape {
        grid,
        block,
        dynamic_shared_bytes: given(shared_bytes.try_into().ok())?,
    })
}

/// `submit` gets the driver's handle for the kernel.
fn launch(
    host: Address,
    grid: Dim3,
    block: Dim3,
    shared_bytes: u64,
    submit: impl FnOnce(Handle, Shape) -> Result,
) -> Result {
    match submit(
        registry::launch_handle(host)?,
        shape(grid, block, shared_bytes)?,
    ) {
        Err(Error::InvalidValue) if !fits_device(grid, block)? => Err(Error::InvalidConfiguration),
        result => result,
    }
}

/// The driver has no error of its own for a grid or block that no kernel could have.
fn fits_device(grid: Dim3, block: Dim3) -> Result<bool> {
    use DeviceAttribute::*;
    let device = context::device()?;
    let limits = [
        MaxGridDimX,
        MaxGridDimY,
        MaxGridDimZ,
        MaxBlockDimX,
        MaxBlockDimY,
        MaxBlockDimZ,
        MaxThreadsPerBlock,
    ];
    let extents = grid
        .0
        .into_iter()
        .chain(block.0)
        .map(u64::from)
        .chain([block.volume()]);
    extents.zip(limits).try_fold(true, |fits, (extent, limit)| {
        let limit = ask(|value| driver::cuDeviceGetAttribute(value, limit as u32, device))?;
        Ok(fits && (1..=limit as u64).contains(&extent))
    })
}

fn launch_extended(
    default: DefaultStream,
    configuration: &ExtendedConfiguration,
    host: Address,
    arguments: PointerList,
) -> Result {
    let (basic, config) = (configuration.basic, configuration.for_driver()?);
    launch(
        host,
        basic.grid,
        basic.block,
        basic.shared_bytes,
        |function, _| driver::cuLaunchKernelEx(default, Some(&config), function, arguments, null()),
    )
}

fn function_attributes(function: Handle) -> Result<FunctionAttributes> {
    use FunctionAttribute::*;
    let get = |attribute: FunctionAttribute| {
        ask(|value| driver::cuFuncGetAttribute(value, attribute as u32, function))
    };
    let mut attributes = FunctionAttributes {
        sizes: [0; 3],
        integers: [0; 13],
        reserved: [0; 16],
    };
    for (place, attribute) in
        attributes
            .sizes
            .iter_mut()
            .zip([SharedSizeBytes, ConstSizeBytes, LocalSizeBytes])
    {
        *place = get(attribute)? as u64;
    }
    let integers = [
        MaxThreadsPerBlock,
        NumRegs,
        PtxVersion,
        BinaryVersion,
        CacheModeCa,
        MaxDynamicSharedSizeBytes,
        PreferredSharedMemoryCarveout,
        ClusterSizeMustBeSet,
        RequiredClusterWidth,
        RequiredClusterHeight,
        RequiredClusterDepth,
        ClusterSchedulingPolicyPreference,
        NonPortableClusterSizeAllowed,
    ];
    for (place, attribute) in attributes.integers.iter_mut().zip(integers) {
        *place = get(attribute)?;
    }
    Ok(attributes)
}

fn occupancy(
    blocks: Out<i32>,
    host: Address,
    threads: i32,
    shared_bytes: u64,
    flags: u32,
) -> Result {
    let function = registry::function(host)?;
    driver::cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        blocks,
        function,
        threads,
        shared_bytes,
        flags,
    )
}
