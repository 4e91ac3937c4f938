//! A process for each test, and a GPU with the test kernels in it.

use std::ffi::{CStr, CString, c_void};
use std::process::{Command, Output};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use proptest::test_runner::{Config, RngSeed, TestRunner};
use uvmprof_virtual_abi::{
    Address, Handle, Location, Out, PointerAttribute, PoolProperties, Result, allocation_type,
};

pub const PTX: &str = include_str!("kernels.ptx");
const KERNELS: [&CStr; 7] = [
    c"count_down",
    c"store",
    c"store_late",
    c"relay",
    c"increase",
    c"mark_sm",
    c"read_clock",
];

const IS_CHILD: &str = "UVMPROF_TEST_CHILD";
/// Turns a deadlock into a failure.
const WATCHDOG_SECONDS: u32 = 120;

/// Runs `body` in a new process with two GPUs, because the driver's state is global.
pub fn in_child(environment: &[(&str, &str)], body: impl FnOnce()) -> Output {
    if std::env::var_os(IS_CHILD).is_some() {
        // SAFETY: `alarm` has no preconditions.
        unsafe { libc::alarm(WATCHDOG_SECONDS) };
        body();
        std::process::exit(0);
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args([
        "--exact",
        std::thread::current().name().unwrap(),
        "--nocapture",
    ]);
    for inherited in [
        "CUDA_VISIBLE_DEVICES",
        "CUDA_LAUNCH_BLOCKING",
        "CUDA_MODULE_LOADING",
        "UVMPROF_VIRTUAL_LOG",
        "UVMPROF_VIRTUAL_PROPERTIES",
    ] {
        child.env_remove(inherited);
    }
    child
        .env(IS_CHILD, "1")
        .env("UVMPROF_VIRTUAL_GPUS", "2")
        .envs(environment.iter().copied());
    child.output().unwrap()
}

pub fn passes(environment: &[(&str, &str)], body: impl FnOnce()) {
    let output = in_child(environment, body);
    assert!(
        output.status.success(),
        "{}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
}

/// Checks that `body` stops the run with a message that has `words` in it.
pub fn stops(environment: &[(&str, &str)], words: &str, body: impl FnOnce()) {
    let output = in_child(environment, body);
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(125), "{message}");
    assert!(
        message.starts_with("uvmprof: ") && message.contains(words),
        "{message}"
    );
}

/// Runs `body` with GPU 0 current.
pub fn on_gpu(body: impl FnOnce(Gpu)) {
    passes(&[], || body(Gpu::start(0)));
}

pub fn seeded(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

pub fn ptx_image() -> *const c_void {
    CString::new(PTX).unwrap().into_raw().cast()
}

/// The test kernels, as a library.
pub fn library() -> Handle {
    let (options, values) = (null_mut(), null_mut());
    get!(|out| cuLibraryLoadData(out, ptx_image(), options, values, 0, options, values, 0))
}

#[derive(Clone, Copy)]
pub struct Gpu {
    pub context: Handle,
    pub module: Handle,
}

impl Gpu {
    /// Makes the primary context current, with all the kernels loaded.
    pub fn start(ordinal: i32) -> Self {
        ok!(cuInit(0));
        let context = get!(|out| cuDevicePrimaryCtxRetain(out, ordinal));
        ok!(cuCtxSetCurrent(context));
        let gpu = Self {
            context,
            module: get!(|out| cuModuleLoadData(out, ptx_image())),
        };
        for name in KERNELS {
            ok!(cuFuncLoad(gpu.function(name)));
        }
        gpu
    }

    pub fn function(self, name: &CStr) -> Handle {
        function(self.module, name)
    }

    pub fn launch(self, name: &CStr, stream: Handle, a: u64, b: u64) {
        launch(self.function(name), stream, a, b).unwrap();
    }
}

pub fn function(module: Handle, name: &CStr) -> Handle {
    get!(|out| cuModuleGetFunction(out, module, name.into()))
}

pub fn variable(module: Handle, name: &CStr) -> Address {
    get!(|out| cuModuleGetGlobal_v2(out, Out::null(), module, name.into()))
}

pub fn pointers(arguments: &[u64; 2]) -> [*const c_void; 2] {
    arguments
        .each_ref()
        .map(|argument| std::ptr::from_ref(argument).cast())
}

pub fn launch(function: Handle, stream: Handle, a: u64, b: u64) -> Result {
    launch_grid(function, stream, 1, 1, [a, b])
}

pub fn launch_grid(
    function: Handle,
    stream: Handle,
    blocks: u32,
    threads: u32,
    arguments: [u64; 2],
) -> Result {
    let arguments = pointers(&arguments);
    cu!(cuLaunchKernel(
        function,
        blocks,
        1,
        1,
        threads,
        1,
        1,
        0,
        stream,
        arguments.as_ptr(),
        null()
    ))
}

pub fn blocking_stream() -> Handle {
    get!(|out| cuStreamCreate(out, 0))
}

pub fn independent_stream() -> Handle {
    get!(|out| cuStreamCreate(out, 1))
}

pub fn recorded_event(stream: Handle) -> Handle {
    let event = get!(|out| cuEventCreate(out, 0));
    ok!(cuEventRecord(event, stream));
    event
}

pub fn device_memory(bytes: u64) -> Address {
    get!(|out| cuMemAlloc_v2(out, bytes))
}

pub fn managed_memory(bytes: u64) -> Address {
    get!(|out| cuMemAllocManaged(out, bytes, 1))
}

pub fn pool_on(gpu: i32) -> PoolProperties {
    PoolProperties {
        allocation_type: allocation_type::PINNED,
        location: Location::of(gpu),
        ..Default::default()
    }
}

/// What the current context's kernels may do at `address`.
pub fn access_to(address: Address) -> u32 {
    let mut access = 0_u32;
    ok!(cuPointerGetAttribute(
        (&raw mut access).cast(),
        PointerAttribute::AccessFlags as u32,
        address
    ));
    access
}

pub fn read_device(address: Address) -> u64 {
    let mut value = 0_u64;
    ok!(cuMemcpyDtoH_v2(&raw mut value as Address, address, 8));
    value
}

/// A word that both the host and kernels can reach.
#[derive(Clone, Copy)]
pub struct Word(pub Address);

impl Word {
    /// Zeroed, in managed memory.
    pub fn new() -> Self {
        let word = Self(managed_memory(8));
        word.set(0);
        word
    }

    pub fn get(self) -> u64 {
        self.atomic().load(SeqCst)
    }

    pub fn set(self, value: u64) {
        self.atomic().store(value, SeqCst);
    }

    fn atomic(&self) -> &AtomicU64 {
        // SAFETY: tests make words only of aligned memory that is still allocated.
        unsafe { AtomicU64::from_ptr(self.0 as *mut u64) }
    }
}
