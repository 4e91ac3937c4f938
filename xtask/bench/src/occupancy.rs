//! How many kernels keep their occupancy and gain no spill, by ptxas's own report.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use uvmprof_check::{Bench, testdata};

use crate::ptxas;
use crate::row::Row;

/// A folder with the PTX of other programs.
const MORE_KERNELS: &str = "UVMPROF_BENCH_PTX";

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let mut rows = count(
        bench,
        "the tests'",
        &["suite", "programs", "virtual"].map(testdata),
    )?;
    if let Some(folder) = env::var_os(MORE_KERNELS) {
        rows.extend(count(bench, "other", &[std::path::absolute(folder)?])?);
    }
    Ok(rows)
}

fn count(bench: &Bench, whose: &str, folders: &[PathBuf]) -> Result<Vec<Row>> {
    let (mut rows, mut kernels) = (Vec::new(), 0);
    for folder in folders {
        let files = fs::read_dir(folder).with_context(|| folder.display().to_string())?;
        let mut files: Vec<_> = files.flatten().map(|file| file.path()).collect();
        files.retain(|file| file.extension().is_some_and(|it| it == "cu" || it == "ptx"));
        files.sort();
        for file in files {
            let [plain, probed] =
                ["nvcc", "uvmprof-cc"].map(|compiler| build(bench, compiler, &file));
            let (plain, probed) = (plain?, probed?);
            let name = file.file_name().unwrap_or_default().display();
            ensure!(
                plain.keys().all(|it| probed.contains_key(it)),
                "{name} has other kernels"
            );
            kernels += plain.len();
            for (kernel, before) in &plain {
                let after = probed[kernel];
                if after.warps < before.warps || after.spilled > before.spilled {
                    let (from, to) = (before.warps, after.warps);
                    let measure = format!("{name}: {kernel:.36}, {from} to {to} warps, spills");
                    rows.push(Row::new(measure, after.spilled - before.spilled, " B"));
                }
            }
        }
    }
    let share = 100.0 * (1.0 - rows.len() as f64 / kernels as f64);
    let measure =
        format!("of {whose} {kernels} kernels, those that keep occupancy and gain no spill");
    rows.push(Row::new(measure, share, "%").at_least(95.0));
    Ok(rows)
}

fn build(bench: &Bench, compiler: &str, file: &Path) -> Result<ptxas::Usages> {
    let text = fs::read_to_string(file)?;
    let flags = text
        .lines()
        .find_map(|line| line.strip_prefix("// nvcc: "))
        .unwrap_or_default();
    ptxas::build(
        bench,
        &format!(
            "{compiler} -arch=sm_80 -cubin {flags} '{}' -o counted.cubin",
            file.display()
        ),
    )
}
