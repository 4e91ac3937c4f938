//! What steers the driver's placement of managed pages: the program's prefetches, advice and peer
//! access, and the kernel module's settings.

use std::path::Path;
use std::{fs, slice};

use uvmprof_cuda_abi::Location;
use uvmprof_trace::{Agent, Event, GpuId, Hint, HintKind};

use super::session::Session;
use crate::driver::{Context, SUCCESS, Status};
use crate::os::clock;
use crate::sink::Sink;

pub const MODULE_PARAMETERS: &str = "/sys/module/nvidia_uvm/parameters";

/// The CPU's NUMA nodes are one agent.
fn agent_at(location: Location) -> Agent {
    match (location.kind, u32::try_from(location.id)) {
        (Location::DEVICE, Ok(ordinal)) => Agent::Gpu(GpuId(ordinal)),
        _ => Agent::Cpu,
    }
}

pub struct Batch<'a> {
    addresses: &'a [u64],
    sizes: &'a [u64],
    locations: &'a [Location],
    /// The first range that each location applies to.
    firsts: &'a [usize],
}

impl Batch<'_> {
    /// The arguments are those of a batch that the driver accepted.
    pub unsafe fn new(
        addresses: *const u64,
        sizes: *const u64,
        count: usize,
        locations: *const Location,
        firsts: *const usize,
        location_count: usize,
    ) -> Self {
        unsafe fn array<'a, T>(start: *const T, count: usize) -> &'a [T] {
            if start.is_null() {
                return &[];
            }
            // SAFETY: the driver has just read this many.
            unsafe { slice::from_raw_parts(start, count) }
        }
        // SAFETY: as above.
        unsafe {
            Self {
                addresses: array(addresses, count),
                sizes: array(sizes, count),
                locations: array(locations, location_count),
                firsts: array(firsts, location_count),
            }
        }
    }

    pub fn ranges(self) -> impl Iterator<Item = (u64, u64, Location)> {
        let ranges = self.addresses.iter().zip(self.sizes).enumerate();
        ranges.filter_map(move |(index, (&address, &bytes))| {
            let begun = self.firsts.partition_point(|&first| first <= index);
            Some((address, bytes, *self.locations.get(begun.checked_sub(1)?)?))
        })
    }
}

pub fn prefetch<T: IntoIterator<Item = (u64, u64, Location)>>(
    sink: &dyn Sink,
    call: impl FnOnce() -> Status,
    ranges: impl FnOnce() -> T,
) -> Status {
    hint(sink, call, || {
        let each = |(address, bytes, to): (_, _, Location)| {
            (address, bytes, HintKind::Prefetch(agent_at(to)))
        };
        ranges().into_iter().map(each)
    })
}

pub fn advise(
    sink: &dyn Sink,
    address: u64,
    bytes: u64,
    advice: u32,
    location: Location,
    call: impl FnOnce() -> Status,
) -> Status {
    // In the order of `CUmem_advise`.
    let kind = match advice {
        1 => HintKind::ReadMostly(true),
        2 => HintKind::ReadMostly(false),
        3 => HintKind::PreferredLocation(Some(agent_at(location))),
        4 => HintKind::PreferredLocation(None),
        5 => HintKind::AccessedBy(agent_at(location), true),
        6 => HintKind::AccessedBy(agent_at(location), false),
        _ => {
            let status = call();
            if status == SUCCESS {
                sink.gap(format_args!("advice of kind {advice} is not recorded"));
            }
            return status;
        }
    };
    hint(sink, call, || [(address, bytes, kind)])
}

/// The time is the call's start, so that a hint precedes the migrations that it causes.
fn hint<T: IntoIterator<Item = (u64, u64, HintKind)>>(
    sink: &dyn Sink,
    call: impl FnOnce() -> Status,
    made: impl FnOnce() -> T,
) -> Status {
    let time = clock::now();
    let status = call();
    if status == SUCCESS {
        for (address, bytes, kind) in made() {
            let bytes = bytes.min(u64::MAX - address);
            if bytes > 0 {
                sink.record(Event::Hint(Hint {
                    time,
                    address,
                    bytes,
                    kind,
                }));
            }
        }
    }
    status
}

/// The current context has been given access to `peer`, or has lost it.
pub fn peer_access_changed(session: &Session, peer: Context, enabled: bool) {
    let known = |context| session.contexts.get(context);
    match Context::current().and_then(|own| Ok([known(own)?, known(peer)?])) {
        Ok([from, to]) => {
            session
                .peers
                .set(session.sink, [from.id, to.id], [from.gpu, to.gpu], enabled)
        }
        Err(error) => session
            .sink
            .gap(format_args!("peer access is not recorded: {error}")),
    }
}

/// Those of the `uvm_perf_*` parameters in `folder` that we may read.
pub fn driver_settings(folder: &Path) -> impl Iterator<Item = Event> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    files.filter_map(|file| {
        let name = file.file_name().into_string().ok();
        let name = name.filter(|name| name.starts_with("uvm_perf_"))?;
        let value = fs::read_to_string(file.path()).ok()?;
        Some(Event::DriverSetting(name, value.trim().into()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_readable_performance_settings_are_recorded() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("uvm_perf_prefetch_threshold"), "51\n").unwrap();
        fs::write(folder.path().join("uvm_debug_prints"), "0\n").unwrap();
        fs::create_dir(folder.path().join("uvm_perf_unreadable")).unwrap();
        let expected = Event::DriverSetting("uvm_perf_prefetch_threshold".into(), "51".into());
        assert_eq!(Vec::from_iter(driver_settings(folder.path())), [expected]);
        assert_eq!(driver_settings(&folder.path().join("absent")).count(), 0);
    }
}
