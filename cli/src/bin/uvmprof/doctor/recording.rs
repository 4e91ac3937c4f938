//! Records a kernel with a known answer on each GPU, through the real rewriter and recorder.
//!
//! ```text
//! pages   0 1 2         3 4 5             6 7 8
//!         all GPUs read  gpu0 writes       gpu1 writes …
//! ```

use std::ffi::CString;
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::Command;
use std::ptr;

use anyhow::{Context, Result, ensure};
use uvmprof_cuda_abi::{DeviceAttribute, Handle};
use uvmprof_report::counted;
use uvmprof_trace::{EventKind, GpuId, Launcher, Memory, Page, PageSize, Trace, TraceName};

use super::driver::{self, attribute, call};
use super::finding::{Finding, Verdict};
use super::gpus::OLDEST_MAJOR;
use super::subprocess::Runner;

pub const STEP: &str = "recording";
const PAGES: u32 = 3;
const PAGE: PageSize = PageSize::KiB4;
const LAUNCHED: &str = "launched on ";
const MEM_ATTACH_GLOBAL: u32 = 1;

/// In the other process.
pub fn launch() -> Result<()> {
    let probed =
        uvmprof_instrument::ptx::instrument(include_str!("copy_pages.ptx"), &Default::default())?;
    let (ptx, devices) = (CString::new(probed.text)?, driver::devices()?);
    let part = u64::from(PAGES) * PAGE.bytes();
    let words = |start: u64| {
        (start..start + part)
            .step_by(PAGE.bytes() as usize)
            .map(|at| at as *mut u32)
    };
    let mut from = 0;
    for (ordinal, &device) in (0..).zip(&devices) {
        if attribute(device, DeviceAttribute::ComputeCapabilityMajor)? < OLDEST_MAJOR {
            continue;
        }
        let [mut context, mut module, mut kernel] = [Handle::NULL; 3];
        call!(cuDevicePrimaryCtxRetain(&mut context, device));
        call!(cuCtxSetCurrent(context));
        if from == 0 {
            // Large enough to start on a page of its own.
            let bytes = PageSize::MiB2.bytes();
            call!(cuMemAllocManaged(&mut from, bytes, MEM_ATTACH_GLOBAL));
            // SAFETY: the words are in managed memory, and no kernel is running.
            words(from)
                .zip(1..)
                .for_each(|(word, value)| unsafe { word.write(value) });
        }
        let to = from + (ordinal + 1) * part;
        let arguments = [&from, &to];
        call!(cuModuleLoadData(&mut module, ptx.as_ptr().cast()));
        call!(cuModuleGetFunction(
            &mut kernel,
            module,
            c"copy_pages".as_ptr()
        ));
        call!(cuLaunchKernel(
            kernel,
            1,
            1,
            1,
            PAGES,
            1,
            1,
            0,
            Handle::NULL,
            arguments.as_ptr().cast(),
            ptr::null()
        ));
        call!(cuCtxSynchronize());
        // SAFETY: as above.
        let copied = words(to).map(|word| unsafe { word.read_volatile() });
        ensure!(
            copied.eq(1..=PAGES),
            "the kernel gave a wrong result on gpu{ordinal}"
        );
        println!("{LAUNCHED}{ordinal}");
    }
    Ok(())
}

pub fn check(runner: &Runner, mut step: Command, trace: &Path) -> Vec<Finding> {
    let outcome = runner.run(&mut step);
    let ordinals = outcome
        .stdout
        .lines()
        .filter_map(|line| line.strip_prefix(LAUNCHED)?.parse().ok());
    let gpus = Vec::from_iter(ordinals.map(GpuId));
    let failed = |text, fix| vec![Finding::new("recording", Verdict::Failed, text).fix(fix)];
    if let Some(failure) = outcome.failure {
        return failed(
            failure,
            "check that the GPUs are free and have managed memory; if it works with UVMPROF_CUPTI=off, \
             keep that set; if other CUDA programs run, report this as a bug",
        );
    }
    let read = crate::query::read(&TraceName(trace).of_rank(Launcher::detect().map(|it| it.rank)));
    match read.and_then(|trace| compare(&trace, &gpus).map(|()| trace)) {
        Ok(trace) => {
            let gpus = counted(
                gpus.len() as u64,
                if trace.process.virtual_gpus {
                    "virtual GPU"
                } else {
                    "GPU"
                },
            );
            let exact = format!("a kernel's pages are exact on {gpus}");
            vec![
                Finding::new("recording", Verdict::Good, exact),
                check_cupti(&trace),
            ]
        }
        Err(error) => failed(
            format!("{error:#}"),
            "if this names no other fix, report it as a bug",
        ),
    }
}

fn compare(trace: &Trace, gpus: &[GpuId]) -> Result<()> {
    let gaps = trace
        .gaps
        .iter()
        .fold(String::new(), |all, gap| all + "\n" + gap);
    let managed = trace
        .allocations
        .values()
        .find(|it| it.memory == Memory::Managed);
    let first = PAGE.page_at(
        managed
            .with_context(|| format!("no allocation was seen{gaps}"))?
            .address,
    );
    let part = |number: u32| -> [RangeInclusive<Page>; 1] {
        let start = first.0 + u64::from(number * PAGES);
        [Page(start)..=Page(start + u64::from(PAGES) - 1)]
    };
    for &gpu in gpus {
        let epoch = trace.collections.iter().find(|epoch| epoch.gpu == gpu);
        let epoch =
            epoch.with_context(|| format!("the launch on {gpu} was not collected{gaps}"))?;
        ensure!(
            epoch.reads.runs().eq(part(0)) && epoch.writes.runs().eq(part(gpu.0 + 1)),
            "the pages recorded on {gpu} are not those that its kernel touched{gaps}"
        );
    }
    Ok(())
}

fn check_cupti(trace: &Trace) -> Finding {
    let finding = |verdict, text: &str| Finding::new("CUPTI", verdict, text);
    match (trace.recordings.get(&EventKind::Migrations), trace.migrations.len() as u64) {
        (Some(Err(why)), _) => finding(Verdict::Limited, &format!("migrations will be modelled, not measured: {why}")),
        (_, 0) => finding(Verdict::Limited, "it starts, but reported none of the kernel's migrations")
            .fix("try the CUPTI of the driver's own CUDA version, with UVMPROF_CUPTI; `report --source modelled` needs none"),
        (_, count) => finding(Verdict::Good, &format!("measured {}", counted(count, "migration"))),
    }
}
