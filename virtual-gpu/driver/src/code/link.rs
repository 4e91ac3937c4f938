//! The driver's linker. Its result is an ELF file, as programs expect, but holds PTX.

use std::collections::HashSet;

use parking_lot::Mutex;
use uvmprof_fatbin::{Code, Source, fatbin_in_object};
use uvmprof_ptx::{Linkage, Module};
use uvmprof_virtual_abi::{Error, Handle, Result, ensure};
use uvmprof_virtual_machine::Program;

use super::image::{HEADER_BYTES, IDENTITY, best};
use crate::context::Context;
use crate::driver::Driver;
use crate::handles::{Kind, Table};

static LINKS: Table<Mutex<Link>> = Table::new(Kind::Link);

const EM_CUDA: u8 = 190;

/// `CUjitInputType`.
const CUBIN: u32 = 0;
const PTX: u32 = 1;
const FATBIN: u32 = 2;
const OBJECT: u32 = 3;
const LIBRARY: u32 = 4;

#[derive(Default)]
pub struct Link {
    texts: Vec<String>,
    /// Inputs that virtual GPUs cannot run. Loading the result stops the run.
    machine_code: Vec<u8>,
    /// They last until the link is destroyed.
    results: Vec<Vec<u8>>,
}

impl Link {
    pub fn create() -> Result<Handle> {
        Context::current()?;
        Ok(LINKS.insert(Default::default()))
    }

    pub fn with<T>(handle: Handle, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        Driver::get()?;
        work(&mut LINKS.get(handle)?.lock())
    }

    pub fn destroy(handle: Handle) -> Result {
        Driver::get()?;
        LINKS.remove(handle).map(drop)
    }

    pub fn add(&mut self, kind: u32, bytes: &[u8]) -> Result {
        let has = |text: &[u8]| bytes.windows(text.len()).any(|window| window == text);
        match (kind, Source::from_bytes(bytes)) {
            (PTX, Source::Ptx(text)) => return self.add_text(text),
            (PTX, _) => return Err(Error::InvalidPtx),
            (FATBIN, Source::Fatbin { whole, .. }) => match best(whole, Code::Ptx)? {
                Some((_, text)) => return self.add(PTX, &text),
                None => drop(best(whole, Code::Cubin)?.ok_or(Error::NoKernelImageForDevice)?),
            },
            (OBJECT, Source::Cubin(object)) => {
                return fatbin_in_object(object).map_or(Ok(()), |fatbin| self.add(FATBIN, fatbin));
            }
            (CUBIN, Source::Cubin(_)) => {}
            // The interpreter has its own device runtime.
            (LIBRARY, _) if has(b"cuda_device_runtime") => return Ok(()),
            (LIBRARY, _) if bytes.starts_with(b"!<arch>\n") => {}
            (CUBIN | FATBIN | OBJECT | LIBRARY, _) => return Err(Error::InvalidKernelImage),
            _ => return Err(Error::InvalidValue),
        }
        self.machine_code.extend(bytes);
        Ok(())
    }

    fn add_text(&mut self, text: &[u8]) -> Result {
        let text = String::from_utf8_lossy(text).into_owned();
        uvmprof_ptx::parse(&text).map_err(|error| refuse(error, Error::InvalidPtx))?;
        self.texts.push(text);
        Ok(())
    }

    pub fn complete(&mut self) -> Result<&[u8]> {
        let texts = Vec::from_iter(self.texts.iter().map(String::as_str));
        if self.machine_code.is_empty() {
            ensure(!texts.is_empty(), Error::InvalidValue)?;
            Program::link(&texts).map_err(|error| refuse(error, Error::Unknown))?;
            if let Some(name) = undefined(&texts) {
                return Err(refuse(
                    format_args!("`{name}` is not defined"),
                    Error::Unknown,
                ));
            }
        }
        let mut elf = [
            &[0; HEADER_BYTES],
            texts.join("\0").as_bytes(),
            &self.machine_code,
        ]
        .concat();
        let identity = if self.machine_code.is_empty() {
            IDENTITY
        } else {
            &IDENTITY[..8]
        };
        elf[..identity.len()].copy_from_slice(identity);
        elf[18] = EM_CUDA;
        // A table of one null section marks the end.
        let end = elf.len() as u64;
        elf[40..48].copy_from_slice(&end.to_le_bytes());
        (elf[58], elf[60]) = (HEADER_BYTES as u8, 1);
        elf.extend([0; HEADER_BYTES]);
        self.results.push(elf);
        Ok(&self.results[self.results.len() - 1])
    }
}

/// A function that some text uses, and that neither a text nor the driver defines.
fn undefined<'a>(texts: &[&'a str]) -> Option<&'a str> {
    let modules: Vec<Module<'a>> = texts
        .iter()
        .flat_map(|text| uvmprof_ptx::parse(text))
        .collect();
    let functions = || modules.iter().flat_map(|module| module.functions());
    let shared = functions()
        .filter(|function| function.body.is_some() && function.linkage != Linkage::Internal);
    let defined: HashSet<_> = shared.map(|function| function.name).collect();
    let is_the_drivers = |name: &str| {
        ["vprintf", "malloc", "free", "__assertfail"].contains(&name)
            || ["cuda", "__cuda", "cnp"]
                .iter()
                .any(|prefix| name.starts_with(prefix))
    };
    let external = functions().filter(|function| function.linkage == Linkage::Extern);
    external
        .map(|function| function.name)
        .find(|name| !defined.contains(name) && !is_the_drivers(name))
}

fn refuse(why: impl std::fmt::Display, error: Error) -> Error {
    eprintln!("uvmprof: virtual GPUs cannot link this code: {why}");
    error
}
