//! What a copy or memset reads and writes, from the driver's many ways to say it.

use uvmprof_cuda_abi::{
    BatchedCopy, Decompression, Handle, Memcpy3D, Side, Texel, WordParameters, memory_type,
};

use super::call::call;

/// `CU_MEMCPY_OPERAND_TYPE_POINTER`.
const POINTER_OPERAND: u32 = 1;

/// A box of bytes.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    pub address: u64,
    /// In bytes, rows and layers.
    pub extent: [u64; 3],
    /// Bytes from one row to the next, and from one layer to the next.
    pub pitches: [u64; 2],
}

/// A side is `None` if it is a CUDA array, or the source of a memset.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub to: Option<Region>,
    pub from: Option<Region>,
    pub kind: TransferKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TransferKind {
    Copy,
    Memset,
    /// A stream's operation on one word, or a decompression. It has no one direction and size.
    Other,
    /// The call does not tell its pages. This says what it is, for the user.
    Unknown(&'static str),
}

/// The unsafe ones take what the driver has just accepted.
impl Transfer {
    pub fn linear(to: Option<u64>, from: Option<u64>, bytes: u64) -> Self {
        let [to, from] = [to, from].map(|address| Self::fill(address?, bytes, 1, 0).to);
        Self::between(to, from)
    }

    fn between(to: Option<Region>, from: Option<Region>) -> Self {
        Self {
            to,
            from,
            kind: TransferKind::Copy,
        }
    }

    /// Each side is an address and its bytes.
    pub fn other(to: Option<(u64, u64)>, from: Option<(u64, u64)>) -> Self {
        let [to, from] =
            [to, from].map(|side| side.and_then(|(at, bytes)| Self::fill(at, bytes, 1, 0).to));
        let kind = TransferKind::Other;
        Self { to, from, kind }
    }

    pub fn unknown(what: &'static str) -> Self {
        let kind = TransferKind::Unknown(what);
        Self {
            kind,
            ..Self::between(None, None)
        }
    }

    pub fn fill(address: u64, row_bytes: u64, rows: u64, pitch: u64) -> Self {
        let region = Region {
            address,
            extent: [row_bytes, rows, 1],
            pitches: [pitch, 0],
        };
        Self {
            to: Some(region),
            from: None,
            kind: TransferKind::Memset,
        }
    }

    pub fn of_3d(copy: &Memcpy3D) -> Self {
        let extent = [copy.extent.width, copy.extent.height, copy.extent.depth];
        let region = |side: &Side| {
            let ([x, y, z], row, layer) = (
                side.offset,
                side.pitch,
                side.pitch.wrapping_mul(side.height),
            );
            (side.memory_type != memory_type::ARRAY).then(|| Region {
                address: side.address() + x + y * row + z * layer,
                extent,
                pitches: [row, layer],
            })
        };
        Self::between(region(&copy.destination), region(&copy.source))
    }

    pub unsafe fn of_batch(
        to: *const u64,
        from: *const u64,
        bytes: *const u64,
        count: usize,
    ) -> impl Iterator<Item = Self> {
        // SAFETY: the driver has read `count` of each.
        (0..count).map(move |i| unsafe {
            Self::linear(Some(*to.add(i)), Some(*from.add(i)), *bytes.add(i))
        })
    }

    pub unsafe fn of_3d_batch(
        list: *const BatchedCopy,
        count: usize,
    ) -> impl Iterator<Item = Self> {
        // SAFETY: the driver has read `count` of them.
        let copies = (0..count).map(move |index| unsafe { &*list.add(index) });
        copies.map(|copy| {
            let sides = [&copy.destination, &copy.source];
            // With an array on one side, widths count its elements.
            let array = sides.iter().find(|side| side.kind != POINTER_OPERAND);
            let Some(element) = array.map_or(Some(1), |array| {
                element_bytes(Handle(array.words[0] as usize))
            }) else {
                return Self::unknown("a batched copy with a compressed or video array");
            };
            let (width, rows, layers) = (copy.extent.width, copy.extent.height, copy.extent.depth);
            let [to, from] = sides.map(|side| {
                let [address, row_length, layer_height, _] = side.words;
                // Zero means tightly packed, and anything else is at least that.
                let row = row_length.max(width) * element;
                (side.kind == POINTER_OPERAND).then_some(Region {
                    address,
                    extent: [width * element, rows, layers],
                    pitches: [row, row * layer_height.max(rows)],
                })
            });
            Self::between(to, from)
        })
    }

    pub unsafe fn of_words(
        list: *const WordParameters,
        count: usize,
    ) -> impl Iterator<Item = Self> {
        // SAFETY: the driver has read `count` of them.
        let operations = (0..count).map(move |index| unsafe { *list.add(index) });
        // The numbers are those of `CUstreamBatchMemOpType`. A word never spans pages.
        operations.filter_map(|[operation, address, reduced, ..]| match operation as u32 {
            1 | 4 => Some(Self::other(None, Some((address, 4)))),
            2 | 5 => Some(Self::other(Some((address, 4)), None)),
            3 | 6 => None,
            8 => Some(Self::other(Some((reduced, 4)), Some((reduced, 4)))),
            _ => Some(Self::unknown(
                "a stream memory operation that is newer than uvmprof",
            )),
        })
    }

    pub unsafe fn of_decompressions(
        list: *const Decompression,
        count: usize,
    ) -> impl Iterator<Item = Self> {
        // SAFETY: the driver has read `count` of them.
        let each = (0..count).map(move |index| unsafe { &*list.add(index) });
        each.flat_map(|one| {
            let output = match one.destination_bytes {
                0 => Self::unknown("the output of a decompression whose size was not given"),
                bytes => Self::other(Some((one.destination, bytes)), None),
            };
            let input = Some((one.source, one.source_bytes));
            [Self::other(Some((one.written, 4)), input), output]
        })
    }
}

fn element_bytes(array: Handle) -> Option<u64> {
    let Texel { format, channels } = call!(cuArray3DGetDescriptor_v2(out, array)).ok()?.texel;
    let channel_bytes = match format {
        0x01 | 0x08 | 0xc0..=0xc2 | 0xc6..=0xc8 => 1,
        0x02 | 0x09 | 0x10 | 0xc3..=0xc5 | 0xc9..=0xcb => 2,
        0x03 | 0x0a | 0x20 => 4,
        _ => return None,
    };
    Some(channel_bytes * u64::from(channels))
}
