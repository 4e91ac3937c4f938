//! A job with a process for each GPU, whose ranks share memory, against the virtual GPUs' log.

use std::process::Command;
use std::{fs, thread};

use uvmprof_check::{check_job, on_virtual_gpus, run};

use super::*;

const RANKS: u32 = 3;
/// Not in the order of the ranks, so that only UUIDs can line the GPUs up.
const GPU_OF_RANK: [&str; RANKS as usize] = ["2", "0", "3"];

/// Starts all ranks together, with Open MPI's variables, and gives what they print.
fn launch(command: impl Fn() -> Command + Sync) -> Vec<String> {
    let start = |rank: usize| {
        let mut command = command();
        command
            .env("OMPI_COMM_WORLD_RANK", rank.to_string())
            .env("OMPI_COMM_WORLD_SIZE", RANKS.to_string())
            .env("PMIX_NAMESPACE", "ring")
            .env("CUDA_VISIBLE_DEVICES", GPU_OF_RANK[rank]);
        run(&mut command).unwrap().success().unwrap().stdout
    };
    thread::scope(|scope| {
        let ranks =
            Vec::from_iter((0..GPU_OF_RANK.len()).map(|rank| scope.spawn(move || start(rank))));
        ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
    })
}

#[test]
fn a_jobs_accesses_and_matrix_are_those_of_its_log() {
    let bench = bench();
    bench.run("nvcc -arch=sm_80 -cudart=shared @/harness/ranks.cu -lcuda -o plain");
    bench.run("uvmprof-cc -arch=sm_80 @/harness/ranks.cu -lcuda -o probed");
    let printed = launch(|| {
        let mut plain = bench.command("./plain");
        on_virtual_gpus(&mut plain, 4)
            .unwrap()
            .env("UVMPROF_VIRTUAL_LOG", "log");
        plain
    });
    assert_eq!(printed[0], "rank 0 reused addresses\n");
    let recorded =
        launch(|| bench.command("uvmprof run --virtual-gpus 4 -o job.uvmprof -- ./probed"));
    assert_eq!(recorded, printed);

    let log = fs::read_to_string(bench.path("log")).unwrap();
    let traces =
        Vec::from_iter((0..RANKS).map(|rank| bench.path(&format!("job.rank{rank}.uvmprof"))));
    let (_, matrix) = check_job(UVMPROF.as_ref(), &log, &traces).unwrap();
    // A rank touches 43 pages of its own, and 8 more than its rank of the previous one's.
    assert_eq!(matrix, [[51, 9, 8], [9, 52, 10], [8, 10, 53]]);

    // The comparison can fail: here no process of the log shares anything.
    let unshared = log.lines().filter(|line| !line.contains(r#""share""#));
    let unshared = Vec::from_iter(unshared).join("\n");
    let error = check_job(UVMPROF.as_ref(), &unshared, &traces).unwrap_err();
    assert_mentions(&error.to_string(), &["accesses are missed"]);
}
