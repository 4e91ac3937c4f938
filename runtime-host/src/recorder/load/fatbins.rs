//! A fat binary with probed PTX in place of all that the GPU could run. Its machine code has to
//! go, because the driver prefers that.

use std::collections::HashMap;

use memchr::memmem;
use uvmprof_fatbin::{
    Code, Entry, Wrapper, assemble, best, entries, register_counts, source_architecture,
};

use super::image::Image;
use super::refusal::Refusal;
use super::rewrite::{Rewriter, wants_probes};
use crate::driver::{self, InputKind, Loader};

/// For a linker.
pub type Inputs = Vec<(InputKind, Vec<u8>)>;

/// Compute capabilities: 86 for 8.6.
pub struct Gpus {
    pub current: u32,
    /// All that the code may be loaded on.
    pub all: Vec<u32>,
    pub ignore_cubins: bool,
}

impl Gpus {
    pub fn for_loader(loader: &Loader) -> driver::Result<Self> {
        let mut all = driver::compute_capabilities()?;
        // A library needs no context.
        let current = all[driver::current_gpu().map_or(0, |gpu| gpu.0 as usize)];
        all.retain(|gpu| loader.makes_libraries() || *gpu == current);
        let is_forced = std::env::var_os("CUDA_FORCE_PTX_JIT").is_some_and(|value| value == "1");
        Ok(Self {
            current,
            all,
            ignore_cubins: is_forced || driver::is_virtual(),
        })
    }

    /// The machine code that the driver would take.
    pub fn cubin_in<'a>(&self, unit: &'a [u8]) -> Result<Option<Entry<'a>>, Refusal> {
        Ok(best(unit, Code::Cubin, self.current)?.filter(|_| !self.ignore_cubins))
    }

    /// The `compute_NN` that the code which the driver would take was compiled from.
    pub fn source_architecture(&self, unit: &[u8]) -> Result<u32, Refusal> {
        Ok(match self.cubin_in(unit)? {
            Some(cubin) => source_architecture(&cubin.contents()?).unwrap_or(cubin.architecture),
            None => best(unit, Code::Ptx, self.current)?.map_or(0, |ptx| ptx.architecture),
        })
    }
}

pub struct Unprobed<'a> {
    whole: &'a [u8],
    /// Each, and whether it wants probes.
    units: Vec<(&'a [u8], bool)>,
    wrapper: Option<Wrapper>,
    pub ptx_bytes: u64,
    /// Whether a second copy could run some launches, and the program not tell.
    pub is_stateless: bool,
}

impl<'a> Unprobed<'a> {
    /// `None` if no unit has PTX without probes for any of these GPUs.
    pub fn find(
        whole: &'a [u8],
        units: Vec<&'a [u8]>,
        wrapper: Option<Wrapper>,
        gpus: &[u32],
    ) -> Result<Option<Self>, Refusal> {
        let mut found = Self {
            whole,
            units: Vec::new(),
            wrapper,
            ptx_bytes: 0,
            is_stateless: !wrapper.is_some_and(|it| it.is_linked()),
        };
        for unit in units {
            let ptx = gpus
                .iter()
                .find_map(|gpu| best(unit, Code::Ptx, *gpu).transpose());
            let text = ptx.map(|entry| entry?.contents()).transpose()?;
            // Without kernels it is not worth compiling, unless others link to it.
            let is_used =
                |text: &[u8]| found.is_linked() || memmem::find(text, b".entry").is_some();
            let text = text.filter(|text| wants_probes(text) && is_used(text));
            found.units.push((unit, text.is_some()));
            found.is_stateless &= !text.as_deref().is_some_and(has_state);
            found.ptx_bytes += text.map_or(0, |text| text.len() as u64);
        }
        Ok((found.ptx_bytes > 0).then_some(found))
    }

    pub fn is_linked(&self) -> bool {
        self.wrapper.is_some_and(|wrapper| wrapper.is_linked())
    }

    pub fn whole(&self) -> &[u8] {
        self.whole
    }

    pub fn units(&self) -> impl Iterator<Item = &[u8]> {
        self.units.iter().map(|(unit, _)| *unit)
    }

    /// Of each function in its machine code for the current GPU.
    pub fn shipped_registers(&self, gpus: &Gpus) -> Result<Option<HashMap<String, u32>>, Refusal> {
        let cubin = best(self.whole, Code::Cubin, gpus.current)?;
        Ok((cubin.map(|it| it.contents()).transpose()?).and_then(|it| register_counts(&it)))
    }

    pub fn probed_units(
        &self,
        rewriter: &Rewriter<'_>,
        gpus: &Gpus,
    ) -> Result<Vec<Vec<u8>>, Refusal> {
        let probe = |&(unit, wanted): &(&[u8], bool)| match wanted {
            true => probe_unit(
                unit,
                rewriter,
                gpus,
                gpus.source_architecture(unit)?,
                self.is_linked(),
            ),
            false => Ok(unit.to_vec()),
        };
        self.units.iter().map(probe).collect()
    }

    /// These units, in the form that the program gave its own in.
    pub fn image(&self, mut units: Vec<Vec<u8>>, gpus: &Gpus) -> Result<Image, Refusal> {
        // With no machine code of the whole, the driver links the units, as for a PTX-only build.
        let whole = match self.is_linked() {
            true => assemble(for_other_gpus(&entries(self.whole)?, gpus)),
            false => units.remove(0),
        };
        let Some(mut wrapper) = self.wrapper else {
            return Ok(whole.into());
        };
        let list = Vec::from_iter(units.iter().map(|unit| unit.as_ptr() as usize).chain([0]));
        wrapper.fatbin = whole.as_ptr();
        if self.is_linked() {
            wrapper.units = list.as_ptr().cast();
        }
        let wrapper = Box::new(Owned(wrapper));
        Ok(Image {
            start: &raw const wrapper.0 as usize,
            _storage: Box::new((wrapper, whole, units, list)),
        })
    }
}

/// Whether it has a variable that a kernel or the host could change. Literals, the tables of the
/// maths library and empty objects are none.
fn has_state(ptx: &[u8]) -> bool {
    let is_variable = |line: &&str| {
        let mut words = line
            .split_whitespace()
            .skip_while(|it| [".visible", ".weak", ".extern", ".common"].contains(it));
        words
            .next()
            .is_some_and(|it| [".global", ".const", ".tex"].contains(&it))
    };
    let is_constant = |line: &str| {
        [" $str", " __unnamed_", " __cudart_"]
            .iter()
            .any(|it| line.contains(it))
            || line.contains("_INTERNAL_") && line.contains(".b8") && line.ends_with("[1];")
    };
    String::from_utf8_lossy(ptx)
        .lines()
        .filter(is_variable)
        .any(|line| !is_constant(line))
}

/// Each unit's PTX, or else the unit itself.
pub fn inputs<'u>(units: impl Iterator<Item = &'u [u8]>, gpus: &Gpus) -> Result<Inputs, Refusal> {
    let input = |unit| {
        Ok(match best(unit, Code::Ptx, gpus.current)? {
            Some(ptx) => (InputKind::PTX, [ptx.contents()?, vec![0]].concat()),
            None => (InputKind::FATBIN, unit.to_vec()),
        })
    };
    units.map(input).collect()
}

struct Owned(Wrapper);

// SAFETY: only the driver follows its pointers, to bytes that never change.
unsafe impl Send for Owned {}

/// `architecture` is the `compute_NN` that the code which the driver chose was compiled from.
/// PTX for an older one saw another `__CUDA_ARCH__`, and may lack kernels' bodies.
pub fn probe_unit(
    unit: &[u8],
    rewriter: &Rewriter<'_>,
    gpus: &Gpus,
    architecture: u32,
    relocatable: bool,
) -> Result<Vec<u8>, Refusal> {
    let all = entries(unit)?;
    let cubin = gpus.cubin_in(unit)?;
    let is_as_specific =
        |ptx: &Entry| cubin.is_none_or(|cubin| ptx.portability() >= cubin.portability());
    let chosen = (all.iter())
        .filter(|entry| entry.code == Code::Ptx && entry.runs_on(gpus.current))
        .filter(|ptx| ptx.architecture >= architecture && is_as_specific(ptx))
        .min_by_key(|ptx| (ptx.architecture, std::cmp::Reverse(ptx.portability())));
    let chosen = chosen.ok_or_else(|| {
        let suffix = cubin.map_or("", |cubin| cubin.portability().suffix());
        Refusal::OlderPtx(format!("sm_{}{suffix}", gpus.current))
    })?;

    // Another GPU keeps its own code, or shares ours.
    let loses_code = |gpu: &u32| {
        let shared = |entry: &Entry| entry.runs_on(*gpu) && entry.runs_on(gpus.current);
        let own = |entry: &Entry| entry.runs_on(*gpu) && !entry.runs_on(gpus.current);
        all.iter().any(shared) && !all.iter().any(own) && !chosen.runs_on(*gpu)
    };
    if gpus.all.iter().any(loses_code) {
        return Err(Refusal::OtherGpus);
    }
    let probed = rewriter.probe(&chosen.contents()?, relocatable)?;
    let probed = chosen.with_ptx(&probed.text, probed.isa);
    Ok(assemble(
        [probed.as_slice()]
            .into_iter()
            .chain(for_other_gpus(&all, gpus)),
    ))
}

fn for_other_gpus<'a>(entries: &[Entry<'a>], gpus: &Gpus) -> Vec<&'a [u8]> {
    let is_needed = |entry: &&Entry| {
        !entry.runs_on(gpus.current) && gpus.all.iter().any(|gpu| entry.runs_on(*gpu))
    };
    entries
        .iter()
        .filter(is_needed)
        .map(|entry| entry.bytes)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From a name such as `sm_90a` or `compute_80`.
    fn entry(name: &str) -> Vec<u8> {
        let (code, target) = name.split_once('_').unwrap();
        let text =
            format!(".version 8.0 .target sm_{target} .address_size 64 .entry k() {{ ret; }}");
        let architecture: u64 = target.trim_end_matches('a').parse().unwrap();
        let kind = if code == "sm" { 2 } else { 1 };
        let flags = u64::from(target.ends_with('a')) << 20;
        let header = [
            kind | 64 << 32,
            text.len() as u64,
            0,
            architecture << 32,
            0,
            flags,
            0,
            0,
        ];
        [header.map(u64::to_le_bytes).concat(), text.into()].concat()
    }

    /// What is left for these GPUs, the first of them current. A star marks probes.
    fn outcome(names: &str, gpus: &[u32], architecture: u32) -> String {
        let unit = Vec::from_iter(names.split(' ').map(entry));
        let unit = assemble(unit.iter().map(Vec::as_slice));
        let gpus = Gpus {
            current: gpus[0],
            all: gpus.into(),
            ignore_cubins: false,
        };
        let rewriter = Rewriter {
            registers: &HashMap::new(),
            driver_version: Some(13010),
            has_lowered_a_version: false.into(),
        };
        let name = |entry: &Entry| {
            let code = if entry.code == Code::Ptx {
                "compute"
            } else {
                "sm"
            };
            let star = if wants_probes(&entry.contents().unwrap()) {
                ""
            } else {
                "*"
            };
            format!(
                "{code}_{}{}{star}",
                entry.architecture,
                entry.portability().suffix()
            )
        };
        match probe_unit(&unit, &rewriter, &gpus, architecture, false) {
            Ok(probed) => Vec::from_iter(entries(&probed).unwrap().iter().map(name)).join(" "),
            Err(refusal) => format!("{refusal:?}"),
        }
    }

    #[test]
    fn the_ptx_is_that_of_the_code_which_the_driver_chose() {
        for (names, gpus, architecture, expected) in [
            ("sm_80 compute_80", &[86][..], 80, "compute_80*"),
            ("sm_80 sm_90 compute_80", &[90], 80, "compute_80*"),
            (
                "sm_80 compute_70 compute_80 compute_86",
                &[89],
                80,
                "compute_80*",
            ),
            ("sm_90a compute_90 compute_90a", &[90], 90, "compute_90a*"),
            ("sm_90a compute_90 compute_90a", &[100], 90, "compute_90*"),
            ("sm_80 sm_90 compute_80", &[90], 90, r#"OlderPtx("sm_90")"#),
            ("sm_90a compute_90", &[90], 90, r#"OlderPtx("sm_90a")"#),
            (
                "sm_70 sm_80 sm_90 compute_90",
                &[90, 80],
                90,
                "compute_90* sm_80",
            ),
            ("sm_80 compute_80", &[86, 80, 70], 80, "compute_80*"),
            ("sm_80 sm_86 compute_86", &[86, 80], 86, "OtherGpus"),
        ] {
            assert_eq!(
                outcome(names, gpus, architecture),
                expected,
                "{names} on {gpus:?}"
            );
        }
    }
}
