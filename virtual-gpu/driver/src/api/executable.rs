//! Instantiating graphs, and updating and launching the result.

use uvmprof_virtual_abi::*;

use crate::graph::executable::{Executable, UPLOAD};
use crate::graph::{Graph, Node};
use crate::streams::capture;
use crate::streams::stream::Stream;

entry_points! {
    cuGraphInstantiate, cuGraphInstantiate_v2(executable, graph, failed, log, capacity) => {
        let mut parameters = InstantiateParams::default();
        let outcome = instantiate(executable, graph, &mut parameters);
        failed.offer(parameters.failed_node);
        if capacity > 0 {
            log.offer(0);
        }
        outcome
    };
    cuGraphInstantiateWithFlags(executable, graph, flags) => {
        ensure(flags & UPLOAD == 0, Error::InvalidValue)?;
        instantiate(executable, graph, &mut InstantiateParams { flags, ..Default::default() })
    };
    cuGraphInstantiateWithParams(executable, graph, parameters) => {
        let parameters = given(parameters)?;
        if parameters.flags & UPLOAD != 0 {
            Stream::get(DEFAULT, parameters.upload_stream)?;
        }
        instantiate(executable, graph, parameters)
    };
    cuGraphExecDestroy(executable) => Executable::destroy(executable);
    cuGraphExecGetFlags(executable, flags) => flags.put(Executable::get(executable)?.flags);
    cuGraphExecGetId(executable, id) => id.put(Executable::get(executable)?.id as u32);

    cuGraphExecUpdate(executable, graph, node, outcome) =>
        update(executable, graph, |report| {
            node.offer(report.node);
            outcome.offer(report.outcome);
        });
    cuGraphExecUpdate_v2(executable, graph, place) =>
        update(executable, graph, |report| place.offer(report));
    cuGraphNodeSetEnabled(executable, node, enabled) =>
        Executable::get(executable)?.enabled(&*Node::get(node)?, Some(enabled != 0)).map(drop);
    cuGraphNodeGetEnabled(executable, node, enabled) =>
        enabled.put(Executable::get(executable)?.enabled(&*Node::get(node)?, None)?.into());

    // There is nowhere to upload to.
    cuGraphUpload(executable, stream) => {
        Executable::get(executable)?;
        capture::forbid_on_stream(&Stream::get(DEFAULT, stream)?)
    };
    cuGraphLaunch(executable, stream) =>
        Executable::get(executable)?.launch(&Stream::get(DEFAULT, stream)?);
}

fn instantiate(
    executable: Out<Handle>,
    graph: Handle,
    parameters: &mut InstantiateParams,
) -> Result {
    executable.put_with(|| Executable::instantiate(&*Graph::get(graph)?, parameters))
}

fn update(executable: Handle, graph: Handle, tell: impl FnOnce(UpdateReport)) -> Result {
    let outcome = Executable::get(executable)?.update(&*Graph::get(graph)?);
    tell(outcome.err().unwrap_or_default());
    outcome.map_err(|_| Error::GraphExecUpdateFailure)
}
