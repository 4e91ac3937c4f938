//! Turns a context's probes on and off between launches.
//!
//! All streams share a module's recorder variable, so its recorded and skipped launches must not
//! overlap. On one stream, stream order sees to that. Across streams, a launch waits for those of
//! the other kind:
//!
//! ```text
//! stream 1   ├─ skipped ─┤                        off├─ skipped ─┤
//! stream 2    (waits)     on├─ recorded ─┤ (waits)
//! ```
//!
//! It is the host that waits, because the host can give up: the kernel may be waiting for it.

use std::collections::{HashMap, HashSet};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use uvmprof_trace::StreamId;

use crate::driver::{self, DriverError, Event, Function, Module, Stream};

pub const LONGEST_WAIT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_micros(50);
/// Beyond this many streams, idle ones are forgotten.
const MAX_STREAMS: usize = 256;

pub struct Switches {
    disarm: Function,
    /// Held while waiting, so that other threads cannot prolong the wait. True once one was in vain.
    has_given_up: Mutex<bool>,
    by_variable: Mutex<HashMap<u64, Switch>>,
}

#[derive(Default)]
struct Switch {
    is_on: bool,
    /// Streams that may have to write the variable are all but these. `None` until it is first on.
    up_to_date: Option<HashSet<StreamId>>,
    /// Skipped launches, then recorded ones.
    users: [Users; 2],
}

#[derive(Default)]
struct Users {
    being_submitted: u32,
    /// The end of each stream's latest.
    ends: HashMap<StreamId, Event>,
}

/// The right to launch with some modules' probes on or off. It must be released.
pub struct Lease {
    pub is_on: bool,
    /// Whether launches of the other kind may still be running.
    pub overlaps: bool,
    stream: StreamId,
    variables: Vec<u64>,
    /// Those that this stream must write first.
    pub stale: Vec<u64>,
}

impl Switches {
    /// The context must be current, here and below.
    pub fn set_up() -> driver::Result<Self> {
        let module = Module::load(include_str!("disarm.ptx"))?;
        Ok(Self {
            disarm: module.loaded_function(c"uvmprof_disarm")?,
            has_given_up: Mutex::default(),
            by_variable: Mutex::default(),
        })
    }

    /// The lease may be on though off was asked for: a recorded launch never has its probes taken.
    pub fn acquire(&self, variables: Vec<u64>, stream: StreamId, wants_on: bool) -> Lease {
        let mut has_given_up = self.has_given_up.lock();
        let is_in_use = |as_on: bool| {
            let mut switches = self.by_variable.lock();
            variables.iter().any(|variable| {
                let switch = switches.entry(*variable).or_default();
                switch.users[usize::from(as_on)].may_overlap(stream)
            })
        };
        let began = Instant::now();
        let mut is_blocked = is_in_use(!wants_on);
        while is_blocked && !*has_given_up {
            thread::sleep(POLL_INTERVAL);
            is_blocked = is_in_use(!wants_on);
            *has_given_up = is_blocked && began.elapsed() > LONGEST_WAIT;
        }
        let is_on = wants_on || is_blocked;
        let overlaps = is_blocked && is_in_use(false);

        let mut switches = self.by_variable.lock();
        let stale = variables.iter().copied().filter(|variable| {
            let switch = switches.entry(*variable).or_default();
            switch.users[usize::from(is_on)].being_submitted += 1;
            if std::mem::replace(&mut switch.is_on, is_on) != is_on || overlaps {
                switch.up_to_date = Some(HashSet::new());
            }
            // After an overlap, another stream may yet turn the probes off.
            (switch.up_to_date.as_mut()).is_some_and(|streams| overlaps || streams.insert(stream))
        });
        let stale = stale.collect();
        Lease {
            is_on,
            overlaps,
            stream,
            variables,
            stale,
        }
    }

    pub fn turn_off(&self, lease: &Lease, stream: Stream) -> driver::Result<()> {
        (lease.stale.iter()).try_for_each(|variable| self.disarm.launch(1, 1, stream, [*variable]))
    }

    /// To be called once the launch is queued.
    pub fn release(&self, lease: &Lease, stream: Stream) {
        for variable in &lease.variables {
            // It can block while the stream's queue is full, so no lock is held.
            let end = stream.mark();
            let mut switches = self.by_variable.lock();
            let switch = switches.entry(*variable).or_default();
            let users = &mut switch.users[usize::from(lease.is_on)];
            users.being_submitted -= 1;
            if let Ok(end) = end {
                (users.ends.insert(lease.stream, end)).inspect(|earlier| earlier.destroy());
            }
            if users.ends.len() > MAX_STREAMS {
                users.forget_ended();
                switch.up_to_date.iter_mut().for_each(HashSet::clear);
            }
        }
    }
}

impl Users {
    fn may_overlap(&mut self, stream: StreamId) -> bool {
        let is_elsewhere = |users: &Self| users.ends.keys().any(|other| *other != stream);
        if is_elsewhere(self) {
            self.forget_ended();
        }
        self.being_submitted > 0 || is_elsewhere(self)
    }

    fn forget_ended(&mut self) {
        let has_ended =
            |_: &StreamId, end: &mut Event| !end.query().is_err_and(DriverError::is_busy);
        driver::with_relaxed_capture(|| {
            (self.ends.extract_if(has_ended)).for_each(|(_, end)| end.destroy());
        });
    }
}
