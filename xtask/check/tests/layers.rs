//! Holds crates to their layers: imports go only downward, and never in a circle.
//!
//! A circle is sought at every depth, among a module's children and its own file. So a `mod.rs`
//! either uses its children or is used by them. Code under `#[cfg(test)]` may import anything.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

#[test]
fn the_host_runtime_is_layered() {
    let layers = ["os", "driver", "sink", "recorder", "sources", "intercept"];
    assert_layered("runtime-host/src", &layers);
}

/// `layers` are all the top-level modules in `folder`, lowest first.
#[track_caller]
fn assert_layered(folder: &str, layers: &[&str]) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let faults = faults(&root.join(folder), layers);
    assert!(faults.is_empty(), "in {folder}:\n{}", faults.join("\n"));
}

/// A module's path from the crate's root.
type Module = Vec<String>;

fn faults(folder: &Path, layers: &[&str]) -> Vec<String> {
    let mut sources = BTreeMap::new();
    read_module(&folder.join("lib.rs"), folder, Vec::new(), &mut sources);
    let rank = |module: &[String]| layers.iter().position(|layer| *layer == module[0]);
    let mut faults = Vec::new();
    let tops = sources.keys().filter(|module| module.len() == 1);
    for top in tops.filter(|top| rank(top).is_none()) {
        faults.push(format!("{} is in no layer", top[0]));
    }
    for layer in layers {
        if !sources.contains_key(&vec![layer.to_string()]) {
            faults.push(format!("the layer {layer} does not exist"));
        }
    }

    // Each import, as one between the children of the innermost module that holds both its ends.
    let mut uses = BTreeMap::<Module, BTreeSet<Module>>::new();
    for (from, tokens) in &sources {
        for to in imports(from, tokens, &sources) {
            if !from.is_empty() && !to.is_empty() && rank(&to) > rank(from) {
                let (from, to) = (from.join("::"), to.join("::"));
                faults.push(format!("{from} imports {to} from a higher layer"));
            }
            let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            let [from, to] = [from, &to].map(|end| {
                let child = end.get(shared).map_or("self", String::as_str);
                [&end[..shared], &[child.into()]].concat()
            });
            if from != to {
                uses.entry(from).or_default().insert(to);
            }
        }
    }
    let mut finished = BTreeSet::new();
    for module in uses.keys() {
        find_circles(&mut vec![module], &uses, &mut finished, &mut faults);
    }
    faults
}

fn find_circles<'m>(
    trail: &mut Vec<&'m Module>,
    uses: &'m BTreeMap<Module, BTreeSet<Module>>,
    finished: &mut BTreeSet<&'m Module>,
    faults: &mut Vec<String>,
) {
    let module = trail[trail.len() - 1];
    if finished.contains(module) {
        return;
    }
    for next in uses.get(module).into_iter().flatten() {
        if let Some(start) = trail.iter().position(|earlier| *earlier == next) {
            let circle = trail[start..].iter().chain([&next]).map(|it| it.join("::"));
            faults.push(format!("circle: {}", Vec::from_iter(circle).join(" -> ")));
        } else {
            trail.push(next);
            find_circles(trail, uses, finished, faults);
            trail.pop();
        }
    }
    finished.insert(module);
}

/// Adds a file and those of its submodules, which are in `folder`.
fn read_module(
    file: &Path,
    folder: &Path,
    module: Module,
    sources: &mut BTreeMap<Module, Vec<TokenTree>>,
) {
    let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
    let tokens = without_tests(text.parse().unwrap());
    for item in tokens.windows(3) {
        if let [TokenTree::Ident(keyword), TokenTree::Ident(name), end] = item
            && keyword == "mod"
            && is_punct(end, ';')
        {
            let own_folder = folder.join(name.to_string());
            let file = Some(own_folder.join("mod.rs")).filter(|file| file.exists());
            let file = file.unwrap_or(own_folder.with_extension("rs"));
            let child = [&module[..], &[name.to_string()]].concat();
            read_module(&file, &own_folder, child, sources);
        }
    }
    sources.insert(module, tokens);
}

fn without_tests(file: TokenStream) -> Vec<TokenTree> {
    let (mut kept, mut is_test) = (Vec::new(), false);
    for token in file {
        match &token {
            TokenTree::Group(group) if is_test => is_test = group.delimiter() != Delimiter::Brace,
            _ if is_test => is_test = !is_punct(&token, ';'),
            TokenTree::Group(it) if it.to_string().replace(' ', "") == "[cfg(test)]" => {
                is_test = true
            }
            _ => kept.push(token),
        }
    }
    kept
}

/// The modules that a file names, in `use` items, in other code and in macros.
fn imports(
    module: &Module,
    tokens: &[TokenTree],
    sources: &BTreeMap<Module, Vec<TokenTree>>,
) -> BTreeSet<Module> {
    let mut paths = Vec::new();
    find_paths(tokens, &[], &mut paths);
    // The modules that are in scope under a plain name.
    let children = (sources.keys()).filter(|it| it.split_last().is_some_and(|it| it.1 == module));
    let mut names = BTreeMap::from_iter(children.map(|it| (it[module.len()].clone(), it.clone())));
    let mut found = BTreeSet::new();
    // Twice, as a name may be used above its import.
    for (path, alias) in paths.iter().chain(&paths) {
        let mut full = match path[0].as_str() {
            "crate" => Vec::new(),
            "self" | "super" => module.clone(),
            name if path.len() > 1 && names.contains_key(name) => names[name].clone(),
            _ => continue,
        };
        for segment in &path[usize::from(path[0] != "super")..] {
            match segment.as_str() {
                "super" => drop(full.pop()),
                "self" => {}
                name => full.push(name.into()),
            }
        }
        if let Some(name) = alias.as_ref().or(full.last())
            && sources.contains_key(&full)
        {
            names.insert(name.clone(), full.clone());
        }
        while !sources.contains_key(&full) {
            full.pop();
        }
        found.insert(full);
    }
    found
}

/// Adds each path of two or more segments, with the name that `as` gives it.
fn find_paths(
    mut tokens: &[TokenTree],
    prefix: &[String],
    paths: &mut Vec<(Vec<String>, Option<String>)>,
) {
    let mut is_inline_module = false;
    while let [first, rest @ ..] = tokens {
        tokens = rest;
        is_inline_module |= matches!(first, TokenTree::Ident(word) if word == "mod");
        is_inline_module &= !is_punct(first, ';');
        let mut path = match first {
            TokenTree::Ident(name) => [prefix, &[name.to_string()]].concat(),
            TokenTree::Punct(star) if star.as_char() == '*' => [prefix, &["*".into()]].concat(),
            TokenTree::Group(group) => {
                let before = paths.len();
                find_paths(&Vec::from_iter(group.stream()), prefix, paths);
                // In there, one `super` leads only as far as this file.
                if std::mem::take(&mut is_inline_module) {
                    let supers = paths[before..]
                        .iter_mut()
                        .filter_map(|(path, _)| path.iter_mut().find(|it| *it == "super"));
                    supers.for_each(|segment| *segment = "self".into());
                }
                continue;
            }
            _ => continue,
        };
        while let [a, b, next, rest @ ..] = tokens
            && is_punct(a, ':')
            && is_punct(b, ':')
        {
            tokens = rest;
            match next {
                TokenTree::Group(group) => {
                    let prefix = std::mem::take(&mut path);
                    find_paths(&Vec::from_iter(group.stream()), &prefix, paths)
                }
                segment => path.push(segment.to_string()),
            }
        }
        let mut alias = None;
        if let [TokenTree::Ident(keyword), TokenTree::Ident(name), rest @ ..] = tokens
            && keyword == "as"
            && !rest.first().is_some_and(|next| is_punct(next, ':'))
        {
            (alias, tokens) = (Some(name.to_string()), rest);
        }
        if path.len() > 1 {
            paths.push((path, alias));
        }
    }
}

fn is_punct(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}

#[test]
fn the_virtual_driver_is_layered() {
    let layers = "handles shared_file scheduling log device driver context streams memory texture \
                  code work graph submit lifetime api";
    assert_layered("virtual-gpu/driver/src", &Vec::from_iter(layers.split(' ')));
}

#[test]
fn every_way_to_import_upward_or_in_a_circle_is_found() {
    const UPWARD: &str = "low::a imports high from a higher layer";
    const SIBLINGS: &str = "circle: low::a -> low::b -> low::a";
    const PARENT: &str = "circle: low::a -> low::self -> low::a";
    for (a, expected) in [
        ("use std::fs; // crate::high", None),
        ("#[cfg(test)] mod tests { use crate::high::X; }", None),
        ("mod inner { use super::*; }", None),
        ("mod inner { use super::super::b; }", Some(SIBLINGS)),
        ("use crate::high::X;", Some(UPWARD)),
        ("use crate::{low::c::X, high::{self, X}};", Some(UPWARD)),
        ("use super::super::high::*;", Some(UPWARD)),
        ("fn f() { g(crate::high::f()) }", Some(UPWARD)),
        (
            "macro_rules! m { () => { $crate::high::f() } }",
            Some(UPWARD),
        ),
        ("#[cfg(test)] use x::Y; use crate::high;", Some(UPWARD)),
        ("use super::b::X;", Some(SIBLINGS)),
        ("use super::{c::X, b::{inner::Y}};", Some(SIBLINGS)),
        ("fn f() { l::b::f() } use crate::low as l;", Some(SIBLINGS)),
        ("use super::X;", Some(PARENT)),
        ("use super::{*};", Some(PARENT)),
    ] {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir_all(folder.path().join("low/b")).unwrap();
        for (name, text) in [
            ("lib.rs", "mod high; mod low;"),
            ("high.rs", "use crate::low::c::X;"),
            ("low/mod.rs", "mod a; mod b; pub mod c; pub use a::X;"),
            ("low/a.rs", a),
            ("low/b.rs", "mod inner;"),
            ("low/b/inner.rs", "use crate::low::a::X;"),
            ("low/c.rs", ""),
        ] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let found = faults(folder.path(), &["low", "high"]);
        match expected {
            Some(fault) => assert!(found.iter().any(|it| it == fault), "{a}: {found:?}"),
            None => assert_eq!(found, [""; 0], "{a}"),
        }
        let unlisted = faults(folder.path(), &["low", "top"]);
        assert_eq!(
            unlisted[..2],
            ["high is in no layer", "the layer top does not exist"]
        );
    }
}
