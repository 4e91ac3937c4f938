//! A timeline in Perfetto's own format, with a group of tracks for each trace.

mod memory;
mod protocol;
mod work;
mod writer;

use std::io::{self, Write};

use uvmprof_analysis::View;
use uvmprof_analysis::statistics::Clock;

use self::writer::Writer;
use crate::Table;
use crate::words::{counted, selection};

/// Each view comes with its trace's name. Times count from the start of the earliest.
pub fn write_perfetto(views: &[(&str, &View<'_>)], out: &mut dyn Write) -> io::Result<()> {
    let starts = (views.iter()).map(|(_, view)| view.trace.process.started_unix_ns);
    let earliest = starts.filter(|start| *start > 0).min().unwrap_or(0);
    let mut writer = Writer::new(out);
    for (name, view) in views {
        let process = &view.trace.process;
        let mut facts = match &view.trace.job {
            Some(job) => vec![counted(job.members.len() as u64, "process")],
            None => Vec::from_iter(process.rank.map(|rank| format!("rank {rank}"))),
        };
        let clock = Clock::of(view.trace);
        // Short, since Perfetto cuts the middle out of a long name.
        facts.push(String::from(match clock {
            Clock::Driver => "measured",
            Clock::Recorder => "estimated",
            Clock::Virtual => "virtual clock",
        }));
        let mut description = vec![format!(
            "{}: {}. Times {}.",
            process.command.join(" "),
            selection(&view.filter),
            clock.label()
        )];
        description.extend(Table::Launches.warnings(view));
        writer.group(
            format!("{name} ({})", facts.join(", ")),
            description.join(" "),
            process.started_unix_ns.saturating_sub(earliest),
        )?;
        work::write(view, &mut writer)?;
        memory::write(view, &mut writer)?;
    }
    Ok(())
}
