//! Matrices to and from memory.

use super::fragment::{Element, Fragment, multiplicand_registers, per_register};
use super::{shape, whole_warp};
use crate::Fault;
use crate::decode::{Decoded, Decoder, unsupported};
use crate::row::Row;
use crate::run::{Context, Location};
use crate::types::Type;
use crate::window::Window;

/// The largest matrix, and room to read its last element as a whole word.
const BUFFER_BYTES: usize = 1024 + 8;
type Buffer = [u8; BUFFER_BYTES];

#[inline(always)]
fn word_at(buffer: &Buffer, offset: usize) -> u64 {
    u64::from_le_bytes(*buffer[offset..].first_chunk().expect("the buffer has room"))
}

/// Lines of bytes in memory, and the fragment whose cells are offsets into those lines joined.
struct Lines {
    fragment: Fragment,
    cell_bytes: usize,
    count: usize,
    bytes: usize,
}

impl Lines {
    /// Takes the registers and the address, which come in the order of any load or store, and then
    /// what `starts` takes. That says where each line starts, given the lanes' addresses.
    fn transfer<S>(
        self,
        d: &mut Decoder<'_>,
        loads: bool,
        registers: u32,
        starts: impl FnOnce(&mut Decoder<'_>) -> Decoded<S>,
    ) -> Decoded
    where
        S: Fn(&Context<'_, '_>, &Row, usize) -> Result<u64, Fault> + Send + Sync + 'static,
    {
        if self.count * self.bytes > BUFFER_BYTES {
            return unsupported("this matrix shape with this type");
        }
        let space = d.space();
        let to = loads.then(|| d.destination_vector(registers)).transpose()?;
        let address = d.address(space)?;
        let from = (!loads).then(|| d.source_vector(Type::U64, registers));
        let (from, start) = (from.transpose()?, starts(d)?);
        whole_warp(d, move |context| {
            let (addresses, mut buffer) = (context.addresses(&address)?, [0; BUFFER_BYTES]);
            if let Some(from) = &from {
                let width = self.cell_bytes;
                self.fragment.unpack(
                    context,
                    from,
                    |bits| bits,
                    |offset, bits| {
                        buffer[offset..][..width].copy_from_slice(&bits.to_le_bytes()[..width]);
                    },
                );
            }
            for (index, line) in buffer.chunks_mut(self.bytes).take(self.count).enumerate() {
                let at = Location::new(address.window, start(context, &addresses, index)?);
                let at = at.aligned(self.bytes.min(16) as u64)?;
                match loads {
                    true => context.read_bytes(at, line)?,
                    false => context.write_bytes(at, line)?,
                }
            }
            if let Some(to) = &to {
                (self.fragment).pack(context, to, |offset| word_at(&buffer, offset));
            }
            Ok(())
        })
    }
}

/// `wmma.load.matrix.layout.shape{.space}.type r, [p]{, stride}`, and `wmma.store` likewise
pub(super) fn matrix(d: &mut Decoder<'_>, loads: bool) -> Decoded {
    let (name, [m, n, k]) = (d.mode(&["a", "b", "c", "d"])?, shape(d)?);
    let row_major = d.mode(&["row", "col"])? == "row";
    let Some(element) = Element::take(d) else {
        return unsupported("wmma of this type");
    };
    let bits = element.bits();
    // B's fragment is that of its transpose.
    let ([rows, columns], run, along_rows) = match name {
        "a" => ([m, k], per_register(bits), row_major),
        "b" => ([n, k], per_register(bits), !row_major),
        _ => ([m, n], 2, row_major),
    };
    let [count, length] = if along_rows {
        [rows, columns]
    } else {
        [columns, rows]
    };
    // Along rows, the elements of a register are adjacent in memory and move as one.
    let joined = if along_rows {
        per_register(bits).min(run)
    } else {
        1
    };
    let (cell_bytes, bytes) = (bits * joined / 8, length * bits / 8);
    if cell_bytes == 0 {
        return unsupported("this layout of elements smaller than a byte");
    }
    let offset = |row, column| match along_rows {
        true => row * bytes + column * cell_bytes,
        false => column * bytes + row * cell_bytes,
    };
    let fragment = Fragment::tiled(
        bits * joined,
        [rows, columns / joined],
        run / joined,
        offset,
    )?;
    let registers = multiplicand_registers(&fragment, element, matches!(name, "a" | "b"));
    let lines = Lines {
        fragment,
        cell_bytes,
        count,
        bytes,
    };
    lines.transfer(d, loads, registers, |d| {
        let stride = match d.operands_left() {
            0 => d.constant(length as u64),
            _ => d.source(Type::U32)?,
        };
        Ok(
            move |context: &Context<'_, '_>, addresses: &Row, line: usize| {
                let stride = u64::from(context.read(stride)[0] as u32);
                Ok(addresses[0].wrapping_add((line * bits) as u64 * stride / 8))
            },
        )
    })
}

/// Tiles of 8 × 8 16-bit elements, one to a register; the cells are byte offsets.
fn tile_fragment(tiles: usize, transposed: bool) -> Fragment {
    Fragment::new(16, 2 * tiles, |lane, element| {
        let (row, column) = (lane / 4, lane % 4 * 2 + element % 2);
        let within = if transposed {
            column * 8 + row
        } else {
            row * 8 + column
        };
        (element / 2 * 64 + within) * 2
    })
}

/// `ldmatrix.m8n8.xN{.trans}{.shared}.b16 r, [p]`, and `stmatrix` likewise
pub(in crate::instructions) fn tiles(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    d.mode(&["m8n8"])?;
    d.mode(&["b16"])?;
    let tiles = match d.mode(&["x1", "x2", "x4"])? {
        "x1" => 1,
        "x2" => 2,
        _ => 4,
    };
    let lines = Lines {
        fragment: tile_fragment(tiles, d.flag("trans")),
        cell_bytes: 2,
        count: 8 * tiles,
        bytes: 16,
    };
    lines.transfer(d, opcode == "ldmatrix", tiles as u32, |_| {
        Ok(
            |_: &Context<'_, '_>, addresses: &Row, line: usize| match addresses[line] {
                address if Window::Shared.holds(address) => Ok(address),
                address => Err(Fault::IllegalAddress(address)),
            },
        )
    })
}

/// `movmatrix.m8n8.trans.b16 d, a`
pub(in crate::instructions) fn transpose(d: &mut Decoder<'_>) -> Decoded {
    for modifier in ["m8n8", "trans", "b16"] {
        d.mode(&[modifier])?;
    }
    let (to, a) = (d.destination()?, d.source(Type::U32)?);
    let [straight, transposed] = [false, true].map(|transposed| tile_fragment(1, transposed));
    whole_warp(d, move |context| {
        let mut tile = [0; 64];
        straight.unpack(
            context,
            &[a],
            |bits| bits,
            |offset, bits| tile[offset / 2] = bits,
        );
        transposed.pack(context, &[to], |offset| tile[offset / 2]);
        Ok(())
    })
}
