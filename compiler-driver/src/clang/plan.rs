//! What `clang -###` says that clang would do.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use crate::toolchain::Error;

pub struct Plan {
    /// The other lines: the version and the like, and the driver's own diagnostics.
    remarks: Vec<String>,
    pub jobs: Vec<Job>,
}

/// One command, as words.
#[derive(Clone)]
pub struct Job(pub Vec<OsString>);

impl Plan {
    pub fn parse(mut text: &[u8]) -> Self {
        let (mut remarks, mut jobs) = (Vec::new(), Vec::new());
        while !text.is_empty() {
            let mut words = Vec::new();
            while let Some(word) = take_word(&mut text) {
                words.push(word);
            }
            let mut parts = text.splitn(2, |&byte| byte == b'\n');
            let line = String::from_utf8_lossy(parts.next().unwrap_or_default());
            text = parts.next().unwrap_or_default();
            if !words.is_empty() {
                jobs.push(Job(words));
            } else if line != " (in-process)" {
                remarks.push(line.into());
            }
        }
        Self { remarks, jobs }
    }

    pub fn major_version(&self) -> Option<u32> {
        let mut versions =
            (self.remarks.iter()).filter_map(|line| line.split_once("clang version "));
        versions.next()?.1.split('.').next()?.parse().ok()
    }

    /// Before version 17, `-###` succeeds even so.
    pub fn has_errors(&self) -> bool {
        self.remarks.iter().any(|line| line.contains("error: "))
    }

    /// What the driver itself prints in a real run.
    pub fn messages(&self, verbose: bool) -> impl Iterator<Item = &String> {
        let is_diagnostic = |line: &str| {
            ["warning: ", "note: ", "remark: "]
                .iter()
                .any(|it| line.contains(it))
        };
        (self.remarks.iter()).filter(move |line| verbose || is_diagnostic(line))
    }

    pub fn readers_of(&self, job: &Job) -> impl Iterator<Item = &Job> {
        let output = job.value_of("-o").filter(|output| *output != "-");
        let later = self
            .jobs
            .iter()
            .skip_while(move |it| !std::ptr::eq(*it, job));
        // The packager takes `--image=file=PATH,triple=...`.
        later.skip(1).filter(move |later| {
            let mut parts = (later.0.iter()).flat_map(|word| {
                let parts = word.as_bytes().split(|byte| b"=,".contains(byte));
                parts.chain([word.as_bytes()])
            });
            output.is_some_and(|output| parts.any(|part| part == output.as_bytes()))
        })
    }

    pub fn link(&self) -> Option<&Job> {
        self.jobs.iter().find(|job| job.is_link())
    }
}

/// Takes ` "word"`, in which a backslash escapes the next byte.
fn take_word(text: &mut &[u8]) -> Option<OsString> {
    let mut bytes = text.strip_prefix(b" \"")?.iter();
    let mut word = Vec::new();
    loop {
        match *bytes.next()? {
            b'"' => break,
            b'\\' => word.push(*bytes.next()?),
            byte => word.push(byte),
        }
    }
    *text = bytes.as_slice();
    Some(OsString::from_vec(word))
}

impl Job {
    pub fn runs(&self, program: &str) -> bool {
        Path::new(&self.0[0]).ends_with(program)
    }

    pub fn has(&self, word: &str) -> bool {
        self.0.iter().any(|each| each == word)
    }

    /// The rest of each word that starts with `prefix`.
    pub fn joined_values<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a OsStr> {
        let values =
            (self.0.iter()).filter_map(|word| word.as_bytes().strip_prefix(prefix.as_bytes()));
        values.map(OsStr::from_bytes)
    }

    pub fn has_prefix(&self, prefix: &str) -> bool {
        self.joined_values(prefix).next().is_some()
    }

    pub fn value_of(&self, option: &str) -> Option<&OsStr> {
        let pair = self.0.windows(2).rfind(|pair| pair[0] == option)?;
        Some(&pair[1])
    }

    pub fn is_compilation(&self) -> bool {
        self.0.get(1).is_some_and(|word| word == "-cc1")
    }

    pub fn is_for_gpu(&self) -> bool {
        let triple = self.value_of("-triple").unwrap_or_default();
        self.is_compilation() && triple.as_bytes().starts_with(b"nvptx64")
    }

    pub fn is_for_cpu(&self) -> bool {
        self.is_compilation() && !self.is_for_gpu()
    }

    pub fn host_object(&self) -> Option<&Path> {
        let assembles = self.has("-cc1as") || self.has("--64");
        let makes_one = assembles || (self.is_for_cpu() && self.has("-emit-obj"));
        self.value_of("-o").filter(|_| makes_one).map(Path::new)
    }

    pub fn is_link(&self) -> bool {
        !self.is_compilation() && self.has("--eh-frame-hdr")
    }

    /// Takes out each of these options, with the word after it.
    pub fn without(mut self, options: &[&str]) -> Self {
        let mut is_value = false;
        self.0.retain(|word| {
            let was_value = is_value;
            is_value = !was_value && options.iter().any(|option| word == option);
            !was_value && !is_value
        });
        self
    }

    pub fn with(mut self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.0.extend(words.into_iter().map(Into::into));
        self
    }

    pub fn run(&self) -> Result<ExitStatus, Error> {
        let status = Command::new(&self.0[0]).args(&self.0[1..]).status();
        status.map_err(Error::spawn(&self.0[0]))
    }

    /// Keeps its stderr.
    pub fn run_quietly(&self) -> Result<(ExitStatus, Vec<u8>), Error> {
        let output = Command::new(&self.0[0])
            .args(&self.0[1..])
            .stdin(Stdio::inherit())
            .stdout(Stdio::inherit())
            .output()
            .map_err(Error::spawn(&self.0[0]))?;
        Ok((output.status, output.stderr))
    }

    /// As `-v` shows it.
    pub fn echo(&self) -> String {
        let quoted = |(index, word): (usize, &OsString)| {
            let word = word.to_string_lossy();
            if index > 0 && !word.contains([' ', '"', '\\', '$']) {
                return format!(" {word}");
            }
            let escaped = ["\\", "\"", "$"]
                .iter()
                .fold(word.into_owned(), |word, special| {
                    word.replace(special, &format!("\\{special}"))
                });
            format!(" \"{escaped}\"")
        };
        self.0.iter().enumerate().map(quoted).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAN: &[u8] = br#"Debian clang version 19.1.7 (3)
InstalledDir: /usr/bin
clang++: warning: argument unused during compilation: '-pie'
 (in-process)
 "/my bin/clang" "-cc1" "-triple" "nvptx64-nvidia-cuda" "-DA=\"\$1\\
2\"" "-o" "/t/a.s"
 "packager" "--image=file=/t/a.s,arch=sm_80"
 "/usr/bin/ld" "--eh-frame-hdr" "-o" "a" "/t/a.s.o"
"#;

    #[test]
    fn a_plan_gives_jobs_word_for_word_and_the_drivers_messages() {
        let plan = Plan::parse(PLAN);
        assert_eq!((plan.major_version(), plan.jobs.len()), (Some(19), 3));
        assert_eq!(plan.messages(false).count(), 1);
        assert_eq!(plan.messages(true).count(), 3);
        let compilation = &plan.jobs[0];
        assert!(compilation.is_for_gpu() && compilation.has("-DA=\"$1\\\n2\""));
        let readers: Vec<_> = plan.readers_of(compilation).map(|job| &job.0[0]).collect();
        assert_eq!(readers, ["packager"]);
        assert!(plan.link().unwrap().runs("ld"));
    }
}
