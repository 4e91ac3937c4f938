//! Every page's story, in the words of `report --page`.

use uvmprof_analysis::memory::Story;
use uvmprof_analysis::page_map::{Layer, PageMap};
use uvmprof_analysis::timeline::{Timeline, Track};

use super::columns::{Steps, Words, agent_number, column};
use crate::Report;
use crate::json::json_types;

const MAX_EVENTS: u64 = 200_000;

json_types! {
    /// `event` and `detail` are indices of `words`.
    pub(super) struct Stories {
        start_steps: Vec<i64>,
        first_page: Vec<u64>,
        pages: Vec<u64>,
        event: Vec<usize>,
        agent: Vec<Option<i64>>,
        detail: Vec<usize>,
        is_drivers: Vec<u8>,
        words: Vec<String>,
    }
}

/// How many the map has, unless it was reduced.
pub(super) fn exact_marks(map: &PageMap) -> Option<u64> {
    let count = |layer: &Layer| layer.bins.is_none().then_some(layer.marks.len() as u64);
    Some(count(&map.accesses)? + count(&map.holders)?)
}

impl Report<'_> {
    /// `None` if they are too long.
    pub(super) fn stories(
        &self,
        exact_marks: Option<u64>,
        timeline: &Timeline<'_>,
    ) -> Option<Stories> {
        let lanes = timeline.lanes.iter();
        let drivers =
            lanes.filter(|it| matches!(it.track, Track::Migrations(_) | Track::Faults(_)));
        let rows: u64 = drivers.flat_map(|it| &it.bars).map(|bar| bar.count).sum();
        if exact_marks.is_none_or(|marks| marks + rows > MAX_EVENTS) {
            return None;
        }
        let page_events = self.view.page_events(None).into_iter();
        let (pages, events): (Vec<_>, _) = page_events.map(|it| (it.1, (it.0, it.2))).unzip();
        let all = Story { address: 0, events };
        let lines = Vec::from_iter(self.story_lines(&all));
        let (mut starts, mut words) = (Steps::default(), Words::default());
        Some(Stories {
            start_steps: column(&lines, |(time, _)| starts.to(time.0)),
            first_page: column(&pages, |it| it.start().0),
            pages: column(&pages, |it| it.end().0 - it.start().0 + 1),
            event: column(&lines, |(_, it)| words.index(it.event)),
            agent: column(&lines, |(_, it)| it.agent.map(agent_number)),
            detail: column(&lines, |(_, it)| words.index(&it.detail)),
            is_drivers: column(&lines, |(_, it)| it.is_drivers.into()),
            words: words.into_list(),
        })
    }
}
