//! Points an object's calls at the hooks that were linked into it.
//!
//! The hooks' own calls stay, and so do other uses of a name: `send` may well be a variable.

use std::collections::HashMap;
use std::mem::offset_of;

use object::elf::{FileHeader64, R_X86_64_PLT32, Rela64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian, SymbolIndex, elf};

/// These two follow `hooks.c`.
const PREFIX: &[u8] = b"__uvmprof_cpu_";
const SECTION: &[u8] = b".text.uvmprof";
const SANITIZER_PREFIX: &[u8] = b"__tsan_";
const LE: LittleEndian = LittleEndian;

pub fn redirect_calls(file: &[u8]) -> object::Result<Vec<u8>> {
    let sections = FileHeader64::<LittleEndian>::parse(file)?.sections(LE, file)?;
    let symbols = sections.symbols(LE, file, elf::SHT_SYMTAB)?;
    let mut hooks = HashMap::new();
    for (index, symbol) in symbols.enumerate() {
        if let Some(name) = symbols.symbol_name(LE, symbol)?.strip_prefix(PREFIX) {
            hooks.insert(name, (index, symbol));
        }
    }

    let mut redirected = file.to_vec();
    let mut put = |record: *const u8, field: usize, value: u32| {
        let at = record.addr() - file.as_ptr().addr() + field;
        redirected[at..at + 4].copy_from_slice(&value.to_le_bytes());
    };
    let mut library_calls = HashMap::new();
    for (index, symbol) in symbols.enumerate().filter(|(_, it)| it.is_undefined(LE)) {
        let name = symbols.symbol_name(LE, symbol)?;
        match hooks.get(name) {
            Some((_, hook)) if name.starts_with(SANITIZER_PREFIX) => {
                let field = offset_of!(Sym64<LittleEndian>, st_name);
                put((&raw const *symbol).cast(), field, hook.st_name(LE));
            }
            Some((hook, _)) => drop(library_calls.insert(index, *hook)),
            None => {}
        }
    }
    for section in sections.iter() {
        let Some((relocations, _)) = section.rela(LE, file)? else {
            continue;
        };
        if sections.section_name(LE, sections.section(section.info_link(LE))?)? == SECTION {
            continue;
        }
        for call in (relocations.iter()).filter(|it| it.r_type(LE, false) == R_X86_64_PLT32) {
            if let Some(hook) = library_calls.get(&SymbolIndex(call.r_sym(LE, false) as usize)) {
                // The symbol is the upper half.
                let field = offset_of!(Rela64<LittleEndian>, r_info) + 4;
                put((&raw const *call).cast(), field, hook.0 as u32);
            }
        }
    }
    Ok(redirected)
}
