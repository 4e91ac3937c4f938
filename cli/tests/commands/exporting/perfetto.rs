//! Timelines, decoded with the schema in Perfetto's own Python package.

use std::collections::{BTreeMap, HashMap};

use super::*;

const DECODE: &str = "
from google.protobuf.json_format import MessageToJson
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
trace = Trace.FromString(open('out.pftrace', 'rb').read())
size = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == size, 'it has fields that the schema lacks'
print(MessageToJson(trace))";

#[derive(Debug)]
struct Slice {
    name: String,
    span: (u64, u64),
    depth: usize,
    event: Value,
}

/// Tracks go by `group/name`, so those of one name are together.
#[derive(Default)]
struct Decoded {
    slices: BTreeMap<String, Vec<Slice>>,
    counters: BTreeMap<String, Vec<u64>>,
}

impl Decoded {
    /// By Perfetto's rules: events are sorted by time, and an end closes its track's latest slice.
    fn of(bench: &Bench, arguments: &str) -> Self {
        bench.run(&format!("uvmprof export {arguments} -o out.pftrace"));
        let trace = read_with(bench, "python3", &["-I", "-c", DECODE]);
        let trace: Value = serde_json::from_str(&trace).unwrap();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let number = |value: &Value| text(value).parse::<u64>().unwrap();
        let (mut names, mut events) = (HashMap::<_, String>::new(), Vec::new());
        for packet in trace["packet"].as_array().unwrap() {
            assert_eq!(packet["trustedPacketSequenceId"], 1);
            if let Some(track) = packet.get("trackDescriptor") {
                let group = track
                    .get("parentUuid")
                    .map(|id| format!("{}/", names[&text(id)]));
                let name = group.unwrap_or_default() + &text(&track["name"]);
                assert_eq!(names.insert(text(&track["uuid"]), name), None);
            } else {
                events.push((number(&packet["timestamp"]), &packet["trackEvent"]));
            }
        }
        events.sort_by_key(|(time, _)| *time);
        let (mut decoded, mut open) = (Self::default(), HashMap::<_, Vec<usize>>::new());
        for (time, event) in events {
            let track = text(&event["trackUuid"]);
            let (name, open) = (names[&track].clone(), open.entry(track).or_default());
            let kind = text(&event["type"]);
            if kind == "TYPE_COUNTER" {
                decoded
                    .counters
                    .entry(name)
                    .or_default()
                    .push(number(&event["counterValue"]));
                continue;
            }
            let slices = decoded.slices.entry(name).or_default();
            if kind == "TYPE_SLICE_END" {
                slices[open.pop().unwrap()].span.1 = time;
                continue;
            }
            let depth = open.len();
            open.extend((kind == "TYPE_SLICE_BEGIN").then_some(slices.len()));
            slices.push(Slice {
                name: text(&event["name"]),
                span: (time, time),
                depth,
                event: event.clone(),
            });
        }
        assert!(open.values().all(Vec::is_empty));
        decoded
    }
}

#[test]
fn work_has_its_times_and_a_flow_from_its_call() {
    let (bench, builder) = (bench(), timed(3));
    save(&bench, "run", &builder);
    let (decoded, trace) = (Decoded::of(&bench, "run"), builder.build());
    let track = |name: &str| &decoded.slices[&format!("run (measured)/{name}")];
    assert_eq!(track("thread 7: CUDA calls").len(), 12);
    assert_eq!(track("thread 7: NVTX ranges").len(), 6);
    let names = Vec::from_iter(track("gpu1: stream 1").iter().map(|it| &*it.name));
    let copy = "copy cpu → gpu1";
    assert_eq!(names, [copy, "relax", copy, "relax", copy, "reduce"]);
    for timing in trace.timings.iter() {
        let mut stream = track(&format!("{}: stream 1", timing.gpu)).iter();
        let work = stream
            .find(|it| it.span == (timing.start.0, timing.end.0))
            .unwrap();
        let flows = work.event.get("terminatingFlowIds").unwrap();
        let sources = track("thread 7: CUDA calls")
            .iter()
            .filter(|it| it.event["flowIds"] == *flows);
        let call = trace.call(timing.call.unwrap()).unwrap();
        assert_eq!(
            Vec::from_iter(sources.map(|it| it.span)),
            [(call.start.0, call.end.0)]
        );
    }

    for cause in ["fault", "driver-prefetch"] {
        let moves = track(&format!("migrations: {cause} (measured)"));
        assert_eq!(
            (&*moves[1].name, moves[1].span),
            ("gpu0 → gpu1", (1_120_000, 1_140_000))
        );
        assert_eq!(Vec::from_iter(moves.iter().map(|it| it.depth)), [0; 6]);
    }
    let counter = |name: &str| &decoded.counters[&format!("run (measured)/{name}")];
    assert_eq!(
        *counter("gpu0: migrated in (measured)"),
        [8192, 16_384, 24_576]
    );
    assert_eq!(*counter("gpu1: pages of 4 KiB read"), [2, 0, 2, 0, 2, 0]);
    assert_eq!(*counter("managed memory allocated"), [16_384]);
}

#[test]
fn ranges_keep_their_spans_however_they_overlap() {
    let (bench, mut builder, mut random) = (bench(), Builder::new(1), fastrand::Rng::with_seed(5));
    let mut expected = Vec::from_iter((0..200).map(|index| {
        let start = random.u64(..100);
        (format!("r{index}"), (start, start + random.u64(..30)))
    }));
    for (name, (start, end)) in &expected {
        range(&mut builder, name, RangeKind::StartEnd, *start, *end);
    }
    save(&bench, "run", &builder);
    let (_, ranges) = Decoded::of(&bench, "run").slices.pop_first().unwrap();
    assert!(ranges.iter().any(|it| it.depth > 1));
    let mut found = Vec::from_iter(ranges.into_iter().map(|it| (it.name, it.span)));
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}

#[test]
fn ranks_share_one_clock_and_names_stay_text() {
    let bench = bench();
    for (name, rank, started) in [("late", 0, 9_000_500), ("early", 1, 9_000_000)] {
        let mut builder = named();
        let process = builder.process();
        (process.rank, process.started_unix_ns) = (Some(rank), started);
        save(&bench, name, &builder);
    }
    let decoded = Decoded::of(&bench, "late early");
    let track = |name: &str| {
        let mut tracks = decoded.slices.iter();
        tracks.find(|(it, _)| it.contains(name)).unwrap().1
    };
    // The ranks have the same GPU, stream and thread, so the later one's get the next ids.
    for names in [
        ["gpu0: stream 1", "gpu0: stream 2"],
        ["thread 7", "thread 8"],
    ] {
        let [late, early] = names.map(track);
        assert_eq!(Vec::from_iter(late.iter().map(|it| &*it.name)), NAMES);
        assert_eq!(late[0].span.0, early[0].span.0 + 500);
    }
    assert!(
        decoded
            .counters
            .keys()
            .any(|it| it.ends_with("gpu0: faults (modelled)"))
    );
}
