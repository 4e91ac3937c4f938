//! The hooks, and our own calls, against the table of entry points and NVIDIA's newest header.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use regex_lite::Regex;
use uvmprof_cuda_abi::{ENTRY_POINTS, forms_of};

use super::all;

/// The CUDA version that recording needs.
const OLDEST_DRIVER: i32 = 12000;
/// We call these only on a newer driver, or for a feature that only such a driver has.
const OPTIONAL_CALLS: [&str; 10] = [
    "cuCtxFromGreenCtx",
    "cuFuncGetName",
    "cuFuncGetParamInfo",
    "cuFuncIsLoaded",
    "cuFuncLoad",
    "cuKernelGetName",
    "cuLibraryEnumerateKernels",
    "cuLibraryGetKernelCount",
    "cuModuleEnumerateFunctions",
    "cuModuleGetFunctionCount",
];
/// Functions from before it have 32-bit addresses.
const FIRST_WIDE_VERSION: i32 = 3020;

/// Of the newest toolkit, which is newer than the driver library.
fn header(name: &str) -> String {
    let toolkits = env::var_os("UVMPROF_TEST_OTHER_TOOLKITS").unwrap();
    let newest = env::split_paths(&toolkits).last().unwrap();
    fs::read_to_string(newest.join("include").join(name)).unwrap()
}

#[test]
fn no_form_of_a_hooked_function_slips_past() {
    let forms = all().flat_map(|hook| forms_of(hook.entry.name()));
    let slipped = forms.filter(|form| {
        form.version >= FIRST_WIDE_VERSION && !all().any(|hook| hook.entry == **form)
    });
    assert_eq!(
        Vec::from_iter(slipped.map(|form| form.symbol_str())),
        [""; 0]
    );
}

#[test]
fn all_that_launches_copies_allocates_or_waits_is_hooked_or_listed_with_a_reason() {
    let mut listed = BTreeSet::new();
    for group in include_str!("unhooked.txt").split("\n\n").skip(1) {
        let (names, reason) = group.split_once("\n: ").unwrap();
        assert!(reason.trim().ends_with('.'));
        listed.extend(names.split_whitespace());
    }
    let verbs = Regex::new(
        "Launch|Memcpy|Memset|MemOp|Copy|Alloc|Create|Free|Reserve|Register|Unregister|Import|Open|\
         Map[A-Z]|Map$|Mapped|Unmap|Bind|Prefetch|Advise|Wait|Synchronize|Query|Record|Flush|Async",
    )
    .unwrap();
    let header = header("cuda.h");
    let declarations =
        Regex::new(r"CUresult\s+CUDAAPI\s+(cu[A-Za-z0-9]+)\w*\s*\(([^;]*)\);").unwrap();
    let mut wanted = BTreeSet::new();
    for (_, [name, parameters]) in declarations.captures_iter(&header).map(|it| it.extract()) {
        if verbs.is_match(name) || parameters.contains("CUstream") {
            wanted.insert(name);
        }
    }
    assert!(wanted.len() > 150);
    wanted.retain(|name| !all().any(|hook| hook.entry.name() == *name));
    let missing = Vec::from_iter(wanted.difference(&listed));
    let needless = Vec::from_iter(listed.difference(&wanted));
    assert_eq!((missing, needless), (vec![], vec![]));
}

#[test]
fn the_oldest_driver_has_our_own_calls() {
    let pattern = Regex::new(r"(?:call|get)!\(\s*(cu\w+)").unwrap();
    let mut newer = BTreeSet::new();
    for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/driver")).unwrap() {
        let source = fs::read_to_string(file.unwrap().path()).unwrap();
        for (_, [symbol]) in pattern.captures_iter(&source).map(|it| it.extract()) {
            let entry = ENTRY_POINTS.iter().find(|it| it.symbol_str() == symbol);
            if entry.unwrap().version > OLDEST_DRIVER {
                newer.insert(symbol.to_owned());
            }
        }
    }
    assert_eq!(Vec::from_iter(newer), OPTIONAL_CALLS);
}
