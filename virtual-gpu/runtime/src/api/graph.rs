//! Capture and graphs, where the runtime's structures are the driver's.

use uvmprof_virtual_abi::*;

forwarded! {
    cudaStreamBeginCapture cudaStreamBeginCapture_ptsz = cuStreamBeginCapture_v2;
    cudaStreamBeginCaptureToGraph cudaStreamBeginCaptureToGraph_ptsz = cuStreamBeginCaptureToGraph;
    cudaStreamEndCapture cudaStreamEndCapture_ptsz = cuStreamEndCapture;
    cudaStreamIsCapturing cudaStreamIsCapturing_ptsz = cuStreamIsCapturing;
    abi12_cudaStreamGetCaptureInfo abi12_cudaStreamGetCaptureInfo_ptsz = cuStreamGetCaptureInfo;
    cudaStreamGetCaptureInfo_v2 cudaStreamGetCaptureInfo_v2_ptsz = cuStreamGetCaptureInfo_v2;
    cudaStreamGetCaptureInfo_v3 cudaStreamGetCaptureInfo_v3_ptsz
    abi13_cudaStreamGetCaptureInfo abi13_cudaStreamGetCaptureInfo_ptsz = cuStreamGetCaptureInfo_v3;
    abi12_cudaStreamUpdateCaptureDependencies abi12_cudaStreamUpdateCaptureDependencies_ptsz =
        cuStreamUpdateCaptureDependencies;
    cudaStreamUpdateCaptureDependencies_v2 cudaStreamUpdateCaptureDependencies_v2_ptsz
    abi13_cudaStreamUpdateCaptureDependencies abi13_cudaStreamUpdateCaptureDependencies_ptsz =
        cuStreamUpdateCaptureDependencies_v2;

    cudaGraphInstantiateWithParams cudaGraphInstantiateWithParams_ptsz =
        cuGraphInstantiateWithParams;
    cudaGraphUpload cudaGraphUpload_ptsz = cuGraphUpload;
    cudaGraphLaunch cudaGraphLaunch_ptsz = cuGraphLaunch;

    cudaThreadExchangeStreamCaptureMode = cuThreadExchangeStreamCaptureMode;

    cudaGraphCreate = cuGraphCreate;
    cudaGraphDestroy = cuGraphDestroy;
    cudaGraphClone = cuGraphClone;
    cudaGraphNodeFindInClone = cuGraphNodeFindInClone;
    cudaGraphGetId = cuGraphGetId;
    cudaGraphDebugDotPrint = cuGraphDebugDotPrint;
    cudaGraphGetNodes = cuGraphGetNodes;
    cudaGraphGetRootNodes = cuGraphGetRootNodes;

    abi12_cudaGraphGetEdges = cuGraphGetEdges;
    abi13_cudaGraphGetEdges cudaGraphGetEdges_v2 = cuGraphGetEdges_v2;
    abi12_cudaGraphAddDependencies = cuGraphAddDependencies;
    abi13_cudaGraphAddDependencies cudaGraphAddDependencies_v2 = cuGraphAddDependencies_v2;
    abi12_cudaGraphRemoveDependencies = cuGraphRemoveDependencies;
    abi13_cudaGraphRemoveDependencies cudaGraphRemoveDependencies_v2 = cuGraphRemoveDependencies_v2;
    abi12_cudaGraphNodeGetDependencies = cuGraphNodeGetDependencies;
    abi13_cudaGraphNodeGetDependencies cudaGraphNodeGetDependencies_v2 =
        cuGraphNodeGetDependencies_v2;
    abi12_cudaGraphNodeGetDependentNodes = cuGraphNodeGetDependentNodes;
    abi13_cudaGraphNodeGetDependentNodes cudaGraphNodeGetDependentNodes_v2 =
        cuGraphNodeGetDependentNodes_v2;

    cudaGraphAddEmptyNode = cuGraphAddEmptyNode;
    cudaGraphAddHostNode = cuGraphAddHostNode;
    cudaGraphAddChildGraphNode = cuGraphAddChildGraphNode;
    cudaGraphAddEventRecordNode = cuGraphAddEventRecordNode;
    cudaGraphAddEventWaitNode = cuGraphAddEventWaitNode;
    cudaGraphAddMemAllocNode = cuGraphAddMemAllocNode;
    cudaGraphAddMemFreeNode = cuGraphAddMemFreeNode;
    cudaGraphDestroyNode = cuGraphDestroyNode;

    cudaGraphNodeGetType = cuGraphNodeGetType;
    cudaGraphNodeGetContainingGraph = cuGraphNodeGetContainingGraph;
    cudaGraphNodeGetLocalId = cuGraphNodeGetLocalId;
    cudaGraphNodeGetToolsId = cuGraphNodeGetToolsId;
    cudaGraphKernelNodeGetAttribute = cuGraphKernelNodeGetAttribute;
    cudaGraphKernelNodeSetAttribute = cuGraphKernelNodeSetAttribute;
    cudaGraphKernelNodeCopyAttributes = cuGraphKernelNodeCopyAttributes;
    cudaGraphMemsetNodeGetParams = cuGraphMemsetNodeGetParams;
    cudaGraphMemsetNodeSetParams = cuGraphMemsetNodeSetParams;
    cudaGraphHostNodeGetParams = cuGraphHostNodeGetParams;
    cudaGraphHostNodeSetParams = cuGraphHostNodeSetParams;
    cudaGraphChildGraphNodeGetGraph = cuGraphChildGraphNodeGetGraph;
    cudaGraphEventRecordNodeGetEvent = cuGraphEventRecordNodeGetEvent;
    cudaGraphEventRecordNodeSetEvent = cuGraphEventRecordNodeSetEvent;
    cudaGraphEventWaitNodeGetEvent = cuGraphEventWaitNodeGetEvent;
    cudaGraphEventWaitNodeSetEvent = cuGraphEventWaitNodeSetEvent;
    cudaGraphMemAllocNodeGetParams = cuGraphMemAllocNodeGetParams;
    cudaGraphMemFreeNodeGetParams = cuGraphMemFreeNodeGetParams;

    abi12_cudaGraphInstantiate cudaGraphInstantiateWithFlags = cuGraphInstantiateWithFlags;
    cudaGraphExecDestroy = cuGraphExecDestroy;
    cudaGraphExecGetFlags = cuGraphExecGetFlags;
    cudaGraphExecGetId = cuGraphExecGetId;
    abi12_cudaGraphExecUpdate = cuGraphExecUpdate_v2;
    cudaGraphExecHostNodeSetParams = cuGraphExecHostNodeSetParams;
    cudaGraphExecChildGraphNodeSetParams = cuGraphExecChildGraphNodeSetParams;
    cudaGraphExecEventRecordNodeSetEvent = cuGraphExecEventRecordNodeSetEvent;
    cudaGraphExecEventWaitNodeSetEvent = cuGraphExecEventWaitNodeSetEvent;
    cudaGraphNodeGetEnabled = cuGraphNodeGetEnabled;
    cudaGraphNodeSetEnabled = cuGraphNodeSetEnabled;

    cudaUserObjectCreate = cuUserObjectCreate;
    cudaUserObjectRetain = cuUserObjectRetain;
    cudaUserObjectRelease = cuUserObjectRelease;
    cudaGraphRetainUserObject = cuGraphRetainUserObject;
    cudaGraphReleaseUserObject = cuGraphReleaseUserObject;

    cudaDeviceGetGraphMemAttribute = cuDeviceGetGraphMemAttribute;
    cudaDeviceSetGraphMemAttribute = cuDeviceSetGraphMemAttribute;
    cudaDeviceGraphMemTrim = cuDeviceGraphMemTrim;
}
