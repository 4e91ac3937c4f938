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

static CACHED_BLOCKS: Mutex<Vec<CachedBlock>> = Mutex::new(Vec::new());

/// A freed block that its pool has kept.
struct CachedBlock {
    pool: Arc<Pool>,
    block: Arc<Block>,
    /// The free, until the host has seen it happen. Meanwhile only its stream may reuse the block.
    pending: Option<Marker>,
}

impl Drop for CachedBlock {
    fn drop(&mut self) {
        self.pool.state.lock().usage.reserved.now -= self.block.bytes();
    }
}

/// For a stream that is not capturing.
pub fn allocate(pool: &Arc<Pool>, stream: &Stream, bytes: u64) -> Result<Address> {
    context::AFTER_WAITING.get_or_init(|| release_cached);
    let cached = take_cached(pool, stream, bytes);
    let block = match &cached {
        Some(cached) => cached.block.clone(),
        None => trimming_if_full(|| grow(pool, bytes))?.into(),
    };
    let follows_free = cached.is_some_and(|cached| cached.pending.is_some());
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
    CACHED_BLOCKS.lock().push(CachedBlock {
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

fn take_cached(pool: &Arc<Pool>, stream: &Stream, bytes: u64) -> Option<CachedBlock> {
    let fitting = bytes..=bytes.saturating_mul(2).max(super::chunk::ALIGNMENT);
    let usable = |cached: &CachedBlock| {
        let ordered = cached
            .pending
            .as_ref()
            .is_none_or(|free| free.is_in(&stream.queue));
        ordered && Arc::ptr_eq(&cached.pool, pool) && fitting.contains(&cached.block.bytes())
    };
    let mut blocks = CACHED_BLOCKS.lock();
    let candidates = blocks
        .iter()
        .enumerate()
        .filter(|(_, cached)| usable(cached));
    let (best, _) = candidates.min_by_key(|(_, cached)| cached.block.bytes())?;
    Some(blocks.remove(best))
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
fn release_cached() {
    release(|pool| pool.state.lock().release_threshold);
}

/// Tries again, after emptying the pools, if there is no memory.
pub(super) fn trimming_if_full(take: impl Fn() -> Result<Block>) -> Result<Block> {
    take().or_else(|_| {
        release(|_| 0);
        take()
    })
}

/// Drops cached blocks whose frees have happened, while their pools hold more than `keep` says.
fn release(keep: impl Fn(&Pool) -> u64) {
    CACHED_BLOCKS.lock().retain_mut(|cached| {
        cached.pending.take_if(|free| free.is_reached());
        let reserved = cached.pool.state.lock().usage.reserved.now;
        cached.pending.is_some() || reserved <= keep(&cached.pool)
    });
}
