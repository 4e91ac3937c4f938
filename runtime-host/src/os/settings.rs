//! What the environment asks of the recording.
//!
//! Each variable is read when it is first needed, as a program may set it for itself.

use std::env;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::LazyLock;

use uvmprof_runtime_device::layout::{DEFAULT_ARENA_BYTES, MAX_ARENA_BYTES, MIN_ARENA_BYTES};
use uvmprof_settings::{
    ARENA_MIB, COUNTS_MIB, DEFAULT_ARENA_MIB, DEFAULT_COUNTS_MIB, DEFAULT_LOAD_MIB, DETAIL,
    Invalid, Kind, LOAD_MIB, NO_PROBES, OUTPUT, PROBE_EVERY_LAUNCH, SERIALISE_STREAMS, SLICE_US,
    SPLIT_GRAPHS, STORED_IN_TRACES, Setting,
};

use super::stderr::warn;

const _: () = assert!(
    DEFAULT_ARENA_MIB << 20 == DEFAULT_ARENA_BYTES
        && matches!(ARENA_MIB.kind, Kind::Number(min, max) if min << 20 == MIN_ARENA_BYTES && max << 20 == MAX_ARENA_BYTES)
);

pub struct Settings {
    pub serialise_streams: bool,
    pub split_graphs: bool,
    pub detail: DetailOptions,
    pub arena_bytes: u32,
    pub counts_bytes: u64,
    /// Whether twins run in the place of launches that repeat.
    pub uses_twins: bool,
}

/// What is recorded beyond pages.
#[derive(Clone, Copy)]
pub struct DetailOptions {
    pub counts: bool,
    /// A slice lasts 2 to this power nanoseconds, which spares the probes a division.
    pub slice_shift: Option<u32>,
}

impl DetailOptions {
    pub fn any(self) -> bool {
        self.counts || self.slice_shift.is_some()
    }
}

impl Settings {
    pub fn from_environment() -> Self {
        Self {
            serialise_streams: is_on(&SERIALISE_STREAMS),
            split_graphs: is_on(&SPLIT_GRAPHS) && probes_are_on(),
            detail: detail(),
            arena_bytes: number_or(&ARENA_MIB, DEFAULT_ARENA_MIB) << 20,
            counts_bytes: match detail().counts {
                true => u64::from(number_or(&COUNTS_MIB, DEFAULT_COUNTS_MIB)) << 20,
                false => 0,
            },
            // Time slices differ from one launch to the next.
            uses_twins: !is_on(&PROBE_EVERY_LAUNCH) && detail().slice_shift.is_none(),
        }
    }
}

pub fn probes_are_on() -> bool {
    static OFF: LazyLock<bool> = LazyLock::new(|| is_on(&NO_PROBES));
    !*OFF
}

pub fn detail() -> DetailOptions {
    static OPTIONS: LazyLock<DetailOptions> = LazyLock::new(|| DetailOptions {
        slice_shift: or_warn(SLICE_US.number(), "not slicing")
            .map(|micros| (f64::from(micros) * 1e3).log2().round() as u32),
        counts: is_on(&DETAIL),
    });
    *OPTIONS
}

pub fn load_mebibytes() -> u32 {
    static MEBIBYTES: LazyLock<u32> = LazyLock::new(|| number_or(&LOAD_MIB, DEFAULT_LOAD_MIB));
    *MEBIBYTES
}

pub fn is_on(setting: &Setting) -> bool {
    or_warn(setting.is_on(), "using 0")
}

fn number_or(setting: &Setting, default: u32) -> u32 {
    or_warn(setting.number(), format_args!("using {default}")).unwrap_or(default)
}

/// A bad value counts as none, and the user is told what happens `instead`.
pub fn or_warn<T: Default>(value: Result<T, Invalid>, instead: impl Display) -> T {
    (value.inspect_err(|invalid| warn(format_args!("{invalid}; {instead}")))).unwrap_or_default()
}

/// The variables that change what a trace shows.
pub fn as_given() -> Vec<(String, String)> {
    let given =
        |setting: &Setting| Some((setting.variable.into(), env::var(setting.variable).ok()?));
    STORED_IN_TRACES.iter().filter_map(given).collect()
}

pub fn trace_name() -> PathBuf {
    let pattern = OUTPUT.value().unwrap_or_else(|| {
        let program = env::current_exe().unwrap_or_default();
        let mut name = program.file_name().unwrap_or("app".as_ref()).to_owned();
        name.push(".%p.uvmprof");
        name
    });
    pattern.into()
}

/// The file in which `uvmprof run` collects the paths of the traces, each ended by a NUL.
pub fn trace_list() -> Option<PathBuf> {
    env::var_os(uvmprof_settings::internal::TRACE_LIST).map(PathBuf::from)
}
