//! Registered memory across a fork, on Linux before 5.9. The parent's next write gives it a new
//! copy of a private page, and the GPU is left with the old one. Here the GPU loses the range, so
//! that a kernel faults where it would have hung.

use std::sync::Once;

use super::allocation::ALLOCATIONS;
use super::kind::Kind;
use crate::device::settings::SETTINGS;

pub fn watch() {
    static WATCHING: Once = Once::new();
    // SAFETY: the handler is a plain function of this library, which is never unloaded.
    let register = || _ = unsafe { libc::pthread_atfork(None, Some(lose_copied_pages), None) };
    if SETTINGS.fork_moves_pinned_pages {
        WATCHING.call_once(register);
    }
}

extern "C" fn lose_copied_pages() {
    let maps = std::fs::read("/proc/self/smaps").unwrap_or_default();
    let (mut range, mut copied) = (0..0, Vec::new());
    for line in String::from_utf8_lossy(&maps).lines() {
        let hex = |text: &str| u64::from_str_radix(text.split(' ').next()?, 16).ok();
        if let Some(flags) = line.strip_prefix("VmFlags:") {
            // Shared, or not to be copied.
            if !flags.split(' ').any(|flag| flag == "sh" || flag == "dc") {
                copied.push(range.clone());
            }
        } else if let Some((start, end)) = line.split_once('-')
            && let Some((start, end)) = hex(start).zip(hex(end))
        {
            range = start..end;
        }
    }
    ALLOCATIONS.write().retain(|address, allocation| {
        !matches!(allocation.kind(), Kind::Registered { .. })
            || !copied.iter().any(|range| range.contains(address))
    });
}
