//! The report as one web page that needs no network. Its script is in `report/web`.

mod columns;
#[cfg(test)]
mod generated;
mod map;
mod stories;
mod timeline;

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use miniz_oxide::deflate::compress_to_vec_zlib;
use serde::Serialize;
use uvmprof_analysis::memory::Source;
use uvmprof_analysis::page_map::{Limits, PageMap};
use uvmprof_analysis::statistics::Statistics;
use uvmprof_analysis::timeline::Timeline;
use uvmprof_trace::EventKind;

use self::map::PackedMap;
use self::stories::{Stories, exact_marks};
use self::timeline::PackedTimeline;
use crate::caveats::{memory_labels, source_label};
use crate::document::WebApp;
use crate::json::{Entries, json_types};
use crate::sections::Figures;
use crate::{Contents, Report};

/// With these a page stays well under 20 MB, and draws in a fraction of a second.
const MAP_LIMITS: Limits = Limits {
    exact_rows: 50_000,
    rows: 1024,
    bins: 256,
    marks: 200_000,
};
const MAX_BARS: usize = 300_000;
const MAX_ENTRIES: usize = 2000;

/// Each imports the others as `uvmprof/NAME.js`.
macro_rules! modules {
    ($($name:literal)*) => {
        [$((concat!("uvmprof/", $name, ".js"), include_str!(concat!("../../web/", $name, ".js")))),*]
    };
}

const MODULES: &[(&str, &str)] = &modules! {
    "address" "advice" "charts" "colours" "data" "dom" "epochs" "explorer" "findings" "format" "main" "map_layout"
    "map_paint" "matrix" "memory" "page_map" "palette" "ranges" "sharing" "state" "story" "terms" "time_plot" "timeline"
    "timeline_paint" "timeline_rows" "times"
};

#[derive(Serialize)]
struct ImportMap {
    imports: Entries<String>,
}

json_types! {
    /// What the page shows beyond the JSON report.
    struct PageData {
        /// The start of a command that reports on this trace.
        command: String,
        has_allocation_filter: bool,
        findings_source: Option<String>,
        /// How each is known: of migrations, faults, holders and thrashing.
        memory_source: Option<String>,
        fault_source: Option<String>,
        holder_source: Option<String>,
        contention_source: String,
        story_legend: Option<String>,
        /// The categories of statistics of which the driver reported only some.
        incomplete: Vec<&'static str>,
        is_timed: bool,
        end: Option<u64>,
        map: PackedMap,
        stories: Option<Stories>,
        timeline: PackedTimeline,
    }
}

impl Report<'_> {
    pub fn write_html(&self, out: &mut impl Write) -> io::Result<()> {
        // One after the other, since each can take much memory.
        let packed = compress_to_vec_zlib(&serde_json::to_vec(&self.page_data())?, 4);
        let mut report = self.json();
        let full_lengths = report.shorten(MAX_ENTRIES);
        let imports = MODULES.iter().map(|(name, source)| {
            let source = BASE64_STANDARD.encode(format!("{source}//# sourceURL={name}"));
            (
                name.to_string(),
                format!("data:text/javascript;base64,{source}"),
            )
        });
        let imports = Entries(imports.collect());
        let app = WebApp {
            report_json: serde_json::to_string(&report)?,
            full_lengths_json: serde_json::to_string(&full_lengths)?,
            import_map_json: serde_json::to_string(&ImportMap { imports })?,
            packed_data: BASE64_STANDARD.encode(packed),
        };
        self.document(&Contents::All, Figures::With)
            .write_html(Some(&app), out)
    }

    fn page_data(&self) -> PageData {
        let view = self.view;
        let map = PageMap::of(view, MAP_LIMITS);
        let (marks, map) = (exact_marks(&map), map::pack(view, map));
        let timeline = Timeline::of(view, MAX_BARS);
        let [memory_source, fault_source, holder_source] = memory_labels(view);
        let incomplete = Statistics::incomplete_in(view).into_iter();
        PageData {
            command: self.command.clone(),
            has_allocation_filter: view.filter.allocation.is_some(),
            findings_source: self.findings_source(),
            memory_source,
            fault_source,
            holder_source,
            contention_source: source_label(view, Source::Measured, &[EventKind::Contention]),
            story_legend: self.story_legend(),
            incomplete: incomplete.map(|it| it.name()).collect(),
            is_timed: view.trace.has(EventKind::Times),
            end: view.trace.end.map(|end| end.0),
            map,
            stories: self.stories(marks, &timeline),
            timeline: timeline::pack(view, timeline),
        }
    }
}
