//! Takes the probes off the accesses whose addresses are linear in `%tid.x`, and gives them to a *scout*.
//!
//! ```text
//! kernel                         scout, for a run of threads
//! i = block * width + x          i = block * width + x
//! if (i < n)                     shorten the run until all its threads agree on i < n
//!   a[i] = 2 * b[c[i]]           if (i < n) mark c[i]…c[i + run] as read, and a[i]…a[i + run] as written
//! ```
//!
//! The scout is a copy of the instructions that those addresses and their branches depend on. No
//! data reaches them, so one thread can run it for others, and before they start.

use std::collections::{BTreeMap, BTreeSet};

use uvmprof_ptx::{Analysis, Block, Instruction, Operand, Space, StatementKind};
use uvmprof_runtime_device::layout::PAGE_SHIFT;
use uvmprof_runtime_device::{AccessRange, scout};

use super::dependence::{Dependence, Value};
use super::group_probes::join_ranges;
use super::steps::step_of;

/// An access that a scout can stand in for.
#[derive(Clone, Copy)]
pub struct Scouted<'m> {
    pub range: AccessRange<'m>,
    /// What each thread adds to the address of the last. It skips no page.
    pub step: i64,
}

impl<'m> Scouted<'m> {
    /// `range` is what statement `at` accesses.
    pub fn of(range: AccessRange<'m>, at: usize, values: &Dependence<'_>) -> Option<Self> {
        let Value::Step(step) = values.value(&Operand::Name(range.base)) else {
            return None;
        };
        let is_shared = values.guard(at) == Value::UNIFORM && values.depths[at] == 0;
        (is_shared && step.abs() <= 1 << PAGE_SHIFT).then_some(Self { range, step })
    }
}

/// Leaves fewer accesses that touch the same pages, each at the statement of one of them.
pub fn join<'m>(
    accesses: &BTreeMap<usize, Scouted<'m>>,
    analysis: &Analysis<'m>,
) -> BTreeMap<usize, Vec<Scouted<'m>>> {
    let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (&at, Scouted { range, step }) in accesses {
        let version = |name| {
            analysis
                .def_use
                .definitions(name)
                .partition_point(|it| *it < at)
        };
        let guard = range
            .guard
            .map(|(name, negated)| (name, negated, version(name)));
        let key = (
            analysis.flow.block_of(at),
            range.base,
            version(range.base),
            guard,
            *step,
        );
        alike.entry(key).or_default().push((at, *range));
    }
    let joined = alike.into_iter().map(|((.., step), accesses)| {
        let ranges = join_ranges(accesses.iter().map(|(_, range)| *range).collect());
        (
            accesses[0].0,
            Vec::from_iter(ranges.into_iter().map(|range| Scouted { range, step })),
        )
    });
    joined.collect()
}

/// The scout's code. `probes` has what to do in place of some statements, and the registers that needs.
pub fn scout<'m>(
    source: &str,
    values: &Dependence<'m>,
    probes: &BTreeMap<usize, (String, Vec<&'m str>)>,
    is_detailed: bool,
) -> String {
    let Analysis { body, flow, .. } = values.analysis;
    let slice = values.slice(probes.iter().map(|(at, (_, names))| (*at, names.clone())));
    let kept = BTreeSet::from_iter(slice.iter().chain(probes.keys()).copied());
    let blocks = BTreeSet::from_iter(kept.iter().map(|at| flow.block_of(*at)));
    // Whichever way the branches that were left out go, this block is the next that matters.
    let next_kept = |block: Option<Block>| {
        let mut onward = std::iter::successors(block, |block| values.control.join(*block));
        onward.find(|block| blocks.contains(block))
    };
    let label =
        |block: Option<Block>| format!("$uvmprof_block{}", block.unwrap_or(flow.blocks().end));
    let text = |at: usize| one_line(&source[body.statements[at].span.clone()]);

    let mut code = Vec::new();
    for (at, statement) in body.statements.iter().enumerate() {
        if matches!(&statement.kind, StatementKind::Variables(all) if all.iter().all(|it| it.space == Space::Reg))
            && values.depths[at] == 0
        {
            code.push(text(at));
        }
    }
    let (mut onward, mut may_loop) = (next_kept(Some(0)), false);
    for block in blocks.iter().copied().map(Some).chain([None]) {
        if onward != block {
            code.push(format!("bra {};", label(onward)));
        }
        code.push(format!("{}:", label(block)));
        let Some(block) = block else { break };
        onward = next_kept(values.control.join(block));
        for &at in kept.range(flow.statements(block)) {
            match (body.instruction(at), probes.get(&at)) {
                (_, Some((probe, _))) => code.push(probe.clone()),
                (
                    Some(
                        branch @ Instruction {
                            guard: Some(guard), ..
                        },
                    ),
                    _,
                ) if branch.ends_block() => {
                    let (target, not) = (
                        next_kept(flow.targets(at).next()),
                        if guard.negated { "!" } else { "" },
                    );
                    code.push(format!("@{not}{} bra {};", guard.predicate, label(target)));
                    may_loop |= target.is_some_and(|target| target <= block);
                    onward = next_kept(Some(block + 1).filter(|next| flow.blocks().contains(next)));
                }
                (instruction, _) => {
                    code.extend(instruction.and_then(|it| shorten_for(it, values)));
                    code.push(text(at));
                }
            }
        }
        may_loop |= onward.is_some_and(|onward| onward <= block);
    }
    let stand_in = |code: String, (special, own): (&str, &str)| code.replace(special, own);
    let code = scout::STAND_INS.into_iter().fold(code.join(" "), stand_in);
    scout::frame(&code, may_loop, is_detailed)
}

/// The code that makes an instruction's step hold, if it needs any.
fn shorten_for(instruction: &Instruction<'_>, values: &Dependence<'_>) -> Option<String> {
    let condition = step_of(values, instruction)?.1?;
    let inputs = instruction.operands[1..=condition.inputs]
        .iter()
        .map(|input| {
            let text = match input {
                Operand::Name(name) => (*name).into(),
                Operand::Component(name, axis) => format!("{name}.{axis}"),
                Operand::Integer(value) => value.to_string(),
                _ => return None,
            };
            let Value::Step(step) = values.value(input) else {
                return None;
            };
            Some((text, step))
        });
    let inputs: Vec<_> = inputs.collect::<Option<_>>()?;
    let inputs = Vec::from_iter(inputs.iter().map(|(text, step)| (&**text, *step)));
    (inputs.iter().any(|(_, step)| *step != 0))
        .then(|| scout::shorten(condition.ty, &inputs, condition.relations))
}

fn one_line(statement: &str) -> String {
    let lines = statement.lines().flat_map(|line| line.split("//").next());
    Vec::from_iter(lines).join(" ")
}
