//! The linear memory that textures and tensor maps are made over. No probe sees the accesses
//! through them, but those can reach nothing else.

use uvmprof_cuda_abi::{Resource, resource_type};

/// Stands for all the rest of the allocation.
pub const TO_THE_END: u64 = u64::MAX;

/// An address and its bytes, or `None` for a CUDA array.
pub fn of_resource(resource: &Resource) -> Option<(u64, u64)> {
    let [bytes, rows, pitch] = resource.sizes;
    match resource.resource_type {
        resource_type::LINEAR => Some((resource.object, bytes)),
        resource_type::PITCHED => Some((resource.object, rows.saturating_mul(pitch))),
        _ => None,
    }
}

/// The bytes from a tensor's first element to the end of its last. `element` is a
/// `CUtensorMapDataType`.
pub unsafe fn tensor_bytes(
    element: u32,
    rank: u32,
    sizes: *const u64,
    strides: *const u64,
    interleave: u32,
) -> u64 {
    const ELEMENT_BYTES: [u64; 16] = [1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4, 1, 1, 1];
    let Some(element) = ELEMENT_BYTES
        .get(element as usize)
        .filter(|_| interleave == 0)
    else {
        return TO_THE_END;
    };
    // SAFETY: the driver has read a size for each dimension, and a stride for each but the first.
    unsafe {
        let outer =
            (1..rank as usize).map(|at| (*sizes.add(at) - 1).saturating_mul(*strides.add(at - 1)));
        outer.fold(*sizes * element, u64::saturating_add)
    }
}
