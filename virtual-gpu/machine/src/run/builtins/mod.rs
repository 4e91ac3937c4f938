//! The functions that CUDA's driver and device runtime supply. Each runs for one lane at a time.

mod device_runtime;
mod printf;

use super::context::Context;
use crate::Fault;
use crate::code::Call;
use crate::row::{Lanes, Row, each_lane};

/// One lane, inside a builtin.
struct Thread<'c, 'w, 'a> {
    context: &'c mut Context<'w, 'a>,
    lane: usize,
}

pub(super) fn call(
    context: &mut Context<'_, '_>,
    lanes: Lanes,
    name: &str,
    call: &Call,
) -> Result<(), Fault> {
    let place = context.place;
    let mut rows: Vec<Row> = Vec::new();
    for slot in &call.arguments {
        rows.extend_from_slice(slot.rows(context.stack, &place));
    }
    let mut failures = Vec::new();
    for lane in each_lane(lanes) {
        let words: Vec<_> = rows.iter().map(|row| row[lane]).collect();
        let result = match (Thread { context, lane }).call(name, &words) {
            // Each failing lane has its message.
            Err(Fault::Assert(message)) => {
                failures.push(message);
                continue;
            }
            result => result?,
        };
        for slot in &call.results {
            (slot.rows(context.stack, &place).iter_mut()).for_each(|row| row[lane] = result);
        }
    }
    match failures.is_empty() {
        true => Ok(()),
        false => Err(Fault::Assert(failures.join("\n"))),
    }
}

impl Thread<'_, '_, '_> {
    /// Each argument starts a new word, and leaves the rest of its last one arbitrary.
    fn call(&mut self, name: &str, words: &[u64]) -> Result<u64, Fault> {
        match (name, words) {
            ("vprintf", &[format, values]) => self.printf(format, values),
            ("__assertfail", &[message, file, line, function, _]) => {
                let list = |[x, y, z]: [u32; 3]| format!("[{x},{y},{z}]");
                let (block, id) = (
                    list(self.context.block.id),
                    list(self.context.thread_id(self.lane)),
                );
                let (message, file) = (self.string(message)?, self.string(file)?);
                let (function, line) = (self.string(function)?, line as u32);
                Err(Fault::Assert(format!(
                    "{file}:{line}: {function}: block: {block}, thread: {id} Assertion `{message}` failed."
                )))
            }
            ("cudaGraphSetConditional", &[handle, value]) => {
                let known = self
                    .context
                    .grid
                    .device
                    .set_conditional(handle, value as u32);
                known.then_some(0).ok_or(Fault::IllegalInstruction(
                    "the running graph has no such condition",
                ))
            }
            ("malloc", &[bytes]) => Ok(self.allocate(bytes, 1)),
            ("__cuda_syscall_aligned_malloc", &[bytes, alignment]) => {
                Ok(self.allocate(bytes, alignment))
            }
            ("free", &[address]) => self.free(address).map(|()| 0),
            _ => (self.device_runtime(name, words)?)
                .ok_or_else(|| Fault::UnsupportedCall(name.to_owned())),
        }
    }

    /// Null if the heap has no room.
    fn allocate(&self, bytes: u64, alignment: u64) -> u64 {
        let heap = self.context.grid.device.heap();
        heap.and_then(|heap| heap.allocate(bytes, alignment))
            .unwrap_or(0)
    }

    fn free(&self, address: u64) -> Result<(), Fault> {
        let device = self.context.grid.device;
        match address == 0 || device.heap().is_some_and(|heap| heap.release(address)) {
            true => Ok(()),
            false => Err(Fault::InvalidFree(address)),
        }
    }

    fn string(&mut self, address: u64) -> Result<String, Fault> {
        if address == 0 {
            return Ok("(null)".to_owned());
        }
        let mut bytes = Vec::new();
        loop {
            match self
                .context
                .peek(self.lane, address.wrapping_add(bytes.len() as u64), 1)?
            {
                0 => return Ok(String::from_utf8_lossy(&bytes).into_owned()),
                byte => bytes.push(byte as u8),
            }
        }
    }
}
