//! The LLVM pass: a probe before each access of optimised NVVM IR that may reach global memory.
//!
//! It leaves the program's inline assembly alone. That, and all that needs the finished code, is
//! for [`crate::ptx::instrument_inline_assembly`].

mod accesses;
mod flow;
mod insert_probes;
mod intrinsics;
mod masked;
mod provenance;
mod sinking;
#[allow(unsafe_code)]
mod value;

use inkwell::attributes::AttributeLoc;
use inkwell::builder::BuilderError;
use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::support::LLVMString;
use inkwell::targets::{Target, TargetData};

use self::accesses::{Effect, classify};
use self::insert_probes::{Prober, declare_recorder};
use self::provenance::Provenance;
use self::sinking::Sinking;
use self::value::{Value, annotated_kernels};

/// The major version of the LLVM that the pass is built on.
pub const VERSION: u32 = 19;
/// The attribute of a function that has been through the pass.
const PROBED: &str = "uvmprof-probed";
/// `ptx_kernel`, the other way to mark a kernel.
const KERNEL_CONVENTION: u32 = 71;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("LLVM {VERSION} cannot read it: {0}")]
    Unreadable(String),
    #[error("its target is {0:?}, not nvptx64; give clang --cuda-device-only")]
    WrongTarget(String),
    #[error("this LLVM was built without its NVPTX back end")]
    NoBackEnd,
    #[error("the pass made invalid IR, which is a bug in uvmprof: {0}")]
    Broken(String),
    #[error("the pass cannot insert a probe, which is a bug in uvmprof: {0}")]
    Builder(#[from] BuilderError),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Bitcode,
}

/// `ir` is in either format, and `name` is for messages.
pub fn instrument(
    ir: &[u8],
    name: &str,
    format: Format,
    warn: &dyn Fn(&str),
) -> Result<Vec<u8>, Error> {
    let context = Context::create();
    let module = context
        .create_module_from_ir(MemoryBuffer::create_from_memory_range_copy(ir, name))
        .and_then(|module| module.verify().map(|()| module))
        .map_err(|error| Error::Unreadable(message(error)))?;
    let triple = module.get_triple().as_str().to_string_lossy().into_owned();
    if !triple.starts_with("nvptx64") {
        return Err(Error::WrongTarget(triple));
    }

    add_preheaders(&module)?;
    probe_module(&context, &module, &|what| warn(&format!("{name}: {what}")))?;
    module
        .verify()
        .map_err(|error| Error::Broken(message(error)))?;
    Ok(match format {
        Format::Text => module.print_to_string().to_bytes().into(),
        Format::Bitcode => module.write_bitcode_to_memory().as_slice().into(),
    })
}

fn message(text: LLVMString) -> String {
    text.to_string_lossy().trim().into()
}

/// The back end gives each loop a block of its own to be entered by, and moves loads into it.
fn add_preheaders(module: &Module<'_>) -> Result<(), Error> {
    Target::initialize_nvptx(&Default::default());
    let triple = module.get_triple();
    let machine = Target::from_triple(&triple)
        .ok()
        .and_then(|target| target.create_target_machine_from_options(&triple, Default::default()))
        .ok_or(Error::NoBackEnd)?;
    module
        .run_passes("loop-simplify", &machine, PassBuilderOptions::create())
        .map_err(|error| Error::Broken(message(error)))
}

fn probe_module<'c>(
    context: &'c Context,
    module: &Module<'c>,
    warn: &dyn Fn(&str),
) -> Result<(), Error> {
    let layout = TargetData::create(&module.get_data_layout().as_str().to_string_lossy());
    let kernels = annotated_kernels(module);
    declare_recorder(context, module);
    for function in module.get_functions() {
        let attribute = function.get_string_attribute(AttributeLoc::Function, PROBED);
        if attribute.is_some() || function.count_basic_blocks() == 0 {
            continue;
        }
        let attribute = context.create_string_attribute(PROBED, "");
        function.add_attribute(AttributeLoc::Function, attribute);

        let is_kernel = kernels.contains(&Value::of(function))
            || function.get_call_conventions() == KERNEL_CONVENTION;
        let mut provenance = Provenance::new(function, is_kernel);
        let sinking = Sinking::new(function, &mut provenance, &layout);
        // All places are found first, because probes are instructions too.
        let blocks = function.get_basic_block_iter();
        let effects: Vec<_> = blocks
            .flat_map(|block| block.get_instructions())
            .filter_map(|it| Some((sinking.place_for(it)?, classify(it, &layout))))
            .collect();
        let mut prober = Prober::new(context, function, provenance);
        for (place, effect) in effects {
            match effect {
                Effect::Touches(touches) => prober.probe(place, &touches)?,
                Effect::Masked(masked) => prober.probe_lanes(place, &masked)?,
                Effect::Unknown(intrinsic) => warn(&format!(
                    "the accesses of {intrinsic} in {} are not recorded",
                    function.get_name().to_string_lossy()
                )),
            }
        }
    }
    Ok(())
}
