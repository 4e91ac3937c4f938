//! The graph nodes whose parameters the runtime must translate, or give a context.

use std::ptr::null;

use uvmprof_virtual_abi::*;

use crate::copies::{Copy3D, Linear};
use crate::driver::*;
use crate::registry;

/// Each row gives the three entry points that add a kind of node, set it, and set it in an
/// executable; their last parameters; and the driver's description of what those ask for.
macro_rules! node_entry_points {
    ($($add:ident $set:ident $update:ident ($($name:ident: $type:ty),*) =>
    $description:expr;)*) => {
        entry_points! { with_context {$(
            $add (
                node: Out<Handle>, graph: Handle, after: *const Handle, count: usize,
                $($name: $type),*
            ) => Description::add(&$description, node, graph, after, count);
            $set (node: Handle, $($name: $type),*) => Description::set(&$description, node);
            $update (executable: Handle, node: Handle, $($name: $type),*) =>
                Description::update(&$description, executable, node);
        )*}}
    };
}

node_entry_points! {
    cudaGraphAddKernelNode cudaGraphKernelNodeSetParams cudaGraphExecKernelNodeSetParams
        (parameters: In<KernelCall>) => registry::node_parameters(*given(parameters)?)?;
    cudaGraphAddMemcpyNode cudaGraphMemcpyNodeSetParams cudaGraphExecMemcpyNodeSetParams
        (parameters: In<Copy3D>) => given(parameters)?.for_driver()?;
    cudaGraphAddMemcpyNode1D cudaGraphMemcpyNodeSetParams1D cudaGraphExecMemcpyNodeSetParams1D
        (to: Address, from: Address, bytes: u64, kind: u32) =>
        Linear::new(to, from, bytes, kind)?.solid();
    cudaGraphAddMemcpyNodeToSymbol cudaGraphMemcpyNodeSetParamsToSymbol
    cudaGraphExecMemcpyNodeSetParamsToSymbol
        (symbol: Address, from: Address, bytes: u64, offset: u64, kind: u32) =>
        Linear::to_symbol(symbol, from, bytes, offset, kind)?.solid();
    cudaGraphAddMemcpyNodeFromSymbol cudaGraphMemcpyNodeSetParamsFromSymbol
    cudaGraphExecMemcpyNodeSetParamsFromSymbol
        (to: Address, symbol: Address, bytes: u64, offset: u64, kind: u32) =>
        Linear::from_symbol(to, symbol, bytes, offset, kind)?.solid();
}

entry_points! {
    with_context {
        cudaGraphKernelNodeGetParams (node: Handle, found: Out<KernelCall>) =>
            found.put(registry::host_call(ask(|found| cuGraphKernelNodeGetParams_v2(node, found))?)?);
        cudaGraphMemcpyNodeGetParams (node: Handle, found: Out<Copy3D>) =>
            found.put(Copy3D::from_driver(&ask(|found| cuGraphMemcpyNodeGetParams(node, found))?)?);
        cudaGraphAddMemsetNode (
            node: Out<Handle>, graph: Handle, after: *const Handle, count: usize,
            parameters: In<Memset>,
        ) =>
            cuGraphAddMemsetNode(node, graph, after, count, parameters, current()?);
        cudaGraphExecMemsetNodeSetParams
            (executable: Handle, node: Handle, parameters: In<Memset>) =>
            cuGraphExecMemsetNodeSetParams(executable, node, parameters, current()?);

        cudaGraphConditionalHandleCreate
            (condition: Out<Handle>, graph: Handle, default: u32, flags: u32) =>
            cuGraphConditionalHandleCreate(condition, graph, current()?, default, flags);
        cudaGraphConditionalHandleCreate_v2
            (condition: Out<Handle>, graph: Handle, context: Handle, default: u32, flags: u32) => {
            // No call here makes an execution context.
            ensure(context == Handle::NULL, Error::InvalidValue)?;
            cuGraphConditionalHandleCreate(condition, graph, current()?, default, flags)
        };

        abi12_cudaGraphAddNode (
            node: Out<Handle>, graph: Handle, after: *const Handle, count: usize,
            parameters: InOut<NodeParams>,
        ) => translated(given(parameters)?, |parameters| {
            cuGraphAddNode_v2(node, graph, after, null(), count, Some(parameters))
        });
        abi13_cudaGraphAddNode, cudaGraphAddNode_v2 (
            node: Out<Handle>, graph: Handle, after: *const Handle, data: *const EdgeData,
            count: usize, parameters: InOut<NodeParams>,
        ) => translated(given(parameters)?, |parameters| {
            cuGraphAddNode_v2(node, graph, after, data, count, Some(parameters))
        });
        cudaGraphNodeSetParams (node: Handle, parameters: InOut<NodeParams>) =>
            translated(given(parameters)?, |it| cuGraphNodeSetParams(node, Some(it)));
        cudaGraphExecNodeSetParams
            (executable: Handle, node: Handle, parameters: InOut<NodeParams>) =>
            translated(given(parameters)?, |it| cuGraphExecNodeSetParams(executable, node, Some(it)));
    }
}

trait Description {
    fn add(&self, node: Out<Handle>, graph: Handle, after: *const Handle, count: usize) -> Result;
    fn set(&self, node: Handle) -> Result;
    fn update(&self, executable: Handle, node: Handle) -> Result;
}

impl Description for KernelNodeParams {
    fn add(&self, node: Out<Handle>, graph: Handle, after: *const Handle, count: usize) -> Result {
        cuGraphAddKernelNode_v2(node, graph, after, count, Some(self))
    }

    fn set(&self, node: Handle) -> Result {
        cuGraphKernelNodeSetParams_v2(node, Some(self))
    }

    fn update(&self, executable: Handle, node: Handle) -> Result {
        cuGraphExecKernelNodeSetParams_v2(executable, node, Some(self))
    }
}

impl Description for Memcpy3D {
    fn add(&self, node: Out<Handle>, graph: Handle, after: *const Handle, count: usize) -> Result {
        cuGraphAddMemcpyNode(node, graph, after, count, Some(self), current()?)
    }

    fn set(&self, node: Handle) -> Result {
        cuGraphMemcpyNodeSetParams(node, Some(self))
    }

    fn update(&self, executable: Handle, node: Handle) -> Result {
        cuGraphExecMemcpyNodeSetParams(executable, node, Some(self), current()?)
    }
}

fn current() -> Result<Handle> {
    ask(cuCtxGetCurrent)
}

/// Gives `call` the driver's form of `parameters`, which then gets any results.
fn translated(parameters: &mut NodeParams, call: impl FnOnce(&mut NodeParams) -> Result) -> Result {
    let (kind, context) = (parameters.node_type, current()?);
    // SAFETY: the C caller filled in the member for the type.
    unsafe {
        match kind {
            node_type::KERNEL => call(&mut NodeParams::new(
                kind,
                registry::node_parameters(parameters.get())?,
            )),
            node_type::COPY => {
                let CopyNodeParams::<Copy3D> { flags, copy, .. } = parameters.get();
                call(&mut NodeParams::new(
                    kind,
                    CopyNodeParams {
                        flags,
                        context,
                        copy: copy.for_driver()?,
                    },
                ))
            }
            node_type::MEMSET => call(&mut NodeParams::new(
                kind,
                MemsetNodeParams {
                    memset: parameters.get(),
                    context,
                },
            )),
            node_type::CONDITIONAL => {
                let original: ConditionalNodeParams = parameters.get();
                let mut node = NodeParams::new(
                    kind,
                    ConditionalNodeParams {
                        context,
                        ..original
                    },
                );
                call(&mut node)?;
                parameters.set(ConditionalNodeParams {
                    context: original.context,
                    ..node.get()
                });
                Ok(())
            }
            _ => call(parameters),
        }
    }
}
