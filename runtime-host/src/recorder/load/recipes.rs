//! What a cubin was made from. Programs get their compilers' output unchanged, since they may
//! store it. We remember its PTX, and look that up when the cubin is loaded, in any later run too.

use serde::{Deserialize, Serialize};
use uvmprof_fatbin::{Source, fatbin_in_object};

use super::cache::{Cache, Key};
use super::fatbins::{Gpus, Unprobed, probe_unit};
use super::refusal::Refusal;
use super::rewrite::{Rewriter, wants_probes};
use crate::driver::{self, InputKind, Options};

#[derive(Clone, Serialize, Deserialize)]
pub struct Input {
    pub kind: InputKind,
    pub bytes: Vec<u8>,
    pub options: Options,
}

#[derive(Serialize, Deserialize)]
pub enum Recipe {
    Compiled(Vec<u8>),
    Linked(Options, Vec<Input>),
}

impl Recipe {
    pub fn of(cubin: &[u8]) -> Option<Self> {
        postcard::from_bytes(&Cache::shared().get(key(cubin))?).ok()
    }

    pub fn compiled(ptx: Vec<u8>) -> Option<Self> {
        wants_probes(&ptx).then_some(Self::Compiled(ptx))
    }

    /// `None` if no input has PTX without probes.
    pub fn linked(options: Options, inputs: &[Input]) -> Option<Self> {
        let inputs = Vec::from_iter(inputs.iter().cloned().map(Input::traced_back));
        (inputs.iter().any(Input::wants_probes)).then_some(Self::Linked(options, inputs))
    }

    pub fn remember(self, cubin: &[u8]) {
        if let Ok(recipe) = postcard::to_stdvec(&self) {
            Cache::shared().put(key(cubin), &recipe);
        }
    }
}

/// Some programs add a NUL to a cubin, or take one off.
fn key(cubin: &[u8]) -> Key {
    let end = cubin.iter().rposition(|byte| *byte != 0);
    Key::of(&[b"recipe 1", &cubin[..end.map_or(0, |last| last + 1)]])
}

impl Input {
    /// As near to PTX as it gets.
    fn traced_back(self) -> Self {
        let source = match self.kind {
            InputKind::CUBIN => match Recipe::of(&self.bytes) {
                Some(Recipe::Compiled(ptx)) => Some((InputKind::PTX, ptx)),
                _ => None,
            },
            InputKind::OBJECT => {
                fatbin_in_object(&self.bytes).map(|fatbin| (InputKind::FATBIN, fatbin.into()))
            }
            _ => None,
        };
        match source {
            Some((kind, bytes)) => Self {
                kind,
                bytes,
                ..self
            },
            None => self,
        }
    }

    fn wants_probes(&self) -> bool {
        match (self.kind, Source::from_bytes(&self.bytes)) {
            (InputKind::PTX, Source::Ptx(text)) => wants_probes(text),
            // Any GPU's PTX will do, since the linker may be used with no driver.
            (InputKind::FATBIN, Source::Fatbin { whole, units, .. }) => {
                let gpus = driver::compute_capabilities().unwrap_or(vec![u32::MAX]);
                matches!(Unprobed::find(whole, units, None, &gpus), Ok(Some(_)))
            }
            _ => false,
        }
    }

    pub(super) fn probed(&self, rewriter: &Rewriter<'_>, gpus: &Gpus) -> Result<Vec<u8>, Refusal> {
        let bytes = self.bytes.as_slice();
        match self.kind {
            InputKind::PTX if self.wants_probes() => Ok(rewriter.probe(bytes, true)?.terminated()),
            InputKind::PTX => Ok([bytes, b"\0"].concat()),
            InputKind::FATBIN if self.wants_probes() => probe_unit(
                bytes,
                rewriter,
                gpus,
                gpus.source_architecture(bytes)?,
                true,
            ),
            _ => Ok(bytes.into()),
        }
    }
}
