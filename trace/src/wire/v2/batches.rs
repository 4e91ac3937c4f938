//! The kinds of event that come in millions are stored by columns, which is several times smaller
//! and faster than a message for each.

use prost::Message;

use crate::Table;
use crate::table::{Block, PackedColumn, Row};
use crate::wire::Tables;
use crate::wire::convert::{Loaded, Unreadable};

/// Up to 512 events of one kind.
#[derive(Message)]
pub(super) struct Batch {
    #[prost(uint32, tag = "1")]
    kind: u32,
    #[prost(uint32, tag = "2")]
    rows: u32,
    /// One that is absent is all zeros.
    #[prost(message, repeated, tag = "3")]
    columns: Vec<Column>,
}

#[derive(Message)]
struct Column {
    /// Its place in the kind's [`Row`].
    #[prost(uint32, tag = "1")]
    tag: u32,
    #[prost(uint64, tag = "2")]
    smallest: u64,
    /// Up to 57, or 64.
    #[prost(uint32, tag = "3")]
    bits: u32,
    /// Each row's distance from `smallest`, in that many bits, from the lowest bit up.
    #[prost(bytes, tag = "4")]
    packed: Vec<u8>,
}

macro_rules! kinds {
    ($($kind:literal $table:ident,)*) => {
        impl Batch {
            /// Takes the rows that fill a batch, and the rest too if `all`.
            pub fn take(tables: &mut Tables, all: bool) -> Vec<Self> {
                let mut batches = Vec::new();
                $(batches.extend(tables.$table.take_blocks(all).into_iter().map(|it| Self::new($kind, it)));)*
                batches
            }

            /// Says whether this uvmprof knows all of its events.
            pub fn load_into(self, tables: &mut Tables) -> Loaded<bool> {
                match self.kind {
                    $($kind => self.append_to(&mut tables.$table),)*
                    _ => Ok(false),
                }
            }
        }
    };
}

kinds! {
    1 calls,
    2 timings,
    3 migrations,
    4 faults,
    5 ranges,
    6 overheads,
}

impl Batch {
    fn new(kind: u32, block: Block) -> Self {
        let columns = (0..)
            .zip(block.columns)
            .filter(|(_, it)| (it.smallest, it.bits) != (0, 0));
        let columns = columns.map(|(tag, it)| Column {
            tag,
            smallest: it.smallest,
            bits: it.bits,
            packed: it.bytes,
        });
        Self {
            kind,
            rows: block.rows as u32,
            columns: columns.collect(),
        }
    }

    fn append_to<R: Row>(self, table: &mut Table<R>) -> Loaded<bool> {
        let (rows, mut columns) = (
            self.rows as usize,
            vec![PackedColumn::default(); R::COLUMNS],
        );
        for Column {
            tag,
            smallest,
            bits,
            packed,
        } in self.columns
        {
            if let Some(column) = columns.get_mut(tag as usize) {
                *column = PackedColumn {
                    smallest,
                    bits,
                    bytes: packed,
                };
            }
        }
        let known = Table::from_block(Block { rows, columns }).ok_or(Unreadable::Corrupt)?;
        let is_whole = known.len() == rows;
        table.append(known);
        Ok(is_whole)
    }
}
