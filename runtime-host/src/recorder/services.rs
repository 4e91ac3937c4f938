//! What the recorders of all contexts share.

use std::collections::HashSet;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use uvmprof_runtime_device::layout::{Granule, granules_of};
use uvmprof_trace::LaunchId;

use super::drain::Drain;
use super::observer::Observer;
use crate::driver::{self, Stream};
use crate::os::counter::Counter;
use crate::os::settings::Settings;
use crate::sink::Sink;

pub struct Services {
    pub sink: &'static dyn Sink,
    pub observer: &'static dyn Observer,
    pub settings: Settings,
    pub drain: Drain,
    /// Launches in flight that may wait for the host.
    pub polling_launches: Counter,
    /// Held while a twin is loaded, which waits for running kernels. None of those may start to poll.
    pub loading: Mutex<()>,
    next_launch: AtomicU64,
    /// Those that need bitmaps, in the order first needed and as a set. Like the directories that
    /// mirror the list, it only grows.
    granules: Mutex<(Vec<Granule>, HashSet<Granule>)>,
}

impl Services {
    pub fn start(sink: &'static dyn Sink, observer: &'static dyn Observer) -> io::Result<Self> {
        Ok(Self {
            sink,
            observer,
            drain: Drain::start(sink)?,
            settings: Settings::from_environment(),
            polling_launches: Counter::default(),
            loading: Mutex::default(),
            next_launch: AtomicU64::new(0),
            granules: Mutex::default(),
        })
    }

    pub fn next_launch(&self) -> LaunchId {
        LaunchId(self.next_launch.fetch_add(1, Ordering::Relaxed))
    }

    pub fn add_granules(&self, address: u64, bytes: u64) {
        let (list, set) = &mut *self.granules.lock();
        let granules = granules_of(address, address + bytes.saturating_sub(1));
        list.extend(granules.filter(|granule| set.insert(*granule)));
    }

    pub fn granules_after(&self, known: usize) -> Vec<Granule> {
        self.granules.lock().0[known..].to_vec()
    }

    /// A stream of the current context that waits for none of the program's work, and whose own
    /// work is not measured.
    pub fn private_stream(&self) -> driver::Result<Stream> {
        Stream::non_blocking().inspect(|stream| self.observer.own_stream_created(*stream))
    }
}
