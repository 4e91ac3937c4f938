//! One page's story, as a document and as JSON.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};

use bytesize::ByteSize;
use serde::Serialize;
use uvmprof_analysis::memory::{PageEvent, Source, Story};
use uvmprof_analysis::{Activity, Kind, Via};
use uvmprof_trace::{Agent, Collection, ContentionKind, Epoch, HintKind, Nanos};

use crate::caveats::{memory_labels, partly_measured};
use crate::document::{Block, Chapter, Document, Section, Table};
use crate::json::{self, VERSION};
use crate::tables::hex;
use crate::words::{
    access_type, allocation_names, duration, known_name, remote_map_cause, short_site,
};
use crate::{Report, blind_spots, counted};

pub(crate) struct Line {
    pub event: &'static str,
    pub agent: Option<Agent>,
    end: Option<Nanos>,
    pub detail: String,
    /// Whether it comes from the history, and not from the program's own calls and accesses.
    pub is_drivers: bool,
}

#[derive(Serialize)]
struct JsonStory {
    version: u32,
    r#virtual: bool,
    page_bytes: u64,
    coverage: JsonCoverage,
    page: String,
    events: Vec<JsonEvent>,
}

#[derive(Serialize)]
struct JsonCoverage {
    not_seen: Vec<String>,
    partly_measured: Vec<String>,
}

#[derive(Serialize)]
struct JsonEvent {
    start_ns: u64,
    end_ns: Option<u64>,
    event: &'static str,
    agent: Option<String>,
    detail: String,
    source: Option<&'static str>,
}

impl Report<'_> {
    pub fn write_story_text(&self, story: &Story<'_>, out: &mut impl Write) -> io::Result<()> {
        self.story_document(story).write_text(out)
    }

    pub fn write_story_markdown(&self, story: &Story<'_>, out: &mut impl Write) -> io::Result<()> {
        self.story_document(story).write_markdown(out)
    }

    fn story_document(&self, story: &Story<'_>) -> Document {
        let unknown = || "its faults, migrations and holders are not known".into();
        let source = self.story_legend().unwrap_or_else(unknown);
        let rows = self.story_lines(story).map(|(time, line)| {
            vec![
                format!("{}.{:06}", time.0 / 1_000_000, time.0 % 1_000_000),
                if line.is_drivers { "*" } else { "" }.into(),
                line.event.into(),
                line.agent.map(|it| it.to_string()).unwrap_or_default(),
                line.detail,
            ]
        });
        let header = ["time (ms)", "", "event", "agent", ""];
        let caveat = "These times are the simulation's, and say nothing of a GPU's speed.";
        let section = Section::new(format!("Page {}; {source}", hex(story.address)))
            .with([Block::Log(Table::new(&header, header.len(), rows))])
            .note_if(self.view.trace.process.virtual_gpus, caveat);
        self.document_of([Chapter::new("story", "Story", vec![section])])
    }

    pub fn write_story_json(&self, story: &Story<'_>, out: &mut impl Write) -> io::Result<()> {
        let [moves, faults] = [self.view.histories().next(), self.view.fault_history()]
            .map(|it| it.map(|it| it.source));
        let events = self.story_lines(story).map(|(time, line)| JsonEvent {
            start_ns: time.0,
            end_ns: line.end.map(|end| end.0),
            event: line.event,
            agent: line.agent.map(|agent| agent.to_string()),
            detail: line.detail,
            source: match line.event {
                _ if !line.is_drivers => None,
                "fault" => faults.map(Source::name),
                "migrate" => moves.map(Source::name),
                "hold" => moves.map(Source::name_for_holders),
                _ => Some(Source::Measured.name()),
            },
        });
        let story = JsonStory {
            version: VERSION,
            r#virtual: self.view.trace.process.virtual_gpus,
            page_bytes: self.view.filter.page_size.bytes(),
            coverage: JsonCoverage {
                not_seen: blind_spots(self.view, &self.coverage),
                partly_measured: partly_measured(self.view),
            },
            page: hex(story.address),
            events: events.collect(),
        };
        json::write(&story, out)
    }

    /// How the events that are the driver's are known.
    pub(crate) fn story_legend(&self) -> Option<String> {
        Some(match memory_labels(self.view) {
            [Some(moves), Some(faults), Some(holders)] if moves == holders && moves == faults => {
                format!("faults, migrations and holders (*): {moves}")
            }
            [Some(moves), Some(faults), Some(holders)] if moves == faults => {
                format!("faults and migrations (*): {moves}; holders (*): {holders}")
            }
            [Some(moves), Some(faults), Some(holders)] => {
                format!("faults (*): {faults}; migrations (*): {moves}; holders (*): {holders}")
            }
            [_, faults, _] => format!(
                "faults (*): {}; its migrations and holders are not known",
                faults?
            ),
        })
    }

    pub(crate) fn story_lines(&self, story: &Story<'_>) -> impl Iterator<Item = (Nanos, Line)> {
        let epochs = self.view.collections.iter();
        let epochs: Epochs<'_> = epochs
            .map(|it| ((Agent::Gpu(it.gpu), it.epoch), (*it, OnceCell::new())))
            .collect();
        (story.events.iter())
            .map(move |(time, event)| (*time, self.story_line(*time, event, &epochs)))
    }

    fn story_line(&self, time: Nanos, event: &PageEvent<'_>, epochs: &Epochs<'_>) -> Line {
        let range = |address, bytes| format!("{} at {}", ByteSize(bytes), hex(address));
        let programs = |event, agent, end, detail| Line {
            event,
            agent,
            end,
            detail,
            is_drivers: false,
        };
        let drivers = |event, agent, end, detail| Line {
            is_drivers: true,
            ..programs(event, agent, Some(end), detail)
        };
        match *event {
            PageEvent::Allocated(it) => {
                let site = &self.view.trace.sites[&it.site];
                let mut parts = vec![format!("allocation {}", it.id)];
                parts.extend(known_name(self.view.trace, it.id));
                parts.extend((!site.frames.is_empty()).then(|| short_site(site)));
                parts.extend([it.memory.name().into(), range(it.address, it.bytes)]);
                programs("allocate", None, None, parts.join(", "))
            }
            PageEvent::Freed(it) => programs("free", None, None, format!("allocation {}", it.id)),
            PageEvent::Hinted(it) => {
                let (event, agent, what) = hint(it.kind);
                let detail = format!("{what}{}", range(it.address, it.bytes));
                programs(event, agent, None, detail)
            }
            PageEvent::Accessed(ref it, kind, ref credited) => {
                let event = if kind == Kind::Read { "read" } else { "write" };
                let mut detail = self.access(it, epochs);
                if !credited.is_empty() {
                    let which = if credited.len() > 1 { "some of " } else { "" };
                    detail += &format!("; {which}{}", allocation_names(self.view.trace, credited));
                }
                programs(event, Some(it.agent), Some(it.end), detail)
            }
            PageEvent::Faulted(it) => {
                let (count, kind) = (counted(it.count, "fault"), access_type(it.access_type));
                let detail = format!("{count} ({kind}) at {}", hex(it.address));
                drivers("fault", Some(it.agent), it.end, detail)
            }
            PageEvent::Contended(it) => {
                let range = range(it.address, it.bytes);
                match it.kind {
                    ContentionKind::Thrashing => drivers("thrashing", None, it.end, range),
                    ContentionKind::Throttling => drivers("throttling", None, it.end, range),
                    ContentionKind::RemoteMap { from, to, cause } => {
                        let detail = format!("to {to} ({}), {range}", remote_map_cause(cause));
                        drivers("remote-map", Some(from), it.end, detail)
                    }
                }
            }
            PageEvent::Migrated(it) => {
                let (cause, range) = (it.cause.name(), range(it.address, it.bytes));
                let detail = format!("from {} ({cause}), {range}", it.from);
                drivers("migrate", Some(it.to), it.end, detail)
            }
            PageEvent::Held { by, until } => {
                let span = duration(Nanos(until.0.saturating_sub(time.0)));
                drivers("hold", Some(by), until, format!("for {span}"))
            }
        }
    }

    fn access(&self, activity: &Activity<'_>, epochs: &Epochs<'_>) -> String {
        if activity.via == Via::Copy {
            return "by a copy or memset".into();
        } else if activity.is_drivers {
            return format!("epoch {}, going by the driver's events", activity.epoch);
        }
        let kernels = epochs.get(&(activity.agent, activity.epoch));
        let kernels = kernels.map_or("", |(epoch, names)| {
            names.get_or_init(|| {
                let kernels =
                    (epoch.launches()).flat_map(|id| &self.view.trace.launches[&id].kernels);
                let names =
                    BTreeSet::from_iter(kernels.map(|id| &self.view.kernel_names[id].short));
                names.into_iter().flat_map(|name| [", ", name]).collect()
            })
        });
        format!("epoch {}{kernels}", activity.epoch)
    }
}

/// Each with its kernels' names, found once: an epoch may hold any number of launches.
type Epochs<'t> = HashMap<(Agent, Epoch), (&'t Collection, OnceCell<String>)>;

fn hint(kind: HintKind) -> (&'static str, Option<Agent>, &'static str) {
    match kind {
        HintKind::Prefetch(to) => ("prefetch", Some(to), ""),
        HintKind::ReadMostly(true) => ("advise", None, "set read-mostly, "),
        HintKind::ReadMostly(false) => ("advise", None, "unset read-mostly, "),
        HintKind::PreferredLocation(None) => ("advise", None, "unset preferred location, "),
        HintKind::PreferredLocation(place) => ("advise", place, "set preferred location, "),
        HintKind::AccessedBy(by, true) => ("advise", Some(by), "set accessed-by, "),
        HintKind::AccessedBy(by, false) => ("advise", Some(by), "unset accessed-by, "),
    }
}
