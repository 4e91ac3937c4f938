//! Takes `-dlto` out of the arguments. With it, the device linker makes the code, and no PTX.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::arguments::{Arguments, DEEPEST_FILE, OPTIONS_FILE, parse, read, split};
use crate::toolchain::{Error, Installation};

const FLAGS: [&str; 6] = [
    "-dlto",
    "--dlink-time-opt",
    "-lto",
    "--lto",
    "-gen-opt-lto",
    "--gen-opt-lto",
];

/// Whatever has none stays exactly as it is. An options file that has some is replaced by a copy.
pub fn remove(arguments: &Arguments, ours: &Installation<'_>) -> Result<Arguments, Error> {
    let mut without = arguments.clone();
    without.words = remove_from(&arguments.words, 0, ours)?;
    for (_, text) in &mut without.variables {
        if let Some(changed) = remove_from_text(&split(text), 1, ours)? {
            *text = changed;
        }
    }
    Ok(without)
}

fn remove_from_text(
    words: &[OsString],
    depth: usize,
    ours: &Installation<'_>,
) -> Result<Option<OsString>, Error> {
    let kept = remove_from(words, depth, ours)?;
    Ok((kept != words).then(|| kept.join(OsStr::new(" "))))
}

/// `depth` is 0 on the command line, where words have no quotes.
fn remove_from(
    words: &[OsString],
    depth: usize,
    ours: &Installation<'_>,
) -> Result<Vec<OsString>, Error> {
    let mut kept = Vec::new();
    for argument in parse(words).iter().filter(|argument| !argument.is(&FLAGS)) {
        if argument.names_targets() {
            let real = |word: &OsString| word.to_string_lossy().replace("lto_", "sm_").into();
            kept.extend(argument.words.iter().map(real));
        } else if argument.is(&OPTIONS_FILE)
            && depth < DEEPEST_FILE
            && let Some(files) = replace_files(&argument.value, depth, ours)?
        {
            let quote = if depth == 0 { "" } else { "\"" };
            kept.extend([&argument.name, &format!("{quote}{files}{quote}")].map(OsString::from));
        } else {
            kept.extend_from_slice(argument.words);
        }
    }
    Ok(kept)
}

fn replace_files(
    list: &str,
    depth: usize,
    ours: &Installation<'_>,
) -> Result<Option<String>, Error> {
    let mut files = Vec::new();
    for file in list.split(',') {
        let words = read(file).unwrap_or_default();
        files.push(match remove_from_text(&words, depth + 1, ours)? {
            Some(text) => ours.options_file(text.as_bytes())?.display().to_string(),
            None => file.into(),
        });
    }
    Ok(Some(files.join(",")).filter(|files| files != list))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn link_time_optimisation_goes_and_files_named_like_it_stay() {
        let unused = Path::new("");
        let ours = Installation {
            wrapper: unused,
            runtime_library: unused,
            cache: unused,
        };
        let without = |text: &str| remove_from_text(&split(text.as_ref()), 1, &ours).unwrap();
        let expected = "-gencode arch=compute_80,code=sm_80 -arch=sm_90 lto_1.cu";
        assert_eq!(
            without("-dlto -gencode arch=compute_80,code=lto_80 -arch=lto_90 lto_1.cu"),
            Some(expected.into())
        );
        assert_eq!(without(expected), None);
    }
}
