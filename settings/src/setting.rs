//! What a row of the table holds, and how its variable is read.

use std::ffi::OsString;
use std::{env, fmt};

/// One environment variable. It is displayed as its name.
#[derive(Debug, PartialEq)]
pub struct Setting {
    pub variable: &'static str,
    /// The long flag of `uvmprof run`, and then its other spellings. Empty if it has none.
    pub flags: &'static [&'static str],
    pub short_flag: Option<char>,
    /// What stands for the value in the help and the manual.
    pub value_name: &'static str,
    pub kind: Kind,
    /// One line, with no full stop.
    pub summary: &'static str,
    /// Further sentences, for `--help` and the manual.
    pub details: &'static str,
    /// Whether `run` itself reads the variable if the flag is absent.
    pub is_read_by_run: bool,
    /// The setting whose flag this one's flag needs.
    pub requires: Option<&'static Setting>,
    /// The setting whose flag excludes this one's flag.
    pub conflicts_with: Option<&'static Setting>,
    pub reader: Reader,
}

/// The form of a value.
#[derive(Debug, PartialEq)]
pub enum Kind {
    /// `1` is on.
    Switch,
    /// A whole number between these bounds, which are included.
    Number(u32, u32),
    /// `3`, `3-7` or `3-`.
    Range,
    /// Items with this text between them. The flag is repeated instead.
    List(&'static str),
    Path,
    Text,
}

/// The part of uvmprof that reads a variable.
#[derive(Debug, PartialEq)]
pub enum Reader {
    /// The library in the profiled process.
    Runtime,
    VirtualGpus,
    /// `uvmprof` and `uvmprof-cc`.
    Commands,
}

/// A variable whose value has the wrong form.
#[derive(Debug, PartialEq)]
pub struct Invalid {
    variable: &'static str,
    value: OsString,
    expected: String,
}

impl Setting {
    /// `None` if it is unset or empty.
    pub fn value(&self) -> Option<OsString> {
        env::var_os(self.variable).filter(|value| !value.is_empty())
    }

    /// Of a [`Kind::Switch`].
    pub fn is_on(&self) -> Result<bool, Invalid> {
        let parse = |text: &str| matches!(text, "0" | "1").then(|| text == "1");
        Ok(self.parse_with(parse)? == Some(true))
    }

    /// Of a [`Kind::Number`].
    pub fn number(&self) -> Result<Option<u32>, Invalid> {
        let fits = |number: &u32| matches!(self.kind, Kind::Number(min, max) if (min..=max).contains(number));
        self.parse_with(|text| text.parse().ok().filter(fits))
    }

    /// Of a [`Kind::List`].
    pub fn items(&self) -> Vec<String> {
        let (Kind::List(separator), Ok(text)) = (&self.kind, env::var(self.variable)) else {
            return Vec::new();
        };
        text.split_terminator(separator).map(String::from).collect()
    }

    /// `parse` gives `None` for a value of the wrong form.
    pub fn parse_with<T>(&self, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Invalid> {
        let read = |value: OsString| {
            value.to_str().and_then(parse).ok_or_else(|| Invalid {
                variable: self.variable,
                value,
                expected: self.kind.to_string(),
            })
        };
        self.value().map(read).transpose()
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.variable)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Switch => write!(f, "0 or 1"),
            Self::Number(0, u32::MAX) => write!(f, "a whole number"),
            Self::Number(min, u32::MAX) => write!(f, "a number from {min} up"),
            Self::Number(min, max) => write!(f, "a number from {min} to {max}"),
            Self::Range => write!(f, "like 3, 3-7 or 3-"),
            Self::List(separator) => write!(f, "a list with `{separator}` between items"),
            Self::Path => write!(f, "a path"),
            Self::Text => write!(f, "text"),
        }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} is {:?}, not {}",
            self.variable, self.value, self.expected
        )
    }
}

impl std::error::Error for Invalid {}
