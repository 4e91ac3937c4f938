//! Changes nvcc's arguments, wherever they come from.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::arguments::{Argument, Arguments, OPTIONS_FILE, parse, read, split};
use crate::toolchain::{Error, Installation};

pub struct Edit<'a> {
    /// The words that take an argument's place, or `None` to leave it.
    pub replace: &'a dyn Fn(&Argument<'_>) -> Option<Vec<OsString>>,
    pub ours: &'a Installation<'a>,
}

impl Edit<'_> {
    /// All else stays exactly as it is. An options file that must change is replaced by a copy.
    pub fn apply(&self, arguments: &Arguments) -> Result<Arguments, Error> {
        let mut edited = arguments.clone();
        edited.words = self.words(&arguments.words, 0)?;
        for (_, text) in &mut edited.variables {
            if let Some(changed) = self.text(&split(text), 1)? {
                *text = changed;
            }
        }
        Ok(edited)
    }

    pub fn text(&self, words: &[OsString], depth: usize) -> Result<Option<OsString>, Error> {
        let edited = self.words(words, depth)?;
        Ok((edited != words).then(|| edited.join(OsStr::new(" "))))
    }

    /// `depth` is 0 on the command line, where words have no quotes.
    fn words(&self, words: &[OsString], depth: usize) -> Result<Vec<OsString>, Error> {
        let mut edited = Vec::new();
        for argument in parse(words) {
            if let Some(replacement) = (self.replace)(&argument) {
                edited.extend(replacement);
            } else if argument.is(&OPTIONS_FILE)
                && let Some(files) = self.files(&argument, depth)?
            {
                let quote = OsStr::new(if depth == 0 { "" } else { "\"" });
                edited.extend([
                    argument.name.into(),
                    [quote, &files, quote].join(OsStr::new("")),
                ]);
            } else {
                edited.extend_from_slice(argument.words);
            }
        }
        Ok(edited)
    }

    fn files(&self, list: &Argument<'_>, depth: usize) -> Result<Option<OsString>, Error> {
        let mut files = Vec::new();
        for file in list.values() {
            let words = read(file).unwrap_or_default();
            files.push(match self.text(&words, depth + 1)? {
                Some(text) => self
                    .ours
                    .cached_file("options", text.as_bytes())?
                    .into_os_string(),
                None => file.into(),
            });
        }
        Ok(Some(files.join(OsStr::new(","))).filter(|files| *files != list.value))
    }
}
