//! The largest numbers that an event may hold. Without them, a few bytes could ask a reader for any
//! amount of work.

use std::fmt::Display;

use crate::{
    Agent, Call, CallId, ContentionKind, Event, Fault, GpuId, HintKind, Migration, Nanos, Range,
    Timing, Work,
};

pub const MAX_BYTES: u64 = 16 << 40;
pub const MAX_GPUS: u32 = 64;
const MAX_FAULTS: u64 = u32::MAX as u64;
/// Over two years.
pub(crate) const LATEST: Nanos = Nanos(1 << 56);

#[derive(Debug, thiserror::Error)]
#[error("it has {found} as {what}, and the limit is {limit}")]
pub struct Excess {
    pub what: &'static str,
    found: String,
    limit: String,
}

#[inline]
fn at_most<T: PartialOrd + Display>(what: &'static str, found: T, limit: T) -> Result<(), Excess> {
    if found <= limit {
        return Ok(());
    }
    Err(excess(what, &found, &limit))
}

#[cold]
fn excess(what: &'static str, found: &dyn Display, limit: &dyn Display) -> Excess {
    let (found, limit) = (found.to_string(), limit.to_string());
    Excess { what, found, limit }
}

#[inline]
fn size(bytes: u64) -> Result<(), Excess> {
    at_most("a size in bytes", bytes, MAX_BYTES)
}

pub(crate) trait Limited {
    fn check(&self) -> Result<(), Excess>;
}

macro_rules! check {
    ($($value:expr),*) => {{
        $($value.check()?;)*
        Ok(())
    }};
}

impl Limited for Nanos {
    #[inline]
    fn check(&self) -> Result<(), Excess> {
        at_most("a time in nanoseconds", *self, LATEST)
    }
}

impl Limited for GpuId {
    #[inline]
    fn check(&self) -> Result<(), Excess> {
        at_most("a GPU", *self, GpuId(MAX_GPUS - 1))
    }
}

impl Limited for Agent {
    #[inline]
    fn check(&self) -> Result<(), Excess> {
        match self {
            Self::Cpu => Ok(()),
            Self::Gpu(gpu) => gpu.check(),
        }
    }
}

impl Limited for Work {
    #[inline]
    fn check(&self) -> Result<(), Excess> {
        match *self {
            Self::Kernel { .. } => Ok(()),
            Self::Copy { from, to, bytes } => size(bytes).and(check!(from, to)),
            Self::Memset { bytes } => size(bytes),
        }
    }
}

impl<T: Limited> Limited for Option<T> {
    #[inline]
    fn check(&self) -> Result<(), Excess> {
        self.as_ref().map_or(Ok(()), T::check)
    }
}

macro_rules! limited {
    ($($type:ty: |$it:ident| $check:expr;)*) => {$(
        impl Limited for $type {
            #[inline(always)]
            fn check(&self) -> Result<(), Excess> {
                let $it = self;
                $check
            }
        }
    )*};
}

limited! {
    Call: |it| check!(it.start, it.end);
    Range: |it| check!(it.start, it.end);
    Timing: |it| check!(it.gpu, it.start, it.end, it.work);
    (CallId, Nanos): |it| check!(it.1);
    Migration: |it| size(it.bytes).and(check!(it.start, it.end, it.from, it.to));
    Fault: |it| at_most("the faults of one group", it.count, MAX_FAULTS).and(check!(it.start, it.end, it.agent));
}

impl Event {
    #[inline]
    pub fn check_limits(&self) -> Result<(), Excess> {
        match self {
            Self::Gpu(it) => check!(it.id),
            Self::Allocate(it) => size(it.bytes).and(check!(it.gpu, it.start)),
            Self::Free(_, time) | Self::End(time) | Self::RangeEnd(_, time) => check!(time),
            Self::Overhead(_, time) | Self::AllocationName(_, time, _) | Self::Ended(_, time) => {
                check!(time)
            }
            Self::Launch(it) | Self::Skipped(it) => check!(it.gpu, it.submitted),
            Self::Repeat(it) => check!(it.submitted),
            Self::Collect(it) => check!(it.start, it.end, it.launch_start),
            Self::Transfer(it) => check!(it.start, it.end, it.work),
            Self::HostEpoch(it) => check!(it.start, it.end),
            Self::Migration(it) => check!(it),
            Self::Fault(it) => check!(it),
            Self::Contention(it) => {
                if let ContentionKind::RemoteMap { from, to, .. } = it.kind {
                    from.check().and(to.check())?;
                }
                size(it.bytes).and(check!(it.start, it.end))
            }
            Self::Timing(it) => check!(it),
            Self::Hint(it) => {
                let agent = match it.kind {
                    HintKind::Prefetch(agent) | HintKind::AccessedBy(agent, _) => Some(agent),
                    HintKind::PreferredLocation(agent) => agent,
                    HintKind::ReadMostly(_) => None,
                };
                size(it.bytes).and(check!(it.time, agent))
            }
            Self::FreeMemory(it) => check!(it.gpu, it.time),
            Self::PeerAccess(it) => check!(it.time, it.from, it.to),
            Self::Slices(_, _, slices) => slices.iter().try_for_each(|it| check!(it.start, it.end)),
            Self::Mapping(it) => size(it.offset),
            Self::Topology(it) => {
                at_most("the number of GPUs", it.uuids.len(), MAX_GPUS as usize)?;
                it.links.iter().try_for_each(|it| check!(it.from, it.to))
            }
            Self::Window(it) => size(it.bytes).and(check!(it.time)),
            Self::Call(it) => check!(it),
            Self::Range(it) => check!(it),
            _ => Ok(()),
        }
    }
}
