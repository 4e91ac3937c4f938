//! From PTX texts to a program: who defines each name, and where everything lives.

mod image;
mod kernel;
mod storage;
mod symbols;

use std::sync::OnceLock;

use uvmprof_ptx::{self as ptx, FunctionKind, ItemKind, Linkage, Module, Space, StatementKind};

use crate::code::Code;
use crate::{LoadError, Program, Variable, VariableSpace};
pub(crate) use image::Image;
pub(crate) use kernel::{KernelLayout, parameter_offsets};
pub(crate) use storage::Storage;
pub(crate) use symbols::{Symbol, Symbols};

pub(crate) struct Function {
    pub name: String,
    /// The position of the text that defines or declares it.
    pub text: usize,
    /// Its definition, to be parsed again at its first call. `None` if no text has one.
    pub source: Option<String>,
    /// Whether its text is for debugging, and so not optimised.
    pub is_debug: bool,
    /// The variables in its body that outlive a call, in order.
    pub statics: Vec<Symbol>,
    pub code: OnceLock<Code>,
}

/// Whether a variable in this space outlives a call, and so is placed when linking.
pub(crate) fn is_static(space: Space) -> bool {
    matches!(space, Space::Global | Space::Const | Space::Shared)
}

/// A place in one of the texts.
#[derive(Clone, Copy)]
struct Site<'a> {
    text: usize,
    source: &'a str,
    offset: usize,
}

impl Site<'_> {
    fn invalid(self, message: String) -> LoadError {
        let line = ptx::line_of(self.source, self.offset);
        LoadError::Invalid {
            text: self.text,
            line,
            message,
        }
    }
}

#[derive(Default)]
struct Linker<'a> {
    program: Program,
    /// One for each of the program's functions that is defined; those come first.
    definitions: Vec<(Site<'a>, &'a ptx::Function<'a>)>,
    /// One for each of the program's variables.
    declarations: Vec<(Site<'a>, &'a ptx::Variable<'a>, Storage)>,
    shared: Vec<Storage>,
    dynamic_alignment: u64,
    constant_bytes: u64,
    /// For each text.
    is_debug: Vec<bool>,
}

pub(crate) fn link(texts: &[&str]) -> Result<Program, LoadError> {
    let parse = |(text, source)| {
        ptx::parse(source).map_err(|error| LoadError::Invalid {
            text,
            line: error.line,
            message: error.kind.to_string(),
        })
    };
    let modules = texts.iter().copied().enumerate().map(parse);
    let mut modules = modules.collect::<Result<Vec<_>, _>>()?;
    for module in modules
        .iter_mut()
        .filter(|module| is_device_runtime(module))
    {
        module.items.clear();
    }
    let mut linker = Linker {
        is_debug: modules.iter().map(Module::is_debug).collect(),
        ..Linker::default()
    };
    linker.define_all(&modules)?;
    linker.declare_the_rest(&modules)?;
    for &(site, declaration, storage) in &linker.declarations {
        let image = Image::new(site, declaration, storage, &linker.program.symbols)?;
        linker.program.images.push(image);
    }
    linker.lay_out_kernels()?;
    Ok(linker.program)
}

/// Whether this is NVIDIA's libcudadevrt, which works only with NVIDIA's driver. Builtins replace it.
fn is_device_runtime(module: &Module<'_>) -> bool {
    (module.functions()).any(|each| each.name == "__cudaCDP2LaunchDeviceV2" && each.body.is_some())
}

fn items<'a>(modules: &'a [Module<'a>]) -> impl Iterator<Item = (Site<'a>, &'a ItemKind<'a>)> {
    modules.iter().enumerate().flat_map(|(text, module)| {
        module.items.iter().map(move |item| {
            let site = Site {
                text,
                source: module.source,
                offset: item.span.start,
            };
            (site, &item.kind)
        })
    })
}

impl<'a> Linker<'a> {
    fn define_all(&mut self, modules: &'a [Module<'a>]) -> Result<(), LoadError> {
        let winners = symbols::winning_definitions(modules)?;
        let wins = |site: Site<'_>, linkage, name| {
            linkage == Linkage::Internal || winners.get(name) == Some(&(site.text, site.offset))
        };
        for (site, item) in items(modules) {
            match item {
                ItemKind::AddressSize(bits) if *bits != 64 => {
                    return Err(site.invalid(format!("{bits}-bit addresses are not supported")));
                }
                ItemKind::Function(each)
                    if each.body.is_some() && wins(site, each.linkage, each.name) =>
                {
                    let symbol = self.define_function(site, each)?;
                    self.program
                        .symbols
                        .define(site.text, each.linkage, each.name, symbol);
                }
                ItemKind::Variables(variables) => {
                    for each in variables {
                        if is_static(each.space) && wins(site, each.linkage, each.name) {
                            let symbol = self.define_variable(site, each)?;
                            self.program
                                .symbols
                                .define(site.text, each.linkage, each.name, symbol);
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Gives a meaning to aliases, to functions that nothing defines, and to dynamic shared memory.
    fn declare_the_rest(&mut self, modules: &'a [Module<'a>]) -> Result<(), LoadError> {
        for (site, item) in items(modules) {
            if let ItemKind::Alias { alias, function } = item {
                let symbol = self.program.symbols.find(site.text, function);
                let symbol = symbol.ok_or_else(|| LoadError::Undefined(function.to_string()))?;
                let declared = modules[site.text]
                    .functions()
                    .find(|each| each.name == *alias);
                let linkage = declared.map_or(Linkage::Internal, |each| each.linkage);
                self.program
                    .symbols
                    .define(site.text, linkage, alias, symbol);
            }
        }
        for (site, item) in items(modules) {
            match item {
                ItemKind::Function(each) if !self.program.symbols.has(site.text, each.name) => {
                    let symbol = self.add_function(site.text, each.name, None, Vec::new());
                    self.program
                        .symbols
                        .define(site.text, each.linkage, each.name, symbol);
                }
                ItemKind::Variables(variables) => {
                    for each in variables.iter().filter(|each| each.space == Space::Shared) {
                        if !self.program.symbols.has(site.text, each.name) {
                            let symbol = self.define_variable(site, each)?;
                            self.program
                                .symbols
                                .define(site.text, each.linkage, each.name, symbol);
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn define_function(
        &mut self,
        site: Site<'a>,
        function: &'a ptx::Function<'a>,
    ) -> Result<Symbol, LoadError> {
        let mut statics = Vec::new();
        for statement in function.body.iter().flat_map(|body| &body.statements) {
            if let StatementKind::Variables(variables) = &statement.kind {
                let site = Site {
                    offset: statement.span.start,
                    ..site
                };
                for variable in variables.iter().filter(|each| is_static(each.space)) {
                    statics.push(self.define_variable(site, variable)?);
                }
            }
        }
        self.definitions.push((site, function));
        let source = site.source[function.span.clone()].to_owned();
        Ok(self.add_function(site.text, function.name, Some(source), statics))
    }

    fn add_function(
        &mut self,
        text: usize,
        name: &str,
        source: Option<String>,
        statics: Vec<Symbol>,
    ) -> Symbol {
        let (name, code) = (name.to_owned(), OnceLock::new());
        self.program.functions.push(Function {
            name,
            text,
            source,
            is_debug: self.is_debug[text],
            statics,
            code,
        });
        Symbol::Function(self.program.functions.len() - 1)
    }

    fn define_variable(
        &mut self,
        site: Site<'a>,
        variable: &'a ptx::Variable<'a>,
    ) -> Result<Symbol, LoadError> {
        let storage = Storage::of(variable).map_err(|message| site.invalid(message))?;
        let number = self.program.variables.len();
        let (space, symbol) = match variable.space {
            Space::Shared if variable.linkage == Linkage::Extern => {
                self.dynamic_alignment = self.dynamic_alignment.max(storage.alignment);
                return Ok(Symbol::DynamicShared);
            }
            Space::Shared => {
                self.shared.push(storage);
                return Ok(Symbol::Shared(self.shared.len() - 1));
            }
            Space::Const => {
                let address = storage.place_after(&mut self.constant_bytes);
                self.program.constant_bank.push((address, number));
                (VariableSpace::Const, Symbol::Const(address))
            }
            _ => (VariableSpace::Global, Symbol::Global(number)),
        };
        self.declarations.push((site, variable, storage));
        self.program.variables.push(Variable {
            name: variable.name.to_owned(),
            text: site.text,
            space,
            bytes: storage.bytes as usize,
            alignment: storage.alignment as usize,
            managed: variable.managed,
        });
        Ok(symbol)
    }

    fn lay_out_kernels(&mut self) -> Result<(), LoadError> {
        let graph = kernel::CallGraph::new(self);
        for (id, &(site, function)) in self.definitions.iter().enumerate() {
            if function.kind == FunctionKind::Entry {
                let shared = graph
                    .shared_variables(id)
                    .map(|each| (each, self.shared[each]));
                let layout = KernelLayout::new(id, shared, self.dynamic_alignment);
                let kernel = layout.describe(site.text, function);
                self.program
                    .kernels
                    .push(kernel.map_err(|message| site.invalid(message))?);
                self.program.layouts.push(layout);
            }
        }
        Ok(())
    }
}
