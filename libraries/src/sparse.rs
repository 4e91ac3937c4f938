//! cuSPARSE's generic products. The indices are on the GPU, so a dense operand counts whole.

use crate::call::{Call, bytes_of, parts_of};
use crate::footprint::Access::{self, Read, Write};
use crate::footprint::{Array, Footprint};

const CSR: u64 = 1;
const CSC: u64 = 2;
const COO: u64 = 3;
const BY_COLUMNS: u64 = 1;

fn indices(address: u64, index_type: u64) -> Option<Array> {
    (1..=3)
        .contains(&index_type)
        .then(|| Array(address, 1 << index_type))
}

/// Adds the scalars, and gives the use of the result.
fn result(call: &Call<'_>, footprint: &mut Footprint) -> Option<Access> {
    if call.ask(c"cusparseGetPointerMode", "handle")? == [0] {
        let (bytes, parts) = parts_of(call.flag("computeType")?)?;
        return Some(Access::scaled(call.is_zero("beta", bytes, parts)));
    }
    for (access, name) in [(Read, "alpha"), (Read, "beta"), (Write, "result")] {
        call.word(name)
            .and_then(|it| footprint.add(access, Array(it, 1), &[]));
    }
    Some(Access::Update)
}

/// `None` for a batch, whose strides cannot be asked for, and for formats with blocks.
fn sparse(
    call: &Call<'_>,
    footprint: &mut Footprint,
    name: &str,
    [of_indices, of_values]: [Access; 2],
) -> Option<()> {
    (call
        .ask(c"cusparseSpMatGetStridedBatch", name)
        .unwrap_or([1])
        <= [1])
    .then_some(())?;
    let [format] = call.ask(c"cusparseSpMatGetFormat", name)?;
    let (outer, outer_count, inner, count, values) = match format {
        CSR | CSC => {
            let getter = if format == CSR {
                c"cusparseConstCsrGet"
            } else {
                c"cusparseConstCscGet"
            };
            let [
                rows,
                columns,
                count,
                offsets,
                inner,
                values,
                offset_type,
                index_type,
                _,
                value_type,
            ] = call.ask(getter, name)?;
            let lines = if format == CSR { rows } else { columns };
            (
                indices(offsets, offset_type)?,
                lines + 1,
                indices(inner, index_type)?,
                count,
                Array(values, bytes_of(value_type)?),
            )
        }
        COO => {
            let [
                _,
                _,
                count,
                rows,
                columns,
                values,
                index_type,
                _,
                value_type,
            ] = call.ask(c"cusparseConstCooGet", name)?;
            (
                indices(rows, index_type)?,
                count,
                indices(columns, index_type)?,
                count,
                Array(values, bytes_of(value_type)?),
            )
        }
        _ => return None,
    };
    footprint.add_whole(of_indices, outer, outer_count)?;
    footprint.add_whole(of_indices, inner, count)?;
    footprint.add_whole(of_values, values, count)
}

fn vector(call: &Call<'_>, footprint: &mut Footprint, name: &str, access: Access) -> Option<()> {
    let [length, values, value_type] = call.ask(c"cusparseConstDnVecGet", name)?;
    footprint.add_whole(access, Array(values, bytes_of(value_type)?), length)
}

fn dense(call: &Call<'_>, footprint: &mut Footprint, name: &str, access: Access) -> Option<()> {
    let [rows, columns, step, values, value_type, order] =
        call.ask(c"cusparseConstDnMatGet", name)?;
    let [batch, stride] = call.ask(c"cusparseDnMatGetStridedBatch", name)?;
    let (inner, outer) = if order == BY_COLUMNS {
        (rows, columns)
    } else {
        (columns, rows)
    };
    let dimensions = [(inner, 1), (outer, step), (batch.max(1), stride)]
        .map(|(count, step)| (count as i64, step as i64));
    footprint.add(access, Array(values, bytes_of(value_type)?), &dimensions)
}

pub fn spvv(call: &Call<'_>, footprint: &mut Footprint) -> Option<()> {
    result(call, footprint)?;
    let [_, count, places, values, index_type, _, value_type] =
        call.ask(c"cusparseConstSpVecGet", "vecX")?;
    footprint.add_whole(Read, indices(places, index_type)?, count)?;
    footprint.add_whole(Read, Array(values, bytes_of(value_type)?), count)?;
    vector(call, footprint, "vecY", Read)
}

pub fn spmv(call: &Call<'_>, footprint: &mut Footprint) -> Option<()> {
    let access = result(call, footprint)?;
    sparse(call, footprint, "matA", [Read; 2])?;
    vector(call, footprint, "vecX", Read)?;
    vector(call, footprint, "vecY", access)
}

pub fn spmm(call: &Call<'_>, footprint: &mut Footprint) -> Option<()> {
    let access = result(call, footprint)?;
    sparse(call, footprint, "matA", [Read; 2])?;
    dense(call, footprint, "matB", Read)?;
    dense(call, footprint, "matC", access)
}

pub fn sddmm(call: &Call<'_>, footprint: &mut Footprint) -> Option<()> {
    let access = result(call, footprint)?;
    dense(call, footprint, "matA", Read)?;
    dense(call, footprint, "matB", Read)?;
    sparse(call, footprint, "matC", [Read, access])
}

/// The product stays in the library's buffers until it is copied.
pub fn spgemm_compute(call: &Call<'_>, footprint: &mut Footprint) -> Option<()> {
    result(call, footprint)?;
    sparse(call, footprint, "matA", [Read; 2])?;
    sparse(call, footprint, "matB", [Read; 2])
}

pub fn spgemm_copy(call: &Call<'_>, footprint: &mut Footprint) -> Option<()> {
    sparse(call, footprint, "matC", [Write; 2])
}
