//! The flags of `run` that set variables for the program, made from the table of settings.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use clap::builder::{NonEmptyStringValueParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, value_parser};
use uvmprof_settings::{ALL, Kind, Setting};
use uvmprof_trace::parse_span;

/// Each setting that was given, with the value for its variable.
pub struct Flags(Vec<(&'static Setting, OsString)>);

impl Flags {
    pub fn get(&self, setting: &Setting) -> Option<&OsStr> {
        let found = self.0.iter().find(|(given, _)| *given == setting);
        found.map(|(_, value)| value.as_os_str())
    }

    pub fn pass_to(&self, command: &mut Command) {
        command.envs((self.0.iter()).map(|(setting, value)| (setting.variable, value)));
    }
}

fn with_flags() -> impl Iterator<Item = &'static Setting> {
    ALL.iter().filter(|setting| !setting.flags.is_empty())
}

fn argument(setting: &'static Setting) -> Arg {
    let mut argument = Arg::new(setting.variable)
        .long(setting.flags[0])
        .aliases(&setting.flags[1..])
        .short(setting.short_flag)
        .help(setting.summary)
        .conflicts_with_all(setting.conflicts_with.map(|other| other.variable));
    if !setting.details.is_empty() {
        argument = argument.long_help(format!("{}\n\n{}", setting.summary, setting.details));
    }
    if setting.is_read_by_run {
        argument = argument.env(setting.variable);
    }
    if let Some(other) = setting.requires {
        argument = argument.requires(other.variable);
    }
    let text = NonEmptyStringValueParser::new();
    let argument = match setting.kind {
        Kind::Switch => return argument.action(ArgAction::SetTrue),
        Kind::Number(min, u32::MAX) => {
            argument.value_parser(value_parser!(u32).range(i64::from(min)..))
        }
        Kind::Number(min, max) => {
            argument.value_parser(value_parser!(u32).range(i64::from(min)..=max.into()))
        }
        Kind::Range => argument.value_parser(text.try_map(check_range)),
        Kind::List(_) => argument.value_parser(text).action(ArgAction::Append),
        Kind::Path => argument.value_parser(value_parser!(PathBuf)),
        Kind::Text => argument.value_parser(text),
    };
    argument.value_name(setting.value_name)
}

fn check_range(text: String) -> Result<String, &'static str> {
    match parse_span(&text) {
        Some(span) if !span.is_empty() => Ok(text),
        _ => Err("give a launch (3) or a rising range (3-7, or 3-)"),
    }
}

fn value(setting: &Setting, matches: &ArgMatches) -> Option<OsString> {
    let id = setting.variable;
    match setting.kind {
        Kind::Switch => matches.get_flag(id).then(|| "1".into()),
        Kind::Number(..) => Some(matches.get_one::<u32>(id)?.to_string().into()),
        Kind::List(between) => Some(Vec::from_iter(matches.get_raw(id)?).join(between.as_ref())),
        _ => matches.get_raw(id)?.next().map(OsString::from),
    }
}

impl clap::Args for Flags {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(with_flags().map(argument))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |setting| Some((setting, value(setting, matches)?));
        Ok(Self(with_flags().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
