//! The bytes of a trace: a header, then checksummed chunks of events.
//!
//! ```text
//! "UVMPROF\n" version:u32 | length:u32 crc32:u32 events… | length:u32 crc32:u32 events… | …
//! ```
//!
//! Each version has a module that converts a chunk to events, so no other code sees a version.

mod convert;
mod tables;
mod v1;
mod v2;

use std::io::{self, Read, Write};

pub(crate) use self::tables::Tables;
pub use self::v2::Encoded;
use crate::{Event, Excess};

pub const FORMAT_VERSION: u32 = 2;
const MAGIC: &[u8] = b"UVMPROF\n";
const HEADER_BYTES: usize = MAGIC.len() + 4;
const CHUNK_HEADER_BYTES: usize = 8;
/// Bounds what one damaged byte can cost, and what the writer holds back.
const CHUNK_TARGET_BYTES: usize = 1 << 20;
/// One event is never split, and the largest hold a count for each page of a launch.
const MAX_CHUNK_BYTES: usize = 1 << 30;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(
        "this is not a uvmprof trace: it starts with \"{}\", not \"UVMPROF\\n\"; \
         give the file that `uvmprof run` wrote",
        .0.escape_ascii()
    )]
    Foreign(Vec<u8>),
    #[error(
        "the trace has format version {0}, and this uvmprof reads versions 1 to \
         {FORMAT_VERSION}; install a newer uvmprof"
    )]
    Version(u32),
    #[error("the trace holds no whole record: {0}")]
    Unreadable(Damage),
    #[error("the trace contradicts itself ({0}); record it again")]
    Inconsistent(String),
    #[error("the trace is past what uvmprof reads: {0}")]
    Excess(#[from] Excess),
}

/// Why a trace stops short. All that came before is whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error(
        "it has no end mark, so the program was killed, is still running, or the file was \
         truncated; let the program exit, or copy the file again"
    )]
    Unfinished,
    #[error(
        "it is truncated after byte {0}, by a full disk, a kill or a partial copy; \
         copy or record it again"
    )]
    Truncated(u64),
    #[error("the chunk at byte {0} is corrupt; copy or record it again")]
    Corrupt(u64),
}

/// Appends events to a trace. They reach the file at [`Writer::flush`], or once a chunk is full.
pub struct Writer<W> {
    file: W,
    encoder: v2::Encoder,
}

impl<W: Write> Writer<W> {
    pub fn new(mut file: W) -> io::Result<Self> {
        file.write_all(&[MAGIC, &FORMAT_VERSION.to_le_bytes()].concat())?;
        let encoder = v2::Encoder::default();
        Ok(Self { file, encoder })
    }

    #[inline]
    pub fn append(&mut self, event: &Event) -> io::Result<()> {
        self.encoder.push(event);
        self.flush_if_full()
    }

    pub fn append_encoded(&mut self, event: Encoded) -> io::Result<()> {
        self.encoder.push_encoded(event);
        self.flush_if_full()
    }

    #[inline]
    fn flush_if_full(&mut self) -> io::Result<()> {
        if self.encoder.bytes() >= CHUNK_TARGET_BYTES {
            self.write_chunk(false)?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.write_chunk(true)
    }

    fn write_chunk(&mut self, all: bool) -> io::Result<()> {
        let events = self.encoder.take_chunk(all);
        if events.is_empty() {
            return Ok(());
        }
        if events.len() > MAX_CHUNK_BYTES {
            return Err(io::Error::other("one event takes over 1 GiB"));
        }
        let length = events.len() as u32;
        let checksum = crc32fast::hash(&events);
        let chunk = [&length.to_le_bytes(), &checksum.to_le_bytes(), &events[..]];
        self.file.write_all(&chunk.concat())
    }
}

/// Whether a file starts as a trace of any version does.
pub fn is_trace(mut file: impl Read) -> bool {
    read_up_to(&mut file, MAGIC.len()).is_ok_and(|start| start == MAGIC)
}

/// Hands over each event of each whole chunk, and returns what stopped the reading early. Events of
/// one kind come in the order in which they were written.
pub fn read_events(
    mut file: impl Read,
    mut accept: impl FnMut(Event),
) -> Result<Option<Damage>, ReadError> {
    match read_version(&mut file)? {
        Ok(version) => read_chunks(version, file, |events, tables| {
            events.into_iter().for_each(&mut accept);
            tables.each_event(&mut accept);
        }),
        Err(damage) => Ok(Some(damage)),
    }
}

pub(crate) fn read_version(file: &mut impl Read) -> Result<Result<u32, Damage>, ReadError> {
    let header = read_up_to(file, HEADER_BYTES)?;
    let (magic, version) = header.split_at(header.len().min(MAGIC.len()));
    if !MAGIC.starts_with(magic) {
        return Err(ReadError::Foreign(magic.to_vec()));
    }
    match version.try_into().map(u32::from_le_bytes) {
        Ok(version @ 1..=FORMAT_VERSION) => Ok(Ok(version)),
        Ok(other) => Err(ReadError::Version(other)),
        Err(_) => Ok(Err(Damage::Truncated(header.len() as u64))),
    }
}

/// Hands over what each whole chunk after the header holds.
pub(crate) fn read_chunks(
    version: u32,
    mut file: impl Read,
    mut accept: impl FnMut(Vec<Event>, Tables),
) -> Result<Option<Damage>, ReadError> {
    let mut offset = HEADER_BYTES as u64;
    let (mut first, mut second) = (v1::Decoder::default(), v2::Decoder::default());
    loop {
        let (length, checksum) = match read_up_to(&mut file, CHUNK_HEADER_BYTES)?[..] {
            [] => return Ok(None),
            [a, b, c, d, e, f, g, h] => (
                u32::from_le_bytes([a, b, c, d]) as usize,
                u32::from_le_bytes([e, f, g, h]),
            ),
            _ => return Ok(Some(Damage::Truncated(offset))),
        };
        // An empty chunk is never written; it is what a block of zeros looks like.
        if !(1..=MAX_CHUNK_BYTES).contains(&length) {
            return Ok(Some(Damage::Corrupt(offset)));
        }
        let chunk = read_up_to(&mut file, length)?;
        if chunk.len() < length {
            return Ok(Some(Damage::Truncated(offset)));
        }
        if crc32fast::hash(&chunk) != checksum {
            return Ok(Some(Damage::Corrupt(offset)));
        }
        let (mut events, mut tables) = (Vec::new(), Tables::default());
        let decoded = match version {
            1 => first.decode(&chunk, &mut events, &mut tables),
            _ => second.decode(&chunk, &mut events, &mut tables),
        };
        if decoded.is_err() {
            return Ok(Some(Damage::Corrupt(offset)));
        }
        events.iter().try_for_each(Event::check_limits)?;
        tables.check_limits()?;
        accept(events, tables);
        offset += (CHUNK_HEADER_BYTES + length) as u64;
    }
}

/// Grows with what the file really has, so a wild length allocates little.
fn read_up_to(file: &mut impl Read, bytes: usize) -> io::Result<Vec<u8>> {
    let mut buffer = Vec::with_capacity(bytes.min(2 * CHUNK_TARGET_BYTES));
    file.take(bytes as u64).read_to_end(&mut buffer)?;
    Ok(buffer)
}
