//! What a trace is made of.
//!
//! These types may change freely: `wire` converts them to and from each format.

use std::fmt;

use crate::{
    AllocationId, Call, CallId, Contention, Detail, Epoch, EventKind, Fault, GpuId, Hint, KernelId,
    LaunchId, LineId, MemoryId, Migration, NameId, Nanos, Page, PageSet, PageSize, PeerAccess,
    Range, RangeId, SiteId, Slice, StreamId, ThreadId, Timing, Work,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Always the first event.
    Process(Process),
    Gpu(Gpu),
    Site(SiteId, Site),
    Allocate(Allocation),
    Free(AllocationId, Nanos),
    Kernel(KernelId, Kernel),
    Launch(Launch),
    Collect(Collection),
    Transfer(Transfer),
    /// Something that went unrecorded, and why, in words for the user.
    Gap(String),
    /// The process ended in good order.
    End(Nanos),
    /// Whether a kind of event is recorded, or in words for the user why not. The last one holds.
    Recording(EventKind, Result<(), String>),
    /// The program that wrote the file which this trace was made from.
    Imported(String),
    HostEpoch(HostEpoch),
    Migration(Migration),
    Fault(Fault),
    Contention(Contention),
    Timing(Timing),
    Hint(Hint),
    PeerAccess(PeerAccess),
    /// A parameter of the `nvidia_uvm` kernel module, and its value.
    DriverSetting(String, String),
    /// A source line, as `file:line`.
    Line(LineId, String),
    Detail(GpuId, Epoch, Detail),
    Slices(GpuId, Epoch, Vec<Slice>),
    Name(NameId, String),
    ThreadName(ThreadId, String),
    Call(Call),
    Range(Range),
    /// Closes a range that was written while open.
    RangeEnd(RangeId, Nanos),
    /// How much of a call's time was uvmprof's own.
    Overhead(CallId, Nanos),
    /// The program named the allocation that began at this address at this time.
    AllocationName(u64, Nanos, String),
    /// A launch that the user chose not to record.
    Skipped(Launch),
    /// The line of a Python script that made a launch, as `file:line`.
    LaunchSite(LaunchId, NameId),
    /// The pointers among a launch's parameters, and its variables. Kernels with probes reach memory
    /// through these alone; others may also follow pointers. A launch without this event may reach any.
    Arguments(LaunchId, Vec<u64>),
    /// The first launch has no epoch of its own. That of the second, a later launch of its stream,
    /// holds its accesses and lists it as overlapping.
    Merged(LaunchId, LaunchId),
    /// The first address of each side of the [`Transfer`]s that started at this time: the one that
    /// is read, then the one that is written. `None` for a side without pages.
    Operands(Nanos, Option<u64>, Option<u64>),
    Window(Window),
    Mapping(Mapping),
    /// The first memory is known to other processes by the second id.
    Export(MemoryId, MemoryId),
    Topology(Topology),
    Repeat(Repeat),
    /// A [`Repeat`] had ended by then, as had those before it on its stream.
    Ended(LaunchId, Nanos),
    FreeMemory(FreeMemory),
    LibraryCall(LibraryCall),
    /// Other allocations lie inside this one. It has only the accesses that are to none of them.
    Pool(AllocationId),
    Array(Array),
}

/// The 4 KiB pages that a library's function touches, going by its arguments.
#[derive(Clone, Debug, PartialEq)]
pub struct LibraryCall {
    pub function: NameId,
    /// Those that it made, of kernels without probes.
    pub launches: Vec<LaunchId>,
    pub reads: PageSet,
    pub writes: PageSet,
    /// The first address of each.
    pub operands: Vec<u64>,
}

/// An allocation is a part of another, which an allocator handed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Array {
    pub allocation: AllocationId,
    /// The one that has its first byte.
    pub pool: AllocationId,
    /// If not, it ends where the next array starts.
    pub has_size: bool,
}

/// What the driver had free on a GPU: when a context was made, or as it told the program. Only
/// the second counts the recorder's own memory as taken, because the program may act on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FreeMemory {
    pub gpu: GpuId,
    pub time: Nanos,
    pub bytes: u64,
}

/// An allocation shows physical memory that may be mapped elsewhere too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub allocation: AllocationId,
    pub memory: MemoryId,
    /// Of the allocation's first byte in that memory.
    pub offset: u64,
    /// Whether another process made the memory.
    pub is_imported: bool,
}

/// The GPUs that the process could see, used or not, and how they are connected.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topology {
    /// By [`GpuId`].
    pub uuids: Vec<[u8; 16]>,
    pub links: Vec<Link>,
}

/// What `cuDeviceGetP2PAttribute` says of one direction between two GPUs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    pub from: GpuId,
    pub to: GpuId,
    pub peer_access: bool,
    pub native_atomics: bool,
    pub performance_rank: u32,
}

/// Linear memory that a texture or a tensor map was made over. No probe sees accesses through it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub kind: WindowKind,
    pub address: u64,
    pub bytes: u64,
    pub time: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowKind {
    Texture,
    TensorMap,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Process {
    pub pid: u32,
    pub command: Vec<String>,
    /// Where [`Nanos`] zero lies, in nanoseconds since 1970.
    pub started_unix_ns: u64,
    pub virtual_gpus: bool,
    /// The environment variables that shaped the recording, with their values.
    pub settings: Vec<(String, String)>,
    pub uvmprof_version: String,
    pub host: String,
    /// In a job of many processes.
    pub rank: Option<u32>,
    /// How many ranks its job has.
    pub ranks: Option<u32>,
    /// Equal for the processes of one job.
    pub job: Option<String>,
    pub host_clock: Option<HostClock>,
}

/// The clock that all processes of a host share, and that is never set.
#[derive(Clone, Debug, PartialEq)]
pub struct HostClock {
    /// The kernel's id of this boot: the clock starts again at the next.
    pub boot_id: String,
    /// `CLOCK_MONOTONIC` at [`Nanos`] zero.
    pub start_ns: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Gpu {
    pub id: GpuId,
    pub uuid: [u8; 16],
    pub name: String,
    pub sm_count: u32,
    pub memory_bytes: u64,
}

/// The place in the program that made an allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    /// The variable that received the address, where the source could be read. For a `__device__`
    /// or `__managed__` variable, its symbol.
    pub variable: Option<String>,
    /// The program's own frames, innermost first.
    pub frames: Vec<Frame>,
    pub expressions: Option<Expressions>,
}

impl Site {
    /// From the one that keeps the pointer outwards. Those before it are of helpers and allocators.
    pub fn own_frames(&self) -> &[Frame] {
        let first = self.expressions.as_ref().map_or(0, |it| it.frame as usize);
        self.frames.get(first..).unwrap_or(&self.frames)
    }
}

/// How the program's own code would refer to an allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Expressions {
    pub variable: String,
    pub address: String,
    /// `None` if the source does not say.
    pub bytes: Option<String>,
    /// The index of the frame in which they are valid.
    pub frame: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: String,
    /// File and line; absent in code that was built without line tables.
    pub source: Option<(String, u32)>,
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Some((file, line)) => write!(f, "{file}:{line}"),
            None => f.write_str(&self.function),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Managed,
    Device,
    Pinned,
    /// The process's ordinary memory, which some GPUs can reach.
    Pageable,
}

impl Memory {
    pub const ALL: [Self; 4] = [Self::Managed, Self::Device, Self::Pinned, Self::Pageable];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Managed => "managed",
            Self::Device => "device",
            Self::Pinned => "pinned",
            Self::Pageable => "pageable",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    pub id: AllocationId,
    pub memory: Memory,
    /// The GPU whose context was current. Only device memory must live there.
    pub gpu: Option<GpuId>,
    pub address: u64,
    pub bytes: u64,
    pub site: SiteId,
    pub start: Nanos,
}

impl Allocation {
    /// A trace that was read holds no allocation that is empty or wraps around.
    pub const fn last_address(&self) -> u64 {
        self.address + (self.bytes - 1)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// As the driver knows it: mangled, for C++.
    pub symbol: String,
    pub probes: Probes,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Probes {
    Absent,
    Present {
        /// The kinds of instruction in the kernel whose accesses no probe sees.
        except: Vec<String>,
        /// The symbols of functions that it may call, and that were built without probes.
        unprobed_callees: Vec<String>,
    },
}

impl Probes {
    pub const COMPLETE: Self = Self::Present {
        except: Vec::new(),
        unprobed_callees: Vec::new(),
    };
}

/// Written at submission, so a launch that no [`Collection`] closes or merges is known to be lost.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub id: LaunchId,
    pub gpu: GpuId,
    pub stream: StreamId,
    /// One, or all of a graph's.
    pub kernels: Vec<KernelId>,
    pub submitted: Nanos,
    pub call: Option<CallId>,
    /// One for each kernel, or none if they are not known.
    pub shapes: Vec<Shape>,
    pub evidence: Evidence,
    /// The probed launch whose pages it has. In the file, it is then a [`Repeat`].
    pub repeats: Option<LaunchId>,
}

/// A launch that is proven to make the accesses of an earlier one, which tells all else about it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Repeat {
    pub id: LaunchId,
    pub original: LaunchId,
    pub stream: StreamId,
    pub submitted: Nanos,
    pub call: Option<CallId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// In blocks.
    pub grid: [u32; 3],
    /// In threads.
    pub block: [u32; 3],
}

/// How a launch's pages are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    None,
    /// At least one of its kernels ran with probes.
    Probed,
    /// It is proven to touch the same pages as a probed launch.
    Repeated,
    /// They follow from the arguments of a library call.
    Arguments,
}

impl Evidence {
    pub const fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Probed => "probed",
            Self::Repeated => "repeated",
            Self::Arguments => "arguments",
        }
    }
}

/// The 4 KiB pages that one GPU touched in one epoch.
#[derive(Clone, Debug, PartialEq)]
pub struct Collection {
    pub gpu: GpuId,
    pub epoch: Epoch,
    pub start: Nanos,
    pub end: Nanos,
    /// The launch that ended with this epoch.
    pub launch: LaunchId,
    /// Before `start`, if the launch outlasted other epochs.
    pub launch_start: Nanos,
    /// Launches on other streams that may have contributed, and those merged into this epoch. In
    /// the order of their ids.
    pub overlapping: Vec<LaunchId>,
    pub reads: PageSet,
    pub writes: PageSet,
    /// At least this many more pages were touched, at addresses that had no bitmap.
    pub stray_pages: u64,
}

impl Collection {
    /// Every launch that may have contributed, its own first.
    pub fn launches(&self) -> impl Iterator<Item = LaunchId> {
        std::iter::once(self.launch).chain(self.overlapping.iter().copied())
    }
}

/// The 4 KiB pages of one copy or memset. Pageable host memory and CUDA arrays have none.
#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    /// Whose stream it was queued on.
    pub gpu: GpuId,
    pub stream: StreamId,
    /// When the program's call began and returned. An asynchronous copy may run later.
    pub start: Nanos,
    pub end: Nanos,
    pub reads: PageSet,
    pub writes: PageSet,
    pub call: Option<CallId>,
    /// Its direction and size: never a kernel. `None` if they are not known.
    pub work: Option<Work>,
}

/// The 4 KiB pages that the CPU touched between two of the program's CUDA calls.
#[derive(Clone, Debug, PartialEq)]
pub struct HostEpoch {
    pub epoch: Epoch,
    /// Not before the call that ended the last epoch, nor after this one's first access.
    pub start: Nanos,
    pub end: Nanos,
    pub reads: PageSet,
    pub writes: PageSet,
    /// For each of [`Self::big_pages`], the place of its first touch among those of its 2 MiB. It is
    /// empty if each block was gone through in ascending order, and `None` if that is not known.
    pub order: Option<Vec<u8>>,
}

impl HostEpoch {
    /// The 64 KiB pages that it touched, in ascending order.
    pub fn big_pages(&self) -> impl Iterator<Item = Page> + use<> {
        let mut pages = self.reads.regroup(PageSize::KiB64);
        pages |= &self.writes.regroup(PageSize::KiB64);
        let runs = Vec::from_iter(pages.runs());
        runs.into_iter()
            .flat_map(|run| (run.start().0..=run.end().0).map(Page))
    }
}
