//! The thread that asks CUPTI for its records and passes them on. If CUPTI blocks, only it waits.

use std::ffi::CStr;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{mem, ptr, slice};

use uvmprof_cuda_abi::Handle;
use uvmprof_trace::Event;

use super::abi::{self, Activity, Kernel};
use super::client;
use super::decode::Decoder;
use super::enable::Enabled;
use super::library::{CuptiError, Library};
use super::queue::Message;
use super::tape::{Buffer, Input, Tape};
use crate::os::clock;
use crate::sink::{Sink, calls};

const FLUSH_INTERVAL: Duration = Duration::from_millis(200);
/// CUPTI's clock is the calendar's, which may be set. A smaller change is our own jitter.
const MIN_CLOCK_STEP_NS: u128 = 1_000_000;

pub struct Worker {
    pub cupti: &'static Library,
    pub enabled: &'static Enabled,

    pub sink: &'static dyn Sink,
    pub messages: Receiver<Message>,
    pub decoder: Decoder,
    pub tape: Tape,
}

/// Those who wait for a forced flush, and whether it is the last.
type Waiting = Vec<(bool, Sender<()>)>;

impl Worker {
    pub fn run(mut self) {
        let (mut waiting, mut dropped) = (Waiting::new(), 0);
        calls::disown_thread();
        if self.enabled.follows_launches {
            self.decode(Input::FollowsLaunches);
        }
        self.anchor();
        loop {
            let due = Instant::now() + FLUSH_INTERVAL;
            while let Some(left) = due.checked_duration_since(Instant::now())
                && waiting.is_empty()
            {
                match self.messages.recv_timeout(left) {
                    Ok(message) => self.handle(message, &mut waiting),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }

            let served = mem::take(&mut waiting);
            let forced = !served.is_empty();
            if let Err(error) = self.cupti.flush(if forced { abi::FLUSH_FORCED } else { 0 }) {
                let why = self.cupti.explain(error);
                self.sink
                    .gap(format_args!("measured events may be missing: {why}"));
            }
            while let Ok(message) = self.messages.try_recv() {
                self.handle(message, &mut waiting);
            }
            let mut count = 0;
            if self.cupti.dropped(Handle::NULL, 0, &mut count).is_ok() {
                dropped += count;
            }
            if served.iter().any(|(last, _)| *last) {
                return self.admit_losses(dropped);
            }
            self.anchor();
        }
    }

    fn handle(&mut self, message: Message, waiting: &mut Waiting) {
        match message {
            Message::Context(input) => self.decode(input),
            Message::Flush { last, done } => waiting.push((last, done)),
            Message::Buffer(_, 0) => {}
            Message::Buffer(mut words, valid) => {
                let buffer = self.split(&mut words, valid);
                self.decode(Input::Buffer(buffer));
            }
        }
    }

    fn decode(&mut self, input: Input) {
        self.tape.add(&input);
        self.decoder.take(input, self.sink);
    }

    fn split(&self, words: &mut [u64], valid: usize) -> Buffer {
        let (start, mut record) = (words.as_mut_ptr().cast::<u8>(), ptr::null());
        let mut buffer = Buffer::default();
        let end = loop {
            if let Err(CuptiError(end)) = self.cupti.next_record(start, valid, &mut record) {
                break end;
            }
            // SAFETY: a record starts with its kind, and a kernel's points to a C string or nowhere.
            let symbol = unsafe {
                let is_kernel = Activity::read(record).kind == abi::CONCURRENT_KERNEL;
                let name = is_kernel
                    .then(|| Kernel::read(record).name.as_ref())
                    .flatten();
                name.map(|name| CStr::from_ptr(name).to_string_lossy().into_owned())
            };
            buffer.records.insert(record.addr() - start.addr(), symbol);
        };
        if end != abi::MAX_LIMIT_REACHED {
            self.sink.gap(
                "CUPTI gave a buffer that ends in a bad record, so measured events may be missing",
            );
        }
        log::debug!(
            "CUPTI gave {} records in {valid} bytes",
            buffer.records.len()
        );
        // SAFETY: they are bytes of `words`.
        buffer.bytes =
            unsafe { slice::from_raw_parts(start, valid.min(size_of_val(words))) }.into();
        buffer
    }

    fn anchor(&mut self) {
        let sample = |_| {
            let (before, mut stamp) = (clock::now().0, 0);
            self.cupti.timestamp(&mut stamp).ok()?;
            let width = clock::now().0 - before;
            Some((width, i128::from(stamp) - i128::from(before + width / 2)))
        };
        // The narrowest is the one that nothing interrupted.
        if let Some((_, offset)) = (0..5).filter_map(sample).min()
            && offset.abs_diff(self.decoder.offset) > MIN_CLOCK_STEP_NS
        {
            self.decode(Input::Offset(offset));
        }
    }

    fn admit_losses(&self, dropped: usize) {
        let dropped = (dropped > 0).then(|| format!("CUPTI dropped {dropped} of its records"));
        if let Some(dropped) = &dropped {
            self.sink
                .gap(format_args!("{dropped}, so measured totals are too low"));
        }
        // What was measured is not the whole run.
        if let Some(why) = client::is_wanted()
            .then(|| client::WHY_LEFT.into())
            .or(dropped)
        {
            for (kind, _) in self.enabled.recordings.iter().filter(|it| it.1.is_ok()) {
                self.sink.record(Event::Recording(*kind, Err(why.clone())));
            }
        }
        if let unusable @ 1.. = self.decoder.unusable {
            self.sink.gap(format_args!(
                "{unusable} of CUPTI's records had no time or no size, as when work is still \
                 running at a reset, at exit or as the program takes CUPTI"
            ));
        }
    }
}
