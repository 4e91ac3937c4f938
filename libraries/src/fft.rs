//! cuFFT. A plan cannot be asked for its shape, so that is noted as the plan is made.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::call::{Call, parts_of};
use crate::footprint::{Access, Array, Footprint};

/// By library and handle. It is `None` for one that uses callbacks or several GPUs.
type Plans = BTreeMap<(usize, u32), Option<Plan>>;

#[derive(Clone)]
struct Plan {
    /// The outermost first.
    sizes: Vec<i64>,
    batch: i64,
    /// The input and the output.
    sides: [Side; 2],
}

#[derive(Clone)]
struct Side {
    element: i64,
    is_real: bool,
    /// Unless its elements are packed: the stored sizes, the stride, and the distance between transforms.
    layout: Option<(Vec<i64>, i64, i64)>,
}

fn plans() -> MutexGuard<'static, Plans> {
    static PLANS: Mutex<Plans> = Mutex::new(BTreeMap::new());
    PLANS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn key(call: &Call<'_>) -> Option<(usize, u32)> {
    let handle = match call.name().starts_with("cufftPlan") {
        // SAFETY: the library has just written it.
        true => unsafe { *(call.word("plan")? as *const u32) },
        false => call.flag("plan").or(call.flag("handle"))?,
    };
    Some((call.library.id(), handle))
}

fn describe(call: &Call<'_>) -> Option<Plan> {
    let is_wide = call.name().ends_with("64") || call.name().starts_with("cufftXt");
    let int = |name| {
        call.word(name).map(|it| {
            if is_wide {
                it as i64
            } else {
                i64::from(it as i32)
            }
        })
    };
    let list = |name| {
        let (address, rank) = (
            call.word(name).filter(|it| *it != 0)?,
            call.flag("rank")? as usize,
        );
        // SAFETY: the library has just read that many.
        let item = |at| unsafe {
            if is_wide {
                *(address as *const i64).add(at)
            } else {
                (*(address as *const i32).add(at)).into()
            }
        };
        Some(Vec::from_iter((0..rank).map(item)))
    };
    let types = match call.flag("type") {
        // In a `cufftType`, one bit tells double precision, and two more which side is real.
        Some(kind) => [0x2, 0x4].map(|real| {
            Some((
                if kind & 0x40 == 0 { 4 } else { 8 },
                if kind & real == 0 { 2 } else { 1 },
            ))
        }),
        None => ["inputtype", "outputtype"].map(|it| parts_of(call.flag(it)?)),
    };
    let side = |parts: Option<(usize, usize)>, [embed, stride, distance]: [&'static str; 3]| {
        let (bytes, parts) = parts?;
        let layout = || Some((list(embed)?, int(stride)?, int(distance)?));
        Some(Side {
            element: (bytes * parts) as i64,
            is_real: parts == 1,
            layout: layout(),
        })
    };
    let sides = [
        side(types[0], ["inembed", "istride", "idist"])?,
        side(types[1], ["onembed", "ostride", "odist"])?,
    ];
    // The manual does not say what a layout for one side alone means.
    (sides[0].layout.is_some() == sides[1].layout.is_some()).then(|| Plan {
        sizes: list("n")
            .unwrap_or_else(|| ["nx", "ny", "nz"].into_iter().filter_map(int).collect()),
        batch: int("batch").unwrap_or(1),
        sides,
    })
}

pub fn made(call: &Call<'_>) {
    if let Some(key) = key(call) {
        plans().entry(key).or_insert_with(|| describe(call));
    }
}

pub fn obscured(call: &Call<'_>) {
    plans().extend(key(call).map(|key| (key, None)));
}

pub fn destroyed(call: &Call<'_>) {
    key(call).and_then(|key| plans().remove(&key));
}

pub fn execute(call: &Call<'_>, footprint: &mut Footprint) -> Option<()> {
    let Plan {
        sizes,
        batch,
        sides,
    } = plans().get(&key(call)?)?.clone()?;
    let input = call.word("idata").or(call.word("input"))?;
    let output = call.word("odata").or(call.word("output"))?;
    let (&innermost, has_real_side) = (sizes.last()?, sides.iter().any(|it| it.is_real));
    // A transform to real numbers overwrites its input.
    let of_input = if sides[1].is_real {
        Access::Update
    } else {
        Access::Read
    };
    for (side, (access, address)) in sides
        .into_iter()
        .zip([(of_input, input), (Access::Write, output)])
    {
        let half = innermost / 2 + 1;
        let length = if has_real_side && !side.is_real {
            half
        } else {
            innermost
        };
        let counts = Vec::from_iter(
            [length]
                .into_iter()
                .chain(sizes.iter().rev().skip(1).copied()),
        );
        let mut packed = counts.clone();
        // In place, each row of real numbers has room for its complex ones.
        if side.is_real && input == output {
            packed[0] = 2 * half;
        }
        let (stored, mut step, distance) = match side.layout {
            Some((stored, stride, distance)) => {
                (stored.into_iter().rev().collect(), stride, Some(distance))
            }
            None => (packed, 1, None),
        };
        let mut dimensions = Vec::new();
        for (count, stored) in counts.into_iter().zip::<Vec<i64>>(stored) {
            dimensions.push((count, step));
            step = step.checked_mul(stored)?;
        }
        dimensions.push((batch, distance.unwrap_or(step)));
        footprint.add(access, Array(address, side.element), &dimensions)?;
    }
    Some(())
}
