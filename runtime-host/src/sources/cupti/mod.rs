//! Measured events: migrations, faults and times from CUPTI's activity records.
//!
//! ```text
//! cuInit ─► find ─► enable          CUPTI ─► callbacks ─► queue ─► worker ─► decode ─► sink
//! ```
//!
//! Whatever fails here turns kinds of event off with a reason, and the rest of the recording goes on.
//! So does a program that [`claims`] CUPTI for itself: a process has one [`client`].

mod abi;
mod callbacks;
mod claims;
mod client;
mod decode;
mod dynamic;
mod enable;
mod find;
mod library;
mod queue;
mod tape;
mod worker;

use std::env;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};

use parking_lot::Mutex;
use uvmprof_settings::CUPTI;
use uvmprof_trace::{Event, EventKind};

pub use self::callbacks::launching;
pub use self::claims::hook;
use self::client::{STARTED, Started};
use self::decode::Decoder;
use self::enable::{EVENT_KINDS, Enabled};
use self::library::Library;
use self::queue::{Message, wait_for_flush};
use self::tape::{Input, Tape};
use self::worker::Worker;
use crate::driver::{self, Context, Stream};
use crate::os::{settings, threads};
use crate::sink::Sink;
use crate::sink::journal::Journal;

/// Starts CUPTI between `cuInit` and the first context, as NVIDIA's sample does.
pub fn initialise(journal: &'static Journal) {
    // No later caller waits for the first: it could be a thread of CUPTI's own.
    static CLAIMED: AtomicBool = AtomicBool::new(false);
    if !CLAIMED.swap(true, Ordering::Relaxed) {
        STARTED.get_or_init(|| start(journal));
    }
}

fn start(journal: &'static Journal) -> Result<Started, String> {
    client::take(|| {
        let cupti = load()?;
        log::debug!("CUPTI is {}", cupti.path.display());
        if claims::could_bypass_us(&cupti.path) {
            return Err(client::WHY_LEFT.into());
        }
        client::OUR_COPY.get_or_init(|| cupti.path.clone());
        let (sender, messages) = mpsc::channel();
        queue::QUEUE.get_or_init(|| sender);
        callbacks::JOURNAL.get_or_init(|| journal);
        let enabled = enable::enable(&cupti, callbacks::on_call, settings::probes_are_on())?;
        Ok(Started {
            cupti,
            enabled,
            messages: Mutex::new(Some(messages)),
            sink: OnceLock::new(),
        })
    })
}

fn load() -> Result<Library, String> {
    let on_virtual_gpus = || "virtual GPUs have nothing to measure; record on real ones".to_owned();
    match CUPTI.value() {
        Some(value) if value == "off" => Err(format!("{CUPTI} is off")),
        Some(path) => match Library::load(path.as_ref()) {
            // It would ask the virtual driver for private interfaces, which stops the program.
            Ok(cupti) if cupti.is_nvidias && driver::is_virtual() => Err(on_virtual_gpus()),
            loaded => loaded.map_err(|why| format!("{why}; correct or unset {CUPTI}")),
        },
        None if driver::is_virtual() => Err(on_virtual_gpus()),
        None => {
            let driver_major = driver::version().map_or(u32::MAX, |version| version / 1000);
            load_first(&find::candidates(
                driver_major,
                &find::mapped_files(),
                |name| env::var_os(name),
            ))
        }
    }
}

fn load_first(candidates: &[impl AsRef<Path>]) -> Result<Library, String> {
    let mut why = None;
    for path in candidates.iter().map(AsRef::as_ref) {
        match Library::load(path) {
            Ok(cupti) => return Ok(cupti),
            Err(error) if path.is_absolute() => why = why.or(Some(error)),
            Err(_) => {}
        }
    }
    Err(format!(
        "{}; install the toolkit's CUPTI (cuda-cupti), or set {CUPTI} to its libcupti.so",
        why.as_deref()
            .unwrap_or("no CUPTI was found for this driver")
    ))
}

/// The records to come. Dropping this throws them away as they arrive.
pub struct Source(Result<(&'static Started, Receiver<Message>), String>);

impl Source {
    /// The driver must be initialised.
    pub fn take(journal: &'static Journal) -> Self {
        let started = STARTED
            .get_or_init(|| start(journal))
            .as_ref()
            .map_err(String::clone);
        Self(started.and_then(|started| {
            let messages = started.messages.lock().take();
            Ok((started, messages.ok_or(client::WHY_LEFT)?))
        }))
    }

    /// Says which kinds of event are on, and starts feeding them.
    pub fn record(self, sink: &'static dyn Sink) {
        let running = (self.0).and_then(|(started, messages)| {
            let Started { cupti, enabled, .. } = started;
            started.sink.get_or_init(|| sink);
            // First, as the worker may turn them off again.
            for (kind, state) in enabled.recordings.clone() {
                sink.record(Event::Recording(kind, state));
            }
            enabled.gaps.iter().for_each(|gap| sink.gap(gap));
            let worker = Worker {
                cupti,
                enabled,
                sink,
                messages,
                decoder: Decoder::default(),
                tape: Tape::start(),
            };
            threads::spawn("uvmprof-cupti", || client::as_ours(|| worker.run()))
                .map_err(|error| format!("the thread for CUPTI's records does not start: {error}"))
        });
        if let Err(why) = running {
            for kind in EVENT_KINDS {
                sink.record(Event::Recording(kind, Err(why.clone())));
            }
        }
    }
}

/// Keeps the copies and memsets on a stream of ours, in the current context, out of the trace.
pub fn leave_out(stream: Stream) {
    let (mut context_id, mut stream_id) = (0, 0);
    client::while_ours(|Started { cupti, .. }| {
        if let Ok(context) = Context::current()
            && cupti.context_id(context.0, &mut context_id).is_ok()
            && (cupti.stream_id(context.0, stream.0, 0, &mut stream_id)).is_ok()
        {
            queue::send(Message::Context(Input::OwnStream(context_id, stream_id)));
        }
    });
}

pub fn times_kernels() -> bool {
    let is_on = |Enabled {
                     recordings,
                     follows_launches,
                     ..
                 }: &Enabled| {
        *follows_launches && recordings.contains(&(EventKind::Times, Ok(())))
    };
    matches!(STARTED.get(), Some(Ok(started)) if is_on(&started.enabled)) && !client::is_wanted()
}

/// Fetches all records, finished or not, before their context ends.
pub fn flush(sink: &dyn Sink) {
    wait_for_flush(Some(sink), false);
}

/// As [`flush`], and makes no further call to CUPTI, which is about to shut down.
pub fn finish(sink: &dyn Sink) {
    wait_for_flush(Some(sink), true);
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;
    use crate::os::loader::Scope;

    pub fn toolkits() -> Vec<PathBuf> {
        let listed = env::var_os("UVMPROF_TEST_TOOLKITS");
        let listed = listed.expect("this test needs CUDA toolkits; run it with `cargo xtask test`");
        env::split_paths(&listed).collect()
    }

    #[test]
    fn the_real_library_is_found_from_nvcc_and_without_a_driver_says_so() {
        // SAFETY: loading NVIDIA's driver runs only its own initialisers.
        let has_driver = unsafe { libloading::Library::new("libcuda.so.1") }.is_ok();
        for toolkit in toolkits() {
            let nvcc =
                |name: &str| (name == "UVMPROF_NVCC").then(|| toolkit.join("bin/nvcc").into());
            let candidates = find::candidates(13, &[], nvcc);
            assert!(candidates[0].starts_with(toolkit.canonicalize().unwrap()));
            let cupti = load_first(&candidates).unwrap();
            assert!(cupti.is_nvidias);

            let calendar = || std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
            let (before, mut stamp) = (calendar(), 0);
            cupti.timestamp(&mut stamp).unwrap();
            assert!((before..=calendar()).contains(&stamp));

            if !has_driver {
                let why = enable::enable(&cupti, callbacks::on_call, true)
                    .err()
                    .unwrap();
                assert!(why.contains("does not work with this driver"), "{why}");
                assert!(why.contains("(CUPTI_ERROR_"), "{why}");
            }
        }
    }

    #[test]
    fn the_copy_that_we_load_is_not_given_to_a_library_that_needs_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let ours = folder.path().join("ours.so");
        let built = std::process::Command::new("cc")
            .args([
                "-shared",
                "-xc",
                "/dev/null",
                "-Wl,-soname=libcupti.so.99",
                "-o",
            ])
            .arg(&ours)
            .status();
        assert!(built.unwrap().success());
        let loaded = dynamic::load_unlisted(&ours).unwrap();
        assert!(Scope::of_library("libcupti.so.99".as_ref()).is_none());
        assert!(Scope::of_library(&ours) == Some(loaded));
    }

    #[test]
    fn a_missing_or_wrong_library_is_explained() {
        let why = load_first(&["libcupti.so.0"]).err().unwrap();
        assert!(why.starts_with("no CUPTI was found") && why.contains(CUPTI.variable));
        let runtime = toolkits()[0].join("lib/libcudart.so");
        let why = load_first(&[runtime]).err().unwrap();
        assert!(why.contains("undefined symbol: cuptiSubscribe"), "{why}");
    }
}
