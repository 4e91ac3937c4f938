//! What checks the HTML report: Node, the packages of `report/web`, and browsers.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::fetch;

/// For each browser: the variable with its path, and its commands. The first is Debian's package too.
const BROWSERS: [(&str, &[&str]); 2] = [
    (
        "UVMPROF_TEST_CHROMIUM",
        &["chromium", "chromium-browser", "google-chrome"],
    ),
    ("UVMPROF_TEST_FIREFOX", &["firefox-esr", "firefox"]),
];

/// Puts Node on the shell's `PATH`, and names the browsers in its environment.
pub fn install(shell: &Shell) -> Result<()> {
    let path = shell.var_os("PATH").unwrap_or_default();
    // Its packages bring other programs, which must not hide the machine's.
    let node = fetch::packages("node-22")?;
    let bin = shell.create_dir(node.join("only-node"))?;
    for program in ["node", "npm"] {
        if !bin.join(program).exists() {
            symlink(node.join("bin").join(program), bin.join(program))?;
        }
    }
    let folders = [bin].into_iter().chain(env::split_paths(&path));
    shell.set_var("PATH", env::join_paths(folders)?);
    install_packages(shell)?;
    for (variable, commands) in BROWSERS {
        if shell.var_os(variable).is_none() {
            let path = browser(shell, commands)?.with_context(|| format!("the HTML report's tests need one of {commands:?}: install it, or give its path in {variable}"))?;
            shell.set_var(variable, path);
        }
    }
    Ok(())
}

pub fn lint(shell: &Shell) -> Result<()> {
    let _inside = shell.push_dir("report/web");
    Ok(cmd!(shell, "npm run --silent lint").run()?)
}

/// They go in `target/`, with a link where Node looks for them.
fn install_packages(shell: &Shell) -> Result<()> {
    let web = crate::root().join("report/web");
    let folder = shell.create_dir(crate::target().join("tools/web"))?;
    let (lock, receipt) = (web.join("package-lock.json"), folder.join("installed"));
    if fs::read(&receipt).ok() != Some(fs::read(&lock)?) {
        shell.copy_file(web.join("package.json"), &folder)?;
        shell.copy_file(&lock, &folder)?;
        let _inside = shell.push_dir(&folder);
        cmd!(shell, "npm ci --ignore-scripts --no-audit --no-fund").run()?;
        shell.copy_file(&lock, receipt)?;
    }
    let link = web.join("node_modules");
    if link.is_symlink() {
        fs::remove_file(&link)?;
    }
    if !link.exists() {
        symlink(folder.join("node_modules"), link)?;
    }
    Ok(())
}

fn browser(shell: &Shell, commands: &[&str]) -> Result<Option<PathBuf>> {
    let find = || commands.iter().find_map(|it| which::which(it).ok());
    let can_install = || {
        cmd!(shell, "id -u")
            .quiet()
            .read()
            .is_ok_and(|id| id == "0")
            && cmd!(shell, "apt-get --version").quiet().read().is_ok()
    };
    if find().is_none() && can_install() {
        let _quietly = shell.push_env("DEBIAN_FRONTEND", "noninteractive");
        cmd!(shell, "apt-get update -qq").run()?;
        let packages = [commands[0], "fonts-dejavu-core"];
        cmd!(
            shell,
            "apt-get install -qq --no-install-recommends {packages...}"
        )
        .run()?;
    }
    Ok(find())
}
