//! What a `CUtensorMap` holds. CUDA leaves its 128 bytes opaque, so their layout is our own.

use crate::format::Format;
use crate::run::little_endian;
use crate::types::Type;

/// The second word of every map.
const MAGIC: u64 = u64::from_le_bytes(*b"tiledmap");

/// The arguments of `cuTensorMapEncodeTiled`, without interleaving.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TensorMap {
    /// Of the first element. It is the first eight bytes of the encoded map.
    pub address: u64,
    /// A `CUtensorMapDataType`.
    pub data_type: u8,
    /// A `CUtensorMapSwizzle`.
    pub swizzle: u8,
    /// Whether elements outside the tensor are read as NaN, not zero.
    pub fills_nan: bool,
    /// One to five, innermost first.
    pub dimensions: Vec<TensorDimension>,
}

/// One dimension of a [`TensorMap`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TensorDimension {
    /// Elements in the tensor.
    pub size: u64,
    /// Bytes from one to the next. The innermost dimension's is ignored.
    pub stride: u64,
    /// Elements that the box of a copy spans.
    pub box_size: u32,
    /// Of those, every `step`th is copied. The innermost dimension's is ignored.
    pub step: u32,
}

impl TensorMap {
    /// The map's bytes; `None` if it breaks a rule that `cuda.h` gives.
    pub fn encode(&self) -> Option<[u8; 128]> {
        let rank = self.dimensions.len() as u8;
        let kinds = [rank, self.data_type, self.swizzle, self.fills_nan.into()];
        let mut words = vec![self.address, MAGIC, little_endian(&kinds)];
        for each in &self.dimensions {
            let sizes = u64::from(each.step) << 56 | u64::from(each.box_size) << 40 | each.size;
            words.extend([sizes, each.stride]);
        }
        let mut bytes: Vec<_> = words.into_iter().flat_map(u64::to_le_bytes).collect();
        bytes.resize(128, 0);
        self.element().and(bytes.try_into().ok())
    }

    /// The map, and the type of its elements.
    pub(crate) fn decode(bytes: &[u8; 128]) -> Option<(Self, Type)> {
        let word = |index: usize| little_endian(&bytes[8 * index..][..8]);
        let [rank, data_type, swizzle, fills_nan, ..] = word(2).to_le_bytes();
        let dimension = |index: usize| TensorDimension {
            size: word(3 + 2 * index) & ((1 << 40) - 1),
            box_size: (word(3 + 2 * index) >> 40) as u16 as u32,
            step: (word(3 + 2 * index) >> 56) as u32,
            stride: word(4 + 2 * index),
        };
        let map = Self {
            address: word(0),
            data_type,
            swizzle,
            fills_nan: fills_nan != 0,
            dimensions: (0..usize::from(rank).min(6)).map(dimension).collect(),
        };
        let ty = map.element().filter(|_| word(1) == MAGIC)?;
        Some((map, ty))
    }

    /// The type of an element, if the map is valid.
    fn element(&self) -> Option<Type> {
        let ty = match self.data_type {
            0..=2 => Type::integer(false, 8 << self.data_type),
            3 => Type::S32,
            4 | 5 => Type::integer(self.data_type == 5, 64),
            6 => Type::float(Format::F16),
            7 | 10..=12 => Type::float(Format::F32),
            8 => Type::float(Format::F64),
            9 => Type::float(Format::BF16),
            _ => return None,
        };
        let (inner, outer) = self.dimensions.split_first()?;
        let row_bytes = u64::from(inner.box_size) * u64::from(ty.bytes());
        let in_range = |each: &TensorDimension| {
            (1..=1 << 32).contains(&each.size)
                && (1..=256).contains(&each.box_size)
                && (1..=8).contains(&each.step)
        };
        let valid = outer.len() < 5
            && self.dimensions.iter().all(in_range)
            && outer
                .iter()
                .all(|each| each.stride % 16 == 0 && each.stride < 1 << 40)
            && (self.address | row_bytes).is_multiple_of(16)
            && (self.swizzle == 0 || self.swizzle <= 3 && row_bytes <= 16 << self.swizzle)
            && (!self.fills_nan || ty.format().is_some());
        valid.then_some(ty)
    }
}

/// Where the 16 bytes at a shared `address` really are, when rows of `16 << mode` bytes are swizzled.
pub(crate) fn swizzled(address: u64, mode: u8) -> u64 {
    address ^ (address >> 7 & ((1 << mode) - 1)) << 4
}
