//! A folder of Parquet files in Hive's layout, which DuckDB and Spark read as one table.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use uvmprof_report::{Rows, TableFormat};

use crate::output::draft::{folder_of, without_path};
use crate::output::interrupt;

/// Hive's spelling of null.
const NO_RANK: &str = "__HIVE_DEFAULT_PARTITION__";

/// The folder appears whole or not at all, since a reader could not tell that a part is missing.
pub struct Partitions {
    folder: PathBuf,
    /// The parts end to end. It has no name, so that nothing is left if we are killed.
    draft: File,
    /// Each one's rank, and where it ends in the draft.
    parts: Vec<(Option<u32>, u64)>,
}

impl Partitions {
    pub fn new(folder: &Path) -> Result<Self> {
        let name = folder.display();
        ensure!(
            !folder.exists() || folder.is_dir(),
            "{name} is a file, but several traces give a folder of Parquet files; remove it or choose another name for -o"
        );
        ensure!(
            fs::read_dir(folder).map_or(true, |mut entries| entries.next().is_none()),
            "{name} is not empty, and what it holds would be read as part of the table; remove it or choose another name for -o"
        );
        let begin = || {
            let folder = folder.canonicalize().or_else(|_| path::absolute(folder))?;
            let nearest = folder.ancestors().skip(1).find(|it| it.is_dir());
            io::Result::Ok(Self {
                draft: tempfile::tempfile_in(nearest.unwrap_or(&folder)).map_err(without_path)?,
                folder,
                parts: Vec::new(),
            })
        };
        begin().with_context(|| format!("cannot write {name}"))
    }

    pub fn add(&mut self, rows: Rows<'_>, rank: Option<u32>) -> Result<()> {
        let mut out = BufWriter::new(&self.draft);
        let end = rows
            .write(TableFormat::Parquet, &mut out)
            .and_then(|()| out.flush())
            .and_then(|()| out.stream_position());
        let end = end.with_context(|| self.cannot_write())?;
        self.parts.push((rank, end));
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.publish().with_context(|| self.cannot_write())
    }

    fn publish(&self) -> io::Result<()> {
        let _held = interrupt::hold()?;
        let parent = folder_of(&self.folder);
        fs::create_dir_all(parent)?;
        let mut named = tempfile::Builder::new()
            .prefix(".uvmprof-")
            .permissions(Permissions::from_mode(0o777))
            .tempdir_in(parent)
            .map_err(without_path)?;
        let mut draft = &self.draft;
        draft.rewind()?;
        for (number, (rank, end)) in self.parts.iter().enumerate() {
            let rank = rank.map_or(NO_RANK.into(), |rank| rank.to_string());
            let partition = named.path().join(format!("rank={rank}"));
            fs::create_dir_all(&partition)?;
            // Numbered, because several processes may have one rank.
            let mut part = File::create(partition.join(format!("part-{number}.parquet")))?;
            let bytes = end - draft.stream_position()?;
            io::copy(&mut draft.take(bytes), &mut part)?;
        }
        if let Ok(empty) = self.folder.metadata() {
            fs::set_permissions(&named, empty.permissions())?;
        }
        // This fails if another export has filled the folder meanwhile.
        fs::rename(&named, &self.folder)?;
        named.disable_cleanup(true);
        Ok(())
    }

    fn cannot_write(&self) -> String {
        format!("cannot write {}", self.folder.display())
    }
}
