//! Text that a trace holds once, however often it is used.

use foldhash::HashMap;

use crate::{Event, NameId};

/// Numbers the names of one trace while it is written.
#[derive(Debug, Default)]
pub struct Names(HashMap<String, NameId>);

impl Names {
    /// A name's first use hands `declare` the event that must precede it in the trace.
    pub fn id(&mut self, name: &str, declare: impl FnOnce(Event)) -> NameId {
        if let Some(id) = self.0.get(name) {
            return *id;
        }
        let id = NameId(self.0.len() as u32);
        self.0.insert(name.into(), id);
        declare(Event::Name(id, name.into()));
        id
    }
}
