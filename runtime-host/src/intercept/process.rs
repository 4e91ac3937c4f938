//! The process's one recording, from its first context to its exit.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;
use std::{env, fs, io};

use uvmprof_settings::internal;
use uvmprof_trace::{Event, EventKind, HostClock, Launcher, Nanos, Process};

use crate::driver;
use crate::os::stderr::warn;
use crate::os::{clock, panics, settings, threads};
use crate::recorder::graphs::Graphs;
use crate::recorder::{Session, hints, lifecycle, load};
use crate::sink::journal::Journal;
use crate::sink::{Sink, TraceFile, calls};
use crate::sources::{Sources, cpu, cupti, nvtx};

/// Each wait at exit has its own bound. This one is for a signal handler that calls `exit` on a
/// thread that holds a lock of ours.
const LONGEST_EXIT_STEP: Duration = Duration::from_secs(60);

pub struct Recording {
    pub session: &'static Session,
    pub graphs: Graphs,
    file: &'static TraceFile,
}

/// Holds `None` if recording could not start.
static RECORDING: OnceLock<Option<Recording>> = OnceLock::new();
/// Set once the trace is closed, and in forked children, which have none of our threads.
static OVER: AtomicBool = AtomicBool::new(false);
/// It takes calls and ranges before there is a recording.
pub static JOURNAL: Journal = Journal::new();

pub fn recording() -> Option<&'static Recording> {
    (RECORDING.get()?.as_ref()).filter(|_| !OVER.load(Ordering::Relaxed))
}

pub fn session() -> Option<&'static Session> {
    Some(recording()?.session)
}

/// To be called only once a context exists.
pub fn recording_or_start() -> Option<&'static Recording> {
    RECORDING.get_or_init(|| {
        start()
            .inspect_err(|error| warn(format_args!("not recording: {error}")))
            .ok()
    });
    recording()
}

/// As [`recording_or_start`].
pub fn session_or_start() -> Option<&'static Session> {
    Some(recording_or_start()?.session)
}

/// Ends the CPU's epoch, and starts the next. Gives that moment, if there are epochs.
pub fn cut_cpu_epoch() -> Option<Nanos> {
    cpu::cut(session()?.sink)
}

fn start() -> io::Result<Recording> {
    let measured = cupti::Source::take(&JOURNAL);
    let file = Box::leak(Box::new(TraceFile::start(describe_process())?));
    if !driver::is_virtual() {
        hints::driver_settings(hints::MODULE_PARAMETERS.as_ref()).for_each(|it| file.record(it));
    }
    match driver::topology() {
        Ok(topology) => file.record(Event::Topology(topology)),
        // Not a gap: no event is lost, and readers take an empty topology for an unknown one.
        Err(error) => log::debug!("the GPUs' topology is unknown: {error}"),
    }
    let session = Session::start(file, &Sources)?;
    measured.record(file);
    if !settings::probes_are_on() {
        let why = "the probes were off (--no-probes)".into();
        file.record(Event::Recording(EventKind::KernelAccesses, Err(why)));
    }
    file.record(Event::Recording(EventKind::Ranges, nvtx::state()));
    JOURNAL.open(file);
    panics::ON_PANIC.get_or_init(|| report_panic);
    // SAFETY: both handlers are plain functions of this library, which is never unloaded.
    unsafe {
        // Handlers run last to first, so this one runs while the driver and CUPTI are alive.
        libc::atexit(gather_last_records);
        libc::pthread_atfork(None, None, Some(stop_in_child));
    }
    Ok(Recording {
        session,
        graphs: Graphs::new(session),
        file,
    })
}

fn describe_process() -> Process {
    let kernel_says = |name| {
        Some(
            fs::read_to_string(format!("/proc/sys/kernel/{name}"))
                .ok()?
                .trim_end()
                .to_owned(),
        )
    };
    let launcher = Launcher::detect();
    Process {
        pid: std::process::id(),
        command: env::args_os()
            .map(|word| word.to_string_lossy().into_owned())
            .collect(),
        started_unix_ns: clock::ORIGIN.unix_ns,
        virtual_gpus: driver::is_virtual(),
        settings: settings::as_given(),
        uvmprof_version: env!("CARGO_PKG_VERSION").into(),
        host: kernel_says("hostname").unwrap_or_default(),
        host_clock: kernel_says("random/boot_id").map(|boot_id| HostClock {
            boot_id,
            start_ns: clock::ORIGIN.monotonic_ns,
        }),
        rank: launcher.as_ref().map(|it| it.rank),
        ranks: launcher.as_ref().and_then(|it| it.ranks),
        job: launcher.map_or_else(|| env::var(internal::JOB).ok(), |it| it.job),
    }
}

fn report_panic() {
    session().inspect(|session| session.sink.gap("some events are lost to a bug in uvmprof"));
}

#[unsafe(export_name = "uvmprof_cpu_attach_v1")]
extern "C" fn attach_instrumented_code() -> &'static cpu::Interface {
    cpu::attach(|| _ = cut_cpu_epoch())
}

#[used]
#[cfg_attr(not(test), unsafe(link_section = ".init_array"))]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    // SAFETY: the handler is a plain function of this library.
    unsafe { libc::pthread_atfork(None, None, Some(start_afresh_in_child)) };
    nvtx::offer_this_library();
    load::ptxas::note_arguments();
}

/// A child that is forked before the first context may make its own recording.
extern "C" fn start_afresh_in_child() {
    JOURNAL.start_afresh_in_child();
    threads::start_afresh_in_child();
    nvtx::text::start_afresh_in_child();
}

extern "C" fn stop_in_child() {
    OVER.store(true, Ordering::Relaxed);
}

extern "C" fn gather_last_records() {
    if let Some(session) = session() {
        exit_step(move || {
            lifecycle::settle_all(session);
            cupti::finish(session.sink);
        });
    }
}

/// Runs after the program's own destructors, which may still free memory.
#[used]
#[unsafe(link_section = ".fini_array")]
static CLOSE_TRACE: extern "C" fn() = close_trace;

extern "C" fn close_trace() {
    panics::contain(load::ptxas::remember_output);
    if let Some(&Recording { session, file, .. }) = recording() {
        OVER.store(true, Ordering::Relaxed);
        JOURNAL.close();
        exit_step(move || {
            cpu::cut_at_exit(file);
            session.finish();
            file.finish(clock::now());
        });
    }
}

/// Waits for `work`, but not for ever.
fn exit_step(work: impl FnOnce() + Copy + Send + 'static) {
    let (done, finished) = mpsc::channel::<()>();
    let work = move || _ = panics::contain(work);
    let spawned = threads::spawn("uvmprof-exit", move || {
        calls::disown_thread();
        work();
        drop(done);
    });
    match spawned {
        Ok(_) => drop(finished.recv_timeout(LONGEST_EXIT_STEP)),
        Err(_) => work(),
    }
}
