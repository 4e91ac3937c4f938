//! What a trace says so that it can be merged with those of other processes.

use uvmprof_trace::{GpuId, Page, Trace, job};

use super::*;

fn traces_in(bench: &Bench) -> Vec<(String, Trace)> {
    let names = fs::read_dir(bench.path(""))
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap());
    names
        .filter(|name| name.ends_with(".uvmprof"))
        .map(|name| (name.clone(), bench.trace(&name)))
        .collect()
}

#[test]
fn accesses_to_lent_memory_are_to_the_lenders_allocations() {
    let bench = bench();
    bench.run("uvmprof-cc -arch=sm_80 @/harness/shared_memory.cu -lcuda -o app");
    bench.run("uvmprof run --virtual-gpus 1 ./app");
    let mut traces = traces_in(&bench);
    traces.sort_by_key(|(_, trace)| trace.launches.len());
    let [(_, lender), (_, borrower)] = &traces[..] else {
        panic!("{} traces", traces.len());
    };
    assert!(lender.process.job.is_some() && lender.process.job == borrower.process.job);
    // A handle that is opened twice is one allocation, which lives until its second close.
    assert_eq!((borrower.allocations.len(), borrower.frees.len()), (4, 2));
    assert!(borrower.mappings.iter().all(|it| it.is_imported));

    let job = job::merge(traces).unwrap();
    assert_eq!((job.allocations.len(), &job.gaps[..]), (4, &[][..]));
    let written = job
        .collections
        .iter()
        .map(|it| (it.writes.last(), it.writes.len()));
    let expected = (0..)
        .zip(job.allocations.values())
        .map(|(page, lent)| (Some(Page(lent.address / 4096 + page)), 1));
    assert_eq!(Vec::from_iter(written), Vec::from_iter(expected));
}

#[test]
fn a_trace_has_its_job_its_hosts_clock_and_all_the_gpus_links() {
    let mut bench = endings();
    let run =
        "uvmprof run -f --virtual-gpus 3 --virtual-property peerGroupSize=2 -o trace ./app status";
    let [first, second] = [(); 2].map(|()| {
        bench.attempt(run);
        bench.trace("trace")
    });
    assert_ne!(first.process.job, second.process.job);
    let clock = first.process.host_clock.unwrap();
    let monotonic_gap = second.process.host_clock.unwrap().start_ns - clock.start_ns;
    let calendar_gap = second.process.started_unix_ns - first.process.started_unix_ns;
    assert!(monotonic_gap > 0 && monotonic_gap.abs_diff(calendar_gap) < 1_000_000_000);
    assert_eq!(clock.boot_id.len(), 36);

    let (uuids, links) = (&first.topology.uuids, &first.topology.links);
    assert_eq!(
        (uuids.len(), uuids[0], links.len()),
        (3, first.gpus[&GpuId(0)].uuid, 6)
    );
    let peers = links
        .iter()
        .filter(|it| it.peer_access)
        .map(|it| (it.from.0, it.to.0));
    assert_eq!(Vec::from_iter(peers), [(0, 1), (1, 0)]);

    bench.environment.extend([
        ("SLURM_PROCID", "2"),
        ("SLURM_STEP_NUM_TASKS", "4"),
        ("SLURM_JOB_ID", "71"),
        ("SLURM_STEP_ID", "0"),
    ]);
    bench.attempt(run);
    let process = bench.trace("trace.rank2.uvmprof").process;
    assert_eq!(
        (process.rank, process.ranks, process.job.as_deref()),
        (Some(2), Some(4), Some("71.0"))
    );
}
