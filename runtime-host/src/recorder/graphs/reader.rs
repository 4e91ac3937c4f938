//! Reads what a graph's nodes do.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::driver::{self, Context, Function, Graph, Node, Parameters, Task, Transfer};
use crate::recorder::arguments::{Arguments, Key, Words};
use crate::recorder::device::DeviceRecorder;
use crate::recorder::kernels::LoadedKernel;
use crate::recorder::session::Session;
use crate::recorder::{collectors, kernels, repeats};

/// The driver shows the bodies of a conditional node only when it makes the node.
pub type ConditionalBodies = Mutex<HashMap<Node, Vec<Graph>>>;

pub struct Step {
    /// In the graph that was instantiated. The program names the step by it.
    pub node: Node,
    /// One, or all of a child graph's.
    pub tasks: Vec<Task>,
    /// Those of all its kernels, if each has one.
    pub key: Option<Key>,
    pub enabled: bool,
}

/// Reads nodes' tasks, with child graphs flattened and kernels' contexts filled in.
pub struct GraphReader<'s> {
    session: &'s Session,
    conditional_bodies: &'s ConditionalBodies,
    contexts: Vec<Context>,
    homes: HashMap<Function, Option<Context>>,
}

impl<'s> GraphReader<'s> {
    pub fn new(session: &'s Session, conditional_bodies: &'s ConditionalBodies) -> Self {
        let mut contexts = session.contexts.handles();
        // The current one first: a `CUkernel` resolves in whichever is tried.
        let current = Context::current().ok();
        contexts.sort_by_key(|context| Some(*context) != current);
        Self {
            session,
            conditional_bodies,
            contexts,
            homes: HashMap::new(),
        }
    }

    pub fn steps(&mut self, graph: Graph) -> Vec<Step> {
        let nodes = graph.nodes().unwrap_or_else(|error| self.give_up(error));
        let step = |node: Node| {
            let tasks = match node.task() {
                Ok(task) => self.expand(task),
                Err(error) => self.give_up(error),
            };
            Step {
                node,
                key: self.key(&tasks),
                tasks,
                enabled: true,
            }
        };
        nodes.into_iter().map(step).collect()
    }

    pub fn expand(&mut self, task: Task) -> Vec<Task> {
        match task {
            Task::Child(child) => (self.steps(child).into_iter())
                .flat_map(|step| step.tasks)
                .collect(),
            Task::Kernel(function, home, parameters, shape) => {
                let home = self.home(function, home);
                let arguments = match self.words(function, home, parameters) {
                    Some(words) => words.into_iter().map(Some).collect(),
                    None => vec![None],
                };
                let kernel = Task::Kernel(function, home, parameters, shape);
                (arguments.into_iter().map(Task::Argument))
                    .chain([kernel])
                    .collect()
            }
            Task::Words(list, count) => {
                collectors::note_outside_wait();
                // SAFETY: the driver has just given or accepted that many.
                unsafe { Transfer::of_words(list as _, count) }
                    .map(Task::Transfer)
                    .collect()
            }
            Task::Wait => {
                collectors::note_outside_wait();
                Vec::new()
            }
            Task::Conditional(node) => self.conditional(node),
            _ => vec![task],
        }
    }

    /// What may be addresses among a kernel's arguments, if it reaches memory through nothing else.
    fn words(&self, function: Function, home: Option<Context>, given: Parameters) -> Option<Words> {
        self.with_kernel(function, home, |_, kernel| {
            Arguments::Given(given).words(&[kernel])
        })
    }

    /// Of tasks that have just been read.
    pub fn key(&self, tasks: &[Task]) -> Option<Key> {
        let mut key = Key::new();
        for task in tasks {
            if let Task::Kernel(function, home, given, shape) = *task {
                let own = |_: &_, kernel: Arc<LoadedKernel>| {
                    Arguments::Given(given).key(function, shape, &kernel)
                };
                key.extend(self.with_kernel(function, home, own)?);
            }
        }
        Some(key)
    }

    pub fn twin(&mut self, function: Function, home: Option<Context>) -> Option<Function> {
        let home = self.home(function, home);
        self.with_kernel(function, home, |recorder, kernel| {
            repeats::twin_of(self.session, recorder, &kernel)
        })
    }

    fn home(&mut self, function: Function, given: Option<Context>) -> Option<Context> {
        if given.is_some() || self.contexts.len() <= 1 {
            return given;
        }
        let find = || kernels::context_of(function, &self.contexts);
        *(self.homes.entry(function)).or_insert_with(|| driver::with_relaxed_capture(find))
    }

    /// Runs `work` in the kernel's context.
    fn with_kernel<T>(
        &self,
        function: Function,
        home: Option<Context>,
        work: impl FnOnce(&DeviceRecorder, Arc<LoadedKernel>) -> Option<T>,
    ) -> Option<T> {
        let (session, context) = (self.session, home.or(self.contexts.first().copied())?);
        let known = session.contexts.get(context).ok()?;
        let recorder = known.recorder()?;
        context
            .enter(|| Ok(work(recorder, session.kernel(recorder, function)?)))
            .ok()?
    }

    /// Only the GPU knows how often a body runs. Its probes tell, but its copies have none.
    fn conditional(&mut self, node: Node) -> Vec<Task> {
        let bodies = self.conditional_bodies.lock().get(&node).cloned();
        let Some(bodies) = bodies else {
            return self.give_up("a conditional node is of unknown origin");
        };
        let mut tasks: Vec<_> = (bodies.into_iter())
            .flat_map(|body| self.expand(Task::Child(body)))
            .collect();
        if tasks
            .extract_if(.., |task| matches!(task, Task::Transfer(_)))
            .count()
            > 0
        {
            (self.session.sink)
                .gap("copies and memsets in a graph's conditional nodes are not recorded");
        }
        tasks
    }

    fn give_up<T>(&self, error: impl Display) -> Vec<T> {
        self.session
            .sink
            .gap(format_args!("part of a graph is not recorded: {error}"));
        Vec::new()
    }
}
