//! A placement that moves pages to a GPU only when it faults in their block twice in a row.

use std::error::Error;
use std::fs::File;
use std::io::BufReader;

use uvmprof_model::policy::{Decision, PageFault, Placement};
use uvmprof_model::{CPU, Cost, Model, Policy};
use uvmprof_trace::Trace;

struct SecondTouch;

impl Placement for SecondTouch {
    fn place(&self, fault: &PageFault<'_>) -> Decision {
        let is_again = fault.note() == fault.by as u32;
        match fault.holder() {
            Some(holder) if holder != CPU && !is_again => Decision::MapInPlace,
            _ => Decision::MoveTo(fault.by),
        }
    }

    fn remember(&self, fault: &PageFault<'_>) -> u32 {
        fault.by as u32
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("give a trace")?;
    let trace = Trace::read(BufReader::new(File::open(path)?))?;
    let model = Model::of(&trace).ok_or("the trace has no accesses")?;
    let ours = Policy {
        name: "second-touch",
        placement: &SecondTouch,
        ..Policy::FIRST_TOUCH
    };
    for policy in [Policy::ON_TOUCH, Policy::FIRST_TOUCH, ours] {
        let cost: Cost = model.costs_under(policy).into_values().sum();
        println!(
            "{}: {} faults, {} bytes, {} ns",
            policy.name,
            cost.faults,
            cost.traffic(),
            cost.stall_ns
        );
    }
    Ok(())
}
