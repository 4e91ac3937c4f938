//! What one run of a grid is given, and what it gives back.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;

/// The size of a page in a [`PageLog`].
pub const PAGE_BYTES: u64 = 4096;

/// One grid to run.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    /// The kernel's position in [`Program::kernels`](crate::Program::kernels).
    pub kernel: usize,
    /// `%gridid`. Children count down from -1.
    pub grid_id: u64,
    /// Blocks in the grid, as x, y, z.
    pub grid: [u32; 3],
    /// Threads in a block, as x, y, z.
    pub block: [u32; 3],
    /// Shared memory for each block, beyond the kernel's static amount.
    pub dynamic_shared_bytes: u32,
    /// The arguments, laid out as [`Kernel::parameters`](crate::Kernel::parameters) says.
    pub parameters: &'a [u8],
    /// The device address of each of [`Program::variables`](crate::Program::variables).
    pub variable_addresses: &'a [u64],
    /// The values of `%smid`, over which blocks are dealt in turn. Not empty.
    pub sm_ids: &'a [u32],
    /// `%nsmid`.
    pub sm_id_limit: u32,
    /// `%globaltimer`, in nanoseconds. `%clock` and `%clock64` count at 1 GHz from it.
    pub clock: &'a (dyn Fn() -> u64 + Sync),
    /// For a cooperative launch, the device address of a zeroed workspace of at least 8 bytes,
    /// which the kernel finds in `%envreg1` and `%envreg2`. All blocks may then be resident at once.
    pub cooperative_workspace: Option<u64>,
    /// Once this is set, the run soon ends with [`Fault::Cancelled`](crate::Fault::Cancelled).
    pub cancel: &'a AtomicBool,
    /// Takes the output of each `printf`.
    pub print: &'a (dyn Fn(&[u8]) + Sync),
    /// Whether to fill [`Outcome::pages`].
    pub log_pages: bool,
    /// Whether a warp gives way to the others of its block at each load of global memory, as on a GPU.
    pub interleaves_warps: bool,
}

/// What a finished grid did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Outcome {
    /// Instructions executed, each counted once for all the lanes that ran it together.
    pub warp_instructions: u64,
    /// Empty unless [`Launch::log_pages`] was set.
    pub pages: PageLog,
}

/// The pages of global memory that a grid accessed, each as its address over [`PAGE_BYTES`].
///
/// An atomic both reads and writes. Predicated-off lanes, prefetches, copies of no bytes, what
/// `printf` reads, and shared, local, constant and parameter memory never count.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PageLog {
    /// For each page, how many lanes read it, wrote it and ran an atomic on it.
    pub counts: std::collections::BTreeMap<u64, [u64; 3]>,
    /// For each page, the bytes that stores and atomics wrote to it.
    pub bytes_written: std::collections::BTreeMap<u64, u64>,
    /// Pages read.
    pub read: BTreeSet<u64>,
    /// Pages written.
    pub written: BTreeSet<u64>,
    /// Pages read or written where no instruction holds their address: through textures,
    /// surfaces and tensor maps, and by copies and memsets that device code queues.
    /// Such an access is in neither set above.
    pub indirect: BTreeSet<u64>,
}
