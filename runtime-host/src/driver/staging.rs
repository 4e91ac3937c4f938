//! Reads and writes device memory without waiting for any of the program's work.

use std::io;
use std::time::{Duration, Instant};

use memmap2::MmapRaw;
use parking_lot::Mutex;

use super::call::Result;
use super::handles::Stream;
use super::pinned;
use crate::os::debug_log;

const BUFFER_BYTES: usize = 64 << 10;
/// Far fewer than a stream's queue holds.
const WRITES_AT_ONCE: usize = 256;
/// Streams share hardware queues, so ours could still end up behind a kernel that spins.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_micros(20);

pub struct StagingBuffer {
    stream: Stream,
    /// To be registered, because a copy with pageable memory blocks. Our own mapping, so that a
    /// copy that we gave up on cannot land in anything else.
    buffer: MmapRaw,
    in_use: Mutex<()>,
}

impl StagingBuffer {
    pub fn new(stream: Stream) -> io::Result<Self> {
        Ok(Self {
            stream,
            buffer: pinned::map(BUFFER_BYTES)?,
            in_use: Mutex::default(),
        })
    }

    pub fn memory(&self) -> &MmapRaw {
        &self.buffer
    }

    pub fn read(&self, address: u64, bytes: u64) -> Result<Vec<u8>> {
        let bytes = bytes as usize;
        let (_alone, began) = (self.in_use.lock(), Instant::now());
        let mut contents = Vec::new();
        while contents.len() < bytes {
            let count = BUFFER_BYTES.min(bytes - contents.len());
            let from = address + contents.len() as u64;
            (self.stream).queue_read(self.buffer.as_mut_ptr().cast(), from, count)?;
            self.finish(began)?;
            // SAFETY: the mapping is this long, and the stream that writes it is idle.
            contents.extend(unsafe { std::slice::from_raw_parts(self.buffer.as_ptr(), count) });
        }
        Ok(contents)
    }

    /// Writes each word to its address, in order. A copy, unlike a kernel, needs no room on an SM.
    pub fn write(&self, words: &[(u64, u32)]) -> Result<()> {
        let (_alone, began) = (self.in_use.lock(), Instant::now());
        // A copy that we gave up on may still read the buffer.
        self.finish(began)?;
        for words in words.chunks(WRITES_AT_ONCE) {
            for (index, &(address, word)) in words.iter().enumerate() {
                // SAFETY: the mapping is aligned and long enough, and no copy uses this word.
                let place = unsafe {
                    let place = self.buffer.as_mut_ptr().cast::<u32>().add(index);
                    place.write(word);
                    place
                };
                self.stream
                    .queue_write(address, place.cast(), size_of::<u32>())?;
            }
            self.finish(began)?;
        }
        Ok(())
    }

    fn finish(&self, began: Instant) -> Result<()> {
        loop {
            match debug_log::muting(true, || self.stream.query()) {
                Err(error) if error.is_busy() && began.elapsed() < LONGEST_WAIT => {
                    std::thread::sleep(PAUSE)
                }
                outcome => return outcome,
            }
        }
    }
}
