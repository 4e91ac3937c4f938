//! The driver's module parameters.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::{BIG_PAGE, BLOCK_PAGES};

pub const PREFIX: &str = "uvm_perf_";
pub const GRANULARITY: &str = "access_counter_granularity";
pub const GRANULARITIES: [&str; 2] = ["64k", "2m"];

/// The numbers that the model follows: each one's name, default and valid values.
pub const NUMBERS: [(&str, u64, RangeInclusive<u64>); 11] = [
    ("prefetch_enable", 1, 0..=1),
    ("prefetch_threshold", 51, 1..=100),
    ("prefetch_min_faults", 1, 1..=20),
    ("fault_batch_count", 256, 1..=4096),
    ("access_counter_migration_enable", 0, 0..=1),
    ("access_counter_threshold", 256, 1..=65535),
    ("map_remote_on_eviction", 1, 0..=1),
    ("thrashing_enable", 1, 0..=1),
    ("thrashing_threshold", 3, 1..=7),
    ("thrashing_pin_threshold", 10, 1..=255),
    ("thrashing_lapse_usec", 500, 1..=1_000_000),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub prefetch: bool,
    /// In percent.
    pub prefetch_threshold: u64,
    pub prefetch_min_faults: u64,
    /// How many faults the driver fetches at once.
    pub batch_faults: u64,
    pub counters: bool,
    pub counter_threshold: u64,
    /// How many 4 KiB pages share an access counter.
    pub counter_pages: usize,
    /// Whether a GPU that has access counters goes on mapping the pages that it evicts.
    pub map_on_eviction: bool,
    /// Whether the driver throttles and pins.
    pub detects_thrashing: bool,
    /// How often a page moves before it counts as thrashing.
    pub thrashing_threshold: u64,
    /// How many periods of throttling come before a pin.
    pub pin_threshold: u64,
    pub throttle_ns: u64,
}

impl Settings {
    /// As in the driver, a parameter that is out of range has its default.
    pub(crate) fn of(parameters: &BTreeMap<String, String>) -> Self {
        let text = |name: &str| {
            parameters
                .get(&format!("{PREFIX}{name}"))
                .map(|it| it.trim())
        };
        // Drivers before 570 have two switches for the counters.
        let former =
            |name: &str| text(&name.replace("counter_migration", "counter_mimc_migration"));
        let [
            prefetch,
            prefetch_threshold,
            prefetch_min_faults,
            batch_faults,
            counters,
            counter_threshold,
            map_on_eviction,
            detects_thrashing,
            thrashing_threshold,
            pin_threshold,
            lapse_us,
        ] = NUMBERS.map(|(name, default, valid)| {
            let given = text(name)
                .or_else(|| former(name))
                .and_then(|it| it.parse().ok());
            given.filter(|it| valid.contains(it)).unwrap_or(default)
        });
        Self {
            prefetch: prefetch == 1,
            prefetch_threshold,
            prefetch_min_faults,
            batch_faults,
            counters: counters == 1,
            counter_threshold,
            counter_pages: if text(GRANULARITY) == Some(GRANULARITIES[0]) {
                BIG_PAGE
            } else {
                BLOCK_PAGES
            },
            map_on_eviction: map_on_eviction == 1,
            detects_thrashing: detects_thrashing == 1,
            thrashing_threshold,
            pin_threshold,
            throttle_ns: lapse_us * 1000,
        }
    }
}
