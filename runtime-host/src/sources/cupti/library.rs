//! A loaded CUPTI: its functions, and its errors in words for the user.

use std::ffi::{CStr, c_char, c_void};
use std::path::{Path, PathBuf};
use std::{mem, ptr};

use uvmprof_cuda_abi::Handle;
use uvmprof_settings::CUPTI;

use super::abi::{self, CounterConfig};
use super::dynamic;
use crate::os::loader::{self, c_string};

/// A handle, which only CUPTI looks behind.
pub type Subscriber = usize;
pub type OnCall = unsafe extern "C" fn(*mut c_void, u32, u32, *const u8);
type OnRequest = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
type OnComplete = unsafe extern "C" fn(Handle, u32, *mut u8, usize, usize);

/// They would swamp the rest.
const UNLOGGED: [&str; 3] = ["next_record", "dropped", "timestamp"];

/// Each entry becomes a method.
macro_rules! functions {
    ($($method:ident = $symbol:ident($($parameter:ident: $type:ty),*);)*) => {
        pub struct Library {
            /// As the loader names it.
            pub path: PathBuf,
            /// Only NVIDIA's own CUPTI also serves NVTX.
            pub is_nvidias: bool,
            $($method: unsafe extern "C" fn($($type),*) -> u32,)*
        }

        impl Library {
            /// It is never unloaded: CUPTI has threads of its own.
            pub fn load(path: &Path) -> Result<Self, String> {
                let explain = |cause| format!("{} does not load as CUPTI: {cause}", path.display());
                let library = dynamic::load_unlisted(path).map_err(explain)?;
                let find = |name: &CStr| {
                    let lacks = || explain(format!("undefined symbol: {}", name.to_string_lossy()));
                    library.symbol(name).ok_or_else(lacks)
                };
                Ok(Self {
                    path: loader::path_of(find(c"cuptiSubscribe")?).unwrap_or_default(),
                    is_nvidias: find(c"InitializeInjectionNvtx2").is_ok(),
                    $($method: {
                        let address = find(c_string!(stringify!($symbol)))?;
                        // SAFETY: the file is CUPTI, or the user said so, and the type is its headers'.
                        unsafe { mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> u32>(address) }
                    },)*
                })
            }

            $(pub fn $method(&self, $($parameter: $type),*) -> Result<(), CuptiError> {
                // SAFETY: pointers are handles, or come from CUPTI or from live values of ours.
                let status = unsafe { (self.$method)($($parameter),*) };
                if !UNLOGGED.contains(&stringify!($method)) {
                    log::debug!("{} gave {status}", stringify!($symbol));
                }
                match status {
                    abi::SUCCESS => Ok(()),
                    status => Err(CuptiError(status)),
                }
            })*
        }
    };
}

functions! {
    subscribe = cuptiSubscribe(subscriber: &mut Subscriber, callback: OnCall, data: *mut c_void);
    unsubscribe = cuptiUnsubscribe(subscriber: Subscriber);
    finalize = cuptiFinalize();
    enable_domain = cuptiEnableDomain(enable: u32, subscriber: Subscriber, domain: u32);
    register = cuptiActivityRegisterCallbacks(requested: OnRequest, completed: OnComplete);
    configure = cuptiActivityConfigureUnifiedMemoryCounter(configs: *mut CounterConfig, count: u32);
    enable = cuptiActivityEnable(kind: u32);
    disable = cuptiActivityDisable(kind: u32);
    flush = cuptiActivityFlushAll(flags: u32);
    next_record = cuptiActivityGetNextRecord(buffer: *mut u8, bytes: usize, record: &mut *const u8);
    dropped = cuptiActivityGetNumDroppedRecords(context: Handle, stream: u32, count: &mut usize);
    timestamp = cuptiGetTimestamp(nanoseconds: &mut u64);
    context_id = cuptiGetContextId(context: Handle, id: &mut u32);
    stream_id = cuptiGetStreamIdEx(context: Handle, stream: Handle, per_thread: u8, id: &mut u32);
    result_string = cuptiGetResultString(status: u32, text: &mut *const c_char);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CuptiError(pub u32);

impl Library {
    /// Why, and the fix where there is one.
    pub fn explain(&self, CuptiError(status): CuptiError) -> String {
        let why: &str = match status {
            abi::MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => {
                "another tool holds CUPTI, such as nsys, ncu or cuda-gdb; \
                 run without it, or give nsys's report to `uvmprof import`"
            }
            abi::NOT_INITIALIZED | abi::UNKNOWN | abi::INVALID_DEVICE => &format!(
                "{} does not work with this driver or GPU; set {CUPTI} to the libcupti of \
                 a toolkit that supports both",
                self.path.display()
            ),
            abi::UM_PROFILING_NOT_SUPPORTED => {
                "CUPTI cannot trace unified memory on this platform; run on native Linux"
            }
            abi::UM_PROFILING_NOT_SUPPORTED_ON_DEVICE => {
                "CUPTI cannot trace unified memory on one of the GPUs; hide it with \
                 CUDA_VISIBLE_DEVICES"
            }
            abi::UM_PROFILING_NOT_SUPPORTED_ON_NON_P2P_DEVICES => {
                "some pair of GPUs lacks peer access; set CUDA_VISIBLE_DEVICES to GPUs that all \
                 have it (see `nvidia-smi topo -p2p r`)"
            }
            abi::UM_PROFILING_NOT_SUPPORTED_WITH_MPS => {
                "CUPTI cannot trace unified memory under MPS; run without MPS"
            }
            abi::VIRTUALIZED_DEVICE_NOT_SUPPORTED => {
                "CUPTI does not support this virtualised GPU; pass a whole GPU through"
            }
            abi::VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES => {
                "profiling is off for this virtual machine; ask for it to be enabled on the host"
            }
            abi::INSUFFICIENT_PRIVILEGES => {
                "the driver lets only administrators profile; run as root, or load it with \
                 NVreg_RestrictProfilingToAdminUsers=0"
            }
            _ => &format!("{} refused", self.path.display()),
        };
        let mut name = ptr::null();
        if self.result_string(status, &mut name).is_err() || name.is_null() {
            return format!("{why} (CUPTI error {status})");
        }
        // SAFETY: CUPTI gave us this C string.
        let name = unsafe { CStr::from_ptr(name) };
        format!("{why} ({})", name.to_string_lossy())
    }
}
