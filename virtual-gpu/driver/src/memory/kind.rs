//! The kinds of memory.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Device,
    Managed,
    Pinned,
    Registered { read_only: bool },
}

impl Kind {
    pub fn is_host(self) -> bool {
        matches!(self, Self::Pinned | Self::Registered { .. })
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Device => "device",
            Self::Managed => "managed",
            Self::Pinned | Self::Registered { .. } => "pinned",
        }
    }
}
