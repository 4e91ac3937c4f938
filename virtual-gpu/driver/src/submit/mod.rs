//! Giving work to a stream, which queues it or captures it.

pub mod capturing;
pub mod stream_ordered;
pub mod transfers;

use uvmprof_virtual_abi::Result;

use crate::graph::{Graph, Work};
use crate::scheduling::queue::Marker;
use crate::streams::capture::{self, Dependency};
use crate::streams::stream::Stream;

/// Queues `work` and gives the point after it, unless the stream captures it.
pub fn work(stream: &Stream, work: Work) -> Result<Option<Marker>> {
    let add_node = |graph, work, after: &[Dependency]| Graph::get(graph)?.add(work, after);
    let Some(work) = capture::offer(stream, work, add_node)? else {
        return Ok(None);
    };
    stream.queue.wait_for_space();
    let launch = work
        .kernel_context()
        .map(|context| context.gpu.next_launch());
    let context = stream.context.clone();
    let job = move || work.run(&context, launch.unwrap_or_default());
    Ok(Some((stream.context.schedule).push(
        &stream.queue,
        launch.is_some(),
        job,
    )))
}
