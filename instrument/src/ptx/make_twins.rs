//! Gives a kernel a *twin*, a copy without probes, if its accesses depend on nothing but its launch.

use std::collections::HashSet;
use std::ops::Range;

use uvmprof_ptx::{
    Analysis, Function, FunctionKind, Instruction, Module, Operand, Space, StatementKind,
};
use uvmprof_runtime_device::TWIN_SUFFIX;

use super::calls::Callees;
use super::classify::{Effect, Extent, access_bytes, classify};
use super::declare_manifests::bytes_of;
use super::dependence::{Dependence, Value};
use super::no_access::no_access;
use super::reach::Reach;
use super::unit::Unit;

const MAX_COPY_CHAIN: usize = 16;

pub fn make_twins(unit: &mut Unit<'_, '_>) {
    let module = match (&unit.reach, unit.plain) {
        _ if unit.options.is_refused => return,
        (Reach::Everything, _) => unit.module,
        (_, Some(plain)) => plain,
        _ => return,
    };
    // After all other code, so that its lines keep their numbers.
    let Some(last) = unit.module.functions().last() else {
        return;
    };
    for kernel in module
        .functions()
        .filter(|it| it.kind == FunctionKind::Entry)
    {
        let Some(manifest) = unit.own_manifests.get_mut(kernel.name) else {
            continue;
        };
        let Some(key) = key_of(module, kernel, unit.options.relocatable) else {
            continue;
        };
        let text = &module.source[kernel.span.clone()];
        let Some((linkage, rest)) = text.split_once(".entry") else {
            continue;
        };
        let rest = rest.replacen(kernel.name, &format!("{}{TWIN_SUFFIX}", kernel.name), 1);
        unit.rewrite
            .insert(last.span.end, format!("\n{linkage}.entry{rest}"));
        manifest.key = Some(key);
    }
}

/// The bytes of each parameter that reach an address, or a branch that guards one. `None` if anything else does.
fn key_of(
    module: &Module<'_>,
    kernel: &Function<'_>,
    is_relocatable: bool,
) -> Option<Vec<(usize, Range<usize>)>> {
    let body = kernel.body.as_ref()?;
    let analysis = Analysis::of(body);
    let values = Dependence::of(module, kernel, &analysis, is_relocatable)?;
    // The twin would have a second one.
    let has_own_variable = body.statements.iter().any(|it| {
        matches!(&it.kind, StatementKind::Variables(all) if all.iter().any(|it| matches!(it.space, Space::Global | Space::Const)))
    });
    if values.callees != Callees::Inert || has_own_variable {
        return None;
    }
    let (no_access, mut uses) = (no_access(module, kernel, &analysis), Vec::new());
    for at in (0..body.statements.len()).filter(|at| !no_access.contains(at)) {
        let Some(instruction) = body.instruction(at) else {
            continue;
        };
        let Effect::Touches(touch) = classify(instruction) else {
            continue;
        };
        let extent = match touch.extent {
            Extent::OnePage(_) => None,
            Extent::Bytes(bytes) => Some(bytes),
            Extent::Tile(_, stride) => stride,
        };
        let (address, mut worst) = (Operand::Address(touch.address), values.guard(at));
        let mut names = Vec::from_iter(instruction.guard.map(|it| it.predicate));
        for operand in [Some(&address), extent, touch.cancel].into_iter().flatten() {
            worst = worst.join(values.value(operand));
            operand.for_each_name(&mut |name| names.push(name));
        }
        if worst == Value::Data {
            return None;
        }
        uses.push((at, names));
    }

    let mut needed: HashSet<_> = uses.iter().flat_map(|(_, names)| names.clone()).collect();
    let (mut key, slice) = (Vec::new(), values.slice(uses));
    let instructions = || {
        slice
            .iter()
            .filter_map(|at| Some((*at, body.instruction(*at)?)))
    };
    needed.extend(instructions().flat_map(|(_, it)| it.read()));
    for (at, load) in instructions().filter(|(_, it)| it.opcode == "ld") {
        match bytes_loaded(load, at, &values) {
            // One load may fetch several fields of a struct.
            Some((index, bytes)) => {
                let elements = load.written();
                let width = bytes.len() / elements.len().max(1);
                let starts = bytes
                    .step_by(width.max(1))
                    .zip(elements)
                    .filter(|(_, name)| needed.contains(name));
                key.extend(starts.map(|(start, _)| (index, start..start + width)));
            }
            // Its address was worked out from that of a parameter.
            None => {
                let taken = instructions()
                    .filter(|(_, it)| it.opcode != "ld")
                    .flat_map(|(_, it)| it.read());
                let whole = |index: usize| (index, 0..bytes_of(&kernel.parameters[index]) as usize);
                key.extend(taken.filter_map(|name| values.parameter(name)).map(whole));
            }
        }
    }
    key.sort_by_key(|(index, bytes)| (*index, bytes.start));
    key.dedup_by(|(index, bytes), (earlier, joined)| {
        let joins = index == earlier && bytes.start <= joined.end;
        joined.end = joined.end.max(if joins { bytes.end } else { 0 });
        joins
    });
    let fits = |(index, bytes): &(usize, Range<usize>)| {
        bytes.end <= bytes_of(&kernel.parameters[*index]) as usize
    };
    key.iter().all(fits).then_some(key)
}

fn bytes_loaded(
    load: &Instruction<'_>,
    at: usize,
    values: &Dependence<'_>,
) -> Option<(usize, Range<usize>)> {
    let &Operand::Address(address) = load.operands.get(1)? else {
        return None;
    };
    let copied = |&(name, at): &(&str, usize)| {
        let definition = values.analysis.only_definition(name, at)?;
        let copy = values.analysis.body.instruction(definition)?;
        match (copy.opcode, &copy.operands[..]) {
            ("mov", &[Operand::Name(_), Operand::Name(from)]) => Some((from, definition)),
            _ => None,
        }
    };
    let mut sources = std::iter::successors(Some((address.base?, at)), copied).take(MAX_COPY_CHAIN);
    let index = sources.find_map(|(name, _)| values.parameter(name))?;
    let start = usize::try_from(address.offset).ok()?;
    Some((index, start..start + access_bytes(load) as usize))
}
