//! Nodes that run their bodies as a value that kernels set says.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use uvmprof_virtual_abi::*;

use crate::context::Context;
use crate::handles::{Kind, Table};

/// An executable keeps its conditions after their graph is destroyed.
static CONDITIONS: Table<Weak<Condition>> = Table::new(Kind::Condition);

/// `CU_GRAPH_COND_ASSIGN_DEFAULT`.
const ASSIGN_DEFAULT: u32 = 1;

pub struct Condition {
    pub handle: Handle,
    context_id: u64,
    default: Option<u32>,
    value: AtomicU32,
    has_node: AtomicBool,
}

impl Condition {
    pub fn create(context: &Context, default: u32, flags: u32) -> Result<Arc<Self>> {
        ensure(flags <= ASSIGN_DEFAULT, Error::InvalidValue)?;
        Ok(Arc::new_cyclic(|weak| Self {
            handle: CONDITIONS.insert(Arc::new(weak.clone())),
            context_id: context.id,
            default: (flags == ASSIGN_DEFAULT).then_some(default),
            value: AtomicU32::new(0),
            has_node: false.into(),
        }))
    }

    /// Only the context that a condition was made for may use it.
    pub fn get(handle: Handle, context: &Context) -> Result<Arc<Self>> {
        let found = CONDITIONS.get(handle).ok().and_then(|weak| weak.upgrade());
        given(found.filter(|found| found.context_id == context.id))
    }

    pub fn set(&self, value: u32) {
        self.value.store(value, SeqCst);
    }

    pub fn reset(&self) {
        self.default.inspect(|&value| self.set(value));
    }

    pub fn has_node(&self) -> bool {
        self.has_node.load(SeqCst)
    }
}

impl Drop for Condition {
    fn drop(&mut self) {
        let _ = CONDITIONS.remove(self.handle);
    }
}

/// `CUgraphConditionalNodeType`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    If,
    While,
    Switch,
}

pub struct Conditional<Body> {
    pub form: Form,
    pub bodies: Vec<Body>,
    /// The program is given a pointer to these.
    pub body_handles: Vec<Handle>,
    condition: Arc<Condition>,
}

impl<Body> Conditional<Body> {
    /// `create` makes an empty body, and gives its handle too.
    pub fn new(
        requested: &ConditionalNodeParams,
        create: impl Fn() -> (Body, Handle),
    ) -> Result<Self> {
        let condition = Condition::get(requested.condition, &*Context::named(requested.context)?)?;
        let form = match (requested.kind, requested.body_count) {
            (0, 1 | 2) => Form::If,
            (1, 1) => Form::While,
            (2, 1..) => Form::Switch,
            _ => return Err(Error::InvalidValue),
        };
        ensure(!condition.has_node.swap(true, SeqCst), Error::InvalidValue)?;
        let (bodies, body_handles) = (0..requested.body_count).map(|_| create()).unzip();
        Ok(Self {
            form,
            bodies,
            body_handles,
            condition,
        })
    }

    /// The position of the body to run now. There may be none there.
    pub fn choice(&self) -> usize {
        match (self.form, self.condition.value.load(SeqCst)) {
            (Form::Switch, value) => value as usize,
            (_, value) => (value == 0).into(),
        }
    }
}
