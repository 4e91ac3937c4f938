//! Gathers the probes of a straight run of code into groups, and merges those of neighbours.
//!
//! ```text
//! x = a[i]                 x = a[i]
//! y = a[i + 1]             y = a[i + 1]
//! z = b[j]         ──►     z = b[j]
//! b[j] = x + y + z         probe a[i]…a[i + 1] as read, and b[j] as updated
//!                          b[j] = x + y + z
//! ```
//!
//! ptxas moves no load across a probe. So a group follows the last load of its run, and works while
//! the loads are under way. Every lane that enters a run reaches its end, or its kernel faults.

use std::collections::HashMap;

use uvmprof_ptx::{Instruction, Span};
use uvmprof_runtime_device::layout::PAGE_SHIFT;
use uvmprof_runtime_device::{Access, AccessRange};

use super::opcodes::family_of;

/// A group keeps its addresses in registers until it runs.
const MAX_BASES: usize = 4;
/// With more, a group goes to an edge of its run. After the last load, all their values would be in
/// registers while it runs.
const FEW_LOADS: usize = 4;
/// Lanes may not come back from these, or ptxas moves no load across them anyway.
const ENDS_OF_RUNS: [&str; 4] = ["call", "bar", "barrier", "brkpt"];

/// Takes a function's statements in order.
#[derive(Default)]
pub struct Grouper<'m> {
    /// Each group, and where in the text it goes.
    groups: Vec<(usize, Vec<AccessRange<'m>>)>,
    run: Vec<(Span, AccessRange<'m>)>,
    /// How many inner scopes are open.
    pub depth: u32,
    /// The last place so far where a group can go.
    position: usize,
    /// Where each register was last written.
    written: HashMap<&'m str, usize>,
}

impl<'m> Grouper<'m> {
    /// Takes an access, unless it needs a probe just before it.
    pub fn add(
        &mut self,
        access: AccessRange<'m>,
        instruction: &Instruction<'m>,
        span: Span,
    ) -> bool {
        // In an inner scope, a name may mean something else by the time a group runs.
        if self.depth > 0 || instruction.written().iter().any(|name| uses(&access, name)) {
            return false;
        }
        let mut bases: Vec<_> = self.run.iter().map(|(_, each)| each.base).collect();
        bases.sort_unstable();
        bases.dedup();
        if bases.len() >= MAX_BASES && !bases.contains(&access.base) {
            self.end_run();
        }
        self.note_writes(instruction, span.end);
        self.run.push((span, access));
        true
    }

    /// Takes an instruction that [`Self::add`] did not.
    pub fn pass(&mut self, instruction: &Instruction<'m>, end: usize) {
        let opcode = instruction.opcode;
        // Nothing may come between an argument or result and its `call` or `ret`.
        let passes_value = opcode == "st" && instruction.has_modifier("param");
        let ends_run = instruction.ends_block() || ENDS_OF_RUNS.contains(&opcode);
        if ends_run || passes_value || family_of(opcode).is_none() {
            self.end_run();
        }
        self.note_writes(instruction, end);
    }

    pub fn end_run(&mut self) {
        let run = std::mem::take(&mut self.run);
        let Some(((first, _), (last, _))) = run.first().zip(run.last()) else {
            return;
        };
        let is_known = |access: &AccessRange<'_>, position| {
            names_in(access).all(|name| self.written.get(name).is_none_or(|at| *at <= position))
        };
        let loads = run.iter().filter(|(_, each)| each.access != Access::Write);
        let best = match loads.clone().next_back() {
            None => last.end,
            Some((last_load, _)) if loads.clone().count() <= FEW_LOADS => last_load.end,
            _ if loads.clone().all(|(_, load)| is_known(load, first.start)) => first.start,
            _ => self.position,
        };
        // Only a store can have an address that is not yet known there.
        let accesses = run.iter().map(|(_, access)| *access);
        let (early, late): (Vec<_>, Vec<_>) = accesses.partition(|each| is_known(each, best));
        for (position, accesses) in [(best, early), (last.end, late)] {
            if !accesses.is_empty() {
                self.groups.push((position, merge(accesses)));
            }
        }
    }

    pub fn finish(mut self) -> Vec<(usize, Vec<AccessRange<'m>>)> {
        self.end_run();
        self.groups
    }

    fn note_writes(&mut self, instruction: &Instruction<'m>, end: usize) {
        for name in instruction.written() {
            if self.run.iter().any(|(_, access)| uses(access, name)) {
                self.end_run();
            }
            self.written.insert(name, end);
        }
        if self.depth == 0 {
            self.position = end;
        }
    }
}

fn names_in<'m>(access: &AccessRange<'m>) -> impl Iterator<Item = &'m str> {
    let guard = access.guard.map(|(predicate, _)| predicate);
    [access.base].into_iter().chain(guard)
}

fn uses(access: &AccessRange<'_>, name: &str) -> bool {
    names_in(access).any(|each| each == name)
}

/// Leaves the fewest ranges that touch the same pages.
fn merge<'m>(mut accesses: Vec<AccessRange<'m>>) -> Vec<AccessRange<'m>> {
    let are_within = |a: &AccessRange<'m>, b: &AccessRange<'m>, bytes| {
        (lanes(a), a.access) == (lanes(b), b.access) && a.first.abs_diff(b.first) <= bytes
    };
    accesses.sort_by_key(|it| (lanes(it), it.access as u8, it.first));
    // What lies between two addresses at most a page apart is in the page of one of them.
    let mut kept: Vec<AccessRange<'m>> = Vec::new();
    for access in accesses {
        if matches!(&kept[..], [.., before, _] if are_within(before, &access, 1 << PAGE_SHIFT)) {
            kept.pop();
        }
        kept.push(access);
    }
    kept.dedup_by(|next, range| {
        let joins = are_within(range, next, AccessRange::WIDEST);
        if joins {
            range.last = next.first;
        }
        joins
    });
    join_reads_and_writes(kept)
}

/// As [`merge`], for probes that mark every page between a range's ends.
pub fn join_ranges(mut accesses: Vec<AccessRange<'_>>) -> Vec<AccessRange<'_>> {
    accesses.sort_by_key(|it| (lanes(it), it.access as u8, it.first));
    accesses.dedup_by(|next, range| {
        let joins = (lanes(next), next.access) == (lanes(range), range.access)
            && next.first.abs_diff(range.last) <= 1 << PAGE_SHIFT;
        if joins {
            range.last = next.last;
        }
        joins
    });
    join_reads_and_writes(accesses)
}

fn join_reads_and_writes(mut ranges: Vec<AccessRange<'_>>) -> Vec<AccessRange<'_>> {
    ranges.sort_by_key(|it| (lanes(it), it.first, it.last));
    ranges.dedup_by(|next, range| {
        let joins = (lanes(next), next.first, next.last) == (lanes(range), range.first, range.last);
        if joins {
            range.access = Access::Update;
        }
        joins
    });
    ranges
}

/// Accesses can share a probe only if these are equal.
fn lanes<'m>(access: &AccessRange<'m>) -> (&'m str, Option<(&'m str, bool)>, bool) {
    (access.base, access.guard, access.generic)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn pages(ranges: &[AccessRange<'_>], base: i64) -> BTreeSet<(bool, i64)> {
        let mut pages = BTreeSet::new();
        for range in ranges {
            for (writes, unless) in [(false, Access::Write), (true, Access::Read)] {
                let ends = [range.first, range.last].into_iter();
                let ends = ends.filter(|_| range.access != unless);
                pages.extend(ends.map(|offset| (writes, (base + offset) >> PAGE_SHIFT)));
            }
        }
        pages
    }

    fn at(access: Access, offset: i64) -> AccessRange<'static> {
        AccessRange {
            access,
            base: "a",
            first: offset,
            last: offset,
            guard: None,
            generic: false,
        }
    }

    #[test]
    fn merging_keeps_the_pages_wherever_the_base_lies() {
        let offsets = [-4, 0, 508, 512, 4092, 4096, 4100, 8192, 8196];
        let kinds = [
            None,
            Some(Access::Read),
            Some(Access::Write),
            Some(Access::Update),
        ];
        for choice in (0..1 << (2 * offsets.len())).step_by(97) {
            let chosen = offsets.iter().enumerate();
            let mut accesses: Vec<_> = chosen
                .filter_map(|(index, &offset)| Some(at(kinds[choice >> (2 * index) & 3]?, offset)))
                .collect();
            accesses.extend([at(Access::Read, 0), at(Access::Write, 4096)]);
            let merged = merge(accesses.clone());
            for base in [0, 4, 3584, 3588, 4092] {
                assert_eq!(pages(&merged, base), pages(&accesses, base), "{accesses:?}");
            }
        }
    }

    #[test]
    fn a_row_of_accesses_takes_one_probe_a_page() {
        let row = (0..23).map(|index| at(Access::Read, 1024 * index));
        assert_eq!(merge(row.collect()).len(), 7);
        let update = merge(vec![at(Access::Read, 8), at(Access::Write, 8)]);
        assert_eq!(update, [at(Access::Update, 8)]);
    }
}
