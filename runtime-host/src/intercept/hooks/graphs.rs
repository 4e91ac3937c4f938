//! Calls that make, change or launch an executable graph.

use uvmprof_cuda_abi::Handle;

use super::define::hooks;
use super::recording::{Call, on_success};
use crate::driver::{Executable, Graph, Node, Status, Task, Transfer, conditional_bodies};
use crate::intercept::process;
use crate::recorder::graphs::Graphs;

fn after(call: Call<'_>, record: impl FnOnce(&Graphs)) -> Status {
    on_success(call, || {
        _ = process::recording_or_start().map(|it| record(&it.graphs))
    })
}

/// For a call that gives a node a new `task`. `repeat` makes it on another graph's node.
fn set_node(
    [executable, node]: [Handle; 2],
    call: Call<'_>,
    repeat: impl Fn(Handle, Handle) -> Status,
    task: impl FnOnce() -> Task,
) -> Status {
    after(call, |graphs| {
        graphs.node_updated(Executable(executable), Node(node), task(), |other, node| {
            repeat(other.0, node.0)
        })
    })
}

hooks! { |call, stream, real|
    cuGraphExecKernelNodeSetParams (graph, node, new) =>
        set_node([graph, node], call, |graph, node| real(graph, node, new), || Task::kernel((*new).into()));
    cuGraphExecKernelNodeSetParams_v2 (graph, node, new) =>
        set_node([graph, node], call, |graph, node| real(graph, node, new), || Task::kernel(*new));
    cuGraphExecMemcpyNodeSetParams (graph, node, new, context) =>
        set_node([graph, node], call, |graph, node| real(graph, node, new, context), || Task::Transfer(Transfer::of_3d(&*new)));
    cuGraphExecMemsetNodeSetParams (graph, node, new, context) =>
        set_node([graph, node], call, |graph, node| real(graph, node, new, context), || Task::memset(*new));
    cuGraphExecChildGraphNodeSetParams (graph, node, new) =>
        set_node([graph, node], call, |graph, node| real(graph, node, new), || Task::Child(Graph(new)));
    cuGraphExecBatchMemOpNodeSetParams (graph, node, new) =>
        set_node([graph, node], call, |graph, node| real(graph, node, new), || Task::words(*new));
    cuGraphExecNodeSetParams (graph, node, new) =>
        set_node([graph, node], call, |graph, node| real(graph, node, new), || Task::any(&*new));
    cuGraphExecHostNodeSetParams | cuGraphExecEventRecordNodeSetEvent | cuGraphExecEventWaitNodeSetEvent
    | cuGraphExecExternalSemaphoresSignalNodeSetParams | cuGraphExecExternalSemaphoresWaitNodeSetParams (graph, node, new) =>
        set_node([graph, node], call, |graph, node| real(graph, node, new), || Task::Other);

    // A graph can be built before there is a context, so this starts no recording.
    cuGraphAddNode | cuGraphAddNode_v2 | cuGraphAddNode_v3 (node, .., parameters) => on_success(call, || {
        process::recording().inspect(|it| it.graphs.node_added(Node(*node), conditional_bodies(&*parameters)));
    });

    cuGraphInstantiate | cuGraphInstantiate_v2 | cuGraphInstantiateWithFlags | cuGraphInstantiateWithParams (made, graph, ..) =>
        after(call, |graphs| graphs.instantiated(Executable(*made), Graph(graph)));
    cuGraphExecUpdate | cuGraphExecUpdate_v2 (graph, new, ..) =>
        after(call, |graphs| graphs.updated(Executable(graph), Graph(new)));
    cuGraphNodeSetEnabled (graph, node, enabled) =>
        after(call, |graphs| graphs.node_enabled(Executable(graph), Node(node), enabled != 0));
    cuGraphExecDestroy (graph) => {
        process::recording().inspect(|it| it.graphs.forget(Executable(graph)));
        call()
    };
    cuGraphLaunch (graph, handle) => match process::recording().filter(|_| stream(handle).executes()) {
        Some(it) => it.graphs.launch(Executable(graph), stream(handle), call, |piece| real(piece.0, handle)),
        None => call(),
    };
}
