//! Takes the probes off the accesses that walk through memory in a loop, and marks their span after it.
//!
//! ```text
//! do { x += *p; p += 4 } while (…)      ──►     trips = 0
//!                                               do { x += *p; p += 4; trips++ } while (…)
//!                                               probe the last `trips` elements before p
//! ```

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use uvmprof_ptx::{Analysis, Block, Operand};
use uvmprof_runtime_device::AccessRange;
use uvmprof_runtime_device::layout::PAGE_SHIFT;

use super::group_probes::join_ranges;
use super::opcodes::family_of;

pub const COUNTER: &str = "%uvmprof_trips";
/// Each address stays in its register until the loop ends.
const MAX_BASES: usize = 4;
const MAX_CHAIN: u32 = 6;

/// A loop with no other inside, which is entered at its top and left at its bottom.
pub struct Loop<'a> {
    analysis: &'a Analysis<'a>,
    depths: &'a [u32],
    /// From its label to its branch.
    pub statements: RangeInclusive<usize>,
    /// Each with its offsets from what its base is after the loop, and what each trip adds to it.
    spans: BTreeMap<(&'a str, i64), Vec<AccessRange<'a>>>,
}

impl<'a> Loop<'a> {
    pub fn all(analysis: &'a Analysis<'a>, depths: &'a [u32]) -> Vec<Self> {
        let Analysis { body, flow, .. } = analysis;
        let is_simple = |&(branch, label): &(usize, usize)| {
            let (first, last) = (flow.block_of(label), flow.block_of(branch));
            let is_tidy = |block: Block| {
                let comes_well = |from: &Block| match block == first {
                    true => *from == last || from + 1 == first,
                    false => (first..block).contains(from),
                };
                let goes_well = |to: &Block| block == last || *to <= last && *to > block;
                flow.predecessors(block).iter().all(comes_well)
                    && flow.successors(block).iter().all(goes_well)
            };
            let stays = |at| {
                body.instruction(at).is_none_or(|it| {
                    family_of(it.opcode).is_some()
                        && it.opcode != "call"
                        && (it.opcode == "bra" || !it.ends_block())
                })
            };
            label > 0
                && depths[label] + depths[branch] == 0
                && flow.targets(label - 1).all(|target| target != first)
                && body
                    .instruction(branch)
                    .is_some_and(|it| it.guard.is_some())
                && (first..=last).all(is_tidy)
                && (label..=branch).all(stays)
        };
        let found = flow
            .backward_branches()
            .filter(is_simple)
            .map(|(branch, label)| Self {
                analysis,
                depths,
                statements: label..=branch,
                spans: BTreeMap::new(),
            });
        found.collect()
    }

    /// Takes what statement `at` accesses, if every trip does, and skips no page.
    pub fn take(&mut self, mut range: AccessRange<'a>, at: usize) -> bool {
        let stride = self
            .stride(range.base, MAX_CHAIN)
            .filter(|it| it.abs() <= 1 << PAGE_SHIFT);
        let Some(stride) = stride.filter(|_| self.always_runs(at) && range.guard.is_none()) else {
            return false;
        };
        if let Some(definition) = self.definitions(range.base).next()
            && definition > at
        {
            // The first trip would use a value from before the loop, which only a counter continues.
            if self.counts_by(range.base, definition).is_none() {
                return false;
            }
            (range.first, range.last) = (range.first - stride, range.last - stride);
        }
        let has_room =
            self.spans.len() < MAX_BASES || self.spans.contains_key(&(range.base, stride));
        if has_room {
            self.spans
                .entry((range.base, stride))
                .or_default()
                .push(range);
        }
        has_room
    }

    /// For each span, its accesses in the last trip, and the code that sets `%uvmprof_address` and `%uvmprof_bytes`.
    pub fn spans(&self) -> impl Iterator<Item = (AccessRange<'a>, String)> {
        self.spans.iter().flat_map(|(&(_, stride), ranges)| {
            join_ranges(ranges.clone()).into_iter().map(move |range| {
                let (length, width) = (stride.abs(), range.last - range.first + 1);
                let mut code = format!(
                    "{} mad.lo.s64 %uvmprof_bytes, {COUNTER}, {length}, {width};",
                    range.locate()
                );
                if stride > 0 {
                    code += &format!(
                        " mad.lo.s64 %uvmprof_address, {COUNTER}, -{stride}, %uvmprof_address;"
                    );
                }
                (range, code)
            })
        })
    }

    fn definitions(&self, name: &str) -> impl Iterator<Item = usize> {
        let all = self.analysis.def_use.definitions(name).iter().copied();
        all.filter(|at| self.statements.contains(at))
    }

    fn always_runs(&self, at: usize) -> bool {
        self.depths[at] == 0 && self.analysis.always_precedes(at, *self.statements.end())
    }

    /// The one instruction of the loop that writes a register, if that runs once in every trip.
    fn only_definition(&self, name: &str) -> Option<usize> {
        let mut all = self.definitions(name);
        let at = all
            .next()
            .filter(|at| self.always_runs(*at) && all.next().is_none())?;
        self.analysis
            .body
            .instruction(at)?
            .guard
            .is_none()
            .then_some(at)
    }

    /// The constant that the instruction at `at` adds to `name`, if that is all that it does.
    fn counts_by(&self, name: &str, at: usize) -> Option<i64> {
        let add = self.analysis.body.instruction(at)?;
        match (add.opcode, &add.modifiers[..], &add.operands[..]) {
            ("add", ["s64" | "u64"], &[_, Operand::Name(from), Operand::Integer(by)])
                if from == name =>
            {
                Some(by)
            }
            _ => None,
        }
    }

    /// What each trip adds to a 64-bit register.
    fn stride(&self, name: &str, chain: u32) -> Option<i64> {
        if self.definitions(name).next().is_none() {
            return (!self.analysis.def_use.definitions(name).is_empty()).then_some(0);
        }
        let at = self.only_definition(name)?;
        if let Some(by) = self.counts_by(name, at) {
            return Some(by);
        }
        let input = |operand: &Operand<'_>| match *operand {
            Operand::Integer(_) => Some(0),
            Operand::Name(from) => {
                let is_ready = |it| it < at || self.counts_by(from, it).is_some();
                self.definitions(from)
                    .all(is_ready)
                    .then(|| self.stride(from, chain.checked_sub(1)?))?
            }
            _ => None,
        };
        let instruction = self.analysis.body.instruction(at)?;
        match (
            instruction.opcode,
            &instruction.modifiers[..],
            &instruction.operands[1..],
        ) {
            ("add", ["s64" | "u64"], [left, right]) => input(left)?.checked_add(input(right)?),
            ("mov", ["b64" | "u64"], [from]) | ("cvta", ["to", "global", "u64"], [from]) => {
                input(from)
            }
            ("shl", ["b64"], [from, Operand::Integer(bits @ 0..13)]) => {
                input(from)?.checked_mul(1 << bits)
            }
            _ => None,
        }
    }
}
