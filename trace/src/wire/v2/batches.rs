//! The kinds of event that come in millions are stored by columns, which is several times smaller
//! and faster than a message for each.

use prost::Message;

use crate::table::Row;
use crate::wire::convert::{Loaded, Unreadable};
use crate::{Call, CallId, Event, Fault, Migration, Nanos, Range, Timing};

const TYPICAL_ROW_BYTES: usize = 64;

/// Events of one kind.
#[derive(Message)]
pub(super) struct Batch {
    #[prost(uint32, tag = "1")]
    kind: u32,
    /// One that is absent is all zeros. The first is always there.
    #[prost(message, repeated, tag = "2")]
    columns: Vec<Column>,
}

#[derive(Message)]
struct Column {
    /// Its place in the kind's [`Row`].
    #[prost(uint32, tag = "1")]
    tag: u32,
    /// Each row's value less that of the row before.
    #[prost(sint64, repeated, tag = "2")]
    steps: Vec<i64>,
}

macro_rules! kinds {
    ($($tag:literal => $variant:ident($($item:ident),*): $row:ty = $value:tt,)*) => {
        /// For each kind, its rows' numbers, end to end.
        #[derive(Default)]
        pub(super) struct Batches {
            numbers: [Vec<u64>; [$($tag),*].len()],
            rows: usize,
        }

        impl Batches {
            /// Says whether the event is of a kind that is stored by columns.
            #[inline]
            pub fn push(&mut self, event: &Event) -> bool {
                match *event {
                    $(Event::$variant($($item),*) => self.numbers[$tag - 1].extend($value.numbers()),)*
                    _ => return false,
                }
                self.rows += 1;
                true
            }

            pub fn take(&mut self) -> Vec<Batch> {
                self.rows = 0;
                let all = [$(Batch::take::<$row>($tag, &mut self.numbers[$tag - 1])),*];
                all.into_iter().filter(|batch| batch.rows() > 0).collect()
            }
        }

        impl Batch {
            /// Says whether this uvmprof knows all of its events.
            pub fn decode(self, accept: &mut impl FnMut(Event) -> Loaded<()>) -> Loaded<bool> {
                match self.kind {
                    $($tag => self.each_row(|$value: $row| accept(Event::$variant($($item),*))),)*
                    _ => Ok(false),
                }
            }
        }
    };
}

kinds! {
    1 => Call(it): Call = it,
    2 => Timing(it): Timing = it,
    3 => Migration(it): Migration = it,
    4 => Fault(it): Fault = it,
    5 => Range(it): Range = it,
    6 => Overhead(call, time): (CallId, Nanos) = (call, time),
}

impl Batches {
    /// In memory. The file takes far fewer.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.rows * TYPICAL_ROW_BYTES
    }
}

impl Batch {
    fn take<R: Row>(kind: u32, numbers: &mut Vec<u64>) -> Self {
        let columns = (0..R::COLUMNS).map(|tag| {
            let mut previous = 0;
            let steps = numbers.chunks_exact(R::COLUMNS).map(|row| {
                let before = std::mem::replace(&mut previous, row[tag]);
                previous.wrapping_sub(before).cast_signed()
            });
            Column {
                tag: tag as u32,
                steps: steps.collect(),
            }
        });
        let is_needed = |it: &Column| it.tag == 0 || it.steps.iter().any(|step| *step != 0);
        let columns = columns.filter(is_needed).collect();
        numbers.clear();
        Self { kind, columns }
    }

    fn rows(&self) -> usize {
        self.columns.first().map_or(0, |it| it.steps.len())
    }

    fn each_row<R: Row>(self, mut accept: impl FnMut(R) -> Loaded<()>) -> Loaded<bool> {
        let rows = self.rows();
        if self.columns.iter().any(|it| it.steps.len() != rows) {
            return Err(Unreadable::Corrupt);
        }
        let mut columns = vec![Vec::new(); R::COLUMNS];
        for Column { tag, mut steps } in self.columns {
            let mut value = 0_i64;
            for step in &mut steps {
                value = value.wrapping_add(*step);
                *step = value;
            }
            if let Some(column) = columns.get_mut(tag as usize) {
                *column = steps;
            }
        }
        let mut is_whole = true;
        for row in 0..rows {
            let number = |tag: usize| columns[tag].get(row).map_or(0, |it| it.cast_unsigned());
            match R::is_known(number) {
                true => accept(R::from_numbers(number))?,
                false => is_whole = false,
            }
        }
        Ok(is_whole)
    }
}
