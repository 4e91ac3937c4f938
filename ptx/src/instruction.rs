//! Instructions and their operands.

/// `@!%p1 ld.global.u32 %r1, [%rd1+4];`
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instruction<'a> {
    /// `@!%p1`
    pub guard: Option<Guard<'a>>,
    /// What stands before the first dot: `ld`, or the `cp` of `cp.async`.
    pub opcode: &'a str,
    /// The rest of its name, as written: `global`, `u32`.
    pub modifiers: Vec<&'a str>,
    /// Its operands, in order.
    pub operands: Vec<Operand<'a>>,
}

/// Their first operand may be one that they read.
const MAY_READ_FIRST_OPERAND: [&str; 8] = [
    "bar",
    "barrier",
    "brx",
    "call",
    "nanosleep",
    "stackrestore",
    "tcgen05",
    "wgmma",
];

const PURE: &str = "abs add and bfe bfi bfind bmsk brev clz cnot copysign cos cvt cvta div dp2a dp4a \
    ex2 fma fns isspacep lg2 lop3 mad mad24 max min mov mul mul24 neg not or popc prmt rcp rem \
    rsqrt sad selp set setp shf shl shr sin slct sqrt sub szext testp xor";

impl<'a> Instruction<'a> {
    /// Whether its result depends on nothing but its operands.
    pub fn is_pure(&self) -> bool {
        PURE.split(' ').any(|opcode| opcode == self.opcode)
    }

    /// Whether `name` is among the modifiers.
    pub fn has_modifier(&self, name: &str) -> bool {
        self.modifiers.contains(&name)
    }

    /// Whether it jumps to a label.
    pub fn is_branch(&self) -> bool {
        matches!(self.opcode, "bra" | "brx")
    }

    /// Whether a lane may go on elsewhere than at the next instruction, or not at all.
    pub fn ends_block(&self) -> bool {
        self.is_branch() || matches!(self.opcode, "ret" | "exit" | "trap")
    }

    /// The names that it may write: those in its first operand, unless that is an address.
    pub fn written(&self) -> Vec<&'a str> {
        let is_result = |first: &&Operand<'a>| !matches!(first, Operand::Address(_));
        names_in(
            self.operands
                .first()
                .filter(|first| is_result(first) && !self.is_branch()),
        )
    }

    /// The names that it may read, its guard's too.
    pub fn read(&self) -> Vec<&'a str> {
        let reads_first = MAY_READ_FIRST_OPERAND.contains(&self.opcode)
            || matches!(
                self.operands[..],
                [Operand::Address(_) | Operand::Coordinates(_), ..]
            );
        let mut names = names_in(self.operands.iter().skip(usize::from(!reads_first)));
        names.extend(self.guard.map(|guard| guard.predicate));
        names
    }
}

fn names_in<'o, 'a: 'o>(operands: impl IntoIterator<Item = &'o Operand<'a>>) -> Vec<&'a str> {
    let mut names = Vec::new();
    for operand in operands {
        operand.for_each_name(&mut |name| names.push(name));
    }
    names
}

/// The predicate under which an instruction runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Guard<'a> {
    /// The register.
    pub predicate: &'a str,
    /// Whether it runs where that is false.
    pub negated: bool,
}

/// An operand or an initialiser, with constant expressions folded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Operand<'a> {
    /// A register, variable, function or label, or the sink `_`. Only declarations tell which.
    Name(&'a str),
    /// A name and a selector: `%tid.x`, `%r1.b0`.
    Component(&'a str, &'a str),
    /// `name+4`
    Offset(&'a str, i64),
    /// `array[index]`
    Element(&'a str, Box<Operand<'a>>),
    /// An integer; one above `i64::MAX` wraps.
    Integer(i64),
    /// The bits of `0f3F800000`.
    Float32(u32),
    /// The bits of `0d3FF0000000000000` or `1.0`.
    Float64(u64),
    /// `!p`
    Not(Box<Operand<'a>>),
    /// `-r`
    Negated(Box<Operand<'a>>),
    /// `p|q`
    Pair(Box<Operand<'a>>, Box<Operand<'a>>),
    /// `[base+offset]`
    Address(Address<'a>),
    /// Any other square brackets, such as the `[texture, {x, y}]` of `tex`.
    Coordinates(Vec<Operand<'a>>),
    /// `{a, b}`
    Vector(Vec<Operand<'a>>),
    /// `(a, b)` in a `call`.
    List(Vec<Operand<'a>>),
    /// `generic(name)+4` in an initialiser.
    Generic(&'a str, i64),
    /// `0xFF00(value)` in an initialiser: the bits under the mask, shifted down.
    Masked(u64, Box<Operand<'a>>),
}

/// A memory operand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Address<'a> {
    /// A register or variable; `None` for an absolute address.
    pub base: Option<&'a str>,
    /// Bytes added to it.
    pub offset: i64,
}

impl<'a> Operand<'a> {
    /// Calls `visit` with every name in the operand.
    pub fn for_each_name(&self, visit: &mut dyn FnMut(&'a str)) {
        match self {
            Self::Name(name)
            | Self::Component(name, _)
            | Self::Offset(name, _)
            | Self::Generic(name, _) => visit(name),
            Self::Address(address) => address.base.into_iter().for_each(visit),
            Self::Element(name, index) => {
                visit(name);
                index.for_each_name(visit);
            }
            Self::Not(inner) | Self::Negated(inner) | Self::Masked(_, inner) => {
                inner.for_each_name(visit);
            }
            Self::Pair(first, second) => {
                first.for_each_name(visit);
                second.for_each_name(visit);
            }
            Self::Coordinates(all) | Self::Vector(all) | Self::List(all) => {
                all.iter().for_each(|each| each.for_each_name(visit));
            }
            Self::Integer(_) | Self::Float32(_) | Self::Float64(_) => {}
        }
    }
}
