//! Which line of a Python script made an allocation or a launch.

mod frames;

use uvmprof_trace::{Event, Frame, LaunchId};

use self::frames::{LiveFrame, live_frames};
use crate::sink::Sink;

/// The script's own frames, innermost first; or, if it is all in packages, those.
pub fn script_frames(max: usize) -> Vec<Frame> {
    let take = |is_wanted: fn(&str) -> bool| {
        let frame = |live: LiveFrame| {
            let file = Some(live.file()).filter(|file| is_wanted(file))?;
            Some(Frame {
                source: Some((file, live.line()?)),
                function: live.function(),
            })
        };
        Vec::from_iter(live_frames().filter_map(frame).take(max))
    };
    match take(|file| !is_library(file)) {
        own if own.is_empty() => take(|file| !file.starts_with('<')),
        own => own,
    }
}

/// Installed packages, the standard library, and the interpreter's own code.
fn is_library(file: &str) -> bool {
    let folders = [
        "/site-packages/",
        "/dist-packages/",
        "/lib/python3",
        "/lib64/python3",
    ];
    folders.iter().any(|folder| file.contains(folder))
        || file.starts_with("<frozen ")
        || ["<shim>", "<uvmprof>"].contains(&file)
}

pub fn note_launch(sink: &dyn Sink, launch: LaunchId) {
    if let Some(frame) = script_frames(1).pop() {
        let site = sink.name(&frame.to_string());
        sink.record(Event::LaunchSite(launch, site));
    }
}
