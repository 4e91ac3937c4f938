//! What CUPTI calls around each CUDA call. It may hold its locks meanwhile, so this only queues
//! messages.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::OnceLock;

use super::abi::{self, Callback};
use super::client;
use super::queue::{Message, send};
use super::tape::Input;
use crate::os::panics;
use crate::recorder::Submitted;
use crate::sink::calls::{self, SeenBy};
use crate::sink::journal::Journal;

/// Where the calls that CUPTI reports go.
pub static JOURNAL: OnceLock<&'static Journal> = OnceLock::new();

/// A call may launch on several GPUs at once, so these form a list on the stack.
struct Frame(Submitted, *const Frame);

impl Drop for Frame {
    fn drop(&mut self) {
        LAUNCHING.set(self.1);
    }
}

thread_local! {
    static LAUNCHING: Cell<*const Frame> = const { Cell::new(ptr::null()) };
}

/// Has the kernels that `call` launches on the GPU of `launch` count as that launch's.
pub fn launching<T>(launch: Submitted, call: impl FnOnce() -> T) -> T {
    let frame = Frame(launch, LAUNCHING.get());
    LAUNCHING.set(&frame);
    call()
}

pub unsafe extern "C" fn on_call(_: *mut c_void, domain: u32, _call: u32, data: *const u8) {
    if domain != abi::DRIVER_API && domain != abi::RUNTIME_API {
        return;
    }
    // SAFETY: this is what CUPTI passes in those domains.
    let callback = unsafe { Callback::read(data) };
    panics::contain(|| match client::has_left() {
        false => follow(domain, callback),
        true if callback.site == abi::API_ENTER => {}
        true => client::detach_if_due(),
    });
}

fn follow(domain: u32, callback: Callback) {
    let Callback {
        site,
        name,
        correlation,
    } = callback;
    // SAFETY: the name is a constant of CUPTI, which is never unloaded.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    let name = name.and_then(|name| name.to_str().ok()).unwrap_or_default();
    let seen_by = SeenBy::Cupti {
        domain,
        correlation,
    };
    if site != abi::API_ENTER {
        JOURNAL
            .get()
            .inspect(|journal| calls::end(journal, seen_by, name));
        return;
    }
    calls::begin(seen_by);
    if !["Launch", "Memcpy", "Memset"]
        .iter()
        .any(|work| name.contains(work))
    {
        return;
    }
    if let Some(call) = calls::programs_own() {
        send(Message::Context(Input::Queuing(correlation, call)));
    }
    let mut next = LAUNCHING.get();
    // SAFETY: a frame is in the list only while `launching` holds it, on this thread.
    while let Some(&Frame(launch, outer)) = unsafe { next.as_ref() } {
        send(Message::Context(Input::Launching(correlation, launch)));
        next = outer;
    }
}
