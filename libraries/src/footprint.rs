//! The pages that a call reads and writes.

use std::ops::RangeInclusive;

pub const PAGE_BYTES: u64 = 4096;
/// An operand in more pieces would take longer to list than its kernel runs.
const MAX_RUNS: i64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    None,
    Read,
    Write,
    Update,
}

impl Access {
    /// Of a result to which `beta` times its old value is added.
    pub fn scaled(is_beta_zero: bool) -> Self {
        if is_beta_zero {
            Self::Write
        } else {
            Self::Update
        }
    }

    pub fn read_unless(is_unused: bool) -> Self {
        if is_unused { Self::None } else { Self::Read }
    }
}

/// The runs may overlap, and are in no order.
#[derive(Debug, Default)]
pub struct Footprint {
    pub reads: Vec<RangeInclusive<u64>>,
    pub writes: Vec<RangeInclusive<u64>>,
    /// The address of each operand.
    pub operands: Vec<u64>,
}

/// An operand's first address, and the bytes of an element.
#[derive(Clone, Copy)]
pub(crate) struct Array(pub u64, pub i64);

impl Footprint {
    /// `dimensions` has a count and a step in elements for each, in any order.
    pub(crate) fn add(
        &mut self,
        access: Access,
        Array(address, element): Array,
        dimensions: &[(i64, i64)],
    ) -> Option<()> {
        if access == Access::None || dimensions.iter().any(|it| it.0 <= 0) {
            return Some(());
        }
        self.operands.push(address);
        let (mut first, mut steps) = (address, Vec::new());
        for &(count, step) in dimensions.iter().filter(|it| it.0 > 1) {
            let step = step.checked_mul(element)?;
            first = first.checked_add_signed(step.min(0).checked_mul(count - 1)?)?;
            steps.push((step.checked_abs()?, count));
        }
        steps.sort_unstable();
        let (mut width, mut steps) = (element, &steps[..]);
        // No page fits in a gap this narrow.
        while let Some((&(step, count), rest)) = steps
            .split_first()
            .filter(|it| it.0.0 - width < PAGE_BYTES as i64)
        {
            (width, steps) = (step.checked_mul(count - 1)?.checked_add(width)?, rest);
        }
        let runs = steps
            .iter()
            .try_fold(1_i64, |all, it| all.checked_mul(it.1));
        for mut index in 0..runs.filter(|it| *it <= MAX_RUNS)? {
            let mut start = first;
            for (step, count) in steps {
                start = start.checked_add_signed(step.checked_mul(index % count)?)?;
                index /= count;
            }
            self.add_bytes(access, start, width)?;
        }
        Some(())
    }

    pub(crate) fn add_whole(&mut self, access: Access, array: Array, count: u64) -> Option<()> {
        self.add(access, array, &[(count.try_into().ok()?, 1)])
    }

    /// `rows` gives the first row of a column, and the one after its last.
    pub(crate) fn add_columns(
        &mut self,
        access: Access,
        Array(address, element): Array,
        (columns, step): (i64, i64),
        rows: impl Fn(i64) -> (i64, i64),
    ) -> Option<()> {
        if access == Access::None {
            return Some(());
        }
        self.operands.push(address);
        for column in 0..(columns <= MAX_RUNS).then_some(columns)? {
            let (first, end) = rows(column);
            let offset = column
                .checked_mul(step)?
                .checked_add(first)?
                .checked_mul(element)?;
            if first < end {
                self.add_bytes(
                    access,
                    address.checked_add_signed(offset)?,
                    (end - first).checked_mul(element)?,
                )?;
            }
        }
        Some(())
    }

    fn add_bytes(&mut self, access: Access, start: u64, bytes: i64) -> Option<()> {
        let (first, last) = (
            start / PAGE_BYTES,
            start.checked_add_signed(bytes - 1)? / PAGE_BYTES,
        );
        for (runs, other) in [
            (&mut self.reads, Access::Write),
            (&mut self.writes, Access::Read),
        ] {
            match runs.last_mut() {
                _ if access == other => {}
                Some(run) if (*run.start()..=run.end() + 1).contains(&first) => {
                    *run = *run.start()..=last.max(*run.end())
                }
                _ => runs.push(first..=last),
            }
        }
        Some(())
    }
}
