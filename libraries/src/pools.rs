//! The allocators of PyTorch and RMM, which hand out parts of larger allocations.

use crate::call::Call;

/// `c10::DeviceType::CUDA`
const CUDA: u8 = 1;

#[derive(Debug, PartialEq)]
pub enum PoolChange {
    Taken { address: u64, bytes: u64 },
    Returned { address: u64 },
}

/// The caching allocator calls this whether or not PyTorch's own profiler is on.
pub fn torch(call: &Call<'_>) -> Option<PoolChange> {
    let (address, bytes) = (call.word("ptr")?, call.word("alloc_size")?);
    (call.word("device")? as u8 == CUDA).then_some(match bytes as i64 {
        1.. => PoolChange::Taken { address, bytes },
        _ => PoolChange::Returned { address },
    })
}

pub fn rmm_taken(call: &Call<'_>) -> Option<PoolChange> {
    // SAFETY: a block starts with its address, and is the caller's.
    let address = unsafe { *(call.word("block")? as *const u64) };
    Some(PoolChange::Taken {
        address,
        bytes: call.word("size")?,
    })
}

pub fn rmm_returned(call: &Call<'_>) -> Option<PoolChange> {
    Some(PoolChange::Returned {
        address: call.word("ptr")?,
    })
}
