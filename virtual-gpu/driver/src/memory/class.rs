//! What sort of memory something is, and so who may reach it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use uvmprof_virtual_abi::{AccessRule, Error, Location, Result, access, ensure};

use super::pool::Pool;
use crate::context::Context;
use crate::device::{Gpu, MAX_GPUS};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Device,
    Managed,
    Pinned,
    Registered { read_only: bool },
}

impl Kind {
    pub fn is_host(self) -> bool {
        matches!(self, Self::Pinned | Self::Registered { .. })
    }

    pub(super) fn alignment(self) -> u64 {
        if self == Self::Managed { 256 } else { 512 }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Device => "device",
            Self::Managed => "managed",
            Self::Pinned | Self::Registered { .. } => "pinned",
        }
    }
}

/// How memory came to be. Only the first two kinds belong to a context.
#[derive(Clone)]
pub enum Origin {
    Program(Arc<Context>),
    /// Variables, arrays and workspaces. A library's managed variables outlive any context.
    Driver(Option<Arc<Context>>),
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
            Origin::Program(owner) | Origin::Driver(Some(owner)) => Some(owner),
            _ => None,
        }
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

/// What each GPU may do with some memory. At first, nothing.
#[derive(Default)]
pub struct Rights([AtomicU32; MAX_GPUS as usize]);

impl Rights {
    pub fn of(&self, gpu: &Gpu) -> u32 {
        self.0[gpu.ordinal as usize].load(Relaxed)
    }

    pub fn set(&self, gpu: &Gpu, access: u32) {
        self.0[gpu.ordinal as usize].store(access, Relaxed);
    }

    pub fn clear(&self) {
        self.0
            .iter()
            .for_each(|right| right.store(access::NONE, Relaxed));
    }

    /// Applies all of `rules`, or none.
    pub fn apply(&self, rules: &[AccessRule]) -> Result {
        let checked = rules.iter().map(|rule| {
            let known = matches!(
                rule.access,
                access::NONE | access::READ | access::READ_WRITE
            );
            ensure(known, Error::InvalidValue)?;
            Ok((gpu_at(rule.location)?, rule.access))
        });
        for (gpu, access) in checked.collect::<Result<Vec<_>>>()? {
            self.set(gpu, access);
        }
        Ok(())
    }
}

pub fn gpu_at(location: Location) -> Result<&'static Gpu> {
    ensure(location.kind == Location::DEVICE, Error::InvalidValue)?;
    // Workers apply rules too, and may not call `Gpu::get`.
    let gpu = crate::driver::Driver::started()
        .gpus
        .get(location.id as usize);
    gpu.ok_or(Error::InvalidDevice)
}
