//! Packs the evidence, most telling first, for as long as there is room.

use std::fs::{self, File, Permissions};
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::NamedTempFile;

const MAX_BYTES: usize = 16 << 20;
/// Kept for the list of what is left out.
const SPARE_BYTES: usize = 64 << 10;
/// A larger file is not worth the time to compress.
const MAX_FILE_BYTES: u64 = 32 << 20;
const ROOT: &str = "uvmprof-check";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Facts,
    LogOfFailure,
    /// Or its trace, which a replay is compared with.
    Tape,
    TraceOfFailure,
    OtherLog,
}

/// Fails now rather than after the checks.
pub fn require_place(output: &Path) -> Result<()> {
    let name = output.to_string_lossy().to_ascii_lowercase();
    ensure!(
        name.ends_with(".tar.gz") || name.ends_with(".tgz"),
        "give -o a name that ends in .tar.gz"
    );
    ensure!(!output.is_dir(), "{} is a folder", output.display());
    draft_beside(output).map(drop)
}

fn draft_beside(output: &Path) -> Result<NamedTempFile> {
    let folder = path::absolute(output)?.with_file_name("");
    let draft = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder);
    draft.with_context(|| {
        format!(
            "cannot write {}; choose another place with -o",
            output.display()
        )
    })
}

/// Gives the archive's size.
pub fn pack(evidence: &Path, failed: &[&str], output: &Path) -> Result<usize> {
    let bytes = pack_within(MAX_BYTES, evidence, failed)?;
    let mut draft = draft_beside(output)?;
    draft.write_all(&bytes)?;
    draft.persist(output)?;
    Ok(bytes.len())
}

/// Each file is a gzip member of its own, so its cost is known before it is taken.
fn pack_within(most_bytes: usize, evidence: &Path, failed: &[&str]) -> Result<Vec<u8>> {
    let mut files = Vec::new();
    for path in files_under(evidence)? {
        let name = path.strip_prefix(evidence)?.to_owned();
        let has_failed = failed.iter().any(|check| name.starts_with(check));
        let priority = match path.extension().and_then(|it| it.to_str()) {
            Some("log" | "out") if has_failed => Priority::LogOfFailure,
            Some("log") => Priority::OtherLog,
            Some("cupti" | "uvmprof") if path.with_extension("cupti").exists() => Priority::Tape,
            Some("uvmprof") if has_failed => Priority::TraceOfFailure,
            Some("txt" | "json") => Priority::Facts,
            _ => continue,
        };
        files.push((priority, path.metadata()?.len(), name));
    }
    files.sort();

    let (mut archive, mut left_out) = (Vec::new(), String::new());
    for (priority, bytes, name) in files {
        let kept = match priority {
            Priority::Facts | Priority::LogOfFailure => 1 << 20,
            Priority::OtherLog => 32 << 10,
            Priority::Tape | Priority::TraceOfFailure => u64::MAX,
        };
        let packed = (bytes.min(kept) <= MAX_FILE_BYTES)
            .then(|| member(&name, &ends_of(&evidence.join(&name), kept)?));
        match packed.transpose()? {
            Some(packed) if archive.len() + packed.len() + SPARE_BYTES < most_bytes => {
                archive.extend(packed)
            }
            _ => left_out += &format!("{} ({bytes} bytes)\n", name.display()),
        }
    }
    archive.extend(member("left-out.txt".as_ref(), left_out.as_bytes())?);
    archive.extend(compressed(&[0; 1024])?);
    ensure!(archive.len() < most_bytes, "the archive is too large");
    Ok(archive)
}

fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        files.extend(if path.is_dir() {
            files_under(&path)?
        } else {
            vec![path]
        });
    }
    Ok(files)
}

/// All of a file, or `kept` bytes of its start and end.
fn ends_of(path: &Path, kept: u64) -> Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    if let Some(cut @ 1..) = file.metadata()?.len().checked_sub(kept) {
        (&file).take(kept / 2).read_to_end(&mut bytes)?;
        write!(bytes, "\n[{cut} bytes are left out]\n")?;
        file.seek(SeekFrom::Start(kept / 2 + cut))?;
    }
    file.take(kept).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn member(name: &Path, contents: &[u8]) -> Result<Vec<u8>> {
    let mut header = tar::Header::new_gnu();
    header.set_size(contents.len() as u64);
    header.set_mode(0o644);
    header.set_mtime(std::time::UNIX_EPOCH.elapsed()?.as_secs());
    let mut tar = tar::Builder::new(Vec::new());
    tar.append_data(&mut header, Path::new(ROOT).join(name), contents)?;
    // Without the blocks that end an archive.
    compressed(tar.get_ref())
}

fn compressed(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes)?;
    Ok(encoder.finish()?)
}

#[cfg(test)]
mod tests {
    use flate2::read::MultiGzDecoder;

    use super::*;

    #[test]
    fn what_does_not_fit_is_left_out_least_telling_first_and_listed() {
        let folder = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for (name, kibibytes) in [
            ("summary.txt", 1),
            ("bad/1.log", 50),
            ("bad/1.uvmprof", 50),
            ("bad/2.uvmprof", 300),
            ("good/1.log", 500),
            ("good/1.uvmprof", 1),
            ("taped/1.cupti", 50),
            ("taped/1.uvmprof", 50),
        ] {
            let (path, mut noise) = (folder.path().join(name), vec![0; kibibytes << 10]);
            random.fill(&mut noise);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, noise).unwrap();
        }
        let listing = |kibibytes: usize| {
            let packed = pack_within(kibibytes << 10, folder.path(), &["bad"]).unwrap();
            assert!(packed.len() < kibibytes << 10);
            let mut archive = tar::Archive::new(MultiGzDecoder::new(&packed[..]));
            let entries = archive.entries().unwrap().map(|entry| {
                let (mut entry, mut text) = (entry.unwrap(), String::new());
                let name = entry
                    .path()
                    .unwrap()
                    .strip_prefix(ROOT)
                    .unwrap()
                    .display()
                    .to_string();
                if name == "left-out.txt" {
                    entry.read_to_string(&mut text).unwrap();
                    return format!("not {text}");
                }
                name
            });
            Vec::from_iter(entries).join(" ")
        };
        let first = "summary.txt bad/1.log taped/1.cupti taped/1.uvmprof";
        assert_eq!(
            listing(400),
            format!("{first} bad/1.uvmprof good/1.log not bad/2.uvmprof (307200 bytes)\n")
        );
        assert!(listing(235).starts_with(&format!("{first} not bad/1.uvmprof")));
    }
}
