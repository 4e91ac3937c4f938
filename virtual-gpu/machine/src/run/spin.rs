//! Tells a warp that waits for memory to change from one that works.
//!
//! A loop spins if it polls (with a strong load, an atomic, a fence, a sleep or the clock) and
//! its passes keep touching the same addresses and finding the same values. Lanes that give way
//! lose their place in the warp, so a loop that merely polls gets much longer.

/// Identical passes that make a spin.
const SPIN_PASSES: u32 = 16;
/// Backward branches after which other warps get a time slice.
const SLICE_BRANCHES: u32 = 1024;
/// Slices with a poll in them that count as a spin, however much their passes differ.
const POLLING_SLICES: u32 = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum YieldReason {
    Spinning,
    OutOfTime,
    Loading,
}

#[derive(Default)]
pub(crate) struct SpinDetector {
    /// A hash of what this pass has seen.
    pass: u64,
    previous_pass: u64,
    identical_passes: u32,
    polled_in_pass: bool,
    polled_in_slice: bool,
    branches: u32,
    polling_slices: u32,
}

impl SpinDetector {
    #[inline(always)]
    pub(super) fn observe(&mut self, seen: u64) {
        self.pass = (self.pass.rotate_left(5) ^ seen).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    }

    #[inline(always)]
    pub fn poll(&mut self, value: u64) {
        self.observe(value);
        self.polled_in_pass = true;
    }

    #[inline(always)]
    pub(super) fn backward_branch(&mut self) -> Option<YieldReason> {
        // A pass runs from poll to poll, so a delay loop inside a spin does not hide it.
        if std::mem::take(&mut self.polled_in_pass) {
            self.polled_in_slice = true;
            let pass = std::mem::take(&mut self.pass);
            if std::mem::replace(&mut self.previous_pass, pass) != pass {
                self.identical_passes = 0;
            } else if self.identical_passes == SPIN_PASSES {
                return Some(YieldReason::Spinning);
            } else {
                self.identical_passes += 1;
            }
        }
        self.branches = (self.branches + 1) % SLICE_BRANCHES;
        if self.branches != 0 {
            return None;
        }
        self.polling_slices += u32::from(std::mem::take(&mut self.polled_in_slice));
        if self.polling_slices < POLLING_SLICES {
            return Some(YieldReason::OutOfTime);
        }
        self.polling_slices = 0;
        Some(YieldReason::Spinning)
    }
}
