//! The CPU's part, on virtual GPUs.

use std::collections::BTreeSet;

use uvmprof_trace::{EventKind, HostEpoch, PageSet};

use crate::*;

#[test]
fn virtual_gpus_see_each_page_that_any_code_touches() {
    assert_watched("");
}

#[test]
fn hooks_hide_nothing_of_what_other_code_touches() {
    assert_watched("--uvmprof-host");
}

fn assert_watched(option: &str) {
    let bench = bench();
    bench.run(&format!(
        "uvmprof-cc {option} -arch=sm_80 @/cpu/watched.cu -o app -lpthread"
    ));
    let (finished, trace) = bench.record("./app", 1);
    assert!(trace.has(EventKind::HostAccesses) && trace.has(EventKind::WatchedPages));
    assert_eq!(trace.gaps, [""; 0]);
    let all = |kind: fn(&HostEpoch) -> &PageSet| {
        let runs = trace.host_epochs.iter().flat_map(|it| kind(it).runs());
        BTreeSet::from_iter(runs.flat_map(|run| run.start().0..=run.end().0))
    };
    let mut kinds = [all(|it| &it.reads), all(|it| &it.writes)];
    assert_eq!(finished.stdout.lines().count(), 9);
    for line in finished.stdout.lines() {
        let (case, address) = line.rsplit_once(":0x").unwrap();
        let first = u64::from_str_radix(address, 16).unwrap() >> 12;
        let mut seen = kinds.each_mut().map(|pages| {
            let own = (0..10).filter(|page| pages.remove(&(first + page)));
            String::from_iter(own.map(|page| page.to_string()))
        });
        let (reads, writes) = case.split_once(':').unwrap().1.split_once(':').unwrap();
        // Hooks also see that a written page was read.
        let is_due = |page| option.is_empty() || reads.contains(page) || !writes.contains(page);
        seen[0].retain(is_due);
        assert_eq!(seen, [reads, writes], "{case}");
    }
    assert_eq!(kinds, [BTreeSet::new(), BTreeSet::new()]);
}
