//! Declares each kernel's manifest, which covers all that the kernel can reach in its file.

use std::collections::{HashMap, HashSet};

use uvmprof_ptx::{Function, FunctionKind, ItemKind, Linkage, Module, Space, Variable, type_bytes};
use uvmprof_runtime_device::{Manifest, Pool};

use super::calls::{STORED_RESULTS, call_targets, is_builtin, pointed_at};
use super::printing::{Literals, PRINTED_STRINGS};
use super::unit::Unit;

/// What a name at module scope adds to a manifest, and the names that it leads to.
#[derive(Default)]
struct Symbol<'m> {
    manifest: Manifest,
    mentions: HashSet<&'m str>,
}

/// In relocatable code, functions that other files may call get manifests too.
pub fn declare_manifests(unit: &mut Unit<'_, '_>) {
    let (module, relocatable, detailed) =
        (unit.module, unit.options.relocatable, unit.is_detailed());
    let bodies = std::mem::take(&mut unit.own_manifests);
    let pointed_at = pointed_at(module);
    let (symbols, tracer) = (symbols(module, bodies, &pointed_at), &unit.tracer);
    let manifest_of = |name| {
        let mut manifest = reachable_from(name, &symbols);
        manifest.detailed = detailed;
        if !relocatable {
            manifest.callees.remove(Manifest::POINTED_AT);
        }
        manifest
    };
    let (mut kernels, mut others) = (Vec::new(), Vec::new());
    for function in module.functions().filter(|each| each.body.is_some()) {
        let (name, is_kernel) = (function.name, function.kind == FunctionKind::Entry);
        let is_open = function.linkage != Linkage::Internal || pointed_at.contains(name);
        if !(is_kernel || relocatable && is_open) {
            continue;
        }
        let (mut manifest, findings) = (manifest_of(name), tracer.findings(name));
        (manifest.follows_pointers, manifest.polls) = (findings.follows_pointers, findings.polls);
        (manifest.unprobed).extend(findings.lends_memory.then(|| STORED_RESULTS.into()));
        if is_kernel {
            manifest.parameters = function.parameters.iter().map(bytes_of).collect();
            manifest.key = symbols[name].manifest.key.clone();
            // A grid's barrier takes a pool.
            let waits = manifest.polls || manifest.pools.contains(&Pool::ChildArguments);
            let asks = function
                .directives
                .iter()
                .any(|it| ["minnctapersm", "maxnreg"].contains(&it.name));
            if manifest.key.is_none() && !waits && !asks && !module.is_debug() {
                unit.may_lose_occupancy.push(name.into());
            }
            kernels.push((name, manifest));
        } else {
            others.push((name, manifest));
        }
    }
    if relocatable {
        others.extend(aliases(module).map(|(alias, _)| (alias, manifest_of(alias))));
        others.push((Manifest::POINTED_AT, manifest_of(Manifest::POINTED_AT)));
    }
    let all = kernels.iter().chain(&others);
    let declarations = Manifest::declarations(all.map(|(name, manifest)| (*name, manifest)));
    unit.declare(&declarations);
    kernels.retain(|(_, manifest)| !manifest.unprobed.is_empty());
    let unprobed = kernels
        .into_iter()
        .map(|(kernel, it)| (kernel.into(), Vec::from_iter(it.unprobed)));
    unit.unprobed = unprobed.collect();
}

pub fn bytes_of(parameter: &Variable<'_>) -> u32 {
    // A texture, sampler or surface is passed as a handle.
    let element = type_bytes(parameter.ty).unwrap_or(8) * parameter.vector;
    let counts = parameter.dimensions.iter().map(|it| it.unwrap_or(0) as u32);
    counts.fold(element, u32::saturating_mul)
}

fn aliases<'m>(module: &'m Module<'m>) -> impl Iterator<Item = (&'m str, &'m str)> {
    module.items.iter().filter_map(|item| match item.kind {
        ItemKind::Alias { alias, function } => Some((alias, function)),
        _ => None,
    })
}

fn symbols<'m>(
    module: &'m Module<'m>,
    mut bodies: HashMap<&'m str, Manifest>,
    pointed_at: &HashSet<&'m str>,
) -> HashMap<&'m str, Symbol<'m>> {
    let mut symbols: HashMap<_, Symbol<'_>> = HashMap::new();
    for variable in module.variables() {
        let symbol = symbols.entry(variable.name).or_default();
        if variable.space == Space::Global && !variable.name.starts_with("__uvmprof") {
            symbol.manifest.variables.insert(variable.name.into());
        }
        if let Some(initializer) = &variable.initializer {
            initializer.for_each_name(&mut |name| symbol.mentions.extend([name]));
        }
    }
    let functions: HashSet<_> = module.functions().map(|function| function.name).collect();
    for function in module.functions() {
        let symbol = symbols.entry(function.name).or_default();
        if function.linkage == Linkage::Extern && !is_builtin(function.name) {
            symbol.manifest.callees.insert(function.name.into());
        }
    }
    for (alias, function) in aliases(module) {
        symbols.entry(alias).or_default().mentions.insert(function);
    }
    let literals = Literals::new(module);
    for function in module.functions() {
        let Some(body) = &function.body else { continue };
        let mut mentions = names_in(function, &symbols);
        let mut manifest = bodies.remove(function.name).unwrap_or_default();
        if call_targets(function).any(|target| !functions.contains(target)) {
            mentions.insert(Manifest::POINTED_AT);
            manifest.callees.insert(Manifest::POINTED_AT.into());
        }
        if literals.prints_other_strings(body) {
            manifest.unprobed.insert(PRINTED_STRINGS.into());
        }
        symbols.insert(function.name, Symbol { manifest, mentions });
    }
    let any = symbols.entry(Manifest::POINTED_AT).or_default();
    any.mentions.extend(pointed_at);
    symbols
}

fn names_in<'m>(function: &Function<'m>, symbols: &HashMap<&str, Symbol<'_>>) -> HashSet<&'m str> {
    let mut names = HashSet::new();
    let instructions = function.body.iter().flat_map(|body| body.instructions());
    for operand in instructions.flat_map(|(_, instruction)| &instruction.operands) {
        operand.for_each_name(&mut |name| names.extend(symbols.contains_key(name).then_some(name)));
    }
    names
}

fn reachable_from(root: &str, symbols: &HashMap<&str, Symbol<'_>>) -> Manifest {
    let mut manifest = Manifest::default();
    let (mut visited, mut to_visit) = (HashSet::new(), vec![root]);
    while let Some(name) = to_visit.pop() {
        if let Some(symbol) = symbols.get(name).filter(|_| visited.insert(name)) {
            manifest.merge(&symbol.manifest);
            to_visit.extend(&symbol.mentions);
        }
    }
    manifest
}
