//! Our threads inside someone else's process, and keeping clear of its signals.

use std::cell::Cell;
use std::mem::zeroed;
use std::thread::{Builder, Thread};

use std::{io, ptr};

use uvmprof_trace::ThreadId;

thread_local! {
    static THREAD: Cell<Option<ThreadId>> = const { Cell::new(None) };
}

pub fn this_thread() -> ThreadId {
    // SAFETY: the call has no arguments and cannot fail.
    let ask = || ThreadId(unsafe { libc::syscall(libc::SYS_gettid) } as u32);
    let id = THREAD.get().unwrap_or_else(ask);
    THREAD.set(Some(id));
    id
}

pub fn start_afresh_in_child() {
    THREAD.set(None);
}

/// Starts a thread that takes none of the program's signals: it inherits its creator's mask.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    let spawned = with_signals_blocked(|| Builder::new().name(name.into()).spawn(work));
    spawned.map(|handle| handle.thread().clone())
}

/// Writes on a thread of the program's, which a closed pipe or a limit on file size would kill.
pub fn write_harmlessly<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    with_signals_blocked(|| {
        write().inspect_err(|error| {
            let raised = match error.kind() {
                io::ErrorKind::BrokenPipe => libc::SIGPIPE,
                io::ErrorKind::FileTooLarge => libc::SIGXFSZ,
                _ => return,
            };
            // SAFETY: zeros are an empty set, and a wait of no time.
            unsafe {
                let mut set = zeroed();
                libc::sigaddset(&mut set, raised);
                libc::sigtimedwait(&set, ptr::null_mut(), &zeroed());
            }
        })
    })
}

fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: zeros are an empty set.
    unsafe {
        let (mut all, mut before) = (zeroed(), zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        result
    }
}
