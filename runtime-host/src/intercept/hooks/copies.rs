//! Copies, memsets, and other work whose arguments say what it touches.

use uvmprof_cuda_abi::Handle;

use super::define::hooks;
use crate::driver::{Status, Stream, Transfer};
use crate::intercept::process;
use crate::recorder::{collectors, copies};

/// A call with no stream uses its default one.
const NULL: Handle = Handle::NULL;

fn copy<T: IntoIterator<Item = Transfer>>(
    stream: Stream,
    call: impl FnOnce() -> Status,
    made: impl FnOnce() -> T,
) -> Status {
    // A captured copy is recorded when its graph runs.
    match stream.executes().then(process::session_or_start).flatten() {
        Some(session) => copies::copy(session, stream, call, made),
        None => call(),
    }
}

fn fill<Element>(to: u64, _: Element, width: u64, rows: u64, pitch: u64) -> Transfer {
    Transfer::fill(to, width * size_of::<Element>() as u64, rows, pitch)
}

hooks! { |call, stream, real|
    cuMemcpy | cuMemcpyHtoD_v2 | cuMemcpyDtoH_v2 | cuMemcpyDtoD_v2 (to, from, bytes) =>
        copy(stream(NULL), call, || [Transfer::linear(Some(to), Some(from), bytes)]);
    cuMemcpyAsync | cuMemcpyHtoDAsync_v2 | cuMemcpyDtoHAsync_v2 | cuMemcpyDtoDAsync_v2 (to, from, bytes, handle) =>
        copy(stream(handle), call, || [Transfer::linear(Some(to), Some(from), bytes)]);

    cuMemcpyPeer (to, _, from, _, bytes) =>
        copy(stream(NULL), call, || [Transfer::linear(Some(to), Some(from), bytes)]);
    cuMemcpyPeerAsync (to, _, from, _, bytes, handle) =>
        copy(stream(handle), call, || [Transfer::linear(Some(to), Some(from), bytes)]);

    cuMemcpyWithAttributesAsync (to, from, bytes, _, handle) =>
        copy(stream(handle), call, || [Transfer::linear(Some(to), Some(from), bytes)]);

    cuMemcpyHtoA_v2 | cuMemcpyDtoA_v2 (_, _, from, bytes) =>
        copy(stream(NULL), call, || [Transfer::linear(None, Some(from), bytes)]);
    cuMemcpyHtoAAsync_v2 (_, _, from, bytes, handle) =>
        copy(stream(handle), call, || [Transfer::linear(None, Some(from), bytes)]);

    cuMemcpyAtoH_v2 | cuMemcpyAtoD_v2 (to, _, _, bytes) =>
        copy(stream(NULL), call, || [Transfer::linear(Some(to), None, bytes)]);
    cuMemcpyAtoHAsync_v2 (to, _, _, bytes, handle) =>
        copy(stream(handle), call, || [Transfer::linear(Some(to), None, bytes)]);

    cuMemcpy2D_v2 | cuMemcpy2DUnaligned_v2 (one) =>
        copy(stream(NULL), call, || [Transfer::of_3d(&(&*one).into())]);
    cuMemcpy2DAsync_v2 (one, handle) =>
        copy(stream(handle), call, || [Transfer::of_3d(&(&*one).into())]);

    cuMemcpy3D_v2 | cuMemcpy3DPeer (one) =>
        copy(stream(NULL), call, || [Transfer::of_3d(&*one)]);
    cuMemcpy3DAsync_v2 | cuMemcpy3DPeerAsync (one, handle) =>
        copy(stream(handle), call, || [Transfer::of_3d(&*one)]);

    cuMemsetD8_v2 | cuMemsetD16_v2 | cuMemsetD32_v2 (to, value, count) =>
        copy(stream(NULL), call, || [fill(to, value, count, 1, 0)]);
    cuMemsetD8Async | cuMemsetD16Async | cuMemsetD32Async (to, value, count, handle) =>
        copy(stream(handle), call, || [fill(to, value, count, 1, 0)]);

    cuMemsetD2D8_v2 | cuMemsetD2D16_v2 | cuMemsetD2D32_v2 (to, pitch, value, width, rows) =>
        copy(stream(NULL), call, || [fill(to, value, width, rows, pitch)]);
    cuMemsetD2D8Async | cuMemsetD2D16Async | cuMemsetD2D32Async (to, pitch, value, width, rows, handle) =>
        copy(stream(handle), call, || [fill(to, value, width, rows, pitch)]);

    cuMemcpyBatchAsync | cuMemcpyBatchAsync_v2 (to, from, sizes, count, .., handle) =>
        copy(stream(handle), call, || Transfer::of_batch(to, from, sizes, count));
    cuMemcpy3DBatchAsync | cuMemcpy3DBatchAsync_v2 (count, list, .., handle) =>
        copy(stream(handle), call, || Transfer::of_3d_batch(list, count));
    cuMemcpy3DWithAttributesAsync (one, _, handle) => copy(stream(handle), call, || Transfer::of_3d_batch(one, 1));
    cuFabricCpyBatchAsync (.., handle) =>
        copy(stream(handle), call, || [Transfer::unknown("a copy between fabric endpoints")]);
    cuMemBatchDecompressAsync (list, count, .., handle) =>
        copy(stream(handle), call, || Transfer::of_decompressions(list, count));

    cuStreamWaitValue32 | cuStreamWaitValue32_v2 | cuStreamWaitValue64 | cuStreamWaitValue64_v2 (handle, address, ..) => {
        collectors::note_outside_wait();
        copy(stream(handle), call, || [Transfer::other(None, Some((address, 4)))])
    };
    cuStreamWriteValue32 | cuStreamWriteValue32_v2 | cuStreamWriteValue64 | cuStreamWriteValue64_v2 (handle, address, ..) =>
        copy(stream(handle), call, || [Transfer::other(Some((address, 4)), None)]);
    cuStreamBatchMemOp | cuStreamBatchMemOp_v2 (handle, count, list, _) => {
        collectors::note_outside_wait();
        copy(stream(handle), call, || Transfer::of_words(list, count as usize))
    };
}
