//! The kinds of event that come in millions, on their way to or from a file.

use crate::limits::Limited;
use crate::{Call, CallId, Event, Excess, Fault, Migration, Nanos, Range, Table, Timing};

macro_rules! tables {
    ($($table:ident: $row:ty = $variant:ident($($item:ident),*) as $value:tt,)*) => {
        #[derive(Default)]
        pub(crate) struct Tables {
            $(pub $table: Table<$row>,)*
        }

        impl Tables {
            /// Says whether the event is of one of these kinds.
            #[inline]
            pub fn push(&mut self, event: &Event) -> bool {
                match *event {
                    $(Event::$variant($($item),*) => self.$table.push($value),)*
                    _ => return false,
                }
                true
            }

            pub fn append(&mut self, other: Self) {
                $(self.$table.append(other.$table);)*
            }

            pub fn check_limits(&self) -> Result<(), Excess> {
                $(self.$table.iter().try_for_each(|row| row.check())?;)*
                Ok(())
            }

            pub fn each_event(&self, mut accept: impl FnMut(Event)) {
                $(self.$table.iter().for_each(|$value| accept(Event::$variant($($item),*)));)*
            }
        }
    };
}

tables! {
    calls: Call = Call(it) as it,
    timings: Timing = Timing(it) as it,
    migrations: Migration = Migration(it) as it,
    faults: Fault = Fault(it) as it,
    ranges: Range = Range(it) as it,
    overheads: (CallId, Nanos) = Overhead(call, time) as (call, time),
}
