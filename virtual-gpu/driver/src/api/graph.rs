//! Graphs as wholes, their edges, and the objects that they own.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::ptr::{null, null_mut};

use uvmprof_virtual_abi::*;

use super::write_list;
use crate::context::Context;
use crate::driver::Driver;
use crate::graph::user_object::{self, UserObject};
use crate::graph::{Edge, Graph, Node};
use crate::streams::capture::Dependency;
use crate::work::condition::Condition;

/// Going in, a list's room. Coming out, how much was written, or would be if the list is null.
type Count<'a> = Option<&'a mut usize>;

entry_points! {
    cuGraphCreate(graph, flags) => {
        Driver::get()?;
        ensure(flags == 0, Error::InvalidValue)?;
        graph.put_with(|| Ok(Graph::create().handle))
    };
    cuGraphDestroy(graph) => Graph::get(graph)?.destroy();
    cuGraphClone(clone, graph) => clone.put_with(|| Ok(Graph::get(graph)?.duplicate()?.handle));
    cuGraphNodeFindInClone(node, original, clone) =>
        node.put(Graph::get(clone)?.clone_of(&*Node::get(original)?)?);
    cuGraphGetId(graph, id) => id.put(Graph::get(graph)?.id as u32);
    cuGraphDebugDotPrint(graph, path, ..) => {
        let path = std::ffi::OsStr::from_bytes(path.get()?.to_bytes());
        std::fs::write(path, Graph::get(graph)?.dot()).map_err(|_| Error::OperatingSystem)
    };

    cuGraphGetNodes(graph, nodes, count) =>
        // SAFETY: the caller vouches for its arrays.
        unsafe { write_nodes(Graph::get(graph)?.nodes(), nodes, count) };
    cuGraphGetRootNodes(graph, nodes, count) => {
        let graph = Graph::get(graph)?;
        let later: HashSet<_> = graph.edges().iter().map(|edge| edge.to).collect();
        let roots = graph.nodes().into_iter().filter(|node| !later.contains(node));
        // SAFETY: the caller vouches for its arrays.
        unsafe { write_nodes(roots.collect(), nodes, count) }
    };
    cuGraphGetEdges(graph, from, to, count) =>
        // SAFETY: the caller vouches for its arrays.
        unsafe { write_edges(Graph::get(graph)?.edges(), from, to, null_mut(), count) };
    cuGraphGetEdges_v2(graph, from, to, data, count) =>
        // SAFETY: the caller vouches for its arrays.
        unsafe { write_edges(Graph::get(graph)?.edges(), from, to, data, count) };
    cuGraphNodeGetDependencies(node, from, count) =>
        // SAFETY: the caller vouches for its arrays.
        unsafe { write_edges(entering(node)?, from, null_mut(), null_mut(), count) };
    cuGraphNodeGetDependencies_v2(node, from, data, count) =>
        // SAFETY: the caller vouches for its arrays.
        unsafe { write_edges(entering(node)?, from, null_mut(), data, count) };
    cuGraphNodeGetDependentNodes(node, to, count) =>
        // SAFETY: the caller vouches for its arrays.
        unsafe { write_edges(leaving(node)?, null_mut(), to, null_mut(), count) };
    cuGraphNodeGetDependentNodes_v2(node, to, data, count) =>
        // SAFETY: the caller vouches for its arrays.
        unsafe { write_edges(leaving(node)?, null_mut(), to, data, count) };

    cuGraphAddDependencies(graph, from, to, count) =>
        // SAFETY: the caller vouches for its arrays.
        Graph::get(graph)?.connect(&unsafe { edges(from, to, null(), count) }?);
    cuGraphAddDependencies_v2(graph, from, to, data, count) =>
        // SAFETY: the caller vouches for its arrays.
        Graph::get(graph)?.connect(&unsafe { edges(from, to, data, count) }?);
    cuGraphRemoveDependencies(graph, from, to, count) =>
        // SAFETY: the caller vouches for its arrays.
        Graph::get(graph)?.disconnect(&unsafe { edges(from, to, null(), count) }?);
    cuGraphRemoveDependencies_v2(graph, from, to, data, count) =>
        // SAFETY: the caller vouches for its arrays.
        Graph::get(graph)?.disconnect(&unsafe { edges(from, to, data, count) }?);

    cuGraphConditionalHandleCreate(condition, graph, context, default, flags) => {
        let (graph, context) = (Graph::get(graph)?, Context::named(context)?);
        condition.put_with(|| Ok(graph.own(Condition::create(&context, default, flags)?)))
    };

    cuUserObjectCreate(object, data, destructor, count, flags) =>
        object.put_with(|| UserObject::create(data, destructor, count, flags));
    cuUserObjectRetain(object, count) => {
        UserObject::get(object)?.retain(user_object::checked(count)?);
        Ok(())
    };
    cuUserObjectRelease(object, count) =>
        UserObject::get(object)?.release(user_object::checked(count)?);
    cuGraphRetainUserObject(graph, object, count, flags) => {
        let count = user_object::checked(count)?;
        Graph::get(graph)?.retain_object(UserObject::get(object)?, count, flags)
    };
    cuGraphReleaseUserObject(graph, object, count) =>
        Graph::get(graph)?.release_object(&*UserObject::get(object)?, user_object::checked(count)?);

    // By `CUgraphMem_attribute`.
    cuDeviceGetGraphMemAttribute(device, attribute, value) => {
        let usage = *Driver::gpu(device)?.graph_memory.lock();
        let all = [usage.used.now, usage.used.high, usage.reserved.now, usage.reserved.high];
        value.put(*given(all.get(attribute as usize))?)
    };
    cuDeviceSetGraphMemAttribute(device, attribute, value) => {
        let usage = &mut *Driver::gpu(device)?.graph_memory.lock();
        match attribute {
            1 => usage.used.reset_high(*given(value)?),
            3 => usage.reserved.reset_high(*given(value)?),
            _ => Err(Error::InvalidValue),
        }
    };
    cuDeviceGraphMemTrim(device) => {
        let usage = &mut *Driver::gpu(device)?.graph_memory.lock();
        usage.reserved.now = usage.used.now;
        Ok(())
    };
}

fn entering(node: Handle) -> Result<Vec<Edge>> {
    Ok(Node::get(node)?
        .graph()?
        .edges()
        .into_iter()
        .filter(|edge| edge.to == node)
        .collect())
}

fn leaving(node: Handle) -> Result<Vec<Edge>> {
    Ok(Node::get(node)?
        .graph()?
        .edges()
        .into_iter()
        .filter(|edge| edge.from.node == node)
        .collect())
}

/// # Safety
///
/// Each array must be null, or have `count` elements.
pub(super) unsafe fn dependencies(
    nodes: *const Handle,
    data: *const EdgeData,
    count: usize,
) -> Result<Vec<Dependency>> {
    // SAFETY: the caller's promise.
    let (nodes, data) = unsafe { (list(nodes, count)?, list(data, count).unwrap_or_default()) };
    let data = data
        .iter()
        .copied()
        .chain(std::iter::repeat(EdgeData::default()));
    Ok(nodes
        .iter()
        .zip(data)
        .map(|(&node, data)| Dependency { node, data })
        .collect())
}

/// # Safety
///
/// Each array must be null, or have `count` elements.
unsafe fn edges(
    from: *const Handle,
    to: *const Handle,
    data: *const EdgeData,
    count: usize,
) -> Result<Vec<Edge>> {
    // SAFETY: the caller's promise.
    let (from, to) = unsafe { (dependencies(from, data, count)?, list(to, count)?) };
    Ok(from
        .into_iter()
        .zip(to)
        .map(|(from, &to)| Edge { from, to })
        .collect())
}

/// Gives the room that the caller has, and tells it how much of `total` it gets.
fn capacity(count: Count, total: usize, only_counts: bool) -> Result<usize> {
    let count = given(count)?;
    let capacity = if only_counts { 0 } else { *count };
    *count = if only_counts {
        total
    } else {
        total.min(capacity)
    };
    Ok(capacity)
}

/// # Safety
///
/// The array must be null, or have the room that `count` says.
unsafe fn write_nodes(nodes: Vec<Handle>, place: *mut Handle, count: Count) -> Result {
    // SAFETY: the caller's promise.
    unsafe { write_list(place, capacity(count, nodes.len(), place.is_null())?, nodes) };
    Ok(())
}

/// # Safety
///
/// Each array must be null, or have the room that `count` says.
unsafe fn write_edges(
    edges: Vec<Edge>,
    from: *mut Handle,
    to: *mut Handle,
    data: *mut EdgeData,
    count: Count,
) -> Result {
    let capacity = capacity(count, edges.len(), from.is_null() && to.is_null())?;
    let plain = edges
        .iter()
        .take(capacity)
        .all(|edge| edge.from.data == EdgeData::default());
    ensure(plain || !data.is_null(), Error::LossyQuery)?;
    // SAFETY: the caller's promise.
    unsafe {
        write_list(from, capacity, edges.iter().map(|edge| edge.from.node));
        write_list(to, capacity, edges.iter().map(|edge| edge.to));
        write_list(data, capacity, edges.iter().map(|edge| edge.from.data));
    }
    Ok(())
}
