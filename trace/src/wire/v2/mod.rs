//! Format 2. A chunk is one Protocol Buffers message, so a reader skips what it does not know.
//!
//! To add a field, give it an unused tag in `messages.rs`, and let zero or absence mean "not
//! known". To add a kind of event, give it an unused tag in `events.rs`. Never reuse a tag.

mod batches;
mod events;
mod messages;
mod overlaps;

use prost::Message;

use self::batches::Batch;
use self::events::{Event, Kind};
use self::overlaps::Overlaps;
use super::Tables;
use super::convert::{Load, Loaded, Unreadable};
use crate as model;

/// What an event of [`Tables`] is taken to add to a chunk.
const ROW_BYTES: usize = 16;

#[derive(Message)]
struct Chunk {
    #[prost(message, repeated, tag = "1")]
    events: Vec<Event>,
    #[prost(message, repeated, tag = "2")]
    batches: Vec<Batch>,
}

/// An event that is ready for a writer on another thread.
pub struct Encoded(Form);

/// Small, and with no allocation for what each launch makes.
enum Form {
    Message(Box<Kind>),
    Repeat(model::Repeat),
    Ended(model::LaunchId, model::Nanos),
    Call(model::Call),
    Overhead(model::CallId, model::Nanos),
    /// Any other of those that are stored by columns.
    Row(Box<model::Event>),
}

impl Encoded {
    pub fn new(event: &model::Event) -> Self {
        Self(match *event {
            model::Event::Repeat(repeat) => Form::Repeat(repeat),
            model::Event::Ended(launch, time) => Form::Ended(launch, time),
            model::Event::Call(call) => Form::Call(call),
            model::Event::Overhead(call, time) => Form::Overhead(call, time),
            _ => Kind::of(event).map_or_else(
                || Form::Row(event.clone().into()),
                |kind| Form::Message(kind.into()),
            ),
        })
    }

    pub fn bytes_in_memory(&self) -> usize {
        size_of::<Self>()
            + match &self.0 {
                Form::Message(kind) => size_of::<Kind>() + kind.encoded_len(),
                Form::Row(_) => size_of::<model::Event>(),
                _ => 0,
            }
    }
}

#[derive(Default)]
pub(super) struct Encoder {
    /// Encoded as a [`Chunk`]. Two encodings that are put end to end are one with the fields of both.
    events: Vec<u8>,
    tables: Tables,
    /// Since the last chunk.
    rows: usize,
    overlaps: Overlaps,
}

impl Encoder {
    #[inline]
    pub fn push(&mut self, event: &model::Event) {
        match self.tables.push(event) {
            true => self.rows += 1,
            false => self.push_message(Kind::of(event)),
        }
    }

    pub fn push_encoded(&mut self, event: Encoded) {
        match event.0 {
            Form::Message(kind) => self.push_message(Some(*kind)),
            Form::Repeat(repeat) => self.push(&model::Event::Repeat(repeat)),
            Form::Ended(launch, time) => self.push(&model::Event::Ended(launch, time)),
            Form::Call(call) => self.push(&model::Event::Call(call)),
            Form::Overhead(call, time) => self.push(&model::Event::Overhead(call, time)),
            Form::Row(event) => self.push(&event),
        }
    }

    fn push_message(&mut self, mut kind: Option<Kind>) {
        if let Some(Kind::Collect(epoch)) = &mut kind {
            self.overlaps.shorten(epoch);
        }
        self.write(vec![Event { kind }], Vec::new());
    }

    fn write(&mut self, events: Vec<Event>, batches: Vec<Batch>) {
        let written = Chunk { events, batches }.encode(&mut self.events);
        written.expect("a vector grows as needed");
    }

    /// About how long the chunk is so far.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.events.len() + self.rows * ROW_BYTES
    }

    /// Unless `all`, rows that do not fill a batch stay: a reader takes full ones as they are.
    pub fn take_chunk(&mut self, all: bool) -> Vec<u8> {
        let batches = Batch::take(&mut self.tables, all);
        self.rows = 0;
        self.write(Vec::new(), batches);
        std::mem::take(&mut self.events)
    }
}

#[derive(Default)]
pub(super) struct Decoder {
    overlaps: Overlaps,
    has_skipped: bool,
}

impl Decoder {
    pub fn decode(
        &mut self,
        chunk: &[u8],
        loaded: &mut Vec<model::Event>,
        tables: &mut Tables,
    ) -> Loaded<()> {
        let Chunk { events, batches } = Chunk::decode(chunk).or(Err(Unreadable::Corrupt))?;
        let mut is_whole = true;
        for Event { mut kind } in events {
            if let Some(Kind::Collect(epoch)) = &mut kind {
                self.overlaps.restore(epoch);
            }
            match kind.ok_or(Unreadable::Newer).and_then(Kind::load) {
                Err(Unreadable::Newer) => is_whole = false,
                event => loaded.push(event?),
            }
        }
        for batch in batches {
            is_whole &= batch.load_into(tables)?;
        }
        if !is_whole && !std::mem::replace(&mut self.has_skipped, true) {
            let gap = "the trace has events that only a newer uvmprof reads";
            loaded.push(model::Event::Gap(gap.into()));
        }
        Ok(())
    }
}
