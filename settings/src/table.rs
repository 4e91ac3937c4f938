//! The table. After a change, `UPDATE_MANUAL=1 cargo test -p uvmprof-settings` rewrites the manual.

use crate::setting::{Kind, Reader, Setting};

/// Each row is a constant, named as its variable is after `UVMPROF_`, and the fields in which it
/// differs from [`PLAIN`].
macro_rules! settings {
    ($($name:ident { $($field:ident: $value:expr,)* })*) => {
        $(pub const $name: Setting = Setting {
            variable: concat!("UVMPROF_", stringify!($name)),
            $($field: $value,)*
            ..PLAIN
        };)*

        /// In the order of `uvmprof run --help`.
        pub const ALL: &[Setting] = &[$($name),*];
    };
}

const PLAIN: Setting = Setting {
    variable: "",
    flags: &[],
    short_flag: None,
    value_name: "",
    kind: Kind::Switch,
    summary: "",
    details: "",
    is_read_by_run: false,
    requires: None,
    conflicts_with: None,
    reader: Reader::Runtime,
};

/// A default, as a constant and as text for a row.
macro_rules! default {
    (LOAD_MIB) => {
        2
    };
    (COUNTS_MIB) => {
        256
    };
    (ARENA_MIB) => {
        34
    };
}
pub const DEFAULT_LOAD_MIB: u32 = default!(LOAD_MIB);
pub const DEFAULT_ARENA_MIB: u32 = default!(ARENA_MIB);
pub const DEFAULT_COUNTS_MIB: u32 = default!(COUNTS_MIB);
pub const MAX_VIRTUAL_GPUS: u32 = 16;

settings! {
    OUTPUT {
        flags: &["output"],
        short_flag: Some('o'),
        value_name: "TRACE",
        kind: Kind::Path,
        summary: "Where the trace goes; %p is the process id and %r the rank [default: PROGRAM.%p.uvmprof]",
        is_read_by_run: true,
    }
    VIRTUAL_GPUS {
        flags: &["virtual-gpus"],
        value_name: "N",
        kind: Kind::Number(1, MAX_VIRTUAL_GPUS),
        summary: "Run on this many GPUs simulated on the CPU, instead of real ones",
        reader: Reader::VirtualGpus,
    }
    VIRTUAL_PROPERTIES {
        flags: &["virtual-property"],
        value_name: "NAME=VALUE",
        kind: Kind::List(","),
        summary: "Give the virtual GPUs another property, named as in cudaDeviceProp; may be repeated",
        requires: Some(&VIRTUAL_GPUS),
        reader: Reader::VirtualGpus,
    }
    VIRTUAL_LOG {
        kind: Kind::Path,
        summary: "Append a log of every access on the virtual GPUs to this file",
        reader: Reader::VirtualGpus,
    }
    SERIALISE_STREAMS {
        flags: &["serialise-streams", "serialize-streams"],
        summary: "Run each GPU's launches one at a time, so that every epoch has one launch",
        details: "Kernels that wait for one another on one GPU then never finish.",
        conflicts_with: Some(&NO_PROBES),
    }
    SPLIT_GRAPHS {
        flags: &["split-graphs"],
        summary: "Give each node of a graph its own epoch, by running the nodes one at a time",
        conflicts_with: Some(&NO_PROBES),
    }
    PROBE_EVERY_LAUNCH {
        flags: &["probe-every-launch"],
        summary: "Probe even the launches that are proven to touch the same pages as an earlier one",
        details: "The pages are the same either way, and the run is slower.",
        conflicts_with: Some(&NO_PROBES),
    }
    DETAIL {
        flags: &["detail"],
        summary: "Also count every access, by page, word and source line; slower",
        details: "Build with `uvmprof-cc --uvmprof-detail`.",
        conflicts_with: Some(&NO_PROBES),
    }
    SLICE_US {
        flags: &["slice-us"],
        value_name: "N",
        kind: Kind::Number(1, u32::MAX),
        summary: "Also record pages in time slices of about this many microseconds within each launch",
        details: "Build with `uvmprof-cc --uvmprof-detail`.",
        conflicts_with: Some(&NO_PROBES),
    }
    NO_PROBES {
        flags: &["no-probes"],
        summary: "Record only what the driver measures, undisturbed: migrations, faults and times",
        details: "No kernel's accesses are recorded, so the program need not be built with uvmprof-cc.",
    }
    KERNEL {
        flags: &["kernel"],
        value_name: "NAME",
        kind: Kind::List(";"),
        summary: "Record only launches of this kernel; may be repeated",
        conflicts_with: Some(&NO_PROBES),
    }
    LAUNCHES {
        flags: &["launches"],
        value_name: "RANGE",
        kind: Kind::Range,
        summary: "Record only these launches of each GPU, from 0: 3, 3-7, or 3- for all from 3",
        details: "Only those that --kernel and --profiler-api let through are counted.",
        conflicts_with: Some(&NO_PROBES),
    }
    PROFILER_API {
        flags: &["profiler-api"],
        summary: "Record only launches between cudaProfilerStart and cudaProfilerStop",
        conflicts_with: Some(&NO_PROBES),
    }
    LOAD_MIB {
        flags: &["load-mib"],
        value_name: "MIB",
        kind: Kind::Number(0, u32::MAX),
        summary: concat!(
            "Add probes to this much PTX of each executable or library as it loads; 0 adds none [default: ",
            default!(LOAD_MIB), "]"
        ),
        details: "This is for code that uvmprof-cc did not build. Beyond it, code without variables gets probes at its first launch.",
        is_read_by_run: true,
    }
    ARENA_MIB {
        kind: Kind::Number(6, 1024),
        summary: concat!("Use this many MiB of GPU memory for each context's bitmaps [default: ", default!(ARENA_MIB), "]"),
        details: "The default covers over 320 GiB of addresses, and the report says if it ran out.",
    }
    COUNTS_MIB {
        kind: Kind::Number(1, 1 << 16),
        summary: concat!("With --detail, use this many MiB of GPU memory for each context's counts [default: ", default!(COUNTS_MIB), "]"),
        details: "Each source line takes 3.4% of the memory that it touches in a launch. What does not fit is counted far more slowly.",
    }
    CUPTI {
        kind: Kind::Path,
        summary: "Measure with this CUPTI library, or measure nothing if it is `off`",
    }
    LOG {
        kind: Kind::Text,
        summary: "If it is `debug`, print a line on stderr for each call that uvmprof intercepts or makes",
        details: "An intercepted call's line has its arguments and status. Polls for unfinished work are left out.",
    }
    NVCC {
        kind: Kind::Path,
        summary: "The nvcc that uvmprof-cc runs [default: the nvcc on PATH]",
        details: "A profiled program also looks for CUPTI in this nvcc's toolkit.",
        reader: Reader::Commands,
    }
    HOME {
        kind: Kind::Path,
        summary: "Where uvmprof keeps its libraries and caches [default: `$XDG_CACHE_HOME/uvmprof` or `~/.cache/uvmprof`]",
        details: "The path may not hold `: ; $ , \" \\` or a newline.",
        reader: Reader::Commands,
    }
}

/// Those that change what a trace shows, and so are stored in it. Reports list them in this order.
pub const STORED_IN_TRACES: &[Setting] = &[
    ARENA_MIB,
    CUPTI,
    NO_PROBES,
    SERIALISE_STREAMS,
    SPLIT_GRAPHS,
    PROBE_EVERY_LAUNCH,
    KERNEL,
    LAUNCHES,
    PROFILER_API,
    LOAD_MIB,
    DETAIL,
    SLICE_US,
    VIRTUAL_PROPERTIES,
];
