//! What the name of a file promises of its format.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;

const TRACE: &str = "uvmprof";
/// Each format, as `--format` spells it, and its extensions.
const OURS: [(&str, &str); 12] = [
    ("text", "txt text"),
    ("json", "json"),
    ("html", "html htm"),
    ("csv", "csv"),
    ("markdown", "md markdown"),
    ("latex", "tex latex"),
    ("parquet", "parquet pq"),
    ("svg", "svg"),
    ("png", "png"),
    ("pdf", "pdf"),
    ("perfetto", "pftrace perfetto-trace perfetto"),
    (TRACE, TRACE),
];
/// Of formats that no command writes. Any other, such as `.out` or `.1`, promises nothing.
const FOREIGN: &str = "ps eps dvi emf wmf pgf tikz svgz jpg jpeg gif bmp tif tiff webp avif heic ico ppm mp4 webm \
    doc docx odt rtf rst adoc typ epub ppt pptx odp xls xlsx xlsm ods tsv xml xhtml mhtml yaml yml toml jsonl ndjson ipynb \
    sql sqlite sqlite3 db duckdb arrow feather orc avro h5 hdf5 nc npy npz pkl pickle mat rds dot \
    nsys-rep ncu-rep qdrep nvvp otf2 gz tgz bz2 xz zst lz4 br zip 7z rar tar";
/// These read well enough as plain text.
const PLAIN: [&str; 3] = ["csv", "markdown", "latex"];

/// The extension as it is written, and the format that it stands for.
fn promise(path: &Path) -> Option<(String, String)> {
    let name = path.file_name()?.to_string_lossy();
    let written = name.rsplit_once('.')?.1;
    let extension = written.to_ascii_lowercase();
    let is_in = |list: &str| list.split_whitespace().any(|it| it == extension);
    let ours = OURS.iter().find(|(_, list)| is_in(list)).map(|it| it.0);
    let format = ours.or(is_in(FOREIGN).then_some(&extension))?;
    Some((written.into(), format.into()))
}

/// The one of `possible` that `--format` and the name of `-o` agree on, or else the first.
pub fn choose<F: ValueEnum + Copy>(
    possible: &[F],
    given: Option<F>,
    output: Option<&Path>,
) -> Result<F> {
    let name = |format: F| {
        let value = format.to_possible_value();
        value.map_or(String::new(), |it| it.get_name().into())
    };
    let chosen = given.unwrap_or(possible[0]);
    let Some((extension, promised)) = output.and_then(promise) else {
        return Ok(chosen);
    };
    if promised == name(chosen) || (promised == "text" && PLAIN.contains(&&*name(chosen))) {
        return Ok(chosen);
    }
    let implied = possible.iter().copied().find(|it| name(*it) == promised);
    match (implied, given) {
        (Some(implied), None) => Ok(implied),
        (Some(_), Some(given)) => bail!(
            "--format is {}, but -o ends in .{extension}; change one, or leave --format out",
            name(given)
        ),
        (None, _) => {
            let ours = |format: &F| OURS.iter().find(|it| it.0 == name(*format));
            let usual = possible
                .iter()
                .filter_map(|it| ours(it)?.1.split(' ').next());
            bail!(
                "-o ends in .{extension}, and this cannot be written in that format; use .{}",
                Vec::from_iter(usual).join(", .")
            )
        }
    }
}

pub fn require_trace(output: &Path) -> Result<()> {
    if let Some((extension, promised)) = promise(output) {
        ensure!(
            promised == TRACE,
            "-o ends in .{extension}, but this writes a trace; use .{TRACE}, and give that to \
             `uvmprof report` or `uvmprof export`"
        );
    }
    Ok(())
}
