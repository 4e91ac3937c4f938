//! The end of a context, which owns something in almost every module.

use crate::code::unload;
use crate::context::Context;
use crate::memory::{allocate, heaps, ipc};
use crate::streams::{capture, event, stream};
use crate::texture;

/// Finishes the context's work, then frees all that it owns.
pub fn tear_down(context: &Context) {
    context.schedule.wait_for_everything();
    context.flush_output();
    context.mark_destroyed();
    capture::abandon_in_context(context.id);
    stream::destroy_all(context.id);
    event::destroy_all(context.id);
    unload::all_in_context(context.id);
    texture::destroy_all(context.id);
    ipc::close_all(context.id);
    heaps::free_all(context.id);
    allocate::free_all(context.id);
}
