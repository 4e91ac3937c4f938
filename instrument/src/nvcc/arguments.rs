//! The little that we must know of the user's nvcc arguments.

use std::ffi::OsString;
use std::{env, fs};

const LINK_TIME_OPTIMISATION: [&str; 6] = [
    "-dlto",
    "--dlink-time-opt",
    "-lto",
    "--lto",
    "-gen-opt-lto",
    "--gen-opt-lto",
];

pub struct Arguments {
    words: Vec<OsString>,
    /// What nvcc also reads: options files, and its environment variables.
    indirect: Vec<String>,
}

impl Arguments {
    pub fn new(words: Vec<OsString>) -> Self {
        let variables = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"].map(|name| env::var(name).ok());
        let files = options_files(&words)
            .into_iter()
            .map(|path| fs::read_to_string(path).ok());
        let texts = files.chain(variables).flatten();
        let indirect = texts
            .filter_map(|text| shlex::split(&text))
            .flatten()
            .collect();
        Self { words, indirect }
    }

    pub fn words(&self) -> &[OsString] {
        &self.words
    }

    /// Whether one of these options is given, alone or as `option=value`.
    pub fn has(&self, options: &[&str]) -> bool {
        let direct = self.words.iter().filter_map(|word| word.to_str());
        let mut all = direct.chain(self.indirect.iter().map(String::as_str));
        all.any(|word| options.contains(&word.split('=').next().unwrap_or(word)))
    }

    /// Says whether there was any.
    pub fn remove_link_time_optimisation(&mut self) -> bool {
        let before = self.words.clone();
        self.words
            .retain(|word| !LINK_TIME_OPTIMISATION.iter().any(|flag| word == flag));
        let mut follows_target_option = false;
        for word in &mut self.words {
            let text = word.to_string_lossy().into_owned();
            let (option, value) = text.split_once('=').unwrap_or((&text, ""));
            let is_target_option = [
                "-gencode",
                "--generate-code",
                "-arch",
                "--gpu-architecture",
                "-code",
                "--gpu-code",
            ]
            .contains(&option);
            if is_target_option || follows_target_option {
                *word = text.replace("lto_", "sm_").into();
            }
            follows_target_option = is_target_option && value.is_empty();
        }
        self.words != before
    }
}

fn options_files(words: &[OsString]) -> Vec<&str> {
    let mut words = words.iter().filter_map(|word| word.to_str());
    let mut files = Vec::new();
    while let Some(word) = words.next() {
        let (option, value) = word
            .split_once('=')
            .map_or((word, None), |(option, value)| (option, Some(value)));
        if ["-optf", "--options-file"].contains(&option) {
            files.extend(
                value
                    .or_else(|| words.next())
                    .unwrap_or_default()
                    .split(','),
            );
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_time_optimisation_goes_and_files_named_like_it_stay() {
        let words = |text: &str| text.split(' ').map(OsString::from).collect::<Vec<_>>();
        let mut arguments = Arguments::new(words(
            "-dlto -gencode arch=compute_80,code=lto_80 -arch=lto_90 lto_1.cu",
        ));
        assert!(arguments.remove_link_time_optimisation());
        assert_eq!(
            arguments.words(),
            words("-gencode arch=compute_80,code=sm_80 -arch=sm_90 lto_1.cu")
        );
        assert!(!arguments.remove_link_time_optimisation());
    }
}
