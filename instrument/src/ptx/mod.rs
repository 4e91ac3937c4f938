//! The PTX rewriter. It only inserts, and adds no line.

mod calls;
mod classify;
pub mod cubin;
mod declare_manifests;
mod follow_neighbours;
mod group_probes;
mod insert_probes;
mod limit_for_linker;
mod limit_registers;
mod locate;
mod never_global;
mod opcodes;
mod printing;
mod scopes;
mod source_lines;
pub(crate) mod stray_loads;
mod tile;
mod trace_values;

use std::collections::HashMap;

use uvmprof_ptx::{Item, ItemKind, Module, ParseError, Rewrite};
use uvmprof_runtime_device::{
    Manifest, RECORDER_VARIABLE, Style, detail_function, module_prologue,
};

use self::declare_manifests::declare_manifests;
use self::insert_probes::{Prober, Reach};
pub use self::limit_for_linker::Registers;
pub use self::limit_registers::ceiling_at_same_occupancy;
pub use self::opcodes::known_opcodes;
use self::scopes::Scopes;
use self::source_lines::SourceLines;
#[cfg(feature = "llvm")]
pub use self::stray_loads::pass_guessed_right;
pub use self::tile::Tile;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the PTX: {0}")]
    Parse(#[from] ParseError),
    #[error("the PTX has no sm_NN in its .target")]
    NoTarget,
}

#[derive(Default)]
pub struct Options {
    /// How many registers each function takes without probes. A kernel that is not here gets no limit.
    pub registers: HashMap<String, u32>,
    /// Whether functions are compiled apart from their callers.
    pub relocatable: bool,
    /// Whether to add the probes for counts and time slices.
    pub detail: bool,
}

pub struct Instrumented<Text = String> {
    pub text: Text,
    /// Each kernel that can make accesses which no probe sees, and those accesses in words.
    pub unprobed: Vec<(String, Vec<String>)>,
}

/// Probes each instruction that may reach global memory. Text that already has
/// probes comes back as it is.
pub fn instrument(source: &str, options: &Options) -> Result<Instrumented, Error> {
    let Instrumented { text, unprobed } = rewrite(source, options, |_| Reach::Everything)?;
    let text = text.to_string();
    Ok(Instrumented { text, unprobed })
}

/// Like [`instrument`], for comments and file names in any encoding. Their bytes are kept.
pub fn instrument_bytes(source: &[u8], options: &Options) -> Result<Instrumented<Vec<u8>>, Error> {
    rewrite_bytes(source, options, |_| Reach::Everything)
}

/// Finishes PTX whose IR went through the LLVM pass: probes its inline assembly and stray loads, and does
/// all else that [`instrument_bytes`] does.
pub fn instrument_inline_assembly(
    source: &[u8],
    options: &Options,
) -> Result<Instrumented<Vec<u8>>, Error> {
    rewrite_bytes(source, options, Reach::after_pass)
}

fn rewrite_bytes(
    source: &[u8],
    options: &Options,
    reach: fn(&Module<'_>) -> Reach,
) -> Result<Instrumented<Vec<u8>>, Error> {
    let readable = uvmprof_ptx::readable(source);
    let Instrumented { text, unprobed } = rewrite(&readable, options, reach)?;
    let text = text.apply_to(source);
    Ok(Instrumented { text, unprobed })
}

fn rewrite<'s>(
    source: &'s str,
    options: &Options,
    reach: fn(&Module<'_>) -> Reach,
) -> Result<Instrumented<Rewrite<'s>>, Error> {
    let module = uvmprof_ptx::parse(source)?;
    let reach = reach(&module);
    let recorder = end_of_declaration(&module, &RECORDER_VARIABLE.to_string_lossy());
    let has_probes = recorder.is_some();
    let is_finished = end_of_declaration(&module, &Manifest::prefix()).is_some();
    if is_finished || (has_probes && matches!(reach, Reach::Everything)) {
        return Ok(Instrumented {
            text: Rewrite::new(source),
            unprobed: Vec::new(),
        });
    }
    let sm = architecture(&module).ok_or(Error::NoTarget)?;
    let detailed = options.detail && sm >= 70 && !has_probes;
    let style = match module.target().contains(&"debug") {
        true => Style::AllCalled,
        // Calls then follow the ABI, which takes registers from the caller.
        false if options.relocatable => Style::InPlace,
        false => Style::MissCalled,
    };
    let mut prober = Prober::new(
        sm,
        style,
        reach,
        detailed.then(|| SourceLines::new(&module)),
    );

    let mut rewrite = Rewrite::new(source);
    if !has_probes {
        rewrite.insert(module.header_end(), format!(" {}", module_prologue()));
    }
    if detailed {
        rewrite.insert(module.header_end(), format!(" {}", detail_function()));
    }
    let mut scopes = Scopes::new(&module);
    let mut bodies = HashMap::new();
    for function in module.functions() {
        if let Some(body) = &function.body {
            scopes.open();
            scopes.declare(&function.parameters);
            scopes.declare(&function.results);
            bodies.insert(
                function.name,
                prober.probe(function, body, &mut scopes, &mut rewrite),
            );
            scopes.close();
        }
    }
    if let Some(functions) = prober.functions() {
        let position = recorder.unwrap_or(module.header_end());
        rewrite.insert(position, format!(" {functions}"));
    }
    let kernels = declare_manifests(&module, bodies, options.relocatable, detailed, &mut rewrite);
    limit_registers::limit_registers(&module, options, &mut rewrite);
    let unprobed = kernels
        .into_iter()
        .filter(|(_, manifest)| !manifest.unprobed.is_empty())
        .map(|(kernel, manifest)| (kernel.into(), Vec::from_iter(manifest.unprobed)));
    Ok(Instrumented {
        text: rewrite,
        unprobed: unprobed.collect(),
    })
}

/// Of the first variable whose name starts with `prefix`.
fn end_of_declaration(module: &Module<'_>, prefix: &str) -> Option<usize> {
    let declares = |item: &&Item<'_>| match &item.kind {
        ItemKind::Variables(all) => all.iter().any(|it| it.name.starts_with(prefix)),
        _ => false,
    };
    module.items.iter().find(declares).map(|item| item.span.end)
}

fn architecture(module: &Module<'_>) -> Option<u32> {
    let mut targets = module.target().iter();
    sm_number(targets.find_map(|name| name.strip_prefix("sm_"))?)
}

/// The 90 of `90a`, which follows `sm_` or `compute_` in a target's name.
pub fn sm_number(architecture: &str) -> Option<u32> {
    architecture
        .trim_end_matches(char::is_alphabetic)
        .parse()
        .ok()
}
