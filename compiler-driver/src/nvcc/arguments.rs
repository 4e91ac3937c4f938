//! The user's nvcc arguments, which come from the command line, two variables and options files.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::Command;
use std::{env, fs};

use crate::toolchain::Error;

pub const APPENDED: &str = "NVCC_APPEND_FLAGS";
const VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", APPENDED];
pub const OPTIONS_FILE: [&str; 2] = ["-optf", "--options-file"];
/// Options files can name each other, in a circle too.
const MAX_FILE_DEPTH: usize = 16;
const MAX_FILES: usize = 1024;
const MAX_FILE_MIB: u64 = 16;

#[derive(Clone, PartialEq, Eq)]
pub struct Arguments {
    pub words: Vec<OsString>,
    pub variables: Vec<(&'static str, OsString)>,
}

impl Arguments {
    /// Fails unless all that they name can be walked quickly.
    pub fn new(words: Vec<OsString>) -> Result<Self, Error> {
        let variables = VARIABLES.map(|name| Some((name, env::var_os(name)?)));
        let variables = Vec::from_iter(variables.into_iter().flatten());
        let mut opened = Opened::default();
        opened.walk(&words, 0)?;
        (variables.iter()).try_for_each(|(_, text)| opened.walk(&split(text), 0))?;
        Ok(Self { words, variables })
    }

    pub fn add_to<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.args(&self.words).envs(self.variables.clone())
    }

    /// Whether one of these options is given to nvcc itself.
    pub fn has(&self, options: &[&str]) -> bool {
        let mut indirect = self.variables.iter().map(|(_, text)| split(text));
        has(&self.words, options) || indirect.any(|words| has(&words, options))
    }
}

fn has(words: &[OsString], options: &[&str]) -> bool {
    let file_has = |path: &OsStr| read(path).is_some_and(|words| has(&words, options));
    parse(words).iter().any(|argument| {
        options.contains(&&*argument.name)
            || (argument.is(&OPTIONS_FILE) && argument.values().any(file_has))
    })
}

/// The options files so far, each as often as it is named.
#[derive(Default)]
struct Opened {
    files: usize,
    bytes: u64,
}

impl Opened {
    fn walk(&mut self, words: &[OsString], depth: usize) -> Result<(), Error> {
        for list in parse(words).iter().filter(|it| it.is(&OPTIONS_FILE)) {
            for file in list.values() {
                self.files += 1;
                self.bytes += fs::metadata(file).map_or(0, |file| file.len());
                if depth == MAX_FILE_DEPTH
                    || self.files > MAX_FILES
                    || self.bytes > MAX_FILE_MIB << 20
                {
                    return Err(Error::OptionsFiles(format!(
                        "at {}, they pass {MAX_FILE_DEPTH} levels, {MAX_FILES} files or {MAX_FILE_MIB} MiB",
                        file.display()
                    )));
                }
                self.walk(&read(file).unwrap_or_default(), depth + 1)?;
            }
        }
        Ok(())
    }
}

/// One word, or an option and the next word if we know that to be its value.
pub struct Argument<'a> {
    pub words: &'a [OsString],
    pub name: String,
    pub value: OsString,
}

impl Argument<'_> {
    pub fn is(&self, names: &[&str]) -> bool {
        names.contains(&&*self.name)
    }

    pub fn is_file(&self, path: &OsStr) -> bool {
        matches!(self.words, [word] if unquoted(word) == path)
    }

    /// Of a list with commas.
    pub fn values(&self) -> impl Iterator<Item = &OsStr> {
        let values = self.value.as_bytes().split(|byte| *byte == b',');
        values.map(OsStr::from_bytes)
    }

    pub fn names_targets(&self) -> bool {
        self.is(&["-gencode", "-arch", "-code"])
            || self.is(&["--generate-code", "--gpu-architecture", "--gpu-code"])
    }

    /// The `-v` of `-Xptxas -v` is not nvcc's.
    fn is_for_another_tool(&self) -> bool {
        self.name.starts_with("-X")
            || (self.name.starts_with("--") && self.name.ends_with("-options"))
    }
}

fn unquoted(word: &OsStr) -> OsString {
    let bytes = word.as_bytes().iter().filter(|byte| **byte != b'"');
    OsString::from_vec(bytes.copied().collect())
}

pub fn parse(mut words: &[OsString]) -> Vec<Argument<'_>> {
    let mut arguments = Vec::new();
    while let [first, rest @ ..] = words {
        let text = unquoted(first);
        let mut parts = text.as_bytes().splitn(2, |byte| *byte == b'=');
        let (name, value) = (parts.next().unwrap_or_default(), parts.next());
        let mut argument = Argument {
            words: &words[..1],
            name: String::from_utf8_lossy(name).into(),
            value: OsStr::from_bytes(value.unwrap_or_default()).into(),
        };
        let takes_value = argument.names_targets()
            || argument.is_for_another_tool()
            || argument.is(&OPTIONS_FILE)
            || argument.is(&super::host_shim::OPTIONS);
        if let Some(next) = rest.first().filter(|_| takes_value && value.is_none()) {
            (argument.words, argument.value) = (&words[..2], unquoted(next));
        }
        words = &words[argument.words.len()..];
        arguments.push(argument);
    }
    arguments
}

pub fn read(options_file: &OsStr) -> Option<Vec<OsString>> {
    // Reading a pipe would leave nothing for nvcc.
    fs::metadata(options_file).ok().filter(|it| it.is_file())?;
    Some(split(OsStr::from_bytes(&fs::read(options_file).ok()?)))
}

/// Keeps quotes and backslashes, so that the words joined by spaces mean what the text did.
pub fn split(text: &OsStr) -> Vec<OsString> {
    let (mut quoted, mut escaped) = (false, false);
    let words = text.as_bytes().split(|&byte| {
        let is_literal = std::mem::take(&mut escaped);
        escaped = byte == b'\\' && !is_literal;
        quoted ^= byte == b'"' && !is_literal;
        byte.is_ascii_whitespace() && !quoted && !is_literal
    });
    let words = words.filter(|word| !word.is_empty());
    words.map(|word| OsStr::from_bytes(word).into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_hold_a_word_together() {
        let text = " -I\"a b\"\n-DQ=\\\"q\\\"  c\\ d ";
        assert_eq!(
            split(text.as_ref()),
            ["-I\"a b\"", "-DQ=\\\"q\\\"", "c\\ d"]
        );
    }

    #[test]
    fn options_for_other_tools_are_not_nvccs() {
        let has_v = |text: &str| has(&split(text.as_ref()), &["-v"]);
        assert!(!has_v("-Xptxas -v --linker-options -v -Xcompiler=-v"));
        assert!(has_v("-Xptxas=-O1 -v"));
    }
}
