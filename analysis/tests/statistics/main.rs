//! Statistics and comparisons of made-up runs.

mod comparing;
mod figures;
mod lines;

use uvmprof_analysis::statistics::Statistics;
use uvmprof_analysis::{Filter, View};
use uvmprof_trace::{
    Agent, Builder, Call, CallId, Event, EventKind, GpuId, Nanos, Range, RangeId, RangeKind,
    StreamId, ThreadId, Timing, Work,
};

const GPU: Agent = Agent::Gpu(GpuId(0));

/// On two real GPUs, with no driver to time them.
fn real() -> Builder {
    let mut builder = Builder::new(2);
    if let Event::Process(process) = &mut builder.events[0] {
        process.virtual_gpus = false;
    }
    builder
}

fn timed() -> Builder {
    let mut builder = real();
    builder
        .events
        .push(Event::Recording(EventKind::Times, Ok(())));
    builder
}

fn time(builder: &mut Builder, work: Work, start: u64, nanos: u64, call: Option<CallId>) {
    builder.events.push(Event::Timing(Timing {
        gpu: GpuId(0),
        stream: StreamId(1),
        start: Nanos(start),
        end: Nanos(start + nanos),
        work,
        call,
    }));
}

fn kernel(builder: &mut Builder, symbol: &str) -> Work {
    let (symbol, launch) = (builder.name(symbol), None);
    Work::Kernel { symbol, launch }
}

fn run_kernel(builder: &mut Builder, symbol: &str, durations: impl IntoIterator<Item = u64>) {
    let work = kernel(builder, symbol);
    (durations.into_iter()).for_each(|nanos| time(builder, work, 0, nanos, None));
}

fn copy(builder: &mut Builder, [from, to]: [Agent; 2], bytes: u64, nanos: u64) {
    time(builder, Work::Copy { from, to, bytes }, 0, nanos, None);
}

fn call(builder: &mut Builder, name: &str, start: u64, end: u64) -> Option<CallId> {
    let (id, name) = (CallId(builder.events.len() as u64), builder.name(name));
    builder.events.push(Event::Call(Call {
        id,
        thread: ThreadId(1),
        name,
        start: Nanos(start),
        end: Nanos(end),
    }));
    Some(id)
}

fn range(builder: &mut Builder, name: &str, kind: RangeKind, start: u64, end: Option<u64>) {
    let (domain, name) = match name.split_once(':') {
        Some((domain, name)) => (Some(builder.name(domain)), builder.name(name)),
        None => (None, builder.name(name)),
    };
    builder.events.push(Event::Range(Range {
        id: RangeId(builder.events.len() as u64),
        kind,
        name,
        domain,
        thread: ThreadId(1),
        start: Nanos(start),
        end: end.map(Nanos),
    }));
}

fn statistics_with(builder: &Builder, filter: Filter) -> Statistics {
    Statistics::of(&View::new(&builder.build(), filter).unwrap())
}

fn statistics(builder: &Builder) -> Statistics {
    statistics_with(builder, Filter::default())
}
