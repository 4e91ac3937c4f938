//! The trace's clock, and each GPU's clock expressed on it.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::UNIX_EPOCH;

use uvmprof_trace::Nanos;

/// When the trace's clock reads zero: at the process's first call of CUDA or NVTX, which is before
/// there is a trace.
pub struct Origin {
    /// On the clock that all processes of the host share.
    pub monotonic_ns: u64,
    /// Since 1970.
    pub unix_ns: u64,
}

pub static ORIGIN: LazyLock<Origin> = LazyLock::new(|| Origin {
    monotonic_ns: monotonic_ns(),
    unix_ns: UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64,
});

fn monotonic_ns() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: it writes only `time`, and every Linux has this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Never gives the same time twice, so times also order launches, allocations and frees.
pub fn now() -> Nanos {
    static LATEST: AtomicU64 = AtomicU64::new(0);
    let origin = ORIGIN.monotonic_ns;
    let elapsed = monotonic_ns() - origin;
    let after = |latest: u64| elapsed.max(latest + 1);
    Nanos(after(LATEST.update(
        Ordering::Relaxed,
        Ordering::Relaxed,
        after,
    )))
}

/// A stamp was taken after its work was submitted and before we saw it. The offset starts from the
/// latter, which every stamp tightens, and moves only as far as it must to keep both true. That
/// follows drift without adding jitter.
///
/// ```text
/// host  ──submitted────────────seen──►
/// GPU   ──────────────stamp──────────►
/// ```
#[derive(Default)]
pub struct GpuClock {
    offset: Option<i128>,
}

impl GpuClock {
    pub fn anchor(&mut self, gpu_ns: u64, submitted: Nanos, seen: Nanos) -> Nanos {
        let stamp = i128::from(gpu_ns);
        let estimate = self.offset.map_or(i128::MAX, |offset| stamp + offset);
        let time = estimate.min(seen.0.into()).max(submitted.0.into());
        self.offset = Some(time - stamp);
        Nanos(time as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drifting_clock_is_pulled_back_and_a_steady_one_keeps_its_intervals() {
        let mut clock = GpuClock::default();
        let mut at =
            |gpu_ns, submitted, seen| clock.anchor(gpu_ns, Nanos(submitted), Nanos(seen)).0;
        assert_eq!(at(9_000, 100, 200), 200);
        assert_eq!(at(9_450, 100, 900), 650);
        assert_eq!(at(12_000, 2_000, 2_100), 2_100, "ran fast");
        assert_eq!(at(12_050, 2_000, 5_000), 2_150);
        assert_eq!(at(13_000, 6_000, 6_100), 6_000, "ran slow");
    }
}
