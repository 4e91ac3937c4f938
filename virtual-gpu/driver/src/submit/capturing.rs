//! The graph that a capture fills.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use uvmprof_virtual_abi::{Handle, Result};

use crate::graph::Graph;
use crate::streams::capture::{self, Dependency, Mode};
use crate::streams::stream::Stream;

/// Captures into a new graph, or into `existing` after some of its nodes.
pub fn begin(
    stream: &Stream,
    mode: Mode,
    existing: Option<(Arc<Graph>, Vec<Dependency>)>,
) -> Result {
    let (graph, dependencies) = existing.unzip();
    capture::begin(stream, mode, &dependencies.unwrap_or_default(), || {
        let is_temporary = graph.is_none();
        let graph = graph.unwrap_or_else(Graph::create);
        let was_held = graph.held.swap(true, Relaxed);
        Box::new(HeldGraph {
            graph,
            is_temporary,
            was_held,
        })
    })
}

struct HeldGraph {
    graph: Arc<Graph>,
    /// Whether the graph was made for this capture, and so goes if that fails.
    is_temporary: bool,
    was_held: bool,
}

impl capture::Target for HeldGraph {
    fn graph(&self) -> Handle {
        self.graph.handle
    }

    fn check_dependencies(&self, dependencies: &[Dependency]) -> Result {
        self.graph.check_dependencies(dependencies)
    }

    fn keep(&mut self) {
        self.is_temporary = false;
    }
}

impl Drop for HeldGraph {
    fn drop(&mut self) {
        self.graph.held.store(self.was_held, Relaxed);
        if self.is_temporary {
            self.graph.discard();
        }
    }
}
