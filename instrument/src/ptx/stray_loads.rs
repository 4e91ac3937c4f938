//! Checks the LLVM pass's guesses against the PTX. The back end may keep a load whose value is unused,
//! drop one, or move one to another branch than the pass expected, or than it does without probes.

use std::collections::{BTreeSet, HashSet};

use uvmprof_ptx::{Analysis, Module, Operand, Span, StatementKind};
use uvmprof_runtime_device::Access;

use super::classify::{Effect, Extent, classify};
use super::no_access::no_access;
use super::trace_values::is_probe;

/// The pass writes one of these just after the instruction that takes a read's address.
pub const READS_ONE_PAGE: &str = " /* read */";
pub const READS_RANGE: &str = " /* range */";
const MAX_LOAD_BYTES: u32 = 32;
const MAX_COPY_CHAIN: usize = 16;

/// A register or variable, and an offset from it.
type Place<'m> = (&'m str, i64);

/// A function's loads and read probes, each after the number of its basic block.
#[derive(Default)]
struct Reads<'m> {
    /// With their bytes.
    loads: Vec<(usize, Place<'m>, i64, Span)>,
    probes: HashSet<(usize, Place<'m>)>,
    /// The back end may turn a range into a loop or branches, so these have no block.
    ranges: HashSet<&'m str>,
}

impl Reads<'_> {
    fn strays(&self) -> impl Iterator<Item = &Span> {
        let loads = self
            .loads
            .iter()
            .filter(|(_, place, ..)| !self.ranges.contains(place.0));
        let strays = loads.filter(|load| !probes_in(load).any(|it| self.probes.contains(&it)));
        strays.map(|(.., span)| span)
    }

    #[cfg(feature = "llvm")]
    fn has_idle_probe(&self) -> bool {
        let wanted: HashSet<_> = self.loads.iter().flat_map(probes_in).collect();
        !self.probes.is_subset(&wanted)
    }
}

/// Those that would stand for a load. Several become one vector load.
fn probes_in<'m>(load: &(usize, Place<'m>, i64, Span)) -> impl Iterator<Item = (usize, Place<'m>)> {
    let &(block, (base, offset), bytes, _) = load;
    (0..bytes).map(move |byte| (block, (base, offset.wrapping_add(byte))))
}

fn all_reads<'m>(module: &'m Module<'m>) -> impl Iterator<Item = Reads<'m>> {
    let functions = module.functions();
    functions.filter_map(|function| {
        let analysis = Analysis::of(function.body.as_ref()?);
        Some(reads_of(
            module.source,
            &analysis,
            &no_access(module, function, &analysis),
        ))
    })
}

/// The loads that have no probe in their block. A second probe of a load does no harm.
pub fn stray_loads(module: &Module<'_>) -> Vec<Span> {
    let strays = |reads: Reads<'_>| Vec::from_iter(reads.strays().cloned());
    all_reads(module).flat_map(strays).collect()
}

/// Whether each read probe stands for a load, and the loads are where they are without probes.
#[cfg(feature = "llvm")]
pub fn pass_guessed_right(plain: &[u8], probed: &[u8]) -> bool {
    let (plain, probed) = (uvmprof_ptx::readable(plain), uvmprof_ptx::readable(probed));
    let (Ok(plain), Ok(probed)) = (uvmprof_ptx::parse(&plain), uvmprof_ptx::parse(&probed)) else {
        return false;
    };
    let blocks = |reads: &Reads<'_>| Vec::from_iter(reads.loads.iter().map(|load| load.0));
    let mut pairs = all_reads(&plain).zip(all_reads(&probed));
    pairs.all(|(plain, probed)| blocks(&plain) == blocks(&probed) && !probed.has_idle_probe())
}

fn reads_of<'m>(source: &str, analysis: &Analysis<'m>, no_access: &BTreeSet<usize>) -> Reads<'m> {
    let mut reads = Reads::default();
    // Probes have labels and branches too, in scopes of their own.
    let (mut block, mut depth) = (0, 0);
    for (at, statement) in analysis.body.statements.iter().enumerate() {
        let origin = |place| origin(place, at, analysis);
        let instruction = match &statement.kind {
            StatementKind::Instruction(instruction) => instruction,
            other => {
                depth += i32::from(*other == StatementKind::Open);
                depth -= i32::from(*other == StatementKind::Close);
                block += usize::from(depth == 0 && matches!(other, StatementKind::Label(_)));
                continue;
            }
        };
        block += usize::from(depth == 0 && instruction.is_branch());
        let comment = &source[statement.span.end..];
        match (classify(instruction), &instruction.operands[..]) {
            (_, [_, Operand::Name(address)]) if comment.starts_with(READS_ONE_PAGE) => {
                reads.probes.insert((block, origin((address, 0))));
            }
            // The back end may turn it into a loop or branches.
            (_, [_, Operand::Name(address)]) if comment.starts_with(READS_RANGE) => {
                reads.ranges.insert(origin((address, 0)).0);
            }
            (Effect::Touches(touch), _)
                if touch.access == Access::Read && !is_probe(instruction) =>
            {
                let place = (touch.address.base.unwrap_or_default(), touch.address.offset);
                if let (Extent::OnePage(bytes), false) = (touch.extent, no_access.contains(&at)) {
                    let span = statement.span.clone();
                    reads.loads.push((
                        block,
                        origin(place),
                        bytes.min(MAX_LOAD_BYTES).into(),
                        span,
                    ));
                }
            }
            _ => {}
        }
    }
    reads
}

/// What a place at statement `at` comes from, through copies and the adding of constants.
fn origin<'m>(mut place: Place<'m>, mut at: usize, analysis: &Analysis<'m>) -> Place<'m> {
    for _ in 0..MAX_COPY_CHAIN {
        let definition = analysis.only_definition(place.0, at);
        let Some((index, copy)) =
            definition.and_then(|it| Some((it, analysis.body.instruction(it)?)))
        else {
            break;
        };
        let (from, offset) = match (copy.opcode, &copy.operands[..]) {
            ("mov" | "cvta", &[Operand::Name(_), Operand::Name(from)]) => (from, 0),
            (
                "add",
                &[
                    Operand::Name(_),
                    Operand::Name(from),
                    Operand::Integer(offset),
                ],
            ) => (from, offset),
            _ => break,
        };
        (place, at) = ((from, place.1.wrapping_add(offset)), index);
    }
    place
}
