//! One register across a warp, and sets of lanes.

use std::ops::{Deref, DerefMut};

use multiversion::multiversion;

pub(crate) const WARP_SIZE: usize = 32;

/// A set of lanes, one bit each.
pub(crate) type Lanes = u32;

pub(crate) const ALL_LANES: Lanes = Lanes::MAX;

/// What fresh registers, local and shared memory hold: not zero, and not a mapped address.
pub(crate) const POISON: u64 = 0xCDCD_CDCD_CDCD_CDCD;

/// Looking a lane's bit up, where a shift would do, lets loops over lanes vectorise.
const LANE_BITS: [u64; WARP_SIZE] = {
    let mut bits = [0; WARP_SIZE];
    let mut lane = 0;
    while lane < WARP_SIZE {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

/// The members of `lanes`, ascending.
#[inline(always)]
pub(crate) fn each_lane(mut lanes: Lanes) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| first_lane(lanes));
        lanes &= lanes.wrapping_sub(1);
        lane
    })
}

#[inline(always)]
pub(crate) fn first_lane(lanes: Lanes) -> usize {
    lanes.trailing_zeros() as usize % WARP_SIZE
}

/// A value for each lane. Bits above a register's width are arbitrary, so whatever reads it
/// truncates. A predicate is all ones or all zeros.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Row([u64; WARP_SIZE]);

impl Row {
    #[inline(always)]
    pub const fn splat(value: u64) -> Self {
        Self([value; WARP_SIZE])
    }

    #[inline(always)]
    pub fn from_fn(mut value: impl FnMut(usize) -> u64) -> Self {
        let mut row = Self::splat(0);
        for (lane, slot) in row.iter_mut().enumerate() {
            *slot = value(lane);
        }
        row
    }

    #[inline(always)]
    pub fn lanes_where(&self, test: impl Fn(usize, u64) -> bool) -> Lanes {
        let mut lanes = 0;
        for (lane, bit) in LANE_BITS.iter().enumerate() {
            lanes |= bit & test(lane, self[lane]).to_lane();
        }
        lanes as Lanes
    }

    /// The lanes in which this predicate holds.
    #[inline(always)]
    pub fn true_lanes(&self) -> Lanes {
        let mut lanes = 0;
        for (value, bit) in self.iter().zip(&LANE_BITS) {
            lanes |= value & bit;
        }
        lanes as Lanes
    }

    /// Replaces the value of each of `lanes`. `new` also runs for other lanes, to no effect.
    #[inline(always)]
    pub fn update(&mut self, lanes: Lanes, new: impl Fn(usize, u64) -> u64) {
        // Through a copy, which the compiler knows to overlap nothing.
        let values = Self::from_fn(|lane| new(lane, self[lane]));
        self.assign(lanes, &values);
    }

    #[inline(always)]
    pub fn assign(&mut self, lanes: Lanes, from: &Row) {
        if lanes == ALL_LANES {
            *self = *from;
        } else {
            *self = Self::from_fn(|lane| {
                let keep = (u64::from(lanes) & LANE_BITS[lane] == 0).to_lane();
                self[lane] & keep | from[lane] & !keep
            });
        }
    }
}

impl Deref for Row {
    type Target = [u64; WARP_SIZE];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Row {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// A Rust type as which a lane's bits can be read. Writing extends it to 64 bits.
pub(crate) trait LaneValue: Copy {
    fn from_lane(bits: u64) -> Self;
    fn to_lane(self) -> u64;
}

macro_rules! lane_values {
    ($($($ty:ty)+ : |$bits:ident| $read:expr, |$value:ident| $write:expr;)+) => {$($(
        impl LaneValue for $ty {
            #[inline(always)]
            fn from_lane($bits: u64) -> Self {
                $read
            }

            #[inline(always)]
            fn to_lane(self) -> u64 {
                let $value = self;
                $write
            }
        }
    )+)+};
}

lane_values! {
    u8 i8 u16 i16 u32 i32 i64: |bits| bits as Self, |value| value as u64;
    u64: |bits| bits, |value| value;
    bool: |bits| bits != 0, |value| u64::from(value).wrapping_neg();
    // A GPU's single-precision arithmetic gives only one NaN.
    f32: |bits| f32::from_bits(bits as u32),
        |value| u64::from(if value.is_nan() { u32::MAX >> 1 } else { value.to_bits() });
    f64: |bits| f64::from_bits(bits), |value| value.to_bits();
}

/// Computes all lanes of a result from up to three operands, whichever lanes are active.
pub(crate) type RowFn = fn(&mut Row, &Row, &Row, &Row);

/// The loop inside every [`RowFn`]. Without the second version, `fma` is a call for each lane.
#[multiversion(targets("x86_64+avx2+fma"))]
pub(crate) fn map_rows<F: Fn(u64, u64, u64) -> u64>(
    out: &mut Row,
    a: &Row,
    b: &Row,
    c: &Row,
    f: F,
) {
    for lane in 0..WARP_SIZE {
        out[lane] = f(a[lane], b[lane], c[lane]);
    }
}

/// Makes a [`RowFn`] from a closure over one lane's typed operands. It must take any bits without
/// panicking. Each use compiles a vector loop, so rare instructions go lane by lane instead.
macro_rules! row_fn {
    (|$a:ident: $A:ty| $body:expr) => {
        row_fn!(|$a: $A, _b: u64, _c: u64| $body)
    };
    (|$a:ident: $A:ty, $b:ident: $B:ty| $body:expr) => {
        row_fn!(|$a: $A, $b: $B, _c: u64| $body)
    };
    (|$a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty| $body:expr) => {
        (|out, a, b, c| {
            $crate::row::map_rows(out, a, b, c, |a, b, c| {
                let $a: $A = $crate::row::LaneValue::from_lane(a);
                let $b: $B = $crate::row::LaneValue::from_lane(b);
                let $c: $C = $crate::row::LaneValue::from_lane(c);
                $crate::row::LaneValue::to_lane($body)
            })
        }) as $crate::row::RowFn
    };
}
pub(crate) use row_fn;
