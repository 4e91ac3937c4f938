//! Control flow, dominators and def-use. A statement is known by its index in its body.

mod control_dependence;
mod control_flow;
mod dead_loads;
mod def_use;
mod dominators;

pub use self::control_dependence::ControlDependence;
pub use self::control_flow::{Block, ControlFlow};
pub use self::dead_loads::dead_loads;
pub use self::def_use::DefUse;
pub use self::dominators::Dominators;
use crate::Body;

/// All three analyses of one function.
///
/// ```
/// let source = ".entry k() { mov.u32 a, 1; @p bra skip; mov.u32 b, 2; skip: add.u32 c, a, b; }";
/// let module = uvmprof_ptx::parse(source)?;
/// let body = module.functions().next().unwrap().body.as_ref().unwrap();
/// let analysis = uvmprof_ptx::Analysis::of(body);
/// assert_eq!(analysis.only_definition("a", 4), Some(0));
/// assert_eq!(analysis.only_definition("b", 4), None);
/// # Ok::<(), uvmprof_ptx::ParseError>(())
/// ```
pub struct Analysis<'a> {
    /// The function's statements.
    pub body: &'a Body<'a>,
    /// Its basic blocks.
    pub flow: ControlFlow,
    /// Which of them dominate which.
    pub dominators: Dominators,
    /// Where each name is written and read.
    pub def_use: DefUse<'a>,
}

impl<'a> Analysis<'a> {
    /// Analyses a function.
    pub fn of(body: &'a Body<'a>) -> Self {
        let flow = ControlFlow::of(body);
        Self {
            body,
            dominators: Dominators::of(&flow),
            flow,
            def_use: DefUse::of(body),
        }
    }

    /// Whether every path to statement `later` has passed statement `earlier`.
    pub fn always_precedes(&self, earlier: usize, later: usize) -> bool {
        match [earlier, later].map(|statement| self.flow.block_of(statement)) {
            [first, second] if first == second => earlier < later,
            [first, second] => self.dominators.dominates(first, second),
        }
    }

    /// The instruction that `name` has its value from at statement `at`, if no other writes it and
    /// that one has certainly run by then.
    pub fn only_definition(&self, name: &str, at: usize) -> Option<usize> {
        let &[definition] = self.def_use.definitions(name) else {
            return None;
        };
        let is_unguarded = self.body.instruction(definition)?.guard.is_none();
        (is_unguarded && self.always_precedes(definition, at)).then_some(definition)
    }
}
