//! Holds the table to NVIDIA's headers.

use std::collections::HashMap;
use std::path::PathBuf;
use std::{env, fs};

use regex_lite::Regex;
use uvmprof_libraries::{Effect, MAX_WORDS, routines};

/// The type and name of each parameter of each function.
fn declarations() -> HashMap<String, Vec<(String, String)>> {
    let folder = PathBuf::from(
        env::var_os("UVMPROF_TEST_LIBRARY_HEADERS").expect("run this with `cargo xtask test`"),
    );
    let headers = [
        "cublas_api",
        "cublasLt",
        "cusparse",
        "cufft",
        "cufftXt",
        "curand",
        "nccl",
    ];
    let text = String::from_iter(
        headers.map(|it| fs::read_to_string(folder.join(it).with_extension("h")).unwrap()),
    );
    let text = Regex::new(r"(?s)/\*.*?\*/|//[^\n]*|\bconst\b")
        .unwrap()
        .replace_all(&text, "")
        .replace('*', "* ");
    let function = Regex::new(r"(?:API|_t)\s+((?:cu|nccl)\w+)\s*\(([^()]*)\)\s*;").unwrap();
    HashMap::from_iter(function.captures_iter(&text).map(|found| {
        let parameters = found[2]
            .split(',')
            .filter_map(|it| it.trim().rsplit_once(char::is_whitespace));
        let parameters =
            parameters.map(|(kind, name)| (kind.split_whitespace().collect(), name.to_lowercase()));
        (found[1].into(), parameters.collect())
    }))
}

#[test]
fn each_row_has_the_headers_parameters_and_types() {
    let declared = declarations();
    for routine in routines()
        .iter()
        .filter(|it| !matches!(it.effect, Effect::Pool(_)))
    {
        let name = &routine.name;
        let all = declared
            .get(name)
            .unwrap_or_else(|| panic!("no header has {name}"));
        let (floats, words): (Vec<_>, Vec<_>) = all
            .iter()
            .partition(|it| ["float", "double"].contains(&&*it.0));
        assert!(
            floats.len() <= 2
                && words.len() <= MAX_WORDS
                && routine.parameters.len() <= words.len(),
            "{name}"
        );
        for (ours, (kind, theirs)) in routine.parameters.iter().zip(words) {
            // The side of `dgmm` has another name than all others.
            assert_eq!(
                ours.to_lowercase(),
                if theirs == "mode" { "side" } else { theirs },
                "{name}"
            );
            if name.starts_with("cublas") && ["int", "int64_t", "longlongint"].contains(&&**kind) {
                assert_eq!(
                    kind != "int",
                    routine.is_wide() || ours.starts_with("stride"),
                    "{name}: {ours}"
                );
            }
            if let Some(letter) = routine
                .letter
                .filter(|_| ["A", "AP", "B", "C", "x", "y"].contains(ours) && kind != "void*")
            {
                let types = [
                    "float*",
                    "double*",
                    "cuComplex*",
                    "cuDoubleComplex*",
                    "__half*",
                ];
                assert_eq!(kind, types["SDCZH".find(letter).unwrap()], "{name}: {ours}");
            }
        }
    }
}

#[test]
fn all_of_blas_is_in_the_table_but_for_arrays_of_pointers() {
    let is_left_out = Regex::new(
        r"[^d]Batched|Grouped|tpttr|trttp|Uint8|^cublas(Lt|Get|Set|Create|Destroy|Logger|Xerbla)",
    )
    .unwrap();
    let mut missing = Vec::from_iter(
        declarations()
            .into_keys()
            .filter(|it| it.starts_with("cublas") && !is_left_out.is_match(it)),
    );
    missing.retain(|name| routines().iter().all(|it| it.name != *name));
    assert_eq!(missing, [""; 0]);
}
