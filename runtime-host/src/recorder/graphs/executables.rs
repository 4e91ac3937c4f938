//! The program's executable graphs, and the calls that change and launch them.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::last_launch::LastLaunch;
use super::reader::{ConditionalBodies, GraphReader, Step};
use super::run::run;
use super::split::{self, Pieces};
use crate::driver::{Executable, Graph, Node, SUCCESS, Status, Stream, Task};
use crate::recorder::launches;
use crate::recorder::session::Session;

pub struct Graphs {
    session: &'static Session,
    executables: Mutex<HashMap<Executable, Arc<Mutex<Contents>>>>,
    conditional_bodies: ConditionalBodies,
}

struct Contents {
    /// In the order of `cuGraphGetNodes`.
    steps: Vec<Step>,
    /// If set, these run in the graph's place.
    pieces: Option<Pieces>,
    last_launch: Option<LastLaunch>,
}

impl Graphs {
    pub fn new(session: &'static Session) -> Self {
        Self {
            session,
            executables: Mutex::default(),
            conditional_bodies: Mutex::default(),
        }
    }

    pub fn node_added(&self, node: Node, bodies: Vec<Graph>) {
        if !bodies.is_empty() {
            self.conditional_bodies.lock().insert(node, bodies);
        }
    }

    pub fn instantiated(&self, executable: Executable, graph: Graph) {
        let contents = Contents {
            steps: self.reader().steps(graph),
            pieces: self.split(graph),
            last_launch: None,
        };
        (self.executables.lock()).insert(executable, Arc::new(Mutex::new(contents)));
    }

    /// `graph` has the shape of the original, with its nodes in the same order.
    pub fn updated(&self, executable: Executable, graph: Graph) {
        self.change(executable, |contents| {
            for (step, new) in contents.steps.iter_mut().zip(self.reader().steps(graph)) {
                step.tasks = new.tasks;
            }
            contents.pieces = self.split(graph);
        })
    }

    /// `repeat` makes the program's call on another graph's node.
    pub fn node_updated(
        &self,
        executable: Executable,
        node: Node,
        task: Task,
        repeat: impl FnOnce(Executable, Node) -> Status,
    ) {
        self.change(executable, |contents| {
            let Some(index) = contents.steps.iter().position(|step| step.node == node) else {
                return (self.session.sink)
                    .gap("a change to a node inside a child graph is not followed");
            };
            contents.steps[index].tasks = self.reader().expand(task);
            let piece = contents.pieces.as_ref().map(|pieces| pieces.piece(index));
            if piece.is_some_and(|(executable, node)| repeat(executable, node) != SUCCESS) {
                split::warn_unsplit("the driver refused to update a node's copy");
                contents.pieces = None;
            }
        })
    }

    pub fn node_enabled(&self, executable: Executable, node: Node, enabled: bool) {
        self.change(executable, |contents| {
            let step = contents.steps.iter_mut().find(|step| step.node == node);
            step.into_iter().for_each(|step| step.enabled = enabled);
        })
    }

    /// To be called before the program destroys it.
    pub fn forget(&self, executable: Executable) {
        let contents = self.executables.lock().remove(&executable);
        // That calls the driver, so the table must be unlocked by now.
        drop(contents);
    }

    /// The stream must not be capturing. `repeat` makes the program's call on another graph.
    pub fn launch(
        &self,
        executable: Executable,
        stream: Stream,
        call: impl Fn() -> Status,
        repeat: impl Fn(Executable) -> Status,
    ) -> Status {
        let session = self.session;
        let Some(contents) = self.get(executable) else {
            return launches::unrecorded(session.sink, "its graph is of unknown origin", call);
        };
        let Contents {
            steps,
            pieces,
            last_launch,
        } = &mut *contents.lock();
        let mut tasks = steps.iter().flat_map(|step| &step.tasks);
        if pieces.is_none() && !tasks.any(|task| matches!(task, Task::Kernel(..))) {
            return run(session, steps, stream, &call);
        }
        LastLaunch::then(last_launch, session, stream, || match pieces {
            None => run(session, steps, stream, &call),
            Some(pieces) => pieces.launch(|index, piece| match steps.get(index) {
                Some(step) if !step.enabled => SUCCESS,
                step => run(
                    session,
                    step.map_or(&[], std::slice::from_ref),
                    stream,
                    &|| repeat(piece),
                ),
            }),
        })
    }

    fn get(&self, executable: Executable) -> Option<Arc<Mutex<Contents>>> {
        self.executables.lock().get(&executable).cloned()
    }

    fn change(&self, executable: Executable, apply: impl FnOnce(&mut Contents)) {
        if let Some(contents) = self.get(executable) {
            apply(&mut contents.lock());
        }
    }

    fn reader(&self) -> GraphReader<'_> {
        GraphReader::new(self.session, &self.conditional_bodies)
    }

    fn split(&self, graph: Graph) -> Option<Pieces> {
        (self.session.services.settings.split_graphs).then(|| Pieces::split(graph))?
    }
}
