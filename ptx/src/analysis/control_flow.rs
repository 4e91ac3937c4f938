//! Basic blocks and the edges between them.

use std::collections::HashMap;
use std::ops::Range;

use crate::{Body, Instruction, Operand, StatementKind};

/// A basic block. They are numbered in the order of the text, so 0 is the entry.
pub type Block = usize;

/// A function's control-flow graph. A call is taken to return.
pub struct ControlFlow {
    /// The first statement of each block, and then the number of statements.
    starts: Vec<usize>,
    pub(super) successors: Vec<Vec<Block>>,
    pub(super) predecessors: Vec<Vec<Block>>,
    /// Each branch with each label that it may go to, in the order of the branches.
    jumps: Vec<(usize, usize)>,
    /// The blocks from which a lane may leave the function.
    pub(super) exits: Vec<Block>,
}

impl ControlFlow {
    /// A block starts at each label, and after each instruction that [ends](Instruction::ends_block) one.
    pub fn of(body: &Body<'_>) -> Self {
        let count = body.statements.len();
        let is_start = |at: &usize| {
            matches!(body.statements[*at].kind, StatementKind::Label(_))
                || body
                    .instruction(at - 1)
                    .is_some_and(Instruction::ends_block)
        };
        let starts = Vec::from_iter(
            [0].into_iter()
                .chain((1..count).filter(is_start))
                .chain([count]),
        );
        let no_edges = vec![Vec::new(); starts.len() - 1];
        let mut flow = Self {
            starts,
            successors: no_edges.clone(),
            predecessors: no_edges,
            jumps: jumps(body),
            exits: Vec::new(),
        };
        let leaves = |block: &Block| {
            let end = flow.starts[block + 1];
            match (end.checked_sub(1)).and_then(|last| body.instruction(last)) {
                Some(last) if last.is_branch() => end == count && last.guard.is_some(),
                last => end == count || last.is_some_and(Instruction::ends_block),
            }
        };
        flow.exits = flow.blocks().filter(leaves).collect();

        let falls_through = |next: &Block| {
            let last = body.instruction(flow.starts[*next] - 1);
            last.is_none_or(|last| !last.ends_block() || last.guard.is_some())
        };
        let onward = flow
            .blocks()
            .skip(1)
            .filter(falls_through)
            .map(|next| (next - 1, next));
        let jumps = flow
            .jumps
            .iter()
            .map(|&(from, to)| (flow.block_of(from), flow.block_of(to)));
        let mut edges = Vec::from_iter(onward.chain(jumps));
        edges.sort_unstable();
        edges.dedup();
        for (from, to) in edges {
            flow.successors[from].push(to);
            flow.predecessors[to].push(from);
        }
        flow
    }

    /// All of them. There is at least one.
    pub fn blocks(&self) -> Range<Block> {
        0..self.successors.len()
    }

    /// The indices of a block's statements.
    pub fn statements(&self, block: Block) -> Range<usize> {
        self.starts[block]..self.starts[block + 1]
    }

    /// The block that holds a statement.
    pub fn block_of(&self, statement: usize) -> Block {
        self.starts.partition_point(|start| *start <= statement) - 1
    }

    /// In ascending order.
    pub fn successors(&self, block: Block) -> &[Block] {
        &self.successors[block]
    }

    /// In ascending order.
    pub fn predecessors(&self, block: Block) -> &[Block] {
        &self.predecessors[block]
    }

    /// Each branch to a label earlier in the text, with that label. Every loop has one.
    pub fn backward_branches(&self) -> impl Iterator<Item = (usize, usize)> {
        (self.jumps.iter().copied()).filter(|(branch, label)| label < branch)
    }

    /// The blocks that the branch at this statement may jump to.
    pub fn targets(&self, branch: usize) -> impl Iterator<Item = Block> {
        let first = self.jumps.partition_point(|(from, _)| *from < branch);
        let jumps = self.jumps[first..]
            .iter()
            .take_while(move |(from, _)| *from == branch);
        jumps.map(|(_, label)| self.block_of(*label))
    }

    /// The blocks that can be reached, each before its successors unless the edge closes a loop.
    pub fn reverse_postorder(&self) -> Vec<Block> {
        reverse_postorder(&self.successors)
    }
}

/// Of any graph, from node 0.
pub(super) fn reverse_postorder(edges: &[Vec<Block>]) -> Vec<Block> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; edges.len()]);
    let mut path = vec![(0, edges[0].iter())];
    is_seen[0] = true;
    while let Some((block, successors)) = path.last_mut() {
        if let Some(&next) = successors.find(|next| !is_seen[**next]) {
            is_seen[next] = true;
            path.push((next, edges[next].iter()));
        } else {
            order.push(*block);
            path.pop();
        }
    }
    order.reverse();
    order
}

/// A label is visible throughout its scope, also before it, and hides those of outer scopes.
fn jumps(body: &Body<'_>) -> Vec<(usize, usize)> {
    // Scopes are numbered as they open. Each has a parent, but for the body itself.
    let (mut parents, mut scope) = (vec![None], 0);
    let (mut labels, mut branches) = (HashMap::new(), Vec::new());
    for (at, statement) in body.statements.iter().enumerate() {
        match &statement.kind {
            StatementKind::Open => {
                parents.push(Some(scope));
                scope = parents.len() - 1;
            }
            StatementKind::Close => scope = parents[scope].unwrap_or(0),
            StatementKind::Label(label) | StatementKind::BranchTargets { label, .. } => {
                labels.insert((scope, *label), at);
            }
            StatementKind::Instruction(instruction) if instruction.is_branch() => {
                if let Some(Operand::Name(target)) = instruction.operands.last() {
                    branches.push((at, scope, *target));
                }
            }
            _ => {}
        }
    }
    let find = |scope, name| {
        let mut outward = std::iter::successors(Some(scope), |scope| parents[*scope]);
        outward.find_map(|scope| Some((scope, *labels.get(&(scope, name))?)))
    };
    let mut jumps = Vec::new();
    for (branch, scope, target) in branches {
        let Some((scope, label)) = find(scope, target) else {
            continue;
        };
        match &body.statements[label].kind {
            StatementKind::BranchTargets { targets, .. } => {
                let found = targets.iter().filter_map(|target| find(scope, target));
                jumps.extend(found.map(|(_, label)| (branch, label)));
            }
            _ => jumps.push((branch, label)),
        }
    }
    jumps
}
