//! What the colours of a page map mean, in a figure and on the web page alike.

use plotters::style::RGBAColor;
use uvmprof_analysis::page_map::{Mark, Role, Row};
use uvmprof_trace::Agent;

use super::palette::{
    BLUE, FAINT, GRID, INDIGO, INK, NEUTRAL, ORANGE, SKY, VERMILION, of_agent, pale,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Colouring {
    Gpu,
    Sharing,
    Kind,
    Holder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Agent(Agent),
    Copy,
    Copies,
    Several,
    NotKernel,
    Private,
    SomeShared,
    Shared,
    SomeSharedWritten,
    SharedWritten,
    Read,
    Written,
    Both,
}

impl Key {
    /// Those that the web page takes by name. It hatches where a figure has [`Self::Copies`].
    #[cfg(test)]
    pub const FIXED: [Self; 11] = [
        Self::Copy,
        Self::Several,
        Self::NotKernel,
        Self::Private,
        Self::SomeShared,
        Self::Shared,
        Self::SomeSharedWritten,
        Self::SharedWritten,
        Self::Read,
        Self::Written,
        Self::Both,
    ];

    pub fn legend(self) -> (String, RGBAColor) {
        let (name, colour) = match self {
            Self::Agent(agent) => return (agent.to_string(), of_agent(agent)),
            Self::Copy => ("copy", FAINT),
            Self::Copies => ("several copies", FAINT),
            Self::Several => ("several at once, contending", INK),
            Self::NotKernel => ("CPU or copy", GRID),
            Self::Private => ("private", NEUTRAL),
            Self::SomeShared => ("some shared, read-only", pale(BLUE)),
            Self::Shared => ("shared, read-only", BLUE),
            Self::SomeSharedWritten => ("some shared and written", pale(VERMILION)),
            Self::SharedWritten => ("shared and written", VERMILION),
            Self::Read => ("read", SKY),
            Self::Written => ("written", ORANGE),
            Self::Both => ("both", INDIGO),
        };
        (name.into(), colour)
    }

    /// Before its rows' sharing is taken into account.
    pub fn of_mark(colouring: Colouring, mark: &Mark) -> Self {
        match (colouring, mark.role) {
            (Colouring::Sharing, _) if mark.is_kernels() => Self::Private,
            (Colouring::Sharing, _) => Self::NotKernel,
            (Colouring::Kind, Role::Access { writes: true, .. }) => Self::Written,
            (Colouring::Kind, _) => Self::Read,
            (Colouring::Gpu, _) if mark.agent != Agent::Cpu && !mark.is_kernels() => Self::Copy,
            _ => Self::Agent(mark.agent),
        }
    }

    /// `None` if no page of it is shared.
    pub fn of_row(row: &Row) -> Option<Self> {
        let is_mostly_private = 2 * row.shared < row.positions.end - row.positions.start;
        (row.shared > 0).then_some(match (row.shared_written > 0, is_mostly_private) {
            (false, true) => Self::SomeShared,
            (false, false) => Self::Shared,
            (true, true) => Self::SomeSharedWritten,
            (true, false) => Self::SharedWritten,
        })
    }

    /// What a cell shows when this is painted over an earlier key. Agents go by their marks' ranks.
    pub fn over(self, earlier: Self) -> Self {
        match (earlier, self) {
            (Self::Read, Self::Written) | (Self::Written, Self::Read) => Self::Both,
            _ => self.max(earlier),
        }
    }
}
