//! Why a program did not load, or a grid did not finish.

use thiserror::Error;

/// Why PTX texts do not make a program.
#[derive(Debug, Clone, PartialEq, Eq, Error)]
pub enum LoadError {
    /// A text is not valid PTX.
    #[error("PTX text {text}, line {line}: {message}")]
    Invalid {
        /// The text's position among those linked.
        text: usize,
        /// The line within it, from 1.
        line: usize,
        /// What is wrong there.
        message: String,
    },
    /// Two texts give a `.visible` definition of one name.
    #[error("`{0}` is defined more than once")]
    Duplicate(String),
    /// An initialiser takes the address of something that no text defines.
    #[error("`{0}` is not defined")]
    Undefined(String),
}

/// A grid that stopped early, and where.
#[derive(Debug, Clone, PartialEq, Eq, Error)]
#[error("kernel {kernel}, block {block:?}: {fault}{}", at(.instruction))]
pub struct RunError {
    /// The kernel's name in the PTX.
    pub kernel: String,
    /// The `%ctaid` of the block that was running.
    pub block: [u32; 3],
    /// The text of the instruction that was executing; empty if there was none.
    pub instruction: String,
    /// What went wrong.
    pub fault: Fault,
}

fn at(instruction: &str) -> String {
    if instruction.is_empty() {
        String::new()
    } else {
        format!(", at `{instruction}`")
    }
}

/// What stopped a grid.
#[derive(Debug, Clone, PartialEq, Eq, Error)]
pub enum Fault {
    /// An access outside all memory, or a write to read-only memory.
    #[error("illegal address {0:#x}")]
    IllegalAddress(u64),
    /// An access at an address that is not a multiple of its size.
    #[error("misaligned address {0:#x}")]
    MisalignedAddress(u64),
    /// An atomic on memory that takes none.
    #[error("atomic refused at address {0:#x}")]
    AtomicRefused(u64),
    /// An instruction used in a way that the ISA leaves undefined; the text says how.
    #[error("illegal instruction: {0}")]
    IllegalInstruction(&'static str),
    /// A `free` of something that `malloc` did not return.
    #[error("free of {0:#x}, which is not a block of the device heap")]
    InvalidFree(u64),
    /// `trap` or `brkpt`.
    #[error("trap")]
    Trap,
    /// A failed `assert`, with the message that CUDA prints for it.
    #[error("{0}")]
    Assert(String),
    /// An instruction that the interpreter lacks; the text names what it lacks.
    #[error("unsupported instruction: {0}")]
    UnsupportedInstruction(String),
    /// A call to a function that neither the program nor the interpreter defines.
    #[error("unsupported call to `{0}`")]
    UnsupportedCall(String),
    /// An indirect call or branch to something that is not code.
    #[error("invalid jump target {0:#x}")]
    InvalidTarget(u64),
    /// Calls nested too deeply.
    #[error("stack overflow")]
    StackOverflow,
    /// Every thread of a block waits for another one. Hardware would hang.
    #[error("deadlock: threads wait at barriers that cannot complete")]
    Deadlock,
    /// The [`Launch`](crate::Launch) does not fit the kernel.
    #[error("invalid launch: {0}")]
    InvalidLaunch(String),
    /// The launch's cancel flag was set.
    #[error("cancelled")]
    Cancelled,
}
