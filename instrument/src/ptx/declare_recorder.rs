//! Declares the variable through which probes find the recorder, and what detailed probes call.

use uvmprof_runtime_device::{detail_function, module_prologue};

use super::unit::Unit;

pub fn declare_recorder(unit: &mut Unit<'_, '_>) {
    if unit.recorder_end.is_none() {
        unit.declare(&module_prologue());
    }
    if unit.is_detailed() {
        unit.declare(&detail_function());
    }
}
