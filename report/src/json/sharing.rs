//! Who touched which pages: overall, and by allocation, range and source line.

use uvmprof_analysis::{self as analysis, variable_name};
use uvmprof_trace::{Counts, EventKind, PageSize};

use super::{ids, json_types};
use crate::Report;
use crate::answers::DetailEntry;
use crate::sites::{MAX_APART, SiteGroup};
use crate::tables::hex;

json_types! {
    pub(super) struct SharingCounts {
        gpus: Vec<u32>,
        matrix: Option<Vec<Vec<u64>>>,
        degrees: Option<Vec<Degree>>,
        flow: Option<Flow>,
        by_accesses: Option<ByAccesses>,
    }

    struct Flow {
        agents: Vec<String>,
        matrix: Vec<Vec<u64>>,
    }

    struct ByAccesses {
        matrix: Vec<Vec<u64>>,
        degrees: Vec<Degree>,
    }

    /// The sums over a site that made many allocations.
    pub(super) struct Site {
        count: usize,
        #[serde(flatten)]
        sums: Allocation,
    }

    struct Degree {
        gpus: u32,
        read_only: u64,
        written: u64,
    }

    pub(super) struct Allocation {
        allocation: u64,
        name: Option<String>,
        site: Option<String>,
        callers: Vec<String>,
        /// The frames between `site` and CUDA, innermost first.
        helpers: Vec<String>,
        memory: &'static str,
        address: String,
        bytes: u64,
        pages: u64,
        pub touched: Option<u64>,
        touched_by_gpu: Option<Vec<u64>>,
        pub shared: Option<u64>,
        shared_written: Option<u64>,
        multi_writer: Option<u64>,
        packed: bool,
        /// In the steady state, if there is one.
        pattern: Option<&'static str>,
        /// In a job, an index of `processes`.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[cfg_attr(test, ts(optional))]
        process: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        #[cfg_attr(test, ts(optional))]
        rank: Option<Option<u32>>,
    }

    pub(super) struct PackedPage {
        address: String,
        allocations: Vec<u64>,
        users: Vec<u64>,
        gpus: Vec<u32>,
        told: bool,
        account: String,
    }

    /// A range or a phase.
    pub(super) struct Part {
        name: String,
        kind: &'static str,
        kernels: Option<Vec<String>>,
        instances: u64,
        pub launches: u64,
        matrix: Option<Vec<Vec<u64>>>,
        allocations: Option<Vec<AllocationInPart>>,
    }

    struct AllocationInPart {
        allocation: u64,
        touched: u64,
        shared: u64,
        shared_written: u64,
        multi_writer: u64,
        sharing: &'static str,
        access: &'static str,
        pattern: &'static str,
    }

    pub(super) struct Detail {
        allocation: u64,
        allocations: Vec<u64>,
        pub truly_shared: Option<u64>,
        pub falsely_shared: Option<u64>,
        gpus: Vec<GpuCounts>,
        lines: Vec<LineCounts>,
    }

    struct GpuCounts {
        gpu: u32,
        reads: u64,
        writes: u64,
        atomics: u64,
    }

    struct LineCounts {
        line: Option<String>,
        reads: u64,
        writes: u64,
        atomics: u64,
    }
}

impl Report<'_> {
    fn if_recorded<T>(&self, value: T) -> Option<T> {
        (self.view.trace.has(EventKind::KernelAccesses)).then_some(value)
    }

    pub(super) fn sharing_json(&self) -> SharingCounts {
        let degrees = |all: &[analysis::Degree]| {
            Vec::from_iter((1..).zip(all).map(|(gpus, it)| Degree {
                gpus,
                read_only: it.read_only,
                written: it.written,
            }))
        };
        SharingCounts {
            gpus: self.sharing.gpus.iter().map(|gpu| gpu.0).collect(),
            matrix: self.if_recorded(self.sharing.matrix.clone()),
            degrees: self.if_recorded(degrees(&self.sharing.degrees)),
            flow: self.if_recorded(Flow {
                agents: self.flow().agents.iter().map(ToString::to_string).collect(),
                matrix: self.flow().matrix.clone(),
            }),
            by_accesses: self.weighted().as_ref().map(|it| ByAccesses {
                matrix: it.matrix.clone(),
                degrees: degrees(&it.degrees),
            }),
        }
    }

    pub(super) fn allocations_json(&self) -> Vec<Allocation> {
        self.site_groups(usize::MAX)
            .iter()
            .map(|it| self.sums_of(it))
            .collect()
    }

    pub(super) fn sites_json(&self) -> Vec<Site> {
        let groups = self
            .site_groups(MAX_APART)
            .into_iter()
            .filter(|it| it.members.len() > 1);
        groups
            .map(|it| Site {
                count: it.members.len(),
                sums: self.sums_of(&it),
            })
            .collect()
    }

    fn sums_of(&self, group: &SiteGroup<'_>) -> Allocation {
        let (first, site, classes) = (group.first(), group.site, &self.steady_use().classes);
        let process = self.view.trace.process_at(first.address);
        let member = self.view.trace.member(process);
        let mut places = site.own_frames().iter().map(ToString::to_string);
        let helpers = site.frames.iter().take(site.frames.len() - places.len());
        let by_gpu = (0..self.sharing.gpus.len()).map(|gpu| group.sum(|it| it.touched_by_gpu[gpu]));
        Allocation {
            allocation: first.id.0,
            name: variable_name(site),
            site: places.next(),
            callers: places.collect(),
            helpers: helpers.map(ToString::to_string).collect(),
            memory: first.memory.name(),
            address: hex(first.address),
            bytes: group.bytes(),
            pages: group.sum(|it| it.pages),
            touched: self.if_recorded(group.sum(|it| it.touched)),
            touched_by_gpu: self.if_recorded(by_gpu.collect()),
            shared: self.if_recorded(group.sum(|it| it.shared)),
            shared_written: self.if_recorded(group.sum(|it| it.shared_written)),
            multi_writer: self.if_recorded(group.sum(|it| it.multi_writer)),
            packed: group.members.iter().any(|it| it.1.packed),
            pattern: group.pattern(classes).map(|it| it.name()),
            process: member.map(|_| process.0),
            rank: member.map(|it| it.process.rank),
        }
    }

    pub(super) fn packed_json(&self) -> Vec<PackedPage> {
        Vec::from_iter(self.packed_pages().into_iter().map(|page| PackedPage {
            address: hex(PageSize::KiB4.address_of(page.page)),
            allocations: ids(&page.tenants),
            users: ids(&page.users()),
            gpus: page.gpus().iter().map(|it| it.0).collect(),
            told: page.untold.is_empty(),
            account: self.describe_users(page),
        }))
    }

    pub(super) fn detail_json(&self) -> Option<Vec<Detail>> {
        let entry = |(allocations, detail): &DetailEntry| {
            let gpus = detail.by_gpu.iter().map(|(gpu, counts)| {
                let Counts {
                    reads,
                    writes,
                    atomics,
                } = *counts;
                GpuCounts {
                    gpu: gpu.0,
                    reads,
                    writes,
                    atomics,
                }
            });
            let mut lines = Vec::from_iter(detail.by_line.iter().map(|(id, counts)| {
                let Counts {
                    reads,
                    writes,
                    atomics,
                } = *counts;
                let line = self.view.trace.lines.get(id).cloned();
                LineCounts {
                    line,
                    reads,
                    writes,
                    atomics,
                }
            }));
            lines.sort_by_key(|it| (it.line.is_none(), it.line.clone()));
            let is_alone = allocations.len() == 1;
            Detail {
                allocation: allocations[0].0,
                allocations: ids(allocations),
                truly_shared: is_alone.then_some(detail.truly_shared),
                falsely_shared: is_alone.then_some(detail.falsely_shared),
                gpus: gpus.collect(),
                lines,
            }
        };
        let has_counts = !self.view.trace.details.is_empty();
        has_counts.then(|| self.details().iter().map(entry).collect())
    }
}

impl Part {
    pub(super) fn of(part: &analysis::Part<'_>) -> Self {
        let sharing = part.sharing.as_ref();
        let allocations = sharing.map(|(sharing, classes)| {
            Vec::from_iter(sharing.allocations.iter().filter_map(|row| {
                let [sharing, access] = classes.get(&row.id)?.names();
                Some(AllocationInPart {
                    allocation: row.id.0,
                    touched: row.touched,
                    shared: row.shared,
                    shared_written: row.shared_written,
                    multi_writer: row.multi_writer,
                    sharing,
                    access,
                    pattern: classes[&row.id].pattern.name(),
                })
            }))
        });
        Self {
            name: part.name.clone(),
            kind: if part.phase.is_some() {
                "phase"
            } else {
                "range"
            },
            kernels: (part.phase).map(|it| it.kernels.iter().map(|it| it.full.clone()).collect()),
            instances: part.instances,
            launches: part.launches,
            matrix: sharing.map(|(sharing, _)| sharing.matrix.clone()),
            allocations,
        }
    }
}
