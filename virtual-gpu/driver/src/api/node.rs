//! The nodes of graphs: adding them, and their parameters in a graph or in an executable.

use std::ptr::null;
use std::sync::Arc;

use uvmprof_virtual_abi::*;

use super::graph::dependencies;
use super::launch::kernel_work;
use crate::code::function::Function;
use crate::context::Context;
use crate::graph::executable::Executable;
use crate::graph::{Graph, Node, Work};
use crate::memory::graph_owned::GraphMemory;
use crate::scheduling::attributes::Attributes;
use crate::streams::event::Event;
use crate::work::condition::Conditional;
use crate::work::grid::Grid;
use crate::work::transfer::{Copy, Fill};

/// A row names the parameters after the usual ones, and gives the work that they describe.
macro_rules! adders {
    ($($symbol:ident($($name:ident),*) => $work:expr;)*) => {
        entry_points! {$($symbol(node, graph, after, count, $($name),*) => {
            let work = || $work;
            // SAFETY: the caller passed that many dependencies.
            unsafe { add(node, graph, after, null(), count, work) }
        };)*}
    };
}

macro_rules! setters {
    ($($symbol:ident($($name:ident),*) => $work:expr;)*) => {
        entry_points! {$($symbol(node, $($name),*) => Node::get(node)?.set($work?);)*}
    };
}

macro_rules! executable_setters {
    ($($symbol:ident($($name:ident),*) => $work:expr;)*) => {
        entry_points! {$($symbol(executable, node, $($name),*) =>
            Executable::get(executable)?.set(&*Node::get(node)?, $work?);)*}
    };
}

/// A row picks a result from one kind of work.
macro_rules! getters {
    ($($symbol:ident: $pattern:pat => $found:expr;)*) => {
        entry_points! {$($symbol(node, result) => match Node::get(node)?.work() {
            $pattern => result.put($found),
            _ => Err(Error::InvalidValue),
        };)*}
    };
}

adders! {
    cuGraphAddEmptyNode() => Ok(Work::Empty);
    cuGraphAddKernelNode(parameters) => kernel(parameters);
    cuGraphAddKernelNode_v2(parameters) => kernel(parameters);
    cuGraphAddMemcpyNode(parameters, context) => copy(parameters, context);
    cuGraphAddMemsetNode(parameters, context) => fill(parameters, context);
    cuGraphAddHostNode(parameters) => host(parameters);
    cuGraphAddChildGraphNode(child) => Graph::get(child)?.embed(false);
    cuGraphAddEventRecordNode(event) => Event::get(event).map(Work::RecordEvent);
    cuGraphAddEventWaitNode(event) => Event::get(event).map(Work::WaitEvent);
    cuGraphAddMemAllocNode(parameters) => allocate(given(parameters)?);
    cuGraphAddMemFreeNode(address) => given(GraphMemory::at(address)).map(Work::Free);
}

setters! {
    cuGraphKernelNodeSetParams(parameters) => kernel(parameters);
    cuGraphKernelNodeSetParams_v2(parameters) => kernel(parameters);
    cuGraphMemcpyNodeSetParams(parameters) => copy(parameters, Handle::NULL);
    cuGraphMemsetNodeSetParams(parameters) => fill(parameters, Handle::NULL);
    cuGraphHostNodeSetParams(parameters) => host(parameters);
    cuGraphEventRecordNodeSetEvent(event) => Event::get(event).map(Work::RecordEvent);
    cuGraphEventWaitNodeSetEvent(event) => Event::get(event).map(Work::WaitEvent);
    cuGraphNodeSetParams(parameters) => changeable(parameters, |child| child.embed(false));
}

executable_setters! {
    cuGraphExecKernelNodeSetParams(parameters) => kernel(parameters);
    cuGraphExecKernelNodeSetParams_v2(parameters) => kernel(parameters);
    cuGraphExecMemcpyNodeSetParams(parameters, context) => copy(parameters, context);
    cuGraphExecMemsetNodeSetParams(parameters, context) => fill(parameters, context);
    cuGraphExecHostNodeSetParams(parameters) => host(parameters);
    cuGraphExecChildGraphNodeSetParams(child) => Graph::get(child).map(Work::Child);
    cuGraphExecEventRecordNodeSetEvent(event) => Event::get(event).map(Work::RecordEvent);
    cuGraphExecEventWaitNodeSetEvent(event) => Event::get(event).map(Work::WaitEvent);
    cuGraphExecNodeSetParams(parameters) =>
        changeable(parameters, |child| Ok(Work::Child(child)));
}

getters! {
    cuGraphKernelNodeGetParams: Work::Kernel(grid) => grid.node_parameters().call;
    cuGraphKernelNodeGetParams_v2: Work::Kernel(grid) => grid.node_parameters();
    cuGraphMemcpyNodeGetParams: Work::Copy(copy) => copy.description;
    cuGraphMemsetNodeGetParams: Work::Fill(fill) => fill.description;
    cuGraphHostNodeGetParams: Work::Host { function, data } =>
        HostNodeParams { function: Some(function), data };
    cuGraphBatchMemOpNodeGetParams: Work::Words(words) => WordNodeParams {
        count: words.parameters.len() as u32,
        operations: words.parameters.as_ptr(),
        ..WordNodeParams::default()
    };
    cuGraphChildGraphNodeGetGraph: Work::Child(child) => child.handle;
    cuGraphEventRecordNodeGetEvent: Work::RecordEvent(event) => event.handle;
    cuGraphEventWaitNodeGetEvent: Work::WaitEvent(event) => event.handle;
    cuGraphMemAllocNodeGetParams: Work::Allocate(memory) => memory.node_parameters();
    cuGraphMemFreeNodeGetParams: Work::Free(memory) => memory.address();
}

entry_points! {
    cuGraphAddNode(node, graph, after, count, parameters) =>
        // SAFETY: the caller passed that many dependencies.
        unsafe { add(node, graph, after, null(), count, || any(given(parameters)?)) };
    cuGraphAddNode_v2(node, graph, after, data, count, parameters) =>
        // SAFETY: the caller passed that many dependencies.
        unsafe { add(node, graph, after, data, count, || any(given(parameters)?)) };
    cuGraphDestroyNode(node) => Node::get(node)?.destroy();

    cuGraphNodeGetType(node, kind) => kind.put(Node::get(node)?.work().node_type());
    cuGraphNodeGetContainingGraph(node, graph) => graph.put(Node::get(node)?.graph()?.handle);
    cuGraphNodeGetLocalId(node, id) => id.put(Node::get(node)?.number);
    cuGraphNodeGetToolsId(node, id) => id.put(Node::get(node)?.id);

    cuGraphKernelNodeGetAttribute(node, id, value) =>
        value.put(grid(node)?.attributes.get(id)?);
    cuGraphKernelNodeSetAttribute(node, id, value) => {
        let mut attributes = grid(node)?.attributes.clone();
        // SAFETY: the caller filled in the member for this id.
        unsafe { attributes.set(id, given(value)?) }?;
        set_attributes(node, attributes)
    };
    cuGraphKernelNodeCopyAttributes(to, from) =>
        set_attributes(to, grid(from)?.attributes.clone());
}

/// # Safety
///
/// As for [`dependencies`].
unsafe fn add(
    node: Out<Handle>,
    graph: Handle,
    after: *const Handle,
    data: *const EdgeData,
    count: usize,
    work: impl FnOnce() -> Result<Work>,
) -> Result {
    // SAFETY: the caller's promise is the same.
    let (graph, after) = (Graph::get(graph)?, unsafe {
        dependencies(after, data, count)
    }?);
    graph.check_dependencies(&after)?;
    node.put_with(|| graph.add(work()?, &after))
}

fn grid(node: Handle) -> Result<Arc<Grid>> {
    match Node::get(node)?.work() {
        Work::Kernel(grid) => Ok(grid),
        _ => Err(Error::InvalidValue),
    }
}

fn set_attributes(node: Handle, attributes: Attributes) -> Result {
    Node::get(node)?.replace(Work::Kernel(grid(node)?.with_attributes(attributes)?));
    Ok(())
}

// The functions below take structures that only C callers fill in, pointers and all.

/// A function runs in its own context, and a kernel in the one given or else the current one.
fn kernel(parameters: Option<&(impl Into<KernelNodeParams> + Clone)>) -> Result<Work> {
    let KernelNodeParams {
        mut call,
        kernel,
        context,
    } = given(parameters)?.clone().into();
    let context = match (call.function, Function::get(call.function)) {
        (_, Ok(function)) => function.module.context.clone(),
        (Handle::NULL, _) => {
            call.function = kernel;
            Context::named(context)?
        }
        _ => Context::current()?,
    };
    // SAFETY: the caller passed this function's arguments.
    unsafe { kernel_work(&call, &context, Attributes::default()) }
}

fn copy(parameters: Option<&Memcpy3D>, context: Handle) -> Result<Work> {
    Context::named(context)?;
    Ok(Work::Copy(Arc::new(Copy::new(given(parameters)?)?)))
}

fn fill(parameters: Option<&Memset>, context: Handle) -> Result<Work> {
    Context::named(context)?;
    Ok(Work::Fill(Arc::new(Fill::new(given(parameters)?)?)))
}

fn host(parameters: Option<&HostNodeParams>) -> Result<Work> {
    let &HostNodeParams { function, data } = given(parameters)?;
    Ok(Work::Host {
        function: given(function)?,
        data,
    })
}

fn allocate(parameters: &mut AllocateNodeParams) -> Result<Work> {
    // SAFETY: the caller passed that many rules.
    let rules = unsafe { list(parameters.rules, parameters.rule_count) }?;
    let memory = GraphMemory::new(&parameters.properties, rules.to_vec(), parameters.bytes)?;
    parameters.address = memory.address();
    Ok(Work::Allocate(memory))
}

/// The work of a node whose parameters can be set again.
fn changeable(
    parameters: Option<&NodeParams>,
    child: impl FnOnce(Arc<Graph>) -> Result<Work>,
) -> Result<Work> {
    let parameters = given(parameters)?;
    // SAFETY: the caller filled in the member for the type.
    unsafe {
        match parameters.node_type {
            node_type::EMPTY => Ok(Work::Empty),
            node_type::KERNEL => kernel(Some(&parameters.get::<KernelNodeParams>())),
            node_type::COPY => {
                let node = parameters.get::<CopyNodeParams>();
                copy(Some(&node.copy), node.context)
            }
            node_type::MEMSET => {
                let node = parameters.get::<MemsetNodeParams>();
                fill(Some(&node.memset), node.context)
            }
            node_type::HOST => host(Some(&parameters.get())),
            node_type::CHILD => child(Graph::get(parameters.get())?),
            node_type::RECORD_EVENT => Event::get(parameters.get()).map(Work::RecordEvent),
            node_type::WAIT_EVENT => Event::get(parameters.get()).map(Work::WaitEvent),
            node_type::ALLOCATE | node_type::FREE | node_type::CONDITIONAL => {
                Err(Error::NotSupported)
            }
            other @ (8 | 9 | node_type::WORD_OPERATIONS) => {
                stop_unsupported(format_args!("graph nodes of type {other}"))
            }
            _ => Err(Error::InvalidValue),
        }
    }
}

/// The work of a new node, whose results go back into `parameters`.
fn any(parameters: &mut NodeParams) -> Result<Work> {
    // SAFETY: the caller filled in the member for the type.
    unsafe {
        match parameters.node_type {
            node_type::ALLOCATE => {
                let mut node = parameters.get();
                allocate(&mut node).inspect(|_| parameters.set(node))
            }
            node_type::FREE => given(GraphMemory::at(parameters.get())).map(Work::Free),
            node_type::CONDITIONAL => {
                let node = parameters.get();
                let conditional = Conditional::new(&node, Graph::create_body)?;
                parameters.set(ConditionalNodeParams {
                    bodies: conditional.body_handles.as_ptr(),
                    ..node
                });
                Ok(Work::Conditional(Arc::new(conditional)))
            }
            _ => changeable(Some(parameters), |child| {
                child.embed(parameters.get::<ChildNodeParams>().moved == 1)
            }),
        }
    }
}
