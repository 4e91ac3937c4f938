//! Several processes as one trace, and memory that is mapped more than once.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use uvmprof_trace::job::{self, JobError, Named};
use uvmprof_trace::*;

const PAGE: u64 = 4096;
const SECOND: u64 = 1_000_000_000;

/// It sees only its own GPU, as number 0.
fn rank(rank: u32, ranks: u32) -> Builder {
    let mut builder = Builder::new(1);
    *builder.process() = Process {
        pid: 100 + rank,
        rank: Some(rank),
        ranks: Some(ranks),
        started_unix_ns: 1000 * SECOND,
        ..Process::default()
    };
    let Event::Gpu(gpu) = &mut builder.events[1] else {
        unreachable!()
    };
    gpu.uuid = [9 - rank as u8; 16];
    builder
}

fn named(builders: &[Builder]) -> Vec<Named> {
    Vec::from_iter(
        (0..)
            .zip(builders)
            .map(|(n, it)| (format!("t{n}"), it.build())),
    )
}

fn merged(builders: &[Builder]) -> Trace {
    job::merge(named(builders)).unwrap()
}

fn map(
    builder: &mut Builder,
    page: u64,
    pages: u64,
    memory: u128,
    offset: u64,
    is_imported: bool,
) -> AllocationId {
    let allocation = builder.allocate("mapped", Memory::Device, page * PAGE, pages * PAGE);
    let (memory, offset) = (MemoryId(memory), offset * PAGE);
    builder.events.push(Event::Mapping(Mapping {
        allocation,
        memory,
        offset,
        is_imported,
    }));
    allocation
}

fn pages(set: &PageSet) -> Vec<u64> {
    Vec::from_iter(set.runs().flat_map(|run| run.start().0..=run.end().0))
}

#[test]
fn gpus_line_up_by_uuid_and_equal_addresses_stay_apart() {
    let mut ranks = [rank(2, 3), rank(0, 3), rank(1, 3)];
    // Rank 2 shares the GPU of rank 0.
    ranks[0].events[1] = ranks[1].events[1].clone();
    for builder in &mut ranks {
        builder.allocate("own", Memory::Device, 16 * PAGE, PAGE);
        builder.launch(GpuId(0), "k", &[16], &[]);
    }
    let trace = merged(&ranks);
    let uuids = trace.gpus.values().map(|it| (it.id.0, it.uuid[0]));
    assert_eq!(Vec::from_iter(uuids), [(0, 9), (1, 8)]);
    let epochs = trace.collections.iter().map(|it| {
        let address = pages(&it.reads)[0] * PAGE;
        assert_eq!(job::address_in_process(address), 16 * PAGE);
        let stream = trace.launches[&it.launch].stream;
        assert_eq!(
            trace.process_of_stream(it.gpu, stream),
            trace.process_at(address)
        );
        (
            trace
                .member(trace.process_at(address))
                .unwrap()
                .path
                .as_str(),
            it.gpu.0,
            it.epoch.0,
        )
    });
    assert_eq!(
        Vec::from_iter(epochs),
        [("t1", 0, 0), ("t2", 1, 0), ("t0", 0, 1)]
    );
    assert_eq!(
        Vec::from_iter(trace.allocations.keys().map(|it| it.0)),
        [1, 2, 3]
    );
    assert_eq!((trace.kernels.len(), trace.gaps.len()), (1, 0));
}

#[test]
fn a_hosts_processes_follow_its_monotonic_clock_whatever_the_wall_clock_says() {
    let mut ranks = [rank(0, 3), rank(1, 3), rank(2, 3)];
    for (builder, (boot_id, start_ns, late)) in
        ranks
            .iter_mut()
            .zip([("a", 500, 0), ("a", 200, SECOND), ("b", 7, 40)])
    {
        builder.process().host_clock = Some(HostClock {
            boot_id: boot_id.into(),
            start_ns,
        });
        builder.process().started_unix_ns += late;
        builder.launch(GpuId(0), "k", &[1], &[]);
    }
    let submitted = merged(&ranks)
        .launches
        .into_values()
        .map(|it| it.submitted.0 - 3000);
    assert_eq!(Vec::from_iter(submitted), [300, 0, 340]);
}

#[test]
fn other_jobs_and_repeats_are_refused_and_missing_ranks_named() {
    let refusal = |change: fn(&mut Process)| {
        let mut ranks = [rank(0, 2), rank(1, 2)];
        change(ranks[1].process());
        job::check(&named(&ranks)).unwrap_err().to_string()
    };
    assert!(refusal(|it| it.job = Some("7".into())).contains("different job ids"));
    assert!(refusal(|it| it.ranks = Some(4)).contains("numbers of ranks"));
    assert!(refusal(|it| it.virtual_gpus = true).contains("virtual GPUs"));
    assert!(refusal(|it| it.started_unix_ns += 60 * SECOND).contains("not run at the same time"));
    let rerun = refusal(|it| (it.rank, it.started_unix_ns) = (Some(0), 1001 * SECOND));
    assert!(rerun.starts_with("t0 and t1 are from different jobs: they have the same rank"));
    let twice = job::check(&named(&[rank(0, 2), rank(1, 2), rank(0, 2)]));
    assert_eq!(twice, Err(JobError::Twice("t0".into(), "t2".into())));

    assert_eq!(
        merged(&[rank(2, 3), rank(0, 3)]).gaps,
        ["rank 1 of the job's 3 is missing"]
    );
    assert_eq!(
        merged(&[rank(1, 8), rank(5, 8)]).gaps,
        ["ranks 0, 2-4, 6-7 of the job's 8 are missing"]
    );
}

#[test]
fn processes_that_were_started_apart_are_a_job_if_they_share_memory() {
    let mut both = [rank(0, 2), rank(1, 2)];
    for (builder, job) in both.iter_mut().zip(["server", "client"]) {
        let process = builder.process();
        (process.rank, process.ranks, process.job) = (None, None, Some(job.into()));
    }
    assert!(job::check(&named(&both)).is_err());
    map(&mut both[0], 16, 1, 7, 0, false);
    map(&mut both[1], 32, 1, 7, 0, true);
    assert_eq!(merged(&both).allocations.len(), 1);
}

#[test]
fn the_runs_to_compare_are_jobs_unless_there_is_only_one() {
    let job = |start: u64| {
        [0, 1].map(|number| {
            let mut builder = rank(number, 2);
            builder.process().started_unix_ns += start;
            builder
        })
    };
    let runs = |builders: Vec<Builder>| {
        let runs = job::into_runs(named(&builders)).into_iter();
        Vec::from_iter(runs.map(|run| String::from_iter(run.into_iter().map(|it| it.0))))
    };
    let both = |start| job(0).into_iter().chain(job(start)).collect();
    assert_eq!(runs(both(SECOND)), ["t0t1", "t2t3"]);
    assert_eq!(runs(both(0)), ["t0t1", "t2t3"]);
    assert_eq!(runs(job(0).into()), ["t0", "t1"]);
}

#[test]
fn a_kind_of_event_that_one_process_lacks_is_incomplete_in_the_job() {
    let mut ranks = [rank(0, 2), rank(1, 2)];
    ranks[0]
        .events
        .push(Event::Recording(EventKind::Times, Ok(())));
    ranks[1]
        .events
        .push(Event::Recording(EventKind::Times, Err("no CUPTI".into())));
    assert_eq!(
        merged(&ranks).recordings[&EventKind::Times],
        Err("in rank 1, no CUPTI".into())
    );
}

#[test]
fn a_neighbours_reads_are_of_the_exporters_allocation() {
    let mut ranks = [rank(0, 2), rank(1, 2)];
    map(&mut ranks[0], 64, 4, 2, 0, true);
    ranks[0].launch(GpuId(0), "halo", &[65, 99], &[]);
    map(&mut ranks[1], 16, 4, 1, 0, false);
    ranks[1]
        .events
        .push(Event::Export(MemoryId(1), MemoryId(2)));
    let trace = merged(&ranks);
    let [home] = Vec::from_iter(trace.allocations.values())[..] else {
        panic!()
    };
    assert_eq!(
        (home.gpu, trace.process_at(home.address)),
        (Some(GpuId(1)), ProcessId(1))
    );
    assert_eq!(
        pages(&trace.collections[0].reads),
        [99, home.address / PAGE + 1]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    /// Processes map, unmap and touch parts of three memories, and reuse a few addresses.
    #[test]
    fn two_touches_are_of_one_page_just_if_they_are_of_one_physical_page(
        steps in prop::collection::vec((0..2usize, 0..3u64, 0..3u64, 0..3u64, 0..4u8), 0..40),
    ) {
        let mut ranks = [rank(0, 2), rank(1, 2)];
        let mut slots = BTreeMap::<_, (AllocationId, u64, u64)>::new();
        let mut touched = [Vec::new(), Vec::new()];
        for (process, slot, memory, offset, choice) in steps {
            let (builder, first) = (&mut ranks[process], 16 * (slot + 1));
            match slots.get(&(process, slot)) {
                None => {
                    let id = map(builder, first, 2, memory.into(), offset, choice == 0);
                    slots.insert((process, slot), (id, memory, offset));
                }
                Some(&(id, ..)) if choice == 0 => {
                    builder.free(id);
                    slots.remove(&(process, slot));
                }
                Some(&(_, memory, offset)) => {
                    let page = u64::from(choice % 2);
                    builder.launch(GpuId(0), "k", &[first + page], &[]);
                    touched[process].push((memory, offset + page));
                }
            }
        }
        let trace = merged(&ranks);
        let mut epochs = Vec::from_iter(&trace.collections);
        epochs.sort_by_key(|it| it.launch);
        let seen = Vec::from_iter(epochs.iter().map(|epoch| {
            let (address, now) = (pages(&epoch.reads)[0] * PAGE, trace.launches[&epoch.launch].submitted);
            let holders = trace.allocations.values().filter(|it| {
                (it.address..=it.last_address()).contains(&address)
                    && it.start <= now
                    && trace.frees.get(&it.id).is_none_or(|freed| now < *freed)
            });
            (Vec::from_iter(holders.map(|it| it.id)), address)
        }));
        prop_assert!(seen.iter().all(|(holders, _)| holders.len() == 1), "{seen:x?}");
        let physical = touched.concat();
        let pairs = BTreeSet::from_iter(physical.iter().zip(&seen));
        prop_assert_eq!(pairs.len(), BTreeSet::from_iter(&physical).len());
        prop_assert_eq!(pairs.len(), BTreeSet::from_iter(&seen).len());
    }
}
