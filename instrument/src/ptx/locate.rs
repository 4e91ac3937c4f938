//! The part of a probe that differs by instruction: whether a lane makes the access, and where.

use uvmprof_ptx::{Instruction, Operand, Space, type_bytes};

use super::classify::{Extent, Touch};
use super::scopes::Scopes;

const ADDRESS: &str = "%uvmprof_address";
const BYTES: &str = "%uvmprof_bytes";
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
    let type_of = |name| scopes.find(name).map(|register| register.ty);
    match touch.cancel {
        Some(Operand::Integer(0)) => return None,
        Some(Operand::Name(name)) if type_of(name) == Some("pred") => {
            code.push(skip_if(name, true))
        }
        Some(Operand::Name(name)) => {
            let bits = 8 * type_of(name).and_then(type_bytes).unwrap_or(4);
            code.push(format!("setp.eq.b{bits} {SKIP}, {name}, 0;"));
            code.push(skip_if(SKIP, true));
        }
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
    match touch.extent {
        Extent::OnePage(_) => {}
        Extent::Bytes(size) => code.push(format!("mul.wide.u32 {BYTES}, {}, 1;", scalar(size))),
        Extent::Tile(tile, stride) => code.push(tile.locate_line(stride.map(scalar).as_deref())),
    }
    Some(code.join(" "))
}

/// A size or stride, which ptxas takes only as a register or a number.
fn scalar(operand: &Operand<'_>) -> String {
    match operand {
        Operand::Name(register) => (*register).into(),
        Operand::Integer(value) => value.to_string(),
        _ => "0".into(),
    }
}

fn skip_if(predicate: &str, value: bool) -> String {
    format!(
        "@{}{predicate} bra $uvmprof_done;",
        if value { "" } else { "!" }
    )
}
