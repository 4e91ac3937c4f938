//! Symbols as the programmer wrote them.

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

/// A mangled name refers back to its own parts, so a short one can stand for terabytes.
const MAX_DEMANGLED_BYTES: usize = 256 << 10;

struct Demangled(String);

impl fmt::Write for Demangled {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        (self.0.len() <= MAX_DEMANGLED_BYTES)
            .then_some(())
            .ok_or(fmt::Error)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SymbolName {
    /// With namespaces and template arguments: `solver::relax<float>`.
    pub short: String,
    /// With its parameters too.
    pub full: String,
    pub symbol: String,
}

impl SymbolName {
    pub fn new(symbol: &str) -> Self {
        // Relocatable code prefixes a static name with `__nv_static_N__` and N - 1 more bytes.
        let unprefixed = symbol.strip_prefix("__nv_static_").and_then(|rest| {
            let (length, rest) = rest.split_once('_')?;
            rest.get(length.parse::<usize>().ok()?.checked_add(1)?..)
        });
        let mangled = unprefixed.unwrap_or(symbol);
        // A bare `f` is a C name here, though it is also the mangling of `float`.
        let parsed = mangled
            .starts_with("_Z")
            .then(|| Symbol::new(mangled).ok())
            .flatten();
        let show = |options: DemangleOptions| {
            let mut text = Demangled(String::new());
            let options = options.no_return_type();
            match parsed
                .as_ref()
                .map(|name| name.structured_demangle(&mut text, &options))
            {
                Some(Ok(())) => text.0,
                _ => mangled.into(),
            }
        };
        let (mut short, mut full) = (
            show(DemangleOptions::new().no_params()),
            show(DemangleOptions::new()),
        );
        if let Some(name) = python_name(&short) {
            full = name.clone() + full.strip_prefix(&short).unwrap_or_default();
            short = name;
        }
        Self {
            short,
            full,
            symbol: symbol.into(),
        }
    }

    /// Any whole form of the name matches, but not a part: `relax` is not `relax_border`.
    pub fn matches(&self, wanted: &str) -> bool {
        let untemplated = self.short.split('<').next().unwrap_or_default();
        let unqualified = untemplated.rsplit([':', '.']).next().unwrap_or_default();
        [
            &self.symbol,
            &self.full,
            &self.short,
            untemplated,
            unqualified,
        ]
        .contains(&wanted)
    }
}

/// Numba's functions have two tags, of which the first is `v` and a number.
fn python_name(demangled: &str) -> Option<String> {
    let (path, tags) = demangled.split_once("[abi:v")?;
    tags.split_once("][abi:")?.0.parse::<u64>().ok()?;
    let parts = path.strip_prefix("cudapy::").unwrap_or(path).split("::");
    let parts = parts.filter(|it| !["__main__", "_3clocals_3e"].contains(it));
    Some(Vec::from_iter(parts.map(unescaped)).join("."))
}

/// Numba writes each byte beyond ASCII as `_` and two hex digits.
fn unescaped(name: &str) -> String {
    let mut pieces = name.split('_');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let byte = piece
            .get(..2)
            .and_then(|it| u8::from_str_radix(it, 16).ok());
        match byte.filter(|it| !it.is_ascii()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(piece[2..].bytes())),
            None => bytes.extend([b'_'].into_iter().chain(piece.bytes())),
        }
    }
    String::from_utf8(bytes).unwrap_or_else(|_| name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbas_kernels_have_their_python_names() {
        let name = |path| {
            SymbolName::new(&format!(
                "_ZN{path}B2v1B12cw51cXTLS_3dE5ArrayIfLi1E1C7mutable7alignedEx"
            ))
        };
        let add = name("6cudapy8__main__10vector_add");
        assert_eq!(
            add.full,
            "vector_add(Array<float, 1, C, mutable, aligned>, long long)"
        );
        let inner = name("6solver4make12_3clocals_3e15gr_c3_b6_c3_9fe");
        assert_eq!(
            (&*add.short, &*inner.short),
            ("vector_add", "solver.make.größe")
        );
        assert!(inner.matches("größe"));
        assert_eq!(SymbolName::new("_Z1fB5cxx11v").short, "f[abi:cxx11]");
    }

    #[test]
    fn every_whole_form_of_a_name_matches() {
        let name = SymbolName::new("_ZN6solver5relaxIfEEvPT_");
        assert_eq!(name.full, "solver::relax<float>(float*)");
        assert!(
            ["relax", "solver::relax", "solver::relax<float>"]
                .iter()
                .all(|form| name.matches(form))
        );
        assert!(!name.matches("rel"));
        assert_eq!(SymbolName::new("f").short, "f");
        assert_eq!(
            SymbolName::new("__nv_static_23__b81ebdba_4_a_cu__Z1gPf__Z1sPf").full,
            "s(float*)"
        );
    }
}
