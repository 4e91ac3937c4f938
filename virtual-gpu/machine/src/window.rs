//! Generic addresses. The top byte names a window, and is zero for global memory.

/// The part of the generic address space that holds one state space.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Window {
    Global,
    Shared,
    Local,
    Const,
    /// A kernel's parameters. Those of a device function are in local memory.
    Param,
    /// Function addresses, which can be called but not accessed.
    Code,
}

/// Shared memory that the system keeps, before a kernel's own. Cooperative groups use it.
pub(crate) const RESERVED_SHARED_BYTES: u64 = 1024;

/// The bits of a shared address that name another block of the cluster.
pub(crate) const BLOCK_TAG: u64 = 0x7F << 24;

const WINDOW_SHIFT: u32 = 56;

impl Window {
    #[inline(always)]
    pub const fn base(self) -> u64 {
        (self as u64) << WINDOW_SHIFT
    }

    #[inline(always)]
    pub fn holds(self, address: u64) -> bool {
        address >> WINDOW_SHIFT == self as u64
    }

    #[inline(always)]
    pub fn of(address: u64) -> Option<Self> {
        use Window::{Code, Const, Global, Local, Param, Shared};
        let windows = [Global, Shared, Local, Const, Param, Code];
        windows.get((address >> WINDOW_SHIFT) as usize).copied()
    }

    /// The generic form of an address in this state space. Outside global memory addresses have
    /// 32 bits; they are signed here because compilers form pointers just before an array.
    #[inline(always)]
    pub fn generic(self, address: u64) -> u64 {
        match self {
            Self::Global => address,
            _ => self.base().wrapping_add(address as i32 as u64),
        }
    }
}
