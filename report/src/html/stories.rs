//! Every page's story, in the words of `report --page`.

use uvmprof_analysis::memory::Story;
use uvmprof_analysis::page_map::{Layer, PageMap};
use uvmprof_analysis::timeline::{Timeline, Track};

use super::columns::{Steps, Words, agent_number, columns};
use crate::Report;

const MAX_EVENTS: u64 = 200_000;

/// How many the map has, unless it was reduced.
pub(super) fn exact_marks(map: &PageMap) -> Option<u64> {
    let count = |layer: &Layer| layer.bins.is_none().then_some(layer.marks.len() as u64);
    Some(count(&map.accesses)? + count(&map.holders)?)
}

impl Report<'_> {
    /// Null if they are too long.
    pub(super) fn stories_json(&self, exact_marks: Option<u64>, timeline: &Timeline<'_>) -> String {
        let lanes = timeline.lanes.iter();
        let drivers =
            lanes.filter(|it| matches!(it.track, Track::Migrations(_) | Track::Faults(_)));
        let rows: u64 = drivers.flat_map(|it| &it.bars).map(|bar| bar.count).sum();
        if exact_marks.is_none_or(|marks| marks + rows > MAX_EVENTS) {
            return "null".into();
        }
        let page_events = self.view.page_events(None).into_iter();
        let (pages, events): (Vec<_>, _) = page_events.map(|it| (it.1, (it.0, it.2))).unzip();
        let all = Story { address: 0, events };
        let lines = Vec::from_iter(self.story_lines(&all).zip(pages));
        let (mut starts, mut words) = (Steps::default(), Words::default());
        columns!(for ((time, line), pages) in lines => {
            "start_steps": starts.to(time.0),
            "first_page": pages.start().0,
            "pages": pages.end().0 - pages.start().0 + 1,
            "event": words.index(line.event),
            "agent": line.agent.map(agent_number),
            "detail": words.index(&line.detail),
            "is_drivers": u8::from(line.is_drivers),
        } "words": words.into_json())
    }
}
