//! Which images can get probes, and the probed code that takes their place.

use std::collections::HashMap;
use std::ffi::c_void;

use uvmprof_cuda_abi::Handle;
use uvmprof_fatbin::{Source, register_counts};
use uvmprof_instrument::ptx::ceiling_at_same_occupancy;

use super::fatbins::{self, Gpus, Inputs};
use super::image::{IMAGES, Image};
use super::recipes::{Input, Recipe};
use super::refusal::Refusal;
use super::rewrite::{self, Rewriter};
use crate::driver::{self, Code, Context, InputKind, Link, Loader, Options};

/// With no more than this, a block of any size fits an SM.
const REGISTERS_FOR_ANY_BLOCK: u32 = 64;

/// By function.
type Registers = HashMap<String, u32>;

/// Code that has PTX and no probes.
pub enum Candidate<'a> {
    Ptx(&'a [u8]),
    Fatbin(fatbins::Unprobed<'a>),
    Cubin(&'a [u8], Recipe),
}

impl<'a> Candidate<'a> {
    pub fn of(source: Source<'a>) -> Result<Option<Self>, Refusal> {
        Ok(match source {
            Source::Ptx(text) => rewrite::wants_probes(text).then_some(Self::Ptx(text)),
            Source::Cubin(cubin) => match Recipe::of(cubin) {
                None if !rewrite::has_probes(cubin) => return Err(Refusal::UnknownCubin),
                recipe => recipe.map(|recipe| Self::Cubin(cubin, recipe)),
            },
            Source::Fatbin {
                whole,
                units,
                wrapper,
            } => {
                // Before `cuInit`, the program's own call fails too.
                let Ok(gpus) = driver::compute_capabilities() else {
                    return Ok(None);
                };
                fatbins::Unprobed::find(whole, units, wrapper, &gpus)?.map(Self::Fatbin)
            }
        })
    }

    /// Loads the code with probes.
    pub fn load(&self, loader: &Loader) -> Result<Code, Refusal> {
        let gpus = Gpus::for_loader(loader)?;
        let shipped = match self {
            Self::Ptx(_) => None,
            Self::Fatbin(fatbin) => fatbin.shipped_registers(&gpus)?,
            Self::Cubin(cubin, _) => register_counts(cubin),
        };
        let has_machine_code = shipped.is_some();
        let before = shipped.or_else(|| registers_of(loader, &self.inputs(&gpus)?).ok()?);
        let mut max_registers = before.is_none().then_some(REGISTERS_FOR_ANY_BLOCK);
        let before = before.unwrap_or_default();
        let rewriter = Rewriter::new(&before, has_machine_code)?;

        // The driver compiles a library only at its first use, too late to take the original.
        let check = |inputs: &dyn Fn() -> Result<Inputs, Refusal>| {
            let is_in_doubt = loader.makes_libraries() && rewriter.has_lowered_a_version.get();
            is_in_doubt
                .then(|| registers_of(loader, &inputs()?))
                .transpose()
        };
        let image: Image = match self {
            Self::Ptx(text) => rewriter.probe(text, false)?.terminated().into(),
            Self::Cubin(_, Recipe::Compiled(text)) => {
                let probed = rewriter.probe(text, false)?.terminated();
                check(&|| Ok(vec![(InputKind::PTX, probed.clone())]))?;
                probed.into()
            }
            Self::Cubin(_, Recipe::Linked(options, inputs)) => {
                let probe = |input: &Input| {
                    Ok((
                        input.kind,
                        input.probed(&rewriter, &gpus)?,
                        input.options.clone(),
                    ))
                };
                let cubin = link(
                    loader,
                    options,
                    &inputs
                        .iter()
                        .map(probe)
                        .collect::<Result<Vec<_>, Refusal>>()?,
                )?;
                if let Some(after) = register_counts(&cubin) {
                    compare(&before, &after)?;
                }
                cubin.into()
            }
            Self::Fatbin(fatbin) => {
                let units = fatbin.probed_units(&rewriter, &gpus)?;
                let inputs = || fatbins::inputs(units.iter().map(Vec::as_slice), &gpus);
                let checked = check(&inputs)?;
                if fatbin.is_linked() {
                    // No kernel's own limit reaches its callees in other units.
                    let after = checked
                        .or_else(|| registers_of(loader, &inputs().ok()?).ok())
                        .flatten();
                    if after.is_none_or(|after| compare(&before, &after).is_err()) {
                        let ceilings = before.values().map(|used| ceiling_at_same_occupancy(*used));
                        max_registers = ceilings.min().or(max_registers);
                    }
                }
                fatbin.image(units, &gpus)?
            }
        };
        let probed = loader.load(image.start as *const c_void, max_registers)?;
        if loader.makes_libraries() {
            IMAGES.lock().insert(probed.0.0, image);
        }
        Ok(probed)
    }

    fn inputs(&self, gpus: &Gpus) -> Option<Inputs> {
        match self {
            Self::Ptx(text) => Some(vec![(InputKind::PTX, [text, &b"\0"[..]].concat())]),
            Self::Fatbin(fatbin) => fatbins::inputs(fatbin.units(), gpus).ok(),
            Self::Cubin(..) => None,
        }
    }
}

/// Has the driver compile code without loading it. `None` if the result does not tell.
fn registers_of(loader: &Loader, inputs: &Inputs) -> Result<Option<Registers>, Refusal> {
    let inputs = inputs
        .iter()
        .map(|(kind, bytes)| (*kind, bytes, Options::default()));
    let cubin = link(loader, &loader.options_for_code(), &Vec::from_iter(inputs))?;
    Ok(register_counts(&cubin))
}

/// In the current context, or else any that the program has.
fn link(
    loader: &Loader,
    options: &Options,
    inputs: &[(InputKind, impl AsRef<[u8]>, Options)],
) -> Result<Vec<u8>, Refusal> {
    let current = Some(Context::current()?).filter(|context| context.0 != Handle::NULL);
    let context = current.or_else(loader.any_context);
    Ok(context.ok_or(Refusal::NoContext)?.enter(|| {
        let link = Link::new(options)?;
        (inputs.iter())
            .try_for_each(|(kind, bytes, options)| link.add(*kind, bytes.as_ref(), options))?;
        link.complete()
    })?)
}

/// A linker drops functions that nothing uses, and each may drop others.
fn compare(before: &Registers, after: &Registers) -> Result<(), Refusal> {
    // Each of an SM's four schedulers has 512 registers a lane, given out in eights.
    let max_threads = |registers: u32| (512 / registers.max(1).next_multiple_of(8) * 128).min(1024);
    let differs = |(name, used): &(&String, &u32)| {
        (after.get(*name)).is_some_and(|probed| max_threads(*probed) < max_threads(**used))
    };
    match before.iter().filter(differs).min() {
        Some((name, _)) => Err(Refusal::Differs(name.clone())),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probed_code_must_launch_every_block_that_the_original_does() {
        let kernel = |name: &str, registers| Registers::from([(name.into(), registers)]);
        let passes = |from, to| compare(&kernel("k", from), &kernel("k", to)).is_ok();
        assert!(passes(12, 64) && passes(65, 72) && passes(97, 128) && passes(169, 255));
        assert!(!passes(64, 65) && !passes(72, 73) && !passes(128, 129));
        assert!(compare(&kernel("k", 8), &kernel("other", 8)).is_ok());
    }
}
