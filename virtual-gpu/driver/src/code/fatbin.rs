//! Fat binaries: one translation unit's PTX and machine code, for several architectures.
//!
//! A 16-byte header gives the size of all the entries. Each entry has a header of its own, and
//! then its contents, perhaps compressed. All numbers are little-endian.

use std::io::Read;

use thiserror::Error;

pub const MAGIC: u32 = 0xba55_ed50;
pub const HEADER_BYTES: usize = 16;

const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
/// No unit comes near this; a size beyond it is damage, not something to allocate.
const MAX_CONTENT_BYTES: u64 = 1 << 31;

#[derive(Debug, Error, PartialEq, Eq)]
pub enum FatbinError {
    #[error("the fat binary is damaged")]
    Damaged,
    #[error("the fat binary's compressed contents are damaged")]
    BadCompression,
}

type Result<T> = std::result::Result<T, FatbinError>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Code {
    Ptx = 1,
    Cubin = 2,
}

pub struct Entry<'a> {
    kind: u64,
    pub architecture: u32,
    flags: u64,
    unpacked_bytes: u64,
    packed: &'a [u8],
}

impl Entry<'_> {
    pub fn contents(&self) -> Result<Vec<u8>> {
        if self.flags & (LZ4 | ZSTD) == 0 {
            return Ok(self.packed.to_vec());
        }
        if self.unpacked_bytes > MAX_CONTENT_BYTES {
            return Err(FatbinError::Damaged);
        }
        let contents = if self.flags & LZ4 != 0 {
            lz4_flex::decompress(self.packed, self.unpacked_bytes as usize).ok()
        } else {
            ruzstd::decoding::StreamingDecoder::new(self.packed)
                .ok()
                .and_then(|decoder| {
                    let mut contents = Vec::new();
                    decoder
                        .take(self.unpacked_bytes)
                        .read_to_end(&mut contents)
                        .ok()?;
                    Some(contents)
                })
        };
        contents.ok_or(FatbinError::BadCompression)
    }
}

/// The size of the fat binary that starts with `header`.
pub fn total_bytes(header: &[u8]) -> Result<usize> {
    let total = number::<2>(header, 6)?.checked_add(number::<8>(header, 8)?);
    let magic = number::<4>(header, 0)?;
    total
        .filter(|_| magic == u64::from(MAGIC))
        .map(|total| total as usize)
        .ok_or(FatbinError::Damaged)
}

/// The entry of this kind for the newest architecture that is no newer than `architecture`.
pub fn best(fatbin: &[u8], code: Code, architecture: u32) -> Result<Option<Entry<'_>>> {
    let usable = |entry: &Entry| entry.kind == code as u64 && entry.architecture <= architecture;
    Ok(entries(fatbin)?
        .into_iter()
        .filter(usable)
        .max_by_key(|entry| entry.architecture))
}

fn entries(fatbin: &[u8]) -> Result<Vec<Entry<'_>>> {
    let whole = split(fatbin, total_bytes(fatbin)? as u64)?.0;
    let mut rest = split(whole, number::<2>(fatbin, 6)?)?.1;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let (header, after_header) = split(rest, number::<4>(rest, 4)?)?;
        let (padded, after_entry) = split(after_header, number::<8>(header, 8)?)?;
        entries.push(Entry {
            kind: number::<2>(header, 0)?,
            architecture: number::<4>(header, 28)? as u32,
            flags: number::<8>(header, 40)?,
            unpacked_bytes: number::<8>(header, 56)?,
            packed: match number::<4>(header, 16)? {
                0 => padded,
                packed_bytes => split(padded, packed_bytes)?.0,
            },
        });
        rest = after_entry;
    }
    Ok(entries)
}

fn split(bytes: &[u8], at: u64) -> Result<(&[u8], &[u8])> {
    bytes
        .split_at_checked(at as usize)
        .ok_or(FatbinError::Damaged)
}

fn number<const BYTES: usize>(bytes: &[u8], offset: usize) -> Result<u64> {
    let field = bytes
        .get(offset..offset + BYTES)
        .ok_or(FatbinError::Damaged)?;
    Ok(field
        .iter()
        .rev()
        .fold(0, |number, &byte| number << 8 | u64::from(byte)))
}
