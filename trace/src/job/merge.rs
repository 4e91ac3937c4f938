//! Renumbers each process's events, and puts them into one trace.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::shift::{Bases, Shift};
use super::{ADDRESS_SPACE_BYTES, Job, JobError, Member, Named, check, clocks, numbering};
use crate::limits::LATEST;
use crate::mappings::fold_mappings;
use crate::relocation::Relocation;
use crate::*;

/// One trace is given back as it is.
///
/// # Panics
/// If there is none.
pub fn merge(mut traces: Vec<Named>) -> Result<Trace, JobError> {
    if traces.len() == 1 {
        return Ok(traces.remove(0).1);
    }
    check(&traces)?;
    traces.sort_by_key(|(_, Trace { process: it, .. })| {
        (it.rank.is_none(), it.rank, it.started_unix_ns, it.pid)
    });
    let parts = Vec::from_iter(traces.iter().map(|(_, trace)| trace));
    let starts = clocks::starts(parts.iter().map(|it| &it.process));
    let origin = starts.iter().copied().min().unwrap_or(0);
    let starts = Vec::from_iter(starts.iter().map(|start| Nanos(start - origin).min(LATEST)));
    let gpus = numbering::gpus(&parts);
    let epochs = numbering::epochs(&parts, &starts, &gpus);
    let labels = Vec::from_iter(parts.iter().map(|it| label(&it.process, &parts)));

    let trace = Trace {
        version: parts
            .iter()
            .map(|it| it.version)
            .min()
            .unwrap_or(FORMAT_VERSION),
        process: Process {
            started_unix_ns: origin,
            ..parts[0].process.clone()
        },
        imported_from: parts[0].imported_from.clone(),
        recordings: recordings(&parts, &labels),
        damage: parts.iter().find_map(|it| it.damage),
        gaps: gaps(&parts, &labels),
        ..Trace::default()
    };
    let mut merger = Merger {
        trace,
        ..Merger::default()
    };
    for ((((path, trace), start), gpus), (epochs, label)) in
        (traces.into_iter().zip(starts).zip(gpus)).zip(epochs.into_iter().zip(labels))
    {
        let process = ProcessId(merger.job.members.len() as u32);
        let used = trace.gpus.keys().map(|id| (*id, gpus[id])).collect();
        let member = Member {
            path,
            label,
            process: trace.process.clone(),
            start,
            gpus: used,
        };
        merger.job.members.push(member);
        let shift = merger.shift(&trace, process, start, gpus, epochs);
        merger.add(trace, &shift);
    }
    merger.finish()
}

fn label(process: &Process, all: &[&Trace]) -> String {
    let is_alone = |rank| {
        all.iter()
            .filter(|it| it.process.rank == Some(rank))
            .count()
            == 1
    };
    match process.rank {
        Some(rank) if is_alone(rank) => format!("rank {rank}"),
        Some(rank) => format!("rank {rank}, process {}", process.pid),
        None => format!("process {}", process.pid),
    }
}

/// A job has a kind of event only if each of its processes has.
fn recordings(parts: &[&Trace], labels: &[String]) -> BTreeMap<EventKind, Result<(), String>> {
    let kinds = BTreeSet::from_iter(parts.iter().flat_map(|it| it.recordings.keys().copied()));
    BTreeMap::from_iter(kinds.into_iter().map(|kind| {
        let state = |it: &Trace| match it.recordings.get(&kind) {
            Some(state) => state.clone(),
            None if it.has(kind) => Ok(()),
            None => Err("they were not recorded".into()),
        };
        let is_everywhere = parts.iter().all(|it| state(it) == state(parts[0]));
        let mut states = parts.iter().zip(labels).map(|(it, label)| {
            state(it).map_err(|why| {
                if is_everywhere {
                    why
                } else {
                    format!("in {label}, {why}")
                }
            })
        });
        (kind, states.try_for_each(|state| state))
    }))
}

fn gaps(parts: &[&Trace], labels: &[String]) -> Vec<String> {
    let mut gaps = Vec::new();
    for (index, (part, label)) in parts.iter().zip(labels).enumerate() {
        for gap in &part.gaps {
            match parts.iter().all(|it| it.gaps.contains(gap)) {
                true => gaps.extend((index == 0).then(|| gap.clone())),
                false => gaps.push(format!("in {label}, {gap}")),
            }
        }
        gaps.extend(
            part.damage
                .map(|_| format!("the end of the trace of {label}")),
        );
    }
    gaps
}

#[derive(Default)]
struct Merger {
    trace: Trace,
    job: Job,
    /// Each process's follow from its own events alone.
    faulted: Vec<FaultedEpoch>,
    names: Names,
    kernels: HashMap<Kernel, KernelId>,
    /// The next process's.
    bases: Bases,
}

impl Merger {
    fn shift(
        &mut self,
        part: &Trace,
        process: ProcessId,
        start: Nanos,
        gpus: BTreeMap<GpuId, GpuId>,
        epochs: HashMap<(Agent, Epoch), Epoch>,
    ) -> Shift {
        let launches = || part.launches.values().chain(&part.skipped);
        let names = BTreeMap::from_iter(part.names.iter().map(|(id, text)| {
            let new = self.names.id(text, drop);
            self.trace.names.entry(new).or_insert_with(|| text.clone());
            (*id, new)
        }));
        let kernels = BTreeMap::from_iter(part.kernels.iter().map(|(id, kernel)| {
            let next = KernelId(self.kernels.len() as u32);
            let new = *self.kernels.entry(kernel.clone()).or_insert(next);
            self.trace.kernels.insert(new, kernel.clone());
            (*id, new)
        }));
        let (streams, threads, bases) = (BTreeMap::new(), BTreeMap::new(), self.bases);
        let mut shift = Shift {
            process,
            start,
            bases,
            gpus,
            epochs,
            names,
            kernels,
            streams,
            threads,
        };

        let mut streams = BTreeSet::new();
        streams.extend(launches().map(|it| (it.gpu, it.stream)));
        streams.extend(part.transfers.iter().map(|it| (it.gpu, it.stream)));
        streams.extend(part.timings.iter().map(|it| (it.gpu, it.stream)));
        for (gpu, stream) in streams {
            let choices = (0..).map(|more| (shift.gpu(gpu), StreamId(stream.0.wrapping_add(more))));
            let (_, new) = claim(&mut self.job.streams, choices, process);
            shift.streams.insert((gpu, stream), new);
        }
        let mut threads = BTreeSet::from_iter(part.thread_names.keys().copied());
        threads.extend(part.calls.iter().map(|it| it.thread));
        threads.extend(part.ranges.iter().map(|it| it.thread));
        for thread in threads {
            let choices = (0..).map(|more| ThreadId(thread.0.wrapping_add(more)));
            shift
                .threads
                .insert(thread, claim(&mut self.job.threads, choices, process));
        }

        // A call that had not returned when the trace ended is named only by its work.
        let calls = (part.calls.iter().map(|it| it.id))
            .chain(launches().filter_map(|it| it.call))
            .chain(part.transfers.iter().filter_map(|it| it.call))
            .chain(part.timings.iter().filter_map(|it| it.call));
        let after = |base: u64, highest: Option<u64>| {
            highest.map_or(base, |it| base.wrapping_add(it).wrapping_add(1))
        };
        let allocations = part.allocations.keys().map(|it| it.0);
        self.bases = Bases {
            // They count from 1.
            allocation: after(
                bases.allocation,
                allocations.max().map(|it| it.saturating_sub(1)),
            ),
            launch: after(bases.launch, launches().map(|it| it.id.0).max()),
            call: after(bases.call, calls.map(|it| it.0).max()),
            range: after(bases.range, part.ranges.iter().map(|it| it.id.0).max()),
            site: after(
                bases.site.into(),
                part.sites.keys().map(|it| it.0.into()).max(),
            ) as u32,
        };
        shift
    }

    fn add(&mut self, mut part: Trace, by: &Shift) {
        // They must be worked out before their pages move.
        part.faulted_epochs();
        Relocation(|bytes: std::ops::Range<u64>, _| {
            let is_moved = by.process.0 > 0 && bytes.start < ADDRESS_SPACE_BYTES;
            Vec::from_iter(is_moved.then(|| (0..ADDRESS_SPACE_BYTES, by.address(0))))
        })
        .apply(&mut part);
        // No `..`, so that a new field cannot be forgotten.
        let Trace {
            version: _,
            process: _,
            job: _,
            imported_from: _,
            recordings: _,
            gaps: _,
            damage: _,
            names: _,
            kernels: _,
            gpus,
            topology,
            sites,
            renamed_from,
            allocations,
            frees,
            pools,
            parents,
            mappings,
            exports,
            launches,
            skipped,
            launch_sites,
            library_functions,
            arguments,
            merged,
            operands,
            collections,
            transfers,
            windows,
            lines,
            details,
            slices,
            host_epochs,
            faulted,
            migrations,
            faults,
            contentions,
            timings,
            thread_names,
            calls,
            overheads,
            ranges,
            hints,
            peer_accesses,
            free_memory,
            driver_settings,
            end,
        } = part;
        let all = &mut self.trace;
        for (id, gpu) in gpus {
            let id = by.gpu(id);
            all.gpus.entry(id).or_insert(Gpu { id, ..gpu });
        }
        for (id, uuid) in (0..).map(|id| by.gpu(GpuId(id))).zip(topology.uuids) {
            let uuids = &mut all.topology.uuids;
            uuids.resize(uuids.len().max(id.0 as usize + 1), [0; 16]);
            uuids[id.0 as usize] = uuid;
        }
        (all.topology.links).extend(topology.links.iter().map(|it| Link {
            from: by.gpu(it.from),
            to: by.gpu(it.to),
            ..*it
        }));
        all.lines.extend(lines);
        all.driver_settings.extend(driver_settings);
        all.end = all.end.max(end.map(|it| by.time(it)));

        all.sites
            .extend(sites.into_iter().map(|(id, site)| (by.site(id), site)));
        (all.renamed_from).extend(
            renamed_from
                .iter()
                .map(|(new, old)| (by.site(*new), by.site(*old))),
        );
        all.allocations.extend(allocations.into_values().map(|it| {
            let (id, gpu) = (by.allocation(it.id), it.gpu.map(|gpu| by.gpu(gpu)));
            let (address, site, start) =
                (by.address(it.address), by.site(it.site), by.time(it.start));
            (
                id,
                Allocation {
                    id,
                    gpu,
                    address,
                    site,
                    start,
                    ..it
                },
            )
        }));
        all.frees.extend(
            frees
                .iter()
                .map(|(id, time)| (by.allocation(*id), by.time(*time))),
        );
        all.pools.extend(pools.iter().map(|id| by.allocation(*id)));
        (all.parents).extend(
            parents
                .iter()
                .map(|(array, pool)| (by.allocation(*array), by.allocation(*pool))),
        );
        (all.library_functions).extend(
            library_functions
                .iter()
                .map(|(id, name)| (by.launch_id(*id), by.names[name])),
        );
        all.mappings.extend(mappings.iter().map(|it| Mapping {
            allocation: by.allocation(it.allocation),
            ..*it
        }));
        all.exports.extend(exports);
        all.windows.extend(windows.iter().map(|it| Window {
            time: by.time(it.time),
            ..*it
        }));

        all.launches.extend(
            launches
                .into_iter()
                .map(|(id, it)| (by.launch_id(id), by.launch(it))),
        );
        all.skipped
            .extend(skipped.into_iter().map(|it| by.launch(it)));
        (all.launch_sites).extend(
            launch_sites
                .iter()
                .map(|(id, site)| (by.launch_id(*id), by.names[site])),
        );
        all.arguments
            .extend(arguments.into_iter().map(|(id, it)| (by.launch_id(id), it)));
        all.merged.extend(
            merged
                .iter()
                .map(|(id, closer)| (by.launch_id(*id), by.launch_id(*closer))),
        );
        all.collections
            .extend(collections.into_iter().map(|it| by.collection(it)));
        all.details
            .extend(details.into_iter().map(|(key, it)| (by.gpu_epoch(key), it)));
        all.slices.extend(slices.into_iter().map(|(key, slices)| {
            let shifted = |it: Slice| Slice {
                start: by.time(it.start),
                end: by.time(it.end),
                ..it
            };
            (by.gpu_epoch(key), slices.into_iter().map(shifted).collect())
        }));
        all.transfers
            .extend(transfers.into_iter().map(|it| by.transfer(it)));
        for (time, sides) in operands {
            let known = all.operands.entry(by.time(time)).or_default();
            (known.iter_mut().zip(sides)).for_each(|(known, side)| known.extend(side));
        }
        all.host_epochs
            .extend(host_epochs.into_iter().map(|it| by.host_epoch(it)));
        (self.faulted).extend(
            faulted
                .into_inner()
                .into_iter()
                .flatten()
                .map(|it| FaultedEpoch {
                    epoch: by.host_epoch(it.epoch),
                    ..it
                }),
        );

        all.migrations
            .extend(migrations.iter().map(|it| by.migration(it)));
        all.faults.extend(faults.iter().map(|it| by.fault(it)));
        all.contentions
            .extend(contentions.into_iter().map(|it| by.contention(it)));
        all.timings.extend(timings.iter().map(|it| by.timing(it)));
        all.hints.extend(hints.into_iter().map(|it| by.hint(it)));
        all.free_memory
            .extend(free_memory.iter().map(|it| FreeMemory {
                gpu: by.gpu(it.gpu),
                time: by.time(it.time),
                ..*it
            }));
        all.peer_accesses
            .extend(peer_accesses.iter().map(|it| PeerAccess {
                time: by.time(it.time),
                from: by.gpu(it.from),
                to: by.gpu(it.to),
                ..*it
            }));

        (all.thread_names).extend(
            thread_names
                .into_iter()
                .map(|(id, name)| (by.threads[&id], name)),
        );
        all.calls.extend(calls.iter().map(|it| by.call(it)));
        all.overheads
            .extend(overheads.iter().map(|(id, time)| (by.call_id(id), time)));
        all.ranges.extend(ranges.iter().map(|it| by.range(it)));
    }

    fn finish(mut self) -> Result<Trace, JobError> {
        self.faulted.sort_by_key(|it| it.epoch.start);
        let mut trace = Trace {
            job: Some(self.job),
            faulted: self.faulted.into(),
            ..self.trace
        };
        trace.collections.sort_by_key(|it| it.end);
        trace.transfers.sort_by_key(|it| it.start);
        trace.host_epochs.sort_by_key(|it| it.start);
        trace.hints.sort_by_key(|it| it.time);
        trace.peer_accesses.sort_by_key(|it| it.time);
        trace.topology.links.sort_by_key(|it| (it.from, it.to));
        trace.topology.links.dedup_by_key(|it| (it.from, it.to));
        trace.sort_tables();
        // A process that was cut short ran on for an unknown time.
        trace.end = trace.end.filter(|_| trace.damage.is_none());
        trace.gaps.extend(trace.missing_ranks());
        trace.check().map_err(JobError::Inconsistent)?;
        fold_mappings(&mut trace);
        Ok(trace)
    }
}

/// Takes the first of some keys that has no owner.
fn claim<K: Copy + Ord>(
    owners: &mut BTreeMap<K, ProcessId>,
    mut choices: impl Iterator<Item = K>,
    owner: ProcessId,
) -> K {
    let free = choices.find(|key| !owners.contains_key(key));
    let free = free.expect("there are more ids than fit in memory");
    owners.insert(free, owner);
    free
}
