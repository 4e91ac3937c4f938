//! How compiled code tells the host which functions have probes, and what else they need or miss.
//!
//! Each file has one *table* of manifests, in one variable: ptxas takes memory for each pair of a
//! variable and a kernel. A linker joins files, and the driver finds variables only by name. So a
//! table is named after a digest of its text, and each shorter start of that name is a variable
//! too. The host finds all of a module's tables by spelling out their names, digit by digit.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use crate::Pool;
use crate::layout::VERSION;

const DIGITS: usize = 10;

/// About a function and all that it can reach in its own file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    /// Accesses that no probe sees, in words for the user: "texture fetches".
    pub unprobed: BTreeSet<String>,
    /// Variables in global memory.
    pub variables: BTreeSet<String>,
    /// Functions of other files, or [`Self::POINTED_AT`]. Each has a manifest, or no probes.
    pub callees: BTreeSet<String>,
    pub pools: BTreeSet<Pool>,
    /// Whether its probes can count and slice. A merge leaves this as it is.
    pub detailed: bool,
    /// The source lines that those probes name.
    pub lines: BTreeSet<String>,
    /// The bytes of each parameter of a kernel. A merge leaves them as they are.
    pub parameters: Vec<u32>,
    /// Whether an address may come from anything but the kernel's parameters or a named variable.
    pub follows_pointers: bool,
    /// Whether it may loop until another thread, GPU or the CPU has written something.
    pub polls: bool,
    /// If the kernel has a twin: the parts of its arguments that, with its grid and block, decide all
    /// its accesses. Each is a parameter's index, and bytes of it. A merge leaves them as they are.
    pub key: Option<Vec<(usize, Range<usize>)>>,
}

impl Manifest {
    /// Stands for all functions whose address is taken.
    pub const POINTED_AT: &str = "*";

    /// What the names of all variables for manifests start with.
    pub fn prefix() -> String {
        format!("__uvmprof_v{VERSION}_probed_")
    }

    /// The variables for one file's manifests. All are weak, because files share some.
    pub fn declarations<'a>(manifests: impl Iterator<Item = (&'a str, &'a Self)>) -> String {
        let mut alike: BTreeMap<String, String> = BTreeMap::new();
        for (function, manifest) in manifests {
            *alike.entry(manifest.to_lines()).or_default() += &format!("function {function}\n");
        }
        let records = alike.iter().map(|(lines, names)| format!("{names}{lines}"));
        let table = Vec::from_iter(records).join("\n") + "\0";

        let mut digest = DefaultHasher::new();
        digest.write(table.as_bytes());
        let digits = format!("{:016x}", digest.finish());
        let name = |length| root_name() + &digits[..length];
        let words = table.as_bytes().chunks(8).map(|bytes| {
            let word = (bytes.iter().rev()).fold(0, |word, byte| word << 8 | u64::from(*byte));
            format!("{word:#x}")
        });
        let (count, words) = (words.len(), Vec::from_iter(words).join(","));
        let starts = (0..DIGITS).map(|length| format!(".weak .global .b8 {}; ", name(length)));
        let name = name(DIGITS);
        String::from_iter(starts) + &format!(".weak .global .b64 {name}[{count}] = {{{words}}};")
    }

    /// Each table among the variables that `find` finds by name.
    pub fn find_tables<T, E>(find: impl Fn(&str) -> Result<Option<T>, E>) -> Result<Vec<T>, E> {
        let (mut tables, mut names) = (Vec::new(), vec![(root_name(), 0)]);
        while let Some((name, digits)) = names.pop() {
            match find(&name)? {
                Some(table) if digits == DIGITS => tables.push(table),
                Some(_) => names.extend((0..16).map(|it| (format!("{name}{it:x}"), digits + 1))),
                None => {}
            }
        }
        Ok(tables)
    }

    /// Each manifest of a table, after the functions that have it.
    pub fn read_table(table: &[u8]) -> Vec<(Vec<String>, Self)> {
        let table = String::from_utf8_lossy(table);
        table.split("\n\n").map(Self::from_lines).collect()
    }

    pub fn merge(&mut self, other: &Self) {
        self.unprobed.extend(other.unprobed.iter().cloned());
        self.variables.extend(other.variables.iter().cloned());
        self.callees.extend(other.callees.iter().cloned());
        self.pools.extend(&other.pools);
        self.lines.extend(other.lines.iter().cloned());
        self.follows_pointers |= other.follows_pointers;
        self.polls |= other.polls;
    }

    /// What the lines do not rule out may happen.
    fn from_lines(lines: &str) -> (Vec<String>, Self) {
        let mut functions = Vec::new();
        let mut manifest = Self {
            follows_pointers: true,
            polls: true,
            ..Self::default()
        };
        for line in lines.lines() {
            match line.split_once(' ') {
                Some(("function", name)) => functions.push(name.into()),
                Some(("unprobed", what)) => manifest.unprobed.extend([what.into()]),
                Some(("variable", name)) => manifest.variables.extend([name.into()]),
                Some(("callee", name)) => manifest.callees.extend([name.into()]),
                Some(("line", line)) => manifest.lines.extend([line.into()]),
                Some(("parameter", bytes)) => manifest.parameters.extend(bytes.parse::<u32>()),
                Some(("key", parts)) => {
                    let numbers = Vec::from_iter(parts.split(' ').flat_map(str::parse));
                    let parts = numbers.as_chunks().0.iter();
                    manifest.key = Some(
                        parts
                            .map(|&[index, start, end]| (index, start..end))
                            .collect(),
                    );
                }
                Some(("option", "detail")) => manifest.detailed = true,
                Some(("never", "follows")) => manifest.follows_pointers = false,
                Some(("never", "polls")) => manifest.polls = false,
                Some(("pool", name)) => manifest
                    .pools
                    .extend(Pool::ALL.iter().find(|pool| pool.name() == name)),
                _ => {}
            }
        }
        (functions, manifest)
    }

    fn to_lines(&self) -> String {
        fn lines(key: &str, values: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
            let line = |value| format!("{key} {value}\n");
            values.into_iter().map(line).collect()
        }
        let key = self.key.as_ref().map(|parts| {
            let part =
                |(index, bytes): &(_, Range<_>)| format!("{index} {} {} ", bytes.start, bytes.end);
            String::from_iter(parts.iter().map(part))
        });
        [
            lines("key", key),
            lines("option", self.detailed.then_some("detail")),
            lines("never", (!self.follows_pointers).then_some("follows")),
            lines("never", (!self.polls).then_some("polls")),
            lines("parameter", &self.parameters),
            lines("line", &self.lines),
            lines("unprobed", &self.unprobed),
            lines("variable", &self.variables),
            lines("callee", &self.callees),
            lines("pool", self.pools.iter().map(|pool| pool.name())),
        ]
        .concat()
    }
}

fn root_name() -> String {
    Manifest::prefix() + "0"
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As a linker would: by name, with their bytes.
    fn variables(declarations: &str) -> impl Iterator<Item = (String, Vec<u8>)> {
        declarations.split_terminator(';').map(|declaration| {
            let mut words = declaration.trim().split([' ', '[', '{', ',', '}']).skip(3);
            let name = words.next().unwrap().into();
            let words = words.filter_map(|word| word.strip_prefix("0x"));
            let bytes = words.flat_map(|it| u64::from_str_radix(it, 16).unwrap().to_le_bytes());
            (name, bytes.collect())
        })
    }

    #[test]
    fn the_manifests_of_many_linked_files_are_all_found_and_read_back() {
        let full = Manifest {
            unprobed: ["texture fetches".into()].into(),
            variables: ["a".into(), "_ZL1b".into()].into(),
            callees: ["f".into()].into(),
            pools: Pool::ALL.into(),
            detailed: true,
            lines: ["my app.cu:7".into()].into(),
            parameters: vec![8, 4, 8, 24],
            follows_pointers: true,
            polls: false,
            key: Some(vec![(0, 0..8), (3, 4..12)]),
        };
        let bare = Manifest {
            follows_pointers: true,
            polls: true,
            key: Some(Vec::new()),
            ..Manifest::default()
        };
        let kinds = [full, bare, Manifest::default()];
        let all = (0..500).map(|n| (format!("k{n}"), kinds[n % 3].clone()));
        let all = Vec::from_iter(all);
        let mut linked = BTreeMap::new();
        for file in all.chunks(5) {
            let file = file.iter().map(|(name, manifest)| (&**name, manifest));
            linked.extend(variables(&Manifest::declarations(file)));
        }
        let tables = Manifest::find_tables(|name| Ok::<_, ()>(linked.get(name))).unwrap();
        let mut found = BTreeMap::new();
        for (names, manifest) in tables.iter().flat_map(|table| Manifest::read_table(table)) {
            found.extend(names.into_iter().map(|name| (name, manifest.clone())));
        }
        assert_eq!(found, BTreeMap::from_iter(all));
    }
}
