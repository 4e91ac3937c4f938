//! What a program passes to be loaded, parsed and linked. It belongs to no context.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_void};
use std::slice;

use uvmprof_virtual_abi::{Error, Result, ensure, stop};
use uvmprof_virtual_machine::{Program, VariableSpace};

use super::cubin::register_counts;
use super::fatbin::{self, Code, FatbinError};
use crate::device::occupancy::Footprint;
use crate::device::properties;

/// Assumed where there is no machine code. It limits no launch.
const DEFAULT_REGISTERS: u32 = 32;

/// `__fatBinC_Wrapper_t`, which is what nvcc registers.
#[repr(C)]
struct Wrapper {
    magic: u32,
    version: u32,
    fatbin: *const u8,
    /// For a linked image, the null-terminated list of the units that went into it.
    units: *const *const u8,
}

const WRAPPER_MAGIC: u32 = 0x4662_43b1;
const LINKED_VERSION: u32 = 2;

/// The bytes of an image.
pub enum Source<'a> {
    Ptx(&'a [u8]),
    /// After a device link, `whole` has the machine code and only `units` have PTX.
    Fatbin {
        whole: &'a [u8],
        units: Vec<&'a [u8]>,
    },
    Cubin,
}

impl<'a> Source<'a> {
    /// # Safety
    ///
    /// `image` must be null, or point to a wrapper, fat binary, cubin or string that outlives `'a`.
    pub unsafe fn from_pointer(image: *const c_void) -> Result<Self> {
        ensure(!image.is_null(), Error::InvalidValue)?;
        // SAFETY: no magic number has a zero byte, so this stops within even a short string.
        let starts_with =
            |magic: [u8; 4]| (0..4).all(|at| unsafe { *image.cast::<u8>().add(at) } == magic[at]);
        // SAFETY: the magic number says which of the caller's promises holds.
        unsafe {
            if starts_with(WRAPPER_MAGIC.to_le_bytes()) {
                Self::from_wrapper(&image.cast::<Wrapper>().read_unaligned())
            } else if starts_with(fatbin::MAGIC.to_le_bytes()) {
                Ok(Self::single(fatbin_at(image.cast())?))
            } else if starts_with(object::elf::ELFMAG) {
                Ok(Self::Cubin)
            } else {
                Ok(Self::Ptx(CStr::from_ptr(image.cast()).to_bytes()))
            }
        }
    }

    /// # Safety
    ///
    /// The wrapper's pointers must be as nvcc makes them, and outlive `'a`.
    unsafe fn from_wrapper(wrapper: &Wrapper) -> Result<Self> {
        // SAFETY: the caller vouches for the fat binaries, and for the null that ends their list.
        unsafe {
            let whole = fatbin_at(wrapper.fatbin)?;
            if wrapper.version != LINKED_VERSION {
                return Ok(Self::single(whole));
            }
            let units = (0..)
                .map(|at| *wrapper.units.add(at))
                .take_while(|unit| !unit.is_null());
            let units = units.map(|unit| fatbin_at(unit)).collect::<Result<_>>()?;
            Ok(Self::Fatbin { whole, units })
        }
    }

    fn from_file(contents: &'a [u8]) -> Self {
        if contents.starts_with(&fatbin::MAGIC.to_le_bytes()) {
            Self::single(contents)
        } else if contents.starts_with(&object::elf::ELFMAG) {
            Self::Cubin
        } else {
            Self::Ptx(contents)
        }
    }

    fn single(whole: &'a [u8]) -> Self {
        Self::Fatbin {
            whole,
            units: vec![whole],
        }
    }
}

/// # Safety
///
/// `start` must point to a whole fat binary that outlives `'a`.
unsafe fn fatbin_at<'a>(start: *const u8) -> Result<&'a [u8]> {
    // SAFETY: a fat binary opens with its header, which gives its size.
    unsafe {
        let bytes = fatbin::total_bytes(slice::from_raw_parts(start, fatbin::HEADER_BYTES))?;
        Ok(slice::from_raw_parts(start, bytes))
    }
}

impl From<FatbinError> for Error {
    fn from(error: FatbinError) -> Self {
        eprintln!("uvmprof: {error}");
        Self::InvalidKernelImage
    }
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
        Self::new(&Source::from_file(
            &std::fs::read(path).map_err(|_| Error::FileNotFound)?,
        ))
    }

    pub fn new(source: &Source) -> Result<Self> {
        let (whole, units) = match source {
            Source::Ptx(text) => {
                return Self::link(&[text.to_vec()], properties::architecture(), HashMap::new());
            }
            Source::Cubin => stop_without_ptx("a cubin that this program loads"),
            Source::Fatbin { whole, units } => (whole, units),
        };
        // A library's unit may lack PTX; that matters only to a program that uses its code.
        let best = units
            .iter()
            .map(|unit| fatbin::best(unit, Code::Ptx, properties::architecture()).transpose());
        let entries = best.flatten().collect::<std::result::Result<Vec<_>, _>>()?;
        let Some(architecture) = entries.iter().map(|entry| entry.architecture).min() else {
            stop_without_ptx("this program's device code");
        };
        let texts = entries
            .iter()
            .map(|entry| Ok(entry.contents()?))
            .collect::<Result<Vec<_>>>()?;
        let cubin = fatbin::best(whole, Code::Cubin, properties::architecture())?
            .map(|entry| entry.contents())
            .transpose()?;
        let registers = cubin.and_then(|cubin| register_counts(&cubin));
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
