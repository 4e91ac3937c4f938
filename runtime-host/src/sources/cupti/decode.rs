//! CUPTI's records as the trace's events.

use std::collections::{HashMap, HashSet};

use uvmprof_runtime_device::TWIN_SUFFIX;
use uvmprof_trace::{
    Agent, CallId, Cause, Contention, ContentionKind, Event, Fault, GpuId, Migration, Nanos,
    PageSize, StreamId, Timing, Work,
};

use super::abi::{self, Activity, Counter, Kernel, Memcpy, Memset, PeerCopy, Transfer};
use super::tape::Input;
use crate::recorder::Submitted;
use crate::sink::Sink;

/// Those of the collector's module. A C++ kernel's symbol starts with `_Z`.
const OWN_KERNEL_PREFIX: &str = "uvmprof_";

#[derive(Default)]
pub struct Decoder {
    /// CUPTI's time less the trace's.
    pub offset: i128,
    /// By correlation id and GPU, if launches are followed. `None` where several share an id, as
    /// the pieces of a split graph may.
    launches: Option<HashMap<(u32, GpuId), Option<Submitted>>>,
    /// By correlation id.
    calls: HashMap<u32, CallId>,
    own_streams: HashSet<(u32, u32)>,
    /// Records that were unfinished, or that make no sense.
    pub unusable: u64,
}

impl Decoder {
    pub fn take(&mut self, input: Input, sink: &dyn Sink) {
        match input {
            Input::FollowsLaunches => self.launches = Some(HashMap::new()),
            Input::Offset(offset) => self.offset = offset,
            Input::Queuing(correlation, call) => _ = self.calls.insert(correlation, call),
            Input::Launching(correlation, launch) => self.expect(correlation, launch),
            Input::OwnStream(context, stream) => _ = self.own_streams.insert((context, stream)),
            Input::Buffer(buffer) => {
                for (start, symbol) in buffer.records {
                    let record = buffer.bytes[start..].as_ptr();
                    // SAFETY: CUPTI said that a record starts there.
                    unsafe { self.decode(record, &symbol.unwrap_or_default(), sink) };
                }
            }
        }
    }

    fn expect(&mut self, correlation: u32, launch: Submitted) {
        if let Some(launches) = &mut self.launches {
            let entry = launches.entry((correlation, launch.gpu));
            entry
                .or_insert(Some(launch))
                .take_if(|known| *known != launch);
        }
    }

    unsafe fn decode(&mut self, record: *const u8, symbol: &str, sink: &dyn Sink) {
        // SAFETY: a record starts with its kind, which says what struct it is.
        let event = unsafe {
            match Activity::read(record).kind {
                abi::UNIFIED_MEMORY_COUNTER => self.counter(Counter::read(record)),
                abi::CONCURRENT_KERNEL if symbol.starts_with(OWN_KERNEL_PREFIX) => return,
                abi::CONCURRENT_KERNEL => {
                    let symbol = symbol.strip_suffix(TWIN_SUFFIX).unwrap_or(symbol);
                    self.kernel(Kernel::read(record), symbol, sink)
                }
                kind @ (abi::MEMCPY | abi::MEMCPY2 | abi::MEMSET) => {
                    let Transfer {
                        bytes,
                        start,
                        end,
                        gpu,
                        context,
                        stream,
                    } = Transfer::read(record);
                    if self.own_streams.contains(&(context, stream)) {
                        return;
                    }
                    let copy = |[from, to]: [Agent; 2]| Work::Copy { from, to, bytes };
                    let (correlation, work) = match kind {
                        abi::MEMCPY => {
                            let it = Memcpy::read(record);
                            (it.correlation, copy(ends(it, agent(gpu))))
                        }
                        abi::MEMCPY2 => {
                            let it = PeerCopy::read(record);
                            (it.correlation, copy([it.from, it.to].map(agent)))
                        }
                        _ => (Memset::read(record).correlation, Work::Memset { bytes }),
                    };
                    self.timing(
                        GpuId(gpu),
                        StreamId(stream.into()),
                        [start, end],
                        correlation,
                        work,
                    )
                }
                _ => return,
            }
        };
        match event {
            Some(event) => sink.record(event),
            None => self.unusable += 1,
        }
    }

    /// A time of 0 is one that CUPTI does not have.
    fn time(&self, stamp: u64) -> Option<Nanos> {
        (stamp != 0)
            .then(|| Nanos((i128::from(stamp) - self.offset).clamp(0, u64::MAX.into()) as u64))
    }

    fn timing(
        &self,
        gpu: GpuId,
        stream: StreamId,
        [start, end]: [u64; 2],
        correlation: u32,
        work: Work,
    ) -> Option<Event> {
        let (start, end) = (self.time(start)?, self.time(end)?);
        (start <= end).then_some(Event::Timing(Timing {
            gpu,
            stream,
            start,
            end,
            work,
            call: self.calls.get(&correlation).copied(),
        }))
    }

    fn kernel(&self, kernel: Kernel, symbol: &str, sink: &dyn Sink) -> Option<Event> {
        let gpu = GpuId(kernel.gpu);
        let known =
            (self.launches.as_ref()).map(|launches| launches.get(&(kernel.correlation, gpu)));
        if let Some(None) = known {
            sink.gap(format!(
                "CUPTI saw the kernel {symbol} run on {gpu}, but uvmprof did not record its launch; \
                 its accesses are missing or in a later epoch"
            ));
        }
        let launch = known.flatten().copied().flatten();
        let stream = launch.map_or(StreamId(kernel.stream.into()), |launch| launch.stream);
        let launch = launch.map(|launch| launch.id);
        let symbol = sink.name(symbol);
        self.timing(
            gpu,
            stream,
            [kernel.start, kernel.end],
            kernel.correlation,
            Work::Kernel { symbol, launch },
        )
    }

    fn counter(&self, counter: Counter) -> Option<Event> {
        let Counter {
            kind,
            value,
            address,
            flags,
            ..
        } = counter;
        let (from, to) = (agent(counter.from), agent(counter.to));
        let start = self.time(counter.start)?;
        let end = match kind {
            abi::CPU_PAGE_FAULT_COUNT | abi::THRASHING | abi::REMOTE_MAP => start,
            _ => self.time(counter.end).unwrap_or(start).max(start),
        };
        let migration = |from, to| {
            let cause = Cause::from_number(flags);
            let possible = value > 0 && address.checked_add(value).is_some();
            possible.then_some(Event::Migration(Migration {
                start,
                end,
                address,
                bytes: value,
                from,
                to,
                cause,
            }))
        };
        let fault = |agent, count, access_type| {
            Some(Event::Fault(Fault {
                start,
                end,
                agent,
                address,
                count,
                access_type,
            }))
        };
        let contention = |bytes, kind| {
            Some(Event::Contention(Contention {
                start,
                end,
                address,
                bytes,
                kind,
            }))
        };
        match kind {
            abi::BYTES_TRANSFER_HTOD => migration(Agent::Cpu, to),
            abi::BYTES_TRANSFER_DTOH => migration(from, Agent::Cpu),
            abi::BYTES_TRANSFER_DTOD => migration(from, to),
            // Its value is the program counter.
            abi::CPU_PAGE_FAULT_COUNT => fault(Agent::Cpu, 1, flags),
            abi::GPU_PAGE_FAULT => fault(from, value, flags),
            abi::THRASHING => contention(value, ContentionKind::Thrashing),
            // Its value is unspecified, but the address is a page's.
            abi::THROTTLING => contention(PageSize::KiB4.bytes(), ContentionKind::Throttling),
            abi::REMOTE_MAP => contention(
                value,
                ContentionKind::RemoteMap {
                    from,
                    to,
                    cause: flags,
                },
            ),
            _ => None,
        }
    }
}

fn agent(device: u32) -> Agent {
    match device {
        abi::UNIFIED_MEMORY_CPU_DEVICE_ID => Agent::Cpu,
        _ => Agent::Gpu(GpuId(device)),
    }
}

fn ends(copy: Memcpy, gpu: Agent) -> [Agent; 2] {
    match copy.direction.into() {
        abi::HTOD | abi::HTOA => [Agent::Cpu, gpu],
        abi::DTOH | abi::ATOH => [gpu, Agent::Cpu],
        abi::HTOH => [Agent::Cpu; 2],
        _ => [gpu; 2],
    }
}
