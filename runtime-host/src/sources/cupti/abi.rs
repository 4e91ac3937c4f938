//! The parts of CUPTI's headers that we use. A test compiles each against the real ones.
//!
//! Enums are read as integers, since a newer CUPTI may write values that a Rust enum would lack.

use std::ffi::c_char;

macro_rules! constants {
    ($($prefix:literal { $($name:ident = $value:literal),+ $(,)? })*) => {
        $($(pub const $name: u32 = $value;)+)*
        #[cfg(test)]
        const CONSTANTS: &[(&str, u32)] = &[$($((concat!($prefix, stringify!($name)), $name),)+)*];
    };
}

constants! {
    "CUPTI_" { SUCCESS = 0, API_ENTER = 0, UNIFIED_MEMORY_CPU_DEVICE_ID = 0xFFFF_FFFF }
    "CUPTI_ACTIVITY_FLAG_" { FLUSH_FORCED = 1 }
    "CUPTI_ACTIVITY_KIND_" {
        MEMCPY = 1, MEMSET = 2, CONCURRENT_KERNEL = 10, MEMCPY2 = 22, UNIFIED_MEMORY_COUNTER = 25,
    }
    "CUPTI_ACTIVITY_MEMCPY_KIND_" { HTOD = 1, DTOH = 2, HTOA = 3, ATOH = 4, HTOH = 9 }
    "CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_" { PROCESS_SINGLE_DEVICE = 1 }
    "CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_" {
        BYTES_TRANSFER_HTOD = 1, BYTES_TRANSFER_DTOH = 2, CPU_PAGE_FAULT_COUNT = 3,
        GPU_PAGE_FAULT = 4, THRASHING = 5, THROTTLING = 6, REMOTE_MAP = 7, BYTES_TRANSFER_DTOD = 8,
    }
    "CUPTI_CB_DOMAIN_" { DRIVER_API = 1, RUNTIME_API = 2 }
    "CUPTI_ERROR_" {
        INVALID_DEVICE = 2, MAX_LIMIT_REACHED = 12, NOT_INITIALIZED = 15,
        UM_PROFILING_NOT_SUPPORTED = 28, UM_PROFILING_NOT_SUPPORTED_ON_DEVICE = 29,
        UM_PROFILING_NOT_SUPPORTED_ON_NON_P2P_DEVICES = 30, UM_PROFILING_NOT_SUPPORTED_WITH_MPS = 31,
        VIRTUALIZED_DEVICE_NOT_SUPPORTED = 33, INSUFFICIENT_PRIVILEGES = 35,
        MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = 39, VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES = 40,
        UNKNOWN = 999,
    }
}

/// Each entry is our struct, the C structs that it reads (CUDA 12's and 13's), and for each field
/// the C field and its offset. Newer versions of a record only append fields.
macro_rules! records {
    ($($name:ident $c_names:tt { $($field:ident: $type:ty = $c_field:ident @ $offset:literal),+ $(,)? })*) => {
        $(
            pub struct $name {
                $(pub $field: $type),+
            }

            impl $name {
                /// `record` must point to one of the C structs.
                pub unsafe fn read(record: *const u8) -> Self {
                    // SAFETY: the struct has a field of this size at this offset.
                    Self { $($field: unsafe { record.add($offset).cast::<$type>().read_unaligned() }),+ }
                }
            }
        )*
        #[cfg(test)]
        const FIELDS: &[([&str; 2], &str, usize, usize)] =
            &[$($(($c_names, stringify!($c_field), $offset, size_of::<$type>()),)+)*];
    };
}

records! {
    Activity ["CUpti_Activity", "CUpti_Activity"] { kind: u32 = kind @ 0 }
    Counter ["CUpti_ActivityUnifiedMemoryCounter2", "CUpti_ActivityUnifiedMemoryCounter3"] {
        kind: u32 = counterKind @ 4, value: u64 = value @ 8, start: u64 = start @ 16,
        end: u64 = end @ 24, address: u64 = address @ 32, from: u32 = srcId @ 40,
        to: u32 = dstId @ 44, flags: u32 = flags @ 56,
    }
    Kernel ["CUpti_ActivityKernel9", "CUpti_ActivityKernel11"] {
        start: u64 = start @ 16, end: u64 = end @ 24, gpu: u32 = deviceId @ 40,
        stream: u32 = streamId @ 48, correlation: u32 = correlationId @ 92,
        name: *const c_char = name @ 104,
    }
    Memcpy ["CUpti_ActivityMemcpy5", "CUpti_ActivityMemcpy6"] {
        direction: u8 = copyKind @ 4, correlation: u32 = correlationId @ 44,
    }
    Memset ["CUpti_ActivityMemset4", "CUpti_ActivityMemset4"] { correlation: u32 = correlationId @ 44 }
    PeerCopy ["CUpti_ActivityMemcpyPtoP4", "CUpti_ActivityMemcpyPtoP4"] {
        from: u32 = srcDeviceId @ 44, to: u32 = dstDeviceId @ 52,
        correlation: u32 = correlationId @ 60,
    }
    // What copies, peer copies and memsets have in common.
    Transfer ["CUpti_ActivityMemset4", "CUpti_ActivityMemset4"] {
        bytes: u64 = bytes @ 8, start: u64 = start @ 16, end: u64 = end @ 24,
        gpu: u32 = deviceId @ 32, context: u32 = contextId @ 36, stream: u32 = streamId @ 40,
    }
    Callback ["CUpti_CallbackData", "CUpti_CallbackData"] {
        site: u32 = callbackSite @ 0, name: *const c_char = functionName @ 8,
        correlation: u32 = correlationId @ 64,
    }
}

/// `CUpti_ActivityUnifiedMemoryCounterConfig`.
#[repr(C)]
pub struct CounterConfig {
    pub scope: u32,
    pub kind: u32,
    pub device: u32,
    pub enable: u32,
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;
    use std::mem::offset_of;
    use std::process::Command;

    use uvmprof_trace::Cause;

    use super::*;
    use crate::sources::cupti::tests::toolkits;

    /// C expressions, and the values that we take them to have.
    fn assumptions(cuda_13: bool) -> Vec<(String, usize)> {
        let mut all = Vec::from_iter(CONSTANTS.iter().map(|it| (it.0.to_owned(), it.1 as usize)));
        let mut field = |record: &str, name: &str, offset: usize, bytes: usize| {
            all.push((format!("offsetof({record}, {name})"), offset));
            all.push((format!("sizeof((({record} *)0)->{name})"), bytes));
        };
        for &(records, name, offset, bytes) in FIELDS {
            field(records[usize::from(cuda_13)], name, offset, bytes);
            if records[0] == "CUpti_ActivityMemset4" && name != "correlationId" {
                let copy = ["CUpti_ActivityMemcpy5", "CUpti_ActivityMemcpy6"][usize::from(cuda_13)];
                field(copy, name, offset, bytes);
                field("CUpti_ActivityMemcpyPtoP4", name, offset, bytes);
            }
        }
        let config = "CUpti_ActivityUnifiedMemoryCounterConfig";
        field(config, "scope", offset_of!(CounterConfig, scope), 4);
        field(config, "kind", offset_of!(CounterConfig, kind), 4);
        field(config, "deviceId", offset_of!(CounterConfig, device), 4);
        field(config, "enable", offset_of!(CounterConfig, enable), 4);
        all.push((format!("sizeof({config})"), size_of::<CounterConfig>()));
        for (name, cause) in [
            ("USER", Cause::UserPrefetch),
            ("COHERENCE", Cause::Fault),
            ("PREFETCH", Cause::DriverPrefetch),
            ("EVICTION", Cause::Eviction),
            ("ACCESS_COUNTERS", Cause::AccessCounter),
        ] {
            let number = (0..16).position(|number| Cause::from_number(number) == cause);
            let name = format!("CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_{name}");
            all.push((name, number.unwrap()));
        }
        all
    }

    #[test]
    fn constants_and_layouts_are_those_of_each_toolkits_headers() {
        for toolkit in toolkits() {
            let mut text = String::from("#include <stddef.h>\n#include <cupti.h>\n");
            for (expression, value) in assumptions(toolkit.join("lib/libcupti.so.13").exists()) {
                writeln!(text, "_Static_assert({expression} == {value}, \"\");").unwrap();
            }
            let source = tempfile::NamedTempFile::with_suffix(".c").unwrap();
            std::fs::write(&source, text).unwrap();
            let compiled = Command::new("cc")
                .args(["-fsyntax-only", "-I"])
                .arg(toolkit.join("targets/x86_64-linux/include"))
                .arg(source.path())
                .output()
                .unwrap();
            let errors = String::from_utf8_lossy(&compiled.stderr);
            assert!(compiled.status.success(), "{toolkit:?}: {errors}");
        }
    }
}
