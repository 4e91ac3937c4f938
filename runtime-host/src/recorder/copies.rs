//! Copies and memsets. Their arguments say what they touch, so they need no probe.

use uvmprof_trace::{self as trace, Agent, Event, GpuId, Nanos, PageSet, PageSize, Work};

use super::collectors;
use super::session::Session;
use crate::driver::{self, Region, SUCCESS, Status, Stream, Transfer, TransferKind};
use crate::os::clock;
use crate::sink::calls;

const PAGE: PageSize = PageSize::KiB4;

/// The stream must not be capturing.
pub fn copy<T: IntoIterator<Item = Transfer>>(
    session: &Session,
    stream: Stream,
    call: impl FnOnce() -> Status,
    made: impl FnOnce() -> T,
) -> Status {
    collectors::before_work(session, stream);
    let start = clock::now();
    let status = call();
    if status == SUCCESS {
        record(session, stream, start, made());
    }
    status
}

pub fn record(
    session: &Session,
    stream: Stream,
    start: Nanos,
    transfers: impl IntoIterator<Item = Transfer>,
) {
    let end = clock::now();
    for Transfer { to, from, kind } in transfers {
        if let TransferKind::Unknown(what) = kind {
            session.sink.gap(format_args!("{what} is not recorded"));
        }
        let bytes = to.or(from).map_or(0, |side| side.extent.iter().product());
        if bytes == 0 {
            continue;
        }
        let known = (stream.context()).and_then(|context| session.contexts.get(context));
        let (gpu, stream) = match known.and_then(|known| Ok((known.gpu, stream.id()?))) {
            Ok(found) => found,
            Err(error) => {
                return session
                    .sink
                    .gap(format_args!("a copy is not recorded: {error}"));
            }
        };
        let [(to, written), (from, read)] = [to, from].map(|side| locate(session, gpu, side));
        let [reads, writes] = [read, written].map(|side| side.map(pages_of).unwrap_or_default());
        if let [read, written] = [read, written].map(|side| Some(side?.address))
            && read.or(written).is_some()
        {
            session.sink.record(Event::Operands(start, read, written));
        }
        session.sink.record(Event::Transfer(trace::Transfer {
            gpu,
            stream,
            start,
            end,
            reads,
            writes,
            call: calls::current(),
            work: match kind {
                TransferKind::Copy => Some(Work::Copy { from, to, bytes }),
                TransferKind::Memset => Some(Work::Memset { bytes }),
                _ => None,
            },
        }));
    }
}

/// Where one side of a copy is, and its bytes if they have pages. Arrays and managed memory count
/// as on `gpu`.
fn locate(session: &Session, gpu: GpuId, side: Option<Region>) -> (Agent, Option<Region>) {
    let Some(side) = side else {
        return (Agent::Gpu(gpu), None);
    };
    let Some(seen) = as_kernels_see_it(session, side) else {
        return (Agent::Cpu, None);
    };
    let place = match side.address {
        address if driver::is_managed(address) => Agent::Gpu(gpu),
        address if driver::is_on_host(address) => Agent::Cpu,
        address => Agent::Gpu(driver::gpu_holding(address).unwrap_or(gpu)),
    };
    (place, Some(seen))
}

/// Gives `None` for pageable memory.
fn as_kernels_see_it(session: &Session, region: Region) -> Option<Region> {
    let unlisted = || driver::buffer_id(region.address).map(|_| region.address);
    let address = (session.allocations.device_address_of(region.address)).or_else(unlisted)?;
    Some(Region { address, ..region })
}

fn pages_of(region: Region) -> PageSet {
    let ([mut width, mut rows, layers], [row_pitch, layer_pitch]) = (region.extent, region.pitches);
    let mut pages = PageSet::default();
    if region.extent.contains(&0) {
        return pages;
    }
    // No page fits in a gap this narrow.
    if row_pitch.saturating_sub(width) < PAGE.bytes() {
        (width, rows) = (width + (rows - 1) * row_pitch, 1);
    }
    for layer in 0..layers {
        for row in 0..rows {
            let first = region.address + layer * layer_pitch + row * row_pitch;
            pages.insert_run(PAGE.pages_of(first, width));
        }
    }
    pages.compact();
    pages
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn a_region_has_the_pages_of_its_bytes(
            address in 0u64..9000,
            extent in (0u64..5000, 0u64..4, 0u64..3),
            gaps in (prop_oneof![0u64..12_000, 4090u64..4100], 0u64..3),
        ) {
            let (width, rows, layers) = extent;
            let pitches = [width + gaps.0, (width + gaps.0) * (rows + gaps.1)];
            let starts = (0..layers).flat_map(|z| (0..rows).map(move |y| address + z * pitches[1] + y * pitches[0]));
            let expected: PageSet = starts.flat_map(|start| start..start + width).map(|byte| PAGE.page_at(byte)).collect();
            let pages = pages_of(Region { address, extent: extent.into(), pitches });
            prop_assert!(pages.runs().eq(expected.runs()));
        }
    }
}
