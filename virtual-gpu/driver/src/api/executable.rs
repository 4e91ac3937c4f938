//! Instantiating graphs, and updating and launching the result.

use uvmprof_virtual_abi::*;

use crate::graph::executable::{Executable, UPLOAD};
use crate::graph::{Graph, Node};
use crate::work::capture;
use crate::work::stream::Stream;

entry_points! {
    cuGraphInstantiate 10000, cuGraphInstantiate_v2 11000 (
        executable: Out<Handle>, graph: Handle, failed: Out<Handle>, log: Out<u8>, room: usize,
    ) => {
        let mut wanted = InstantiateParams::default();
        let outcome = instantiate(executable, graph, &mut wanted);
        failed.offer(wanted.failed_node);
        if room > 0 {
            log.offer(0);
        }
        outcome
    };
    cuGraphInstantiateWithFlags 11040 (executable: Out<Handle>, graph: Handle, flags: u64) => {
        ensure(flags & UPLOAD == 0, Error::InvalidValue)?;
        instantiate(executable, graph, &mut InstantiateParams { flags, ..Default::default() })
    };
    cuGraphInstantiateWithParams 12000, cuGraphInstantiateWithParams_ptsz 12000
        (executable: Out<Handle>, graph: Handle, wanted: Option<&mut InstantiateParams>) => {
        let wanted = given(wanted)?;
        if wanted.flags & UPLOAD != 0 {
            Stream::get(DEFAULT, wanted.upload_stream)?;
        }
        instantiate(executable, graph, wanted)
    };
    cuGraphExecDestroy 10000 (executable: Handle) => Executable::destroy(executable);
    cuGraphExecGetFlags 12000 (executable: Handle, flags: Out<u64>) =>
        flags.put(Executable::get(executable)?.flags);
    cuGraphExecGetId 13010 (executable: Handle, id: Out<u32>) =>
        id.put(Executable::get(executable)?.id as u32);

    cuGraphExecUpdate 10020
        (executable: Handle, graph: Handle, node: Out<Handle>, outcome: Out<u32>) =>
        update(executable, graph, |report| {
            node.offer(report.node);
            outcome.offer(report.outcome);
        });
    cuGraphExecUpdate_v2 12000 (executable: Handle, graph: Handle, place: Out<UpdateReport>) =>
        update(executable, graph, |report| place.offer(report));
    cuGraphNodeSetEnabled 11060 (executable: Handle, node: Handle, enabled: u32) =>
        Executable::get(executable)?.enabled(&*Node::get(node)?, Some(enabled != 0)).map(drop);
    cuGraphNodeGetEnabled 11060 (executable: Handle, node: Handle, enabled: Out<u32>) =>
        enabled.put(Executable::get(executable)?.enabled(&*Node::get(node)?, None)?.into());

    // There is nowhere to upload to.
    cuGraphUpload 11010, cuGraphUpload_ptsz 11010 (executable: Handle, stream: Handle) => {
        Executable::get(executable)?;
        capture::forbid_on_stream(&Stream::get(DEFAULT, stream)?)
    };
    cuGraphLaunch 10000, cuGraphLaunch_ptsz 10000 (executable: Handle, stream: Handle) =>
        Executable::get(executable)?.launch(&Stream::get(DEFAULT, stream)?);
}

fn instantiate(executable: Out<Handle>, graph: Handle, wanted: &mut InstantiateParams) -> Result {
    executable.put_with(|| Executable::instantiate(&*Graph::get(graph)?, wanted))
}

fn update(executable: Handle, graph: Handle, tell: impl FnOnce(UpdateReport)) -> Result {
    let outcome = Executable::get(executable)?.update(&*Graph::get(graph)?);
    tell(outcome.err().unwrap_or_default());
    outcome.map_err(|_| Error::GraphExecUpdateFailure)
}
