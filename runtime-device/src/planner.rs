//! Decides where in an arena each granule's bitmaps go.

use crate::layout::{
    CELLS_PER_UNIT, COLUMN_SHIFT, DIRECTORY, GRANULE_SHIFT, Granule, LAST_FIRST_UNIT, OWN_ENTRY,
    PAGE_SHIFT, UNIT_BYTES, UNIT_SHIFT, UNITS, units_in,
};
use crate::pool::{Anchors, resolve};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub granule: Granule,
    first_unit: u32,
    copy_bits: u32,
}

impl Placement {
    pub const fn copies(&self) -> u32 {
        1 << self.copy_bits
    }

    /// Which copy one of this granule's cells belongs to.
    pub const fn copy_of(&self, cell: u32) -> u32 {
        (cell - self.first_unit * CELLS_PER_UNIT) % self.copies()
    }

    /// One past the last cell of this granule's units.
    pub const fn end_cell(&self) -> u32 {
        (self.first_unit + self.copies()) * CELLS_PER_UNIT
    }

    /// The first 4 KiB page that `cell` covers, if the cell is this granule's.
    pub fn first_page_of(&self, cell: u32, anchors: &Anchors) -> Option<u64> {
        let granule = resolve(self.granule, anchors);
        let column = cell.checked_sub(self.first_unit * CELLS_PER_UNIT)? >> self.copy_bits;
        let address = u64::from(granule.0) << GRANULE_SHIFT | u64::from(column) << COLUMN_SHIFT;
        (cell < self.end_cell()).then_some(address >> PAGE_SHIFT)
    }

    /// As the opening kernel reads it: the granule, then its directory entry.
    pub fn encode(&self) -> u64 {
        u64::from(self.granule.0) | u64::from(self.entry()) << 32
    }

    /// What the opening kernel does for the latest placements, as words to write at offsets in the
    /// arena. A running kernel may use a directory entry at once, so those come last.
    pub fn writes_for(latest: &[Self]) -> impl Iterator<Item = (u32, u32)> {
        let own_entry = |it: &Self| (UNITS + it.first_unit * UNIT_BYTES + OWN_ENTRY, it.entry());
        let last = latest.last().map(|it| (LAST_FIRST_UNIT, it.first_unit));
        let entries = latest
            .iter()
            .map(|it| (DIRECTORY + 4 * it.granule.0, it.entry()));
        latest.iter().map(own_entry).chain(last).chain(entries)
    }

    const fn entry(&self) -> u32 {
        self.first_unit << UNIT_SHIFT | (self.copies() - 1)
    }
}

/// Gives each SM its own copy while that fits, and lets SMs share copies after.
///
/// Extra copies may take a quarter of the arena, and one request half of what is left of that.
/// The rest is kept for first copies, without which an address cannot be recorded at all.
pub struct Planner {
    next_unit: u32,
    total_units: u32,
    spare_units: u32,
    max_copy_bits: u32,
}

impl Planner {
    pub fn new(arena_bytes: u32, copies_wanted: u32) -> Self {
        let total_units = units_in(arena_bytes);
        Self {
            next_unit: 1,
            total_units,
            spare_units: total_units / 4,
            max_copy_bits: copies_wanted.next_power_of_two().ilog2().min(UNIT_SHIFT),
        }
    }

    /// Places as many of `granules` as there is room for.
    pub fn place(&mut self, granules: &[Granule]) -> Vec<Placement> {
        let free_units = self.total_units - self.next_unit;
        let count = free_units.min(granules.len() as u32);
        let extra_units = (self.spare_units / 2).min(free_units - count);
        let copy_bits = (1 + extra_units / count.max(1))
            .ilog2()
            .min(self.max_copy_bits);
        self.spare_units -= count * ((1 << copy_bits) - 1);

        let place = |&granule| {
            let first_unit = self.next_unit;
            self.next_unit += 1 << copy_bits;
            Placement {
                granule,
                first_unit,
                copy_bits,
            }
        };
        granules[..count as usize].iter().map(place).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::layout::{DEFAULT_ARENA_BYTES, MIN_ARENA_BYTES, granules_of};

    #[test]
    fn the_default_arena_covers_four_full_a100s_whatever_came_first() {
        let mut planner = Planner::new(DEFAULT_ARENA_BYTES, 108);
        let granules: Vec<_> = granules_of(0, (320 << 30) - 1).collect();
        let placed: Vec<_> = granules
            .chunks(1)
            .flat_map(|one| planner.place(one))
            .collect();
        assert_eq!(placed.len(), granules.len());
        assert_eq!((placed[0].copies(), placed[2000].copies()), (128, 1));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn placements_tile_the_arena_and_stop_only_when_it_is_full(
            sm_count in 1u32..200,
            requests in prop::collection::vec(0usize..30, 0..12),
        ) {
            let mut planner = Planner::new(MIN_ARENA_BYTES, sm_count);
            let mut cell = CELLS_PER_UNIT;
            for request in requests {
                let placed = planner.place(&vec![Granule(3); request]);
                for placement in &placed {
                    prop_assert_eq!(placement.first_page_of(cell - 1, &Anchors::default()), None);
                    prop_assert_eq!(placement.first_page_of(cell, &Anchors::default()), Some(3 << 15));
                    cell = placement.end_cell();
                    prop_assert_eq!(placement.first_page_of(cell - 1, &Anchors::default()), Some((4 << 15) - 64));
                    prop_assert_eq!(placement.first_page_of(cell, &Anchors::default()), None);
                }
                let free = units_in(MIN_ARENA_BYTES).checked_sub(cell / CELLS_PER_UNIT).unwrap();
                prop_assert!(placed.len() == request || free == 0);
            }
        }
    }
}
