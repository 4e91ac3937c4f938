//! Rows to events, one at a time.

mod memory;
mod threads;
mod work;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Write;

use uvmprof_trace::{Event, EventKind, GpuId, NameId, Names, Nanos, Writer};

use crate::database::{Row, Select};
use crate::{Error, Export, target};

const KERNELS: &str = "CUPTI_ACTIVITY_KIND_KERNEL";
const COPIES: &str = "CUPTI_ACTIVITY_KIND_MEMCPY";
const MEMSETS: &str = "CUPTI_ACTIVITY_KIND_MEMSET";
const GRAPHS: &str = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE";
const CPU_FAULTS: &str = "CUDA_UM_CPU_PAGE_FAULT_EVENTS";
const GPU_FAULTS: &str = "CUDA_UM_GPU_PAGE_FAULT_EVENTS";
const ALLOCATIONS: &str = "CUDA_GPU_MEMORY_USAGE_EVENTS";
pub(crate) const CALLS: &str = "CUPTI_ACTIVITY_KIND_RUNTIME";
const NVTX: &str = "NVTX_EVENTS";
pub(crate) const STRINGS: &str = "StringIds";
pub(crate) const ACTIVITY_TABLES: [&str; 7] = [
    KERNELS,
    COPIES,
    MEMSETS,
    GRAPHS,
    CPU_FAULTS,
    GPU_FAULTS,
    ALLOCATIONS,
];

/// What went into a trace.
#[derive(Debug, Default, PartialEq)]
pub struct Summary {
    pub kernels: u64,
    /// Memsets included.
    pub copies: u64,
    pub migrations: u64,
    pub allocations: u64,
    /// What the export has and the trace has not, in words for the user.
    pub gaps: Vec<String>,
}

struct Converter<'e, W> {
    export: &'e Export,
    pid: u32,
    writer: Writer<W>,
    gpus: BTreeSet<GpuId>,
    names: Names,
    /// By the id of a string in the export, and whether it was tidied.
    strings: HashMap<(i64, bool), Option<NameId>, foldhash::fast::RandomState>,
    latest: Nanos,
    /// How many rows of each description were left out.
    left_out: BTreeMap<&'static str, u64>,
    summary: Summary,
}

pub(crate) fn convert(export: &Export, pid: u32, file: impl Write) -> Result<Summary, Error> {
    let mut converter = Converter {
        export,
        pid,
        writer: Writer::new(file)?,
        gpus: BTreeSet::new(),
        names: Names::default(),
        strings: HashMap::default(),
        latest: Nanos(0),
        left_out: BTreeMap::new(),
        summary: Summary::default(),
    };
    converter.emit(Event::Process(target::process(export, pid)?))?;
    converter.emit(Event::Imported(target::tool(&export.database)?))?;
    for (id, gpu) in target::gpus(&export.database, pid)? {
        converter.gpus.insert(id);
        converter.emit(Event::Gpu(gpu))?;
    }
    converter.allocations()?;
    converter.copies()?;
    converter.recordings()?;
    converter.kernels()?;
    converter.memsets()?;
    converter.faults()?;
    converter.calls()?;
    converter.thread_names()?;
    converter.ranges()?;
    converter.finish()
}

impl<W: Write> Converter<'_, W> {
    /// Comes after the copies, while all that was left out is migrations.
    fn recordings(&mut self) -> Result<(), Error> {
        let database = &self.export.database;
        let on_if = |on: bool, why: &str| if on { Ok(()) } else { Err(why.to_owned()) };
        let migrations = match (self.left_out.is_empty(), self.summary.migrations) {
            (true, _) => on_if(database.has_table(COPIES), "the export has no copies"),
            (false, 0) => Err("the export's migrations lack their addresses or GPUs".into()),
            (false, _) => {
                Err("some of the export's migrations lack their addresses or GPUs".into())
            }
        };
        // An empty table proves nothing, since `nsys export --lazy false` makes every table. The
        // capture's settings do.
        let capture = target::metadata(database, "META_DATA_CAPTURE")?;
        let faults = |table, agent: &str| {
            let setting = capture.get(&format!(
                "PROCESS_0:COLLECT_UVM_{}_PAGE_FAULTS",
                agent.to_uppercase()
            ));
            let was_on = setting.is_some_and(|it| it == "true");
            let why = format!("the export has none; give nsys --cuda-um-{agent}-page-faults=true");
            Ok::<_, Error>(on_if(was_on || database.has_rows(table)?, &why))
        };
        let not_recorded = || Err("Nsight Systems does not record them".into());
        for (kind, state) in [
            (EventKind::KernelAccesses, not_recorded()),
            (EventKind::HostAccesses, not_recorded()),
            (EventKind::Migrations, migrations),
            (EventKind::CpuFaults, faults(CPU_FAULTS, "cpu")?),
            (EventKind::GpuFaults, faults(GPU_FAULTS, "gpu")?),
            (
                EventKind::Contention,
                Err("exports have no table of it".into()),
            ),
            (EventKind::Times, Ok(())),
            (
                EventKind::Calls,
                on_if(database.has_table(CALLS), "the export has none"),
            ),
            (
                EventKind::Ranges,
                on_if(
                    database.has_table(NVTX),
                    "the export has none; give nsys --trace cuda,nvtx",
                ),
            ),
        ] {
            self.emit(Event::Recording(kind, state))?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Summary, Error> {
        self.each(GRAPHS, &["start"], "", |this, _| {
            this.leave_out("graph launches, whose kernels need nsys --cuda-graph-trace=node")
        })?;
        for (what, count) in std::mem::take(&mut self.left_out) {
            let gap = format!("left out {count} of the export's {what}");
            self.emit(Event::Gap(gap.clone()))?;
            self.summary.gaps.push(gap);
        }
        self.emit(Event::End(self.latest))?;
        self.writer.flush()?;
        Ok(self.summary)
    }

    /// Goes through this process's rows of a table. `rest` follows a `WHERE` clause.
    fn each(
        &mut self,
        table: &'static str,
        columns: &[&'static str],
        rest: &str,
        mut accept: impl FnMut(&mut Self, Row<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let export = self.export;
        let rest = &format!("{} {rest}", export.only(table, self.pid));
        let select = Select {
            table,
            columns,
            rest,
        };
        export.database.each(select, |row| accept(self, row))
    }

    /// The first string that one of the columns refers to, as `tidy` leaves it.
    #[inline(always)]
    fn name_in(
        &mut self,
        row: &Row<'_>,
        columns: &[&'static str],
        tidy: Option<fn(&str) -> &str>,
    ) -> Result<NameId, Error> {
        for column in columns {
            let Some(id) = row.get::<Option<i64>>(column)? else {
                continue;
            };
            let name = match self.strings.get(&(id, tidy.is_some())) {
                Some(known) => *known,
                None => {
                    let text = self.export.string(id)?;
                    let name = text
                        .map(|text| self.name(tidy.map_or(&text, |tidy| tidy(&text))))
                        .transpose()?;
                    self.strings.insert((id, tidy.is_some()), name);
                    name
                }
            };
            if let Some(name) = name {
                return Ok(name);
            }
        }
        self.name("(unnamed)")
    }

    fn name(&mut self, text: &str) -> Result<NameId, Error> {
        let mut declared = Ok(());
        let id = (self.names).id(text, |event| declared = self.writer.append(&event));
        Ok(declared.map(|()| id)?)
    }

    #[inline(always)]
    fn span(&mut self, row: &Row<'_>, end: &str) -> Result<(Nanos, Nanos), Error> {
        let start = row.time("start")?;
        let end = row.time(end)?.max(start);
        self.latest = self.latest.max(end);
        Ok((start, end))
    }

    fn own_gpu(&mut self, row: &Row<'_>) -> Result<GpuId, Error> {
        self.declare(GpuId(row.get("deviceId")?))
    }

    fn gpu(&mut self, row: &Row<'_>, column: &str) -> Result<Option<GpuId>, Error> {
        let ordinal = (row.bits(column)?).and_then(|ordinal| u32::try_from(ordinal).ok());
        let ordinal = ordinal.filter(|ordinal| *ordinal != u32::MAX);
        ordinal.map(|it| self.declare(GpuId(it))).transpose()
    }

    fn declare(&mut self, id: GpuId) -> Result<GpuId, Error> {
        if self.gpus.insert(id) {
            self.emit(Event::Gpu(target::unknown_gpu(id)))?;
        }
        Ok(id)
    }

    fn leave_out(&mut self, what: &'static str) -> Result<(), Error> {
        *self.left_out.entry(what).or_default() += 1;
        Ok(())
    }

    fn emit(&mut self, event: Event) -> Result<(), Error> {
        event.check_limits()?;
        Ok(self.writer.append(&event)?)
    }
}

fn is_range(address: u64, bytes: u64) -> bool {
    bytes > 0 && address.checked_add(bytes).is_some()
}
