//! The part of a probe that differs by instruction: whether a lane makes the access, and where.

use uvmprof_ptx::{Instruction, Operand, Space, type_bytes};

use super::classify::Touch;
use super::scopes::Scopes;

const ADDRESS: &str = "%uvmprof_address";
const SKIP: &str = "%uvmprof_skip";

/// Gives `None` if no lane can reach global memory.
pub fn locate(
    instruction: &Instruction<'_>,
    touch: &Touch<'_>,
    scopes: &Scopes<'_>,
) -> Option<String> {
    let mut code = Vec::new();
    if let Some(guard) = instruction.guard {
        code.push(skip_if(guard.predicate, guard.negated));
    }
    let is_predicate = |name| {
        scopes
            .find(name)
            .is_some_and(|register| register.ty == "pred")
    };
    match touch.source_limit {
        Some(Operand::Integer(0)) => return None,
        Some(Operand::Name(ignore)) if is_predicate(ignore) => code.push(skip_if(ignore, true)),
        Some(Operand::Name(size)) => code.extend([
            format!("setp.eq.b32 {SKIP}, {size}, 0;"),
            skip_if(SKIP, true),
        ]),
        Some(Operand::Not(keep)) => keep.for_each_name(&mut |keep| code.push(skip_if(keep, false))),
        _ => {}
    }

    let base = touch.address.base.unwrap_or("0");
    let mut generic = touch.generic;
    let load_base = match scopes
        .find(base)
        .map(|declared| (declared.space, type_bytes(declared.ty)))
    {
        Some((Space::Reg, Some(4))) => "cvt.u64.u32",
        Some((Space::Reg, Some(2))) => "cvt.u64.u16",
        Some((Space::Reg, _)) | None => "mov.b64",
        Some((Space::Global, _)) => {
            generic = false;
            "mov.u64"
        }
        Some(_) => return None,
    };
    code.push(format!("{load_base} {ADDRESS}, {base};"));
    if touch.address.offset != 0 {
        code.push(format!(
            "add.s64 {ADDRESS}, {ADDRESS}, {};",
            touch.address.offset
        ));
    }
    if generic {
        code.push(format!("isspacep.global {SKIP}, {ADDRESS};"));
        code.push(skip_if(SKIP, false));
        code.push(format!("cvta.to.global.u64 {ADDRESS}, {ADDRESS};"));
    }
    Some(code.join(" "))
}

fn skip_if(predicate: &str, value: bool) -> String {
    format!(
        "@{}{predicate} bra $uvmprof_done;",
        if value { "" } else { "!" }
    )
}
