//! The program's executable graphs, and the calls that change and launch them.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::last_launch::LastLaunch;
use super::reader::{ConditionalBodies, GraphReader, Step};
use super::run::run;
use super::split::{self, Pieces};
use super::twin::GraphTwin;
use crate::driver::{Executable, Graph, Node, SUCCESS, Status, Stream, Task};
use crate::recorder::arguments::Key;
use crate::recorder::session::Session;
use crate::recorder::{Twin, launches};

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
    twin: Option<GraphTwin>,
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
        let (steps, pieces) = (self.reader().steps(graph), self.split(graph));
        let can_repeat = pieces.is_none() && key_of(&steps).is_some_and(|key| !key.is_empty());
        let contents = Contents {
            twin: can_repeat
                .then(|| GraphTwin::of(&mut self.reader(), executable, graph))
                .flatten(),
            steps,
            pieces,
            last_launch: None,
        };
        (self.executables.lock()).insert(executable, Arc::new(Mutex::new(contents)));
    }

    /// `graph` has the shape of the original, with its nodes in the same order.
    pub fn updated(&self, executable: Executable, graph: Graph) {
        self.change(executable, |contents| {
            for (step, new) in contents.steps.iter_mut().zip(self.reader().steps(graph)) {
                (step.tasks, step.key) = (new.tasks, new.key);
            }
            contents
                .twin
                .take_if(|twin| twin.update(&mut self.reader(), graph).is_none());
            contents.pieces = self.split(graph);
        })
    }

    /// `repeat` makes the program's call on another graph's node.
    pub fn node_updated(
        &self,
        executable: Executable,
        node: Node,
        task: Task,
        repeat: impl Fn(Executable, Node) -> Status,
    ) {
        self.change(executable, |contents| {
            let Some(index) = contents.steps.iter().position(|step| step.node == node) else {
                contents.twin = None;
                return (self.session.sink)
                    .gap("a change to a node inside a child graph is not followed");
            };
            let (mut reader, step) = (self.reader(), &mut contents.steps[index]);
            step.tasks = reader.expand(task);
            step.key = reader.key(&step.tasks);
            contents
                .twin
                .take_if(|twin| twin.set_node(&mut reader, index, task, &repeat).is_none());
            let piece = contents.pieces.as_ref().map(|pieces| pieces.piece(index));
            if piece.is_some_and(|(executable, node)| repeat(executable, node) != SUCCESS) {
                split::warn_unsplit("the driver refused to update a node's copy");
                contents.pieces = None;
            }
        })
    }

    pub fn node_enabled(&self, executable: Executable, node: Node, enabled: bool) {
        self.change(executable, |contents| {
            let index = contents.steps.iter().position(|step| step.node == node);
            index.inspect(|index| contents.steps[*index].enabled = enabled);
            contents.twin.take_if(|twin| {
                index
                    .and_then(|index| twin.enable(index, enabled))
                    .is_none()
            });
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
            twin,
            last_launch,
        } = &mut *contents.lock();
        let mut tasks = steps.iter().flat_map(|step| &step.tasks);
        if pieces.is_none() && !tasks.any(|task| matches!(task, Task::Kernel(..))) {
            return run(session, steps, stream, &call, None);
        }
        LastLaunch::then(last_launch, session, stream, || match pieces {
            None => match twin
                .as_ref()
                .and_then(|twin| Some((key_of(steps)?, twin.executable)))
            {
                Some((key, twin)) => run(
                    session,
                    steps,
                    stream,
                    &call,
                    Some(Twin::Graph(&key, &|| repeat(twin))),
                ),
                None => run(session, steps, stream, &call, None),
            },
            Some(pieces) => pieces.launch(|index, piece| match steps.get(index) {
                Some(step) if !step.enabled => SUCCESS,
                step => run(
                    session,
                    step.map_or(&[], std::slice::from_ref),
                    stream,
                    &|| repeat(piece),
                    None,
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

fn key_of(steps: &[Step]) -> Option<Key> {
    let keys = steps
        .iter()
        .filter(|step| step.enabled)
        .map(|step| step.key.as_deref());
    Some(keys.collect::<Option<Vec<_>>>()?.concat().into())
}
