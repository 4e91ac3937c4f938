//! cuBLASLt, whose descriptors are asked what they hold.

use std::ffi::CStr;

use crate::call::{Call, bytes_of, parts_of};
use crate::footprint::Access::{self, Read, Write};
use crate::footprint::{Array, Footprint};

const LAYOUT: &CStr = c"cublasLtMatrixLayoutGetAttribute";
const MATMUL: &CStr = c"cublasLtMatmulDescGetAttribute";
const TRANSFORM: &CStr = c"cublasLtMatrixTransformDescGetAttribute";

/// `CUBLASLT_POINTER_MODE_…`
const HOST: u64 = 0;
const DEVICE: u64 = 1;
/// `CUBLASLT_EPILOGUE_…`: the default, ReLU and GELU, which need no memory; and the bias.
const PLAIN_EPILOGUES: u64 = 1 | 2 | 32;
const BIAS: u64 = 4;
const FULL: u64 = 2;

/// An attribute must be read with its own size.
fn attribute(
    call: &Call<'_>,
    getter: &'static CStr,
    descriptor: &str,
    number: u64,
    bytes: u64,
) -> Option<u64> {
    let (mut value, mut written) = (0_u64, 0_u64);
    let arguments = [
        call.word(descriptor)?,
        number,
        &raw mut value as u64,
        bytes,
        &raw mut written as u64,
    ];
    // SAFETY: the library has just accepted the descriptor, and there is room for the value.
    unsafe { call.library.call(getter, &arguments) }.then_some(value)
}

struct Matrix {
    array: Array,
    /// Its rows, its columns and its batch.
    dimensions: [(i64, i64); 3],
}

impl Matrix {
    /// `None` for tiles, planes and arrays of pointers.
    fn of(call: &Call<'_>, name: &str) -> Option<Self> {
        let get = |number, bytes| {
            attribute(call, LAYOUT, &format!("{name}desc"), number, bytes).map(|it| it as i64)
        };
        let (data_type, order, rows, columns, step) =
            (get(0, 4)?, get(1, 4)?, get(2, 8)?, get(3, 8)?, get(4, 8)?);
        let (batch, plane_offset) = ((get(5, 4)?, get(6, 8)?), get(7, 8)?);
        let (row_step, column_step) = *[(1, step), (step, 1)].get(order as usize)?;
        // Versions before 12.9 have no batch mode.
        (plane_offset == 0 && get(8, 4).unwrap_or(0) == 0).then_some(Self {
            array: Array(call.word(name)?, bytes_of(data_type as u64)?),
            dimensions: [(rows, row_step), (columns, column_step), batch],
        })
    }
}

fn add(call: &Call<'_>, footprint: &mut Footprint, access: Access, name: &str) -> Option<()> {
    if access == Access::None || call.word(name)? == 0 {
        return Some(());
    }
    let matrix = Matrix::of(call, name)?;
    footprint.add(access, matrix.array, &matrix.dimensions)
}

/// How the operands that `alpha` and `beta` multiply are used.
fn scalars(
    call: &Call<'_>,
    footprint: &mut Footprint,
    scale_type: u64,
    mode: u64,
) -> Option<[Access; 2]> {
    let (bytes, parts) = parts_of(scale_type as u32)?;
    let mut access = |name| match mode {
        HOST => Some(Access::read_unless(call.is_zero(name, bytes, parts))),
        DEVICE => footprint
            .add(Read, Array(call.word(name)?, 1), &[])
            .map(|()| Read),
        _ => None,
    };
    Some([access("alpha")?, access("beta")?])
}

pub fn matmul(call: &Call<'_>, footprint: &mut Footprint) -> Option<()> {
    let get = |number, bytes| attribute(call, MATMUL, "computeDesc", number, bytes);
    let (fill_mode, epilogue) = (get(6, 4)?, get(7, 4)?);
    // Scales for narrow types come in many shapes.
    let has_scales = (17..=21).any(|number| get(number, 8).unwrap_or(0) != 0);
    (fill_mode == FULL && epilogue & !(PLAIN_EPILOGUES | BIAS) == 0 && !has_scales).then_some(())?;
    let [product, addend] = scalars(call, footprint, get(1, 4)?, get(2, 4)?)?;
    for (access, name) in [(product, "A"), (product, "B"), (addend, "C"), (Write, "D")] {
        add(call, footprint, access, name)?;
    }
    if epilogue & BIAS != 0 {
        let Matrix {
            array,
            dimensions: [(rows, _), _, (batch, _)],
        } = Matrix::of(call, "D")?;
        let element = get(26, 4)
            .and_then(bytes_of)
            .or(Some(array.1).filter(|it| *it > 1))?;
        footprint.add(
            Read,
            Array(get(8, 8)?, element),
            &[(rows, 1), (batch, get(10, 8)? as i64)],
        )?;
    }
    Some(())
}

pub fn transform(call: &Call<'_>, footprint: &mut Footprint) -> Option<()> {
    let get = |number| attribute(call, TRANSFORM, "transformDesc", number, 4);
    let [first, second] = scalars(call, footprint, get(0)?, get(1)?)?;
    [(first, "A"), (second, "B"), (Write, "C")]
        .into_iter()
        .try_for_each(|(access, name)| add(call, footprint, access, name))
}
