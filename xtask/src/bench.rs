//! Sets up the benchmark, which is the package in `xtask/bench`.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{fetch, toolkit};

pub fn run(shell: &Shell, measures: &[String]) -> Result<()> {
    let target = crate::target();
    toolkit::choose_host_compiler(shell)?;
    shell.set_var("UVMPROF_HOME", target.join("tmp/home"));
    shell.set_var(
        crate::environment::TOOLKITS,
        toolkit::cuda(toolkit::VERSIONS[0])?,
    );
    if measures.is_empty() || measures.iter().any(|name| name == "import") {
        let nsys = "nsight-compute-2024.3.2/host/target-linux-x64/nsys";
        shell.set_var(
            "UVMPROF_BENCH_NSYS",
            fetch::packages("nsight-compute")?.join(nsys),
        );
    }
    if measures.is_empty() || measures.iter().any(|name| name == "page") {
        crate::web::install(shell)?;
    }
    let packages = ["--package=uvmprof", "--package=uvmprof-bench"];
    cmd!(shell, "cargo build --release --locked {packages...}").run()?;
    Ok(cmd!(shell, "{target}/release/uvmprof-bench {measures...}").run()?)
}
