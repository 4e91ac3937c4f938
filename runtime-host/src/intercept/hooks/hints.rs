//! Calls that steer managed memory: prefetches, advice, peer access, and asking how much is free.

use uvmprof_cuda_abi::Location;

use super::define::hooks;
use super::recording::{Call, after, around, queue_work, with_gap};
use crate::driver::{Context, Status, Stream};
use crate::recorder::collectors;
use crate::recorder::hints::{self, Batch};

fn prefetch<T: IntoIterator<Item = (u64, u64, Location)>>(
    stream: Stream,
    call: Call<'_>,
    ranges: impl FnOnce() -> T,
) -> Status {
    if !stream.executes() {
        return with_gap(
            call,
            "prefetches that are captured into a graph are not recorded",
        );
    }
    around(call, |session| {
        collectors::before_work(session, stream);
        hints::prefetch(session.sink, call, ranges)
    })
}

fn discard(call: Call<'_>) -> Status {
    with_gap(
        call,
        "discards are not recorded, so the model still moves discarded pages",
    )
}

hooks! { |call, stream, real|
    cuMemPrefetchAsync (address, bytes, device, handle) =>
        prefetch(stream(handle), call, || [(address, bytes, Location::of(device))]);
    cuMemPrefetchAsync_v2 (address, bytes, location, _, handle) =>
        prefetch(stream(handle), call, || [(address, bytes, location)]);
    cuMemPrefetchBatchAsync (addresses, sizes, count, places, firsts, place_count, _, handle) =>
        prefetch(stream(handle), call, || Batch::new(addresses, sizes, count, places, firsts, place_count).ranges());
    cuMemDiscardAndPrefetchBatchAsync (addresses, sizes, count, places, firsts, place_count, _, handle) =>
        prefetch(stream(handle), &|| discard(call), || Batch::new(addresses, sizes, count, places, firsts, place_count).ranges());
    cuMemDiscardBatchAsync (.., handle) => queue_work(stream(handle), || discard(call));

    cuMemAdvise (address, bytes, advice, device) =>
        around(call, |session| hints::advise(session.sink, address, bytes, advice, Location::of(device), call));
    cuMemAdvise_v2 (address, bytes, advice, location) =>
        around(call, |session| hints::advise(session.sink, address, bytes, advice, location, call));

    cuMemGetInfo_v2 (..) => after(call, |session| crate::recorder::free_memory::record(session.sink));

    cuCtxEnablePeerAccess (peer, _) => after(call, |session| hints::peer_access_changed(session, Context(peer), true));
    cuCtxDisablePeerAccess (peer) => after(call, |session| hints::peer_access_changed(session, Context(peer), false));
}
