//! All that the decoder is given, kept so that a test can decode it again without a GPU.
//!
//! The hardware check brings tapes back. Put one in `testdata/hardware/cupti`, with its trace.

use std::collections::BTreeMap;
use std::env;
use std::fs::File;

use serde::{Deserialize, Serialize};
use uvmprof_trace::CallId;

use crate::recorder::Submitted;

#[derive(Serialize, Deserialize)]
pub enum Input {
    /// Each of the program's launches is announced before its kernels' records.
    FollowsLaunches,
    /// CUPTI's time less the trace's.
    Offset(i128),
    /// Work with this correlation id comes from this call of the program.
    Queuing(u32, CallId),
    /// A call with this correlation id is making this launch.
    Launching(u32, Submitted),
    /// CUPTI's ids of a context, and of a stream of ours in it.
    OwnStream(u32, u32),
    Buffer(Buffer),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Buffer {
    /// As CUPTI wrote them.
    pub bytes: Vec<u8>,
    /// Where each record starts, and the symbol that a kernel's points to.
    pub records: BTreeMap<usize, Option<String>>,
}

pub struct Tape(Option<File>);

impl Tape {
    /// It is off, unless the hardware check names a file.
    pub fn start() -> Self {
        Self(env::var_os("_UVMPROF_CUPTI_TAPE").and_then(|path| File::create_new(path).ok()))
    }

    pub fn add(&mut self, input: &Input) {
        self.0.take_if(|file| {
            let bytes = postcard::to_stdvec(input).unwrap_or_default();
            std::io::Write::write_all(file, &bytes).is_err()
        });
    }
}

#[cfg(test)]
mod tests {

    use std::fs;
    use std::path::{Path, PathBuf};

    use parking_lot::Mutex;
    use uvmprof_trace::{Event, NameId, SiteId, Trace};

    use super::*;
    use crate::sink::Sink;
    use crate::sink::sites::Origin;
    use crate::sources::cupti::decode::Decoder;

    /// Has the names of the trace that was recorded with the tape.
    struct Replayed<'t>(&'t Trace, Mutex<Trace>);

    impl Sink for Replayed<'_> {
        fn record(&self, event: Event) {
            let mut trace = self.1.lock();
            match event {
                Event::Migration(it) => trace.migrations.push(it),
                Event::Fault(it) => trace.faults.push(it),
                Event::Contention(it) => trace.contentions.push(it),
                Event::Timing(it) => trace.timings.push(it),
                other => panic!("{other:?}"),
            }
        }

        fn name(&self, name: &str) -> NameId {
            *self.0.names.iter().find(|it| it.1 == name).unwrap().0
        }

        fn record_site(&self, id: SiteId, _: Origin) {
            panic!("{id:?}");
        }

        fn record_gap(&self, what: String) {
            assert!(self.0.gaps.contains(&what), "{what}");
        }
    }

    /// Gives the number of events.
    fn replay(tape: &Path) -> usize {
        let recorded = Trace::read(File::open(tape.with_extension("uvmprof")).unwrap()).unwrap();
        let (sink, mut decoder) = (Replayed(&recorded, Mutex::default()), Decoder::default());
        let bytes = fs::read(tape).unwrap();
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let input;
            (input, rest) = postcard::take_from_bytes(rest).unwrap();
            decoder.take(input, &sink);
        }
        let mut replayed = sink.1.into_inner();
        replayed.migrations.sort_by_key(|it| it.start);
        replayed.faults.sort_by_key(|it| it.start);
        assert_eq!(replayed.migrations, recorded.migrations, "{tape:?}");
        assert_eq!(replayed.faults, recorded.faults, "{tape:?}");
        assert_eq!(replayed.contentions, recorded.contentions, "{tape:?}");
        assert_eq!(replayed.timings, recorded.timings, "{tape:?}");
        replayed.migrations.len() + replayed.faults.len() + replayed.timings.len()
    }

    #[test]
    fn each_tape_replays_to_the_events_of_its_trace() {
        let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("../testdata/hardware/cupti");
        let folder = env::var_os("UVMPROF_TEST_TAPES").map_or(kept, PathBuf::from);
        let folder = glob::Pattern::escape(folder.to_str().unwrap());
        let tapes = glob::glob(&format!("{folder}/**/*.cupti")).unwrap();
        assert!(tapes.map(|tape| replay(&tape.unwrap())).sum::<usize>() > 0);
    }
}
