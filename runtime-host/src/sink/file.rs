//! The trace file, and what the user is told.

use std::collections::HashSet;

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use parking_lot::Mutex;
use uvmprof_trace::{Event, NameId, Names, Nanos, Process, Site, SiteId, TraceName, Writer};

use super::interface::Sink;
use super::queue::{Limits, Queue};
use super::replace;
use super::sites::Origin;
use crate::os::stderr::warn;
use crate::os::{settings, threads};

const LIMITS: Limits = Limits {
    max_bytes: 64 << 20,
    longest_stall: Duration::from_secs(20),
};
const LONGEST_WAIT_FOR_SITES: Duration = Duration::from_secs(30);

/// What may take long, and must not keep events from the file: a large program's line tables take
/// seconds to read, and stderr may be a full pipe.
enum BackgroundTask {
    Resolve(SiteId, Origin),
    Warn(String),
    /// Dropping the sender says that all before it are done.
    CatchUp(Sender<()>),
}

pub struct TraceFile {
    queue: Arc<Queue>,
    tasks: Sender<BackgroundTask>,
    names: Mutex<Names>,
    gaps: Mutex<HashSet<String>>,
}

impl TraceFile {
    pub fn start(process: Process) -> io::Result<Self> {
        let name = settings::trace_name();
        let wanted = TraceName(&name).of(process.pid, process.rank);
        let created = threads::write_harmlessly(|| create(TraceName(&name), process));
        let (writer, path) = created.map_err(|error| {
            let path = wanted.display();
            io::Error::other(format!(
                "cannot write {path}: {error}; set UVMPROF_OUTPUT to another path"
            ))
        })?;
        if path != wanted {
            let (wanted, path) = (wanted.display(), path.display());
            warn(format_args!("{wanted} exists, so recording to {path}"));
        }
        let (tasks, to_do) = mpsc::channel();
        let complaints = tasks.clone();
        let queue = Arc::new(Queue::start(writer, LIMITS, move |error| {
            let why = format!(
                "cannot write {}: {error}; the trace stops here",
                path.display()
            );
            let _ = complaints.send(BackgroundTask::Warn(why));
        })?);
        let theirs = queue.clone();
        threads::spawn("uvmprof-sites", move || run_tasks(&to_do, &theirs))?;
        Ok(Self {
            queue,
            tasks,
            names: Mutex::default(),
            gaps: Mutex::default(),
        })
    }

    pub fn finish(&self, now: Nanos) {
        if !self.tasks_end_within(LONGEST_WAIT_FOR_SITES) {
            self.record_gap(
                "some allocations have no site: the line tables took too long to read".into(),
            );
        }
        self.record(Event::End(now));
        self.queue.wait_until_closed();
        self.tasks_end_within(Duration::from_secs(1));
    }

    fn tasks_end_within(&self, limit: Duration) -> bool {
        let (done, caught_up) = mpsc::channel();
        let _ = self.tasks.send(BackgroundTask::CatchUp(done));
        caught_up.recv_timeout(limit) != Err(mpsc::RecvTimeoutError::Timeout)
    }
}

impl Sink for TraceFile {
    fn record(&self, event: Event) {
        match event.check_limits() {
            Ok(()) => self.queue.push(&event),
            // It would make the whole trace unreadable.
            Err(excess) => self.record_gap(format!(
                "some events are left out: {} was out of range",
                excess.what
            )),
        }
    }

    fn name(&self, name: &str) -> NameId {
        self.names.lock().id(name, |event| self.record(event))
    }

    /// The site is blank until it is written again.
    fn record_site(&self, id: SiteId, origin: Origin) {
        self.record(Event::Site(id, Site::default()));
        let _ = self.tasks.send(BackgroundTask::Resolve(id, origin));
    }

    /// Repeats are dropped.
    fn record_gap(&self, gap: String) {
        if self.gaps.lock().insert(gap.clone()) {
            self.record(Event::Gap(gap.clone()));
            let _ = self.tasks.send(BackgroundTask::Warn(gap));
        }
    }
}

fn run_tasks(to_do: &Receiver<BackgroundTask>, queue: &Queue) {
    for task in to_do {
        match task {
            BackgroundTask::Resolve(id, origin) => queue.push(&Event::Site(id, origin.resolve())),
            BackgroundTask::Warn(message) => warn(message),
            BackgroundTask::CatchUp(done) => drop(done),
        }
    }
}

fn create(name: TraceName<'_>, process: Process) -> io::Result<(Writer<File>, PathBuf)> {
    for path in name.choices(process.pid, process.rank) {
        let file = match replace::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && !path.is_dir() => continue,
            created => created?,
        };
        // Keeps another `uvmprof run --force` off it, on file systems that have locks.
        let _ = file.try_lock();
        let _ = announce(&path);
        let mut writer = Writer::new(file)?;
        writer.append(&Event::Process(process))?;
        writer.flush()?;
        return Ok((writer, path));
    }
    Err(ErrorKind::AlreadyExists.into())
}

fn announce(path: &Path) -> io::Result<()> {
    let list = settings::trace_list().ok_or(ErrorKind::NotFound)?;
    let entry = [std::path::absolute(path)?.as_os_str().as_bytes(), b"\0"].concat();
    File::options().append(true).open(list)?.write_all(&entry)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processes_with_one_id_that_race_for_one_name_each_get_a_trace() {
        let folder = tempfile::tempdir().unwrap();
        let wanted = folder.path().join("app.uvmprof");
        std::fs::write(&wanted, "first").unwrap();
        let create = || create(TraceName(&wanted), Process::default()).unwrap().1;
        let paths = std::thread::scope(|scope| {
            let racing = [(); 200].map(|()| scope.spawn(create));
            HashSet::from(racing.map(|thread| thread.join().unwrap()))
        });
        assert_eq!(paths.len(), 200);
        assert!(paths.contains(&folder.path().join("app.0-200.uvmprof")));
        assert_eq!(std::fs::read(&wanted).unwrap(), b"first");
    }
}
