//! The messages that wait for the worker, among them CUPTI's buffers. CUPTI may hold its locks as
//! it hands those over, so they are only queued.

use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use uvmprof_cuda_abi::Handle;

use super::tape::Input;
use crate::os::panics;
use crate::sink::Sink;

pub const LONGEST_FLUSH: Duration = Duration::from_secs(10);
/// Of `u64`, as records are aligned to 8 bytes.
const BUFFER_WORDS: usize = 128 << 10;

pub enum Message {
    /// Sent before any buffer with a record that depends on it.
    Context(Input),
    /// With the number of bytes that hold records.
    Buffer(Box<[u64]>, usize),
    /// Dropping the sender says that all records so far have been passed on.
    Flush { last: bool, done: Sender<()> },
}

pub static QUEUE: OnceLock<Sender<Message>> = OnceLock::new();

/// Does nothing once the worker has stopped.
pub fn send(message: Message) {
    if let Some(queue) = QUEUE.get() {
        let _ = queue.send(message);
    }
}

pub fn wait_for_flush(sink: Option<&dyn Sink>, last: bool) {
    // So that a CUPTI that hangs costs one wait, not one for each context.
    static STUCK: AtomicBool = AtomicBool::new(false);
    let (done, flushed) = mpsc::channel();
    send(Message::Flush { last, done });
    if !STUCK.load(Ordering::Relaxed)
        && flushed.recv_timeout(LONGEST_FLUSH) == Err(RecvTimeoutError::Timeout)
    {
        STUCK.store(true, Ordering::Relaxed);
        let gap = "CUPTI did not hand over its records in time, so measured events may be missing";
        sink.inspect(|sink| sink.gap(gap));
    }
}

pub unsafe extern "C" fn on_request(
    buffer: *mut *mut u8,
    bytes: *mut usize,
    max_records: *mut usize,
) {
    let words = Box::leak(vec![0u64; BUFFER_WORDS].into_boxed_slice());
    // SAFETY: CUPTI passes places for all three. A limit of 0 records is none.
    unsafe { (*bytes, *buffer, *max_records) = (size_of_val(words), words.as_mut_ptr().cast(), 0) };
}

pub unsafe extern "C" fn on_complete(_: Handle, _: u32, buffer: *mut u8, _: usize, valid: usize) {
    if !buffer.is_null() {
        // SAFETY: `on_request` leaked this, and CUPTI is done with it.
        let words =
            unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(buffer.cast(), BUFFER_WORDS)) };
        panics::contain(|| send(Message::Buffer(words, valid)));
    }
}
