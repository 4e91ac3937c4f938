//! cuBLAS. Matrices lie column by column, and an operand that BLAS says is not referenced is left out.

use crate::call::{Call, bytes_of, parts_of};
use crate::footprint::Access::{self, Read, Update, Write};
use crate::footprint::{Array, Footprint};

const LOWER: u32 = 0;
const UNIT_DIAGONAL: u32 = 1;
const LEFT: u32 = 0;

/// The types' letters of BLAS, as `cudaDataType`s.
fn type_of(letter: char) -> Option<u32> {
    Some("SDH.CZ".find(letter)? as u32)
}

/// One call, and the footprint that it adds to.
pub struct Blas<'b> {
    call: &'b Call<'b>,
    footprint: &'b mut Footprint,
    /// Those that are known to be zero. A scalar on the GPU is not.
    is_alpha_zero: bool,
    is_beta_zero: bool,
    has_device_scalars: bool,
}

/// Adds the scalars, and then what `rule` does.
pub fn with(
    call: &Call<'_>,
    footprint: &mut Footprint,
    rule: fn(&mut Blas<'_>) -> Option<()>,
) -> Option<()> {
    let has_device_scalars = call.ask(c"cublasGetPointerMode_v2", "handle")? != [0];
    let is_zero = |name| {
        !has_device_scalars
            && scalar_parts(call, name)
                .is_some_and(|(bytes, parts)| call.is_zero(name, bytes, parts))
    };
    let (is_alpha_zero, is_beta_zero) = (is_zero("alpha"), is_zero("beta"));
    let mut blas = Blas {
        call,
        footprint,
        is_alpha_zero,
        is_beta_zero,
        has_device_scalars,
    };
    blas.scalars(Read, &["alpha", "beta"])?;
    rule(&mut blas)
}

/// As [`parts_of`], for `alpha` or `beta`.
fn scalar_parts(call: &Call<'_>, scalar: &str) -> Option<(usize, usize)> {
    let name = call.name();
    let is_any = |parts: &[&str]| parts.iter().any(|it| name.contains(it));
    if let Some(compute_type) = call.flag("computeType") {
        let bytes = match compute_type {
            64 | 65 => 2,
            68 | 69 | 72..=75 | 77 => 4,
            70 | 71 => 8,
            _ => return None,
        };
        return Some((bytes, parts_of(call.flag("Ctype")?)?.1));
    }
    // Products of half-precision vectors have scalars of single precision.
    let own = call
        .flag("alphaType")
        .or(call.letter().and_then(type_of))
        .filter(|_| !is_any(&["HSH", "HSS", "TST", "TSS"]));
    let (bytes, parts) = parts_of(own.unwrap_or(0))?;
    let is_real = is_any(&[
        "her_", "hpr_", "herk_", "herkEx", "herk3m", "sscal", "dscal",
    ]) || scalar == "beta" && is_any(&["her2k", "herkx"]);
    Some((bytes, if is_real { 1 } else { parts }))
}

impl Blas<'_> {
    fn int(&self, name: &str) -> Option<i64> {
        self.call.int(name)
    }

    fn array(&self, name: &str) -> Option<Array> {
        let given = ["type", "Type"]
            .iter()
            .find_map(|it| self.call.word(&format!("{name}{it}")));
        let is_single = name == "y"
            && ["HSS", "TSS"]
                .iter()
                .any(|it| self.call.name().contains(it));
        let own = || {
            if is_single {
                type_of('S')
            } else {
                type_of(self.call.letter().unwrap_or('H'))
            }
        };
        Some(Array(
            self.call.word(name)?,
            bytes_of(given.or(own().map(u64::from))?)?,
        ))
    }

    /// One, unless it is a strided batch.
    fn batch(&self, name: &str) -> (i64, i64) {
        let stride = self.call.word(&format!("stride{name}"));
        (
            self.int("batchCount").unwrap_or(1),
            stride.unwrap_or(0) as i64,
        )
    }

    fn step(&self, matrix: &str) -> Option<i64> {
        self.int(&format!("ld{}", matrix.to_lowercase()))
    }

    /// Of an operand that `alpha` multiplies.
    fn input(&self) -> Access {
        Access::read_unless(self.is_alpha_zero)
    }

    fn result(&self) -> Access {
        Access::scaled(self.is_beta_zero)
    }

    /// Of a result to which a product is added.
    fn sum(&self) -> Access {
        if self.is_alpha_zero {
            Access::None
        } else {
            Update
        }
    }

    /// Of a matrix that is `rows` by `columns` once the operation `trans` is applied.
    fn stored(&self, trans: &str, rows: &str, columns: &str) -> Option<(i64, i64)> {
        let (rows, columns) = (self.int(rows)?, self.int(columns)?);
        Some(if matches!(self.call.flag(trans), Some(1 | 2)) {
            (columns, rows)
        } else {
            (rows, columns)
        })
    }

    /// The order of a matrix that multiplies from either side.
    fn order(&self) -> Option<i64> {
        self.int(if self.call.flag("side")? == LEFT {
            "m"
        } else {
            "n"
        })
    }

    /// Those that the function has, if they are on the GPU.
    fn scalars(&mut self, access: Access, names: &[&str]) -> Option<()> {
        let mut addresses = names
            .iter()
            .filter_map(|it| self.call.word(it))
            .filter(|_| self.has_device_scalars);
        addresses.try_for_each(|it| self.footprint.add(access, Array(it, 1), &[]))
    }

    /// A negative increment goes through the same elements from the other end.
    fn vector(&mut self, access: Access, name: &str, length: i64) -> Option<()> {
        let increment = self.int(&format!("inc{name}"))?.checked_abs()?;
        self.footprint.add(
            access,
            self.array(name)?,
            &[(length, increment), self.batch(name)],
        )
    }

    fn general(&mut self, access: Access, name: &str, (rows, columns): (i64, i64)) -> Option<()> {
        self.footprint.add(
            access,
            self.array(name)?,
            &[(rows, 1), (columns, self.step(name)?), self.batch(name)],
        )
    }

    /// The half of a square matrix that `uplo` names: packed, as a band, or in place.
    fn triangle(
        &mut self,
        access: Access,
        name: &str,
        order: i64,
        band: Option<i64>,
    ) -> Option<()> {
        let (is_lower, unit) = (
            self.call.flag("uplo")? == LOWER,
            i64::from(self.call.flag("diag") == Some(UNIT_DIAGONAL)),
        );
        let (array, width) = (self.array(name)?, band.unwrap_or(order));
        let step = if name == "AP" { 0 } else { self.step(name)? };
        self.footprint
            .add_columns(access, array, (order, step), |column| {
                let diagonal = match (name, band, is_lower) {
                    ("AP", _, true) => column * order - column * (column - 1) / 2,
                    ("AP", _, false) => column * (column + 3) / 2,
                    (_, Some(_), true) => 0,
                    (_, Some(band), false) => band,
                    (_, None, _) => column,
                };
                match is_lower {
                    true => (
                        diagonal + unit,
                        diagonal + 1 + width.min(order - 1 - column),
                    ),
                    false => (diagonal - width.min(column), diagonal + 1 - unit),
                }
            })
    }

    /// The matrix of a routine of level 2.
    fn own_triangle(&mut self, access: Access) -> Option<()> {
        let name = if self.call.word("AP").is_some() {
            "AP"
        } else {
            "A"
        };
        self.triangle(access, name, self.int("n")?, self.int("k"))
    }

    fn vectors(&mut self, x: Access, y: Access) -> Option<()> {
        let length = self.int("n")?;
        self.vector(x, "x", length)?;
        self.call
            .word("y")
            .map_or(Some(()), |_| self.vector(y, "y", length))
    }
}

pub fn reduce(it: &mut Blas<'_>) -> Option<()> {
    it.scalars(Write, &["result"])?;
    it.vectors(Read, Read)
}

pub fn scal(it: &mut Blas<'_>) -> Option<()> {
    it.vectors(Update, Access::None)
}

pub fn axpy(it: &mut Blas<'_>) -> Option<()> {
    it.vectors(it.input(), it.sum())
}

pub fn copy(it: &mut Blas<'_>) -> Option<()> {
    it.vectors(Read, Write)
}

/// Swaps too.
pub fn rot(it: &mut Blas<'_>) -> Option<()> {
    it.scalars(Read, &["c", "s", "param"])?;
    it.vectors(Update, Update)
}

/// Sets a rotation up.
pub fn rotg(it: &mut Blas<'_>) -> Option<()> {
    it.scalars(Update, &["a", "b", "d1", "d2", "x1"])?;
    it.scalars(Read, &["y1"])?;
    it.scalars(Write, &["c", "s", "param"])
}

pub fn gemv(it: &mut Blas<'_>) -> Option<()> {
    let (rows, columns) = (it.int("m")?, it.int("n")?);
    match it.int("kl").zip(it.int("ku")) {
        None => it.general(it.input(), "A", (rows, columns))?,
        Some((below, above)) => {
            let band = |column: i64| {
                (
                    (above - column).max(0),
                    above + (rows - column).min(below + 1),
                )
            };
            it.footprint
                .add_columns(it.input(), it.array("A")?, (columns, it.step("A")?), band)?
        }
    }
    let (y, x) = it.stored("trans", "m", "n")?;
    it.vector(it.input(), "x", x)?;
    it.vector(it.result(), "y", y)
}

pub fn symv(it: &mut Blas<'_>) -> Option<()> {
    it.own_triangle(it.input())?;
    it.vectors(it.input(), it.result())
}

/// Solves too.
pub fn trmv(it: &mut Blas<'_>) -> Option<()> {
    it.own_triangle(Read)?;
    it.vectors(Update, Access::None)
}

pub fn ger(it: &mut Blas<'_>) -> Option<()> {
    let (rows, columns) = (it.int("m")?, it.int("n")?);
    it.vector(it.input(), "x", rows)?;
    it.vector(it.input(), "y", columns)?;
    it.general(it.sum(), "A", (rows, columns))
}

pub fn syr(it: &mut Blas<'_>) -> Option<()> {
    it.vectors(it.input(), it.input())?;
    it.own_triangle(it.sum())
}

pub fn gemm(it: &mut Blas<'_>) -> Option<()> {
    it.general(it.input(), "A", it.stored("transa", "m", "k")?)?;
    it.general(it.input(), "B", it.stored("transb", "k", "n")?)?;
    it.general(it.result(), "C", (it.int("m")?, it.int("n")?))
}

pub fn syrk(it: &mut Blas<'_>) -> Option<()> {
    for name in ["A", "B"]
        .into_iter()
        .filter(|name| it.call.word(name).is_some())
    {
        it.general(it.input(), name, it.stored("trans", "n", "k")?)?;
    }
    it.triangle(it.result(), "C", it.int("n")?, None)
}

/// Also `trmm`, which in cuBLAS has a `C` that it only writes.
pub fn symm(it: &mut Blas<'_>) -> Option<()> {
    let shape = (it.int("m")?, it.int("n")?);
    it.triangle(it.input(), "A", it.order()?, None)?;
    it.general(it.input(), "B", shape)?;
    it.general(
        it.call.word("beta").map_or(Write, |_| it.result()),
        "C",
        shape,
    )
}

pub fn trsm(it: &mut Blas<'_>) -> Option<()> {
    it.triangle(it.input(), "A", it.order()?, None)?;
    it.general(
        Access::scaled(it.is_alpha_zero),
        "B",
        (it.int("m")?, it.int("n")?),
    )
}

pub fn geam(it: &mut Blas<'_>) -> Option<()> {
    it.general(it.input(), "A", it.stored("transa", "m", "n")?)?;
    it.general(
        Access::read_unless(it.is_beta_zero),
        "B",
        it.stored("transb", "m", "n")?,
    )?;
    it.general(Write, "C", (it.int("m")?, it.int("n")?))
}

pub fn dgmm(it: &mut Blas<'_>) -> Option<()> {
    let shape = (it.int("m")?, it.int("n")?);
    it.general(Read, "A", shape)?;
    it.vector(Read, "x", it.order()?)?;
    it.general(Write, "C", shape)
}
