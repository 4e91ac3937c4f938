//! Puts a probe before each access of a function, and a claim after each allocation.

use uvmprof_ptx::{Body, Function, Instruction, Operand, Rewrite, Space, Span, StatementKind};
use uvmprof_runtime_device::{self as device, Access, Manifest, Pool};

use super::classify::{Effect, Extent, Touch, classify};
use super::locate::locate;
use super::never_global::never_global;
use super::scopes::Scopes;
use super::source_lines::SourceLines;

/// Which instructions have yet to get probes.
pub enum Reach {
    Everything,
    /// Those in these parts of the text, which are in order.
    Within(Vec<Span>),
}

impl Reach {
    /// What LLVM marks as inline assembly, except for the probes that our pass put in.
    pub fn inline_assembly(source: &str) -> Self {
        let spans = source.match_indices("// begin inline asm");
        let spans = spans.filter_map(|(start, _)| {
            let span = start..start + source[start..].find("// end inline asm")?;
            (!source[span.clone()].contains("%uvmprof_")).then_some(span)
        });
        Self::Within(spans.collect())
    }

    fn includes(&self, position: usize) -> bool {
        let Self::Within(spans) = self else {
            return true;
        };
        let span = spans.get(spans.partition_point(|span| span.end <= position));
        span.is_some_and(|span| span.contains(&position))
    }
}

pub struct Prober<'m> {
    reach: Reach,
    /// Present if every probe is a detailed one.
    lines: Option<SourceLines<'m>>,
    one_page: [String; 3],
    span: [String; 3],
}

impl<'m> Prober<'m> {
    pub fn new(sm: u32, reach: Reach, lines: Option<SourceLines<'m>>) -> Self {
        let span_probe = if lines.is_some() {
            device::detailed_probe
        } else {
            device::span_probe
        };
        let accesses = [Access::Read, Access::Write, Access::Update];
        Self {
            reach,
            lines,
            one_page: accesses.map(|access| device::probe(access, sm)),
            span: accesses.map(|access| span_probe(access, sm)),
        }
    }

    /// Returns the manifest of the body's own instructions.
    pub fn probe(
        &mut self,
        function: &'m Function<'m>,
        body: &'m Body<'m>,
        scopes: &mut Scopes<'m>,
        rewrite: &mut Rewrite<'_>,
    ) -> Manifest {
        let mut manifest = Manifest::default();
        let never_global = never_global(function);
        self.lines.iter_mut().for_each(SourceLines::start_function);
        let mut insertions = Vec::new();
        let mut allocated: Option<(Pool, &str)> = None;
        for statement in &body.statements {
            match &statement.kind {
                StatementKind::Open => scopes.open(),
                StatementKind::Close => scopes.close(),
                StatementKind::Variables(variables) => scopes.declare(variables),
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
            let Span { start, end } = statement.span;
            match classify(instruction) {
                Effect::Touches(touch)
                    if touch.generic
                        && (touch.address.base).is_some_and(|base| never_global.contains(base)) => {
                }
                Effect::Touches(touch) if self.reach.includes(start) => {
                    let located = locate(instruction, &touch, scopes);
                    let probe = located.map(|code| self.probe_of(&touch, code, &mut manifest));
                    insertions.extend(probe.map(|probe| (start, probe + " ")));
                }
                Effect::None | Effect::Touches(_) => {}
                Effect::Allocates(pool, result) => allocated = Some((pool, result)),
                Effect::Unprobed(what) => manifest.unprobed.extend([what]),
            }
            if let Some((pool, result)) = allocated
                && let Some(pointer) = register_holding(result, instruction, scopes)
            {
                insertions.push((end, format!(" {}", device::claim(pool, pointer))));
                manifest.pools.insert(pool);
                allocated = None;
            }
        }
        if !insertions.is_empty() {
            let prologue = device::function_prologue();
            rewrite.insert(body.span.start + 1, format!(" {prologue} "));
        }
        for (position, code) in insertions {
            rewrite.insert(position, code);
        }
        manifest
    }

    fn probe_of(&self, touch: &Touch<'_>, mut locate: String, manifest: &mut Manifest) -> String {
        let access = touch.access as usize;
        let Some(lines) = &self.lines else {
            let spans = !matches!(touch.extent, Extent::OnePage(_));
            let probes = if spans { &self.span } else { &self.one_page };
            return probes[access].replace("${locate}", &locate);
        };
        if let Extent::OnePage(bytes) = touch.extent {
            locate += &format!(" mov.u64 %uvmprof_bytes, {bytes};");
        }
        let line = lines.current();
        let number = line.as_deref().map_or(0, device::line_number);
        manifest.lines.extend(line);
        (self.span[access].replace("${locate}", &locate)).replace("${source}", &number.to_string())
    }
}

/// The register that has a call's `result` once `instruction` has run.
fn register_holding<'m>(
    result: &'m str,
    instruction: &Instruction<'m>,
    scopes: &Scopes<'_>,
) -> Option<&'m str> {
    let is_wide_register = |name: &&str| {
        let declared = scopes.find(name);
        declared.is_some_and(|it| it.space == Space::Reg && it.ty.ends_with("64"))
    };
    match (instruction.opcode, &instruction.operands[..]) {
        ("ld", [Operand::Name(register), Operand::Address(from)]) if from.base == Some(result) => {
            Some(*register).filter(is_wide_register)
        }
        ("call", _) => Some(result).filter(is_wide_register),
        _ => None,
    }
}
