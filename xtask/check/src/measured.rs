//! What the driver must have measured of `testdata/harness/sweep.cu`, and the model's error.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use uvmprof_trace::{Agent, Cause, EventKind, GpuId, Migration, Trace, Work};

const ARRAY_BYTES: u64 = 4 << 20;
/// How far CUPTI's times may lie from ours, and from one another.
const SLACK_NS: u64 = 1_000_000;
const ON_DEMAND: [Cause; 2] = [Cause::Fault, Cause::DriverPrefetch];

/// Why one of the measured kinds of event is off, if one is.
pub fn why_unmeasured(trace: &Trace) -> Option<String> {
    use EventKind::*;
    let kinds = [Migrations, CpuFaults, GpuFaults, Contention, Times];
    kinds
        .into_iter()
        .find_map(|kind| match trace.recordings.get(&kind) {
            Some(state) => state.clone().err(),
            None => Some(format!("the trace says nothing of {kind:?}")),
        })
}

pub fn check_sweep(trace: &Trace) -> Result<()> {
    if let Some(why) = why_unmeasured(trace).or(trace.gaps.first().cloned()) {
        bail!("{why}");
    }
    ensure!(
        trace.faults.iter().any(|it| it.agent == Agent::Cpu),
        "no CPU fault arrived"
    );
    // Any more would be the recorder's own work.
    let (timings, gpus) = (trace.timings.len(), trace.gpus.len());
    ensure!(
        timings == gpus,
        "{timings} times arrived for {gpus} kernels: {:?}",
        trace.timings
    );
    (trace.gpus.keys()).try_for_each(|&gpu| check_gpu(trace, gpu).with_context(|| gpu.to_string()))
}

fn check_gpu(trace: &Trace, gpu: GpuId) -> Result<()> {
    let agent = Agent::Gpu(gpu);
    let moved = |from, to, causes: &[Cause]| -> Vec<Migration> {
        let fits = |it: &Migration| (it.from, it.to) == (from, to) && causes.contains(&it.cause);
        trace.migrations.iter().filter(fits).collect()
    };
    let faulted_in = moved(Agent::Cpu, agent, &ON_DEMAND);
    for (what, migrations) in [
        ("came on demand", &faulted_in),
        (
            "were prefetched",
            &moved(Agent::Cpu, agent, &[Cause::UserPrefetch]),
        ),
        ("left on demand", &moved(agent, Agent::Cpu, &ON_DEMAND)),
    ] {
        let bytes: u64 = migrations.iter().map(|it| it.bytes).sum();
        ensure!(
            bytes == ARRAY_BYTES,
            "{bytes} bytes {what}, not {ARRAY_BYTES}"
        );
    }
    ensure!(
        trace.faults.iter().any(|it| it.agent == agent),
        "no fault arrived"
    );

    let kernel =
        (trace.timings.iter().find(|it| it.gpu == gpu)).context("its kernel has no time")?;
    let launch = trace.launches.values().find(|it| it.gpu == gpu);
    let launch = launch.map(|it| it.id);
    ensure!(
        matches!(kernel.work, Work::Kernel { symbol, launch: timed } if trace.name(symbol) == "sweep" && timed == launch),
        "{:?} is not sweep, as launch {launch:?}",
        kernel.work
    );
    let during = kernel.start.0.saturating_sub(SLACK_NS)..kernel.end.0 + SLACK_NS;
    ensure!(
        faulted_in.iter().all(|it| during.contains(&it.start.0)),
        "pages came on demand while its kernel was not running"
    );
    // By our own clock, the kernel ran after its prefetch was queued and before the next GPU's.
    let mut hints = trace.hints.iter().skip(gpu.0 as usize).map(|it| it.time.0);
    let (queued, next) = (
        hints.next().context("its prefetch call is missing")?,
        hints.next(),
    );
    ensure!(
        queued < kernel.start.0 + SLACK_NS
            && next.is_none_or(|next| kernel.end.0 < next + SLACK_NS),
        "its kernel's time is not on the trace's clock"
    );
    Ok(())
}

#[derive(Deserialize)]
struct Compared {
    measured: u64,
    modelled: u64,
    error: Option<f64>,
}

/// The JSON report's `memory.model_error`, as a table.
pub fn model_error_table(report: &str) -> Result<String> {
    let report: Value = serde_json::from_str(report)?;
    let errors = &report["memory"]["model_error"];
    let routes = errors["routes"]
        .as_array()
        .context("the report has no model error")?;
    let totals = ["migrated_bytes", "cpu_faults", "gpu_faults"]
        .map(|key| (key.replace('_', " "), &errors[key]));
    let routes = routes.iter().map(|route| {
        let [from, to, cause] =
            ["from", "to", "cause"].map(|key| route[key].as_str().unwrap_or("?"));
        (format!("{from} to {to}, {cause}"), route)
    });
    let row = |cells: [&str; 4]| {
        format!(
            "{:<32}{:>12}{:>12}{:>10}\n",
            cells[0], cells[1], cells[2], cells[3]
        )
    };
    let mut table = row(["the model's error", "measured", "modelled", "error"]);
    for (name, value) in totals
        .into_iter()
        .chain(routes)
        .filter(|(_, value)| !value.is_null())
    {
        let Compared {
            measured,
            modelled,
            error,
        } = Compared::deserialize(value)?;
        let error = error.map_or("-".into(), |error| format!("{:+.1}%", error * 100.0));
        table += &row([&name, &measured.to_string(), &modelled.to_string(), &error]);
    }
    Ok(table)
}

#[cfg(test)]
mod tests {
    use uvmprof_trace::{Builder, Fault, Hint, HintKind, NameId, Nanos, StreamId, Timing};

    use super::*;

    /// As a driver would measure the sweep on two GPUs, without probes.
    fn sweep() -> Trace {
        let mut trace = Trace::read(&Builder::new(2).to_bytes()[..]).unwrap();
        use EventKind::*;
        let recordings = [Migrations, CpuFaults, GpuFaults, Contention, Times];
        trace
            .recordings
            .extend(recordings.map(|kind| (kind, Ok(()))));
        for gpu in [0, 1].map(GpuId) {
            let at = |ms: u64| Nanos((100 * u64::from(gpu.0) + ms) * 1_000_000);
            let (agent, address, bytes) = (Agent::Gpu(gpu), 0, ARRAY_BYTES);
            let kind = HintKind::Prefetch(agent);
            trace.hints.push(Hint {
                time: at(10),
                address,
                bytes,
                kind,
            });
            trace.names.insert(NameId(0), "sweep".into());
            let work = Work::Kernel {
                symbol: NameId(0),
                launch: None,
            };
            trace.timings.push(Timing {
                gpu,
                stream: StreamId(7),
                start: at(20),
                end: at(30),
                work,
                call: None,
            });
            for (ms, from, to, cause) in [
                (15, Agent::Cpu, agent, Cause::UserPrefetch),
                (25, Agent::Cpu, agent, Cause::Fault),
                (35, agent, Agent::Cpu, Cause::Fault),
            ] {
                let (start, end) = (at(ms), at(ms + 1));
                trace.migrations.push(Migration {
                    start,
                    end,
                    address,
                    bytes,
                    from,
                    to,
                    cause,
                });
                trace.faults.push(Fault {
                    start,
                    end,
                    agent: to,
                    address,
                    count: 1,
                    access_type: 1,
                });
            }
        }
        trace
    }

    #[test]
    fn each_way_in_which_measuring_can_go_wrong_fails_the_check() {
        check_sweep(&sweep()).unwrap();
        let fails = |spoil: fn(&mut Trace), why: &str| {
            let mut trace = sweep();
            spoil(&mut trace);
            let error = format!("{:#}", check_sweep(&trace).unwrap_err());
            assert!(error.contains(why), "{error}");
        };
        fails(
            |it| {
                it.recordings
                    .extend([(EventKind::Times, Err("held".into()))])
            },
            "held",
        );
        fails(|it| it.gaps.push("dropped".into()), "dropped");
        fails(
            |it| it.migrations.edit(|rows| rows.truncate(3)),
            "gpu1: 0 bytes came on demand",
        );
        fails(
            |it| it.migrations.edit(|rows| rows[0].cause = Cause::Unknown),
            "0 bytes were prefetched",
        );
        fails(
            |it| it.migrations.edit(|rows| rows[2].bytes = 4096),
            "4096 bytes left",
        );
        fails(
            |it| {
                it.faults
                    .edit(|rows| rows.retain(|it| it.agent != Agent::Cpu))
            },
            "no CPU fault",
        );
        fails(
            |it| {
                it.faults
                    .edit(|rows| rows.retain(|it| it.agent == Agent::Cpu))
            },
            "gpu0: no fault",
        );
        fails(|it| it.timings.push(it.timings.at(0)), "3 times");
        fails(
            |it| {
                it.timings
                    .edit(|rows| rows[0].work = Work::Memset { bytes: 1 })
            },
            "is not sweep",
        );
        fails(
            |it| it.migrations.edit(|rows| rows[1].start = Nanos(0)),
            "was not running",
        );
        fails(|it| it.hints[0].time = Nanos(50_000_000), "trace's clock");
    }
}
