//! Descriptions of graph nodes.

use std::mem::MaybeUninit;

use crate::{
    AccessRule, Address, Handle, HostFunction, Memcpy3D, Memset, PointerList, PoolProperties,
    Shape, WordParameters,
};

/// `CUgraphNodeType`.
pub mod node_type {
    pub const KERNEL: u32 = 0;
    pub const COPY: u32 = 1;
    pub const MEMSET: u32 = 2;
    pub const HOST: u32 = 3;
    pub const CHILD: u32 = 4;
    pub const EMPTY: u32 = 5;
    pub const WAIT_EVENT: u32 = 6;
    pub const RECORD_EVENT: u32 = 7;
    pub const ALLOCATE: u32 = 10;
    pub const FREE: u32 = 11;
    pub const WORD_OPERATIONS: u32 = 12;
    pub const CONDITIONAL: u32 = 13;
}

/// `CUgraphEdgeData`: the port left, the port entered, the type, and five zeros.
pub type EdgeData = [u8; 8];

/// `CUDA_KERNEL_NODE_PARAMS_v1`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct KernelCall {
    pub function: Handle,
    pub shape: Shape,
    pub arguments: PointerList,
    pub extra: PointerList,
}

/// `CUDA_KERNEL_NODE_PARAMS_v2` and `_v3`. The last two count only if the call has no function.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct KernelNodeParams {
    pub call: KernelCall,
    pub kernel: Handle,
    pub context: Handle,
}

impl From<KernelCall> for KernelNodeParams {
    fn from(call: KernelCall) -> Self {
        Self {
            call,
            ..Self::default()
        }
    }
}

/// `CUDA_MEMCPY_NODE_PARAMS`, and with the runtime's description of a copy, its twin.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct CopyNodeParams<Description = Memcpy3D> {
    pub flags: [u32; 2],
    pub context: Handle,
    pub copy: Description,
}

/// `CUDA_MEMSET_NODE_PARAMS_v2`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct MemsetNodeParams {
    pub memset: Memset,
    pub context: Handle,
}

/// `CUDA_HOST_NODE_PARAMS`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct HostNodeParams {
    pub function: HostFunction,
    pub data: usize,
}

/// `CUDA_CHILD_GRAPH_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ChildNodeParams {
    pub graph: Handle,
    /// 1 if the parent takes the graph itself, and 0 if a clone.
    pub moved: u32,
}

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct AllocateNodeParams {
    pub properties: PoolProperties,
    pub rules: *const AccessRule,
    pub rule_count: usize,
    pub bytes: u64,
    /// The driver fills this in.
    pub address: Address,
}

/// `CUDA_BATCH_MEM_OP_NODE_PARAMS`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct WordNodeParams {
    pub context: Handle,
    pub count: u32,
    pub operations: *const WordParameters,
    pub flags: u32,
}

/// `CUDA_CONDITIONAL_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ConditionalNodeParams {
    pub condition: Handle,
    pub kind: u32,
    pub body_count: u32,
    /// The driver fills this in.
    pub bodies: *const Handle,
    pub context: Handle,
}

/// `CUgraphNodeParams`, and the runtime's `cudaGraphNodeParams`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct NodeParams {
    pub node_type: u32,
    reserved: [u32; 3],
    payload: [MaybeUninit<u64>; 30],
}

impl NodeParams {
    pub fn new<T: Copy>(node_type: u32, payload: T) -> Self {
        let mut parameters = Self {
            node_type,
            reserved: [0; 3],
            payload: [MaybeUninit::new(0); 30],
        };
        parameters.set(payload);
        parameters
    }

    /// # Safety
    ///
    /// `T` must be the member of the union that was filled in.
    pub unsafe fn get<T: Copy>(&self) -> T {
        const { assert!(size_of::<T>() <= 240 && align_of::<T>() <= 8) };
        // SAFETY: it fits, and the caller vouches for its contents.
        unsafe { self.payload.as_ptr().cast::<T>().read() }
    }

    pub fn set<T: Copy>(&mut self, payload: T) {
        const { assert!(size_of::<T>() <= 240 && align_of::<T>() <= 8) };
        // SAFETY: it fits.
        unsafe { self.payload.as_mut_ptr().cast::<T>().write(payload) }
    }
}

/// `CUDA_GRAPH_INSTANTIATE_PARAMS`.
#[derive(Default)]
#[repr(C)]
pub struct InstantiateParams {
    pub flags: u64,
    pub upload_stream: Handle,
    pub failed_node: Handle,
    pub outcome: u32,
}

/// `CUgraphExecUpdateResultInfo`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub struct UpdateReport {
    pub outcome: u32,
    pub node: Handle,
    pub dependency: Handle,
}
