//! What a program passes to be loaded, parsed and linked. It belongs to no context.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_void};

use uvmprof_fatbin::{Code, Entry, FatbinError, Source, register_counts};
use uvmprof_virtual_abi::{Error, Result, ensure, stop};
use uvmprof_virtual_machine::{Program, VariableSpace};

use crate::device::occupancy::Footprint;
use crate::device::properties;

/// How the ELF files of our linker start: 64-bit, little-endian, and a mark where the format has padding.
pub(super) const IDENTITY: &[u8; 16] = b"\x7fELF\x02\x01\x01\0\0virtual";
pub(super) const HEADER_BYTES: usize = 64;

/// Assumed where there is no machine code. It limits no launch.
const DEFAULT_REGISTERS: u32 = 32;

/// # Safety
///
/// `image` must be null, or point to a wrapper, fat binary, cubin or string that outlives `'a`.
pub unsafe fn source_at<'a>(image: *const c_void) -> Result<Source<'a>> {
    ensure(!image.is_null(), Error::InvalidValue)?;
    // SAFETY: the caller's promise.
    unsafe { Source::from_pointer(image) }.map_err(invalid_image)
}

fn invalid_image(error: FatbinError) -> Error {
    eprintln!("uvmprof: {error}");
    Error::InvalidKernelImage
}

/// The architecture and contents of the entry that suits the virtual GPUs best.
pub(super) fn best(fatbin: &[u8], code: Code) -> Result<Option<(u32, Vec<u8>)>> {
    let entry = uvmprof_fatbin::best(fatbin, code, properties::architecture());
    let unpack = |entry: Entry| Ok((entry.architecture, entry.contents()?));
    (entry.and_then(|entry| entry.map(unpack).transpose())).map_err(invalid_image)
}

pub struct Image {
    pub program: Program,
    pub kernel_names: Vec<CString>,
    /// The architecture that the PTX was written for.
    pub architecture: u32,
    registers: HashMap<String, u32>,
}

impl Image {
    pub fn read(path: &CStr) -> Result<Self> {
        let path: &std::ffi::OsStr = std::os::unix::ffi::OsStrExt::from_bytes(path.to_bytes());
        Self::new(&Source::from_bytes(
            &std::fs::read(path).map_err(|_| Error::FileNotFound)?,
        ))
    }

    pub fn new(source: &Source) -> Result<Self> {
        let (whole, units) = match source {
            Source::Ptx(text) => {
                return Self::link(&[text.to_vec()], properties::architecture(), HashMap::new());
            }
            Source::Cubin(cubin) => {
                let Some(texts) = texts_in(cubin) else {
                    stop_without_ptx("a cubin that this program loads");
                };
                return Self::link(&texts, properties::architecture(), HashMap::new());
            }
            Source::Fatbin { whole, units, .. } => (whole, units),
        };
        // A library's unit may lack PTX; that matters only to a program that uses its code.
        let found = units
            .iter()
            .filter_map(|unit| best(unit, Code::Ptx).transpose());
        let (architectures, texts): (Vec<_>, Vec<_>) = found.collect::<Result<_>>()?;
        let Some(architecture) = architectures.into_iter().min() else {
            stop_without_ptx("this program's device code");
        };
        let registers = best(whole, Code::Cubin)?.and_then(|(_, cubin)| register_counts(&cubin));
        Self::link(&texts, architecture, registers.unwrap_or_default())
    }

    fn link(texts: &[Vec<u8>], architecture: u32, registers: HashMap<String, u32>) -> Result<Self> {
        let texts: Vec<_> = texts
            .iter()
            .map(|text| String::from_utf8_lossy(text))
            .collect();
        let texts: Vec<_> = texts
            .iter()
            .map(|text| text.trim_end_matches('\0'))
            .collect();
        let program = Program::link(&texts).map_err(|error| {
            eprintln!("uvmprof: virtual GPUs cannot load this code: {error}");
            Error::InvalidPtx
        })?;
        let names = program
            .kernels()
            .iter()
            .map(|kernel| CString::new(kernel.name.as_str()));
        let kernel_names = names
            .collect::<std::result::Result<_, _>>()
            .map_err(|_| Error::InvalidPtx)?;
        Ok(Self {
            program,
            kernel_names,
            architecture,
            registers,
        })
    }

    pub fn find_kernel(&self, name: &str) -> Result<usize> {
        let found = self
            .program
            .kernels()
            .iter()
            .position(|kernel| kernel.name == name);
        if found.is_none() && self.registers.contains_key(name) {
            stop_without_ptx(&format!("the kernel {name}"));
        }
        found.ok_or(Error::SymbolNotFound)
    }

    pub fn find_variable(&self, name: &str) -> Result<usize> {
        let found = self
            .program
            .variables()
            .iter()
            .position(|variable| variable.name == name);
        found.ok_or(Error::SymbolNotFound)
    }

    pub fn footprint(&self, kernel: usize) -> Footprint {
        let kernel = &self.program.kernels()[kernel];
        let assumed = kernel
            .max_registers
            .unwrap_or(u32::MAX)
            .min(DEFAULT_REGISTERS);
        Footprint {
            registers: self.registers.get(&kernel.name).copied().unwrap_or(assumed),
            static_shared_bytes: kernel.static_shared_bytes,
        }
    }

    pub fn constant_bytes(&self) -> usize {
        let variables = self.program.variables().iter();
        variables
            .filter(|variable| variable.space == VariableSpace::Const)
            .map(|variable| variable.bytes)
            .sum()
    }
}

fn stop_without_ptx(what: &str) -> ! {
    let architecture = properties::architecture();
    stop(format_args!(
        "{what} has no PTX for compute_{architecture} or older, and virtual GPUs run only PTX; \
         build it with `-arch=sm_{architecture}`, or add \
         `-gencode arch=compute_{architecture},code=compute_{architecture}`; or give the GPUs \
         a newer compute capability with `--virtual-property major=N`"
    ))
}

/// The texts in a cubin that our linker made.
fn texts_in(cubin: &[u8]) -> Option<Vec<Vec<u8>>> {
    let contents = cubin
        .get(HEADER_BYTES..)
        .filter(|_| cubin.starts_with(IDENTITY))?;
    let texts = contents
        .split(|byte| *byte == 0)
        .filter(|text| !text.is_empty());
    Some(texts.map(Vec::from).collect())
}
