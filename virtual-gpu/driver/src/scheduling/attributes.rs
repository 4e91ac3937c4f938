//! The attributes of a launch, kernel node or stream. Most affect only speed, and are only kept.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;

use uvmprof_virtual_abi::{AttributeValue, Error, Result, stop_unsupported};

/// `CUlaunchAttributeID`.
pub const IGNORED: u32 = 0;
const ACCESS_POLICY: u32 = 1;
const COOPERATIVE: u32 = 2;
const CLUSTER: u32 = 4;
pub const PROGRAMMATIC_EVENT: u32 = 7;
pub const PRIORITY: u32 = 8;
const PREFERRED_CLUSTER: u32 = 11;
pub const COMPLETION_EVENT: u32 = 12;
const DEVICE_UPDATABLE: u32 = 13;
/// Access policy, synchronisation policy, priority, and two of memory domains.
pub const OF_STREAMS: [u32; 5] = [ACCESS_POLICY, 3, PRIORITY, 9, 10];

#[derive(Clone, Default)]
pub struct Attributes(BTreeMap<u32, [u32; 16]>);

impl Attributes {
    pub fn cooperative() -> Self {
        Self::default().with_word(COOPERATIVE, 1)
    }

    pub fn with_word(mut self, id: u32, word: u32) -> Self {
        self.0.entry(id).or_default()[0] = word;
        self
    }

    /// # Safety
    ///
    /// The member of `value` that `id` selects must be filled in.
    pub unsafe fn set(&mut self, id: u32, value: &AttributeValue) -> Result {
        let mut words = [0; 16];
        for (word, given) in words.iter_mut().zip(&value[..word_count(id)?]) {
            // SAFETY: the word is part of that member.
            *word = unsafe { given.assume_init() };
        }
        if id == DEVICE_UPDATABLE && words[0] != 0 {
            stop_unsupported("kernel nodes that device code updates");
        }
        self.0.insert(id, words);
        Ok(())
    }

    pub fn get(&self, id: u32) -> Result<AttributeValue> {
        word_count(id).map(|_| self.words(id).map(MaybeUninit::new))
    }

    pub fn is_cooperative(&self) -> bool {
        self.words(COOPERATIVE)[0] != 0
    }

    pub fn cluster(&self) -> Option<[u32; 3]> {
        let [x, y, z, ..] = self.words(CLUSTER);
        Some([x, y, z]).filter(|&size| size != [0; 3])
    }

    fn words(&self, id: u32) -> [u32; 16] {
        self.0.get(&id).copied().unwrap_or_default()
    }
}

fn word_count(id: u32) -> Result<usize> {
    match id {
        ACCESS_POLICY => Ok(7),
        CLUSTER | PREFERRED_CLUSTER => Ok(3),
        2 | 3 | 5 | 6 | 8..=10 | 13 | 14 | 16 => Ok(1),
        _ => Err(Error::InvalidValue),
    }
}
