//! What names at module scope stand for.

use std::collections::HashMap;

use uvmprof_ptx::{ItemKind, Linkage, Module};

use super::{Storage, items};
use crate::LoadError;
use crate::code::Origin;
use crate::window::Window;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Symbol {
    /// By its number among the program's functions.
    Function(usize),
    /// By its number among the program's variables.
    Global(usize),
    /// By its address in the constant bank.
    Const(u64),
    /// By its number among all `.shared` variables; each kernel places those that it can reach.
    Shared(usize),
    DynamicShared,
}

impl Symbol {
    /// Its state space, and its address there as an origin and an offset.
    pub fn address(self) -> (Window, Origin, u64) {
        match self {
            Self::Function(id) => (
                Window::Global,
                Origin::Zero,
                Window::Code.base() + id as u64,
            ),
            Self::Global(number) => (Window::Global, Origin::Variable(number), 0),
            Self::Const(address) => (Window::Const, Origin::Zero, address),
            Self::Shared(number) => (Window::Shared, Origin::Shared(number), 0),
            Self::DynamicShared => (Window::Shared, Origin::DynamicShared, 0),
        }
    }
}

#[derive(Default)]
pub(crate) struct Symbols {
    /// For each text, the names that only it sees.
    internal: HashMap<usize, HashMap<String, Symbol>>,
    exported: HashMap<String, Symbol>,
}

impl Symbols {
    pub(super) fn define(&mut self, text: usize, linkage: Linkage, name: &str, symbol: Symbol) {
        let names = match linkage {
            Linkage::Internal => self.internal.entry(text).or_default(),
            _ => &mut self.exported,
        };
        names.insert(name.to_owned(), symbol);
    }

    pub fn find(&self, text: usize, name: &str) -> Option<Symbol> {
        let internal = self.internal.get(&text).and_then(|names| names.get(name));
        internal.or_else(|| self.exported.get(name)).copied()
    }

    pub(super) fn has(&self, text: usize, name: &str) -> bool {
        self.find(text, name).is_some()
    }
}

/// For each exported name, the text and offset of the definition that counts: the `.visible` one,
/// else the largest `.common` one, else the first `.weak` one.
pub(super) fn winning_definitions<'a>(
    modules: &'a [Module<'a>],
) -> Result<HashMap<&'a str, (usize, usize)>, LoadError> {
    const STRONG: u64 = u64::MAX;
    let mut best = HashMap::new();
    for (site, item) in items(modules) {
        let mut offer = |name: &'a str, linkage, bytes: u64| {
            let strength = match linkage {
                Linkage::Internal | Linkage::Extern => return Ok(()),
                Linkage::Weak => 0,
                Linkage::Common => 1 + bytes,
                Linkage::Visible => STRONG,
            };
            match best.get(name) {
                Some(&(STRONG, _)) if strength == STRONG => {
                    return Err(LoadError::Duplicate(name.to_owned()));
                }
                Some(&(rival, _)) if rival >= strength => {}
                _ => drop(best.insert(name, (strength, (site.text, site.offset)))),
            }
            Ok(())
        };
        match item {
            ItemKind::Function(each) if each.body.is_some() => offer(each.name, each.linkage, 0)?,
            ItemKind::Variables(variables) => {
                for each in variables {
                    let bytes = Storage::of(each).map_or(0, |storage| storage.bytes);
                    offer(each.name, each.linkage, bytes)?;
                }
            }
            _ => {}
        }
    }
    Ok(best
        .into_iter()
        .map(|(name, (_, site))| (name, site))
        .collect())
}
