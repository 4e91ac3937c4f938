//! The program's own objects, whose lives graphs prolong.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use uvmprof_virtual_abi::{Error, Handle, HostFunction, Result, ensure, given};

use crate::driver::Driver;
use crate::handles::{Kind, Table};
use crate::scheduling::queue::Queue;

static OBJECTS: Table<UserObject> = Table::new(Kind::UserObject);

/// `CU_USER_OBJECT_NO_DESTRUCTOR_SYNC`, which is required, and `CU_GRAPH_USER_OBJECT_MOVE`.
const NO_DESTRUCTOR_SYNC: u32 = 1;
const MOVE: u32 = 1;

pub struct UserObject {
    handle: Handle,
    destructor: extern "C" fn(usize),
    data: usize,
    references: Mutex<u64>,
}

impl UserObject {
    pub fn create(data: usize, destructor: HostFunction, count: u32, flags: u32) -> Result<Handle> {
        Driver::get()?;
        ensure(flags == NO_DESTRUCTOR_SYNC, Error::InvalidValue)?;
        let (destructor, references) = (given(destructor)?, Mutex::new(checked(count)?));
        Ok(OBJECTS
            .insert_with(|handle| Self {
                handle,
                destructor,
                data,
                references,
            })
            .handle)
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        Driver::get()?;
        OBJECTS.get(handle).map_err(|_| Error::InvalidValue)
    }

    pub fn retain(&self, count: u64) {
        *self.references.lock() += count;
    }

    /// The destructor runs later, on a thread of the driver's.
    pub fn release(&self, count: u64) -> Result {
        let mut references = self.references.lock();
        *references = given(references.checked_sub(count))?;
        if *references == 0 && count > 0 {
            OBJECTS.remove(self.handle)?;
            let (destructor, data) = (self.destructor, self.data);
            Queue::new(false, 0).push(Box::new(move || destructor(data)), false);
        }
        Ok(())
    }
}

/// A number of references, as a program may give it.
pub fn checked(count: u32) -> Result<u64> {
    ensure((1..=i32::MAX as u32).contains(&count), Error::InvalidValue)?;
    Ok(count.into())
}

/// The references that a graph, executable or launch owns.
#[derive(Default)]
pub(super) struct References(HashMap<Handle, (Arc<UserObject>, u64)>);

impl References {
    pub fn retain(&mut self, object: Arc<UserObject>, count: u64, flags: u32) -> Result {
        ensure(flags <= MOVE, Error::InvalidValue)?;
        if flags != MOVE {
            object.retain(count);
        }
        self.0.entry(object.handle).or_insert((object, 0)).1 += count;
        Ok(())
    }

    pub fn release(&mut self, object: &UserObject, count: u64) -> Result {
        let left = &mut given(self.0.get_mut(&object.handle))?.1;
        *left = given(left.checked_sub(count))?;
        self.0.retain(|_, (_, count)| *count > 0);
        object.release(count)
    }
}

impl Clone for References {
    fn clone(&self) -> Self {
        self.0
            .values()
            .for_each(|(object, count)| object.retain(*count));
        Self(self.0.clone())
    }
}

impl Drop for References {
    fn drop(&mut self) {
        self.0
            .values()
            .for_each(|(object, count)| _ = object.release(*count));
    }
}
