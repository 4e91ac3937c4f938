//! The driver, its GPUs, and which of them can reach each other.

use std::ffi::{CStr, c_int};
use std::process::Command;

use anyhow::Result;
use uvmprof_cuda_abi::DeviceAttribute;

use super::driver::{self, attribute, call};
use super::finding::{Finding, Verdict};
use super::subprocess::Runner;

pub const STEP: &str = "gpus";
pub const OLDEST_MAJOR: c_int = 7;
const OLDEST_DRIVER: Version = Version(12, 0);

/// The first whose words are in a failure. The numbers are `CUresult`s.
const FIXES: [(&str, &str); 7] = [
    (
        "does not load",
        "install NVIDIA's driver, or in a container pass `--gpus all`; with no GPU, add `--virtual-gpus N`",
    ),
    ("lacks", "install a driver for CUDA 12.0 or later"),
    (
        "failed with error 34",
        "this libcuda.so.1 is the toolkit's stub; take its `stubs` folder out of LD_LIBRARY_PATH",
    ),
    (
        "failed with error 100",
        "check CUDA_VISIBLE_DEVICES and that your job was given a GPU; with no GPU, add `--virtual-gpus N`",
    ),
    (
        "failed with error 802",
        "start NVIDIA's fabric manager (`systemctl start nvidia-fabricmanager`)",
    ),
    (
        "failed with error 803",
        "the driver's library and kernel module differ in version; reboot, or reinstall the driver",
    ),
    (
        "",
        "see whether `nvidia-smi` works and what `dmesg` says; the driver may need reloading or reinstalling",
    ),
];

/// Of CUDA.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Version(pub u32, pub u32);

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        let (major, minor) = text.split_once('.')?;
        Some(Self(major.parse().ok()?, minor.parse().ok()?))
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "CUDA {}.{}", self.0, self.1)
    }
}

/// In the other process: prints a line for each fact, with its kind first.
pub fn describe() -> Result<()> {
    let mut version = 0;
    call!(cuDriverGetVersion(&mut version));
    let is_virtual = driver::function::<*const ()>("uvmprof_virtual_driver").is_ok();
    let kind = if is_virtual { "virtual" } else { "real" };
    println!("{kind} {}.{}", version / 1000, version % 1000 / 10);
    let devices = driver::devices()?;
    for (ordinal, &device) in devices.iter().enumerate() {
        let mut name = [0; 256];
        call!(cuDeviceGetName(name.as_mut_ptr(), 255, device));
        let name = CStr::from_bytes_until_nul(&name)?.to_string_lossy();
        let (major, minor) = (
            attribute(device, DeviceAttribute::ComputeCapabilityMajor)?,
            attribute(device, DeviceAttribute::ComputeCapabilityMinor)?,
        );
        let kind = match attribute(device, DeviceAttribute::ConcurrentManagedAccess)? {
            _ if major < OLDEST_MAJOR => "old",
            0 => "unpaged",
            _ => "fit",
        };
        println!("{kind} gpu{ordinal}: {name}, compute capability {major}.{minor}");
        for (other, &peer) in devices
            .iter()
            .enumerate()
            .filter(|(other, _)| *other != ordinal)
        {
            let mut can = 0;
            call!(cuDeviceCanAccessPeer(&mut can, device, peer));
            println!(
                "{} gpu{ordinal} to gpu{other}",
                if can == 0 { "apart" } else { "peers" }
            );
        }
    }
    Ok(())
}

/// Also gives the version of a real driver.
pub fn check(runner: &Runner, mut step: Command) -> (Vec<Finding>, Option<Version>) {
    let outcome = runner.run(&mut step);
    let facts = |kind: &str| {
        let lines = outcome
            .stdout
            .lines()
            .filter_map(|line| line.split_once(' '));
        Vec::from_iter(lines.filter(|(it, _)| *it == kind).map(|(_, fact)| fact))
    };
    let version_if = |kind| Version::parse(facts(kind).first()?);
    let real = version_if("real");
    let driver = |verdict, text| Finding::new("driver", verdict, text);
    let mut findings = vec![match (&outcome.failure, real) {
        (Some(failure), _) => {
            let fix = FIXES.iter().find(|(words, _)| failure.contains(words));
            let failed = driver(Verdict::Failed, failure.clone()).fix(fix.map_or("", |it| it.1));
            return (vec![failed], real);
        }
        (None, Some(old)) if old < OLDEST_DRIVER => driver(Verdict::Failed, format!("for {old}"))
            .fix(&format!("install a driver for {OLDEST_DRIVER} or later")),
        (None, Some(version)) => driver(Verdict::Good, format!("for {version}")),
        (None, None) => driver(
            Verdict::Good,
            "virtual: simulated on the CPU, not hardware".into(),
        ),
    }];

    let gpus = |verdict, kind| {
        let listed = facts(kind).join("\n");
        (!listed.is_empty()).then(|| Finding::new("GPUs", verdict, listed))
    };
    let usable = facts("fit").len() + facts("unpaged").len();
    let too_old = if usable > 0 {
        Verdict::Limited
    } else {
        Verdict::Failed
    };
    findings.extend(gpus(Verdict::Good, "fit"));
    findings.extend(gpus(Verdict::Limited, "unpaged").map(|it| {
        it.fix("these do not page on demand, as under WSL, and the model assumes that they do; use native Linux")
    }));
    findings.extend(
        gpus(too_old, "old")
            .map(|it| it.fix("recording needs compute capability 7.0; use other GPUs")),
    );
    if findings.len() == 1 {
        findings.push(Finding::new("GPUs", Verdict::Failed, "none").fix(FIXES[3].1));
    }

    let peers = |verdict, text: &str| Finding::new("peer access", verdict, text);
    findings.push(match (facts("peers").len(), facts("apart")) {
        (0, apart) if apart.is_empty() => peers(Verdict::Good, "not needed, with one GPU"),
        (_, apart) if apart.is_empty() => peers(Verdict::Good, "between all GPUs"),
        (together, apart) => peers(
            Verdict::Limited,
            &format!("missing in {} of {} directions, such as {}", apart.len(), apart.len() + together, apart[0]),
        )
        .fix("recording needs none, but pages move through the host; `nvidia-smi topo -m` shows the links"),
    });
    (findings, real)
}
