//! Ranks ops so that running the lowest first makes diverged lanes meet again.
//!
//! The order of the text will not do: compilers put a cold arm of an `if` after the join, and a
//! loop's exit before its body. Here an op ranks after all that lead to it, back edges aside, and
//! a whole loop ranks before whatever follows it.

use crate::code::{Action, Op};

pub(super) fn rank(ops: &mut [Op]) {
    let order = reverse_postorder(ops);
    let mut position = vec![0; ops.len()];
    for (index, &op) in order.iter().enumerate() {
        position[op] = index;
    }
    // From here on, ops go by their position in that order.
    let mut predecessors = vec![Vec::new(); order.len()];
    for (from, &op) in order.iter().enumerate() {
        for to in successors(ops, op) {
            predecessors[position[to]].push(from);
        }
    }
    // An op's key lists the headers of the loops around it, outermost first, and then itself.
    let mut keys: Vec<Vec<usize>> = vec![Vec::new(); order.len()];
    for header in 0..order.len() {
        keys[header].push(header);
        let mut pending = predecessors[header].clone();
        while let Some(member) = pending.pop() {
            if member > header && keys[member].last() != Some(&header) {
                keys[member].push(header);
                pending.extend(&predecessors[member]);
            }
        }
    }
    let mut ranked: Vec<_> = keys.iter().zip(order).collect();
    ranked.sort();
    for (rank, (_, op)) in ranked.into_iter().enumerate() {
        ops[op].rank = rank as u32;
    }
}

fn successors(ops: &[Op], index: usize) -> impl Iterator<Item = usize> {
    let op = &ops[index];
    let (targets, falls_through) = match &op.action {
        Action::Branch(target) => (std::slice::from_ref(target), false),
        Action::BranchIndexed(_, targets) => (&targets[..], false),
        Action::Return | Action::Exit => (&[][..], false),
        _ => (&[][..], true),
    };
    let next = (falls_through || op.guard.is_some()).then_some(index + 1);
    targets.iter().copied().chain(next)
}

/// The reachable ops.
fn reverse_postorder(ops: &[Op]) -> Vec<usize> {
    let mut order = Vec::with_capacity(ops.len());
    let mut seen = vec![false; ops.len()];
    seen[0] = true;
    let mut stack = vec![(0, successors(ops, 0))];
    while let Some((op, rest)) = stack.last_mut() {
        if let Some(next) = rest.find(|&next| !seen[next]) {
            seen[next] = true;
            stack.push((next, successors(ops, next)));
        } else {
            order.push(*op);
            stack.pop();
        }
    }
    order.reverse();
    order
}
