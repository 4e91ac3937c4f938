//! The addresses that a launch is given. Where small allocations share a page, they tell which
//! one a kernel touched. With its grid and block, they may also tell all its accesses.

use std::slice;

use smallvec::{SmallVec, smallvec};
use uvmprof_cuda_abi::{Dim3, Shape};

use super::kernels::LoadedKernel;
use crate::driver::{Function, Parameters};

/// `CU_LAUNCH_PARAM_*`: the keys in a launch's `extra`.
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;

/// Launches in one context that have the same key make the same accesses.
pub type Key = SmallVec<[u8; 128]>;
pub type Words = SmallVec<[u64; 16]>;

#[derive(Clone)]
pub enum Arguments {
    /// The kernels may reach any memory.
    Unknown,
    /// Those of one kernel's launch, during that call.
    Given(Parameters),
    Words(Vec<u64>),
}

impl Arguments {
    /// `None` unless the kernel has a twin.
    pub fn key(&self, function: Function, shape: Shape, kernel: &LoadedKernel) -> Option<Key> {
        let (Self::Given(parameters), Some(twin)) = (self, &kernel.twin) else {
            return None;
        };
        // SAFETY: the driver reads the same bytes.
        let values = unsafe { values(*parameters, &twin.parameters) }?;
        let mut key = Key::new();
        key.extend_from_slice(&function.0.0.to_le_bytes());
        let Shape {
            grid: Dim3([gx, gy, gz]),
            block: Dim3([x, y, z]),
            dynamic_shared_bytes,
        } = shape;
        // The layout of one buffer for all arguments is not known, so all of it counts.
        let buffer = values.first().filter(|_| parameters.each.is_null());
        let numbers = [
            gx,
            gy,
            gz,
            x,
            y,
            z,
            dynamic_shared_bytes,
            buffer.map_or(0, |it| it.len() as u32 + 1),
        ];
        key.extend_from_slice(numbers.map(u32::to_le_bytes).as_flattened());
        match buffer {
            Some(buffer) => key.extend_from_slice(buffer),
            None => {
                for (index, bytes) in &twin.key {
                    key.extend_from_slice(values.get(*index)?.get(bytes.clone())?);
                }
            }
        }
        Some(key)
    }

    /// All that may be an address, if the kernels reach memory through nothing else. The driver
    /// must have accepted them.
    pub fn words(&self, kernels: &[impl AsRef<LoadedKernel>]) -> Option<Words> {
        match self {
            Self::Unknown => None,
            Self::Words(words) => Some(words[..].into()),
            Self::Given(parameters) => {
                let kernel = kernels.first()?.as_ref();
                // SAFETY: the driver has read the same bytes.
                let values = unsafe { values(*parameters, kernel.parameters.as_ref()?) }?;
                let mut words = Words::from_slice(&kernel.variables);
                for value in values {
                    value
                        .as_chunks()
                        .0
                        .iter()
                        .for_each(|word| words.push(u64::from_le_bytes(*word)));
                }
                Some(words)
            }
        }
    }
}

unsafe fn values<'a>(parameters: Parameters, sizes: &[u32]) -> Option<SmallVec<[&'a [u8]; 8]>> {
    // SAFETY: there is a value of each size, or else a list of keys and values with its end marker.
    unsafe {
        if sizes.is_empty() || !parameters.each.is_null() {
            let value = |(at, &bytes)| {
                let start = Some(*parameters.each.add(at)).filter(|it| !it.is_null())?;
                Some(slice::from_raw_parts(start, bytes as usize))
            };
            return sizes.iter().enumerate().map(value).collect();
        }
        let (mut entry, mut start, mut bytes) = (parameters.extra, None, None);
        loop {
            match *entry.as_ref()? {
                BUFFER_POINTER => {
                    start = Some(*entry.add(1) as *const u8).filter(|it| !it.is_null())
                }
                BUFFER_SIZE => bytes = (*entry.add(1) as *const usize).as_ref().copied(),
                _ => return Some(smallvec![slice::from_raw_parts(start?, bytes?)]),
            }
            entry = entry.add(2);
        }
    }
}
