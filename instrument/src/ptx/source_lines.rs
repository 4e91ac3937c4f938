//! Which line of the user's source an instruction comes from.

use std::collections::HashMap;

use uvmprof_ptx::{ItemKind, Module, Span};

/// Code inlined from these counts for the line that called it.
const SYSTEM_FOLDERS: [&str; 4] = ["/bin/..", "/targets/", "/lib/clang/", "/include/c++/"];

/// File, line and column.
type Place = [u32; 3];

pub struct SourceLines<'m> {
    source: &'m str,
    files: HashMap<u32, &'m str>,
    /// For each place in a system header, the user's place that it was last inlined into.
    callers: HashMap<Place, Place>,
    current: Option<Place>,
}

impl<'m> SourceLines<'m> {
    pub fn new(module: &Module<'m>) -> Self {
        let files = module.items.iter().filter_map(|item| match item.kind {
            ItemKind::File { index, path } => Some((index, path)),
            _ => None,
        });
        Self {
            source: module.source,
            files: files.collect(),
            callers: HashMap::new(),
            current: None,
        }
    }

    pub fn start_function(&mut self) {
        self.callers.clear();
        self.current = None;
    }

    /// Follows the `.loc` at `span`. Line 0 is code that the compiler made up.
    pub fn move_to(&mut self, place: Place, span: Span) {
        let path = self.files.get(&place[0]).unwrap_or(&"");
        let is_system = SYSTEM_FOLDERS.iter().any(|folder| path.contains(folder));
        let caller = inlined_at(&self.source[span]).filter(|_| is_system);
        let caller = caller.map(|caller| *self.callers.get(&caller).unwrap_or(&caller));
        self.callers.extend(caller.map(|caller| (place, caller)));
        self.current = (caller.or(Some(place)).filter(|[_, line, _]| *line > 0)).or(self.current);
    }

    /// As `file:line`.
    pub fn current(&self) -> Option<String> {
        let [file, line, _] = self.current?;
        Some(format!("{}:{line}", self.files.get(&file)?))
    }
}

fn inlined_at(directive: &str) -> Option<Place> {
    let mut numbers = directive.split_once("inlined_at")?.1.split_whitespace();
    let mut next = || numbers.next()?.parse().ok();
    Some([next()?, next()?, next()?])
}
