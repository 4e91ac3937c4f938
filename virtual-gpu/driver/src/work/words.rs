//! Streams that write a word of memory, or wait for one.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use uvmprof_virtual_abi::*;

use super::rows::Rows;
use crate::context::Context;
use crate::log::Entry;

const POLL_GAP: Duration = Duration::from_micros(50);

/// `CUstreamBatchMemOpType`.
pub const WAIT_32: u32 = 1;
pub const WRITE_32: u32 = 2;
pub const WAIT_64: u32 = 4;
pub const WRITE_64: u32 = 5;
const BARRIER: u32 = 6;

pub struct Words {
    /// For a graph node to show.
    pub parameters: Vec<WordParameters>,
    operations: Vec<WordOperation>,
}

impl Words {
    pub fn new(parameters: Vec<WordParameters>) -> Result<Self> {
        // All writes here are in order, so a barrier does nothing.
        let acting = parameters.iter().filter(|words| words[0] as u32 != BARRIER);
        let operations = acting.map(|&[operation, address, value, flags, ..]| {
            WordOperation::new(operation as u32, address, value, flags as u32)
        });
        Ok(Self {
            operations: operations.collect::<Result<_>>()?,
            parameters,
        })
    }

    pub fn run(&self, context: &Context) {
        for operation in &self.operations {
            operation.run(context);
            let (gpu, pages) = (context.gpu.ordinal, operation.word.pages());
            let (reads, writes) = match operation.comparison {
                Some(_) => (pages, Default::default()),
                None => (Default::default(), pages),
            };
            Entry::Copy { gpu, reads, writes }.write();
        }
    }
}

struct WordOperation {
    word: Rows,
    bits: u32,
    value: u64,
    /// A `CUstreamWaitValue_flags`, or none for a write.
    comparison: Option<u32>,
}

impl WordOperation {
    fn new(operation: u32, address: Address, value: u64, flags: u32) -> Result<Self> {
        let (bytes, comparison) = match operation {
            WAIT_32 if flags < 4 => (4, Some(flags)),
            WAIT_64 if flags < 4 => (8, Some(flags)),
            WRITE_32 if flags < 2 => (4, None),
            WRITE_64 if flags < 2 => (8, None),
            WAIT_32 | WAIT_64 | WRITE_32 | WRITE_64 => return Err(Error::InvalidValue),
            _ => return Err(Error::NotSupported),
        };
        let word = Rows::find(&Side::device(address), Extent::flat(bytes, 1))?;
        ensure(address.is_multiple_of(bytes), Error::InvalidValue)?;
        Ok(Self {
            word,
            bits: bytes as u32 * 8,
            value,
            comparison,
        })
    }

    fn run(&self, context: &Context) {
        let Some(comparison) = self.comparison else {
            // SAFETY: the word is aligned, and in use.
            return self.with_word(|word| unsafe {
                match self.bits {
                    32 => AtomicU32::from_ptr(word.cast()).store(self.value as u32, Release),
                    _ => AtomicU64::from_ptr(word.cast()).store(self.value, Release),
                }
            });
        };
        // SAFETY: as above.
        let load = |word: *mut u8| unsafe {
            match self.bits {
                32 => AtomicU32::from_ptr(word.cast()).load(Acquire).into(),
                _ => AtomicU64::from_ptr(word.cast()).load(Acquire),
            }
        };
        while context.check().is_ok() && !self.accepts(comparison, self.with_word(load)) {
            std::thread::sleep(POLL_GAP);
        }
    }

    fn with_word<T>(&self, access: impl FnOnce(*mut u8) -> T) -> T {
        let _in_use = self.word.begin_use();
        access(self.word.runs().next().expect("a word is one run").0)
    }

    fn accepts(&self, comparison: u32, found: u64) -> bool {
        // At the top of 64 bits, both widths wrap alike.
        let shift = 64 - self.bits;
        let (found, value) = (found << shift, self.value << shift);
        match comparison {
            0 => found.wrapping_sub(value) as i64 >= 0,
            1 => found == value,
            2 => found & value != 0,
            _ => !(found | value) >> shift != 0,
        }
    }
}
