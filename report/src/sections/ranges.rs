//! The section on NVTX ranges and phases.

use std::collections::BTreeMap;

use uvmprof_analysis::{Part, Sharing};

use crate::Report;
use crate::document::{Block, MAX_ROWS, Section};
use crate::words::known_name;

const MAX_ALLOCATIONS_PER_CLASS: usize = 6;

impl Report<'_> {
    pub(super) fn range_section(&self) -> Option<Section> {
        let mut parts = Vec::from_iter(self.ranges());
        parts.retain(|part| part.launches > 0);
        // A lone phase is the whole report again.
        if parts.len() < 2 && parts.iter().all(|part| part.phase.is_some()) {
            return None;
        }
        let (count, has_sharing) = (parts.len(), parts.iter().any(|it| it.sharing.is_some()));
        parts.retain(|part| part.sharing.is_some() || !has_sharing);
        parts.truncate(MAX_ROWS);

        let phases = parts.iter().filter(|part| part.phase.is_some()).count();
        let title = match phases {
            0 => "NVTX ranges",
            _ if phases == parts.len() => "Phases, found from the order of the kernels",
            _ => "NVTX ranges, and phases found from the order of the kernels",
        };
        let mut header = vec!["name"];
        header.extend((phases > 0).then_some("kernels"));
        let text_columns = header.len();
        header.extend(["instances", "launches"]);
        if has_sharing {
            header.extend(["touched", "shared", "written", "multi-writer"]);
        }
        let rows = parts.iter().map(|part| {
            let kernels = part.phase.iter().flat_map(|phase| &phase.kernels);
            let kernels = Vec::from_iter(kernels.map(|name| name.short.as_str())).join(", ");
            let pages = part.sharing.iter().flat_map(|(sharing, _)| totals(sharing));
            let numbers = [part.instances, part.launches].into_iter().chain(pages);
            let mut cells = vec![part.name.clone()];
            cells.extend((phases > 0).then_some(kernels));
            cells.extend(numbers.map(|number| number.to_string()));
            cells
        });
        let section = Section::new(title).remark("--range NAME selects one");
        let classes = parts.iter().filter_map(|part| self.classes_in(part));
        Some(
            section
                .table(&header, text_columns, rows)
                .remainder(count)
                .with(classes),
        )
    }

    fn classes_in(&self, part: &Part<'_>) -> Option<Block> {
        let mut by_class = BTreeMap::<_, Vec<_>>::new();
        for (id, class) in &part.sharing.as_ref()?.1 {
            let name = known_name(self.view.trace, *id)
                .map_or(id.to_string(), |it| format!("{it} ({id})"));
            by_class
                .entry((class.pattern.name(), class.names()))
                .or_default()
                .push(name);
        }
        let phrase = |((pattern, [users, usage]), mut names): ((&str, [&str; 2]), Vec<String>)| {
            if let more @ 1.. = names.len().saturating_sub(MAX_ALLOCATIONS_PER_CLASS) {
                names.splice(MAX_ALLOCATIONS_PER_CLASS.., [format!("{more} more")]);
            }
            let pattern = Some(pattern)
                .filter(|it| *it != users)
                .map(|it| format!(" ({it})"));
            format!(
                "{users}, {usage}{}: {}.",
                pattern.unwrap_or_default(),
                names.join(", ")
            )
        };
        let phrases = Vec::from_iter(by_class.into_iter().map(|it| phrase(it).into()));
        (!phrases.is_empty())
            .then(|| Block::Group(format!("Classes in {}", part.name).into(), phrases))
    }
}

/// Pages that were touched, shared, shared and written, and written by several.
fn totals(sharing: &Sharing) -> [u64; 4] {
    let degrees = || sharing.degrees.iter();
    [
        degrees().map(|it| it.read_only + it.written).sum(),
        degrees().skip(1).map(|it| it.read_only + it.written).sum(),
        degrees().skip(1).map(|it| it.written).sum(),
        sharing.multi_writer,
    ]
}
