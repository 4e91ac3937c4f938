//! The functions of `cuda_device_runtime_api.h`, in place of NVIDIA's libcudadevrt.

use super::Thread;
use crate::row::WARP_SIZE;
use crate::run::children::{ChildGrid, Contents, Transfer, Work};
use crate::run::grid::{Grid, volume};
use crate::window::Window;
use crate::{Fault, Query};

/// `cudaStreamTailLaunch`
const TAIL_STREAM: u64 = 3;
/// Every stream and event gets this handle, because all work runs in the order of its queueing.
const HANDLE: u64 = 0x100;
const PARAMETER_ALIGNMENT: u64 = 64;
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];

/// A `cudaError_t`, its name and its text.
type Status = (u32, &'static str, &'static str);
const SUCCESS: Status = (0, "cudaSuccess", "no error");
const INVALID_VALUE: Status = (1, "cudaErrorInvalidValue", "invalid value");
const NO_MEMORY: Status = (2, "cudaErrorMemoryAllocation", "memory allocation");
const BAD_SHAPE: Status = (9, "cudaErrorInvalidConfiguration", "invalid configuration");
const NOT_A_KERNEL: Status = (
    98,
    "cudaErrorInvalidDeviceFunction",
    "invalid device function",
);
const NO_DEVICE: Status = (101, "cudaErrorInvalidDevice", "invalid device");
const NO_RESOURCES: Status = (
    701,
    "cudaErrorLaunchOutOfResources",
    "launch out of resources",
);
const STATUSES: [Status; 7] = [
    SUCCESS,
    INVALID_VALUE,
    NO_MEMORY,
    BAD_SHAPE,
    NOT_A_KERNEL,
    NO_DEVICE,
    NO_RESOURCES,
];

/// A `dim3` passed by value.
fn dimensions(xy: u64, z: u64) -> [u32; 3] {
    [xy as u32, (xy >> 32) as u32, z as u32]
}

impl Thread<'_, '_, '_> {
    /// `None` if there is no such function.
    pub(super) fn device_runtime(
        &mut self,
        name: &str,
        words: &[u64],
    ) -> Result<Option<u64>, Fault> {
        let name = name.strip_suffix("_ptsz").unwrap_or(name);
        let Some(name) = ["__cudaCDP2", "cuda"]
            .iter()
            .find_map(|prefix| name.strip_prefix(prefix))
        else {
            return Ok(None);
        };
        Ok(Some(match (name, words) {
            ("GetLastError", []) => std::mem::take(self.last_error()).into(),
            ("PeekAtLastError", []) => (*self.last_error()).into(),
            ("GetErrorName" | "GetErrorString", &[code]) => {
                let known = STATUSES.iter().find(|status| status.0 == code as u32);
                let text = known.map(|status| {
                    if name == "GetErrorName" {
                        status.1
                    } else {
                        status.2
                    }
                });
                self.lasting_string(text.unwrap_or("unrecognized error code"))?
            }
            ("GetParameterBuffer", &[_, bytes]) => self.parameter_buffer(bytes),
            ("GetParameterBufferV2", &[function, gxy, gz, bxy, bz, shared]) => {
                let child = self.child(function, [gxy, gz, bxy, bz, shared]);
                let buffer = child.as_ref().map_or(0, |child| {
                    self.parameter_buffer(child.parameters.len() as u64)
                });
                match child {
                    Ok(child) if buffer != 0 => {
                        self.context.grid.children.prepared.push((buffer, child))
                    }
                    Ok(_) => *self.last_error() = NO_MEMORY.0,
                    Err(status) => *self.last_error() = status.0,
                }
                buffer
            }
            _ => match self.with_status(name, words)? {
                None => return Ok(None),
                Some(SUCCESS) => 0,
                Some((code, ..)) => {
                    *self.last_error() = code;
                    code.into()
                }
            },
        }))
    }

    /// The functions that return a `cudaError_t`.
    fn with_status(&mut self, name: &str, words: &[u64]) -> Result<Option<Status>, Fault> {
        let device = self.context.grid.device;
        Ok(Some(match (name, words) {
            ("LaunchDeviceV2", &[buffer, stream]) => {
                let prepared = &mut self.context.grid.children.prepared;
                let index = prepared.iter().position(|&(each, _)| each == buffer);
                let child = index.map(|index| prepared.swap_remove(index).1);
                self.launch(child.ok_or(INVALID_VALUE), buffer, stream)?
            }
            ("LaunchDevice", &[function, buffer, gxy, gz, bxy, bz, shared, stream]) => self
                .launch(
                    self.child(function, [gxy, gz, bxy, bz, shared]),
                    buffer,
                    stream,
                )?,
            ("MemcpyAsync", &[to, from, bytes, _, stream]) => {
                self.transfer([to, 0], Contents::Memory([from, 0]), [bytes, 1], stream)
            }
            ("Memcpy2DAsync", &[to, to_pitch, from, from_pitch, width, height, _, stream]) => self
                .transfer(
                    [to, to_pitch],
                    Contents::Memory([from, from_pitch]),
                    [width, height],
                    stream,
                ),
            ("MemsetAsync", &[to, byte, bytes, stream]) => {
                self.transfer([to, 0], Contents::Byte(byte as u8), [bytes, 1], stream)
            }
            ("Memset2DAsync", &[to, pitch, byte, width, height, stream]) => self.transfer(
                [to, pitch],
                Contents::Byte(byte as u8),
                [width, height],
                stream,
            ),
            ("StreamCreateWithFlags" | "EventCreateWithFlags", &[out, _]) => {
                self.answer(out, 8, Some(HANDLE))?
            }
            (
                "StreamDestroy"
                | "StreamWaitEvent"
                | "EventRecord"
                | "EventRecordWithFlags"
                | "EventDestroy",
                _,
            ) => SUCCESS,
            ("Malloc", &[out, bytes]) => match self.allocate(bytes, 1) {
                0 => NO_MEMORY,
                address => self.answer(out, 8, Some(address))?,
            },
            ("Free", &[address]) => self.free(address).map_or(INVALID_VALUE, |()| SUCCESS),
            ("GetDevice", &[out]) => self.answer(out, 4, device.query(Query::Ordinal))?,
            ("GetDeviceCount", &[out]) => self.answer(out, 4, device.query(Query::DeviceCount))?,
            ("DeviceGetLimit", &[out, limit]) => {
                self.answer(out, 8, device.query(Query::Limit(limit as u32)))?
            }
            ("DeviceGetAttribute", &[out, attribute, ordinal]) => {
                match device.query(Query::DeviceCount) {
                    Some(count) if u64::from(ordinal as u32) >= count => NO_DEVICE,
                    _ => self.answer(out, 4, device.query(Query::Attribute(attribute as u32)))?,
                }
            }
            (
                "OccupancyMaxActiveBlocksPerMultiprocessor"
                | "OccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
                &[out, function, threads, shared, ..],
            ) => match self.kernel_at(function) {
                Ok(kernel) => self.answer(
                    out,
                    4,
                    self.blocks_per_sm(kernel, threads as u32, shared as u32),
                )?,
                Err(status) => status,
            },
            ("FuncGetAttributes", &[out, function]) => match self.kernel_at(function) {
                Ok(kernel) => self.describe(out, kernel)?,
                Err(status) => status,
            },
            _ => return Ok(None),
        }))
    }

    fn last_error(&mut self) -> &mut u32 {
        let thread = self.context.warp * WARP_SIZE + self.lane;
        let errors = &mut self.context.block.last_errors;
        errors.resize(errors.len().max(thread + 1), 0);
        &mut errors[thread]
    }

    fn answer(&mut self, out: u64, width: u32, value: Option<u64>) -> Result<Status, Fault> {
        match value.filter(|_| out != 0) {
            Some(value) => self
                .context
                .poke(self.lane, out, width, value)
                .map(|()| SUCCESS),
            None => Ok(INVALID_VALUE),
        }
    }

    /// Null if the pool has no room.
    fn parameter_buffer(&self, bytes: u64) -> u64 {
        let pool = self.context.grid.device.launch_pool();
        pool.and_then(|pool| pool.allocate(bytes, PARAMETER_ALIGNMENT))
            .unwrap_or(0)
    }

    fn lasting_string(&mut self, text: &'static str) -> Result<u64, Fault> {
        let Some(pool) = self.context.grid.device.launch_pool() else {
            return Ok(0);
        };
        let Some(address) = pool.place_of(text) else {
            return Ok(0);
        };
        for (at, byte) in (address..).zip(text.bytes().chain([0])) {
            self.context.poke(self.lane, at, 1, byte.into())?;
        }
        Ok(address)
    }

    fn kernel_at(&self, function: u64) -> Result<usize, Status> {
        let id = function.wrapping_sub(Window::Code.base()) as usize;
        let layouts = &self.context.grid.program.layouts;
        (layouts.binary_search_by_key(&id, |layout| layout.function)).map_err(|_| NOT_A_KERNEL)
    }

    fn blocks_per_sm(&self, kernel: usize, threads: u32, dynamic_shared_bytes: u32) -> Option<u64> {
        let query = Query::BlocksPerSm {
            kernel,
            threads,
            dynamic_shared_bytes,
        };
        self.context.grid.device.query(query)
    }

    /// Fills the first fields of a `cudaFuncAttributes`.
    fn describe(&mut self, out: u64, kernel: usize) -> Result<Status, Fault> {
        const MAJOR: Query = Query::Attribute(75);
        const MINOR: Query = Query::Attribute(76);
        let grid = &self.context.grid;
        let (ask, described) = (
            |query| grid.device.query(query).unwrap_or(0),
            &grid.program.kernels[kernel],
        );
        let bound = described.max_threads.map_or(u64::MAX, volume);
        let mut sizes = (1..=MAX_BLOCK[0] / WARP_SIZE as u32).map(|warps| warps * WARP_SIZE as u32);
        let fitting = sizes.rfind(|&threads| self.blocks_per_sm(kernel, threads, 0) != Some(0));
        let architecture = ask(MAJOR) * 10 + ask(MINOR);
        let fields = [
            (0, 8, described.static_shared_bytes.into()),
            (8, 8, 0),
            (16, 8, 0),
            (24, 4, bound.min(fitting.unwrap_or(0).into())),
            (28, 4, ask(Query::Registers(kernel))),
            (32, 4, architecture),
            (36, 4, architecture),
        ];
        for (offset, width, value) in fields {
            self.context
                .poke(self.lane, out.wrapping_add(offset), width, value)?;
        }
        Ok(SUCCESS)
    }

    /// A launch whose parameters are still zero.
    fn child(
        &self,
        function: u64,
        [gxy, gz, bxy, bz, shared]: [u64; 5],
    ) -> Result<ChildGrid, Status> {
        let kernel = self.kernel_at(function)?;
        Ok(ChildGrid {
            kernel,
            grid: dimensions(gxy, gz),
            block: dimensions(bxy, bz),
            dynamic_shared_bytes: shared as u32,
            parameters: vec![0; self.context.grid.program.kernels[kernel].parameter_bytes],
        })
    }

    fn check(&self, child: ChildGrid) -> Result<ChildGrid, Status> {
        let parent = &self.context.grid;
        let within = |axis: usize| {
            child.grid[axis] <= MAX_GRID[axis] && child.block[axis] <= MAX_BLOCK[axis]
        };
        if !(0..3).all(within)
            || Grid::check(parent.program, &child.launch(parent.launch), None).is_err()
        {
            return Err(BAD_SHAPE);
        }
        match self.blocks_per_sm(
            child.kernel,
            volume(child.block) as u32,
            child.dynamic_shared_bytes,
        ) {
            Some(0) => Err(NO_RESOURCES),
            _ => Ok(child),
        }
    }

    fn launch(
        &mut self,
        child: Result<ChildGrid, Status>,
        buffer: u64,
        stream: u64,
    ) -> Result<Status, Fault> {
        let status = match child.and_then(|child| self.check(child)) {
            Ok(mut child) => {
                for (at, byte) in (0..).zip(&mut child.parameters) {
                    *byte = self.context.peek(self.lane, buffer.wrapping_add(at), 1)? as u8;
                }
                self.queue(Work::Grid(child), stream)
            }
            Err(status) => status,
        };
        if let Some(pool) = self.context.grid.device.launch_pool() {
            pool.release(buffer);
        }
        Ok(status)
    }

    fn transfer(
        &mut self,
        to: [u64; 2],
        from: Contents,
        [width, height]: [u64; 2],
        stream: u64,
    ) -> Status {
        let is_global = |[address, _]: [u64; 2]| Window::Global.holds(address);
        if !is_global(to) || matches!(from, Contents::Memory(from) if !is_global(from)) {
            return INVALID_VALUE;
        }
        let height = if width == 0 { 0 } else { height };
        self.queue(
            Work::Transfer(Transfer {
                to,
                from,
                width,
                height,
            }),
            stream,
        )
    }

    fn queue(&mut self, work: Work, stream: u64) -> Status {
        let children = &mut self.context.grid.children;
        match stream {
            TAIL_STREAM => children.tail.push(work),
            _ => children.ready.push(work),
        }
        SUCCESS
    }
}
