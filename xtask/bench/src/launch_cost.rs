//! The time that a repeated launch takes the host, against a driver that does nothing.

use anyhow::{Result, ensure};
use uvmprof_check::{Bench, WorkloadOutput, run};

use crate::row::Row;

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let host = "nvcc -O2 -cudart=none -Wno-deprecated-gpu-targets";
    bench.run(&format!("{host} -shared -Xcompiler=-fPIC -Xlinker=-soname,libcuda.so.1 @/suite/idle_driver.cpp -o libcuda.so.1"));
    bench.run(&format!(
        "{host} @/suite/launch_cost.cpp -L. -l:libcuda.so.1 -o launch_cost"
    ));
    bench.run("uvmprof-cc -arch=sm_80 -ptx @/suite/suite.cu -o launched.ptx");
    let microseconds = |recorder: &str| -> Result<f64> {
        let mut command = bench.command(&format!("{recorder}./launch_cost launched.ptx"));
        let finished = run(command
            .env("LD_LIBRARY_PATH", ".")
            .env("UVMPROF_CUPTI", "off"))?
        .success()?;
        Ok(WorkloadOutput::parse(&finished.stdout)?.seconds * 1e6)
    };
    let plain = microseconds("")?;
    let with_hmm = microseconds("uvmprof run -f -o trace -- env HMM=1 ")? - plain;
    let added = microseconds("uvmprof run -f -o trace -- ")? - plain;
    let trace = bench.trace("trace");
    let probed = trace.launches.values().filter(|it| it.repeats.is_none());
    ensure!(
        trace.launches.len() > 1 && probed.count() == 1,
        "the launches were not repeated: {:?}",
        trace.gaps
    );
    Ok(vec![
        Row::new("host time added to a repeated launch", added, " µs").at_most(1.0),
        Row::new("if the GPU reaches pageable memory", with_hmm, " µs"),
    ])
}
