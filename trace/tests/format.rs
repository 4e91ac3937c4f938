use std::collections::{BTreeSet, HashSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use uvmprof_trace::*;

fn sample() -> Builder {
    let mut builder = Builder::new(2);
    let grid = builder.allocate("grid", Memory::Managed, 0x7f00_0000_0000, 1 << 20);
    builder.launch(
        GpuId(0),
        "relax",
        &[0x7_f000_0000, 0x7_f000_0001],
        &[0x7_f000_0001],
    );
    builder.launch(GpuId(1), "relax", &[0x7_f000_0001], &[]);
    builder.free(grid);
    builder
}

fn error_of(bytes: &[u8]) -> String {
    Trace::read(bytes).unwrap_err().to_string()
}

#[test]
fn a_trace_cut_at_any_byte_gives_what_is_whole_or_an_error() {
    let (bytes, whole) = (sample().to_bytes(), sample().build());
    assert_eq!(whole.damage, None);
    let mut most_epochs = 0;
    for length in 0..bytes.len() {
        match Trace::read(&bytes[..length]) {
            Ok(part) => {
                assert!(part.damage.is_some(), "cut at {length}");
                assert!(whole.collections.starts_with(&part.collections));
                most_epochs = part.collections.len();
            }
            Err(error) => {
                assert!(error.to_string().contains("truncated"), "{error}");
                assert!(length < 40, "cut at {length}: {error}");
            }
        }
    }
    assert_eq!(most_epochs, 2);
}

#[test]
fn no_flipped_bit_goes_unnoticed() {
    let (bytes, whole) = (sample().to_bytes(), sample().build());
    for bit in 0..bytes.len() * 8 {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        if let Ok(part) = Trace::read(&damaged[..]) {
            assert!(part.damage.is_some(), "bit {bit}");
            assert!(whole.collections.starts_with(&part.collections));
        }
    }
}

#[test]
fn zeros_at_the_end_are_corruption() {
    let mut bytes = sample().to_bytes();
    let length = bytes.len() as u64;
    bytes.extend([0; 64]);
    assert_eq!(
        Trace::read(&bytes[..]).unwrap().damage,
        Some(Damage::Corrupt(length))
    );
}

#[test]
fn a_foreign_file_and_a_newer_version_are_named() {
    assert!(error_of(b"SQLite format 3\0").contains("starts with \"SQLite f\""));
    let mut bytes = sample().to_bytes();
    bytes[8] = 99;
    assert!(error_of(&bytes).contains("format version 99"));
}

#[test]
fn dangling_ids_and_impossible_numbers_are_refused() {
    for kind in ["Gpu", "Site", "Allocate", "Kernel", "Launch"] {
        let mut builder = sample();
        builder
            .events
            .retain(|event| !format!("{event:?}").starts_with(kind));
        assert!(
            error_of(&builder.to_bytes()).contains("contradicts"),
            "{kind}"
        );
    }
    let mut builder = sample();
    builder.allocate("wraps", Memory::Device, u64::MAX, 2);
    assert!(error_of(&builder.to_bytes()).contains("impossible size"));
    let mut builder = sample();
    builder.launch(GpuId(0), "wild", &[1 << 52], &[]);
    assert!(error_of(&builder.to_bytes()).contains("impossible page"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    /// The pages straddle 2^32, where the set changes from one inner bitmap to the next.
    #[test]
    fn runs_are_maximal_and_survive_the_file(
        pages in prop::collection::btree_set((1u64 << 32) - 40..(1 << 32) + 40, 0..70)
    ) {
        let mut builder = Builder::new(1);
        let listed: Vec<u64> = pages.iter().copied().collect();
        builder.launch(GpuId(0), "k", &listed, &[]).reads.compact();
        let read = &builder.build().collections[0].reads;

        let runs: Vec<_> = read.runs().map(|run| run.start().0..=run.end().0).collect();
        prop_assert!(runs.windows(2).all(|pair| pair[0].end() + 1 < *pair[1].start()));
        prop_assert_eq!(runs.into_iter().flatten().collect::<BTreeSet<_>>(), pages);
        let large: PageSet = listed.iter().map(|page| Page(page / 16)).collect();
        prop_assert_eq!(read.regroup(PageSize::KiB64), large);
    }
}

fn events_in(bytes: &[u8]) -> Vec<Event> {
    let mut events = Vec::new();
    assert_eq!(read_events(bytes, |it| events.push(it)).unwrap(), None);
    events
}

fn stored(version: u32) -> Vec<Vec<u8>> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/traces");
    let files = std::fs::read_dir(folder).unwrap();
    let traces = files.map(|file| std::fs::read(file.unwrap().path()).unwrap());
    traces
        .filter(|bytes| bytes[8..12] == version.to_le_bytes())
        .collect()
}

fn file_of(events: &[Event]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    events.iter().for_each(|it| writer.append(it).unwrap());
    writer.flush().unwrap();
    bytes
}

#[test]
fn the_stored_traces_of_each_version_hold_every_kind_of_event() {
    let source = include_str!("../src/event.rs");
    let variants = source
        .split("pub enum Event {")
        .nth(1)
        .unwrap()
        .split("\n}")
        .next()
        .unwrap();
    let today = variants.lines().filter(|line| line.ends_with("),")).count();
    for (version, kinds) in [(1, 33), (FORMAT_VERSION, today)] {
        let events = stored(version)
            .into_iter()
            .flat_map(|bytes| events_in(&bytes));
        let found = HashSet::<_>::from_iter(events.map(|it| std::mem::discriminant(&it)));
        assert_eq!(found.len(), kinds, "version {version}");
    }
}

#[test]
fn every_stored_trace_is_the_same_when_written_again() {
    for bytes in (1..=FORMAT_VERSION).flat_map(stored) {
        let (old, version) = (Trace::read(&bytes[..]).unwrap(), FORMAT_VERSION);
        let new = Trace::read(&file_of(&events_in(&bytes))[..]).unwrap();
        assert_eq!(new, Trace { version, ..old });
    }
}

#[test]
fn a_launch_of_format_1_has_the_evidence_of_its_kernels() {
    let mut seen = Vec::new();
    for trace in stored(1)
        .iter()
        .map(|bytes| Trace::read(&bytes[..]).unwrap())
    {
        for launch in trace.launches.values() {
            let is_probed = launch
                .kernels
                .iter()
                .any(|id| trace.kernels[id].probes != Probes::Absent);
            assert_eq!(launch.evidence == Evidence::Probed, is_probed);
            seen.push(is_probed);
        }
    }
    assert!(seen.contains(&true));
}

/// The sample, and then a chunk with these bytes.
fn sample_with(chunk: &[u8]) -> Trace {
    let header = [chunk.len() as u32, crc32fast::hash(chunk)].map(u32::to_le_bytes);
    let mut builder = sample();
    builder.name("cudaFree");
    Trace::read(&[&builder.to_bytes(), header.as_flattened(), chunk].concat()[..]).unwrap()
}

#[test]
fn a_later_uvmprofs_fields_are_skipped_and_its_events_are_named_as_a_gap() {
    // A `Gap` whose text is "x", with the number 7 under tag 15.
    let trace = sample_with(&[0x0a, 8, 0xc2, 0x01, 5, 0x0a, 1, b'x', 0x78, 7]);
    assert_eq!((trace.damage, trace.gaps), (None, vec!["x".into()]));

    // One call that starts at 3, with a column 99.
    let trace = sample_with(&[
        0x12, 14, 0x08, 1, 0x10, 1, 0x1a, 2, 0x10, 3, 0x1a, 4, 0x08, 99, 0x10, 2,
    ]);
    assert_eq!((trace.calls.at(0).start, trace.gaps.len()), (Nanos(3), 0));

    // An event with tag 99, and a batch of kind 99.
    for chunk in [&[0x0a, 3, 0x9a, 0x06, 0][..], &[0x12, 2, 0x08, 99]] {
        let trace = sample_with(chunk);
        assert_eq!((trace.damage, trace.collections.len()), (None, 2));
        assert!(matches!(&trace.gaps[..], [gap] if gap.contains("newer uvmprof")));
    }
}

#[test]
fn launches_that_all_run_at_once_take_room_in_proportion() {
    let bytes_for = |launches: u64| {
        let mut builder = Builder::new(1);
        for id in 0..launches {
            let others = (0..launches).filter(|other| *other > id || other + 3 == id);
            builder.launch(GpuId(0), "k", &[1], &[]).overlapping = others.map(LaunchId).collect();
        }
        let bytes = file_of(&builder.events);
        assert_eq!(events_in(&bytes), builder.events);
        bytes.len()
    };
    assert!(bytes_for(800) < 9 * bytes_for(100));
}

#[test]
fn long_lists_of_events_survive_the_file_wherever_it_is_flushed() {
    let call = |id: u64| Call {
        id: CallId(id),
        thread: ThreadId(7),
        name: NameId(0),
        start: Nanos(id * id),
        end: Nanos(id * id + id % 5),
    };
    for every in [1, 511, 512, 1300, u64::MAX] {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes).unwrap();
        writer.append(&Event::Process(Process::default())).unwrap();
        writer
            .append(&Event::Name(NameId(0), "cudaFree".into()))
            .unwrap();
        // The last case fills a chunk by itself.
        let calls = if every == u64::MAX { 70_000 } else { 1500 };
        for id in 1..=calls {
            writer.append(&Event::Call(call(id))).unwrap();
            if id % every == 0 || id == calls {
                writer.flush().unwrap();
            }
        }
        let trace = Trace::read(&bytes[..]).unwrap();
        assert!(trace.calls.iter().eq((1..=calls).map(call)), "{every}");
    }
}

/// The stored traces of version 2 hold what those of version 1 do, so each decoder checks the other.
#[test]
fn the_stored_traces_of_version_2_mean_what_they_did() {
    let read = |name: String| {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/traces");
        Trace::read(std::fs::File::open(format!("{folder}/{name}.uvmprof")).unwrap()).unwrap()
    };
    for name in ["annotated", "imported", "every-event"] {
        let [mut expected, new] = [1, 2].map(|version| read(format!("v{version}-{name}")));
        expected.version = 2;
        if name == "every-event" {
            let process = &mut expected.process;
            (process.rank, process.ranks, process.job) = (Some(0), Some(2), Some("71.4".into()));
            process.host_clock = Some(HostClock {
                boot_id: "5b1c".into(),
                start_ns: 123_456_789,
            });
            let shape = Shape {
                grid: [64, 2, 1],
                block: [32, 4, 2],
            };
            (expected.launches.values_mut())
                .for_each(|it| it.shapes = vec![shape; it.kernels.len()]);
            let (allocation, memory) = (
                *expected.allocations.keys().next_back().unwrap(),
                MemoryId(1 << 100),
            );
            expected.mappings = vec![Mapping {
                allocation,
                memory,
                offset: 2 << 20,
                is_imported: false,
            }];
            expected.exports = [(MemoryId(7), memory)].into();
            let (from, to) = (GpuId(0), GpuId(1));
            expected.topology = Topology {
                uuids: vec![[1; 16], [2; 16]],
                links: vec![Link {
                    from,
                    to,
                    peer_access: true,
                    native_atomics: false,
                    performance_rank: 3,
                }],
            };
        }
        assert_eq!(new, expected, "{name}");
    }
}

#[test]
fn a_stored_repeat_has_the_pages_of_its_original() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../testdata/traces/v2-repeated.uvmprof"
    );
    let trace = Trace::read(std::fs::File::open(path).unwrap()).unwrap();
    let originals = trace.launches.values().map(|it| it.repeats.map(|id| id.0));
    assert_eq!(
        Vec::from_iter(originals.take(5)),
        [None, None, Some(0), Some(1), Some(0)]
    );
    assert_eq!(trace.collections.len(), 10);
    for pair in trace.collections.windows(3) {
        assert_eq!(
            (&pair[0].reads, &pair[0].writes),
            (&pair[2].reads, &pair[2].writes)
        );
        assert!(pair[0].writes != pair[1].writes && pair[0].end <= pair[1].end);
    }
}
