//! The dominator tree, by the iteration of Cooper, Harvey and Kennedy.

use std::ops::Range;

use super::control_flow::{Block, ControlFlow};

/// One block dominates another if every path from the entry to the other passes it.
pub struct Dominators {
    /// Each block's immediate dominator. The entry is its own.
    parents: Vec<Option<Block>>,
    /// Each block's subtree in a preorder numbering, unless the block cannot be reached.
    subtrees: Vec<Option<Range<usize>>>,
}

impl Dominators {
    /// Builds the tree.
    pub fn of(flow: &ControlFlow) -> Self {
        let order = flow.reverse_postorder();
        let parents = immediate_dominators(&flow.predecessors, &order);
        let with_parent = || {
            order[1..]
                .iter()
                .filter_map(|&block| Some((block, parents[block]?)))
        };

        let mut sizes = vec![1; parents.len()];
        with_parent()
            .rev()
            .for_each(|(block, parent)| sizes[parent] += sizes[block]);
        // For each block, the first number that is still free for its descendants.
        let (mut subtrees, mut free) = (vec![None; parents.len()], vec![1; parents.len()]);
        subtrees[0] = Some(0..sizes[0]);
        for (block, parent) in with_parent() {
            let start = free[parent];
            (free[parent], free[block]) = (start + sizes[block], start + 1);
            subtrees[block] = Some(start..free[parent]);
        }
        Self { parents, subtrees }
    }

    /// The nearest other block that dominates `block`. The entry has none, nor has a block that
    /// cannot be reached.
    pub fn immediate(&self, block: Block) -> Option<Block> {
        self.parents[block].filter(|parent| *parent != block)
    }

    /// A block dominates itself, and every block that cannot be reached.
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        match (&self.subtrees[above], &self.subtrees[below]) {
            (_, None) => true,
            (None, _) => false,
            (Some(above), Some(below)) => above.contains(&below.start),
        }
    }
}

pub(super) fn immediate_dominators(
    predecessors: &[Vec<Block>],
    order: &[Block],
) -> Vec<Option<Block>> {
    let mut ranks = vec![0; predecessors.len()];
    (order.iter().enumerate()).for_each(|(rank, block)| ranks[*block] = rank);
    let mut parents = vec![None; ranks.len()];
    parents[0] = Some(0);
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &block in &order[1..] {
            let common_ancestor = |mut one: Block, mut other: Block| {
                while one != other {
                    let later = if ranks[one] > ranks[other] {
                        &mut one
                    } else {
                        &mut other
                    };
                    *later = parents[*later].unwrap_or(0);
                }
                one
            };
            // The latest first, so that a long chain of branches to one block is walked once.
            let predecessors = predecessors[block].iter().rev().copied();
            let parent = (predecessors.filter(|it| parents[*it].is_some())).reduce(common_ancestor);
            has_changed |= std::mem::replace(&mut parents[block], parent) != parent;
        }
    }
    parents
}
