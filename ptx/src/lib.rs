//! PTX text to statements and back, losing nothing.
//!
//! [`parse`] gives every item and statement with its byte [`Span`]; only white space and comments
//! lie between them. A [`Rewrite`] writes the text back with edits at those positions, and every
//! other byte as it was. The parser knows PTX's grammar but not its opcodes, so it takes
//! instructions newer than itself. Modifiers, types and directive names come without their dot.
//! An [`Analysis`] gives a function's control flow, dominators and def-use.
//!
//! ```
//! use uvmprof_ptx::{Rewrite, parse};
//!
//! let source = ".entry k() { @%p1 ld.global.u32 %r1, [%rd1+-8]; ret; }";
//! let module = parse(source)?;
//! let mut rewrite = Rewrite::new(source);
//! for body in module.functions().filter_map(|function| function.body.as_ref()) {
//!     for (span, instruction) in body.instructions() {
//!         if instruction.opcode == "ld" && instruction.has_modifier("global") {
//!             rewrite.insert(span.start, "membar.gl; ");
//!         }
//!     }
//! }
//! assert_eq!(
//!     rewrite.to_string(),
//!     ".entry k() { membar.gl; @%p1 ld.global.u32 %r1, [%rd1+-8]; ret; }"
//! );
//! # Ok::<(), uvmprof_ptx::ParseError>(())
//! ```

#![forbid(unsafe_code)]

mod analysis;
mod error;
mod function;
mod instruction;
mod module;
mod parse;
mod rewrite;
mod token;
mod variable;

pub use analysis::{
    Analysis, Block, ControlDependence, ControlFlow, DefUse, Dominators, dead_loads,
};
pub use error::{ErrorKind, ParseError, line_of};
pub use function::{Body, Directive, Function, FunctionKind, Statement, StatementKind};
pub use instruction::{Address, Guard, Instruction, Operand};
pub use module::{Item, ItemKind, Linkage, Module, Version};
pub use parse::{MAX_BYTES, MAX_NESTING, parse};
pub use rewrite::{Rewrite, readable};
pub use variable::{Space, Variable, type_bytes};

/// A range of bytes in the parsed text.
pub type Span = std::ops::Range<usize>;
