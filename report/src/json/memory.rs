//! Migrations and faults.

use uvmprof_analysis::memory::{Contended, Movement, Source};
use uvmprof_trace::{Agent, Cause, Trace};

use super::modelled::{Assumptions, ModelError, PolicyCost};
use super::{ids, json_types};
use crate::Report;
use crate::caveats::{FAULTS, MIGRATIONS, incomplete};
use crate::tables::hex;
use crate::words::{allocation_names, remote_map_cause};

json_types! {
    pub(super) struct Memory {
        source: Option<&'static str>,
        complete: Option<bool>,
        traffic: Option<Vec<Traffic>>,
        faults_source: Option<&'static str>,
        faults_complete: Option<bool>,
        faults: Option<Vec<Faults>>,
        ping_pong: Option<Vec<PingPong>>,
        ping_pong_runs: Option<usize>,
        contention: Option<Contention>,
        pub classes: Vec<AllocationClass>,
        model: Option<Assumptions>,
        model_error: Option<ModelError>,
        policies: Option<Vec<PolicyCost>>,
        /// Of measured migrations.
        unused: Option<Vec<Unused>>,
    }

    pub(super) struct Route {
        from: String,
        to: String,
        cause: &'static str,
    }

    struct Traffic {
        #[serde(flatten)]
        route: Route,
        migrations: u64,
        bytes: u64,
        total_ns: Option<u64>,
    }

    struct Faults {
        agent: String,
        faults: Option<u64>,
        touches: Option<u64>,
        never_faulted: Option<u64>,
        /// Of a GPU.
        batches: Option<u64>,
    }

    struct Unused {
        allocation: Option<u64>,
        moved_bytes: u64,
        unused_bytes: u64,
    }

    struct PingPong {
        allocation: Option<u64>,
        allocations: Vec<u64>,
        names: Option<String>,
        address: String,
        bytes: u64,
        agents: Vec<String>,
        moves: u64,
        returns: u64,
    }

    struct Contention {
        source: &'static str,
        thrashing: Volume,
        throttling: Throttling,
        remote_maps: Vec<RemoteMaps>,
    }

    struct Volume {
        count: u64,
        bytes: u64,
    }

    struct Throttling {
        count: u64,
        total_ns: u64,
    }

    struct RemoteMaps {
        from: String,
        to: String,
        cause: &'static str,
        count: u64,
        bytes: u64,
    }

    pub(super) struct AllocationClass {
        allocation: u64,
        pub sharing: &'static str,
        access: &'static str,
    }
}

impl Route {
    pub(super) fn of(&(from, to, cause): &(Agent, Agent, Cause)) -> Self {
        Self {
            from: from.to_string(),
            to: to.to_string(),
            cause: cause.name(),
        }
    }
}

impl Report<'_> {
    pub(super) fn memory_json(&self) -> Memory {
        let (movement, modelled) = (self.movement().as_ref(), self.modelled().as_ref());
        let source = movement.and_then(|it| it.source);
        let moves = movement.filter(|_| source.is_some());
        let is_whole = |source, kinds| incomplete(self.view, source, kinds).is_empty();
        let classes = self.classes().iter().map(|(id, class)| {
            let [sharing, access] = class.names();
            AllocationClass {
                allocation: id.0,
                sharing,
                access,
            }
        });
        Memory {
            source: source.map(Source::name),
            complete: source.map(|it| is_whole(it, MIGRATIONS)),
            traffic: moves.map(traffic),
            faults_source: movement.map(|it| it.fault_source.name()),
            faults_complete: movement.map(|it| is_whole(it.fault_source, FAULTS)),
            faults: movement.map(faults),
            ping_pong: moves.map(|it| ping_pong(it, self.view.trace)),
            ping_pong_runs: moves.map(|it| it.ping_pong_runs),
            contention: Contended::of(self.view).as_ref().map(contention),
            classes: classes.collect(),
            model: modelled.map(Assumptions::of),
            model_error: modelled
                .and_then(|it| it.error.as_ref())
                .map(ModelError::of),
            policies: modelled.map(PolicyCost::all),
            unused: self.unused().as_ref().map(|all| {
                Vec::from_iter(all.iter().map(|(id, it)| Unused {
                    allocation: id.map(|id| id.0),
                    moved_bytes: it.moved_bytes,
                    unused_bytes: it.unused_bytes,
                }))
            }),
        }
    }
}

fn traffic(movement: &Movement) -> Vec<Traffic> {
    Vec::from_iter(movement.traffic.iter().map(|(route, total)| Traffic {
        route: Route::of(route),
        migrations: total.count,
        bytes: total.bytes,
        total_ns: (movement.source == Some(Source::Measured)).then_some(total.time.0),
    }))
}

fn faults(movement: &Movement) -> Vec<Faults> {
    Vec::from_iter(movement.faults.iter().map(|(agent, faults)| Faults {
        agent: agent.to_string(),
        faults: *faults,
        touches: movement.touches.get(agent).map(|it| it.all),
        never_faulted: movement.touches.get(agent).map(|it| it.unfaulted),
        batches: movement.batches_of(*agent),
    }))
}

fn ping_pong(movement: &Movement, trace: &Trace) -> Vec<PingPong> {
    Vec::from_iter(movement.ping_pong.iter().map(|run| PingPong {
        allocation: run.allocations.first().map(|id| id.0),
        allocations: ids(&run.allocations),
        names: (!run.allocations.is_empty()).then(|| allocation_names(trace, &run.allocations)),
        address: hex(run.address),
        bytes: run.bytes,
        agents: run.counts.agents.iter().map(ToString::to_string).collect(),
        moves: run.counts.moves,
        returns: run.counts.returns,
    }))
}

fn contention(contended: &Contended) -> Contention {
    let (thrashing, throttling) = (contended.thrashing, contended.throttling);
    let maps = (contended.remote_maps.iter()).map(|((from, to, cause), it)| RemoteMaps {
        from: from.to_string(),
        to: to.to_string(),
        cause: remote_map_cause(*cause),
        count: it.count,
        bytes: it.bytes,
    });
    Contention {
        source: Source::Measured.name(),
        thrashing: Volume {
            count: thrashing.count,
            bytes: thrashing.bytes,
        },
        throttling: Throttling {
            count: throttling.count,
            total_ns: throttling.time.0,
        },
        remote_maps: maps.collect(),
    }
}
