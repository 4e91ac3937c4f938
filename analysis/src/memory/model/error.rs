//! How far the model is from what the driver reported.

use std::collections::BTreeMap;

use uvmprof_trace::{Agent, Cause, Channel, Fault, Trace};

use crate::memory::History;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Compared {
    pub measured: u64,
    pub modelled: u64,
}

impl Compared {
    /// 0.1 if the model gives a tenth too much. `None` if it gives something for nothing.
    pub fn error(self) -> Option<f64> {
        let excess = self.modelled as f64 - self.measured as f64;
        (self.measured > 0 || self.modelled == 0).then(|| excess / self.measured.max(1) as f64)
    }
}

/// A figure is `None` if it was not measured.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelError {
    pub migrated_bytes: Option<Compared>,
    /// Migrated bytes by source, destination and cause.
    pub routes: BTreeMap<(Agent, Agent, Cause), Compared>,
    pub cpu_faults: Option<Compared>,
    pub gpu_faults: Option<Compared>,
}

impl ModelError {
    /// `None` if the trace has no measured migrations or faults.
    pub fn of(trace: &Trace, modelled: &History) -> Option<Self> {
        let mut routes = BTreeMap::<_, Compared>::new();
        let migrated_bytes = trace.has(Channel::Migrations).then(|| {
            let mut total = Compared::default();
            let measured = trace.migrations.iter().map(|it| (it, it.bytes, 0));
            for (it, measured, modelled) in
                measured.chain(modelled.migrations.iter().map(|it| (it, 0, it.bytes)))
            {
                for sum in [
                    &mut total,
                    routes.entry((it.from, it.to, it.cause)).or_default(),
                ] {
                    sum.measured = sum.measured.saturating_add(measured);
                    sum.modelled += modelled;
                }
            }
            total
        });
        let faults = |channel, on_cpu| {
            let count = |faults: &[Fault]| {
                let wanted = faults
                    .iter()
                    .filter(|it| (it.agent == Agent::Cpu) == on_cpu);
                wanted.map(|it| it.count).fold(0, u64::saturating_add)
            };
            trace.has(channel).then(|| Compared {
                measured: count(&trace.faults),
                modelled: count(&modelled.faults),
            })
        };
        let (cpu_faults, gpu_faults) = (
            faults(Channel::CpuFaults, true),
            faults(Channel::GpuFaults, false),
        );
        migrated_bytes.or(cpu_faults).or(gpu_faults)?;
        Some(Self {
            migrated_bytes,
            routes,
            cpu_faults,
            gpu_faults,
        })
    }
}
