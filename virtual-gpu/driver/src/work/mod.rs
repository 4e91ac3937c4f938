//! Kernels, copies and all else that a stream runs or a graph holds.

pub mod condition;
pub mod grid;
mod progress;
mod rows;
mod running;
pub mod transfer;
pub mod words;

use std::sync::Arc;

use uvmprof_virtual_abi::{Error, Result, ensure, node_type};

use self::condition::Conditional;
use self::grid::Grid;
use self::transfer::{Copy, Fill};
use self::words::Words;
use crate::context::Context;
use crate::memory::graph_owned::GraphMemory;
use crate::streams::event::Event;

/// Something that a graph can hold. A stream can run the first five. `Body` is a nested graph.
#[derive(Clone)]
pub enum Work<Body> {
    Kernel(Arc<Grid>),
    Copy(Arc<Copy>),
    Fill(Arc<Fill>),
    Host {
        function: extern "C" fn(usize),
        data: usize,
    },
    Words(Arc<Words>),
    Empty,
    Child(Body),
    Conditional(Arc<Conditional<Body>>),
    RecordEvent(Arc<Event>),
    WaitEvent(Arc<Event>),
    Allocate(Arc<GraphMemory>),
    Free(Arc<GraphMemory>),
}

impl<Body> Work<Body> {
    pub fn node_type(&self) -> u32 {
        self.kind().0
    }

    pub fn label(&self) -> &str {
        self.kind().1
    }

    fn kind(&self) -> (u32, &str) {
        match self {
            Self::Kernel(grid) => (node_type::KERNEL, grid.name()),
            Self::Copy(_) => (node_type::COPY, "memcpy"),
            Self::Fill(_) => (node_type::MEMSET, "memset"),
            Self::Host { .. } => (node_type::HOST, "host"),
            Self::Words(_) => (node_type::WORD_OPERATIONS, "memory operations"),
            Self::Empty => (node_type::EMPTY, "empty"),
            Self::Child(_) => (node_type::CHILD, "child graph"),
            Self::Conditional(_) => (node_type::CONDITIONAL, "conditional"),
            Self::RecordEvent(_) => (node_type::RECORD_EVENT, "event record"),
            Self::WaitEvent(_) => (node_type::WAIT_EVENT, "event wait"),
            Self::Allocate(_) => (node_type::ALLOCATE, "allocate"),
            Self::Free(_) => (node_type::FREE, "free"),
        }
    }

    /// The graphs inside it.
    pub fn bodies(&self) -> &[Body] {
        match self {
            Self::Child(child) => std::slice::from_ref(child),
            Self::Conditional(conditional) => &conditional.bodies,
            _ => &[],
        }
    }

    /// What a node with this work has once it is given `new` parameters.
    pub fn succeeded_by(&self, new: Self) -> Result<Self> {
        ensure(self.node_type() == new.node_type(), Error::InvalidValue)?;
        match (self, new) {
            (Self::Kernel(old), Self::Kernel(new)) => {
                Ok(Self::Kernel(new.with_attributes(old.attributes.clone())?))
            }
            (_, new) => Ok(new),
        }
    }

    /// The context that a kernel runs in.
    pub fn kernel_context(&self) -> Option<&Arc<Context>> {
        match self {
            Self::Kernel(grid) => Some(grid.context()),
            _ => None,
        }
    }

    /// Runs on a stream of `context`, unless that has faulted. A kernel is logged as `launch`.
    /// Events and bodies are for the graph's launch to deal with.
    pub fn run(&self, context: &Context, launch: u64) {
        if context.check().is_err() {
            return;
        }
        match self {
            Self::Kernel(grid) => grid.run(launch),
            Self::Copy(copy) => copy.run(context.gpu),
            Self::Fill(fill) => fill.run(context.gpu),
            Self::Host { function, data } => {
                context.flush_output();
                function(*data);
            }
            Self::Words(words) => words.run(context),
            Self::Allocate(memory) => memory.allocate(),
            Self::Free(memory) => memory.free(),
            Self::Empty
            | Self::Child(_)
            | Self::Conditional(_)
            | Self::RecordEvent(_)
            | Self::WaitEvent(_) => {}
        }
    }
}
