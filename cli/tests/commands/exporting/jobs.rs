//! Several traces as one table.

use serde_json::json;
use uvmprof_trace::{LaunchId, Mapping, MemoryId};

use super::*;

const BASE: u64 = 0x7f3a_0000_0000;

/// Three GPUs touch random pages: of packed allocations, of none, and at a reused address.
fn rank(seed: u64, rank: Option<u32>) -> Builder {
    let (mut builder, mut random) = (Builder::new(3), fastrand::Rng::with_seed(seed));
    (builder.process().rank, builder.process().host) = (rank, format!("node{seed}"));
    builder.allocate("low", Memory::Managed, BASE, 30 * 4096 + 256);
    builder.allocate("packed", Memory::Device, BASE + 30 * 4096 + 256, 9 * 4096);
    for _ in 0..3 {
        let reused = builder.allocate("reused", Memory::Managed, BASE + 64 * 4096, 40 * 4096);
        for gpu in (0..3).map(GpuId) {
            let mut pages = || Vec::from_iter((0..15).map(|_| BASE / 4096 + random.u64(..140)));
            builder.launch(gpu, "k", &pages(), &pages());
            builder.copy(gpu, &pages(), &[]);
        }
        builder.free(reused);
    }
    builder
}

/// As the first release's manual gave it.
const MATRIX_OF_EACH_PROCESS: &str = "
    WITH runs AS (
        SELECT DISTINCT trace, agent, filed_under, address::BIGINT // 4096 AS first, pages
        FROM read_parquet('accesses.parquet/*/*.parquet', hive_partitioning = true)
        WHERE via = 'kernel'
    ), touched AS (
        SELECT DISTINCT trace, agent, filed_under, unnest(range(first, first + pages)) AS page
        FROM runs
    )
    SELECT a.trace, a.agent AS one, b.agent AS other, count(*) AS pages
    FROM touched a JOIN touched b
        ON a.trace = b.trace AND a.page = b.page AND a.filed_under IS NOT DISTINCT FROM b.filed_under
    GROUP BY ALL ORDER BY ALL";

#[test]
fn a_jobs_table_still_gives_each_process_its_matrix() {
    let query = MATRIX_OF_EACH_PROCESS;
    let bench = bench();
    let traces = ["a", "b", "c", "d"];
    for (seed, (name, number)) in (0..).zip(traces.iter().zip([Some(0), Some(1), Some(1), None])) {
        save(&bench, name, &rank(seed, number));
    }
    for size in ["4096", "65536"] {
        let mut cells = Vec::new();
        for trace in traces {
            let report = json(&bench, &format!("report {trace} --page-size {size}"));
            for (one, other) in (0..9).map(|cell| (cell / 3, cell % 3)) {
                let pages = &report["sharing"]["matrix"][one][other];
                let [one, other] = [one, other].map(|gpu| format!("gpu{gpu}"));
                cells.push(json!({ "trace": trace, "one": one, "other": other, "pages": pages }));
            }
        }
        bench.run(&format!(
            "uvmprof export a b c d --table accesses --page-size {size} -o accesses.parquet"
        ));
        assert_eq!(duckdb(&bench, &query.replace("4096", size)), cells);
        fs::remove_dir_all(bench.path("accesses.parquet")).unwrap();
    }
}

#[test]
fn partitions_read_as_the_table_that_other_formats_give() {
    let bench = bench();
    let traces = [("a", Some(3)), ("b", Some(3)), ("c", None), ("d", Some(10))];
    for (seed, (name, number)) in (0..).zip(traces) {
        save(&bench, name, &rank(seed, number));
    }
    bench.run("uvmprof export a b c d --table allocations -o new/folder/");
    let rows = duckdb(
        &bench,
        "FROM read_parquet('new/folder/*/*.parquet', hive_types = {'rank': BIGINT}) ORDER BY allocation",
    );
    assert_eq!(
        Value::from(rows.clone()),
        json(&bench, "export a b c d --table allocations")
    );
    let origins = rows
        .iter()
        .step_by(5)
        .map(|row| json!([row["trace"], row["host"], row["rank"]]));
    assert_eq!(
        Value::from_iter(origins),
        json!([
            ["a", "node0", 3],
            ["b", "node1", 3],
            ["d", "node3", 10],
            ["c", "node2", null]
        ])
    );

    fs::create_dir(bench.path("empty")).unwrap();
    bench.run("uvmprof export d --table allocations -o empty");
    let mut alone = rows[10..15].to_vec();
    (alone.iter_mut().zip(1..)).for_each(|(row, id)| row["allocation"] = json!(id));
    assert_eq!(duckdb(&bench, "FROM 'empty/*/*.parquet'"), alone);
}

#[test]
fn no_folder_is_left_half_written_or_mixed_with_an_earlier_one() {
    let bench = bench();
    save(&bench, "a", &rank(0, Some(0)));
    save(&bench, "b", &rank(1, Some(1)));
    let export = |rest| {
        bench.attempt(&format!(
            "uvmprof export --table launches --format parquet {rest}"
        ))
    };
    let files = || bench.run("/bin/ls -AR").stdout;
    let before = files();
    assert_fails(export("a absent -o out"), 1, &["cannot read absent"]);
    assert_fails(export("a b"), 1, &["name it with -o"]);
    assert_fails(export("a b -o a"), 1, &["a is a file"]);
    assert_eq!(files(), before);

    export("a b -o out").success().unwrap();
    let before = files();
    assert_fails(export("b -o out"), 1, &["out is not empty", "remove it"]);
    assert_eq!(files(), before);
}

/// Each of three ranks sees only its own GPU. It writes its four pages, and reads some of those of
/// the next, through a mapping at another address.
fn save_ring(bench: &Bench, job: &str, halo: u64) {
    for number in 0..3 {
        let mut builder = Builder::new(1);
        let process = builder.process();
        (process.rank, process.ranks, process.job) = (Some(number), Some(3), Some(job.into()));
        if let Event::Gpu(gpu) = &mut builder.events[1] {
            gpu.uuid = [number as u8 + 1; 16];
        }
        let [own, next] = [(0, false), (1, true)].map(|(step, is_imported)| {
            let address = BASE + u64::from(step) * (2 << 20);
            let allocation = builder.allocate("grid", Memory::Device, address, 4 * 4096);
            let memory = MemoryId(((number + step) % 3).into());
            let mapping = Mapping {
                allocation,
                memory,
                offset: 0,
                is_imported,
            };
            builder.events.push(Event::Mapping(mapping));
            address / 4096
        });
        // The last is in no allocation.
        let written = [own, own + 1, own + 2, own + 3, own + 9];
        builder.launch(
            GpuId(0),
            "relax",
            &Vec::from_iter(next..next + halo),
            &written,
        );
        save(bench, &format!("{job}.rank{number}.uvmprof"), &builder);
    }
}

fn ranks_of(job: &str) -> String {
    [2, 0, 1]
        .map(|rank| format!("{job}.rank{rank}.uvmprof"))
        .join(" ")
}

#[test]
fn a_job_has_one_matrix_in_reports_tables_and_the_manuals_query() {
    let bench = bench();
    save_ring(&bench, "job", 2);
    let job = ranks_of("job");
    let report = json(&bench, &format!("report {job}"));
    let matrix = json!([[7, 2, 2], [2, 7, 2], [2, 2, 7]]);
    assert_eq!(report["sharing"]["matrix"], matrix);
    assert!(
        report["gpus"][2]["uuid"]
            .as_str()
            .unwrap()
            .contains("03030303")
    );

    let rows = json(
        &bench,
        &format!("export {job} --table accesses --allocation 3"),
    );
    let facts =
        |row: &Value| json!(["rank", "agent", "kind", "address", "pages"].map(|it| &row[it]));
    let address = format!("{BASE:#x}");
    assert_eq!(
        Value::from_iter(rows.as_array().unwrap().iter().map(facts)),
        json!([
            [0, "gpu0", "read", address, 2],
            [1, "gpu1", "write", address, 4]
        ])
    );

    let manual = include_str!("../../../../docs/jobs.md");
    let query = manual.split("```").find_map(|it| it.strip_prefix("sql"));
    bench.run(&format!(
        "uvmprof export {job} --table accesses -o accesses.parquet"
    ));
    let cells = duckdb(&bench, query.unwrap());
    let pages = Vec::from_iter(cells.iter().map(|cell| &cell["pages"]));
    assert_eq!(json!(Vec::from_iter(pages.chunks(3))), matrix);

    for output in ["a.txt", "a.html"] {
        bench.run(&format!("uvmprof report {job} -o {output}"));
    }
    bench.run(&format!("uvmprof export {job} -o a.pftrace"));
    bench.run(&format!("uvmprof export {job} --figure matrix -o a.svg"));

    let story = format!("uvmprof report {job} --page {address}");
    assert_fails(
        bench.attempt(&story),
        1,
        &["several processes", "3 in rank 1"],
    );
    let story = bench.run(&format!("{story} --allocation 3")).stdout;
    assert_mentions(&story, &[&format!("Page {address}"), "gpu0", "gpu1"]);
    assert!(!story.contains("gpu2"), "{story}");
}

#[test]
fn jobs_are_compared_whole_and_never_mixed() {
    let bench = bench();
    save_ring(&bench, "before", 3);
    save_ring(&bench, "after", 1);
    let compared = bench.run(&format!(
        "uvmprof compare {} {}",
        ranks_of("before"),
        ranks_of("after")
    ));
    assert_mentions(
        &compared.stdout,
        &[
            "after.rank* against before.rank*",
            "Shared pages fell from 9 to 3",
        ],
    );

    fs::copy(bench.path("after.rank0.uvmprof"), bench.path("copy")).unwrap();
    for command in [
        "report",
        "export --table launches",
        "export --table statistics",
    ] {
        let given =
            |traces| bench.attempt(&format!("uvmprof {command} after.rank0.uvmprof {traces}"));
        assert_fails(
            given("before.rank1.uvmprof"),
            1,
            &["before.rank1.uvmprof are from different jobs"],
        );
        assert_fails(given("copy"), 1, &["and copy are the same trace"]);
        assert_fails(
            given("after.rank2.uvmprof"),
            0,
            &["rank 1 of the job's 3 is missing"],
        );
    }
}

#[test]
fn launches_that_all_run_at_once_have_a_row_each() {
    let (bench, mut builder) = (bench(), Builder::new(1));
    for id in 0..300 {
        builder.launch(GpuId(0), "k", &[1], &[]).overlapping =
            (id + 1..300).map(LaunchId).collect();
    }
    save(&bench, "trace", &builder);
    let export = bench.run("uvmprof export trace --table launches");
    // The last 17 epochs each name at most 16 others, which keep their rows.
    assert_eq!(export.stdout.lines().count(), 1 + 300 + 16 * 17 / 2);
    assert_mentions(
        &export.stderr,
        &["in 283 of the epochs", "--table overlaps"],
    );
    let rows = json(&bench, "export trace --table overlaps");
    let spans = rows
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["launch"], it["first_epoch"], it["last_epoch"]]));
    assert_eq!(
        Value::from_iter(spans),
        Value::from_iter((0..300).map(|id| json!([id, 0, id])))
    );
}
