//! Reads device memory without waiting for any of the program's work.

use std::time::{Duration, Instant};

use memmap2::{MmapMut, MmapRaw};
use parking_lot::Mutex;

use crate::driver::{self, Stream};
use crate::recorder::SetUpError;

const BUFFER_BYTES: usize = 64 << 10;
/// Streams share hardware queues, so ours could still end up behind a kernel that spins.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_micros(20);

pub struct Reader {
    stream: Stream,
    /// Registered, because a copy to pageable memory blocks. Our own mapping, so that a copy
    /// that we gave up on cannot land in anything else.
    buffer: Mutex<MmapRaw>,
}

impl Reader {
    pub fn new(stream: Stream) -> Result<Self, SetUpError> {
        let buffer = MmapRaw::from(MmapMut::map_anon(BUFFER_BYTES)?);
        driver::register_host_memory(buffer.as_mut_ptr().cast(), BUFFER_BYTES)?;
        Ok(Self {
            stream,
            buffer: Mutex::new(buffer),
        })
    }

    pub fn read(&self, address: u64, bytes: usize) -> driver::Result<Vec<u8>> {
        let (buffer, began) = (self.buffer.lock(), Instant::now());
        let mut contents = Vec::new();
        while contents.len() < bytes {
            let count = BUFFER_BYTES.min(bytes - contents.len());
            let from = address + contents.len() as u64;
            (self.stream).queue_copy(buffer.as_mut_ptr().cast(), from, count)?;
            while self.stream.query().is_err_and(|error| error.is_busy())
                && began.elapsed() < LONGEST_WAIT
            {
                std::thread::sleep(PAUSE);
            }
            self.stream.query()?;
            // SAFETY: the mapping is this long, and the stream that writes it is idle.
            contents.extend(unsafe { std::slice::from_raw_parts(buffer.as_ptr(), count) });
        }
        Ok(contents)
    }
}
