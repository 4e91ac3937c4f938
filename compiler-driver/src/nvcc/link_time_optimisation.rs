//! Takes `-dlto` out of the arguments. With it, the device linker makes the code, and no PTX.

use std::ffi::OsString;

use super::arguments::Argument;

const FLAGS: [&str; 6] = [
    "-dlto",
    "--dlink-time-opt",
    "-lto",
    "--lto",
    "-gen-opt-lto",
    "--gen-opt-lto",
];

pub fn remove(argument: &Argument<'_>) -> Option<Vec<OsString>> {
    let real = |word: &OsString| word.to_string_lossy().replace("lto_", "sm_").into();
    if argument.is(&FLAGS) {
        return Some(Vec::new());
    }
    (argument.names_targets()).then(|| argument.words.iter().map(real).collect())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::super::arguments::split;
    use super::super::edit::Edit;
    use super::*;
    use crate::Installation;

    #[test]
    fn link_time_optimisation_goes_and_files_named_like_it_stay() {
        let unused = Path::new("");
        let ours = &Installation {
            wrapper: unused,
            runtime_library: unused,
            host_hooks: &[],
            cache: unused,
        };
        let edit = Edit {
            replace: &remove,
            ours,
        };
        let without = |text: &str| edit.text(&split(text.as_ref()), 1).unwrap();
        let expected = "-gencode arch=compute_80,code=sm_80 -arch=sm_90 lto_1.cu";
        assert_eq!(
            without("-dlto -gencode arch=compute_80,code=lto_80 -arch=lto_90 lto_1.cu"),
            Some(expected.into())
        );
        assert_eq!(without(expected), None);
    }
}
