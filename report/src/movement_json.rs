//! Migrations and faults, for scripts. What was not recorded is `null`.

use serde_json::{Value, json};
use uvmprof_analysis::memory::{Contended, Movement, Source};
use uvmprof_trace::Trace;

use crate::Report;
use crate::caveats::{FAULTS, MIGRATIONS, incomplete};
use crate::tables::hex;
use crate::words::{allocation_names, remote_map_cause};

impl Report<'_> {
    pub(crate) fn memory_json(&self) -> Value {
        let movement = self.movement.as_ref();
        let moves = movement.and_then(|it| Some((it, it.source?)));
        let part = |json: fn(&Movement) -> Value| moves.map(|(it, _)| json(it));
        let is_whole = |source, channels| incomplete(self.view, source, channels).is_empty();
        json!({
            "source": moves.map(|(_, source)| source.name()),
            "complete": moves.map(|(_, source)| is_whole(source, MIGRATIONS)),
            "traffic": part(traffic),
            "faults_source": movement.map(|it| it.fault_source.name()),
            "faults_complete": movement.map(|it| is_whole(it.fault_source, FAULTS)),
            "faults": movement.map(faults),
            "ping_pong": moves.map(|(it, _)| ping_pong(it, self.view.trace)),
            "ping_pong_runs": part(|movement| movement.ping_pong_runs.into()),
            "contention": Contended::of(self.view).as_ref().map(contention),
        })
    }
}

fn traffic(movement: &Movement) -> Value {
    Value::from_iter(movement.traffic.iter().map(|((from, to, cause), total)| {
        json!({
            "from": from.to_string(),
            "to": to.to_string(),
            "cause": cause.name(),
            "migrations": total.count,
            "bytes": total.bytes,
            "total_ns": (movement.source == Some(Source::Measured)).then_some(total.time.0),
        })
    }))
}

fn faults(movement: &Movement) -> Value {
    Value::from_iter(movement.faults.iter().map(|(agent, faults)| {
        let touches = movement.touches.get(agent);
        json!({
            "agent": agent.to_string(),
            "faults": faults,
            "touches": touches.map(|it| it.all),
            "never_faulted": touches.map(|it| it.unfaulted),
        })
    }))
}

fn ping_pong(movement: &Movement, trace: &Trace) -> Value {
    Value::from_iter(movement.ping_pong.iter().map(|run| {
        json!({
            "allocation": run.allocations.first().map(|id| id.0),
            "allocations": Value::from_iter(run.allocations.iter().map(|id| id.0)),
            "names": (!run.allocations.is_empty()).then(|| allocation_names(trace, &run.allocations)),
            "address": hex(run.address),
            "bytes": run.bytes,
            "agents": Value::from_iter(run.counts.agents.iter().map(ToString::to_string)),
            "moves": run.counts.moves,
            "returns": run.counts.returns,
        })
    }))
}

fn contention(contended: &Contended) -> Value {
    let (thrashing, throttling) = (contended.thrashing, contended.throttling);
    let maps = contended.remote_maps.iter().map(|((from, to, cause), it)| {
        json!({
            "from": from.to_string(),
            "to": to.to_string(),
            "cause": remote_map_cause(*cause),
            "count": it.count,
            "bytes": it.bytes,
        })
    });
    json!({
        "source": Source::Measured.name(),
        "thrashing": { "count": thrashing.count, "bytes": thrashing.bytes },
        "throttling": { "count": throttling.count, "total_ns": throttling.time.0 },
        "remote_maps": Value::from_iter(maps),
    })
}
