//! Where a kernel's parameters and shared variables lie.

use std::collections::{BTreeSet, HashSet};

use uvmprof_ptx::{Function, Operand};

use super::{Image, Linker, Storage, Symbol};
use crate::window::RESERVED_SHARED_BYTES;
use crate::{Kernel, Parameter};

pub(crate) struct KernelLayout {
    /// The kernel's number among the program's functions.
    pub function: usize,
    /// The number and address of each shared variable that it can reach, ascending.
    shared: Vec<(usize, u64)>,
    static_end: u64,
    pub dynamic_start: u64,
}

impl KernelLayout {
    pub(super) fn new(
        function: usize,
        shared: impl Iterator<Item = (usize, Storage)>,
        dynamic_alignment: u64,
    ) -> Self {
        let mut end = RESERVED_SHARED_BYTES;
        let place = |(number, storage): (usize, Storage)| (number, storage.place_after(&mut end));
        Self {
            function,
            shared: shared.map(place).collect(),
            static_end: end,
            dynamic_start: end.next_multiple_of(dynamic_alignment.max(16)),
        }
    }

    pub fn shared_address(&self, number: usize) -> Option<u64> {
        let found = self
            .shared
            .binary_search_by_key(&number, |&(number, _)| number);
        found.ok().map(|index| self.shared[index].1)
    }

    pub(super) fn describe(&self, text: usize, function: &Function<'_>) -> Result<Kernel, String> {
        let parameters = parameter_offsets(function)?;
        let dimensions = |name| {
            let values = function.directive(name)?;
            Some([0, 1, 2].map(|axis| values.get(axis).copied().unwrap_or(1)))
        };
        Ok(Kernel {
            name: function.name.to_owned(),
            text,
            parameter_bytes: parameters.last().map_or(0, |last| last.offset + last.bytes),
            parameters,
            static_shared_bytes: u32::try_from(self.static_end - RESERVED_SHARED_BYTES)
                .map_err(|_| format!("`{}` has too much shared memory", function.name))?,
            max_threads: dimensions("maxntid"),
            required_threads: dimensions("reqntid"),
            required_cluster: dimensions("reqnctapercluster"),
            max_registers: dimensions("maxnreg").map(|values| values[0]),
        })
    }
}

pub(crate) fn parameter_offsets(kernel: &Function<'_>) -> Result<Vec<Parameter>, String> {
    let mut end = 0;
    let place = |parameter| {
        let storage = Storage::of(parameter)?;
        let offset = storage.place_after(&mut end) as usize;
        Ok(Parameter {
            offset,
            bytes: storage.bytes as usize,
        })
    };
    kernel.parameters.iter().map(place).collect()
}

/// What each defined function refers to.
pub(super) struct CallGraph {
    references: Vec<Vec<Symbol>>,
}

impl CallGraph {
    /// An indirect call is taken to reach any function whose address is taken anywhere.
    pub fn new(linker: &Linker<'_>) -> Self {
        let program = &linker.program;
        let mut taken: Vec<_> = program.images.iter().flat_map(Image::symbols).collect();
        let mut references = Vec::new();
        let mut indirect_callers = Vec::new();
        for (id, (site, function)) in linker.definitions.iter().enumerate() {
            let find = |name: &str| program.symbols.find(site.text, name);
            let mut used = program.functions[id].statics.clone();
            let mut names = HashSet::new();
            for (_, instruction) in function.body.iter().flat_map(|body| body.instructions()) {
                for operand in &instruction.operands {
                    match (instruction.opcode, operand) {
                        ("call", Operand::Name(name)) => match find(name) {
                            Some(callee) => used.push(callee),
                            None => indirect_callers.push(id),
                        },
                        _ => operand.for_each_name(&mut |name| names.extend([name])),
                    }
                }
            }
            for symbol in names.into_iter().filter_map(find) {
                match symbol {
                    Symbol::Function(_) => taken.push(symbol),
                    _ => used.push(symbol),
                }
            }
            references.push(used);
        }
        let is_device_function = |id: usize| {
            let definition = linker.definitions.get(id);
            definition.is_some_and(|(_, each)| each.kind == uvmprof_ptx::FunctionKind::Func)
        };
        taken.retain(|symbol| matches!(symbol, Symbol::Function(id) if is_device_function(*id)));
        indirect_callers.dedup();
        for id in indirect_callers {
            references[id].extend(&taken);
        }
        Self { references }
    }

    /// The numbers of the shared variables that `kernel` can reach, ascending.
    pub fn shared_variables(&self, kernel: usize) -> impl Iterator<Item = usize> {
        let mut shared = BTreeSet::new();
        let mut seen = HashSet::from([kernel]);
        let mut pending = vec![kernel];
        while let Some(function) = pending.pop() {
            for symbol in self.references.get(function).into_iter().flatten() {
                match *symbol {
                    Symbol::Function(callee) if seen.insert(callee) => pending.push(callee),
                    Symbol::Shared(number) => drop(shared.insert(number)),
                    _ => {}
                }
            }
        }
        shared.into_iter()
    }
}
