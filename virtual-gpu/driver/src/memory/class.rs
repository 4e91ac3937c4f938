//! What sort of memory something is, and so who may reach it.

use std::sync::Arc;

use uvmprof_virtual_abi::access;

use super::kind::Kind;
use super::pool::Pool;
use super::rights::Rights;
use crate::context::Context;
use crate::device::gpu::Gpu;

/// How memory came to be. Only the first three kinds belong to a context.
#[derive(Clone)]
pub enum Origin {
    Program(Arc<Context>),
    /// Variables, arrays and workspaces. A library's managed variables outlive any context.
    Driver(Option<Arc<Context>>),
    /// Another process's memory, which this context has opened.
    Imported(Arc<Context>),
    Pool(Arc<Pool>),
    Graph(Arc<Rights>),
    Mapped(Arc<Rights>),
}

/// Allocations share a chunk only if their classes are equal.
#[derive(Clone)]
pub struct Class {
    pub kind: Kind,
    pub gpu: &'static Gpu,
    pub origin: Origin,
}

impl Class {
    pub fn of_program(kind: Kind, context: Arc<Context>) -> Self {
        Self {
            kind,
            gpu: context.gpu,
            origin: Origin::Program(context),
        }
    }

    pub fn owner(&self) -> Option<&Arc<Context>> {
        match &self.origin {
            Origin::Program(owner) | Origin::Driver(Some(owner)) | Origin::Imported(owner) => {
                Some(owner)
            }
            _ => None,
        }
    }

    /// Whether `cuIpcGetMemHandle` takes it.
    pub fn is_ipc_capable(&self) -> bool {
        self.kind == Kind::Device && matches!(self.origin, Origin::Program(_))
    }

    pub fn owner_id(&self) -> Option<u64> {
        self.owner().map(|owner| owner.id)
    }

    pub fn pool(&self) -> Option<&Arc<Pool>> {
        match &self.origin {
            Origin::Pool(pool) => Some(pool),
            _ => None,
        }
    }

    /// Peer access opens only memory that belongs to a context.
    pub fn access_from(&self, context: &Context) -> u32 {
        match (self.rights(), self.kind, self.owner_id()) {
            (_, Kind::Managed, _) => access::READ_WRITE,
            (Some(rights), ..) => rights.of(context.gpu),
            (_, Kind::Registered { read_only: true }, _) => access::READ,
            (_, Kind::Device, Some(owner)) if !context.reaches(owner) => access::NONE,
            _ => access::READ_WRITE,
        }
    }

    pub(super) fn rights(&self) -> Option<&Rights> {
        match &self.origin {
            Origin::Pool(pool) => Some(&pool.rights),
            Origin::Graph(rights) | Origin::Mapped(rights) => Some(rights),
            _ => None,
        }
    }
}

impl PartialEq for Class {
    fn eq(&self, other: &Self) -> bool {
        let key = |class: &Self| {
            let (origin, rights) = (std::mem::discriminant(&class.origin), class.rights());
            (
                class.kind,
                origin,
                class.owner_id(),
                rights.map(std::ptr::from_ref),
            )
        };
        key(self) == key(other)
    }
}
