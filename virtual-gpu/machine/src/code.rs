//! A function, decoded. Each PTX instruction is one or a few [`Op`]s.

use uvmprof_ptx::Span;

use crate::Fault;
use crate::row::{Lanes, Row, RowFn};
use crate::run::Context;

pub(crate) struct Code {
    /// The function's number in its program.
    pub id: usize,
    /// Ends with an unguarded [`Action::Return`].
    pub ops: Vec<Op>,
    /// For each op, where its instruction stands in the function's text.
    pub spans: Vec<Span>,
    pub constants: Vec<Row>,
    /// How many rows of registers a call needs.
    pub rows: usize,
    /// How much local memory a call needs, `.param` variables included.
    pub frame_bytes: u64,
    pub frame_alignment: u64,
    pub parameters: Vec<Slot>,
    pub results: Vec<Slot>,
}

pub(crate) struct Op {
    pub guard: Option<Guard>,
    /// Of a warp's diverged lanes, those at the op of lowest rank run first.
    pub rank: u32,
    /// Whether this is the first op of its instruction.
    pub counted: bool,
    pub action: Action,
}

#[derive(Clone, Copy)]
pub(crate) struct Guard {
    pub predicate: Register,
    /// All lanes for `@!p`, none for `@p`.
    pub flip: Lanes,
}

/// What the given lanes do, none of which leaves the others.
pub(crate) type Step = dyn Fn(&mut Context<'_, '_>, Lanes) -> Result<(), Fault> + Send + Sync;

pub(crate) enum Action {
    Compute(RowFn, Register, [Source; 3]),
    Step(Box<Step>),
    /// To the op with this index.
    Branch(usize),
    BranchIndexed(Source, Box<[usize]>),
    Call(Box<Call>),
    Return,
    Exit,
    Collective(Box<Collective>),
    Barrier(Box<Barrier>),
    /// Tried again, while others run, until it says that the lanes may go on.
    Wait(fn(&Context<'_, '_>, Lanes) -> bool),
}

/// A row in the current call's registers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Register(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Register(Register),
    /// An index into [`Code::constants`].
    Constant(u32),
}

impl From<Register> for Source {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

/// What a symbol's address counts from. It is the same in every lane, but not in every launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Zero,
    /// The current call's local memory.
    Frame,
    /// The `.global` variable with this number.
    Variable(usize),
    /// The `.shared` variable with this number.
    Shared(usize),
    DynamicShared,
}

/// Where an argument or a result is kept, as a run of 8-byte words.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Slot {
    Registers {
        first: Register,
        words: u32,
    },
    Frame {
        offset: u64,
        words: u32,
    },
    /// An array parameter of no fixed size, as the local address of the caller's argument.
    Reference(Register),
}

pub(crate) struct Call {
    /// The callee's address.
    pub target: Source,
    pub arguments: Vec<Slot>,
    pub results: Vec<Slot>,
}

/// What the lanes of a `*.sync` instruction bring to it.
pub(crate) struct Exchange {
    pub values: Row,
    /// For each lane, the lanes that it waits for.
    pub members: Row,
}

pub(crate) type Finish = dyn Fn(&mut Context<'_, '_>, Lanes, &Exchange) + Send + Sync;

/// An instruction at which lanes of one warp meet.
pub(crate) struct Collective {
    pub value: Source,
    pub members: Source,
    /// Writes the results of some lanes whose members have all arrived.
    pub finish: Box<Finish>,
}

/// An instruction at which the warps of one block meet.
pub(crate) struct Barrier {
    /// `None` for the one that only the four warps of a group use.
    pub id: Option<Source>,
    /// `None` for the whole block.
    pub threads: Option<Source>,
    /// False for `bar.arrive`.
    pub waits: bool,
    pub reduction: Option<Reduction>,
}

pub(crate) struct Reduction {
    pub predicate: Source,
    pub destination: Register,
    /// From the number of threads whose predicate held and the number that arrived.
    pub result: fn(u32, u32) -> u64,
}
