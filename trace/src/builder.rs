//! Synthetic traces, for tests.

use crate::{
    Allocation, AllocationId, Collection, Epoch, Event, Frame, Gpu, GpuId, Kernel, KernelId,
    Launch, LaunchId, Memory, Nanos, Page, Probes, Process, Site, SiteId, StreamId, Trace,
    Transfer, Writer,
};

/// Makes the trace of a program that does one thing at a time.
pub struct Builder {
    /// Open to edits that the methods do not offer.
    pub events: Vec<Event>,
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
        Self { events }
    }

    pub fn allocate(
        &mut self,
        name: &str,
        memory: Memory,
        address: u64,
        bytes: u64,
    ) -> AllocationId {
        let earlier = self.count(|event| matches!(event, Event::Allocate(_)));
        let (id, site) = (AllocationId(earlier + 1), SiteId(earlier as u32));
        let frames = vec![Frame {
            function: "main".into(),
            source: Some(("/src/app.cu".into(), 10 + site.0)),
        }];
        let variable = Some(name.into());
        self.events
            .push(Event::Site(site, Site { variable, frames }));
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
        let earlier = self.count(|event| matches!(event, Event::Launch(_)));
        let (id, kernel) = (LaunchId(earlier), KernelId(earlier as u32));
        let symbol = symbol.into();
        self.events
            .push(Event::Kernel(kernel, Kernel { symbol, probes }));
        self.events.push(Event::Launch(Launch {
            id,
            gpu,
            stream: StreamId(1),
            kernels: vec![kernel],
            submitted: self.now(),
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
        let earlier = self.count(|event| matches!(event, Event::Collect(c) if c.gpu == gpu));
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

    pub fn copy(&mut self, gpu: GpuId, reads: &[u64], writes: &[u64]) {
        self.events.push(Event::Transfer(Transfer {
            gpu,
            stream: StreamId(1),
            start: self.now(),
            end: Nanos(self.now().0 + 500),
            reads: reads.iter().copied().map(Page).collect(),
            writes: writes.iter().copied().map(Page).collect(),
        }));
    }

    /// The finished file, with a chunk for each event.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes).expect("memory takes any write");
        for event in self.events.iter().chain([&Event::End(self.now())]) {
            let written = writer.append(event).and_then(|()| writer.flush());
            written.expect("memory takes any write");
        }
        bytes
    }

    pub fn build(&self) -> Trace {
        Trace::read(&self.to_bytes()[..]).expect("the events are consistent")
    }

    fn now(&self) -> Nanos {
        Nanos(self.events.len() as u64 * 1000)
    }

    fn count(&self, wanted: impl Fn(&Event) -> bool) -> u64 {
        self.events.iter().filter(|event| wanted(event)).count() as u64
    }
}
