//! Small allocations on one page, in a recorded program.

use serde_json::json;

use super::json;
use crate::*;

#[test]
fn the_allocations_that_take_turns_on_a_page_are_named_and_no_other() {
    let bench = bench();
    bench.run("uvmprof-cc --uvmprof-detail -arch=sm_80 @/model/small.cu -o app");
    for option in ["", "--detail"] {
        bench.run(&format!(
            "uvmprof run --force --virtual-gpus 2 {option} -o trace -- ./app"
        ));
        let report = json(&bench, "report trace");
        assert_eq!(report["sharing"]["matrix"], json!([[1, 1], [1, 1]]));
        let touched = [0, 1, 2].map(|index| &report["allocations"][index]["touched_by_gpu"]);
        assert_eq!(json!(touched), json!([[0, 0], [1, 0], [0, 1]]), "{option}");
        assert_mentions(
            &bench
                .run("uvmprof report --all trace --allocation pears")
                .stdout,
            &[
                "3* pears",
                "Used by gpu0: apples. Used by gpu1: pears.",
                "apples, pears cpu gpu0-1",
            ],
        );
        let compared = json(&bench, "compare trace trace");
        let moved = |name: &str| {
            let rows = compared["differences"].as_array().unwrap().iter();
            let mut own =
                rows.filter(|it| it["name"].as_str().is_some_and(|it| it.starts_with(name)));
            own.find(|it| it["figure"] == "migrated_bytes")
                .map_or(0.0, |it| it["value"].as_f64().unwrap())
        };
        assert_eq!(
            ["idle", "apples", "pears"].map(moved),
            [0.0, 9.0, 9.0].map(|moves| moves * 4096.0)
        );
        let rows = json(&bench, "export trace --table accesses --kernel count");
        for row in rows.as_array().unwrap() {
            let id = if row["agent"] == "gpu0" { 2 } else { 3 };
            assert_eq!(
                (&row["allocation"], &row["credited"]),
                (&json!(id), &json!(id.to_string()))
            );
        }
    }
}
