//! Which branches decide whether a block runs, after Ferrante, Ottenstein and Warren.

use super::control_flow::{Block, ControlFlow, reverse_postorder};
use super::dominators::immediate_dominators;

/// A block depends on a branch if one way from there always leads to it, and another need not.
pub struct ControlDependence {
    joins: Vec<Option<Block>>,
    deciders: Vec<Vec<Block>>,
}

impl ControlDependence {
    /// Gives `None` if a lane can get to where it can never leave the function.
    pub fn of(flow: &ControlFlow) -> Option<Self> {
        // The graph backwards. Node 0 is beyond the function's end, and block n is node n + 1.
        let nodes = |blocks: &Vec<Block>| Vec::from_iter(blocks.iter().map(|block| block + 1));
        let backward = Vec::from_iter(
            [&flow.exits]
                .into_iter()
                .chain(&flow.predecessors)
                .map(nodes),
        );
        let mut forward =
            Vec::from_iter([&Vec::new()].into_iter().chain(&flow.successors).map(nodes));
        flow.exits.iter().for_each(|exit| forward[exit + 1].push(0));
        let parents = immediate_dominators(&forward, &reverse_postorder(&backward));

        let mut deciders = vec![Vec::new(); flow.blocks().len()];
        for block in flow.reverse_postorder() {
            let join = parents[block + 1]?;
            for mut node in forward[block + 1].iter().copied() {
                while node != join {
                    deciders[node - 1].push(block);
                    node = parents[node]?;
                }
            }
        }
        let joins = parents[1..].iter().map(|node| (*node)?.checked_sub(1));
        Some(Self {
            joins: joins.collect(),
            deciders,
        })
    }

    /// The nearest other block that all paths from this one pass: its immediate post-dominator.
    pub fn join(&self, block: Block) -> Option<Block> {
        self.joins[block]
    }

    /// The blocks on whose last instruction this one directly depends.
    pub fn deciders(&self, block: Block) -> &[Block] {
        &self.deciders[block]
    }
}
