//! Where each process of a job puts its trace.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// A path in whose file name `%p` is the process id and `%r` the rank.
#[derive(Clone, Copy)]
pub struct TraceName<'a>(pub &'a Path);

impl TraceName<'_> {
    /// A rank goes before the extension if the name has no place for it.
    pub fn of(self, pid: u32, rank: Option<u32>) -> PathBuf {
        let path = replace(self.0, b"%p", pid).unwrap_or_else(|| self.0.into());
        TraceName(&path).of_rank(rank)
    }

    /// Leaves `%p` as it is.
    pub fn of_rank(self, rank: Option<u32>) -> PathBuf {
        replace(self.0, b"%r", rank.unwrap_or(0)).unwrap_or_else(|| match rank {
            Some(rank) => with_tag(self.0, &format!("rank{rank}")),
            None => self.0.into(),
        })
    }

    /// Whether some rank's trace would be at `path`.
    pub fn is_of_a_rank(self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().as_bytes();
        let digits = name.split(|byte| !byte.is_ascii_digit());
        // The name may have digits of its own right beside the rank.
        let parts = digits.flat_map(|run| (1..=run.len()).flat_map(|length| run.windows(length)));
        let mut ranks = parts.filter_map(|part| str::from_utf8(part).ok()?.parse().ok());
        ranks.any(|rank| self.of_rank(Some(rank)) == path)
    }

    /// Where a process tries to put its trace, in order. Two hosts may use the same process id.
    pub fn choices(self, pid: u32, rank: Option<u32>) -> impl Iterator<Item = PathBuf> {
        let wanted = self.of(pid, rank);
        (0u32..).map(move |attempt| match attempt {
            0 => wanted.clone(),
            1 => with_tag(&wanted, &pid.to_string()),
            _ => with_tag(&wanted, &format!("{pid}-{attempt}")),
        })
    }
}

/// `None` if the file's name has no such mark.
fn replace(path: &Path, mark: &[u8; 2], number: u32) -> Option<PathBuf> {
    let given = path.file_name()?.as_bytes();
    let mut name = given.to_vec();
    while let Some(at) = name.windows(2).position(|pair| pair == mark) {
        name.splice(at..at + 2, number.to_string().into_bytes());
    }
    (name != given).then(|| path.with_file_name(OsString::from_vec(name)))
}

fn with_tag(path: &Path, tag: &str) -> PathBuf {
    let stem = path.file_stem().unwrap_or_default();
    let extension = path.extension().unwrap_or("uvmprof".as_ref());
    path.with_file_name([stem, tag.as_ref(), extension].join(OsStr::new(".")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_file_name_takes_the_process_id_and_the_rank() {
        for (name, rank, path) in [
            ("50%p%r/app.%p.%q.%p", None, "50%p%r/app.42.%q.42"),
            ("app.%r.uvmprof", None, "app.0.uvmprof"),
            ("app.%r.uvmprof", Some(3), "app.3.uvmprof"),
            ("app.%p.uvmprof", Some(3), "app.42.rank3.uvmprof"),
            ("trace", Some(0), "trace.rank0.uvmprof"),
        ] {
            assert_eq!(TraceName(name.as_ref()).of(42, rank), Path::new(path));
        }
    }

    #[test]
    fn a_ranks_trace_is_told_from_other_files() {
        for (name, path, is_one) in [
            ("/a1/t.uvmprof", "/a1/t.rank12.uvmprof", true),
            ("/a/2%r0", "/a/2170", true),
            ("/a/t.uvmprof", "/a/t.12.uvmprof", false),
            ("/a/t.uvmprof", "/a/t.rank012.uvmprof", false),
            ("/a/t.%p.uvmprof", "/a/t.7.rank1.uvmprof", false),
        ] {
            assert_eq!(TraceName(name.as_ref()).is_of_a_rank(path.as_ref()), is_one);
        }
    }
}
