//! Streams and events, whose handles are the driver's own.

use uvmprof_virtual_abi::*;

use crate::driver;

entry_points! {
    with_context {
        cudaStreamCreate (stream: Out<Handle>) => driver::cuStreamCreate(stream, 0);
        cudaEventCreate (event: Out<Handle>) => driver::cuEventCreate(event, 0);
    }
}

forwarded! {
    cudaStreamCreateWithFlags = cuStreamCreate;
    cudaStreamCreateWithPriority = cuStreamCreateWithPriority;
    cudaStreamDestroy = cuStreamDestroy_v2;
    cudaEventCreateWithFlags = cuEventCreate;
    cudaEventDestroy = cuEventDestroy_v2;
    cudaEventSynchronize = cuEventSynchronize;
    cudaEventQuery = cuEventQuery;
    cudaIpcGetEventHandle = cuIpcGetEventHandle;
    cudaIpcOpenEventHandle = cuIpcOpenEventHandle;
    cudaEventElapsedTime cudaEventElapsedTime_v2 = cuEventElapsedTime;

    cudaStreamSynchronize cudaStreamSynchronize_ptsz = cuStreamSynchronize;
    cudaStreamQuery cudaStreamQuery_ptsz = cuStreamQuery;
    cudaStreamGetDevice cudaStreamGetDevice_ptsz = cuStreamGetDevice;
    cudaStreamGetId cudaStreamGetId_ptsz = cuStreamGetId;
    cudaStreamGetFlags cudaStreamGetFlags_ptsz = cuStreamGetFlags;
    cudaStreamGetPriority cudaStreamGetPriority_ptsz = cuStreamGetPriority;
    cudaStreamGetAttribute cudaStreamGetAttribute_ptsz = cuStreamGetAttribute;
    cudaStreamSetAttribute cudaStreamSetAttribute_ptsz = cuStreamSetAttribute;
    cudaStreamCopyAttributes cudaStreamCopyAttributes_ptsz = cuStreamCopyAttributes;
    cudaStreamWaitEvent cudaStreamWaitEvent_ptsz = cuStreamWaitEvent;
    cudaStreamAddCallback cudaStreamAddCallback_ptsz = cuStreamAddCallback;
    // The last argument of the second form only chooses between spinning and blocking.
    cudaLaunchHostFunc cudaLaunchHostFunc_ptsz cudaLaunchHostFunc_v2 cudaLaunchHostFunc_v2_ptsz =
        cuLaunchHostFunc;
    cudaEventRecord cudaEventRecord_ptsz = cuEventRecord;
    cudaEventRecordWithFlags cudaEventRecordWithFlags_ptsz = cuEventRecordWithFlags;
}
