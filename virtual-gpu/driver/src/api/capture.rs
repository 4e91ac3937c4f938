//! Stream capture.

use std::ptr::null;

use uvmprof_virtual_abi::*;

use super::graph::dependencies;
use crate::graph::Graph;
use crate::work::capture::{self, Mode};
use crate::work::stream::Stream;

/// `CU_STREAM_SET_CAPTURE_DEPENDENCIES`.
const REPLACE: u32 = 1;

entry_points! {
    cuStreamBeginCapture 10000, cuStreamBeginCapture_ptsz 10000 (stream: Handle) =>
        capture::begin(&Stream::get(DEFAULT, stream)?, Mode::Global, None);
    cuStreamBeginCapture_v2 10010, cuStreamBeginCapture_v2_ptsz 10010 (stream: Handle, mode: u32) =>
        capture::begin(&Stream::get(DEFAULT, stream)?, Mode::from_number(mode)?, None);
    cuStreamBeginCaptureToGraph 12030, cuStreamBeginCaptureToGraph_ptsz 12030 (
        stream: Handle, graph: Handle, after: *const Handle, data: *const EdgeData, count: usize,
        mode: u32,
    ) => {
        // SAFETY: the caller passed that many.
        let target = (Graph::get(graph)?, unsafe { dependencies(after, data, count) }?);
        capture::begin(&Stream::get(DEFAULT, stream)?, Mode::from_number(mode)?, Some(target))
    };
    cuStreamEndCapture 10000, cuStreamEndCapture_ptsz 10000
        (stream: Handle, graph: Out<Handle>) => {
        let captured = capture::end(&Stream::get(DEFAULT, stream)?);
        graph.offer(captured.unwrap_or_default());
        captured.map(drop)
    };
    cuThreadExchangeStreamCaptureMode 10010 (mode: Option<&mut u32>) => {
        let mode = given(mode)?;
        *mode = capture::exchange_thread_mode(Mode::from_number(*mode)?) as u32;
        Ok(())
    };

    cuStreamIsCapturing 10000, cuStreamIsCapturing_ptsz 10000 (stream: Handle, status: Out<u32>) =>
        status.put(capture::status(&Stream::get(DEFAULT, stream)?)?.0 as u32);
    cuStreamGetCaptureInfo 10010, cuStreamGetCaptureInfo_ptsz 10010
        (stream: Handle, status: Out<u32>, id: Out<u64>) => {
        let lists = (Out::null(), Out::null(), Out::null());
        describe(&Stream::get(DEFAULT, stream)?, status, id, Out::null(), lists)
    };
    cuStreamGetCaptureInfo_v2 11030, cuStreamGetCaptureInfo_v2_ptsz 11030 (
        stream: Handle, status: Out<u32>, id: Out<u64>, graph: Out<Handle>,
        nodes: Out<*const Handle>, count: Out<usize>,
    ) => describe(&Stream::get(DEFAULT, stream)?, status, id, graph, (nodes, Out::null(), count));
    cuStreamGetCaptureInfo_v3 12030, cuStreamGetCaptureInfo_v3_ptsz 12030 (
        stream: Handle, status: Out<u32>, id: Out<u64>, graph: Out<Handle>,
        nodes: Out<*const Handle>, data: Out<*const EdgeData>, count: Out<usize>,
    ) => describe(&Stream::get(DEFAULT, stream)?, status, id, graph, (nodes, data, count));

    cuStreamUpdateCaptureDependencies 11030, cuStreamUpdateCaptureDependencies_ptsz 11030
        (stream: Handle, after: *const Handle, count: usize, flags: u32) =>
        // SAFETY: the caller passed that many.
        unsafe { redirect(&Stream::get(DEFAULT, stream)?, after, null(), count, flags) };
    cuStreamUpdateCaptureDependencies_v2 12030, cuStreamUpdateCaptureDependencies_v2_ptsz 12030
        (stream: Handle, after: *const Handle, data: *const EdgeData, count: usize, flags: u32) =>
        // SAFETY: the caller passed that many.
        unsafe { redirect(&Stream::get(DEFAULT, stream)?, after, data, count, flags) };
}

fn describe(
    stream: &Stream,
    status: Out<u32>,
    id: Out<u64>,
    graph: Out<Handle>,
    (nodes, data, count): (Out<*const Handle>, Out<*const EdgeData>, Out<usize>),
) -> Result {
    let (found, details) = capture::status(stream)?;
    status.put(found as u32)?;
    if let Some(details) = details {
        let loses_data = details.has_edge_data && data.is_null() && !nodes.is_null();
        ensure(!loses_data, Error::LossyQuery)?;
        id.offer(details.id);
        graph.offer(details.graph);
        nodes.offer(details.nodes);
        data.offer(details.data);
        count.offer(details.count);
    }
    Ok(())
}

/// # Safety
///
/// As for [`dependencies`].
unsafe fn redirect(
    stream: &Stream,
    after: *const Handle,
    data: *const EdgeData,
    count: usize,
    flags: u32,
) -> Result {
    ensure(flags <= REPLACE, Error::InvalidValue)?;
    // SAFETY: the caller's promise is the same.
    let after = unsafe { dependencies(after, data, count) }?;
    capture::update_dependencies(stream, &after, flags == REPLACE)
}
