//! How a compiled kernel tells the host that it has probes, and what they miss.

use crate::layout::VERSION;

/// Instructions that reach global memory and have no probe. The order is part of the layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unprobed {
    Texture,
    Surface,
    Matrix,
    BulkCopy,
    Multimem,
    ChildLaunch,
    Other,
}

impl Unprobed {
    const ALL: [Self; 7] = [
        Self::Texture,
        Self::Surface,
        Self::Matrix,
        Self::BulkCopy,
        Self::Multimem,
        Self::ChildLaunch,
        Self::Other,
    ];

    pub const fn description(self) -> &'static str {
        match self {
            Self::Texture => "texture fetches",
            Self::Surface => "surface accesses",
            Self::Matrix => "wmma loads and stores",
            Self::BulkCopy => "bulk and tensor copies",
            Self::Multimem => "multimem accesses",
            Self::ChildLaunch => "child launches",
            Self::Other => "unrecognised memory instructions",
        }
    }
}

/// A variable beside each probed kernel. Its *size* carries the message: the driver gives that
/// at once, whereas reading its contents could wait for a running kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marker(usize);

impl Marker {
    pub fn name(kernel: &str) -> String {
        format!("__uvmprof_v{VERSION}_probed_{kernel}")
    }

    pub const fn from_size(bytes: usize) -> Self {
        Self(bytes.saturating_sub(1))
    }

    pub fn declaration(self, kernel: &str) -> String {
        format!(".weak .global .b8 {}[{}];", Self::name(kernel), self.0 + 1)
    }

    pub fn add(&mut self, kind: Unprobed) {
        self.0 |= 1 << kind as usize;
    }

    pub fn unprobed(self) -> impl Iterator<Item = Unprobed> {
        (Unprobed::ALL.into_iter()).filter(move |kind| self.0 & 1 << *kind as usize != 0)
    }
}
