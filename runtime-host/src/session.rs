//! One process's recording, from its first context to its exit.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use uvmprof_trace::{Event, EventKind, Process, launcher_rank};

use crate::allocations::Allocations;
use crate::clock::HostClock;
use crate::contexts::Contexts;
use crate::cupti;
use crate::drain::Drain;
use crate::driver::{self, SUCCESS, Status};
use crate::graphs::Graphs;
use crate::hints::{self, Peers};
use crate::kernels::Catalogue;
use crate::output::{Output, warn};
use crate::settings::{self, Settings};
use crate::threads;

/// Each wait at exit has its own bound. This one is for a signal handler that calls `exit` on a
/// thread that holds a lock of ours.
const LONGEST_EXIT_STEP: Duration = Duration::from_secs(60);

pub struct Session {
    pub clock: &'static HostClock,
    pub output: &'static Output,
    pub settings: Settings,
    pub drain: Drain,
    pub contexts: Contexts,
    pub allocations: Allocations,
    pub catalogue: Catalogue,
    pub graphs: Graphs,
    pub peers: Peers,
}

/// Holds `None` if recording could not start.
static SESSION: OnceLock<Option<Session>> = OnceLock::new();
/// Set once the trace is closed, and in forked children, which have none of our threads.
static OVER: AtomicBool = AtomicBool::new(false);

impl Session {
    pub fn get() -> Option<&'static Self> {
        SESSION
            .get()?
            .as_ref()
            .filter(|_| !OVER.load(Ordering::Relaxed))
    }

    /// To be called only once a context exists.
    pub fn get_or_start() -> Option<&'static Self> {
        SESSION.get_or_init(|| {
            let started = Self::start();
            started
                .inspect_err(|error| warn(format_args!("not recording: {error}")))
                .ok()
        });
        Self::get()
    }

    fn start() -> std::io::Result<Self> {
        let measured = cupti::Source::take();
        let clock = HostClock::of_process();
        let output = Box::leak(Box::new(Output::start(Process {
            pid: std::process::id(),
            command: command_line(),
            started_unix_ns: clock.origin_unix_ns,
            virtual_gpus: driver::is_virtual(),
            settings: settings::as_given(),
            uvmprof_version: env!("CARGO_PKG_VERSION").into(),
            host: host_name(),
            rank: launcher_rank(),
        })?));
        if !driver::is_virtual() {
            hints::driver_settings(hints::MODULE_PARAMETERS.as_ref())
                .for_each(|it| output.record(it));
        }
        let drain = Drain::start(clock, output)?;
        measured.record(clock, output);
        if !settings::probes_are_on() {
            let why = "the probes were off (--no-probes)".into();
            output.record(Event::Recording(EventKind::KernelAccesses, Err(why)));
        }
        // SAFETY: both handlers are plain functions of this library, which is never unloaded.
        unsafe {
            // Handlers run last to first, so this one runs while the driver and CUPTI are alive.
            libc::atexit(gather_last_records);
            libc::pthread_atfork(None, None, Some(stop_in_child));
        }
        Ok(Self {
            clock,
            output,
            settings: Settings::from_environment(),
            drain,
            contexts: Contexts::default(),
            allocations: Allocations::default(),
            catalogue: Catalogue::default(),
            graphs: Graphs::default(),
            peers: Peers::default(),
        })
    }
}

/// Makes the program's call, and then records it if it succeeded.
pub fn after(call: impl FnOnce() -> Status, record: impl FnOnce(&'static Session)) -> Status {
    let status = call();
    if let Some(session) = (status == SUCCESS).then(Session::get_or_start).flatten() {
        record(session);
    }
    status
}

fn command_line() -> Vec<String> {
    std::env::args_os()
        .map(|word| word.to_string_lossy().into_owned())
        .collect()
}

fn host_name() -> String {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname");
    name.unwrap_or_default().trim_end().into()
}

extern "C" fn stop_in_child() {
    OVER.store(true, Ordering::Relaxed);
}

extern "C" fn gather_last_records() {
    if let Some(session) = Session::get() {
        threads::within(LONGEST_EXIT_STEP, || {
            session.contexts.settle_all(session);
            cupti::finish(session.output);
        });
    }
}

/// Runs after the program's own destructors, which may still free memory.
#[used]
#[unsafe(link_section = ".fini_array")]
static CLOSE_TRACE: extern "C" fn() = close_trace;

extern "C" fn close_trace() {
    if let Some(session) = Session::get() {
        OVER.store(true, Ordering::Relaxed);
        threads::within(LONGEST_EXIT_STEP, || {
            crate::cpu::cut_at_exit(session);
            session.drain.catch_up();
            session.catalogue.warn_if_nothing_was_probed();
            session.output.finish(session.clock.now());
        });
    }
}
