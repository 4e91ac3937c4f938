//! Where CUPTI may be. It comes with the toolkit, not with the driver.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Below a toolkit's root, a conda prefix or a wheel's `nvidia` folder.
const FOLDERS: [&str; 7] = [
    "",
    "lib64",
    "lib",
    "targets/x86_64-linux/lib",
    "extras/CUPTI/lib64",
    "cuda_cupti/lib",
    "cu13/lib",
];
const USUAL_ROOTS: [&str; 4] = [
    "/usr/local/cuda",
    "/opt/cuda",
    "/usr/local/cuda-*",
    "/opt/nvidia/hpc_sdk/Linux_x86_64/*/cuda/*",
];

/// Best first. A bare name is left to the loader's own search. `mapped` are the process's files.
pub fn candidates(
    driver_major: u32,
    mapped: &[PathBuf],
    variable: impl Fn(&str) -> Option<OsString>,
) -> Vec<PathBuf> {
    // A CUPTI of a later major version than the driver does not work.
    let majors = [13, 12].into_iter().filter(|major| *major <= driver_major);
    let names = Vec::from_iter(majors.map(|major| format!("libcupti.so.{major}")));
    let loaded = |stem: &'static str| {
        let name_fits = move |name: &std::ffi::OsStr| name.to_string_lossy().starts_with(stem);
        (mapped.iter()).filter(move |path| path.file_name().is_some_and(name_fits))
    };
    let path_in = |name| {
        variable(name)
            .filter(|it| !it.is_empty())
            .map(PathBuf::from)
    };
    let libraries_in = |roots: Vec<PathBuf>| {
        let folders = roots
            .into_iter()
            .flat_map(|root| FOLDERS.map(|folder| root.join(folder)));
        let files = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
        files.filter(|file| file.is_file())
    };

    // As far up as from `targets/x86_64-linux/lib`.
    let runtimes = loaded("libcudart").flat_map(|runtime| runtime.ancestors().skip(1).take(4));
    let mut toolkits = Vec::from_iter(runtimes.map(PathBuf::from));
    let search_path = variable("PATH").unwrap_or_default();
    let on_path = env::split_paths(&search_path).map(|folder| folder.join("nvcc"));
    let compilers = path_in(uvmprof_settings::NVCC.variable)
        .into_iter()
        .chain(on_path);
    let compilers = compilers.filter_map(|nvcc| nvcc.canonicalize().ok());
    toolkits.extend(compilers.filter_map(|nvcc| Some(nvcc.parent()?.parent()?.into())));
    toolkits.extend(
        ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]
            .into_iter()
            .filter_map(path_in),
    );

    let mut others = Vec::from_iter(USUAL_ROOTS.into_iter().flat_map(matches));
    let prefixes = ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(path_in);
    let prefixes = prefixes.chain(path_in("HOME").map(|home| home.join(".local")));
    for prefix in prefixes.chain(["/usr/local".into()]) {
        let prefix = glob::Pattern::escape(&prefix.to_string_lossy());
        others.extend(matches(&format!("{prefix}/lib/python3*/*-packages/nvidia")));
    }

    // A second copy beside one that the program loaded would fight it for the driver.
    (loaded("libcupti").cloned())
        .chain(libraries_in(toolkits))
        .chain(names.iter().map(PathBuf::from))
        .chain(libraries_in(others))
        .collect()
}

/// Later versions first, as far as their names tell.
fn matches(pattern: &str) -> Vec<PathBuf> {
    let mut found = Vec::from_iter(glob::glob(pattern).into_iter().flatten().flatten());
    found.reverse();
    found
}

pub fn mapped_files() -> Vec<PathBuf> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let paths = maps
        .lines()
        .filter_map(|line| Some(Path::new(&line[line.find('/')?..]).into()));
    let mut paths = Vec::from_iter(paths);
    paths.dedup();
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_installation_is_found_in_order_and_none_that_is_too_new() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let file = |name: &str| {
            let path = root.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, "").unwrap();
            path
        };
        let expected = [
            "torch/libcupti-1a2b.so.12",
            "app/site/nvidia/cuda_cupti/lib/libcupti.so.12",
            "named/extras/CUPTI/lib64/libcupti.so.12",
            "on path/targets/x86_64-linux/lib/libcupti.so.12",
            "home/lib64/libcupti.so.12",
            "v[env]/lib/python3.12/site-packages/nvidia/cuda_cupti/lib/libcupti.so.12",
        ]
        .map(file);
        let newer = file("named/lib/libcupti.so.13");
        let mapped = [
            file("app/site/nvidia/cuda_runtime/lib/libcudart.so.12"),
            expected[0].clone(),
        ];
        let (named, on_path) = (file("named/bin/nvcc"), file("on path/bin/nvcc"));
        let variable = |name: &str| match name {
            "UVMPROF_NVCC" => Some(named.clone().into()),
            "PATH" => on_path.parent().map(OsString::from),
            "CUDA_HOME" => Some(root.join("home").into()),
            "VIRTUAL_ENV" => Some(root.join("v[env]").into()),
            _ => None,
        };
        let mut found = candidates(12, &mapped, variable);
        assert!(found.contains(&"libcupti.so.12".into()));
        found.retain(|path| path.starts_with(&root));
        assert_eq!(found, expected);
        assert!(candidates(13, &mapped, variable).contains(&newer));
    }

    #[test]
    fn this_executable_is_among_the_mapped_files() {
        assert!(mapped_files().contains(&env::current_exe().unwrap()));
    }
}
