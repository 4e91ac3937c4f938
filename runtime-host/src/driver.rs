//! Our own calls to the driver that the program loaded.
//!
//! cudarc supplies the types, but not the functions: its loader may pick the toolkit's stub
//! `libcuda.so`, and panics. Statuses and other enums are read as integers, since a newer driver
//! may return values that the Rust enums lack.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use cudarc::driver::sys::{
    CU_MEMHOSTREGISTER_DEVICEMAP, CUDA_KERNEL_NODE_PARAMS, CUcontext, CUdevice, CUdevice_attribute,
    CUfunction, CUgraph, CUgraphNode, CUgraphNodeType, CUmodule, CUpointer_attribute, CUresult,
    CUstream, CUstream_flags, CUstreamCaptureMode,
};
use uvmprof_trace::{Gpu, GpuId, StreamId};

use crate::gate::real_dlsym;

pub type Status = u32;
pub const SUCCESS: Status = CUresult::CUDA_SUCCESS as Status;
pub const NOT_INITIALIZED: Status = CUresult::CUDA_ERROR_NOT_INITIALIZED as Status;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum DriverError {
    #[error("the driver lacks {0}; it needs to support CUDA 12.4 or later")]
    Missing(&'static str),
    #[error("{0} failed with {name}", name = error_name(*.1))]
    Failed(&'static str, Status),
}

pub type Result<T> = std::result::Result<T, DriverError>;

macro_rules! c_string {
    ($text:expr) => {
        match std::ffi::CStr::from_bytes_with_nul(concat!($text, "\0").as_bytes()) {
            Ok(text) => text,
            Err(_) => unreachable!(),
        }
    };
}
pub(crate) use c_string;

/// Calls a driver function whose parameters have the given types. An `out` before them is a
/// first parameter that the driver writes, and is the result.
macro_rules! call {
    ($name:ident(out: $out:ty $(, $argument:expr => $type:ty)*)) => {{
        let mut out = MaybeUninit::<$out>::zeroed();
        // SAFETY: zero is a valid value of every type that the driver writes.
        call!($name(out.as_mut_ptr() => *mut $out $(, $argument => $type)*)).map(|()| unsafe { out.assume_init() })
    }};
    ($name:ident($($argument:expr => $type:ty),*)) => {{
        static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
        type Function = unsafe extern "C" fn($($type),*) -> Status;
        let address = cached_symbol(&ADDRESS, c_string!(stringify!($name)));
        // SAFETY: the types are those of `cuda.h`. Pointers are to our own live values, or are
        // handles that the driver gave out.
        match address.map(|at| unsafe { std::mem::transmute::<*mut c_void, Function>(at)($($argument),*) }) {
            Some(SUCCESS) => Ok(()),
            Some(status) => Err(DriverError::Failed(stringify!($name), status)),
            None => Err(DriverError::Missing(stringify!($name))),
        }
    }};
}

/// Looks in the driver only if the program has loaded it.
pub fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the names are C strings, and the handle is never closed. `dlerror` clears our
    // failure, which the program might take for its own.
    unsafe {
        let library = libc::dlopen(
            c"libcuda.so.1".as_ptr(),
            libc::RTLD_LAZY | libc::RTLD_NOLOAD,
        );
        let address = (!library.is_null()).then(|| real_dlsym()(library, name.as_ptr()));
        libc::dlerror();
        address.filter(|address| !address.is_null())
    }
}

pub fn cached_symbol(cache: &AtomicPtr<c_void>, name: &CStr) -> Option<*mut c_void> {
    match cache.load(Ordering::Relaxed) {
        address if address.is_null() => {
            symbol(name).inspect(|&at| cache.store(at, Ordering::Relaxed))
        }
        address => Some(address),
    }
}

pub fn is_virtual() -> bool {
    symbol(c"uvmprof_virtual_driver").is_some()
}

fn text_at(text: *const c_char) -> String {
    // SAFETY: the driver gave us this C string.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    text.unwrap_or_default().to_string_lossy().into_owned()
}

fn error_name(status: Status) -> String {
    let mut name = ptr::null();
    match call!(cuGetErrorName(status => Status, &mut name => *mut *const c_char)) {
        Ok(()) => text_at(name),
        Err(_) => format!("error {status}"),
    }
}

/// Runs `work` so that it cannot invalidate a capture that is under way on any thread.
pub fn despite_captures<T>(work: impl FnOnce() -> T) -> T {
    let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as c_uint;
    let mut swap = || call!(cuThreadExchangeStreamCaptureMode(&mut mode => *mut c_uint));
    let swapped = swap();
    let result = work();
    let _ = swapped.and_then(|()| swap());
    result
}

pub fn describe_gpu(id: GpuId) -> Result<Gpu> {
    let device = id.0 as CUdevice;
    let sms = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
    Ok(Gpu {
        id,
        uuid: call!(cuDeviceGetUuid_v2(out: [u8; 16], device => CUdevice))?,
        name: text_at(
            call!(cuDeviceGetName(out: [c_char; 256], 255 => c_int, device => CUdevice))?.as_ptr(),
        ),
        sm_count: call!(cuDeviceGetAttribute(out: u32, sms => CUdevice_attribute, device => CUdevice))?,
        memory_bytes: call!(cuDeviceTotalMem_v2(out: u64, device => CUdevice))?,
    })
}

pub fn current_gpu() -> Result<GpuId> {
    call!(cuCtxGetDevice(out: u32)).map(GpuId)
}

pub fn primary_is_active(device: CUdevice) -> Result<bool> {
    let mut active = 0;
    call!(cuDevicePrimaryCtxGetState(device => CUdevice, &mut 0 => *mut c_uint, &mut active => *mut c_int))?;
    Ok(active != 0)
}

pub fn allocate(bytes: usize) -> Result<u64> {
    call!(cuMemAlloc_v2(out: u64, bytes => usize))
}

pub fn register_host_memory(start: *mut c_void, bytes: usize) -> Result<()> {
    call!(cuMemHostRegister_v2(start => *mut c_void, bytes => usize, CU_MEMHOSTREGISTER_DEVICEMAP => c_uint))
}

pub fn device_address_of(host: *mut c_void) -> Result<u64> {
    call!(cuMemHostGetDevicePointer_v2(out: u64, host => *mut c_void, 0 => c_uint))
}

pub fn gpu_holding(address: u64) -> Result<GpuId> {
    let ordinal = CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
    call!(cuPointerGetAttribute(out: u32, ordinal => CUpointer_attribute, address => u64))
        .map(GpuId)
}

/// Uses a stream of its own, which waits for none of the program's work.
pub fn zero(address: u64, bytes: usize) -> Result<()> {
    let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as c_uint;
    let stream = call!(cuStreamCreate(out: CUstream, flags => c_uint))?;
    let zeroed =
        call!(cuMemsetD8Async(address => u64, 0 => u8, bytes => usize, stream => CUstream))
            .and_then(|()| call!(cuStreamSynchronize(stream => CUstream)));
    zeroed.and(call!(cuStreamDestroy_v2(stream => CUstream)))
}

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident($raw:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name($raw);

        // SAFETY: only the driver looks behind a handle, and it is thread-safe.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}

        impl From<$raw> for $name {
            fn from(raw: $raw) -> Self {
                Self(raw)
            }
        }
    )*};
}

handles! {
    Context(CUcontext);
    Stream(CUstream);
    Module(CUmodule);
    /// A `CUfunction`, or a `CUkernel` passed off as one.
    Function(CUfunction);
    Graph(CUgraph);
}

/// Unlike a context's handle, its id changes at a reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContextId(pub u64);

impl Context {
    pub fn current() -> Result<Self> {
        call!(cuCtxGetCurrent(out: CUcontext)).map(Self)
    }

    pub fn id(self) -> Result<ContextId> {
        let mut id = 0;
        call!(cuCtxGetId(self.0 => CUcontext, &mut id => *mut u64))?;
        Ok(ContextId(id))
    }

    /// Runs `work` with this context current.
    pub fn enter<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if Self::current()? == self {
            return work();
        }
        call!(cuCtxPushCurrent_v2(self.0 => CUcontext))?;
        let result = work();
        call!(cuCtxPopCurrent_v2(out: CUcontext)).and(result)
    }
}

impl Stream {
    /// Spells out the per-thread stream, so that the handle means the same to any entry point.
    pub fn new(handle: CUstream, per_thread: bool) -> Self {
        const CU_STREAM_PER_THREAD: CUstream = 2 as CUstream;
        Self(if handle.is_null() && per_thread {
            CU_STREAM_PER_THREAD
        } else {
            handle
        })
    }

    /// False for a stream that is capturing, or that the driver will refuse.
    pub fn executes(self) -> bool {
        let mut capture = 0;
        call!(cuStreamIsCapturing(self.0 => CUstream, &mut capture => *mut c_uint)).is_ok()
            && capture == 0
    }

    pub fn context(self) -> Result<Context> {
        let mut context = ptr::null_mut();
        call!(cuStreamGetCtx(self.0 => CUstream, &mut context => *mut CUcontext))?;
        Ok(Context(context))
    }

    pub fn id(self) -> Result<StreamId> {
        let mut id = 0;
        call!(cuStreamGetId(self.0 => CUstream, &mut id => *mut u64))?;
        Ok(StreamId(id))
    }
}

impl Module {
    pub fn load(ptx: &str) -> Result<Self> {
        let ptx = CString::new(ptx).unwrap_or_default();
        call!(cuModuleLoadData(out: CUmodule, ptx.as_ptr() => *const c_char)).map(Self)
    }

    /// Loads it now: loading at its first launch could wait for a kernel that spins.
    pub fn loaded_function(self, name: &CStr) -> Result<Function> {
        let function = call!(cuModuleGetFunction(out: CUfunction, self.0 => CUmodule, name.as_ptr() => *const c_char))?;
        call!(cuFuncLoad(function => CUfunction))?;
        Ok(Function(function))
    }

    /// A variable's address and size, or `None` if the module has no such variable.
    pub fn variable(self, name: &CStr) -> Result<Option<(u64, usize)>> {
        const NOT_FOUND: Status = CUresult::CUDA_ERROR_NOT_FOUND as Status;
        let mut bytes = 0;
        match call!(cuModuleGetGlobal_v2(out: u64, &mut bytes => *mut usize, self.0 => CUmodule, name.as_ptr() => *const c_char))
        {
            Ok(address) => Ok(Some((address, bytes))),
            Err(DriverError::Failed(_, NOT_FOUND)) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl Function {
    /// The kernel's name and module, in the current context.
    pub fn identify(self) -> Result<(String, Module)> {
        let module_of = |function| call!(cuFuncGetModule(out: CUmodule, function => CUfunction));
        let (function, module) = match module_of(self.0) {
            Ok(module) => (self.0, module),
            Err(_) => {
                let function = call!(cuKernelGetFunction(out: CUfunction, self.0 => CUfunction))?;
                (function, module_of(function)?)
            }
        };
        let name = call!(cuFuncGetName(out: *const c_char, function => CUfunction))?;
        Ok((text_at(name), Module(module)))
    }

    /// Launches one of our own kernels. A 32-bit parameter reads the low half of its argument.
    pub fn launch<const N: usize>(
        self,
        blocks: u32,
        threads: u32,
        stream: Stream,
        arguments: [u64; N],
    ) -> Result<()> {
        let pointers = arguments.each_ref().map(ptr::from_ref);
        call!(cuLaunchKernel(
            self.0 => CUfunction, blocks => c_uint, 1 => c_uint, 1 => c_uint, threads => c_uint, 1 => c_uint,
            1 => c_uint, 0 => c_uint, stream.0 => CUstream, pointers.as_ptr() => *const *const u64,
            ptr::null() => *const c_void
        ))
    }
}

impl From<&CUDA_KERNEL_NODE_PARAMS> for Function {
    fn from(node: &CUDA_KERNEL_NODE_PARAMS) -> Self {
        Self(if node.func.is_null() {
            node.kern.cast()
        } else {
            node.func
        })
    }
}

pub enum GraphNode {
    Kernel(Function),
    Child(Graph),
    /// The driver does not show its body.
    Conditional,
    Other,
}

impl Graph {
    pub fn nodes(self) -> Result<Vec<GraphNode>> {
        let list = |nodes: *mut CUgraphNode, count: &mut usize| call!(cuGraphGetNodes(self.0 => CUgraph, nodes => *mut CUgraphNode, count => *mut usize));
        let mut count = 0;
        list(ptr::null_mut(), &mut count)?;
        let mut nodes = vec![ptr::null_mut(); count];
        if count > 0 {
            list(nodes.as_mut_ptr(), &mut count)?;
        }
        nodes.into_iter().take(count).map(describe_node).collect()
    }
}

fn describe_node(node: CUgraphNode) -> Result<GraphNode> {
    const KERNEL: c_uint = CUgraphNodeType::CU_GRAPH_NODE_TYPE_KERNEL as c_uint;
    const CHILD: c_uint = CUgraphNodeType::CU_GRAPH_NODE_TYPE_GRAPH as c_uint;
    const CONDITIONAL: c_uint = CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL as c_uint;
    let mut kind = 0;
    call!(cuGraphNodeGetType(node => CUgraphNode, &mut kind => *mut c_uint))?;
    Ok(match kind {
        KERNEL => {
            // SAFETY: the struct is integers and pointers.
            let mut kernel: CUDA_KERNEL_NODE_PARAMS = unsafe { std::mem::zeroed() };
            call!(cuGraphKernelNodeGetParams_v2(node => CUgraphNode, &mut kernel => *mut CUDA_KERNEL_NODE_PARAMS))?;
            GraphNode::Kernel((&kernel).into())
        }
        CHILD => {
            let mut child = ptr::null_mut();
            call!(cuGraphChildGraphNodeGetGraph(node => CUgraphNode, &mut child => *mut CUgraph))?;
            GraphNode::Child(Graph(child))
        }
        CONDITIONAL => GraphNode::Conditional,
        _ => GraphNode::Other,
    })
}
