//! Calls that make, change or launch an executable graph.

use cudarc::driver::sys::{
    CUDA_KERNEL_NODE_PARAMS, CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS, CUfunction, CUgraph,
    CUgraphExec, CUgraphNode, CUgraphNodeParams,
};

use super::*;
use crate::driver::{Task, Transfer, conditional_bodies};
use crate::graphs;

hooks! {
    "cuGraphAddNode" [cuGraphAddNode 12020 LEGACY]
    (node: *mut CUgraphNode, graph: CUgraph, after: Opaque, count: usize, any: *const CUgraphNodeParams)
    { |call| graphs::add_node(call, || ((*node).into(), conditional_bodies(any))) }

    "cuGraphAddNode" [cuGraphAddNode_v2 12030 LEGACY]
    (node: *mut CUgraphNode, graph: CUgraph, after: Opaque, edges: Opaque, count: usize, any: *const CUgraphNodeParams)
    { |call| graphs::add_node(call, || ((*node).into(), conditional_bodies(any))) }

    "cuGraphInstantiate" [cuGraphInstantiate 10000 LEGACY, cuGraphInstantiate_v2 11000 LEGACY]
    (executable: *mut CUgraphExec, graph: CUgraph, failed: Opaque, log: *mut c_char, log_bytes: usize)
    { |call| graphs::instantiate(graph.into(), call, || (*executable).into()) }

    "cuGraphInstantiateWithFlags" [cuGraphInstantiateWithFlags 11040 LEGACY]
    (executable: *mut CUgraphExec, graph: CUgraph, flags: u64)
    { |call| graphs::instantiate(graph.into(), call, || (*executable).into()) }

    "cuGraphInstantiateWithParams" [cuGraphInstantiateWithParams 12000 LEGACY, cuGraphInstantiateWithParams_ptsz 12000 PER_THREAD]
    (executable: *mut CUgraphExec, graph: CUgraph, parameters: Opaque)
    { |call| graphs::instantiate(graph.into(), call, || (*executable).into()) }

    "cuGraphExecUpdate" [cuGraphExecUpdate 10020 LEGACY]
    (executable: CUgraphExec, graph: CUgraph, failed: Opaque, result: Opaque)
    { |call| graphs::update_all(executable.into(), graph.into(), call) }

    "cuGraphExecUpdate" [cuGraphExecUpdate_v2 12000 LEGACY]
    (executable: CUgraphExec, graph: CUgraph, result: Opaque)
    { |call| graphs::update_all(executable.into(), graph.into(), call) }

    "cuGraphExecKernelNodeSetParams" [cuGraphExecKernelNodeSetParams 10010 LEGACY]
    (executable: CUgraphExec, node: CUgraphNode, kernel: *const CUfunction)
    { |call, real: real| graphs::update(executable.into(), node.into(), call, |e, n| real(e.0, n.0, kernel), || Task::Kernel((*kernel).into(), None)) }

    "cuGraphExecKernelNodeSetParams" [cuGraphExecKernelNodeSetParams_v2 12000 LEGACY]
    (executable: CUgraphExec, node: CUgraphNode, kernel: *const CUDA_KERNEL_NODE_PARAMS)
    { |call, real: real| graphs::update(executable.into(), node.into(), call, |e, n| real(e.0, n.0, kernel), || Task::kernel(&*kernel)) }

    "cuGraphExecMemcpyNodeSetParams" [cuGraphExecMemcpyNodeSetParams 10020 LEGACY]
    (executable: CUgraphExec, node: CUgraphNode, copy: *const CUDA_MEMCPY3D, context: CUcontext)
    { |call, real: real| graphs::update(executable.into(), node.into(), call, |e, n| real(e.0, n.0, copy, context), || Task::Transfer(Transfer::of_3d(copy))) }

    "cuGraphExecMemsetNodeSetParams" [cuGraphExecMemsetNodeSetParams 10020 LEGACY]
    (executable: CUgraphExec, node: CUgraphNode, set: *const CUDA_MEMSET_NODE_PARAMS, context: CUcontext)
    { |call, real: real| graphs::update(executable.into(), node.into(), call, |e, n| real(e.0, n.0, set, context), || Task::memset(&*set)) }

    "cuGraphExecChildGraphNodeSetParams" [cuGraphExecChildGraphNodeSetParams 11010 LEGACY]
    (executable: CUgraphExec, node: CUgraphNode, child: CUgraph)
    { |call, real: real| graphs::update(executable.into(), node.into(), call, |e, n| real(e.0, n.0, child), || Task::Child(child.into())) }

    "cuGraphExecNodeSetParams" [cuGraphExecNodeSetParams 12020 LEGACY]
    (executable: CUgraphExec, node: CUgraphNode, any: *const CUgraphNodeParams)
    { |call, real: real| graphs::update(executable.into(), node.into(), call, |e, n| real(e.0, n.0, any), || Task::any(any)) }

    "cuGraphExecHostNodeSetParams" [cuGraphExecHostNodeSetParams 10020 LEGACY]
    (executable: CUgraphExec, node: CUgraphNode, value: Opaque)
    { |call, real: real| graphs::update(executable.into(), node.into(), call, |e, n| real(e.0, n.0, value), || Task::Other) }

    "cuGraphExecEventRecordNodeSetEvent" [cuGraphExecEventRecordNodeSetEvent 11010 LEGACY]
    (executable: CUgraphExec, node: CUgraphNode, value: Opaque)
    { |call, real: real| graphs::update(executable.into(), node.into(), call, |e, n| real(e.0, n.0, value), || Task::Other) }

    "cuGraphExecEventWaitNodeSetEvent" [cuGraphExecEventWaitNodeSetEvent 11010 LEGACY]
    (executable: CUgraphExec, node: CUgraphNode, value: Opaque)
    { |call, real: real| graphs::update(executable.into(), node.into(), call, |e, n| real(e.0, n.0, value), || Task::Other) }

    "cuGraphExecBatchMemOpNodeSetParams" [cuGraphExecBatchMemOpNodeSetParams 11070 LEGACY]
    (executable: CUgraphExec, node: CUgraphNode, value: Opaque)
    { |call, real: real| graphs::update(executable.into(), node.into(), call, |e, n| real(e.0, n.0, value), || Task::Other) }

    "cuGraphExecExternalSemaphoresSignalNodeSetParams" [cuGraphExecExternalSemaphoresSignalNodeSetParams 11020 LEGACY]
    (executable: CUgraphExec, node: CUgraphNode, value: Opaque)
    { |call, real: real| graphs::update(executable.into(), node.into(), call, |e, n| real(e.0, n.0, value), || Task::Other) }

    "cuGraphExecExternalSemaphoresWaitNodeSetParams" [cuGraphExecExternalSemaphoresWaitNodeSetParams 11020 LEGACY]
    (executable: CUgraphExec, node: CUgraphNode, value: Opaque)
    { |call, real: real| graphs::update(executable.into(), node.into(), call, |e, n| real(e.0, n.0, value), || Task::Other) }

    "cuGraphNodeSetEnabled" [cuGraphNodeSetEnabled 11060 LEGACY]
    (executable: CUgraphExec, node: CUgraphNode, enabled: c_uint)
    { |call| graphs::enable(executable.into(), node.into(), enabled != 0, call) }

    "cuGraphExecDestroy" [cuGraphExecDestroy 10000 LEGACY]
    (executable: CUgraphExec)
    { |call| graphs::destroy(executable.into(), call) }

    "cuGraphLaunch" [cuGraphLaunch 10000 LEGACY, cuGraphLaunch_ptsz 10000 PER_THREAD]
    (executable: CUgraphExec, handle: CUstream)
    { |call, stream: stream, real: real| graphs::launch(executable.into(), stream(handle), call, |piece| real(piece.0, handle)) }
}
