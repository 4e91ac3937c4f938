//! The part of a trace that the user asked about.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use uvmprof_trace::job::address_in_process;
use uvmprof_trace::{
    Allocation, AllocationId, Call, Collection, Epoch, EventKind, Evidence, GpuId, KernelId,
    Launch, Memory, NameId, Nanos, PageSize, ProcessId, Range, Table, Timing, Trace, Transfer,
    Work,
};

use crate::activity::evidence_of;
use crate::attribution::Credits;
use crate::memory::{Audit, Completeness, Model, Scenario, Source};
use crate::names::SymbolName;
use crate::ranges::{Phase, Scope, Submission, find_phases};
use crate::{Activity, PackedPages};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub page_size: PageSize,
    /// Applies to each agent's own numbering.
    pub epochs: Option<RangeInclusive<Epoch>>,
    pub kernel: Option<String>,
    /// The name of a range or phase, perhaps with instances: `solve#3-7`.
    pub range: Option<String>,
    /// An id, a variable's name, or `file:line`.
    pub allocation: Option<String>,
    pub memory: Option<Memory>,
    /// Only the epochs whose pages follow from library calls' arguments, or only the others.
    pub inferred: Option<bool>,
    pub source: Option<Source>,
    /// What the model does differently. With any such thing, no measured event is selected.
    pub scenario: Scenario,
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
    #[error("no range or phase is called {0:?}; the trace has: {1}")]
    Range(String, String),
    #[error("no instance of {0:?} is selected; they are numbered from 0 to {1}")]
    Instance(String, usize),
    #[error("no launch is known from a library call's arguments")]
    Arguments,
    #[error("the trace has no {} memory", .0.name())]
    Memory(Memory),
    #[error("no epoch is selected; the trace's last epoch is {0}")]
    Epochs(Epoch),
    #[error("the trace has no epochs, because it has no accesses; select with --kernel")]
    NoEpochs,
    #[error("the trace has no measured migrations: {0}")]
    Measured(String),
    #[error("the trace has no modelled migrations: the model needs accesses to managed memory")]
    Modelled,
    #[error("several processes have an allocation at {0:#x}; choose one with --allocation: {1}")]
    AmbiguousPage(u64, String),
    #[error("nothing that is selected happened at {0:#x}; take an address from one of the tables")]
    Page(u64),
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
    /// By symbol. They include kernels that the recorder did not see launched.
    pub timed_names: BTreeMap<NameId, SymbolName>,
    kernels: BTreeSet<KernelId>,
    /// Places among the trace's timings.
    timed_kernels: Table<u64>,
    /// Of the selected range or phase.
    pub(crate) scope: Option<Arc<Scope>>,
    /// The copies and the CPU's epochs that begin outside it are left out.
    window: RangeInclusive<Nanos>,
    phases: OnceLock<Vec<Phase>>,
    pub(crate) credits: OnceLock<Credits>,
    packed_pages: Arc<OnceLock<PackedPages>>,
    audit: Arc<OnceLock<Audit>>,
    pub(crate) kept_model: Option<Arc<Model<'t>>>,
}

impl<'t> View<'t> {
    pub fn new(trace: &'t Trace, mut filter: Filter) -> Result<Self, NoMatch> {
        if !filter.scenario.is_as_recorded() {
            filter.source = Some(Source::Modelled);
        }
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
        let symbols = trace.timings.iter().filter_map(|timing| match timing.work {
            Work::Kernel { symbol, .. } => Some(symbol),
            _ => None,
        });
        let mut distinct = HashSet::<_, foldhash::fast::RandomState>::default();
        let timed_names: BTreeMap<_, _> = (symbols.filter(|symbol| distinct.insert(*symbol)))
            .map(|symbol| (symbol, SymbolName::new(trace.name(symbol))))
            .collect();
        let is_unknown = kernels.is_empty() && !timed_names.values().any(is_wanted);
        if let Some(wanted) = filter.kernel.clone().filter(|_| is_unknown) {
            let known: BTreeSet<_> = kernel_names
                .values()
                .chain(timed_names.values())
                .map(|name| format!("{:?}", name.short))
                .collect();
            return Err(NoMatch::Kernel(
                wanted,
                known.into_iter().take(20).collect::<Vec<_>>().join(", "),
            ));
        }

        if filter.inferred == Some(true) && trace.library_functions.is_empty() {
            return Err(NoMatch::Arguments);
        }
        let allocations = select_allocations(trace, &filter)?;
        let phases = OnceLock::new();
        let found = || phases.get_or_init(|| find_phases(trace)).as_slice();
        let scope = (filter.range.as_ref()).map(|wanted| Scope::select(trace, found, wanted));
        let mut view = Self {
            trace,
            filter,
            kernel_names,
            allocations,
            collections: Vec::new(),
            copies: Vec::new(),
            timed_kernels: Table::default(),
            timed_names,
            kernels,
            scope: scope.transpose()?.map(Arc::new),
            window: Nanos(0)..=Nanos(u64::MAX),
            phases,
            credits: OnceLock::new(),
            packed_pages: Arc::default(),
            audit: Arc::default(),
            kept_model: None,
        };
        view.collections = trace
            .collections
            .iter()
            .filter(|collection| view.includes(collection))
            .collect();
        view.collections
            .sort_by_key(|collection| trace.launches[&collection.launch].submitted);
        view.copies = view.selected_copies().map(|(copy, _)| copy).collect();
        let has_others = || !view.copies.is_empty() || view.host_epochs().any(|it| !it.is_drivers);
        if view.filter.epochs.is_some() && view.collections.is_empty() && !has_others() {
            let last = trace
                .collections
                .iter()
                .map(|collection| collection.epoch)
                .chain(trace.host_epochs.iter().map(|cpu| cpu.epoch))
                .max();
            return Err(last.map_or(NoMatch::NoEpochs, NoMatch::Epochs));
        }
        view.timed_kernels = view.select_timed_kernels();
        match view.filter.source {
            Some(_) if view.histories().next().or(view.fault_history()).is_some() => Ok(view),
            Some(Source::Measured) => {
                let why = view.completeness(EventKind::Migrations).why();
                Err(NoMatch::Measured(
                    why.unwrap_or("none were recorded").into(),
                ))
            }
            Some(Source::Modelled) => Err(NoMatch::Modelled),
            None => Ok(view),
        }
    }

    /// The accesses of some of its epochs, and of the copies and the CPU between them. It has no times.
    pub(crate) fn narrowed(&self, collections: Vec<&'t Collection>) -> Self {
        let submitted = |it: Option<&&Collection>| {
            it.map(|it| self.trace.launches[&it.launch].submitted)
                .unwrap_or_default()
        };
        let window = submitted(collections.first())..=submitted(collections.last());
        Self {
            trace: self.trace,
            filter: self.filter.clone(),
            kernel_names: self.kernel_names.clone(),
            allocations: self.allocations.clone(),
            collections,
            copies: self
                .copies
                .iter()
                .filter(|it| window.contains(&it.start))
                .copied()
                .collect(),
            timed_names: BTreeMap::new(),
            kernels: self.kernels.clone(),
            timed_kernels: Table::default(),
            scope: self.scope.clone(),
            window,
            phases: OnceLock::new(),
            credits: OnceLock::new(),
            packed_pages: self.packed_pages.clone(),
            audit: self.audit.clone(),
            kept_model: None,
        }
    }

    /// Makes the model once, for a caller that will ask much of it.
    pub fn keeping_model(self) -> Self {
        let kept_model = (self.filter.source != Some(Source::Measured))
            .then(|| self.model())
            .flatten();
        Self { kept_model, ..self }
    }

    /// Of the whole run, in the filter's scenario. `None` if there is nothing to replay.
    pub fn model(&self) -> Option<Arc<Model<'t>>> {
        let new = || Model::in_scenario(self.trace, self.filter.scenario.clone()).map(Arc::new);
        self.kept_model.clone().or_else(new)
    }

    /// Whether only a part of the run is selected: by epoch, kernel or range.
    pub fn selects_times(&self) -> bool {
        self.selects_launches() || self.scope.is_some()
    }

    /// Those made in the selected range. With a kernel or epochs, only those that queued them.
    pub fn calls(&self) -> impl Iterator<Item = Call> {
        let queuing = self.selects_launches().then(|| {
            let launches = self.collections.iter().flat_map(|it| it.launches());
            let launches = launches.map(|id| &self.trace.launches[&id]);
            let launches = launches.filter(|launch| self.includes_launch(launch));
            let calls = (launches.map(|launch| launch.call))
                .chain(self.timed_kernels().map(|timing| timing.call))
                .chain(self.transfers().map(|copy| copy.call));
            BTreeSet::from_iter(calls.flatten())
        });
        self.trace.calls.iter().filter(move |call| {
            let (time, thread) = (call.start, Some(call.thread));
            self.in_scope(|| Submission { time, thread })
                && queuing.as_ref().is_none_or(|ids| ids.contains(&call.id))
        })
    }

    /// The ranges and marks that begin in the selected range, its own instances among them.
    pub fn ranges(&self) -> impl Iterator<Item = Range> {
        self.trace.ranges.iter().filter(|range| {
            let (time, thread) = (range.start, Some(range.thread));
            self.in_scope(|| Submission { time, thread })
        })
    }

    /// Of the whole run, whatever the filter. They are found once.
    pub fn phases(&self) -> &[Phase] {
        self.phases.get_or_init(|| find_phases(self.trace))
    }

    /// Of the whole run, whatever the filter.
    pub fn packed_pages(&self) -> &PackedPages {
        (self.packed_pages).get_or_init(|| PackedPages::of(self.trace))
    }

    /// Whether the trace has all of a kind of event, whatever the filter.
    pub fn completeness(&self, kind: EventKind) -> Completeness<'_> {
        let audit = self.audit.get_or_init(|| Audit::of(self.trace));
        audit.completeness(self.trace, kind)
    }

    /// Whether anything tells which pages the CPU took back from the GPUs.
    pub fn knows_cpu(&self) -> bool {
        let kinds = [EventKind::Migrations, EventKind::CpuFaults];
        self.trace.has(EventKind::HostAccesses)
            || kinds.iter().any(|it| self.completeness(*it).is_whole())
    }

    /// The events behind [`Self::copies`].
    pub fn transfers(&self) -> impl Iterator<Item = &'t Transfer> {
        self.selected_copies().map(|(_, transfer)| transfer)
    }

    /// None if a kernel is selected.
    pub fn host_epochs(&self) -> impl Iterator<Item = Activity<'t>> {
        Activity::of_cpu(self.trace)
            .filter(|cpu| self.filter.kernel.is_none() && self.includes_epoch(cpu.epoch))
            .filter(|cpu| self.window.contains(&cpu.start))
            // The ends of a range cut the CPU's epochs.
            .filter(|cpu| (self.scope.as_ref()).is_none_or(|scope| scope.is_open_at(cpu.start)))
    }

    /// The kernels that the driver timed, in the order of their starts.
    pub fn timed_kernels(&self) -> impl ExactSizeIterator<Item = Timing> {
        (self.timed_kernels.iter()).map(|index| self.trace.timings.at(index as usize))
    }

    /// The copies and memsets that the driver timed. They have no kernel or epoch to select by.
    pub fn timed_copies(&self) -> impl Iterator<Item = Timing> {
        self.trace.timings.iter().filter(|timing| {
            !matches!(timing.work, Work::Kernel { .. })
                && !self.selects_launches()
                && self.in_scope(|| Submission::of_timing(self.trace, timing))
        })
    }

    fn selected_copies(&self) -> impl Iterator<Item = (Activity<'t>, &'t Transfer)> {
        let all = Activity::of_copies(self.trace).zip(&self.trace.transfers);
        all.filter(|(copy, transfer)| {
            self.filter.kernel.is_none()
                && self.includes_epoch(copy.epoch)
                && self.in_scope(|| Submission::of(self.trace, transfer.call, transfer.start))
        })
    }

    fn selects_launches(&self) -> bool {
        self.filter.kernel.is_some()
            || self.filter.epochs.is_some()
            || self.filter.inferred.is_some()
    }

    fn in_scope(&self, submission: impl FnOnce() -> Submission) -> bool {
        (self.scope.as_ref()).is_none_or(|scope| scope.has(submission()))
    }

    fn select_timed_kernels(&self) -> Table<u64> {
        let in_epochs: BTreeSet<_> = (self.collections.iter())
            .flat_map(|collection| collection.launches())
            .collect();
        let is_selected = |timing: &Timing| {
            let Work::Kernel { symbol, launch } = &timing.work else {
                return false;
            };
            (self.filter.kernel.as_ref())
                .is_none_or(|wanted| self.timed_names[symbol].matches(wanted))
                && (self.filter.epochs.is_none()
                    || launch.is_some_and(|id| in_epochs.contains(&id)))
                && self.in_scope(|| Submission::of_timing(self.trace, timing))
        };
        let timings = &self.trace.timings;
        let (mut places, mut latest, mut is_sorted) = (Table::default(), Nanos(0), true);
        for (index, timing) in (0..).zip(timings.iter()).filter(|(_, it)| is_selected(it)) {
            is_sorted &= std::mem::replace(&mut latest, timing.start) <= timing.start;
            places.push(index);
        }
        if !is_sorted {
            places.sort_by_key(|index| timings.at(index as usize).start);
        }
        places
    }

    pub fn includes_launch(&self, launch: &Launch) -> bool {
        let is_wanted = |id| self.kernels.contains(id);
        (self.filter.kernel.is_none() || launch.kernels.iter().any(is_wanted))
            && self.in_scope(|| Submission::of_launch(self.trace, launch))
    }

    /// Launches that end in no epoch: the kernel faulted, or the program ended first.
    pub fn lost_launches(&self) -> impl Iterator<Item = &'t Launch> {
        let closers = self.trace.collections.iter().map(|epoch| epoch.launch);
        let closed = BTreeSet::from_iter(closers.chain(self.trace.merged.keys().copied()));
        self.trace
            .launches
            .values()
            .filter(move |launch| !closed.contains(&launch.id) && self.includes_launch(launch))
    }

    /// Launches that the user chose not to record.
    pub fn skipped_launches(&self) -> impl Iterator<Item = &'t Launch> {
        (self.trace.skipped.iter()).filter(|launch| self.includes_launch(launch))
    }

    pub fn has_allocation(&self, id: AllocationId) -> bool {
        !self.selects_allocations()
            || (self.allocations.binary_search_by_key(&id, |it| it.id)).is_ok()
    }

    pub fn processes_of_epochs(&self) -> HashMap<(GpuId, Epoch), ProcessId> {
        let process = |it: &Collection| {
            self.trace
                .process_of_stream(it.gpu, self.trace.launches[&it.launch].stream)
        };
        HashMap::from_iter(
            self.collections
                .iter()
                .map(|it| ((it.gpu, it.epoch), process(it))),
        )
    }

    /// Finds the process whose address a user means.
    pub fn address_in_job(&self, address: u64) -> Result<u64, NoMatch> {
        let size = self.filter.page_size;
        let holders = self.allocations.iter().filter(|it| {
            let pages = size.pages_of(address_in_process(it.address), it.bytes);
            pages.contains(&size.page_at(address))
        });
        let holders =
            BTreeMap::from_iter(holders.map(|it| (self.trace.process_at(it.address), it)));
        match holders.values().next() {
            _ if holders.len() > 1 => {
                let choices = (holders.iter()).filter_map(|(process, it)| {
                    Some(format!(
                        "{} in {}",
                        it.id,
                        self.trace.member(*process)?.label
                    ))
                });
                Err(NoMatch::AmbiguousPage(
                    address,
                    Vec::from_iter(choices).join(", "),
                ))
            }
            Some(it) => Ok(it.address - address_in_process(it.address) + address),
            None => Ok(address),
        }
    }

    pub fn selects_allocations(&self) -> bool {
        self.filter.allocation.is_some() || self.filter.memory.is_some()
    }

    fn includes_epoch(&self, epoch: Epoch) -> bool {
        (self.filter.epochs.as_ref()).is_none_or(|epochs| epochs.contains(&epoch))
    }

    fn includes(&self, collection: &Collection) -> bool {
        self.includes_epoch(collection.epoch)
            && (self.filter.inferred)
                .is_none_or(|it| it == (evidence_of(self.trace, collection) == Evidence::Arguments))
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
        // A pool comes with its arrays.
        let chosen = BTreeSet::from_iter(allocations.iter().map(|it| it.id));
        let arrays = trace
            .parents
            .iter()
            .filter(|(array, pool)| chosen.contains(pool) && !chosen.contains(array));
        allocations.extend(arrays.filter_map(|(array, _)| trace.allocations.get(array)));
        allocations.sort_by_key(|it| it.id);
    }
    Ok(allocations)
}
