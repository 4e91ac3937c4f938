//! What a replay does differently from the recorded run.

use uvmprof_trace::Trace;

use crate::policy::{EVICTIONS, PLACEMENTS, PREFETCHERS};
use crate::settings::{GRANULARITIES, GRANULARITY, NUMBERS, PREFIX};
use crate::{Machine, Policy, Settings};

/// By default, nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scenario {
    /// One of [`Policy::NAMED`].
    pub policy: Option<&'static str>,
    /// These three replace parts of it, by their names in [`crate::policy`]'s tables.
    pub placement: Option<&'static str>,
    pub prefetch: Option<&'static str>,
    pub eviction: Option<&'static str>,
    /// The bytes that each GPU has for the program.
    pub gpu_memory: Option<u64>,
    pub topology: Option<Interconnect>,
    pub machine: Option<Machine>,
    pub parameters: Vec<Parameter>,
}

/// How two GPUs are connected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interconnect {
    /// They map each other once peer access is enabled. Atomics are not native.
    Pcie,
    /// They never map each other, and pages pass through the host.
    NoPeers,
    /// They always map each other.
    Nvlink,
}

impl Interconnect {
    pub const ALL: [Self; 3] = [Self::Pcie, Self::NoPeers, Self::Nvlink];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Pcie => "pcie",
            Self::NoPeers => "no-peers",
            Self::Nvlink => "nvlink",
        }
    }
}

/// A valid value for a parameter of the driver, or for a figure of the machine.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub name: &'static str,
    pub value: String,
}

#[derive(Debug, thiserror::Error)]
pub enum BadParameter {
    #[error("no parameter is called {0:?}; there are: {all}", all = Vec::from_iter(Parameter::names()).join(", "))]
    Name(String),
    #[error("{0} must be {1}, not {2:?}")]
    Value(&'static str, String, String),
}

impl Parameter {
    pub fn names() -> impl Iterator<Item = &'static str> {
        NUMBERS
            .map(|it| it.0)
            .into_iter()
            .chain([GRANULARITY])
            .chain(Machine::FIGURES)
    }

    pub fn new(given: &str, value: &str) -> Result<Self, BadParameter> {
        let short = given.strip_prefix(PREFIX).unwrap_or(given);
        let name = Self::names()
            .find(|it| *it == short)
            .ok_or_else(|| BadParameter::Name(given.into()))?;
        let (is_valid, wanted) = match NUMBERS.into_iter().find(|it| it.0 == name) {
            Some((.., valid)) => (
                value.parse().is_ok_and(|it| valid.contains(&it)),
                format!("a whole number from {} to {}", valid.start(), valid.end()),
            ),
            None if name == GRANULARITY => {
                (GRANULARITIES.contains(&value), GRANULARITIES.join(" or "))
            }
            None => (
                value
                    .parse()
                    .is_ok_and(|it: f64| (0.001..=1e6).contains(&it)),
                "a number from 0.001 to 1000000".into(),
            ),
        };
        match is_valid {
            true => Ok(Self {
                name,
                value: value.into(),
            }),
            false => Err(BadParameter::Value(name, wanted, value.into())),
        }
    }
}

impl Scenario {
    pub fn is_as_recorded(&self) -> bool {
        *self == Self::default()
    }

    pub fn policy(&self) -> Policy<'static> {
        fn part<T: Copy>(table: &[(&str, T)], name: Option<&str>) -> Option<T> {
            table.iter().find(|it| Some(it.0) == name).map(|it| it.1)
        }
        let named = Policy::NAMED
            .into_iter()
            .find(|it| Some(it.name) == self.policy);
        let whole = named.unwrap_or(Policy::AS_RECORDED);
        Policy {
            placement: part(&PLACEMENTS, self.placement).unwrap_or(whole.placement),
            prefetch: part(&PREFETCHERS, self.prefetch).unwrap_or(whole.prefetch),
            eviction: part(&EVICTIONS, self.eviction).unwrap_or(whole.eviction),
            ..whole
        }
    }

    /// Whether [`Self::policy`] is not the recorded one.
    pub fn changes_policy(&self) -> bool {
        let whole = self.policy.filter(|it| *it != Policy::AS_RECORDED.name);
        whole
            .or(self.placement)
            .or(self.prefetch)
            .or(self.eviction)
            .is_some()
    }

    pub fn settings(&self, trace: &Trace) -> Settings {
        let mut all = trace.driver_settings.clone();
        all.extend(
            self.parameters
                .iter()
                .map(|it| (format!("{PREFIX}{}", it.name), it.value.clone())),
        );
        Settings::of(&all)
    }

    pub fn machine(&self, trace: &Trace) -> Machine {
        let mut machine = self.machine.unwrap_or_else(|| Machine::of(trace));
        for (name, figure) in Machine::FIGURES.into_iter().zip(machine.figures()) {
            let given = self.parameters.iter().rfind(|it| it.name == name);
            *figure = given
                .and_then(|it| it.value.parse().ok())
                .unwrap_or(*figure);
        }
        machine
    }
}
