//! What may change in a graph once it is instantiated.

use uvmprof_virtual_abi::{Handle, UpdateReport};

use super::Work;
use super::plan::{Plan, Step};

/// `CUgraphExecUpdateResult`.
#[derive(Clone, Copy)]
pub enum UpdateFailure {
    Other = 1,
    Topology = 2,
    NodeType = 3,
    Parameters = 5,
    Function = 7,
    Attributes = 8,
}

impl UpdateFailure {
    pub fn at(self, node: Handle) -> UpdateReport {
        UpdateReport {
            outcome: self as u32,
            node,
            dependency: Handle::NULL,
        }
    }
}

pub fn check_work(old: &Work, new: &Work) -> Result<(), UpdateFailure> {
    let require = |holds, failure| if holds { Ok(()) } else { Err(failure) };
    match (old, new) {
        (Work::Kernel(old), Work::Kernel(new)) => {
            require(
                old.context().id == new.context().id,
                UpdateFailure::Function,
            )?;
            require(
                old.attributes.is_cooperative() == new.attributes.is_cooperative(),
                UpdateFailure::Attributes,
            )
        }
        (Work::Copy(old), Work::Copy(new)) => {
            require(old.can_become(new), UpdateFailure::Parameters)
        }
        (Work::Fill(old), Work::Fill(new)) => {
            require(old.can_become(new), UpdateFailure::Parameters)
        }
        (Work::Conditional(old), Work::Conditional(new)) => require(
            (old.form, old.bodies.len()) == (new.form, new.bodies.len()),
            UpdateFailure::Parameters,
        ),
        _ => require(old.node_type() == new.node_type(), UpdateFailure::NodeType),
    }
}

/// Readies `new` to replace `old`. Its steps then answer to the old nodes, and stay disabled.
pub fn inherit(old: &Plan, new: &mut Plan) -> Result<(), UpdateReport> {
    for (at, twin) in pair(&old.steps, &new.steps)?.into_iter().enumerate() {
        let (old, new) = (&old.steps[twin], &mut new.steps[at]);
        check_work(&old.work, &new.work).map_err(|failure| failure.at(new.node))?;
        old.bodies
            .iter()
            .zip(&mut new.bodies)
            .try_for_each(|(old, new)| inherit(old, new))?;
        (new.node_id, new.enabled) = (old.node_id, old.enabled);
    }
    Ok(())
}

/// Each new step's twin. The last steps pair up in order, and then so do their dependencies.
fn pair(old: &[Step], new: &[Step]) -> Result<Vec<usize>, UpdateReport> {
    let exits = |steps: &[Step]| {
        Vec::from_iter((0..steps.len()).filter(|&at| steps[at].dependents.is_empty()))
    };
    let (old_exits, new_exits) = (exits(old), exits(new));
    if old.len() != new.len() {
        return Err(UpdateFailure::Topology.at(Handle::NULL));
    }
    if old_exits.len() != new_exits.len() {
        return Err(UpdateFailure::Topology.at(new[new_exits[new_exits.len() - 1]].node));
    }
    let (mut twins, mut taken) = (vec![None; new.len()], vec![false; old.len()]);
    let mut unexplored: Vec<_> = old_exits.into_iter().zip(new_exits).collect();
    unexplored
        .iter()
        .for_each(|&(old, new)| (twins[new], taken[old]) = (Some(old), true));
    while let Some((old_at, new_at)) = unexplored.pop() {
        let (before, after) = (&old[old_at].dependencies, &new[new_at].dependencies);
        let report = UpdateFailure::Topology.at(new[new_at].node);
        if before.len() != after.len() {
            return Err(report);
        }
        for (&old_at, &new_at) in before.iter().zip(after) {
            match twins[new_at] {
                Some(twin) if twin == old_at => {}
                None if !taken[old_at] => {
                    (twins[new_at], taken[old_at]) = (Some(old_at), true);
                    unexplored.push((old_at, new_at));
                }
                _ => {
                    return Err(UpdateReport {
                        dependency: new[new_at].node,
                        ..report
                    });
                }
            }
        }
    }
    // Without cycles, every step leads to an exit.
    Ok(twins.into_iter().flatten().collect())
}
