//! Reading graphs, and editing our own clones of them.

use std::ptr;

use uvmprof_cuda_abi::node_type::{
    ALLOCATE, CHILD, CONDITIONAL, COPY, FREE, HOST, KERNEL, MEMSET, WORD_OPERATIONS,
};
use uvmprof_cuda_abi::{
    ConditionalNodeParams, CopyNodeParams, Handle, KernelCall, KernelNodeParams, Memset,
    NodeParams, Shape, WordNodeParams,
};
use uvmprof_trace::Memory;

use super::call::{Result, call, output};
use super::code::Parameters;
use super::handles::{Context, Executable, Function, Graph, Node};
use super::memory::memory_of;
use super::transfer::Transfer;

/// `CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT`.
const SEMAPHORE_WAIT: u32 = 9;

/// What a node does.
#[derive(Clone, Copy, Debug)]
pub enum Task {
    /// With its context, where that is known.
    Kernel(Function, Option<Context>, Parameters, Shape),
    /// The graph's kernels have this address among their arguments. `None` stands for any.
    Argument(Option<u64>),
    Transfer(Transfer),
    /// The address and count of its memory operations, which are good only until the node changes.
    Words(usize, usize),
    Allocate(Memory, u64, u64),
    Free(u64),
    Child(Graph),
    /// The driver shows its bodies only when it makes the node.
    Conditional(Node),
    /// It may wait for the host.
    Wait,
    Other,
}

impl Task {
    pub fn kernel(node: KernelNodeParams) -> Self {
        let KernelNodeParams {
            call,
            kernel,
            context,
        } = node;
        let (function, context) = match call.function {
            Handle::NULL => (
                kernel,
                (context != Handle::NULL).then_some(Context(context)),
            ),
            function => (function, None),
        };
        Self::Kernel(
            Function(function),
            context,
            Parameters::new(call.arguments, call.extra),
            call.shape,
        )
    }

    pub fn memset(node: Memset) -> Self {
        let row_bytes = node.width * u64::from(node.element_bytes);
        Self::Transfer(Transfer::fill(
            node.address,
            row_bytes,
            node.height,
            node.pitch,
        ))
    }

    pub fn words(node: WordNodeParams) -> Self {
        Self::Words(node.operations as usize, node.count as usize)
    }

    /// Takes parameters that the driver has just accepted.
    pub unsafe fn any(node: &NodeParams) -> Self {
        // SAFETY: the type says which member is set, and each begins with what is read of it.
        unsafe {
            match node.node_type {
                KERNEL => Self::kernel(node.get()),
                COPY => Self::Transfer(Transfer::of_3d(&node.get::<CopyNodeParams>().copy)),
                MEMSET => Self::memset(node.get()),
                CHILD => Self::Child(Graph(node.get())),
                WORD_OPERATIONS => Self::words(node.get()),
                _ => Self::Other,
            }
        }
    }
}

/// The bodies of the node that the driver has just made from these, if it is a conditional one.
pub unsafe fn conditional_bodies(node: &NodeParams) -> Vec<Graph> {
    if node.node_type != CONDITIONAL {
        return Vec::new();
    }
    // SAFETY: the type says which member is set, and the driver has filled in its array.
    let bodies = unsafe {
        let member = node.get::<ConditionalNodeParams>();
        std::slice::from_raw_parts(member.bodies, member.body_count as usize)
    };
    bodies.iter().copied().map(Graph).collect()
}

impl Node {
    pub fn task(self) -> Result<Task> {
        /// The driver fills in the second parameter.
        macro_rules! get {
            ($name:ident) => {
                output(|place| call!($name(self.0, place)))?
            };
        }
        Ok(match get!(cuGraphNodeGetType) {
            KERNEL => Task::kernel(get!(cuGraphKernelNodeGetParams_v2)),
            COPY => Task::Transfer(Transfer::of_3d(&get!(cuGraphMemcpyNodeGetParams))),
            MEMSET => Task::memset(get!(cuGraphMemsetNodeGetParams)),
            CHILD => Task::Child(Graph(get!(cuGraphChildGraphNodeGetGraph))),
            ALLOCATE => {
                let node = get!(cuGraphMemAllocNodeGetParams);
                let memory = memory_of(node.properties.allocation_type, node.properties.location);
                Task::Allocate(memory, node.address, node.bytes)
            }
            FREE => Task::Free(get!(cuGraphMemFreeNodeGetParams)),
            WORD_OPERATIONS => Task::words(get!(cuGraphBatchMemOpNodeGetParams)),
            HOST | SEMAPHORE_WAIT => Task::Wait,
            CONDITIONAL => Task::Conditional(self),
            newer if newer > CONDITIONAL => Task::Transfer(Transfer::unknown(
                "a graph node of a newer kind, such as a batch of copies,",
            )),
            _ => Task::Other,
        })
    }

    /// Of a kernel node in one of our own clones.
    pub fn set_function(self, function: Function) -> Result<()> {
        let mut node: KernelNodeParams =
            output(|place| call!(cuGraphKernelNodeGetParams_v2(self.0, place)))?;
        node.call.function = function.0;
        call!(cuGraphKernelNodeSetParams_v2(self.0, &node.call.into()))
    }

    pub fn copy_in(self, clone: Graph) -> Result<Self> {
        call!(cuGraphNodeFindInClone(out, self.0, clone.0)).map(Self)
    }

    pub fn destroy(self) -> Result<()> {
        call!(cuGraphDestroyNode(self.0))
    }
}

impl Graph {
    pub fn nodes(self) -> Result<Vec<Node>> {
        let [nodes] = list(|[nodes], count| call!(cuGraphGetNodes(self.0, nodes, count)))?;
        Ok(nodes)
    }

    /// Fails if any edge is more than a plain dependency.
    pub fn edges(self) -> Result<Vec<(Node, Node)>> {
        let [from, to] = list(|[from, to], count| call!(cuGraphGetEdges(self.0, from, to, count)))?;
        Ok(from.into_iter().zip(to).collect())
    }

    pub fn duplicate(self) -> Result<Self> {
        call!(cuGraphClone(out, self.0)).map(Self)
    }

    pub fn instantiate(self, flags: u64) -> Result<Executable> {
        call!(cuGraphInstantiateWithFlags(out, self.0, flags)).map(Executable)
    }

    pub fn destroy(self) {
        let _ = call!(cuGraphDestroy(self.0));
    }
}

impl Executable {
    pub fn flags(self) -> Result<u64> {
        output(|flags| call!(cuGraphExecGetFlags(self.0, flags)))
    }

    pub fn update(self, graph: Graph) -> Result<()> {
        output(|report| call!(cuGraphExecUpdate_v2(self.0, graph.0, report))).map(drop)
    }

    pub fn enable(self, node: Node, is_enabled: bool) -> Result<()> {
        call!(cuGraphNodeSetEnabled(self.0, node.0, is_enabled.into()))
    }

    /// Takes parameters that the driver has just accepted.
    pub fn set_kernel(
        self,
        node: Node,
        function: Function,
        given: Parameters,
        shape: Shape,
    ) -> Result<()> {
        let call = KernelCall {
            function: function.0,
            shape,
            arguments: given.each.cast(),
            extra: given.extra.cast(),
        };
        call!(cuGraphExecKernelNodeSetParams_v2(
            self.0,
            node.0,
            &call.into()
        ))
    }

    pub fn destroy(self) {
        let _ = call!(cuGraphExecDestroy(self.0));
    }
}

/// Asks once for the length of `N` parallel lists, and again for the lists.
fn list<const N: usize>(
    ask: impl Fn([*mut Handle; N], &mut usize) -> Result<()>,
) -> Result<[Vec<Node>; N]> {
    let mut count = 0;
    ask([ptr::null_mut(); N], &mut count)?;
    let mut lists = [(); N].map(|()| vec![Handle::NULL; count]);
    if count > 0 {
        ask(lists.each_mut().map(|list| list.as_mut_ptr()), &mut count)?;
    }
    Ok(lists.map(|list| list.into_iter().take(count).map(Node).collect()))
}
