use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use uvmprof_trace::Page;

use super::*;
use crate::os::counter::Counter;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Queued,
    Running,
    Collecting { began_at: u64 },
}

/// A GPU whose streams advance one step at a time, in any order.
struct Model {
    builder: EpochBuilder,
    timeline: Timeline,
    streams: Vec<VecDeque<(LaunchId, Stage)>>,
    position: u64,
    /// For each launch, those that were under way at some moment while its collector ran.
    beside: HashMap<LaunchId, Vec<LaunchId>>,
    epochs: Vec<Collection>,
}

impl Model {
    fn new(launches_per_stream: &[u64]) -> Self {
        let mut builder = EpochBuilder::default();
        let mut streams = Vec::new();
        for (stream, &count) in (0..).zip(launches_per_stream) {
            let ids = (0..count).map(|n| LaunchId(stream * 100 + n));
            streams.push(ids.clone().map(|id| (id, Stage::Queued)).collect());
            for id in ids {
                let stream = StreamId(stream);
                builder.submit(Submission {
                    id,
                    stream,
                    submitted: Nanos(0),
                    announced: true,
                    slice_shift: None,
                    collector_blocks: 1,
                    records: None,
                    joins: None,
                    guards: Vec::new(),
                });
            }
        }
        let timeline = Timeline::new(GpuId(0));
        Self {
            builder,
            timeline,
            streams,
            position: 0,
            beside: HashMap::new(),
            epochs: Vec::new(),
        }
    }

    fn publish(&mut self, id: LaunchId, record: Record) {
        let entry = (self.position, Some(ticket_of(id)), record);
        self.epochs.extend(self.builder.accept(
            entry,
            Nanos(self.position * 10),
            &mut self.timeline,
        ));
        self.position += 1;
    }

    fn step(&mut self, stream: usize) {
        let Some(&(id, stage)) = self.streams[stream].front() else {
            return;
        };
        let gpu_ns = 5000 + self.position * 10;
        match stage {
            Stage::Queued => {
                self.publish(id, Record::Opened { gpu_ns });
                self.streams[stream][0].1 = Stage::Running;
            }
            Stage::Running => {
                self.streams[stream][0].1 = Stage::Collecting {
                    began_at: self.position,
                }
            }
            Stage::Collecting { began_at } => {
                self.publish(id, Record::Closed { gpu_ns, began_at });
                self.streams[stream].pop_front();
            }
        }
        let fronts = || self.streams.iter().filter_map(VecDeque::front);
        for (collecting, _) in
            fronts().filter(|(_, stage)| matches!(stage, Stage::Collecting { .. }))
        {
            let others = fronts().filter(|(id, stage)| id != collecting && *stage != Stage::Queued);
            self.beside
                .entry(*collecting)
                .or_default()
                .extend(others.map(|(id, _)| *id));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn an_epoch_names_exactly_the_launches_that_were_under_way(
        schedule in prop::collection::vec(0usize..3, 10..60)
    ) {
        let mut model = Model::new(&[4, 4, 4]);
        schedule.into_iter().chain((0..36).map(|n| n % 3)).for_each(|stream| model.step(stream));

        prop_assert!(model.builder.is_idle() && model.epochs.len() == 12);
        prop_assert!(model.builder.running.is_empty() && model.builder.closed.is_empty());
        let mut latest = Nanos(0);
        for (number, epoch) in (0..).zip(&model.epochs) {
            let mut expected = model.beside[&epoch.launch].clone();
            expected.sort();
            expected.dedup();
            prop_assert_eq!(&epoch.overlapping, &expected);
            prop_assert_eq!(epoch.epoch, Epoch(number));
            prop_assert!(latest <= epoch.start && epoch.start <= epoch.end);
            latest = epoch.end;
        }
    }

    #[test]
    fn every_set_bit_becomes_its_page(bits in prop_oneof![any::<u64>(), Just(u64::MAX)]) {
        let mut pages = PageSet::default();
        add_pages(&mut pages, 640, bits);
        let expected = (0..64).filter(|bit| bits >> bit & 1 == 1).map(|bit| Page(640 + bit));
        prop_assert_eq!(pages, expected.collect());
    }
}

#[test]
fn an_unannounced_launch_starts_when_its_stream_is_free() {
    let mut model = Model::new(&[1]);
    for id in [LaunchId(1), LaunchId(2)] {
        let stream = StreamId(0);
        model.builder.submit(Submission {
            id,
            stream,
            submitted: Nanos(3),
            announced: false,
            slice_shift: None,
            collector_blocks: 2,
            records: None,
            joins: None,
            guards: Vec::new(),
        });
    }
    model.builder.cancel(LaunchId(1));
    (0..3).for_each(|_| model.step(0));
    for gpu_ns in [5025, 5020] {
        assert_eq!(model.epochs.len(), 1, "an epoch needs every block");
        model.publish(
            LaunchId(2),
            Record::Closed {
                gpu_ns,
                began_at: 2,
            },
        );
    }
    assert_eq!(
        (model.epochs[1].start, model.epochs[1].end),
        (Nanos(10), Nanos(20))
    );
    assert!(
        model
            .epochs
            .iter()
            .all(|epoch| epoch.overlapping.is_empty())
    );
}

#[test]
fn merged_launches_are_named_by_their_own_epoch_and_by_those_beside_it() {
    let mut model = Model::new(&[1, 1]);
    let counter = Counter::default();
    for id in [1, 2, 3].map(LaunchId) {
        model.builder.submit(Submission {
            id,
            stream: StreamId(0),
            submitted: Nanos(0),
            announced: false,
            slice_shift: None,
            collector_blocks: 1,
            records: None,
            joins: Some(LaunchId(0)),
            guards: vec![counter.add(1)],
        });
    }
    assert!(!model.builder.cancel(LaunchId(3)));
    [0, 1, 1, 1, 0, 0]
        .into_iter()
        .for_each(|stream| model.step(stream));

    let named = |epoch: &Collection| Vec::from_iter(epoch.launches().map(|id| id.0));
    assert_eq!(named(&model.epochs[0]), [100, 0, 1, 2]);
    assert_eq!(named(&model.epochs[1]), [2, 0, 1]);
    let merged = [0, 1].map(|id| Event::Merged(LaunchId(id), LaunchId(2)));
    assert_eq!(
        (&model.builder.extras[..], counter.count()),
        (&merged[..], 0)
    );
}
