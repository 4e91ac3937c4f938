//! Allocating from pools, and what they keep after a free.
//!
//! As on hardware, a stream gets back what it freed at once, while the kernels that use the old
//! allocation may not even have started.

use std::sync::Arc;

use parking_lot::Mutex;
use uvmprof_virtual_abi::*;

use super::allocation::{self, Allocation};
use super::chunk::Block;
use super::class::{Class, Origin};
use super::pool::Pool;
use crate::context;
use crate::scheduling::queue::Marker;
use crate::streams::stream::Stream;

static SPARES: Mutex<Vec<Spare>> = Mutex::new(Vec::new());

/// A freed block that its pool has kept.
struct Spare {
    pool: Arc<Pool>,
    block: Arc<Block>,
    /// The free, until the host has seen it happen. Meanwhile only its stream may reuse the block.
    pending: Option<Marker>,
}

impl Drop for Spare {
    fn drop(&mut self) {
        self.pool.state.lock().usage.reserved.now -= self.block.bytes();
    }
}

/// For a stream that is not capturing.
pub fn allocate(pool: &Arc<Pool>, stream: &Stream, bytes: u64) -> Result<Address> {
    context::AFTER_WAITING.get_or_init(|| release_spares);
    let spare = take_spare(pool, stream, bytes);
    let block = match &spare {
        Some(spare) => spare.block.clone(),
        None => trimming_if_full(|| grow(pool, bytes))?.into(),
    };
    let follows_free = spare.is_some_and(|spare| spare.pending.is_some());
    let usage = &mut pool.state.lock().usage;
    usage.reserved.add(block.bytes());
    usage.used.add(bytes);
    let allocation = Allocation::new(block, bytes, 0).list();
    let (address, gpu) = (allocation.address, allocation::current_gpu());
    if follows_free {
        stream.enqueue(move || allocation.log_start(gpu));
    } else {
        allocation.log_start(gpu);
    }
    Ok(address)
}

/// Keeps the block of an allocation that is freed at `pending`, or now.
pub(super) fn take_back(pool: &Arc<Pool>, allocation: &Allocation, pending: Option<Marker>) {
    pool.state.lock().usage.used.now -= allocation.bytes;
    let (pool, block) = (pool.clone(), allocation.block.clone());
    SPARES.lock().push(Spare {
        pool,
        block,
        pending,
    });
}

pub fn trim_to(pool: &Pool, bytes: u64) {
    release(|other| {
        if std::ptr::eq(other, pool) {
            bytes
        } else {
            u64::MAX
        }
    });
}

/// Its allocations live on.
pub fn destroy(handle: Handle) -> Result {
    Pool::remove(handle).map(|pool| trim_to(&pool, 0))
}

fn take_spare(pool: &Arc<Pool>, stream: &Stream, bytes: u64) -> Option<Spare> {
    let fitting = bytes..=bytes.saturating_mul(2).max(pool.kind.alignment());
    let usable = |spare: &Spare| {
        let ordered = spare
            .pending
            .as_ref()
            .is_none_or(|free| free.is_in(&stream.queue));
        ordered && Arc::ptr_eq(&spare.pool, pool) && fitting.contains(&spare.block.bytes())
    };
    let mut spares = SPARES.lock();
    let candidates = spares.iter().enumerate().filter(|(_, spare)| usable(spare));
    let (best, _) = candidates.min_by_key(|(_, spare)| spare.block.bytes())?;
    Some(spares.remove(best))
}

fn grow(pool: &Arc<Pool>, bytes: u64) -> Result<Block> {
    let (limit, reserved) = (
        pool.properties.max_bytes,
        pool.state.lock().usage.reserved.now,
    );
    ensure(
        limit == 0 || reserved.saturating_add(bytes) <= limit,
        Error::MemoryAllocation,
    )?;
    Block::take(
        Class {
            kind: pool.kind,
            gpu: pool.gpu,
            origin: Origin::Pool(pool.clone()),
        },
        bytes,
        1,
    )
}

/// What every synchronisation does.
fn release_spares() {
    release(|pool| pool.state.lock().release_threshold);
}

/// Tries again, after emptying the pools, if there is no memory.
pub(super) fn trimming_if_full(take: impl Fn() -> Result<Block>) -> Result<Block> {
    take().or_else(|_| {
        release(|_| 0);
        take()
    })
}

/// Drops spares whose frees have happened, while their pools hold more than `keep` says.
fn release(keep: impl Fn(&Pool) -> u64) {
    SPARES.lock().retain_mut(|spare| {
        spare.pending.take_if(|free| free.is_reached());
        let reserved = spare.pool.state.lock().usage.reserved.now;
        spare.pending.is_some() || reserved <= keep(&spare.pool)
    });
}
