//! A call's arguments, by their names.

use std::ffi::CStr;

use crate::routine::Routine;

/// No function in the table has more parameters.
pub const MAX_WORDS: usize = 24;

/// The copy of a library that a call goes to.
pub trait Library {
    /// Equal only for one copy.
    fn id(&self) -> usize;

    /// Calls one of its functions, and says whether that is there and gives status 0.
    ///
    /// # Safety
    ///
    /// It must take these integers and pointers.
    unsafe fn call(&self, name: &'static CStr, arguments: &[u64]) -> bool;
}

pub struct Call<'c> {
    routine: &'c Routine,
    words: &'c [u64; MAX_WORDS],
    pub(crate) library: &'c dyn Library,
}

impl<'c> Call<'c> {
    /// # Safety
    ///
    /// The library must have accepted these arguments for this function. Rules follow the pointers
    /// and handles that it did.
    pub unsafe fn new(
        routine: &'c Routine,
        words: &'c [u64; MAX_WORDS],
        library: &'c dyn Library,
    ) -> Self {
        Self {
            routine,
            words,
            library,
        }
    }

    /// The GPU of a collective's communicator.
    pub fn device(&self) -> Option<u32> {
        self.ask(c"ncclCommCuDevice", "comm").map(|[it]| it as u32)
    }

    pub(crate) fn name(&self) -> &str {
        &self.routine.name
    }

    pub(crate) fn letter(&self) -> Option<char> {
        self.routine.letter
    }

    /// A pointer, a handle or any other 64 bits. `None` if the function has no such parameter.
    pub(crate) fn word(&self, name: &str) -> Option<u64> {
        let place = self.routine.parameters.iter().position(|it| *it == name);
        Some(self.words[place?])
    }

    /// An enumeration or an `int`, whose register may have anything in its upper half.
    pub(crate) fn flag(&self, name: &str) -> Option<u32> {
        Some(self.word(name)? as u32)
    }

    /// An `int`, or in a 64-bit form an `int64_t`.
    pub(crate) fn int(&self, name: &str) -> Option<i64> {
        let word = self.word(name)?;
        Some(if self.routine.is_wide() {
            word as i64
        } else {
            (word as i32).into()
        })
    }

    /// What a getter says of a handle. Each of its other parameters points to at most 64 bits.
    pub(crate) fn ask<const N: usize>(
        &self,
        getter: &'static CStr,
        handle: &str,
    ) -> Option<[u64; N]> {
        let mut answers = [0; N];
        let places = answers.iter_mut().map(|it| &raw mut *it as u64);
        let arguments = Vec::from_iter([self.word(handle)?].into_iter().chain(places));
        // SAFETY: the library has just accepted the handle.
        unsafe { self.library.call(getter, &arguments) }.then_some(answers)
    }

    /// Whether a scalar in the host's memory is zero. `bytes` is the size of each of its parts.
    pub(crate) fn is_zero(&self, name: &str, bytes: usize, parts: usize) -> bool {
        let Some(address) = self.word(name).filter(|it| *it != 0) else {
            return false;
        };
        // SAFETY: the library has just read it.
        let scalar = unsafe { std::slice::from_raw_parts(address as *const u8, bytes * parts) };
        // The sign does not count.
        scalar.chunks(bytes).all(|it| matches!(it.split_last(), Some((0 | 0x80, rest)) if rest.iter().all(|it| *it == 0)))
    }
}

/// The bytes of each part of a `cudaDataType`, and how many parts it has. `None` for one of less than a byte.
pub fn parts_of(data_type: u32) -> Option<(usize, usize)> {
    Some(match data_type {
        3 | 8 | 28 | 29 | 30 => (1, 1),
        7 | 9 => (1, 2),
        2 | 14 | 20 | 22 => (2, 1),
        6 | 15 | 21 | 23 => (2, 2),
        0 | 10 | 12 => (4, 1),
        4 | 11 | 13 => (4, 2),
        1 | 24 | 26 => (8, 1),
        5 | 25 | 27 => (8, 2),
        _ => return None,
    })
}

pub fn bytes_of(data_type: u64) -> Option<i64> {
    parts_of(data_type as u32).map(|(bytes, parts)| (bytes * parts) as i64)
}
