//! What one call launches in one context.

use smallvec::SmallVec;
use uvmprof_cuda_abi::Shape;
use uvmprof_trace as trace;

use super::arguments::Arguments;
use super::streams::ContextStream;
use crate::driver::Function;
use crate::os::counter::{Counter, CounterGuard};

/// The stream that a graph is launched on, as seen from another context that has kernels in the
/// graph. There a *proxy* stream of ours takes their openers and collectors.
#[derive(Clone)]
pub struct LaunchingStream {
    pub queue: ContextStream,
    /// Our entries in its queue.
    pub queued: Counter,
    /// If so, it gets none of our events, and those kernels' launches are merged.
    pub is_full: bool,
}

impl LaunchingStream {
    /// It and the proxy wait for each other, on both sides of the launch.
    pub fn count_events(&self) -> CounterGuard {
        self.queued.add(if self.is_full { 0 } else { 4 })
    }
}

/// The kernels that one call runs in one context.
pub struct LaunchPart {
    pub functions: SmallVec<[Function; 1]>,
    /// Of each function. `None` if that is unknown, or a graph runs it in several shapes.
    pub shapes: SmallVec<[Option<Shape>; 1]>,
    /// Where its collector goes.
    pub queue: ContextStream,
    /// Where the kernels are really queued, if that is a stream of another context.
    pub launcher: Option<LaunchingStream>,
    pub arguments: Arguments,
    pub is_graph: bool,
    /// Whether it may start before the stream's previous kernel has ended.
    pub is_programmatic: bool,
}

impl LaunchPart {
    /// One for each function, or none unless all are known.
    pub fn known_shapes(&self) -> Vec<trace::Shape> {
        let known = |shape: &Option<Shape>| {
            shape.map(|it| trace::Shape {
                grid: it.grid.0,
                block: it.block.0,
            })
        };
        Option::from_iter(self.shapes.iter().map(known)).unwrap_or_default()
    }
}
