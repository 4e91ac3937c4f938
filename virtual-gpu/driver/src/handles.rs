//! Handles for the objects that programs hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;
use slab::Slab;
use uvmprof_virtual_abi::{Error, Handle, Result};

/// Each kind has a range of handles to itself, so that one is never taken for another.
#[derive(Clone, Copy)]
pub enum Kind {
    Context = 1,
    Stream,
    Event,
    Module,
    Function,
    Library,
    Kernel,
    Graph,
    Node,
    Executable,
    Condition,
    UserObject,
    Pool,
    Physical,
    Array,
    Mipmap,
    Texture,
    Link,
}

/// A number that, unlike a handle, nothing else in the process ever has.
pub fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

const KIND_SHIFT: u32 = 36;
/// Handles look like pointers to aligned objects.
const SPACING: usize = 16;

/// The live objects of one kind. Like the heap addresses that NVIDIA's driver hands out, the
/// handle of a destroyed object is soon used again.
pub struct Table<T> {
    first: usize,
    objects: RwLock<Slab<Arc<T>>>,
}

impl<T> Table<T> {
    pub const fn new(kind: Kind) -> Self {
        Self {
            first: (kind as usize) << KIND_SHIFT,
            objects: RwLock::new(Slab::new()),
        }
    }

    pub fn insert(&self, object: Arc<T>) -> Handle {
        self.handle(self.objects.write().insert(object))
    }

    /// Adds an object that knows its own handle.
    pub fn insert_with(&self, make: impl FnOnce(Handle) -> T) -> Arc<T> {
        let mut objects = self.objects.write();
        let entry = objects.vacant_entry();
        let object = Arc::new(make(self.handle(entry.key())));
        entry.insert(object).clone()
    }

    /// Gives a live handle a new object.
    pub fn replace(&self, handle: Handle, object: Arc<T>) -> Result {
        let mut objects = self.objects.write();
        let place = objects.get_mut(self.key(handle)?);
        *place.ok_or(Error::InvalidResourceHandle)? = object;
        Ok(())
    }

    pub fn get(&self, handle: Handle) -> Result<Arc<T>> {
        let object = self.objects.read().get(self.key(handle)?).cloned();
        object.ok_or(Error::InvalidResourceHandle)
    }

    pub fn find(&self, matches: impl Fn(&T) -> bool) -> Option<Handle> {
        let objects = self.objects.read();
        objects
            .iter()
            .find(|(_, object)| matches(object))
            .map(|(key, _)| self.handle(key))
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.objects
            .read()
            .iter()
            .map(|(_, object)| object.clone())
            .collect()
    }

    pub fn remove(&self, handle: Handle) -> Result<Arc<T>> {
        let object = self.objects.write().try_remove(self.key(handle)?);
        object.ok_or(Error::InvalidResourceHandle)
    }

    pub fn remove_all(&self, matches: impl Fn(&T) -> bool) {
        self.objects.write().retain(|_, object| !matches(object));
    }

    fn handle(&self, key: usize) -> Handle {
        Handle(self.first + key * SPACING)
    }

    fn key(&self, handle: Handle) -> Result<usize> {
        let offset = handle.0.checked_sub(self.first);
        let offset = offset.filter(|offset| offset % SPACING == 0);
        Ok(offset.ok_or(Error::InvalidResourceHandle)? / SPACING)
    }
}
