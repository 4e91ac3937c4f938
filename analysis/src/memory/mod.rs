//! Where managed pages lived, and why they moved.

use std::ops::RangeInclusive;

use uvmprof_trace::{Agent, Fault, Migration, Nanos, Page};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Measured,
    Modelled,
}

/// One account of a whole run. Migrations and faults are in the order of their starts.
#[derive(Clone, Debug, PartialEq)]
pub struct History {
    pub source: Source,
    pub migrations: Vec<Migration>,
    pub faults: Vec<Fault>,
    pub residency: Vec<Residence>,
}

/// A span in which an agent held a copy of some 4 KiB pages.
#[derive(Clone, Debug, PartialEq)]
pub struct Residence {
    pub start: Nanos,
    pub end: Nanos,
    pub pages: RangeInclusive<Page>,
    pub agent: Agent,
}
