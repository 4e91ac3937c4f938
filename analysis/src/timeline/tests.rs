use uvmprof_trace::{Builder, Event, EventKind, Timing, Trace, Work};

use super::*;
use crate::Filter;

/// Each is a GPU, whether it is a kernel or a memset, its start and its end.
fn timed(work: &[(u32, bool, u64, u64)]) -> Trace {
    let mut builder = Builder::new(3);
    let (symbol, launch) = (builder.name("k"), None);
    builder
        .events
        .push(Event::Recording(EventKind::Times, Ok(())));
    for &(gpu, is_kernel, start, end) in work {
        builder.events.push(Event::Timing(Timing {
            gpu: GpuId(gpu),
            stream: StreamId(1),
            start: Nanos(start),
            end: Nanos(end),
            work: [Work::Memset { bytes: 8 }, Work::Kernel { symbol, launch }]
                [usize::from(is_kernel)],
            call: None,
        }));
    }
    builder.build()
}

#[test]
fn utilisation_counts_overlapping_work_once() {
    let trace = timed(&[
        (0, true, 100, 160),
        (0, true, 120, 150),
        (0, false, 140, 180),
        (0, true, 200, 240),
        (1, false, 270, 300),
    ]);
    let all = Utilisation::of(&View::new(&trace, Filter::default()).unwrap());
    let figures = |it: &Utilisation| [it.compute.0, it.copy.0, it.overlap.0, it.idle.0, it.gaps];
    assert_eq!(
        Vec::from_iter(all.iter().map(figures)),
        [[100, 40, 20, 80, 2], [0, 30, 0, 170, 1], [0, 0, 0, 200, 1]]
    );
    assert_eq!(all[0].span, Nanos(100)..Nanos(300));
    assert_eq!(
        all[0].longest_gaps,
        [Nanos(240)..Nanos(300), Nanos(180)..Nanos(200)]
    );
}

#[test]
fn joined_bars_keep_their_totals_and_a_long_one_stays_apart() {
    let short = (0..1000).map(|it| (0, it % 2 == 0, it * 10, it * 10 + 4));
    let trace = timed(&Vec::from_iter(short.chain([(0, true, 10_000, 90_000)])));
    let view = View::new(&trace, Filter::default()).unwrap();
    let lanes = Timeline::of(&view, 100).lanes;
    let bars = |track| {
        let own = lanes.iter().filter(|lane| lane.track == track);
        Vec::from_iter(own.flat_map(|lane| &lane.bars))
    };
    let stream = bars(Track::Stream(GpuId(0), StreamId(1)));
    assert!((50..=100).contains(&stream.len()), "{}", stream.len());
    assert_eq!(stream.iter().map(|it| it.count).sum::<u64>(), 1001);
    assert_eq!(
        stream.last().map(|it| (it.start.0, it.count)),
        Some((10_000, 1))
    );
    let computing = bars(Track::Busy(GpuId(0), Busy::Compute));
    assert_eq!(computing.iter().map(|it| it.amount).sum::<u64>(), 82_000);
}
