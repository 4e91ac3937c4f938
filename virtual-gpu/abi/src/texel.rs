//! The array formats that virtual GPUs support.

use crate::{Error, Result, Texel, ensure};

/// `cudaChannelFormatKind`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Number {
    Signed,
    Unsigned,
    Float,
}

/// The plain formats, with the type and bits of a channel.
pub const FORMATS: [(u32, Number, u32); 8] = [
    (0x01, Number::Unsigned, 8),
    (0x02, Number::Unsigned, 16),
    (0x03, Number::Unsigned, 32),
    (0x08, Number::Signed, 8),
    (0x09, Number::Signed, 16),
    (0x0a, Number::Signed, 32),
    (0x10, Number::Float, 16),
    (0x20, Number::Float, 32),
];

/// What a texel is made of. A format that is not plain stops the run.
pub trait TexelLayout {
    /// The type and bits of each channel.
    fn channel(self) -> Result<(Number, u32)>;
    fn bytes(self) -> Result<u64>;
}

impl TexelLayout for Texel {
    fn channel(self) -> Result<(Number, u32)> {
        if self.format > 0x20 {
            crate::stop_unsupported(format_args!("the array format {:#x}", self.format));
        }
        ensure(matches!(self.channels, 1 | 2 | 4), Error::InvalidValue)?;
        let row = FORMATS.iter().find(|row| row.0 == self.format);
        row.map(|row| (row.1, row.2)).ok_or(Error::InvalidValue)
    }

    fn bytes(self) -> Result<u64> {
        Ok((self.channel()?.1 / 8 * self.channels).into())
    }
}
