//! Declares each kernel's manifest, which covers all that the kernel can reach in its file.

use std::collections::{HashMap, HashSet};

use uvmprof_ptx::{Function, FunctionKind, Linkage, Module, Rewrite, Space};
use uvmprof_runtime_device::Manifest;

use super::calls::{call_targets, is_builtin};

/// What a name at module scope adds to a manifest, and the names that it leads to.
#[derive(Default)]
struct Symbol<'m> {
    manifest: Manifest,
    mentions: HashSet<&'m str>,
}

/// `bodies` has each defined function's manifest for its own instructions. In relocatable code,
/// functions that other files may call get manifests too. Returns those of the kernels.
pub fn declare_manifests<'m>(
    module: &'m Module<'m>,
    bodies: HashMap<&'m str, Manifest>,
    relocatable: bool,
    detailed: bool,
    rewrite: &mut Rewrite<'_>,
) -> Vec<(&'m str, Manifest)> {
    let symbols = symbols(module, bodies);
    let mut kernels = Vec::new();
    for function in module.functions().filter(|each| each.body.is_some()) {
        let is_kernel = function.kind == FunctionKind::Entry;
        if is_kernel || (relocatable && function.linkage != Linkage::Internal) {
            let manifest = Manifest {
                detailed,
                ..reachable_from(function.name, &symbols)
            };
            let declaration = manifest.declaration(function.name);
            rewrite.insert(module.header_end(), format!(" {declaration}"));
            kernels.extend(is_kernel.then_some((function.name, manifest)));
        }
    }
    kernels
}

fn symbols<'m>(
    module: &'m Module<'m>,
    mut bodies: HashMap<&'m str, Manifest>,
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
    for function in module.functions().filter(|each| each.body.is_some()) {
        let mut mentions = names_in(function, &symbols);
        // A call through a register may reach any function.
        if call_targets(function).any(|target| !functions.contains(target)) {
            let callable = module
                .functions()
                .filter(|each| each.kind == FunctionKind::Func);
            mentions.extend(callable.map(|each| each.name));
        }
        let manifest = bodies.remove(function.name).unwrap_or_default();
        symbols.insert(function.name, Symbol { manifest, mentions });
    }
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
