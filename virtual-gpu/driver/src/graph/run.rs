//! Running a plan. Steps that do not depend on each other run on threads of their own.

use std::collections::{HashMap, VecDeque};
use std::thread::{self, Scope};

use parking_lot::{Mutex, MutexGuard};

use super::Work;
use super::plan::{Countdown, Plan, Step};
use crate::context::Context;
use crate::scheduling::queue;
use crate::work::condition::Form;

/// As many kernels as hardware runs at once.
const MAX_THREADS: usize = 128;

pub struct Launch<'a> {
    /// That of the stream.
    pub context: &'a Context,
    /// The launch's number in the log, by GPU.
    pub numbers: &'a HashMap<i32, u64>,
}

struct Frontier {
    countdown: Countdown,
    ready: VecDeque<usize>,
    threads: usize,
}

impl Launch<'_> {
    pub fn run(&self, plan: &Plan) {
        plan.conditions
            .iter()
            .for_each(|condition| condition.reset());
        let (countdown, ready) = Countdown::start(&plan.steps);
        let frontier = Mutex::new(Frontier {
            countdown,
            ready: ready.into(),
            threads: 1,
        });
        thread::scope(|scope| self.follow(scope, plan, &frontier, None));
    }

    /// Runs `first`, then ready steps until there are none.
    fn follow<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        plan: &'s Plan,
        shared: &'s Mutex<Frontier>,
        mut first: Option<usize>,
    ) {
        let mut frontier = shared.lock();
        while let Some(at) = first.take().or_else(|| frontier.ready.pop_front()) {
            while frontier.threads < MAX_THREADS
                && let Some(other) = frontier.ready.pop_front()
            {
                frontier.threads += 1;
                queue::spawn_helper(scope, move || self.follow(scope, plan, shared, Some(other)));
            }
            MutexGuard::unlocked(&mut frontier, || self.perform(&plan.steps[at]));
            let Frontier {
                countdown, ready, ..
            } = &mut *frontier;
            ready.extend(countdown.finish(&plan.steps[at]));
        }
        frontier.threads -= 1;
    }

    /// Events are recorded even after a fault, so that nothing waits for ever.
    fn perform(&self, step: &Step) {
        match (&step.work, &step.record) {
            _ if !step.enabled => {}
            (Work::RecordEvent(_), Some(record)) => record.fulfil(),
            (Work::WaitEvent(_), Some(record)) => record.wait(),
            (Work::Child(_), _) => self.run(&step.bodies[0]),
            (Work::Conditional(conditional), _) => {
                while let Some(body) = step.bodies.get(conditional.choice()) {
                    self.run(body);
                    if conditional.form != Form::While || self.context.check().is_err() {
                        break;
                    }
                }
            }
            (work, _) => {
                let own = work.kernel_context();
                work.run(
                    self.context,
                    own.map_or(0, |own| self.numbers[&own.gpu.ordinal]),
                );
                // A fault on another GPU must stop the rest of the graph too.
                if let Some(Err(fault)) = own.map(|own| own.check()) {
                    self.context.fail(fault);
                }
            }
        }
    }
}
