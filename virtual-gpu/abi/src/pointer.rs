//! Pointer arguments.

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use crate::{Error, Result, Status};

/// One value that a caller passes by pointer. It may be null.
pub type In<'a, T> = Option<&'a T>;

/// The same, for a value that is written back.
pub type InOut<'a, T> = Option<&'a mut T>;

/// Where a caller wants a result. It may be null.
#[repr(transparent)]
pub struct Out<'a, T>(Option<&'a mut MaybeUninit<T>>);

impl<'a, T> Out<'a, T> {
    /// Asks for `place` to be overwritten.
    pub fn new(place: &'a mut T) -> Self {
        // SAFETY: the layouts are equal, and `Out` only ever writes whole values.
        Self(Some(unsafe { &mut *std::ptr::from_mut(place).cast() }))
    }

    /// Declines the result.
    pub fn null() -> Self {
        Self(None)
    }

    /// Whether the caller declined.
    pub fn is_null(&self) -> bool {
        self.0.is_none()
    }

    /// Gives the caller `value`. A null place is an invalid value.
    pub fn put(self, value: T) -> Result {
        self.put_with(|| Ok(value))
    }

    /// Like [`put`](Self::put), but makes the value only if there is a place for it.
    pub fn put_with(self, make: impl FnOnce() -> Result<T>) -> Result {
        self.0.ok_or(Error::InvalidValue)?.write(make()?);
        Ok(())
    }

    /// Gives the caller `value`, unless it declined.
    pub fn offer(self, value: T) {
        if let Some(place) = self.0 {
            place.write(value);
        }
    }
}

impl<T: Default> Out<'_, T> {
    /// The result that `call` writes.
    pub fn receive(call: impl FnOnce(Out<T>) -> Status) -> Result<T> {
        let mut value = T::default();
        call(Out::new(&mut value)).result()?;
        Ok(value)
    }
}

/// The argument behind a pointer that may not be null.
pub fn given<T>(argument: Option<T>) -> Result<T> {
    argument.ok_or(Error::InvalidValue)
}

/// An array argument, which may be null only if it is empty.
///
/// # Safety
///
/// `start` must be null, or point to `count` values that outlive `'a`.
pub unsafe fn list<'a, T>(start: *const T, count: usize) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    crate::ensure(!start.is_null(), Error::InvalidValue)?;
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(start, count) })
}

/// A C string, or null.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Text<'a>(*const c_char, PhantomData<&'a CStr>);

impl<'a> Text<'a> {
    /// The string. Null is an invalid value.
    pub fn get(self) -> Result<&'a CStr> {
        crate::ensure(!self.0.is_null(), Error::InvalidValue)?;
        // SAFETY: it came from a `CStr`, or from a C caller who promised a string.
        Ok(unsafe { CStr::from_ptr(self.0) })
    }

    /// The string as a name to look up. One that is not UTF-8 names nothing.
    pub fn name(self) -> Result<&'a str> {
        self.get()?.to_str().map_err(|_| Error::SymbolNotFound)
    }
}

impl<'a> From<&'a CStr> for Text<'a> {
    fn from(text: &'a CStr) -> Self {
        Self(text.as_ptr(), PhantomData)
    }
}
