//! Branches, calls, and the ways in which a thread stops or pauses.

use crate::Fault;
use crate::code::{Action, Call};
use crate::decode::{Decoded, Decoder};
use crate::types::Type;

/// `bra{.uni} label`, `brx.idx{.uni} index, list`, `ret{.uni}` and `exit`
pub(super) fn jump(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    d.ignore(&["uni", "idx"]);
    let action = match opcode {
        "bra" => Action::Branch(d.label()?),
        "brx" => Action::BranchIndexed(d.source(Type::U32)?, d.branch_targets()?),
        "ret" => Action::Return,
        _ => Action::Exit,
    };
    d.emit(action);
    Ok(())
}

/// `call{.uni} {(results),} callee{, (arguments)}{, prototype or targets}`
pub(super) fn call(d: &mut Decoder<'_>) -> Decoded {
    d.ignore(&["uni"]);
    let (results, target, arguments) = (d.slots()?, d.source(Type::U64)?, d.slots()?);
    d.skip_operands();
    d.emit(Action::Call(Box::new(Call {
        target,
        arguments,
        results,
    })));
    Ok(())
}

/// `trap`, and `brkpt` with no debugger
pub(super) fn trap(d: &mut Decoder<'_>) -> Decoded {
    d.step(|_, _| Err(Fault::Trap));
    Ok(())
}

/// `nanosleep.u32 t`. The ISA allows a sleep of no time, so it only marks a loop as waiting.
pub(super) fn sleep(d: &mut Decoder<'_>) -> Decoded {
    let ty = d.integer_type()?;
    d.source(ty)?;
    d.step(|context, _| {
        context.spin.poll(0);
        Ok(())
    });
    Ok(())
}

/// `pmevent`, `setmaxnreg` and `griddepcontrol`, which affect only counters and scheduling
pub(super) fn tuning(d: &mut Decoder<'_>) -> Decoded {
    d.ignore(&[
        "mask",
        "inc",
        "dec",
        "sync",
        "aligned",
        "u32",
        "launch_dependents",
        "wait",
    ]);
    d.skip_operands();
    Ok(())
}
