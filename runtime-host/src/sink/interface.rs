//! All that code which writes events knows of the trace.

use std::fmt::Display;

use uvmprof_trace::{Event, NameId, SiteId};

use super::sites::Origin;

pub trait Sink: Sync {
    fn record(&self, event: Event);

    /// The number that stands for this text in events.
    fn name(&self, name: &str) -> NameId;

    /// Records where an allocation was made. That may take long, and so may be finished later.
    fn record_site(&self, id: SiteId, origin: Origin);

    /// Tells the user, now and in the report, of something that goes unrecorded.
    fn record_gap(&self, what: String);
}

impl dyn Sink + '_ {
    /// [`Sink::record_gap`], for any kind of text.
    pub fn gap(&self, what: impl Display) {
        self.record_gap(what.to_string());
    }
}

/// A list stands in for the file in tests.
#[cfg(test)]
impl Sink for parking_lot::Mutex<Vec<Event>> {
    fn record(&self, event: Event) {
        self.lock().push(event);
    }

    fn name(&self, name: &str) -> NameId {
        let mut events = self.lock();
        let id = NameId(events.len() as u32);
        events.push(Event::Name(id, name.into()));
        id
    }

    fn record_site(&self, id: SiteId, origin: Origin) {
        self.record(Event::Site(id, origin.resolve()));
    }

    fn record_gap(&self, what: String) {
        self.record(Event::Gap(what));
    }
}
