//! The shape of a function's control flow.

use std::collections::{HashMap, HashSet};

use inkwell::basic_block::BasicBlock;
use inkwell::values::FunctionValue;
use petgraph::Direction::{Incoming, Outgoing};
use petgraph::algo::dominators::{self, Dominators};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{DfsPostOrder, Walker};

use super::value::Value;

pub type Block = NodeIndex;

pub struct Flow<'c> {
    graph: DiGraph<BasicBlock<'c>, ()>,
    blocks: HashMap<BasicBlock<'c>, Block>,
    dominators: Dominators<Block>,
}

impl<'c> Flow<'c> {
    pub fn new(function: FunctionValue<'c>) -> Self {
        let mut graph = DiGraph::new();
        let blocks: HashMap<_, _> = (function.get_basic_block_iter())
            .map(|block| (block, graph.add_node(block)))
            .collect();
        for from in graph.node_indices() {
            let operands = graph[from]
                .get_terminator()
                .map(|it| Value::of(it).operands());
            for to in operands.into_iter().flatten().filter_map(Value::block) {
                graph.update_edge(from, blocks[&to], ());
            }
        }
        Self {
            dominators: dominators::simple_fast(&graph, Block::new(0)),
            graph,
            blocks,
        }
    }

    pub fn index(&self, block: BasicBlock<'c>) -> Block {
        self.blocks[&block]
    }

    pub fn block(&self, index: Block) -> BasicBlock<'c> {
        self.graph[index]
    }

    /// The reachable blocks, each before all that dominate it.
    pub fn post_order(&self) -> Vec<Block> {
        let order = DfsPostOrder::new(&self.graph, self.dominators.root());
        order.iter(&self.graph).collect()
    }

    pub fn successors(&self, block: Block) -> impl Iterator<Item = Block> {
        self.graph.neighbors_directed(block, Outgoing)
    }

    pub fn is_join(&self, block: Block) -> bool {
        self.graph.neighbors_directed(block, Incoming).count() > 1
    }

    pub fn is_loop_header(&self, block: Block) -> bool {
        let mut predecessors = self.graph.neighbors_directed(block, Incoming);
        predecessors.any(|it| self.dominators_of(it).any(|above| above == block))
    }

    /// From the block itself up to the entry.
    pub fn dominators_of(&self, block: Block) -> impl Iterator<Item = Block> {
        self.dominators.dominators(block).into_iter().flatten()
    }

    /// The blocks on the way, if every path from `from` comes to `to`.
    pub fn between(&self, from: Block, to: Block) -> Option<HashSet<Block>> {
        let (mut passed, mut to_visit) = (HashSet::new(), vec![from]);
        while let Some(block) = to_visit.pop() {
            self.successors(block).next()?;
            let next = self.successors(block).filter(|it| ![from, to].contains(it));
            to_visit.extend(next.filter(|it| passed.insert(*it)));
        }
        Some(passed)
    }
}
