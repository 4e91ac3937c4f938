//! Records one launch of a graph: an epoch on each GPU that runs its kernels, its copies, and
//! the memory that it allocates and frees.

use std::collections::HashSet;

use super::Step;
use crate::allocations::Block;
use crate::copies;
use crate::driver::{self, SUCCESS, Status, Stream, Task};
use crate::launches::{self, Part, Queue};
use crate::session::Session;
use crate::sites::Origin;

pub fn run(session: &Session, steps: &[Step], stream: Stream, call: &dyn Fn() -> Status) -> Status {
    let tasks = || (steps.iter().filter(|step| step.enabled)).flat_map(|step| &step.tasks);
    let parts = match parts_of(session, tasks(), stream) {
        Ok(parts) => parts,
        Err(error) => return launches::despite(error, call),
    };
    // Its memory needs bitmaps before its kernels run.
    for task in tasks() {
        if let Task::Allocate(address, bytes) = *task {
            let block = Block::pooled(address, bytes);
            session.allocations.add(session, block, Origin::here());
        }
    }
    let start = session.clock.now();
    let status = launches::launch_parts(parts, call);
    if status == SUCCESS {
        let transfers = tasks().filter_map(|task| match task {
            Task::Transfer(transfer) => Some(*transfer),
            _ => None,
        });
        copies::record(session, stream, start, transfers);
    }
    for task in tasks() {
        match (*task, status) {
            (Task::Free(address), SUCCESS) => session.allocations.remove(session, address),
            (Task::Allocate(address, _), 1..) => session.allocations.remove(session, address),
            _ => {}
        }
    }
    status
}

fn parts_of<'t>(
    session: &Session,
    tasks: impl Iterator<Item = &'t Task>,
    stream: Stream,
) -> driver::Result<Vec<Part>> {
    let launching = Queue::of(stream)?;
    let (mut parts, mut seen) = (Vec::<Part>::new(), HashSet::new());
    for task in tasks {
        let Task::Kernel(function, home) = *task else {
            continue;
        };
        let context = home.unwrap_or(launching.context);
        if !seen.insert((function, context)) {
            continue;
        }
        if let Some(part) = parts.iter_mut().find(|part| part.queue.context == context) {
            part.functions.push(function);
            continue;
        }
        let carrier = (context != launching.context).then_some(launching);
        let stream = match carrier {
            Some(_) => (session.contexts.get(session, context)?).escort_of(stream.id()?)?,
            None => stream,
        };
        parts.push(Part {
            functions: vec![function],
            queue: Queue { context, stream },
            carrier,
        });
    }
    Ok(parts)
}
