//! Has an installed `nsys` export a report, whose own format is private.

use std::io::ErrorKind;
use std::path::{self, Path};
use std::process::Command;

use crate::Error;

pub(crate) fn export(report: &Path, database: &Path) -> Result<(), Error> {
    let finished = Command::new("nsys")
        .args(["export", "--type", "sqlite", "--output"])
        .args([path::absolute(database)?, path::absolute(report)?])
        .output()
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::NoNsys,
            _ => Error::Nsys(error.to_string()),
        })?;
    if finished.status.success() && database.is_file() {
        return Ok(());
    }
    let printed = [finished.stdout, b"\n".to_vec(), finished.stderr].concat();
    let printed = String::from_utf8_lossy(&printed);
    let mut lines = printed.split(['\n', '\r']).map(str::trim);
    Err(Error::Nsys(match lines.rfind(|line| !line.is_empty()) {
        Some(last) => last.into(),
        None => format!("{}, and no database", finished.status),
    }))
}
