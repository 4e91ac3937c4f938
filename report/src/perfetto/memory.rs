//! Migrations by cause, and counters of memory.

use std::collections::BTreeMap;
use std::io;

use uvmprof_analysis::memory::{History, Repeated, Residence, Row, Source};
use uvmprof_analysis::{Kind, Via, View};
use uvmprof_trace::{Agent, Cause, Nanos, PageSize};

use super::protocol::{DebugAnnotation, TrackEvent, UNIT_BYTES, UNIT_COUNT};
use super::writer::{Overlap, Slice, Writer};
use crate::caveats::{FAULTS, MIGRATIONS, incomplete};
use crate::tables::hex;

/// The changes of each of a family of counters.
struct Counters<K>(BTreeMap<K, BTreeMap<Nanos, i128>>);

impl<K: Ord> Counters<K> {
    fn new() -> Self {
        Self(BTreeMap::new())
    }

    fn add(&mut self, key: K, amount: u64, from: Nanos, until: Option<Nanos>) {
        let changes = self.0.entry(key).or_default();
        *changes.entry(from).or_default() += i128::from(amount);
        if let Some(until) = until {
            *changes.entry(until.max(from)).or_default() -= i128::from(amount);
        }
    }

    fn write(
        self,
        writer: &mut Writer<'_>,
        unit: i32,
        name: impl Fn(K) -> String,
    ) -> io::Result<()> {
        (self.0.into_iter()).try_for_each(|(key, changes)| writer.counter(name(key), unit, changes))
    }
}

/// Migrations that agree in all but their addresses. The model makes millions at one instant.
struct Batch {
    migrations: u64,
    bytes: u64,
    lowest: u64,
}

type Batches = BTreeMap<(Nanos, Nanos, Agent, Agent), Batch>;

pub fn write(view: &View<'_>, writer: &mut Writer<'_>) -> io::Result<()> {
    write_history(view, writer)?;
    let (mut touched, size) = (Counters::new(), view.filter.page_size);
    for (epoch, kind, run) in view.runs(&[Via::Kernel]) {
        let verb = if kind == Kind::Read {
            "read"
        } else {
            "written"
        };
        touched.add(
            (epoch.agent, verb),
            run.page_count(),
            epoch.start,
            Some(epoch.end),
        );
    }
    touched.write(writer, UNIT_COUNT, |(gpu, verb)| {
        format!("{gpu}: pages of {size} {verb}")
    })?;

    let mut allocated = Counters::new();
    for it in &view.allocations {
        let freed = view.trace.frees.get(&it.id).copied();
        allocated.add(it.memory.name(), it.bytes, it.start, freed);
    }
    allocated.write(writer, UNIT_BYTES, |memory| {
        format!("{memory} memory allocated")
    })
}

fn write_history(view: &View<'_>, writer: &mut Writer<'_>) -> io::Result<()> {
    let (moves, faults) = (view.histories().next(), view.fault_history());
    let label = |history: &Option<History<'_>>, name: fn(Source) -> &'static str, kinds| {
        let label =
            |it: &History<'_>| name(it.source).to_owned() + incomplete(view, it.source, kinds);
        history.as_ref().map(label).unwrap_or_default()
    };
    let source = label(&moves, Source::name, MIGRATIONS);
    let of_faults = label(&faults, Source::name, FAULTS);
    let of_holders = label(&moves, Source::name_for_holders, MIGRATIONS);
    let mut causes: BTreeMap<Cause, Batches> = BTreeMap::new();
    let (mut arrived, mut faults, mut held) = (Counters::new(), Counters::new(), Counters::new());
    view.each_row(|_, row| match row {
        Row::Migration(Repeated { first, times }) => {
            let batches = causes.entry(first.cause).or_default();
            let batch = batches.entry((first.start, first.end, first.from, first.to));
            let batch = batch.or_insert(Batch {
                migrations: 0,
                bytes: 0,
                lowest: first.address,
            });
            let bytes = first.bytes.saturating_mul(times);
            batch.migrations += times;
            batch.bytes = batch.bytes.saturating_add(bytes);
            batch.lowest = batch.lowest.min(first.address);
            arrived.add(first.to, bytes, first.end, None);
        }
        Row::Fault(Repeated { first, times }) => {
            faults.add(
                first.agent,
                first.count.saturating_mul(times),
                first.start,
                None,
            );
        }
        Row::Move(_) | Row::Batches(_) => {}
    });
    let mut hold = |it: Residence| {
        let pages = it.pages.end().0 - it.pages.start().0 + 1;
        held.add(
            it.agent,
            pages.saturating_mul(PageSize::KiB4.bytes()),
            it.start,
            Some(it.end),
        );
    };
    moves.iter().for_each(|it| it.each_residence(&mut hold));

    for (cause, batches) in causes {
        let slices = batches
            .into_iter()
            .map(|((start, end, from, to), batch)| Slice {
                start,
                end,
                item: (from, to, batch),
            });
        let name = format!("migrations: {} ({source})", cause.name());
        writer.slices(
            &name,
            slices.collect(),
            Overlap::Apart,
            |(from, to, batch)| TrackEvent {
                name: format!("{from} → {to}"),
                debug_annotations: vec![
                    DebugAnnotation::number("bytes", batch.bytes),
                    DebugAnnotation::number("migrations", batch.migrations),
                    DebugAnnotation::text("address", hex(batch.lowest)),
                ],
                ..TrackEvent::default()
            },
        )?;
    }
    arrived.write(writer, UNIT_BYTES, |to| {
        format!("{to}: migrated in ({source})")
    })?;
    faults.write(writer, UNIT_COUNT, |agent| {
        format!("{agent}: faults ({of_faults})")
    })?;
    held.write(writer, UNIT_BYTES, |agent| {
        format!("{agent}: held ({of_holders})")
    })
}
