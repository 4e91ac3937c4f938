//! Probes each access of a function, and puts a claim after each allocation.

use std::collections::BTreeMap;

use uvmprof_ptx::{
    Analysis, Body, Function, Instruction, Module, Operand, Rewrite, Space, Span, StatementKind,
};
use uvmprof_runtime_device::{self as device, AccessRange, Manifest, Pool, Probes, Site, Style};

use super::classify::{Effect, Extent, Touch, classify};
use super::dependence::Dependence;
use super::group_probes::Grouper;
use super::locate::locate;
use super::loop_spans::{COUNTER, Loop};
use super::no_access::no_access;
use super::reach::Reach;
use super::scopes::Scopes;
use super::scouts::{self, Scouted};
use super::source_lines::SourceLines;
use super::trace_values::Tracer;
use super::unit::Unit;

/// A call waits for the loads that are under way, but ptxas takes long over many miss paths.
const MAX_MISSES_IN_PLACE: usize = 12;

pub fn insert_probes(unit: &mut Unit<'_, '_>) {
    let module = unit.module;
    let mut prober = Prober {
        module,
        probes: Probes::new(unit.sm),
        is_debug: module.is_debug(),
        is_relocatable: unit.options.relocatable,
        reach: &unit.reach,
        tracer: &unit.tracer,
        lines: unit.is_detailed().then(|| SourceLines::new(module)),
        has_called: false,
    };
    let mut scopes = Scopes::new(module);
    for function in module.functions() {
        if let Some(body) = &function.body {
            scopes.open();
            scopes.declare(&function.parameters);
            scopes.declare(&function.results);
            let manifest = prober.probe(function, body, &mut scopes, &mut unit.rewrite);
            unit.own_manifests.insert(function.name, manifest);
            scopes.close();
        }
    }
    let functions = match prober.is_debug {
        _ if prober.lines.is_some() => prober.probes.detail_functions(),
        _ if !prober.has_called => return,
        true => prober.probes.functions(Style::AllCalled),
        false => prober.probes.functions(Style::MissCalled),
    };
    let position = unit.recorder_end.unwrap_or(module.header_end());
    unit.rewrite.insert(position, format!(" {functions}"));
}

struct Prober<'r, 'm> {
    module: &'m Module<'m>,
    probes: Probes,
    is_debug: bool,
    is_relocatable: bool,
    reach: &'r Reach,
    tracer: &'r Tracer<'m>,
    /// Present if every probe is a detailed one.
    lines: Option<SourceLines<'m>>,
    has_called: bool,
}

/// What goes at one place in a function.
enum Insertion<'m> {
    Code(String),
    Group(Vec<AccessRange<'m>>),
    /// With the code that locates it.
    OnePage(device::Access, String),
    Span(device::Access, String),
}

/// What a walk through a function finds.
#[derive(Default)]
struct Plan<'m> {
    manifest: Manifest,
    /// By their places in the text.
    insertions: Vec<(usize, Insertion<'m>)>,
    /// By statement.
    scouted: BTreeMap<usize, Scouted<'m>>,
    /// With detail, the code that counts each of those.
    counts: BTreeMap<usize, String>,
}

impl<'m> Prober<'_, 'm> {
    /// Returns the manifest of the body's own instructions.
    fn probe(
        &mut self,
        function: &'m Function<'m>,
        body: &'m Body<'m>,
        scopes: &mut Scopes<'m>,
        rewrite: &mut Rewrite<'_>,
    ) -> Manifest {
        let (analysis, depths) = (Analysis::of(body), body.depths());
        let is_whole = matches!(self.reach, Reach::Everything);
        // A scout would report the accesses after a wait before those that they wait for.
        let values = is_whole
            .then(|| Dependence::of(self.module, function, &analysis, self.is_relocatable))
            .flatten()
            .filter(|_| !self.tracer.findings(function.name).polls);
        let mut loops = match is_whole && !self.is_debug && self.lines.is_none() {
            true => Loop::all(&analysis, &depths),
            false => Vec::new(),
        };
        let mut plan = self.plan(function, &analysis, scopes, values.as_ref(), &mut loops);

        // In relocatable code a call follows the ABI, which takes registers from the caller.
        let may_call = !(body.instructions().any(|(_, each)| forbids_calls(each))
            || self.is_relocatable && !self.is_debug);
        let start = body.span.start + 1;
        if let Some(values) = values.as_ref().filter(|_| !plan.scouted.is_empty()) {
            let style = if may_call {
                Style::MissCalled
            } else {
                Style::InPlace
            };
            self.has_called |= may_call;
            rewrite.insert(start, format!(" {} ", self.scout(&mut plan, values, style)));
        }
        let counters = add_spans(&loops, body, &mut plan.insertions);
        if plan.insertions.is_empty() {
            return plan.manifest;
        }

        let misses = plan
            .insertions
            .iter()
            .map(|(_, insertion)| match insertion {
                Insertion::Group(ranges) => ranges.len(),
                Insertion::Code(_) => 0,
                _ => 1,
            });
        let style = match misses.sum::<usize>() {
            _ if !may_call => Style::InPlace,
            _ if self.is_debug => Style::AllCalled,
            ..=MAX_MISSES_IN_PLACE => Style::InPlace,
            _ => Style::MissCalled,
        };
        self.has_called |= style != Style::InPlace;
        let registers = device::CONTEXT_REGISTERS;
        rewrite.insert(
            start,
            format!(" .reg .b64 %uvmprof_arena, {COUNTER}; {registers} "),
        );
        let (prologue, context) = (
            device::function_prologue(),
            device::probe_context(self.lines.is_some()),
        );
        let place = before_all(
            &analysis,
            plan.insertions.iter().map(|(position, _)| *position),
        );
        rewrite.insert(place, format!(" {prologue} {context} "));
        for (position, insertion) in plan.insertions {
            let code = match insertion {
                Insertion::Code(code) => code,
                Insertion::Group(ranges) => self.probes.group(&ranges, style),
                Insertion::OnePage(access, locate) => self.probes.one_page(access, style, &locate),
                Insertion::Span(access, locate) => self.probes.span(access, style, &locate),
            };
            rewrite.insert(position, format!(" {code} "));
        }
        counters
            .into_iter()
            .for_each(|(position, code)| rewrite.insert(position, code));
        plan.manifest
    }

    fn plan<'a>(
        &mut self,
        function: &'m Function<'m>,
        analysis: &'a Analysis<'m>,
        scopes: &mut Scopes<'m>,
        values: Option<&Dependence<'_>>,
        loops: &mut [Loop<'a>],
    ) -> Plan<'a> {
        let (mut plan, mut grouper) = (Plan::default(), Grouper::default());
        let no_access = no_access(self.module, function, analysis);
        self.lines.iter_mut().for_each(SourceLines::start_function);
        let mut allocated: Option<(Pool, &str)> = None;
        for (at, statement) in analysis.body.statements.iter().enumerate() {
            let Span { start, end } = statement.span;
            match &statement.kind {
                StatementKind::Open => {
                    scopes.open();
                    grouper.depth += 1;
                }
                StatementKind::Close => {
                    scopes.close();
                    grouper.depth -= 1;
                }
                StatementKind::Label(_) => grouper.end_run(),
                StatementKind::Variables(variables) => {
                    scopes.declare(variables);
                    // No probe may move above the declaration of its registers.
                    if grouper.depth == 0 {
                        grouper.end_run();
                    }
                }
                &StatementKind::Location { file, line, column } => {
                    if let Some(lines) = &mut self.lines {
                        lines.move_to([file, line, column], statement.span.clone());
                    }
                }
                _ => {}
            }
            let StatementKind::Instruction(instruction) = &statement.kind else {
                continue;
            };
            match classify(instruction) {
                Effect::Touches(touch)
                    if self.reach.includes(start) && !no_access.contains(&at) =>
                {
                    let range = simple_access(instruction, &touch, scopes);
                    let scouted = range
                        .zip(values)
                        .and_then(|(range, values)| Scouted::of(range, at, values));
                    let index = loops.partition_point(|it| *it.statements.end() < at);
                    let around = loops
                        .get_mut(index)
                        .filter(|it| it.statements.contains(&at));
                    let located = || locate(instruction, &touch, scopes);
                    if self.lines.is_some() {
                        let probe = located()
                            .map(|code| self.detailed(&touch, code, at, scouted, &mut plan));
                        plan.insertions
                            .extend(probe.map(|probe| (start, Insertion::Code(probe))));
                    } else if let Some(scouted) = scouted {
                        plan.scouted.insert(at, scouted);
                    } else if range
                        .zip(around)
                        .is_some_and(|(range, around)| around.take(range, at))
                    {
                    } else if range.is_some_and(|range| {
                        !self.is_debug && grouper.add(range, instruction, start..end)
                    }) {
                        continue;
                    } else {
                        let probe = located().map(|code| match touch.extent {
                            Extent::OnePage(_) => Insertion::OnePage(touch.access, code),
                            _ => Insertion::Span(touch.access, code),
                        });
                        plan.insertions.extend(probe.map(|probe| (start, probe)));
                    }
                }
                Effect::None | Effect::Touches(_) => {}
                Effect::Allocates(pool, result) => allocated = Some((pool, result)),
                Effect::Unprobed(what) => plan.manifest.unprobed.extend([what]),
            }
            grouper.pass(instruction, end);
            if instruction.operands.contains(&Operand::Name("%envreg1")) {
                plan.insertions
                    .push((end, Insertion::Code(claim_grid_barrier())));
                plan.manifest.pools.insert(Pool::ChildArguments);
            }
            if let Some((pool, result)) = allocated
                && let Some(pointer) = register_holding(result, instruction, scopes)
            {
                plan.insertions
                    .push((end, Insertion::Code(device::claim(pool, pointer))));
                plan.manifest.pools.insert(pool);
                allocated = None;
            }
        }
        let groups = grouper.finish().into_iter();
        plan.insertions
            .extend(groups.map(|(position, ranges)| (position, Insertion::Group(ranges))));
        plan
    }

    /// The probe that goes just before an access. A scout counts it, if its threads leave no gap.
    fn detailed<'a>(
        &self,
        touch: &Touch<'_>,
        locate: String,
        at: usize,
        scouted: Option<Scouted<'a>>,
        plan: &mut Plan<'a>,
    ) -> String {
        let line = self.lines.as_ref().and_then(SourceLines::current);
        let site = Site {
            access: touch.access,
            source: line.as_deref().map_or(0, device::line_number),
        };
        plan.manifest.lines.extend(line);
        let Extent::OnePage(bytes) = touch.extent else {
            return self.probes.detailed(site, &locate, None, false);
        };
        let scouted = scouted.filter(|it| it.step == 0 || it.step == bytes.into());
        if let Some(scouted) = scouted {
            plan.scouted.insert(at, scouted);
            plan.counts.insert(
                at,
                self.probes
                    .count_run(&scouted.range, scouted.step, bytes, site),
            );
        }
        self.probes
            .detailed(site, &locate, Some(bytes), scouted.is_some())
    }

    fn scout<'a>(&self, plan: &mut Plan<'a>, values: &Dependence<'a>, style: Style) -> String {
        let mark = |it: &Scouted<'_>| self.probes.mark_run(&it.range, it.step, style);
        let marks = || {
            let joined = scouts::join(&plan.scouted, values.analysis).into_iter();
            joined
                .map(|(at, all)| (at, all.iter().map(mark).collect()))
                .collect()
        };
        let code = if self.lines.is_some() {
            std::mem::take(&mut plan.counts)
        } else {
            marks()
        };
        let probes = code.into_iter().map(|(at, code)| {
            let AccessRange { base, guard, .. } = plan.scouted[&at].range;
            (
                at,
                (
                    code,
                    Vec::from_iter([base].into_iter().chain(guard.map(|it| it.0))),
                ),
            )
        });
        scouts::scout(
            self.module.source,
            values,
            &probes.collect(),
            self.lines.is_some(),
        )
    }
}

/// Adds a probe after its loop for each span, and returns the code that counts trips after the first.
fn add_spans(
    loops: &[Loop<'_>],
    body: &Body<'_>,
    insertions: &mut Vec<(usize, Insertion<'_>)>,
) -> Vec<(usize, String)> {
    let mut counters = Vec::new();
    for each in loops.iter().filter(|it| it.spans().next().is_some()) {
        let [label, branch] =
            [each.statements.start(), each.statements.end()].map(|at| &body.statements[*at].span);
        counters.push((label.start, format!("mov.u64 {COUNTER}, -1; ")));
        counters.push((branch.start, format!("add.u64 {COUNTER}, {COUNTER}, 1; ")));
        insertions.extend(
            each.spans()
                .map(|(range, locate)| (branch.end, Insertion::Span(range.access, locate))),
        );
    }
    counters
}

/// The last place in the text that is in no loop or inner scope, and that every path to these places has passed.
/// An inner scope may be a probe of the LLVM pass, with registers of the same names.
fn before_all(analysis: &Analysis<'_>, positions: impl Iterator<Item = usize>) -> usize {
    let Analysis {
        body,
        flow,
        dominators,
        ..
    } = analysis;
    let statement_at = |position| body.statements.partition_point(|it| it.span.end < position);
    let blocks = Vec::from_iter(positions.map(|position| flow.block_of(statement_at(position))));
    let depths = body.depths();
    let mut upward = std::iter::successors(blocks.first().copied(), |block| {
        dominators.immediate(*block)
    });
    let found = upward.find(|above| {
        let first = flow.statements(*above).start;
        depths.get(first) == Some(&0)
            && blocks
                .iter()
                .all(|below| dominators.dominates(*above, *below))
            && !flow
                .backward_branches()
                .any(|(branch, label)| (label..=branch).contains(&first))
    });
    match found
        .filter(|block| *block > 0)
        .map(|block| &body.statements[flow.statements(block).start])
    {
        Some(first) if matches!(first.kind, StatementKind::Label(_)) => first.span.end,
        Some(first) => first.span.start,
        None => body.span.start + 1,
    }
}

/// A cooperative grid synchronises in memory of the driver's, which no call reveals. Cooperative
/// groups take its address from these two registers. It borrows the pool of child launches.
fn claim_grid_barrier() -> String {
    let claim = device::claim(Pool::ChildArguments, "%uvmprof_barrier");
    format!(
        " {{ .reg .b32 %uvmprof_half<2>; .reg .b64 %uvmprof_barrier; \
         mov.u32 %uvmprof_half0, %envreg2; mov.u32 %uvmprof_half1, %envreg1; \
         mov.b64 %uvmprof_barrier, {{%uvmprof_half0, %uvmprof_half1}}; {claim} }}"
    )
}

/// The carry flag does not survive a call, and ptxas serialises a `wgmma` pipeline around one.
fn forbids_calls(instruction: &Instruction<'_>) -> bool {
    instruction.has_modifier("cc") || ["wgmma", "setmaxnreg"].contains(&instruction.opcode)
}

/// An access within one page, through a 64-bit register, that nothing but a guard can cancel.
fn simple_access<'m>(
    instruction: &Instruction<'m>,
    touch: &Touch<'m>,
    scopes: &Scopes<'_>,
) -> Option<AccessRange<'m>> {
    let base = (touch.address.base).filter(|base| is_wide_register(base, scopes))?;
    let is_simple = matches!(touch.extent, Extent::OnePage(_)) && touch.cancel.is_none();
    is_simple.then_some(AccessRange {
        access: touch.access,
        base,
        first: touch.address.offset,
        last: touch.address.offset,
        guard: (instruction.guard).map(|guard| (guard.predicate, guard.negated)),
        generic: touch.generic,
    })
}

fn is_wide_register(name: &str, scopes: &Scopes<'_>) -> bool {
    let declared = scopes.find(name);
    declared.is_some_and(|it| it.space == Space::Reg && it.ty.ends_with("64"))
}

/// The register that has a call's `result` once `instruction` has run.
fn register_holding<'m>(
    result: &'m str,
    instruction: &Instruction<'m>,
    scopes: &Scopes<'_>,
) -> Option<&'m str> {
    let is_wide_register = |name: &&str| is_wide_register(name, scopes);
    match (instruction.opcode, &instruction.operands[..]) {
        ("ld", [Operand::Name(register), Operand::Address(from)]) if from.base == Some(result) => {
            Some(*register).filter(is_wide_register)
        }
        ("call", _) => Some(result).filter(is_wide_register),
        _ => None,
    }
}
