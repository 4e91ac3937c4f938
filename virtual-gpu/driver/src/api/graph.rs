//! Stream capture and graphs.

use uvmprof_virtual_abi::*;

use crate::work::Work;
use crate::work::capture::{self, Mode};
use crate::work::graph::{self, Executable, Graph};
use crate::work::stream::Stream;

entry_points! {
    cuStreamBeginCapture 10000, cuStreamBeginCapture_ptsz 10000 (stream: Handle) =>
        capture::begin(&Stream::get(DEFAULT, stream)?, Mode::Global);
    cuStreamBeginCapture_v2 10010, cuStreamBeginCapture_v2_ptsz 10010 (stream: Handle, mode: u32) =>
        capture::begin(&Stream::get(DEFAULT, stream)?, Mode::from_number(mode)?);
    cuStreamEndCapture 10000, cuStreamEndCapture_ptsz 10000
        (stream: Handle, graph: Out<Handle>) => {
        let captured = capture::end(&Stream::get(DEFAULT, stream)?).map(Graph::create);
        graph.put(captured.unwrap_or_default())?;
        captured.map(drop)
    };
    cuStreamIsCapturing 10000, cuStreamIsCapturing_ptsz 10000 (stream: Handle, status: Out<u32>) =>
        status.put(capture::status(&Stream::get(DEFAULT, stream)?)? as u32);
    cuThreadExchangeStreamCaptureMode 10010 (mode: Option<&mut u32>) => {
        let mode = mode.ok_or(Error::InvalidValue)?;
        *mode = capture::exchange_thread_mode(Mode::from_number(*mode)?) as u32;
        Ok(())
    };

    cuGraphDestroy 10000 (graph: Handle) => Graph::destroy(graph);
    cuGraphGetNodes 10000 (graph: Handle, nodes: *mut Handle, count: Option<&mut usize>) => {
        let (graph, count) = (Graph::get(graph)?, count.ok_or(Error::InvalidValue)?);
        let room = if nodes.is_null() { 0 } else { *count };
        for at in 0..room {
            // SAFETY: the caller has room for `count` nodes.
            unsafe { nodes.add(at).write(graph.nodes.get(at).copied().unwrap_or_default()) };
        }
        *count = if nodes.is_null() { graph.nodes.len() } else { graph.nodes.len().min(room) };
        Ok(())
    };
    cuGraphNodeGetType 10000 (node: Handle, kind: Out<u32>) =>
        kind.put(graph::node_type(&*graph::node(node)?));
    cuGraphKernelNodeGetParams_v2 12000 (node: Handle, parameters: Out<KernelNodeParams>) =>
        match &*graph::node(node)? {
            Work::Kernel(grid) => parameters.put(grid.node_parameters()),
            _ => Err(Error::InvalidValue),
        };

    cuGraphInstantiateWithFlags 11040 (executable: Out<Handle>, graph: Handle, flags: u64) =>
        executable.put_with(|| Executable::instantiate(&*Graph::get(graph)?, flags));
    cuGraphExecDestroy 10000 (executable: Handle) => Executable::destroy(executable);
    cuGraphLaunch 10000, cuGraphLaunch_ptsz 10000 (executable: Handle, stream: Handle) =>
        Executable::launch(executable, &Stream::get(DEFAULT, stream)?);
}
