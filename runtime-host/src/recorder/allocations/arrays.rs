//! The parts of allocations that an allocator hands out. They end with their pool.

use uvmprof_trace::{Allocation, AllocationId, Array, Event, MAX_BYTES, Nanos};

use super::table::{Allocations, Table};
use crate::os::clock;
use crate::sink::sites::Origin;

impl Allocations {
    /// One that is in no allocation is ignored.
    pub fn add_array(&self, handle: u64, bytes: u64, origin: Origin) {
        if (1..=MAX_BYTES).contains(&bytes) {
            self.divide(
                &mut self.table.lock(),
                handle,
                Some(bytes),
                origin,
                clock::now(),
            );
        }
    }

    /// One that has a size is left alone, unless `even_with_size`.
    pub fn remove_array(&self, handle: u64, even_with_size: bool) {
        let mut table = self.table.lock();
        let arrays = table.holding(handle).map(|(live, _)| &mut live.pool.arrays);
        let ending = arrays.and_then(|it| {
            it.extract_if(handle..=handle, |_, it| even_with_size || it.1.is_none())
                .next()
        });
        ending.inspect(|(_, (id, _))| self.sink.record(Event::Free(*id, clock::now())));
    }

    /// A name for any byte but an allocation's first starts an array. A program names many things
    /// that are in no allocation, and those are ignored.
    pub fn name(&self, handle: u64, name: &str, origin: impl FnOnce() -> Origin) {
        let (origin, table, now) = (origin(), &mut *self.table.lock(), clock::now());
        let Some((live, offset)) = table.holding(handle) else {
            return;
        };
        let (address, pool) = (live.block.address + offset, &mut live.pool);
        match pool.arrays.range(..=handle).next_back() {
            Some((start, _)) if *start == handle => {}
            Some((start, (_, Some(bytes)))) if handle - start < *bytes => return,
            _ if offset == 0 && !pool.is_announced => pool.first_name = Some((origin, now)),
            _ => {
                if let Some((origin, then)) = pool.first_name.take() {
                    self.divide(table, handle - offset, None, origin, then);
                }
                self.divide(table, handle, None, origin, now);
            }
        }
        self.sink
            .record(Event::AllocationName(address, now, name.into()));
    }

    fn divide(
        &self,
        table: &mut Table,
        handle: u64,
        bytes: Option<u64>,
        origin: Origin,
        start: Nanos,
    ) -> Option<()> {
        let (first, end) = (
            handle - table.holding(handle)?.1,
            handle.checked_add(bytes.unwrap_or(1))?,
        );
        // An allocator may join several mappings.
        for (_, live) in table.live.range_mut(first..end) {
            if !std::mem::replace(&mut live.pool.is_announced, true) {
                self.sink.record(Event::Pool(live.id));
            }
            let (arrays, reaches) = (
                &mut live.pool.arrays,
                |(at, it): &(&u64, &(_, Option<u64>))| *at + it.1.unwrap_or(1) > handle,
            );
            while let Some((&at, &(id, _))) = arrays.range(..end).next_back().filter(reaches) {
                arrays.remove(&at);
                self.sink.record(Event::Free(id, start));
            }
        }
        table.made += 1;
        let (id, site, (live, offset)) = (
            AllocationId(table.made),
            table.site(self.sink, origin),
            table.holding(handle)?,
        );
        live.pool.arrays.insert(handle, (id, bytes));
        live.pool.first_name = None;
        self.sink.record(Event::Allocate(Allocation {
            id,
            memory: live.block.memory,
            gpu: live.gpu,
            address: live.block.address + offset,
            bytes: bytes.unwrap_or(live.block.bytes - offset),
            site,
            start,
        }));
        self.sink.record(Event::Array(Array {
            allocation: id,
            pool: live.id,
            has_size: bytes.is_some(),
        }));
        Some(())
    }
}
