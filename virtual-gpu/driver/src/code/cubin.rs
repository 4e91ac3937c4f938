//! Register counts, which only the machine code knows.

use std::collections::HashMap;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolIndex};

/// A record in `.nv.info` is a format, an attribute and 16 bits. In this format those bits are
/// the length of a value that follows.
const SIZED: u8 = 4;
/// Its value is a function's symbol number, then the function's register count.
const REGISTER_COUNT: u8 = 0x2f;

/// The registers that a thread of each function uses, or None if `cubin` cannot be read.
pub fn register_counts(cubin: &[u8]) -> Option<HashMap<String, u32>> {
    let elf = ElfFile64::<LittleEndian>::parse(cubin).ok()?;
    let mut records = elf.section_by_name(".nv.info")?.data().ok()?;
    let mut counts = HashMap::new();
    while let Some((&[format, attribute, low, high], rest)) = records.split_first_chunk() {
        let length = if format == SIZED {
            u16::from_le_bytes([low, high])
        } else {
            0
        };
        let value;
        (value, records) = rest.split_at_checked(length.into())?;
        if let (REGISTER_COUNT, (&[symbol, count], _)) = (attribute, value.as_chunks()) {
            let symbol = elf
                .symbol_by_index(SymbolIndex(u32::from_le_bytes(symbol) as usize))
                .ok()?;
            counts.insert(symbol.name().ok()?.to_owned(), u32::from_le_bytes(count));
        }
    }
    Some(counts)
}
