//! Probes each access of a function, and puts a claim after each allocation.

use uvmprof_ptx::{
    Analysis, Body, Function, Instruction, Operand, Rewrite, Space, Span, StatementKind,
};
use uvmprof_runtime_device::{self as device, AccessRange, Manifest, Pool, Probes, Style};

use super::classify::{Effect, Extent, Touch, classify};
use super::follow_neighbours::Neighbours;
use super::group_probes::Grouper;
use super::locate::locate;
use super::never_global::never_global;
use super::reach::Reach;
use super::scopes::Scopes;
use super::source_lines::SourceLines;
use super::unit::Unit;

pub fn insert_probes(unit: &mut Unit<'_, '_>) {
    let module = unit.module;
    let style = match module.target().contains(&"debug") {
        true => Style::AllCalled,
        // Calls then follow the ABI, which takes registers from the caller.
        false if unit.options.relocatable => Style::InPlace,
        false => Style::MissCalled,
    };
    let mut prober = Prober {
        probes: Probes::new(unit.sm),
        style,
        reach: &unit.reach,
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
    if prober.has_called {
        let position = unit.recorder_end.unwrap_or(module.header_end());
        (unit.rewrite).insert(position, format!(" {}", prober.probes.functions(style)));
    }
}

struct Prober<'r, 'm> {
    probes: Probes,
    style: Style,
    reach: &'r Reach,
    /// Present if every probe is a detailed one.
    lines: Option<SourceLines<'m>>,
    has_called: bool,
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
        let mut manifest = Manifest::default();
        let analysis = Analysis::of(body);
        let never_global = never_global(function, &analysis);
        let forbids_calls = body.instructions().any(|(_, each)| forbids_calls(each));
        let style = if forbids_calls {
            Style::InPlace
        } else {
            self.style
        };
        let can_group = self.lines.is_none() && self.style != Style::AllCalled;
        self.lines.iter_mut().for_each(SourceLines::start_function);
        let (mut insertions, mut grouper) = (Vec::new(), Grouper::default());
        let neighbours = can_group
            .then(|| Neighbours::of(function, &analysis))
            .flatten();
        let mut last_to_follow = None;
        let mut allocated: Option<(Pool, &str)> = None;
        for (at, statement) in body.statements.iter().enumerate() {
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
                    if touch.generic
                        && (touch.address.base).is_some_and(|base| never_global.contains(base)) => {
                }
                Effect::Touches(touch) if self.reach.includes(start) => {
                    if let Some(access) = simple_access(instruction, &touch, scopes)
                        && can_group
                        && let step = neighbours.as_ref().and_then(|it| it.step_of(&access, at))
                        && grouper.add(AccessRange { step, ..access }, instruction, start..end)
                    {
                        last_to_follow = step.map(|_| start).or(last_to_follow);
                        continue;
                    }
                    let located = locate(instruction, &touch, scopes);
                    let probe =
                        located.map(|code| self.probe_of(&touch, style, code, &mut manifest));
                    insertions.extend(probe.map(|probe| (start, probe + " ")));
                }
                Effect::None | Effect::Touches(_) => {}
                Effect::Allocates(pool, result) => allocated = Some((pool, result)),
                Effect::Unprobed(what) => manifest.unprobed.extend([what]),
            }
            grouper.pass(instruction, end);
            if instruction.operands.contains(&Operand::Name("%envreg1")) {
                insertions.push((end, claim_grid_barrier()));
                manifest.pools.insert(Pool::ChildArguments);
            }
            if let Some((pool, result)) = allocated
                && let Some(pointer) = register_holding(result, instruction, scopes)
            {
                insertions.push((end, format!(" {}", device::claim(pool, pointer))));
                manifest.pools.insert(pool);
                allocated = None;
            }
        }
        let groups = grouper.finish();
        let mut ranges = groups.iter().flat_map(|(_, ranges)| ranges);
        if !insertions.is_empty() || ranges.any(|range| range.step.is_none()) {
            let (prologue, context) = (device::function_prologue(), device::probe_context());
            rewrite.insert(body.span.start + 1, format!(" {prologue} {context} "));
        }
        for (position, ranges) in groups {
            let code = self.probes.group(&ranges, style);
            insertions.push((position, format!(" {code} ")));
        }
        self.has_called |=
            !insertions.is_empty() && style != Style::InPlace && self.lines.is_none();
        let checks = neighbours
            .iter()
            .zip(last_to_follow)
            .flat_map(|(it, last)| it.checks_before(last));
        for (position, code) in checks.chain(insertions) {
            rewrite.insert(position, code);
        }
        manifest
    }

    /// One that goes just before its access.
    fn probe_of(
        &self,
        touch: &Touch<'_>,
        style: Style,
        mut locate: String,
        manifest: &mut Manifest,
    ) -> String {
        let Some(lines) = &self.lines else {
            return match touch.extent {
                Extent::OnePage(_) => self.probes.one_page(touch.access, style, &locate),
                _ => self.probes.span(touch.access, style, &locate),
            };
        };
        if let Extent::OnePage(bytes) = touch.extent {
            locate += &format!(" mov.u64 %uvmprof_bytes, {bytes};");
        }
        let line = lines.current();
        let number = line.as_deref().map_or(0, device::line_number);
        manifest.lines.extend(line);
        self.probes.detailed(touch.access, &locate, number)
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
        step: None,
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
