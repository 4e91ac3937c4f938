//! Streams, events and graphs, whose handles are the driver's own.

use uvmprof_virtual_abi::*;

use crate::driver::*;

entry_points! {
    with_context {
        cudaStreamCreate (stream: Out<Handle>) => cuStreamCreate(stream, 0);
        cudaStreamCreateWithFlags (stream: Out<Handle>, flags: u32) =>
            cuStreamCreate(stream, flags);
        cudaStreamCreateWithPriority (stream: Out<Handle>, flags: u32, priority: i32) =>
            cuStreamCreateWithPriority(stream, flags, priority);
        cudaStreamDestroy (stream: Handle) => cuStreamDestroy(stream);
        cudaStreamSynchronize, cudaStreamSynchronize_ptsz (stream: Handle) =>
            cuStreamSynchronize(DEFAULT, stream);
        cudaStreamQuery, cudaStreamQuery_ptsz (stream: Handle) => cuStreamQuery(DEFAULT, stream);
        cudaStreamGetDevice, cudaStreamGetDevice_ptsz (stream: Handle, device: Out<i32>) =>
            cuStreamGetDevice(DEFAULT, stream, device);
        cudaStreamGetId, cudaStreamGetId_ptsz (stream: Handle, id: Out<u64>) =>
            cuStreamGetId(DEFAULT, stream, id);
        cudaStreamGetFlags, cudaStreamGetFlags_ptsz (stream: Handle, flags: Out<u32>) =>
            cuStreamGetFlags(DEFAULT, stream, flags);
        cudaStreamGetPriority, cudaStreamGetPriority_ptsz (stream: Handle, priority: Out<i32>) =>
            cuStreamGetPriority(DEFAULT, stream, priority);
        cudaStreamWaitEvent, cudaStreamWaitEvent_ptsz (stream: Handle, event: Handle, flags: u32) =>
            cuStreamWaitEvent(DEFAULT, stream, event, flags);
        cudaStreamAddCallback, cudaStreamAddCallback_ptsz
            (stream: Handle, callback: StreamCallback, data: usize, flags: u32) =>
            cuStreamAddCallback(DEFAULT, stream, callback, data, flags);
        cudaLaunchHostFunc, cudaLaunchHostFunc_ptsz
            (stream: Handle, function: HostFunction, data: usize) =>
            cuLaunchHostFunc(DEFAULT, stream, function, data);

        cudaEventCreate (event: Out<Handle>) => cuEventCreate(event, 0);
        cudaEventCreateWithFlags (event: Out<Handle>, flags: u32) => cuEventCreate(event, flags);
        cudaEventDestroy (event: Handle) => cuEventDestroy(event);
        cudaEventRecord, cudaEventRecord_ptsz (event: Handle, stream: Handle) =>
            cuEventRecord(DEFAULT, event, stream);
        cudaEventRecordWithFlags, cudaEventRecordWithFlags_ptsz
            (event: Handle, stream: Handle, flags: u32) =>
            cuEventRecordWithFlags(DEFAULT, event, stream, flags);
        cudaEventSynchronize (event: Handle) => cuEventSynchronize(event);
        cudaEventQuery (event: Handle) => cuEventQuery(event);
        cudaEventElapsedTime (milliseconds: Out<f32>, start: Handle, end: Handle) =>
            cuEventElapsedTime(milliseconds, start, end);

        cudaStreamBeginCapture, cudaStreamBeginCapture_ptsz (stream: Handle, mode: u32) =>
            cuStreamBeginCapture(DEFAULT, stream, mode);
        cudaStreamEndCapture, cudaStreamEndCapture_ptsz (stream: Handle, graph: Out<Handle>) =>
            cuStreamEndCapture(DEFAULT, stream, graph);
        cudaStreamIsCapturing, cudaStreamIsCapturing_ptsz (stream: Handle, status: Out<u32>) =>
            cuStreamIsCapturing(DEFAULT, stream, status);
        cudaThreadExchangeStreamCaptureMode (mode: Option<&mut u32>) =>
            cuThreadExchangeStreamCaptureMode(mode);
        cudaGraphDestroy (graph: Handle) => cuGraphDestroy(graph);
        cudaGraphGetNodes (graph: Handle, nodes: *mut Handle, count: Option<&mut usize>) =>
            cuGraphGetNodes(graph, nodes, count);
        cudaGraphNodeGetType (node: Handle, kind: Out<u32>) => cuGraphNodeGetType(node, kind);
        cudaGraphInstantiate, cudaGraphInstantiateWithFlags
            (executable: Out<Handle>, graph: Handle, flags: u64) =>
            cuGraphInstantiateWithFlags(executable, graph, flags);
        cudaGraphExecDestroy (executable: Handle) => cuGraphExecDestroy(executable);
        cudaGraphLaunch, cudaGraphLaunch_ptsz (executable: Handle, stream: Handle) =>
            cuGraphLaunch(DEFAULT, executable, stream);
    }
}
