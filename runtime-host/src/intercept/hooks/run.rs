//! What every hook does around its own action.

use std::cell::Cell;
use std::fmt::Debug;

use log::debug;
use uvmprof_cuda_abi::{EntryPoint, Error};

use crate::driver::Status;
use crate::intercept::process::{JOURNAL, cut_cpu_epoch};
use crate::os::{debug_log, panics};
use crate::sink::calls;

const NOT_READY: Status = Error::NotReady.status();

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It is timed, and the CPU's epoch ends on both sides of it.
    Call,
    /// The same, but only once it finds the work done: programs make it in tight loops.
    Poll,
    /// Neither, because it queues nothing and orders nothing.
    Lookup,
}

type Call<'c> = &'c dyn Fn() -> Status;

thread_local! {
    static INSIDE_HOOK: Cell<bool> = const { Cell::new(false) };
}

/// Whatever becomes of `action`, the program's call is made once, and gives its own status.
pub fn run(
    entry: &EntryPoint,
    kind: Kind,
    arguments: &[&dyn Debug],
    real: Call<'_>,
    action: &dyn Fn(Call<'_>) -> Status,
) -> Status {
    if INSIDE_HOOK.replace(true) {
        return real();
    }
    let polled = (kind == Kind::Poll).then(real);
    let replaced = || calls::IS_REPLACED.get().then_some(Status::SUCCESS);
    let call = || {
        polled
            .or_else(replaced)
            .unwrap_or_else(|| calls::for_program(real))
    };
    let status = match polled {
        Some(NOT_READY) => NOT_READY,
        _ => panics::around(&call, |call| {
            debug_log::start();
            debug!("hook {} {arguments:x?}", entry.symbol_str());
            let status = match kind {
                Kind::Lookup => action(call),
                _ => calls::in_hook(&JOURNAL, entry.symbol_str(), || {
                    cut_cpu_epoch();
                    let status = action(call);
                    cut_cpu_epoch();
                    status
                })
                .unwrap_or_else(call),
            };
            debug!("hook {} gave {}", entry.symbol_str(), status.0);
            status
        }),
    };
    INSIDE_HOOK.set(false);
    calls::IS_REPLACED.set(false);
    status
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_panic_the_programs_call_is_made_once_and_the_next_hook_runs() {
        let entry = &uvmprof_cuda_abi::entry::cuInit;
        for kind in [Kind::Call, Kind::Poll, Kind::Lookup] {
            for calls_first in [false, true] {
                let (count, acted) = (Cell::new(0), Cell::new(false));
                let real = || Status(7 + count.replace(count.get() + 1));
                let status = run(entry, kind, &[], &real, &|call| {
                    acted.set(true);
                    calls_first.then(call);
                    panic!("a bug")
                });
                assert_eq!((status.0, count.get(), acted.get()), (7, 1, true));
                assert_eq!(calls::current(), None);
            }
        }
    }
}
