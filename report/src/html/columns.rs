//! Long lists as columns of small numbers, which compress well.

use std::collections::HashMap;

use uvmprof_trace::Agent;

/// One field of each item.
pub(super) fn column<T, V>(items: &[T], field: impl FnMut(&T) -> V) -> Vec<V> {
    items.iter().map(field).collect()
}

/// Gives each number of a column as its difference from the one before.
#[derive(Default)]
pub(super) struct Steps(u64);

impl Steps {
    pub fn to(&mut self, next: u64) -> i64 {
        (next.wrapping_sub(std::mem::replace(&mut self.0, next))).cast_signed()
    }
}

/// Text that many items have in common.
#[derive(Default)]
pub(super) struct Words(HashMap<String, usize>);

impl Words {
    pub fn index(&mut self, word: &str) -> usize {
        let unused = self.0.len();
        let known = self.0.get(word).copied();
        known.unwrap_or_else(|| *self.0.entry(word.into()).or_insert(unused))
    }

    pub fn into_list(self) -> Vec<String> {
        let mut words = Vec::from_iter(self.0);
        words.sort_by_key(|(_, index)| *index);
        words.into_iter().map(|(word, _)| word).collect()
    }
}

/// A GPU's ordinal, or -1 for the CPU.
pub(super) fn agent_number(agent: Agent) -> i64 {
    match agent {
        Agent::Cpu => -1,
        Agent::Gpu(gpu) => gpu.0.into(),
    }
}
