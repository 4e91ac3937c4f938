//! Allocations and page faults.

use std::collections::HashMap;
use std::io::Write;

use uvmprof_trace::{Agent, Allocation, AllocationId, Event, Fault, Memory, Site, SiteId};

use super::{ALLOCATIONS, CPU_FAULTS, Converter, GPU_FAULTS, is_range};
use crate::Error;

impl<W: Write> Converter<'_, W> {
    pub(super) fn allocations(&mut self) -> Result<(), Error> {
        const FREE: u32 = 1;
        let columns = [
            "start",
            "deviceId",
            "address",
            "bytes",
            "memKind",
            "memoryOperationType",
            "name?",
        ];
        let (mut live, mut sites) = (HashMap::new(), HashMap::new());
        self.each(ALLOCATIONS, &columns, "ORDER BY start", |this, row| {
            let memory = match row.get::<u32>("memKind")? {
                1 => Memory::Pinned,
                2 | 5 => Memory::Device,
                4 | 6 => Memory::Managed,
                _ => return Ok(()),
            };
            let (start, _) = this.span(&row, "start")?;
            let address = row.get::<i64>("address")?.cast_unsigned();
            let bytes: u64 = row.get("bytes")?;
            let is_free = row.get::<u32>("memoryOperationType")? == FREE;
            if !is_free && !is_range(address, bytes) {
                return Ok(());
            }
            match live.get(&address).copied() {
                // A managed variable is announced once for each GPU.
                Some((_, known)) if known == bytes && !is_free => return Ok(()),
                Some((id, _)) => this.emit(Event::Free(id, start))?,
                None => {}
            }
            if is_free {
                live.remove(&address);
                return Ok(());
            }
            let variable = (row.get::<Option<String>>("name")?).filter(|name| !name.is_empty());
            let unused = SiteId(sites.len() as u32);
            let site = *sites.entry(variable.clone()).or_insert(unused);
            if site == unused {
                let frames = Vec::new();
                this.emit(Event::Site(
                    site,
                    Site {
                        variable,
                        frames,
                        expressions: None,
                    },
                ))?;
            }
            this.summary.allocations += 1;
            let id = AllocationId(this.summary.allocations);
            live.insert(address, (id, bytes));
            let gpu = this.gpu(&row, "deviceId")?;
            this.emit(Event::Allocate(Allocation {
                id,
                memory,
                gpu,
                address,
                bytes,
                site,
                start,
            }))
        })
    }

    pub(super) fn faults(&mut self) -> Result<(), Error> {
        self.each(CPU_FAULTS, &["start", "address"], "", |this, row| {
            let (start, end) = this.span(&row, "start")?;
            this.emit(Event::Fault(Fault {
                start,
                end,
                agent: Agent::Cpu,
                address: row.get::<i64>("address")?.cast_unsigned(),
                count: 1,
                access_type: 0,
            }))
        })?;
        let columns = [
            "start",
            "end",
            "deviceId",
            "address",
            "numberOfPageFaults",
            "faultAccessType?",
        ];
        self.each(GPU_FAULTS, &columns, "", |this, row| {
            let (start, end) = this.span(&row, "end")?;
            let agent = Agent::Gpu(this.own_gpu(&row)?);
            this.emit(Event::Fault(Fault {
                start,
                end,
                agent,
                address: row.get::<i64>("address")?.cast_unsigned(),
                count: row.get("numberOfPageFaults")?,
                access_type: row.get::<Option<_>>("faultAccessType")?.unwrap_or(0),
            }))
        })
    }
}
