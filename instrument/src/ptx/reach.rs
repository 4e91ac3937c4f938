//! Which instructions have yet to get probes.

use uvmprof_ptx::{Module, Span};

use super::stray_loads::stray_loads;

pub enum Reach {
    Everything,
    /// Those in these parts of the text, which are in order.
    Within(Vec<Span>),
}

impl Reach {
    /// What LLVM marks as inline assembly, except for the probes that our pass put in, and the
    /// loads that those miss.
    pub fn after_pass(module: &Module<'_>) -> Self {
        let source = module.source;
        let spans = source.match_indices("// begin inline asm");
        let spans = spans.filter_map(|(start, _)| {
            let span = start..start + source[start..].find("// end inline asm")?;
            (!source[span.clone()].contains("%uvmprof_")).then_some(span)
        });
        let assembly = Self::Within(spans.clone().collect());
        let strays = stray_loads(module).into_iter();
        let mut spans =
            Vec::from_iter(spans.chain(strays.filter(|it| !assembly.includes(it.start))));
        spans.sort_by_key(|span| span.start);
        Self::Within(spans)
    }

    pub fn includes(&self, position: usize) -> bool {
        let Self::Within(spans) = self else {
            return true;
        };
        let span = spans.get(spans.partition_point(|span| span.end <= position));
        span.is_some_and(|span| span.contains(&position))
    }
}
