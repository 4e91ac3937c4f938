//! The PTX rewriter. It only inserts, and adds no line before the last function's end.

mod calls;
mod classify;
pub mod cubin;
mod declare_manifests;
mod declare_recorder;
mod dependence;
mod group_probes;
mod insert_probes;
mod limit_for_linker;
mod limit_registers;
mod locate;
mod loop_spans;
mod make_twins;
mod no_access;
mod opcodes;
mod printing;
mod reach;
mod scopes;
mod scouts;
mod source_lines;
mod steps;
pub(crate) mod stray_loads;
mod tile;
mod trace_values;
mod unit;

use std::collections::HashMap;

use uvmprof_ptx::{Item, ItemKind, Module, ParseError, Rewrite};
use uvmprof_runtime_device::{Manifest, RECORDER_VARIABLE};

pub use self::limit_for_linker::Registers;
pub use self::limit_registers::{ceiling_at_same_occupancy, next_ceiling};
pub use self::opcodes::known_opcodes;
use self::reach::Reach;
#[cfg(feature = "llvm")]
pub use self::stray_loads::pass_guessed_right;
pub use self::tile::Tile;
use self::trace_values::Tracer;
pub use self::unit::Options;
use self::unit::Unit;

/// In order. Each is in the file of its name; the other files are what they need to know.
const PASSES: [fn(&mut Unit<'_, '_>); 5] = [
    declare_recorder::declare_recorder,
    insert_probes::insert_probes,
    make_twins::make_twins,
    declare_manifests::declare_manifests,
    limit_registers::limit_registers,
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the PTX: {0}")]
    Parse(#[from] ParseError),
    #[error("the PTX has no sm_NN in its .target")]
    NoTarget,
}

pub struct Instrumented<Text = String> {
    pub text: Text,
    /// Each kernel that can make accesses which no probe sees, and those accesses in words.
    pub unprobed: Vec<(String, Vec<String>)>,
    /// Kernels that always run with probes, and whose blocks need not be resident together.
    pub may_lose_occupancy: Vec<String>,
}

impl<Text> Instrumented<Text> {
    fn map<New>(self, convert: impl FnOnce(Text) -> New) -> Instrumented<New> {
        Instrumented {
            text: convert(self.text),
            unprobed: self.unprobed,
            may_lose_occupancy: self.may_lose_occupancy,
        }
    }
}

/// Probes each instruction that may reach global memory. Text that already has
/// probes comes back as it is.
pub fn instrument(source: &str, options: &Options) -> Result<Instrumented, Error> {
    Ok(rewrite(source, options, |_| Reach::Everything)?.map(|text| text.to_string()))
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
    Ok(rewrite(&readable, options, reach)?.map(|text| text.apply_to(source)))
}

fn rewrite<'s>(
    source: &'s str,
    options: &Options,
    reach: fn(&Module<'_>) -> Reach,
) -> Result<Instrumented<Rewrite<'s>>, Error> {
    let module = uvmprof_ptx::parse(source)?;
    let (reach, rewrite) = (reach(&module), Rewrite::new(source));
    let recorder_end = end_of_declaration(&module, &RECORDER_VARIABLE.to_string_lossy());
    let is_finished = end_of_declaration(&module, &Manifest::prefix()).is_some();
    if is_finished || (recorder_end.is_some() && matches!(reach, Reach::Everything)) {
        return Ok(Instrumented {
            text: rewrite,
            unprobed: Vec::new(),
            may_lose_occupancy: Vec::new(),
        });
    }
    let plain = options
        .plain
        .as_deref()
        .map(uvmprof_ptx::parse)
        .transpose()?;
    let mut unit = Unit {
        module: &module,
        plain: plain.as_ref(),
        tracer: Tracer::new(&module),
        options,
        sm: architecture(&module).ok_or(Error::NoTarget)?,
        reach,
        recorder_end,
        rewrite,
        own_manifests: HashMap::new(),
        unprobed: Vec::new(),
        may_lose_occupancy: Vec::new(),
    };
    PASSES.iter().for_each(|pass| pass(&mut unit));
    Ok(Instrumented {
        text: unit.rewrite,
        unprobed: unit.unprobed,
        may_lose_occupancy: unit.may_lose_occupancy,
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
