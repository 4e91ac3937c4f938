//! The addresses that a launch is given. Where small allocations share a page, they tell which
//! one a kernel touched.

use std::slice;

use super::kernels::LoadedKernel;
use crate::driver::Parameters;

/// `CU_LAUNCH_PARAM_*`: the keys in a launch's `extra`.
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;

#[derive(Clone)]
pub enum Arguments {
    /// The kernels may reach any memory.
    Unknown,
    /// Those of one kernel's launch, during that call.
    Given(Parameters),
    Words(Vec<u64>),
}

impl Arguments {
    /// All that may be an address, if the kernels reach memory through nothing else. The driver
    /// must have accepted them.
    pub fn words(&self, kernels: &[impl AsRef<LoadedKernel>]) -> Option<Vec<u64>> {
        match self {
            Self::Unknown => None,
            Self::Words(words) => Some(words.clone()),
            Self::Given(parameters) => {
                let kernel = kernels.first()?.as_ref();
                // SAFETY: the driver has read the same bytes.
                let values = unsafe { values(*parameters, kernel.parameters.as_ref()?) }?;
                let words = values.iter().flat_map(|bytes| bytes.as_chunks().0);
                let words = words.map(|word| u64::from_le_bytes(*word));
                Some(words.chain(kernel.variables.iter().copied()).collect())
            }
        }
    }
}

unsafe fn values<'a>(parameters: Parameters, sizes: &[u32]) -> Option<Vec<&'a [u8]>> {
    // SAFETY: there is a value of each size, or else a list of keys and values with its end marker.
    unsafe {
        if sizes.is_empty() || !parameters.each.is_null() {
            let value =
                |(at, &bytes)| slice::from_raw_parts(*parameters.each.add(at), bytes as usize);
            return Some(sizes.iter().enumerate().map(value).collect());
        }
        let (mut entry, mut start, mut bytes) = (parameters.extra, None, None);
        loop {
            match *entry.as_ref()? {
                BUFFER_POINTER => start = Some(*entry.add(1) as *const u8),
                BUFFER_SIZE => bytes = Some(*(*entry.add(1) as *const usize)),
                _ => return Some(vec![slice::from_raw_parts(start?, bytes?)]),
            }
            entry = entry.add(2);
        }
    }
}
