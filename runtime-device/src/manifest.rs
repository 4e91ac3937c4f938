//! How a compiled function tells the host that it has probes, and what else it needs or misses.

use std::collections::BTreeSet;

use crate::Pool;
use crate::layout::VERSION;

/// A variable beside each probed kernel, about it and all that it can reach in its own file.
///
/// It holds lines of `KEY VALUE` and a final NUL. Most kernels have no line, which the host tells
/// from the variable's size, without reading it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    /// Accesses that no probe sees, in words for the user: "texture fetches".
    pub unprobed: BTreeSet<String>,
    /// Variables in global memory.
    pub variables: BTreeSet<String>,
    /// Functions of other files. Each has a manifest of its own, or no probes.
    pub callees: BTreeSet<String>,
    pub pools: BTreeSet<Pool>,
    /// Whether its probes can count and slice. A merge leaves this as it is.
    pub detailed: bool,
    /// The source lines that those probes name.
    pub lines: BTreeSet<String>,
}

impl Manifest {
    pub const EMPTY_BYTES: usize = 1;

    pub fn name(function: &str) -> String {
        format!("__uvmprof_v{VERSION}_probed_{function}")
    }

    /// Private to its file, because the device linker refuses weak twins of different sizes.
    pub fn declaration(&self, function: &str) -> String {
        let bytes: Vec<_> = self.to_bytes().iter().map(u8::to_string).collect();
        let (name, size) = (Self::name(function), bytes.len());
        format!(".global .b8 {name}[{size}] = {{{}}};", bytes.join(","))
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut manifest = Self::default();
        for line in String::from_utf8_lossy(bytes).lines() {
            match line.split_once(' ') {
                Some(("unprobed", what)) => manifest.unprobed.extend([what.into()]),
                Some(("variable", name)) => manifest.variables.extend([name.into()]),
                Some(("callee", name)) => manifest.callees.extend([name.into()]),
                Some(("line", line)) => manifest.lines.extend([line.into()]),
                Some(("option", "detail")) => manifest.detailed = true,
                Some(("pool", name)) => manifest
                    .pools
                    .extend(Pool::ALL.iter().find(|pool| pool.name() == name)),
                _ => {}
            }
        }
        manifest
    }

    pub fn merge(&mut self, other: &Self) {
        self.unprobed.extend(other.unprobed.iter().cloned());
        self.variables.extend(other.variables.iter().cloned());
        self.callees.extend(other.callees.iter().cloned());
        self.pools.extend(&other.pools);
        self.lines.extend(other.lines.iter().cloned());
    }

    fn to_bytes(&self) -> Vec<u8> {
        let pools = self.pools.iter().map(|pool| pool.name().into()).collect();
        let options = self.detailed.then(|| "detail".into()).into_iter().collect();
        let lists = [
            ("option", &options),
            ("line", &self.lines),
            ("unprobed", &self.unprobed),
            ("variable", &self.variables),
            ("callee", &self.callees),
            ("pool", &pools),
        ];
        let lines = lists
            .into_iter()
            .flat_map(|(key, values)| values.iter().map(move |value| format!("{key} {value}\n")));
        (lines.collect::<String>() + "\0").into_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_reads_back_and_only_an_empty_one_is_one_byte() {
        let full = Manifest {
            unprobed: ["texture fetches".into()].into(),
            variables: ["a".into(), "_ZL1b".into()].into(),
            callees: ["f".into()].into(),
            pools: Pool::ALL.into(),
            detailed: true,
            lines: ["my app.cu:7".into()].into(),
        };
        assert_eq!(Manifest::from_bytes(&full.to_bytes()), full);
        assert_eq!(Manifest::default().to_bytes().len(), Manifest::EMPTY_BYTES);
    }
}
