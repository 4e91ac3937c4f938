//! The options that we add to the user's, and how they reach nvcc.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::Command;

use super::arguments::{APPENDED, Arguments, OPTIONS_FILE};
use crate::command_line::{Kind, kind_of};
use crate::toolchain::{Error, Installation, LinkAdditions};

/// Each is an option, and its value if that is a path.
#[derive(Default)]
pub struct Additions(Vec<(String, Option<OsString>)>);

impl Additions {
    pub fn add(&mut self, option: impl Into<String>) {
        self.0.push((option.into(), None));
    }

    pub fn add_path(&mut self, option: &str, path: impl Into<OsString>) {
        self.0.push((option.into(), Some(path.into())));
    }

    pub fn add_for_link(&mut self, link: LinkAdditions) {
        for word in link.for_linker {
            // nvcc escapes only `$` and `'` before it hands the word to a shell.
            let word = escaped(&word, b" !#&()*;<>?[]^`{|}~");
            self.add_path("-Xlinker", OsString::from_vec(word));
        }
        for folder in link.folders {
            self.add_path("-L", folder);
        }
    }

    /// A script or a launcher may not pass on options that it does not know, so there they go into
    /// a variable that nvcc reads. Only an options file can quote a path.
    pub fn command(
        &self,
        program: &Path,
        arguments: &Arguments,
        ours: &Installation<'_>,
    ) -> Result<Command, Error> {
        let (mut command, mut arguments) = (Command::new(program), arguments.clone());
        let is_nvcc = kind_of(program.as_os_str()) == Some(Kind::Nvcc);
        let mut file = Vec::new();
        for (option, path) in &self.0 {
            match path {
                _ if is_nvcc => _ = command.arg(option).args(path),
                Some(path) => file.extend([option.as_bytes(), b" ", &quoted(path), b"\n"].concat()),
                None => arguments.append(option.as_ref()),
            }
        }
        if !file.is_empty() {
            let file = ours.cached_file("options", &file)?;
            arguments.append(OPTIONS_FILE[0].as_ref());
            arguments.append(OsStr::from_bytes(&quoted(file.as_os_str())));
        }
        arguments.add_to(&mut command);
        Ok(command)
    }
}

fn quoted(path: &OsStr) -> Vec<u8> {
    let escaped = escaped(path, br#"\""#);
    [b"\"", &escaped[..], b"\""].concat()
}

fn escaped(word: &OsStr, special: &[u8]) -> Vec<u8> {
    let escape = |byte: &u8| {
        special
            .contains(byte)
            .then_some(b'\\')
            .into_iter()
            .chain([*byte])
    };
    word.as_bytes().iter().flat_map(escape).collect()
}

impl Arguments {
    /// After all others, so that it has the last word.
    pub fn append(&mut self, word: &OsStr) {
        match self
            .variables
            .iter_mut()
            .find(|(name, _)| *name == APPENDED)
        {
            Some((_, text)) => text.extend([" ".as_ref(), word]),
            None => self.variables.push((APPENDED, word.into())),
        }
    }
}
