//! The properties that the user has changed, under their names in `cudaDeviceProp`.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use thiserror::Error;
use uvmprof_settings::VIRTUAL_PROPERTIES;
use uvmprof_virtual_abi::DeviceAttribute::{self, *};
use uvmprof_virtual_abi::stop;

/// The newest CUDA whose API this driver knows.
pub const VERSION: i32 = 13020;

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let text = VIRTUAL_PROPERTIES.value().unwrap_or_default();
    Settings::parse(&text.to_string_lossy())
        .unwrap_or_else(|error| stop(format_args!("{error} (in {VIRTUAL_PROPERTIES})")))
});

const FLAG: RangeInclusive<u64> = 0..=1;
const POSITIVE: RangeInclusive<u64> = 1..=i32::MAX as u64;
const MEMORY_BYTES: RangeInclusive<u64> = 64 << 20..=1 << 40;

#[rustfmt::skip]
const ATTRIBUTES: &[(&str, DeviceAttribute, RangeInclusive<u64>)] = &[
    ("major", ComputeCapabilityMajor, 5..=12),
    ("minor", ComputeCapabilityMinor, 0..=9),
    ("multiProcessorCount", MultiprocessorCount, 1..=256),
    ("maxThreadsPerMultiProcessor", MaxThreadsPerMultiprocessor, 1024..=2048),
    ("maxBlocksPerMultiProcessor", MaxBlocksPerMultiprocessor, 1..=32),
    ("sharedMemPerMultiprocessor", MaxSharedMemoryPerMultiprocessor, 49 << 10..=1 << 20),
    ("managedMemory", ManagedMemory, FLAG),
    ("concurrentManagedAccess", ConcurrentManagedAccess, FLAG),
    ("pageableMemoryAccess", PageableMemoryAccess, FLAG),
    ("hostNativeAtomicSupported", HostNativeAtomicSupported, FLAG),
    ("hostRegisterSupported", HostRegisterSupported, FLAG),
    ("memoryPoolsSupported", MemoryPoolsSupported, FLAG),
    ("cooperativeLaunch", CooperativeLaunch, FLAG),
    // Nothing here depends on the rest, but programs do.
    ("pageableMemoryAccessUsesHostPageTables", PageableMemoryAccessUsesHostPageTables, FLAG),
    ("directManagedMemAccessFromHost", DirectManagedMemAccessFromHost, FLAG),
    ("integrated", Integrated, FLAG),
    ("ECCEnabled", EccEnabled, FLAG),
    ("asyncEngineCount", AsyncEngineCount, 0..=16),
    ("l2CacheSize", L2CacheSize, POSITIVE),
    ("clockRate", ClockRate, POSITIVE),
    ("memoryClockRate", MemoryClockRate, POSITIVE),
    ("memoryBusWidth", GlobalMemoryBusWidth, POSITIVE),
];

#[derive(Debug, Error, PartialEq, Eq)]
enum SettingError {
    #[error("the virtual GPU property `{0}` has no value; write NAME=VALUE")]
    NoValue(String),
    #[error(
        "`{0}` is not a virtual GPU property that can be set; try name, totalGlobalMem, \
         driverVersion, failingCall, forkMovesPinnedPages, interleavedWarps, nvlink, peerGroupSize, {names}",
        names = names()
    )]
    UnknownName(String),
    #[error(
        "the virtual GPU property {0} is `{1}`; it must be a number from {least} to {most}",
        least = .2.start(),
        most = .2.end()
    )]
    BadValue(String, String, RangeInclusive<u64>),
    #[error("a virtual GPU's name must have 1 to 255 bytes")]
    BadName,
}

fn names() -> String {
    let names: Vec<_> = ATTRIBUTES.iter().map(|row| row.0).collect();
    names.join(", ")
}

#[derive(Debug, Default)]
pub struct Settings {
    pub name: Option<String>,
    pub memory_bytes: Option<u64>,
    pub driver_version: Option<i32>,
    /// The symbol of a driver function that runs out of memory whenever it is called.
    pub failing_call: Option<String>,
    pub fork_moves_pinned_pages: bool,
    pub interleaves_warps: bool,
    pub has_nvlink: bool,
    /// GPUs are peers only within groups of this many, in the order of their slots.
    pub peer_group_size: Option<u8>,
    attributes: Vec<(DeviceAttribute, u32)>,
}

impl Settings {
    pub fn value(&self, attribute: DeviceAttribute) -> Option<u32> {
        let latest = self.attributes.iter().rfind(|set| set.0 == attribute);
        latest.map(|set| set.1)
    }

    fn parse(text: &str) -> Result<Self, SettingError> {
        let mut settings = Self::default();
        for entry in text.split(',').filter(|entry| !entry.trim().is_empty()) {
            let (name, value) = entry
                .split_once('=')
                .ok_or_else(|| SettingError::NoValue(entry.into()))?;
            let (name, value) = (name.trim(), value.trim());
            let within = |range: &RangeInclusive<u64>| {
                let number = number(value).filter(|number| range.contains(number));
                number
                    .ok_or_else(|| SettingError::BadValue(name.into(), value.into(), range.clone()))
            };
            match (name, ATTRIBUTES.iter().find(|row| row.0 == name)) {
                (_, Some((_, attribute, range))) => settings
                    .attributes
                    .push((*attribute, within(range)? as u32)),
                ("totalGlobalMem", _) => settings.memory_bytes = Some(within(&MEMORY_BYTES)?),
                ("driverVersion", _) => {
                    settings.driver_version = Some(within(&(12000..=VERSION as u64))? as i32)
                }
                ("failingCall", _) => settings.failing_call = Some(value.into()),
                ("forkMovesPinnedPages", _) => {
                    settings.fork_moves_pinned_pages = within(&FLAG)? == 1
                }
                ("interleavedWarps", _) => settings.interleaves_warps = within(&FLAG)? == 1,
                ("nvlink", _) => settings.has_nvlink = within(&FLAG)? == 1,
                ("peerGroupSize", _) => settings.peer_group_size = Some(within(&(1..=16))? as u8),
                ("name", _) if (1..256).contains(&value.len()) => {
                    settings.name = Some(value.into())
                }
                ("name", _) => return Err(SettingError::BadName),
                _ => return Err(SettingError::UnknownName(name.into())),
            }
        }
        Ok(settings)
    }
}

fn number(text: &str) -> Option<u64> {
    let mut units = [("KiB", 10), ("MiB", 20), ("GiB", 30), ("", 0)].into_iter();
    let (digits, shift) =
        units.find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_value_counts_and_sizes_take_units() {
        let settings = Settings::parse("major=7, totalGlobalMem = 2GiB,name=A B,major=9,").unwrap();
        assert_eq!(settings.value(ComputeCapabilityMajor), Some(9));
        assert_eq!(settings.value(ComputeCapabilityMinor), None);
        assert_eq!(
            (settings.memory_bytes, settings.name.as_deref()),
            (Some(2 << 30), Some("A B"))
        );
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, words) in [
            ("major", "`major` has no value"),
            (
                "warpSize=64",
                "`warpSize` is not a virtual GPU property that can be set",
            ),
            (
                "multiProcessorCount=0",
                "multiProcessorCount is `0`; it must be a number from 1 to 256",
            ),
            ("integrated=yes", "is `yes`"),
            ("totalGlobalMem=99999999999999GiB", "totalGlobalMem is"),
            ("name=", "1 to 255 bytes"),
        ] {
            let message = Settings::parse(text).unwrap_err().to_string();
            assert!(message.contains(words), "{message}");
        }
    }
}
