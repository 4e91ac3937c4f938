//! The driver's module parameters.

use uvmprof_trace::Trace;

use crate::BLOCK_PAGES;

/// 64 KiB, in pages.
pub const BIG_PAGE: usize = 16;

/// The `uvm_perf_*` parameters that the model follows. As in the driver, one that is out of range
/// has its default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub prefetch: bool,
    /// In percent.
    pub prefetch_threshold: u64,
    pub prefetch_min_faults: u64,
    pub counters: bool,
    pub counter_threshold: u64,
    /// How many 4 KiB pages share an access counter.
    pub counter_pages: usize,
    /// Whether a GPU that has access counters goes on mapping the pages that it evicts.
    pub map_on_eviction: bool,
}

impl Settings {
    pub fn of(trace: &Trace) -> Self {
        let text = |name: &str| {
            let value = trace.driver_settings.get(&format!("uvm_perf_{name}"));
            value.map(|value| value.trim())
        };
        let number = |name| text(name)?.parse::<u64>().ok();
        let up_to = |max, name| number(name).filter(|value| (1..=max).contains(value));
        let counters = number("access_counter_migration_enable")
            .or(number("access_counter_mimc_migration_enable"));
        Self {
            prefetch: number("prefetch_enable") != Some(0),
            prefetch_threshold: up_to(100, "prefetch_threshold").unwrap_or(51),
            prefetch_min_faults: up_to(20, "prefetch_min_faults").unwrap_or(1),
            counters: counters.is_some_and(|value| value > 0),
            counter_threshold: number("access_counter_threshold")
                .map_or(256, |value| value.clamp(1, 65535)),
            map_on_eviction: number("map_remote_on_eviction") != Some(0),
            counter_pages: match text("access_counter_granularity") {
                Some("64k") => BIG_PAGE,
                _ => BLOCK_PAGES,
            },
        }
    }
}
