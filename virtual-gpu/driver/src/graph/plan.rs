//! A snapshot of a graph, checked and ready to run.

use std::collections::HashMap;
use std::sync::Arc;

use uvmprof_virtual_abi::{Handle, node_type};

use super::user_object::References;
use super::{Graph, Work};
use crate::streams::event::EventRecord;
use crate::work::condition::Condition;

/// `CUgraphInstantiateResult`.
#[derive(Clone, Copy)]
pub enum InstantiateFailure {
    Cycle = 2,
    UnsupportedNode = 3,
    UnusedCondition = 5,
}

/// What a conditional node's bodies may hold.
const BODY_TYPES: [u32; 6] = [
    node_type::KERNEL,
    node_type::COPY,
    node_type::MEMSET,
    node_type::CHILD,
    node_type::EMPTY,
    node_type::CONDITIONAL,
];

#[derive(Clone)]
pub struct Plan {
    /// In the order in which their nodes were added.
    pub steps: Vec<Step>,
    /// Positions in `steps`, each later than all that it depends on.
    order: Vec<usize>,
    pub conditions: Vec<Arc<Condition>>,
    _references: References,
}

#[derive(Clone)]
pub struct Step {
    pub node: Handle,
    pub node_id: u64,
    pub work: Work,
    pub enabled: bool,
    /// Those of a child graph or conditional node.
    pub bodies: Vec<Plan>,
    pub dependencies: Vec<usize>,
    pub dependents: Vec<usize>,
    /// In a launch, the record that an event node makes or waits for.
    pub record: Option<EventRecord>,
}

impl Plan {
    /// Fails with the node at fault, if one is.
    pub fn of(graph: &Graph) -> Result<Self, (InstantiateFailure, Handle)> {
        Self::nested(graph, false)
    }

    fn nested(graph: &Graph, is_conditional: bool) -> Result<Self, (InstantiateFailure, Handle)> {
        let contents = graph.contents.lock();
        if !contents
            .conditions
            .iter()
            .all(|condition| condition.has_node())
        {
            return Err((InstantiateFailure::UnusedCondition, Handle::NULL));
        }
        let mut steps = Vec::new();
        for node in &contents.nodes {
            let work = node.work();
            if is_conditional && !BODY_TYPES.contains(&work.node_type()) {
                return Err((InstantiateFailure::UnsupportedNode, node.handle));
            }
            let is_conditional = is_conditional || matches!(work, Work::Conditional(_));
            let bodies = work
                .bodies()
                .iter()
                .map(|body| Self::nested(body, is_conditional));
            steps.push(Step {
                node: node.handle,
                node_id: node.id,
                bodies: bodies.collect::<Result<_, _>>()?,
                work,
                enabled: true,
                dependencies: Vec::new(),
                dependents: Vec::new(),
                record: None,
            });
        }
        let positions: HashMap<_, _> = steps.iter().map(|step| step.node).zip(0..).collect();
        for edge in &contents.edges {
            let (from, to): (usize, usize) = (positions[&edge.from.node], positions[&edge.to]);
            steps[to].dependencies.push(from);
            steps[from].dependents.push(to);
        }
        Ok(Self {
            order: sorted(&steps).ok_or((InstantiateFailure::Cycle, Handle::NULL))?,
            steps,
            conditions: contents.conditions.clone(),
            _references: contents.references.clone(),
        })
    }

    /// Visits every enabled step at any depth, each after those that it depends on.
    pub fn visit(&mut self, visitor: &mut dyn FnMut(&mut Step)) {
        for &at in &self.order {
            let step = &mut self.steps[at];
            if step.enabled {
                visitor(step);
                step.bodies.iter_mut().for_each(|body| body.visit(visitor));
            }
        }
    }

    pub fn step_of(&mut self, node_id: u64) -> Option<&mut Step> {
        self.steps
            .iter_mut()
            .find_map(|step| match step.node_id == node_id {
                true => Some(step),
                false => step
                    .bodies
                    .iter_mut()
                    .find_map(|body| body.step_of(node_id)),
            })
    }
}

/// Counts down what each step still waits for.
pub struct Countdown(Vec<usize>);

impl Countdown {
    /// Also gives the steps that wait for nothing.
    pub fn start(steps: &[Step]) -> (Self, Vec<usize>) {
        let waiting: Vec<_> = steps.iter().map(|step| step.dependencies.len()).collect();
        let ready = (0..steps.len()).filter(|&at| waiting[at] == 0).collect();
        (Self(waiting), ready)
    }

    /// The steps that were waiting only for `finished`.
    pub fn finish(&mut self, finished: &Step) -> impl Iterator<Item = usize> {
        finished.dependents.iter().copied().filter(|&next| {
            self.0[next] -= 1;
            self.0[next] == 0
        })
    }
}

fn sorted(steps: &[Step]) -> Option<Vec<usize>> {
    let (mut countdown, mut order) = Countdown::start(steps);
    for done in 0..steps.len() {
        order.extend(countdown.finish(&steps[*order.get(done)?]));
    }
    Some(order)
}
