//! Stream capture.

use std::ptr::null;

use uvmprof_virtual_abi::*;

use super::graph::dependencies;
use crate::graph::Graph;
use crate::streams::capture::{self, Mode};
use crate::streams::stream::Stream;
use crate::submit::capturing;

/// `CU_STREAM_SET_CAPTURE_DEPENDENCIES`.
const REPLACE: u32 = 1;

entry_points! {
    cuStreamBeginCapture(stream) =>
        capturing::begin(&Stream::get(DEFAULT, stream)?, Mode::Global, None);
    cuStreamBeginCapture_v2(stream, mode) =>
        capturing::begin(&Stream::get(DEFAULT, stream)?, Mode::from_number(mode)?, None);
    cuStreamBeginCaptureToGraph(stream, graph, after, data, count, mode) => {
        // SAFETY: the caller passed that many.
        let target = (Graph::get(graph)?, unsafe { dependencies(after, data, count) }?);
        capturing::begin(&Stream::get(DEFAULT, stream)?, Mode::from_number(mode)?, Some(target))
    };
    cuStreamEndCapture(stream, graph) => {
        let captured = capture::end(&Stream::get(DEFAULT, stream)?);
        graph.offer(captured.unwrap_or_default());
        captured.map(drop)
    };
    cuThreadExchangeStreamCaptureMode(mode) => {
        let mode = given(mode)?;
        *mode = capture::exchange_thread_mode(Mode::from_number(*mode)?) as u32;
        Ok(())
    };

    cuStreamIsCapturing(stream, status) =>
        status.put(capture::status(&Stream::get(DEFAULT, stream)?)?.0 as u32);
    cuStreamGetCaptureInfo(stream, status, id) => {
        let lists = (Out::null(), Out::null(), Out::null());
        describe(&Stream::get(DEFAULT, stream)?, status, id, Out::null(), lists)
    };
    cuStreamGetCaptureInfo_v2(
        stream, status, id, graph, nodes, count
    ) => describe(&Stream::get(DEFAULT, stream)?, status, id, graph, (nodes, Out::null(), count));
    cuStreamGetCaptureInfo_v3(
        stream, status, id, graph, nodes, data, count
    ) => describe(&Stream::get(DEFAULT, stream)?, status, id, graph, (nodes, data, count));

    cuStreamUpdateCaptureDependencies(stream, after, count, flags) =>
        // SAFETY: the caller passed that many.
        unsafe { redirect(&Stream::get(DEFAULT, stream)?, after, null(), count, flags) };
    cuStreamUpdateCaptureDependencies_v2(stream, after, data, count, flags) =>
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
