//! Who uses each allocation before the program's loop and in it, besides what sharing says.

use std::collections::{BTreeMap, BTreeSet};

use uvmprof_trace::{Agent, AllocationId, KernelId, Nanos};

use crate::{Activity, Kind, Via, View};

#[derive(Default)]
pub struct Usage {
    /// Those that wrote it before the loop, each with its kernel.
    pub fillers: BTreeMap<Agent, Option<KernelId>>,
    /// Whether the CPU wrote it before any kernel did, or a kernel read it before anyone was seen to write.
    pub may_be_cpus: bool,
    /// The GPUs that use it in the loop.
    pub users: BTreeSet<Agent>,
    /// The CPU's epochs that touched it after a kernel of the loop had, and whether any wrote.
    pub cpu_turns: u64,
    pub cpu_writes: bool,
    /// In the loop: how often each kernel wrote it, and how often each read it.
    kernels: BTreeMap<KernelId, [u64; 2]>,
    is_on_gpu: bool,
}

impl Usage {
    /// The loop begins with the submission at `start`, and ends with that at `end`.
    pub fn of_each(view: &View<'_>, [start, end]: [Nanos; 2]) -> BTreeMap<AllocationId, Self> {
        let mut all = BTreeMap::<_, Self>::new();
        for (activity, kinds) in view
            .runs_by_activity(&[Via::Kernel, Via::Host])
            .take_while(|it| it.0.submitted <= end)
        {
            let kernel = activity
                .collection
                .and_then(|it| view.trace.launches[&it.launch].kernels.first().copied());
            for (kind, runs) in Kind::ALL.into_iter().zip(kinds) {
                for id in BTreeSet::from_iter(runs.iter().flat_map(|it| it.credited())) {
                    all.entry(*id).or_default().add(
                        &activity,
                        kernel,
                        kind,
                        activity.submitted >= start,
                    );
                }
            }
        }
        all
    }

    fn add(
        &mut self,
        activity: &Activity<'_>,
        kernel: Option<KernelId>,
        kind: Kind,
        is_in_loop: bool,
    ) {
        let writes = kind == Kind::Write;
        let is_first = self.fillers.is_empty() && self.kernels.is_empty();
        self.may_be_cpus |= is_first && writes == kernel.is_none();
        match kernel {
            Some(kernel) if is_in_loop => {
                self.kernels.entry(kernel).or_default()[usize::from(!writes)] += 1;
                self.users.insert(activity.agent);
                self.is_on_gpu = true;
            }
            None if !self.kernels.is_empty() => {
                self.cpu_turns += u64::from(std::mem::take(&mut self.is_on_gpu));
                self.cpu_writes |= writes;
            }
            _ if writes => _ = self.fillers.entry(activity.agent).or_insert(kernel),
            _ => {}
        }
    }

    /// The one that writes it most, or else that reads it most.
    pub fn main_kernel(&self) -> Option<KernelId> {
        self.kernels.iter().max_by_key(|it| it.1).map(|it| *it.0)
    }
}
