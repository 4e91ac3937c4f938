//! The A of `mma.sp`, of which registers hold only the half that may not be zero.

use crate::code::Source;
use crate::decode::{Decoded, Decoder};
use crate::run::Context;
use crate::types::Type;

pub(super) struct Sparsity {
    metadata: Source,
    selector: Source,
    bits: usize,
}

impl Sparsity {
    /// Takes the last two operands, for elements of `bits`.
    pub fn take(d: &mut Decoder<'_>, bits: usize) -> Decoded<Self> {
        let [metadata, selector] = d.sources(Type::U32)?;
        Ok(Self {
            metadata,
            selector,
            bits,
        })
    }

    /// Spreads the 16 rows of `k / 2` elements at the start of `a` into rows of `k`.
    ///
    /// A row is cut into chunks of four quarters. Four bits of metadata name the two that are kept.
    pub fn expand<T: Copy + Default>(&self, context: &Context<'_, '_>, k: usize, a: &mut [T]) {
        let quarter_bits = self.bits.clamp(8, 16);
        let chunks = k * self.bits / (4 * quarter_bits);
        let (metadata, selector) = (context.read(self.metadata), context.read(self.selector)[0]);
        let first_lane = selector as usize % 4 * (chunks / 4);
        let packed = a[..16 * k / 2].to_vec();
        a.fill(T::default());
        for (index, value) in packed.into_iter().enumerate() {
            let (row, bit) = (index / (k / 2), index % (k / 2) * self.bits);
            let (chunk, kept) = (bit / quarter_bits / 2, bit / quarter_bits % 2);
            // One lane describes four chunks of two rows, or for narrow types eight chunks of one.
            let (lane, nibble) = match quarter_bits {
                16 => (chunk / 4, row / 8 * 4 + chunk % 4),
                _ => (chunk / 8 * 2 + row / 8, chunk % 8),
            };
            let word = metadata[row % 8 * 4 + (first_lane + lane) % 4];
            let quarter = (word >> (4 * nibble + 2 * kept) & 3) as usize;
            let bit = (chunk * 4 + quarter) * quarter_bits + bit % quarter_bits;
            a[row * k + bit / self.bits] = value;
        }
    }
}
