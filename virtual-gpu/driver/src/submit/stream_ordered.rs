//! Stream-ordered allocations and frees, which a capture turns into memory nodes.

use std::sync::Arc;

use uvmprof_virtual_abi::*;

use crate::graph::Work;
use crate::memory::graph_owned::GraphMemory;
use crate::memory::pool::Pool;
use crate::memory::{allocate, pooled};
use crate::streams::capture;
use crate::streams::stream::Stream;

pub fn allocate(stream: &Stream, pool: &Arc<Pool>, bytes: u64) -> Result<Address> {
    ensure(bytes > 0, Error::InvalidValue)?;
    if !capture::is_capturing(stream)? {
        return pooled::allocate(pool, stream, bytes);
    }
    let memory = GraphMemory::new(&pool.properties, pool.rules(), bytes)?;
    super::work(stream, Work::Allocate(memory.clone())).map(|_| memory.address())
}

pub fn free(stream: &Stream, address: Address) -> Result {
    if !capture::is_capturing(stream)? {
        return allocate::free_on(stream, address);
    }
    super::work(stream, Work::Free(given(GraphMemory::at(address))?)).map(drop)
}
