//! Green contexts. Each is another handle for a primary context, whose memory and code it shares,
//! with an id and streams of its own. Its kernels may run on any SM.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use uvmprof_virtual_abi::{Error, Handle, Result};

use super::{CONTEXTS, Context, stack};
use crate::handles::unique_id;

/// Keeps the ids apart from those of other contexts.
const FIRST_ID: u64 = 1 << 32;

/// By handle, which serves both as `CUgreenCtx` and as `CUcontext`.
static IDS: Mutex<BTreeMap<usize, u64>> = Mutex::new(BTreeMap::new());

pub fn add(primary: Arc<Context>) -> Handle {
    let handle = CONTEXTS.insert(primary);
    IDS.lock().insert(handle.0, FIRST_ID + unique_id());
    handle
}

/// Gives the primary context.
pub fn remove(handle: Handle) -> Result<Arc<Context>> {
    (IDS.lock().remove(&handle.0)).ok_or(Error::DeviceUninitialized)?;
    stack::forget(handle);
    CONTEXTS.remove(handle)
}

/// The handle and id of the green context that `handle` names, or of the current one for null.
pub fn named(handle: Handle) -> Option<(Handle, u64)> {
    let handle = match handle {
        Handle::NULL => stack::top().ok()?,
        _ => handle,
    };
    Some((handle, *IDS.lock().get(&handle.0)?))
}
