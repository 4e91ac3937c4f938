//! The events that wait for the disk, and the thread that writes them.
//!
//! A slow disk first costs memory, then slows the program. One that fails or stands still ends the
//! trace, which is whole up to there, and the program goes on.

use std::io::{self, Write};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use uvmprof_trace::{Encoded, Event, Writer};

use crate::os::threads;

const FLUSH_INTERVAL: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
pub struct Limits {
    pub max_bytes: usize,
    pub longest_stall: Duration,
}

pub struct Queue {
    /// With whether it is the last.
    events: Sender<(Encoded, bool)>,
    shared: Arc<Shared>,
    limits: Limits,
    writer: Thread,
}

struct Shared {
    bytes: AtomicUsize,
    /// Only grows, to show that the disk moves.
    written: AtomicUsize,
    closed: OnceLock<()>,
    on_failure: Box<dyn Fn(io::Error) + Send + Sync>,
}

impl Shared {
    fn close(&self, outcome: io::Result<()>) {
        self.closed
            .get_or_init(|| outcome.unwrap_or_else(&self.on_failure));
    }

    fn is_closed(&self) -> bool {
        self.closed.get().is_some()
    }
}

impl Queue {
    pub fn start(
        writer: Writer<impl Write + Send + 'static>,
        limits: Limits,
        on_failure: impl Fn(io::Error) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let (events, waiting) = mpsc::channel();
        let shared = Arc::new(Shared {
            bytes: 0.into(),
            written: 0.into(),
            closed: OnceLock::new(),
            on_failure: Box::new(on_failure),
        });
        let theirs = shared.clone();
        let write = move || theirs.close(write_all(writer, &waiting, &theirs));
        Ok(Self {
            events,
            shared,
            limits,
            writer: threads::spawn("uvmprof-output", write)?,
        })
    }

    pub fn push(&self, event: &Event) {
        self.wait_while(|| self.shared.bytes.load(Relaxed) > self.limits.max_bytes);
        if self.shared.is_closed() {
            return;
        }
        let encoded = Encoded::new(event);
        (self.shared.bytes).fetch_add(encoded.bytes_in_memory(), Relaxed);
        let _ = self.events.send((encoded, matches!(event, Event::End(_))));
    }

    /// Returns once [`Event::End`] is in the file, or never will be.
    pub fn wait_until_closed(&self) {
        self.wait_while(|| true);
    }

    fn wait_while(&self, blocked: impl Fn() -> bool) {
        let mut moved = None;
        while blocked() && !self.shared.is_closed() {
            let written = self.shared.written.load(Relaxed);
            moved.take_if(|(_, before)| *before != written);
            let (since, _) = moved.get_or_insert_with(|| (Instant::now(), written));
            if since.elapsed() > self.limits.longest_stall {
                let seconds = self.limits.longest_stall.as_secs();
                let why = format!("the disk took nothing for {seconds} seconds");
                self.shared.close(Err(io::Error::other(why)));
            }
            self.writer.unpark();
            thread::sleep(POLL);
        }
    }
}

/// It sleeps between rounds rather than wait on the channel, so no launch pays for waking it.
fn write_all(
    mut writer: Writer<impl Write>,
    waiting: &Receiver<(Encoded, bool)>,
    shared: &Shared,
) -> io::Result<()> {
    while !shared.is_closed() {
        thread::park_timeout(FLUSH_INTERVAL);
        for (event, is_last) in waiting.try_iter() {
            let bytes = event.bytes_in_memory();
            writer.append_encoded(event)?;
            shared.bytes.fetch_sub(bytes, Relaxed);
            shared.written.fetch_add(1, Relaxed);
            if is_last {
                return writer.flush();
            }
        }
        writer.flush()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use uvmprof_trace::{Damage, Nanos, Process, Trace};

    use super::*;

    /// Stands still while its lock is held.
    #[derive(Clone, Default)]
    struct Disk(Arc<Mutex<Vec<u8>>>);

    impl Write for Disk {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.lock().write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    const EVENTS: usize = 5000;

    fn start(disk: &Disk, longest_stall: Duration) -> (Queue, Receiver<io::Error>) {
        let (failed, failures) = mpsc::channel();
        let limits = Limits {
            max_bytes: 100_000,
            longest_stall,
        };
        let mut writer = Writer::new(disk.clone()).unwrap();
        writer.append(&Event::Process(Process::default())).unwrap();
        writer.flush().unwrap();
        let queue = Queue::start(writer, limits, move |error| failed.send(error).unwrap());
        (queue.unwrap(), failures)
    }

    fn fill(queue: &Queue) {
        for number in 0..EVENTS {
            queue.push(&Event::Gap(format!("{number:1000}")));
            assert!(queue.shared.bytes.load(Relaxed) < queue.limits.max_bytes + 4000);
        }
        queue.push(&Event::End(Nanos(0)));
        queue.wait_until_closed();
    }

    #[test]
    fn a_full_queue_waits_for_the_disk_and_drops_nothing() {
        let disk = Disk::default();
        let (queue, failures) = start(&disk, Duration::MAX);
        fill(&queue);
        let trace = Trace::read(&disk.0.lock()[..]).unwrap();
        assert_eq!((trace.gaps.len(), trace.damage), (EVENTS, None));
        assert_eq!(failures.try_iter().count(), 0);
    }

    #[test]
    fn a_disk_that_stands_still_ends_the_trace_and_holds_nobody_up() {
        let disk = Disk::default();
        let (queue, failures) = start(&disk, Duration::from_millis(50));
        let stuck = disk.0.lock();
        fill(&queue);
        drop((stuck, queue));
        // This ends when the writer does.
        let failures = Vec::from_iter(failures.iter().map(|error| error.to_string()));
        assert_eq!(failures, ["the disk took nothing for 0 seconds"]);
        let trace = Trace::read(&disk.0.lock()[..]).unwrap();
        assert_eq!(trace.damage, Some(Damage::Unfinished));
        let numbers = trace.gaps.iter().map(|gap| gap.trim().parse());
        assert!(numbers.eq((0..trace.gaps.len()).map(Ok)));
    }
}
