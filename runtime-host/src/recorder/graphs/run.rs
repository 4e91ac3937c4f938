//! Records one launch of a graph: an epoch on each GPU that runs its kernels, its copies, and
//! the memory that it allocates and frees.

use std::collections::HashMap;

use super::reader::Step;
use crate::driver::{self, SUCCESS, Status, Stream, Task};
use crate::os::clock;
use crate::recorder::arguments::Arguments;
use crate::recorder::block::MemoryBlock;
use crate::recorder::part::LaunchPart;
use crate::recorder::session::Session;
use crate::recorder::streams::ContextStream;
use crate::recorder::{Twin, collectors, copies, launches};

pub fn run(
    session: &'static Session,
    steps: &[Step],
    stream: Stream,
    call: &dyn Fn() -> Status,
    twin: Option<Twin<'_>>,
) -> Status {
    let tasks = || (steps.iter().filter(|step| step.enabled)).flat_map(|step| &step.tasks);
    let mut parts = match parts_of(session, tasks(), stream) {
        Ok(parts) => parts,
        Err(error) => return launches::unrecorded(session.sink, error, call),
    };
    // Its memory needs bitmaps before its kernels run.
    for task in tasks() {
        if let Task::Allocate(memory, address, bytes) = *task {
            let block = MemoryBlock::pooled(memory, address, bytes);
            session.add_allocation(block);
        }
    }
    if parts.is_empty() {
        collectors::before_work(session, stream);
    }
    let start = clock::now();
    let status = launches::launch(session, &mut parts, call, twin);
    if status == SUCCESS {
        let transfers = tasks().filter_map(|task| match task {
            Task::Transfer(transfer) => Some(*transfer),
            _ => None,
        });
        copies::record(session, stream, start, transfers);
    }
    for task in tasks() {
        match (*task, status) {
            (Task::Free(address), SUCCESS) => session.allocations.remove(address),
            (Task::Allocate(_, address, _), _) if status != SUCCESS => {
                session.allocations.remove(address)
            }
            _ => {}
        }
    }
    status
}

fn parts_of<'t>(
    session: &Session,
    tasks: impl Iterator<Item = &'t Task> + Clone,
    stream: Stream,
) -> driver::Result<Vec<LaunchPart>> {
    let launching = ContextStream::of(stream)?;
    let (mut parts, mut places) = (Vec::<LaunchPart>::new(), HashMap::new());
    let words = tasks.clone().filter_map(|task| match task {
        Task::Argument(word) => Some(*word),
        _ => None,
    });
    let arguments = (words.collect::<Option<_>>()).map_or(Arguments::Unknown, Arguments::Words);
    let mut launcher = None;
    let own = session.contexts.behind(launching.context);
    for task in tasks {
        let Task::Kernel(function, home, _, shape) = *task else {
            continue;
        };
        let foreign = home.filter(|home| session.contexts.behind(*home) != own);
        let context = foreign.unwrap_or(launching.context);
        let part = parts.iter_mut().find(|part| part.queue.context == context);
        let next = part.as_ref().map_or(0, |part| part.functions.len());
        let index = *places.entry((function, context)).or_insert(next);
        if let Some(part) = part {
            if index == next {
                part.functions.push(function);
                part.shapes.push(Some(shape));
            }
            part.shapes[index]
                .take_if(|first| (first.grid, first.block) != (shape.grid, shape.block));
            continue;
        }
        let ask = || collectors::before_launching_elsewhere(session, launching);
        let launcher = foreign.map(|_| launcher.get_or_insert_with(ask).clone());
        let stream = match launcher {
            Some(_) => {
                (session.contexts.get(context)?).proxy_for(session.services, stream.id()?)?
            }
            None => stream,
        };
        parts.push(LaunchPart {
            functions: [function].into(),
            shapes: [Some(shape)].into(),
            queue: ContextStream { context, stream },
            launcher,
            arguments: arguments.clone(),
            is_graph: true,
            is_programmatic: false,
        });
    }
    Ok(parts)
}
