//! The ways of placing pages that the model can try in place of the program's own.

/// All but the first ignore the program's hints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    AsRecorded,
    /// A page moves to whoever touches it.
    OnTouch,
    /// A page stays on the first GPU that gets it, until the CPU takes it. Others map it.
    FirstTouch,
    /// First touch, but a region moves to a GPU that has accessed it often enough.
    Counters2MiB,
    Counters64KiB,
    /// A read makes a copy, and a write drops all others.
    Duplication,
    /// A lower bound: a page is copied only to be read after another agent wrote it.
    Ideal,
}

impl Policy {
    pub const ALL: [Self; 7] = [
        Self::AsRecorded,
        Self::OnTouch,
        Self::FirstTouch,
        Self::Counters2MiB,
        Self::Counters64KiB,
        Self::Duplication,
        Self::Ideal,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Self::AsRecorded => "as-recorded",
            Self::OnTouch => "on-touch",
            Self::FirstTouch => "first-touch",
            Self::Counters2MiB => "access-counter-2MiB",
            Self::Counters64KiB => "access-counter-64KiB",
            Self::Duplication => "read-duplication",
            Self::Ideal => "ideal",
        }
    }
}
