//! Every `.cu` file in `testdata/programs` and `testdata/virtual` is a test with each toolkit,
//! optimised with one and under `-G` with the other: its trace must equal the access log of its
//! build without probes.
//!
//! A line `// nvcc: FLAGS` adds flags, and `// gpus: N` sets the number of GPUs.

use std::fs;
use std::path::Path;

use libtest_mimic::{Arguments, Failed, Trial};
use uvmprof_check::{Bench, ExampleOutput, testdata, toolkits};

/// With machine code for both, so that the real ptxas must accept the probes for both.
const TARGETS: &str = "-arch=compute_80 -code=compute_80,sm_80,sm_90";

fn main() {
    let mut trials = Vec::new();
    for (folder, gpus) in [("programs", 4), ("virtual", 2)] {
        let files = fs::read_dir(testdata(folder)).unwrap();
        let mut sources: Vec<_> = files
            .map(|entry| format!("{folder}/{}", entry.unwrap().file_name().display()))
            .collect();
        sources.retain(|source| source.ends_with(".cu"));
        sources.sort();
        for (index, source) in sources.into_iter().enumerate() {
            for (toolkit, flags) in toolkits()
                .into_iter()
                .zip(["-O2", "-G"].into_iter().cycle().skip(index))
            {
                let name = format!(
                    "{source} {} {flags}",
                    toolkit.file_name().unwrap().display()
                );
                let source = source.clone();
                trials.push(Trial::test(name, move || {
                    check(&source, &toolkit, flags, gpus)
                }));
            }
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn check(source: &str, toolkit: &Path, flags: &str, gpus: u32) -> Result<(), Failed> {
    let text = fs::read_to_string(testdata(source))?;
    let setting = |prefix| text.lines().find_map(|line| line.strip_prefix(prefix));
    let gpus = setting("// gpus: ").map_or(Ok(gpus), str::parse)?;
    let flags = format!(
        "{flags} {} @/{source}",
        setting("// nvcc: ").unwrap_or_default()
    );
    let is_example = text.contains("#include \"example.h\"");
    let arguments = if is_example { "1 --check" } else { "" };

    let bench = Bench::new(env!("CARGO_BIN_EXE_uvmprof"), toolkit);
    bench.run(&format!("nvcc -arch=sm_80 -cudart=shared {flags} -o plain"));
    bench.run(&format!("uvmprof-cc {TARGETS} {flags} -o probed"));
    let (plain, log) = bench.log(&format!("./plain {arguments}"), gpus);
    let (probed, trace) = bench.record(&format!("./probed {arguments}"), gpus);

    let compared = log.truth_for(&trace)?.check(&trace)?;
    if is_example {
        let (plain, probed) = (
            ExampleOutput::parse(&plain.stdout)?,
            ExampleOutput::parse(&probed.stdout)?,
        );
        assert_eq!(probed.results, plain.results);
        assert_eq!(probed.claims.check(&trace)?, compared);
    } else {
        assert_eq!(probed.stdout, plain.stdout);
    }
    Ok(())
}
