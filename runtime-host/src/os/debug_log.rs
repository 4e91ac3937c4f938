//! `UVMPROF_LOG=debug`: a line on stderr for each hook, and for each call of ours to the driver.

use std::cell::Cell;
use std::sync::Once;

use log::{LevelFilter, Log, Metadata, Record};
use uvmprof_settings::LOG;

use super::stderr::warn;
use super::{clock, threads};

thread_local! {
    static IS_MUTED: Cell<bool> = const { Cell::new(false) };
}

/// Polling is muted, as its lines would bury all others.
pub fn muting<T>(is_muted: bool, work: impl FnOnce() -> T) -> T {
    let before = IS_MUTED.replace(is_muted);
    let result = work();
    IS_MUTED.set(before);
    result
}

struct Stderr;

impl Log for Stderr {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        !IS_MUTED.get()
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let seconds = clock::now().0 as f64 / 1e9;
        let thread = threads::this_thread();
        warn(format_args!("{seconds:.6} [{thread}] {}", record.args()));
    }

    fn flush(&self) {}
}

pub fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let level = LOG.value().unwrap_or_default();
        if level.eq_ignore_ascii_case("debug") && log::set_logger(&Stderr).is_ok() {
            log::set_max_level(LevelFilter::Debug);
        } else if !level.is_empty() {
            warn(format_args!(
                "{LOG} is {level:?}, not debug; logging nothing"
            ));
        }
    });
}
