//! The kinds of event that are stored as messages, with their tags.

use prost::{Message, Oneof};

use super::messages::*;
use crate as model;
use crate::wire::convert::{Load, Loaded, Store};

#[derive(Message)]
pub(super) struct Event {
    /// Lists the tag of every kind below.
    #[prost(
        oneof = "Kind",
        tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40"
    )]
    pub kind: Option<Kind>,
}

/// An event of the first list holds one of `messages.rs`. One of the second gets a message here,
/// whose fields are the items of the model's variant, in order.
macro_rules! events {
    (
        $($tag:literal $variant:ident($message:ident),)*
        ;
        $($own_tag:literal $own:ident { $($field_tag:literal $field:ident: $type:ty as ($($proto:tt)*),)* })*
    ) => {
        #[derive(Oneof)]
        pub(super) enum Kind {
            $(#[prost(message, tag = $tag)] $variant($message),)*
            $(#[prost(message, tag = $own_tag)] $own(own::$own),)*
        }

        mod own {
            use crate::wire::v2::messages;
            $(
                #[derive(prost::Message)]
                pub(in crate::wire::v2) struct $own {
                    $(#[prost($($proto)*, tag = $field_tag)] pub $field: $type,)*
                }
            )*
        }

        impl Kind {
            /// `None` for the kinds of `batches.rs`.
            pub fn of(event: &model::Event) -> Option<Self> {
                use model::Event::*;
                Some(match event {
                    $($variant(it) => Self::$variant(Store::store(it)),)*
                    $($own($($field),*) => Self::$own(own::$own { $($field: Store::store($field)),* }),)*
                    Call(_) | Timing(_) | Migration(_) | Fault(_) | Range(_) | Overhead(..) => return None,
                })
            }
        }

        impl Load<model::Event> for Kind {
            fn load(self) -> Loaded<model::Event> {
                Ok(match self {
                    $(Self::$variant(it) => model::Event::$variant(it.load()?),)*
                    $(Self::$own(it) => model::Event::$own($(it.$field.load()?),*),)*
                })
            }
        }
    };
}

events! {
    1 Launch(Launch),
    2 Collect(Collection),
    3 Transfer(Transfer),
    4 HostEpoch(HostEpoch),
    5 Allocate(Allocation),
    6 Hint(Hint),
    7 Contention(Contention),
    8 Skipped(Launch),
    16 Process(Process),
    17 Gpu(Gpu),
    18 Topology(Topology),
    19 PeerAccess(PeerAccess),
    20 Window(Window),
    21 Mapping(Mapping),
    36 Repeat(Repeat),
    37 FreeMemory(FreeMemory),
    38 LibraryCall(LibraryCall),
    39 Array(Array),
    ;
    9 Free { 1 allocation: u64 as (uint64), 2 time: u64 as (uint64), }
    10 Arguments { 1 launch: u64 as (uint64), 2 addresses: Vec<u64> as (uint64, repeated), }
    11 Merged { 1 launch: u64 as (uint64), 2 closer: u64 as (uint64), }
    12 Operands {
        1 start: u64 as (uint64),
        2 read: Option<u64> as (uint64, optional),
        3 written: Option<u64> as (uint64, optional),
    }
    13 LaunchSite { 1 launch: u64 as (uint64), 2 site: u32 as (uint32), }
    14 Detail {
        1 gpu: u32 as (uint32),
        2 epoch: u64 as (uint64),
        3 detail: messages::Detail as (message, required),
    }
    15 Slices {
        1 gpu: u32 as (uint32),
        2 epoch: u64 as (uint64),
        3 slices: Vec<messages::Slice> as (message, repeated),
    }
    22 Site { 1 id: u32 as (uint32), 2 site: messages::Site as (message, required), }
    23 Kernel { 1 id: u32 as (uint32), 2 kernel: messages::Kernel as (message, required), }
    24 Gap { 1 text: String as (string), }
    25 End { 1 time: u64 as (uint64), }
    26 Recording { 1 kind: u32 as (uint32), 2 why_not: Option<String> as (string, optional), }
    27 Imported { 1 tool: String as (string), }
    28 DriverSetting { 1 name: String as (string), 2 value: String as (string), }
    29 Line { 1 id: u32 as (uint32), 2 text: String as (string), }
    30 Name { 1 id: u32 as (uint32), 2 text: String as (string), }
    31 ThreadName { 1 thread: u32 as (uint32), 2 name: String as (string), }
    32 RangeEnd { 1 range: u64 as (uint64), 2 time: u64 as (uint64), }
    33 AllocationName {
        1 address: u64 as (uint64),
        2 time: u64 as (uint64),
        3 name: String as (string),
    }
    34 Export { 1 memory: Vec<u8> as (bytes), 2 handle: Vec<u8> as (bytes), }
    40 Pool { 1 allocation: u64 as (uint64), }
    35 Ended { 1 launch: u64 as (uint64), 2 time: u64 as (uint64), }
}
