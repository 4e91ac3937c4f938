//! Signs of life on stderr, for runs that take long.
//!
//! On a terminal, a slow kernel has a line that is redrawn, and erased when the kernel ends.
//! Anything else gets whole lines, ever further apart.

use std::io::{IsTerminal, Write, stderr};
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const SLOW_KERNEL: Duration = Duration::from_secs(1);
const REDRAW_GAP: Duration = Duration::from_millis(200);
const FIRST_LINE: Duration = Duration::from_secs(10);
const MAX_LINE_GAP: Duration = Duration::from_secs(600);
/// Keeps the line within 80 columns, since one that wraps cannot be redrawn.
const NAME_COLUMNS: usize = 30;
const ERASE: &str = "\x1b[K";

static FIRST_KERNEL: LazyLock<Instant> = LazyLock::new(Instant::now);
static THROTTLE: LazyLock<Mutex<Throttle>> =
    LazyLock::new(|| Mutex::new(Throttle::new(stderr().is_terminal())));

/// When to write, by the time since the first kernel started.
struct Throttle {
    on_terminal: bool,
    next_redraw: Duration,
    next_line: Duration,
}

#[derive(Debug, PartialEq, Eq)]
enum Update {
    Redraw,
    Line,
}

impl Throttle {
    fn new(on_terminal: bool) -> Self {
        Self {
            on_terminal,
            next_redraw: Duration::ZERO,
            next_line: FIRST_LINE,
        }
    }

    fn due(&mut self, now: Duration, kernel_start: Duration) -> Option<Update> {
        if self.on_terminal && now >= kernel_start + SLOW_KERNEL {
            self.next_line = self.next_line.max(now + FIRST_LINE);
            (now >= self.next_redraw).then(|| {
                self.next_redraw = now + REDRAW_GAP;
                Update::Redraw
            })
        } else {
            (now >= self.next_line).then(|| {
                self.next_line = now + now.min(MAX_LINE_GAP);
                Update::Line
            })
        }
    }
}

/// One running kernel.
pub struct Progress<'a> {
    kernel: &'a str,
    gpu: i32,
    blocks: u64,
    start: Duration,
    drawn: AtomicBool,
}

impl<'a> Progress<'a> {
    pub fn start(kernel: &'a str, gpu: i32, blocks: u64) -> Self {
        Self {
            kernel,
            gpu,
            blocks,
            start: FIRST_KERNEL.elapsed(),
            drawn: AtomicBool::new(false),
        }
    }

    pub fn update(&self, done: u64) {
        let now = FIRST_KERNEL.elapsed();
        // Another kernel that holds the lock will say whatever is due.
        let Some(update) = THROTTLE
            .try_lock()
            .and_then(|mut throttle| throttle.due(now, self.start))
        else {
            return;
        };
        let Self { gpu, blocks, .. } = self;
        let (kernel, seconds) = (short_name(self.kernel), now.as_secs());
        let text = format!(
            "uvmprof: {seconds} s, GPU {gpu}: {kernel:.NAME_COLUMNS$}, {done}/{blocks} blocks"
        );
        write(&match update {
            Update::Redraw => {
                self.drawn.store(true, Relaxed);
                format!("{text}{ERASE}\r")
            }
            Update::Line => text + "\n",
        });
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        if self.drawn.load(Relaxed) {
            write(ERASE);
        }
    }
}

fn write(text: &str) {
    let _ = stderr().write_all(text.as_bytes());
}

/// A kernel's own name, without its namespaces, template arguments or parameters.
fn short_name(symbol: &str) -> &str {
    let Some(mangled) = symbol.strip_prefix("_Z") else {
        return symbol;
    };
    let (nested, mut rest, mut name) = (
        mangled.starts_with('N'),
        mangled.trim_start_matches(['N', 'L']),
        symbol,
    );
    loop {
        let text = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let length = rest[..rest.len() - text.len()].parse().ok();
        match length.and_then(|length| text.split_at_checked(length)) {
            Some(parts) if nested => (name, rest) = parts,
            Some((own, _)) => return own,
            None => return name,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The updates of a run that reports ten times a second, each with its time in tenths.
    fn updates(on_terminal: bool, seconds: u64, kernel_tenths: u64) -> Vec<(u64, Update)> {
        let (mut throttle, time) = (Throttle::new(on_terminal), |tenths| {
            Duration::from_millis(100 * tenths)
        });
        let update = |now| {
            Some((
                now,
                throttle.due(time(now), time(now - now % kernel_tenths))?,
            ))
        };
        (0..seconds * 10).filter_map(update).collect()
    }

    #[test]
    fn short_runs_are_silent_and_logs_get_few_lines() {
        assert_eq!(updates(false, 9, u64::MAX), []);
        assert_eq!(updates(true, 9, 5), []);
        let lines =
            [10, 20, 40, 80, 160, 320, 640, 1240, 1840].map(|seconds| (seconds * 10, Update::Line));
        assert_eq!(updates(false, 2000, u64::MAX), lines);
        assert_eq!(updates(true, 2000, 5), lines);
    }

    #[test]
    fn a_slow_kernel_on_a_terminal_is_only_redrawn() {
        let redraws: Vec<_> = (10..300)
            .step_by(2)
            .map(|now| (now, Update::Redraw))
            .collect();
        assert_eq!(updates(true, 30, u64::MAX), redraws);
    }

    #[test]
    fn names_are_shortened() {
        for symbol in [
            "fill",
            "_Z4fillPi",
            "_Z4fill3Box",
            "_ZN3cub6detail4fillIiEEvPT_",
            "_ZL4fillv",
        ] {
            assert_eq!(short_name(symbol), "fill");
        }
        assert_eq!(short_name("_Z99"), "_Z99");
    }
}
