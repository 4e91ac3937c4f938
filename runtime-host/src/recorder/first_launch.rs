//! Runs the probed copy of a kernel whose code was loaded without probes.

use std::ffi::CString;

use super::collectors;
use super::library_calls;
use super::load::postponed::Postponed;
use super::session::Session;
use crate::driver::{self, Function, Stream, functions};

/// With the attributes that the program gave its own.
pub fn probed_copy(session: &Session, handle: Function, stream: Stream) -> Option<Function> {
    // A call's arguments tell its pages for nothing, where compiling would take seconds.
    let postponed =
        Postponed::of(|| functions::code_of(handle)).filter(|_| !library_calls::is_running())?;
    let context = stream.context().ok()?;
    let known = session.contexts.get(context).ok()?;
    let recorder = known.recorder()?;
    let find = || {
        let (name, _, original) = functions::identify(handle)?;
        let _no_new_poller = session.services.loading.lock();
        let may_load = || {
            !original.is_loaded()
                || recorder.is_idle()
                || !collectors::may_wait_for_host(session, recorder) && !recorder.is_backed_up()
        };
        let Some(module) = postponed.copy_in(known.id, may_load) else {
            return Ok(None);
        };
        let copy = module.function(&CString::new(name.as_str()).unwrap_or_default())?;
        if !copy.is_loaded() && !may_load() {
            return Ok(None);
        }
        functions::note_own(copy, &name, module);
        functions::copy_preferences(copy, &name)?;
        copy.copy_attributes(original)?;
        Ok(Some(copy))
    };
    driver::with_relaxed_capture(|| context.enter(find)).ok()?
}
