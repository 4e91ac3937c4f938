//! The part of a trace that the user asked about.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use uvmprof_trace::{Allocation, Collection, Epoch, KernelId, Launch, Memory, PageSize, Trace};

use crate::Activity;
use crate::names::SymbolName;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub page_size: PageSize,
    /// Applies to each GPU's own numbering.
    pub epochs: Option<RangeInclusive<Epoch>>,
    pub kernel: Option<String>,
    /// An id, a variable's name, or `file:line`.
    pub allocation: Option<String>,
    pub memory: Option<Memory>,
}

/// A filter that selects nothing would look like a program that shares nothing.
#[derive(Debug, thiserror::Error)]
pub enum NoMatch {
    #[error("no kernel is called {0:?}; the trace has: {1}")]
    Kernel(String, String),
    #[error(
        "no allocation matches {0:?}; give an id, name or file:line from the `allocations` table"
    )]
    Allocation(String),
    #[error("the trace has no {} memory", .0.name())]
    Memory(Memory),
    #[error("no epoch is selected; the trace's last epoch is {0}")]
    Epochs(Epoch),
}

pub struct View<'t> {
    pub trace: &'t Trace,
    pub filter: Filter,
    pub kernel_names: BTreeMap<KernelId, SymbolName>,
    pub allocations: Vec<&'t Allocation>,
    /// In the order in which their launches were submitted.
    pub collections: Vec<&'t Collection>,
    /// None if a kernel is selected.
    pub copies: Vec<Activity<'t>>,
    kernels: BTreeSet<KernelId>,
}

impl<'t> View<'t> {
    pub fn new(trace: &'t Trace, filter: Filter) -> Result<Self, NoMatch> {
        let kernel_names: BTreeMap<_, _> = trace
            .kernels
            .iter()
            .map(|(id, kernel)| (*id, SymbolName::new(&kernel.symbol)))
            .collect();
        let is_wanted = |name: &SymbolName| {
            filter
                .kernel
                .as_ref()
                .is_none_or(|wanted| name.matches(wanted))
        };
        let kernels: BTreeSet<_> = kernel_names
            .iter()
            .filter(|(_, name)| is_wanted(name))
            .map(|(id, _)| *id)
            .collect();
        if let Some(wanted) = filter.kernel.clone().filter(|_| kernels.is_empty()) {
            let known: BTreeSet<_> = kernel_names
                .values()
                .map(|name| format!("{:?}", name.short))
                .collect();
            return Err(NoMatch::Kernel(
                wanted,
                known.into_iter().take(20).collect::<Vec<_>>().join(", "),
            ));
        }

        let allocations = select_allocations(trace, &filter)?;
        let mut view = Self {
            trace,
            filter,
            kernel_names,
            allocations,
            collections: Vec::new(),
            copies: Vec::new(),
            kernels,
        };
        view.collections = trace
            .collections
            .iter()
            .filter(|collection| view.includes(collection))
            .collect();
        view.collections
            .sort_by_key(|collection| trace.launches[&collection.launch].submitted);
        view.copies = Activity::of_copies(trace)
            .filter(|copy| view.filter.kernel.is_none() && view.includes_epoch(copy.epoch))
            .collect();
        if view.filter.epochs.is_some() && view.collections.is_empty() && view.copies.is_empty() {
            let last = trace
                .collections
                .iter()
                .map(|collection| collection.epoch)
                .max();
            return Err(NoMatch::Epochs(last.unwrap_or_default()));
        }
        Ok(view)
    }

    pub fn includes_launch(&self, launch: &Launch) -> bool {
        self.filter.kernel.is_none() || launch.kernels.iter().any(|id| self.kernels.contains(id))
    }

    /// Launches that no epoch closes: the kernel faulted, or the program ended first.
    pub fn lost_launches(&self) -> impl Iterator<Item = &'t Launch> {
        let closed: BTreeSet<_> = self
            .trace
            .collections
            .iter()
            .map(|collection| collection.launch)
            .collect();
        self.trace
            .launches
            .values()
            .filter(move |launch| !closed.contains(&launch.id) && self.includes_launch(launch))
    }

    pub(crate) fn selects_allocations(&self) -> bool {
        self.filter.allocation.is_some() || self.filter.memory.is_some()
    }

    fn includes_epoch(&self, epoch: Epoch) -> bool {
        (self.filter.epochs.as_ref()).is_none_or(|epochs| epochs.contains(&epoch))
    }

    fn includes(&self, collection: &Collection) -> bool {
        self.includes_epoch(collection.epoch)
            && collection
                .launches()
                .any(|id| self.includes_launch(&self.trace.launches[&id]))
    }
}

fn select_allocations<'t>(
    trace: &'t Trace,
    filter: &Filter,
) -> Result<Vec<&'t Allocation>, NoMatch> {
    let mut allocations: Vec<_> = trace.allocations.values().collect();
    if let Some(memory) = filter.memory {
        allocations.retain(|allocation| allocation.memory == memory);
        if allocations.is_empty() {
            return Err(NoMatch::Memory(memory));
        }
    }
    if let Some(wanted) = &filter.allocation {
        let path_suffix = format!("/{wanted}");
        allocations.retain(|allocation| {
            let site = &trace.sites[&allocation.site];
            let mut places = site.frames.iter().map(ToString::to_string);
            allocation.id.to_string() == *wanted
                || (site.variable.as_deref())
                    .is_some_and(|name| SymbolName::new(name).matches(wanted))
                || places.any(|place| place == *wanted || place.ends_with(&path_suffix))
        });
        if allocations.is_empty() {
            return Err(NoMatch::Allocation(wanted.clone()));
        }
    }
    Ok(allocations)
}
