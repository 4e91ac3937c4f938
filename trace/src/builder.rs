//! Synthetic traces, for tests.

use std::collections::HashMap;

use crate::{
    Allocation, AllocationId, Collection, Epoch, Event, Evidence, Frame, Gpu, GpuId, Kernel,
    KernelId, Launch, LaunchId, Memory, NameId, Names, Nanos, Page, Probes, Process, Repeat, Site,
    SiteId, StreamId, Trace, Transfer, Writer,
};

/// Makes the trace of a program that does one thing at a time.
#[derive(Default)]
pub struct Builder {
    /// Open to edits that the methods do not offer.
    pub events: Vec<Event>,
    names: Names,
    /// Kept apart, so that a name takes no time.
    declarations: Vec<Event>,
    kernels: HashMap<Kernel, KernelId>,
    allocations: u64,
    launches: u64,
    epochs: HashMap<GpuId, u64>,
}

impl Builder {
    pub fn new(gpus: u32) -> Self {
        let process = Event::Process(Process {
            command: vec!["./app".into()],
            virtual_gpus: true,
            ..Process::default()
        });
        let gpus = (0..gpus).map(|ordinal| {
            Event::Gpu(Gpu {
                id: GpuId(ordinal),
                uuid: [ordinal as u8; 16],
                name: "Test GPU".into(),
                sm_count: 8,
                memory_bytes: 1 << 30,
            })
        });
        let events = std::iter::once(process).chain(gpus).collect();
        Self {
            events,
            ..Self::default()
        }
    }

    pub fn process(&mut self) -> &mut Process {
        match &mut self.events[0] {
            Event::Process(process) => process,
            _ => panic!("the first event is the process"),
        }
    }

    pub fn allocate(
        &mut self,
        name: &str,
        memory: Memory,
        address: u64,
        bytes: u64,
    ) -> AllocationId {
        let earlier = take_next(&mut self.allocations);
        let (id, site) = (AllocationId(earlier + 1), SiteId(earlier as u32));
        let frames = vec![Frame {
            function: "main".into(),
            source: Some(("/src/app.cu".into(), 10 + site.0)),
        }];
        let variable = Some(name.into());
        self.events.push(Event::Site(
            site,
            Site {
                variable,
                frames,
                expressions: None,
            },
        ));
        self.events.push(Event::Allocate(Allocation {
            id,
            memory,
            gpu: Some(GpuId(0)),
            address,
            bytes,
            site,
            start: self.now(),
        }));
        id
    }

    pub fn free(&mut self, id: AllocationId) {
        self.events.push(Event::Free(id, self.now()));
    }

    /// Adds a launch that is never collected.
    pub fn submit(&mut self, gpu: GpuId, symbol: &str, probes: Probes) -> LaunchId {
        let earlier = take_next(&mut self.launches);
        let (id, unused) = (LaunchId(earlier), KernelId(self.kernels.len() as u32));
        let symbol = symbol.into();
        let evidence = match probes {
            Probes::Absent => Evidence::None,
            Probes::Present { .. } => Evidence::Probed,
        };
        let described = Kernel { symbol, probes };
        let kernel = *self.kernels.entry(described.clone()).or_insert(unused);
        self.events.push(Event::Kernel(kernel, described));
        self.events.push(Event::Launch(Launch {
            id,
            gpu,
            stream: StreamId(1),
            kernels: vec![kernel],
            submitted: self.now(),
            call: None,
            shapes: Vec::new(),
            evidence,
            repeats: None,
        }));
        id
    }

    /// Adds a launch that repeats another. An [`Event::Ended`] or a later epoch must confirm it.
    pub fn repeat(&mut self, original: LaunchId) -> LaunchId {
        let id = LaunchId(take_next(&mut self.launches));
        self.events.push(Event::Repeat(Repeat {
            id,
            original,
            stream: StreamId(1),
            submitted: self.now(),
            call: None,
        }));
        id
    }

    /// Adds a launch and its epoch, given the numbers of the 4 KiB pages that it touched.
    pub fn launch(
        &mut self,
        gpu: GpuId,
        symbol: &str,
        reads: &[u64],
        writes: &[u64],
    ) -> &mut Collection {
        let launch = self.submit(gpu, symbol, Probes::COMPLETE);
        let earlier = take_next(self.epochs.entry(gpu).or_default());
        let start = self.now();
        self.events.push(Event::Collect(Collection {
            gpu,
            epoch: Epoch(earlier),
            start,
            end: Nanos(start.0 + 500),
            launch,
            launch_start: start,
            overlapping: Vec::new(),
            reads: reads.iter().copied().map(Page).collect(),
            writes: writes.iter().copied().map(Page).collect(),
            stray_pages: 0,
        }));
        match self.events.last_mut() {
            Some(Event::Collect(collection)) => collection,
            _ => unreachable!("a collection was just pushed"),
        }
    }

    /// Says through which addresses the latest launch reaches memory.
    pub fn arguments(&mut self, addresses: &[u64]) {
        let launch = LaunchId(self.launches - 1);
        (self.events).push(Event::Arguments(launch, addresses.into()));
    }

    /// Merges launches that were only submitted into the epoch of the latest.
    pub fn merge(&mut self, launches: &[LaunchId]) {
        let Some(Event::Collect(mut epoch)) = self.events.pop() else {
            panic!("a merge follows a launch");
        };
        let merged = launches.iter().map(|id| Event::Merged(*id, epoch.launch));
        self.events.extend(merged);
        epoch.overlapping.extend(launches);
        self.events.push(Event::Collect(epoch));
    }

    pub fn copy(&mut self, gpu: GpuId, reads: &[u64], writes: &[u64]) {
        self.events.push(Event::Transfer(Transfer {
            gpu,
            stream: StreamId(1),
            start: self.now(),
            end: Nanos(self.now().0 + 500),
            reads: reads.iter().copied().map(Page).collect(),
            writes: writes.iter().copied().map(Page).collect(),
            call: None,
            work: None,
        }));
    }

    pub fn name(&mut self, name: &str) -> NameId {
        self.names.id(name, |event| self.declarations.push(event))
    }

    /// The finished file, with a chunk for each event.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes).expect("memory takes any write");
        let (process, rest) = self.events.split_at(1);
        for event in [process, &self.declarations, rest, &[Event::End(self.now())]]
            .into_iter()
            .flatten()
        {
            let written = writer.append(event).and_then(|()| writer.flush());
            written.expect("memory takes any write");
        }
        bytes
    }

    pub fn build(&self) -> Trace {
        Trace::read(&self.to_bytes()[..]).expect("the events are consistent")
    }

    pub fn now(&self) -> Nanos {
        Nanos(self.events.len() as u64 * 1000)
    }
}

fn take_next(counter: &mut u64) -> u64 {
    std::mem::replace(counter, *counter + 1)
}
