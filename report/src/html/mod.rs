//! The report as one web page that needs no network. Its script is in `report/web`.

mod columns;
mod map;
pub(crate) mod shell;
mod stories;
mod timeline;

use std::cmp::Reverse;
use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use miniz_oxide::deflate::compress_to_vec_zlib;
use serde_json::{Map, Value, json};
use uvmprof_analysis::memory::Source;
use uvmprof_analysis::page_map::{Limits, PageMap};
use uvmprof_analysis::statistics::Statistics;
use uvmprof_analysis::timeline::Timeline;
use uvmprof_trace::{EventKind, PageSize};

use self::columns::object;
use self::shell::Shell;
use self::stories::exact_marks;
use crate::Report;
use crate::caveats::{memory_labels, source_label};
use crate::figure::{bandwidth, clusters, histograms};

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
    "advice" "charts" "colours" "data" "dom" "explorer" "findings" "format" "main" "map_layout"
    "map_paint" "matrix" "memory" "page_map" "ranges" "sharing" "state" "story" "time_plot" "timeline"
    "timeline_paint" "timeline_rows" "times"
};

impl Report<'_> {
    /// The page names `trace_path` in the commands that it suggests.
    pub fn write_html(&self, trace_path: &str, out: &mut impl Write) -> io::Result<()> {
        // One after the other, since each can take much memory.
        let packed = compress_to_vec_zlib(self.page_data(trace_path).as_bytes(), 4);
        let mut report = self.json();
        let full_lengths = Value::Object(shorten(&mut report));
        let imports = MODULES.iter().map(|(name, source)| {
            let source = BASE64_STANDARD.encode(format!("{source}//# sourceURL={name}"));
            (*name, format!("data:text/javascript;base64,{source}"))
        });
        let body = format!(
            include_str!("../../web/report.html"),
            // Only `<` can end a script, and JSON has it only in strings.
            report = report.to_string().replace('<', "\\u003c"),
            imports = json!({ "imports": Value::from_iter(imports) }),
            full_lengths = full_lengths,
            figures = self.figures(),
            data = BASE64_STANDARD.encode(packed),
        );
        Shell {
            title: &self.program(),
            styles: include_str!("../../web/report.css"),
            navigation: "",
            body: &body,
        }
        .write(out)
    }

    /// Those for which there are samples.
    fn figures(&self) -> String {
        let statistics = Statistics::of(self.view);
        let drawings = [histograms, bandwidth, clusters].map(|draw| draw(self.view, &statistics));
        let drawings = drawings.into_iter().flatten();
        drawings.map(|drawing| drawing.inline_svg()).collect()
    }

    /// What the page shows beyond the JSON report. `web/types.d.ts` describes it.
    fn page_data(&self, trace_path: &str) -> String {
        let (view, size) = (self.view, self.view.filter.page_size);
        let trimmed = |lines: Vec<(&str, String)>| {
            let trim =
                |(label, text): (&str, String)| json!([label.trim_matches([' ', ':']), text]);
            Value::from_iter(lines.into_iter().map(trim))
        };
        let path = shlex::try_quote(trace_path).unwrap_or("TRACE".into());
        let option = match size {
            PageSize::KiB4 => String::new(),
            _ => format!(" --page-size {}", size.to_string().replace(' ', "")),
        };
        let map = PageMap::of(view, MAP_LIMITS);
        let (marks, map_json) = (exact_marks(&map), map::json(view, &map));
        drop(map);
        let timeline = Timeline::of(view, MAX_BARS);
        let [moves, faults, holders] = memory_labels(view);
        object!(
            "heading": trimmed(self.heading_lines()),
            "coverage": trimmed(self.coverage_lines()),
            "command": json!(format!("uvmprof report {path}{option}")),
            "memory_source": json!(moves),
            "fault_source": json!(faults),
            "holder_source": json!(holders),
            "contention_source": json!(source_label(view, Source::Measured, &[EventKind::Contention])),
            "story_legend": json!(self.story_legend()),
            "incomplete": Value::from_iter(Statistics::incomplete_in(view).into_iter().map(|it| it.name())),
            "is_timed": view.trace.has(EventKind::Times),
            "end": json!(view.trace.end.map(|end| end.0)),
            "map": map_json,
            "stories": self.stories_json(marks, &timeline),
            "timeline": timeline::json(view, timeline),
        )
    }
}

/// Cuts the lists that grow with a run, and returns how long those were.
fn shorten(report: &mut Value) -> Map<String, Value> {
    let mut lengths = Map::new();
    for path in [
        "/allocations",
        "/memory/classes",
        "/ranges",
        "/detail",
        "/packed",
    ] {
        let list = report.pointer_mut(path).and_then(Value::as_array_mut);
        if let Some(list) = list.filter(|list| list.len() > MAX_ENTRIES) {
            lengths.insert(path.into(), list.len().into());
            list.sort_by_key(|it| {
                let keys = [
                    "shared",
                    "falsely_shared",
                    "truly_shared",
                    "touched",
                    "launches",
                ];
                Reverse((it["sharing"] == "shared", keys.map(|key| it[key].as_u64())))
            });
            list.truncate(MAX_ENTRIES);
        }
    }
    lengths
}
