//! The options that change what the model replays.

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use uvmprof_analysis::memory::policy::{EVICTIONS, PLACEMENTS, PREFETCHERS};
use uvmprof_analysis::memory::{Interconnect, Machine, Parameter, Policy, Scenario};
use uvmprof_trace::PageSize;

use crate::query::one_of;

const MAX_SCENARIOS: usize = 10_000;

#[derive(clap::Args)]
#[command(next_help_heading = "What if")]
pub struct WhatIf {
    /// Model the run under this policy
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = named(Policy::NAMED.map(|it| it.name)))]
    pub policy: Vec<&'static str>,
    /// Replace the policy's rule for where a page goes
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = named(PLACEMENTS.map(|it| it.0)))]
    placement: Vec<&'static str>,
    /// Replace its rule for what a fault brings along
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = named(PREFETCHERS.map(|it| it.0)))]
    prefetch: Vec<&'static str>,
    /// Replace its rule for what a full GPU gives up
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = named(EVICTIONS.map(|it| it.0)))]
    eviction: Vec<&'static str>,
    /// Give each GPU this much memory, such as 16GiB
    #[arg(long, value_name = "SIZE", value_delimiter = ',', value_parser = parse_size)]
    gpu_memory: Vec<u64>,
    /// Connect all GPUs in this way
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = one_of(&Interconnect::ALL, Interconnect::name))]
    topology: Vec<Interconnect>,
    /// Take the times of faults and copies from this machine
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = one_of(&Machine::ALL, |it| it.name))]
    machine: Vec<Machine>,
    /// Change a parameter of the driver or a figure of the machine, such as prefetch_threshold=75
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_parameter)]
    set: Vec<Values>,
}

/// Of one parameter.
#[derive(Clone)]
struct Values(Vec<Parameter>);

impl WhatIf {
    /// Whether it replaces a part of a policy.
    pub fn changes_a_part(&self) -> bool {
        [&self.placement, &self.prefetch, &self.eviction]
            .iter()
            .any(|it| !it.is_empty())
    }

    /// One for each combination of the values.
    pub fn scenarios(&self) -> Result<Vec<Scenario>> {
        let mut all = vec![Scenario::default()];
        vary(&mut all, &self.policy, |it, value| it.policy = Some(value))?;
        vary(&mut all, &self.placement, |it, value| {
            it.placement = Some(value)
        })?;
        vary(&mut all, &self.prefetch, |it, value| {
            it.prefetch = Some(value)
        })?;
        vary(&mut all, &self.eviction, |it, value| {
            it.eviction = Some(value)
        })?;
        vary(&mut all, &self.topology, |it, value| {
            it.topology = Some(value)
        })?;
        vary(&mut all, &self.machine, |it, value| {
            it.machine = Some(value)
        })?;
        vary(&mut all, &self.gpu_memory, |it, value| {
            it.gpu_memory = Some(value)
        })?;
        for Values(values) in &self.set {
            let name = values[0].name;
            ensure!(
                all[0].parameters.iter().all(|it| it.name != name),
                "{name} is set twice; to sweep it, give {name}=A,B"
            );
            vary(&mut all, values, |it, value| it.parameters.push(value))?;
        }
        Ok(all)
    }

    pub fn scenario(&self) -> Result<Scenario> {
        let [only] = self.scenarios()?.try_into().map_err(|_| {
            anyhow!("only `uvmprof simulate` takes a list of values; give one here")
        })?;
        Ok(only)
    }
}

fn vary<T: Clone>(
    all: &mut Vec<Scenario>,
    values: &[T],
    set: impl Fn(&mut Scenario, T),
) -> Result<()> {
    ensure!(
        all.len() * values.len() <= MAX_SCENARIOS,
        "these lists have over {MAX_SCENARIOS} combinations; shorten them"
    );
    let with = |scenario: &Scenario, value: &T| {
        let mut scenario = scenario.clone();
        set(&mut scenario, value.clone());
        scenario
    };
    if !values.is_empty() {
        *all = all
            .iter()
            .flat_map(|it| values.iter().map(|value| with(it, value)))
            .collect();
    }
    Ok(())
}

fn named<const N: usize>(names: [&'static str; N]) -> impl TypedValueParser<Value = &'static str> {
    PossibleValuesParser::new(names).try_map(move |given| {
        names
            .into_iter()
            .find(|it| *it == given)
            .ok_or("unknown value")
    })
}

fn parse_size(text: &str) -> Result<u64> {
    let size = text
        .trim()
        .parse::<ByteSize>()
        .ok()
        .context("give a size, such as 512MiB or 16GiB")?;
    ensure!(
        size.0 >= 2 * PageSize::MiB2.bytes(),
        "a GPU needs at least 4 MiB, half of it for page tables"
    );
    Ok(size.0)
}

fn parse_parameter(text: &str) -> Result<Values> {
    let (name, values) = text
        .split_once('=')
        .context("give NAME=VALUE, such as prefetch_threshold=75")?;
    Ok(Values(
        values
            .split(',')
            .map(|it| Parameter::new(name.trim(), it.trim()))
            .collect::<Result<_, _>>()?,
    ))
}
