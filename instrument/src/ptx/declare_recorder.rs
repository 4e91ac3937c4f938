//! Declares the variable through which probes find the recorder.

use uvmprof_runtime_device::module_prologue;

use super::unit::Unit;

pub fn declare_recorder(unit: &mut Unit<'_, '_>) {
    if unit.recorder_end.is_none() {
        unit.declare(&module_prologue());
    }
}
