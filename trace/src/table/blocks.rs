//! A table's rows, a block at a time, so that a file can hold them without unpacking them.

use super::{BLOCK_ROWS, Column, Row, Table, WORD_BYTES};

pub(crate) struct Block {
    pub rows: usize,
    pub columns: Vec<PackedColumn>,
}

#[derive(Clone, Default)]
pub(crate) struct PackedColumn {
    pub smallest: u64,
    pub bits: u32,
    /// Each row's distance from `smallest`, from the lowest bit up.
    pub bytes: Vec<u8>,
}

impl<R: Row> Table<R> {
    /// Removes the full blocks, and the rest too if `all`.
    pub(crate) fn take_blocks(&mut self, all: bool) -> Vec<Block> {
        let rows = self.len();
        if all && let Some(last) = self.tail.rchunks(R::COLUMNS).next().map(<[u64]>::to_vec) {
            let room = BLOCK_ROWS * R::COLUMNS - self.tail.len();
            self.tail.extend(last.iter().cycle().take(room));
            self.pack();
        }
        let (columns, blocks) = (
            std::mem::take(&mut self.columns),
            std::mem::take(&mut self.blocks),
        );
        let blocks = columns.chunks(R::COLUMNS).zip(blocks).enumerate();
        Vec::from_iter(blocks.map(|(number, (columns, bytes))| {
            let rows = (rows - number * BLOCK_ROWS).min(BLOCK_ROWS);
            let columns = columns.iter().map(|it| PackedColumn {
                smallest: it.smallest,
                bits: it.bits,
                bytes: bytes[it.first_bit as usize / 8..][..length(rows, it.bits)].into(),
            });
            Block {
                rows,
                columns: columns.collect(),
            }
        }))
    }

    /// Leaves out the rows that [`Row::is_known`] refuses. `None` if the block is malformed.
    pub(crate) fn from_block(block: Block) -> Option<Self> {
        let is_valid = |it: &PackedColumn| {
            matches!(it.bits, 0..=57 | 64) && it.bytes.len() == length(block.rows, it.bits)
        };
        if block.rows > BLOCK_ROWS
            || block.columns.len() != R::COLUMNS
            || !block.columns.iter().all(is_valid)
        {
            return None;
        }
        let size = block.columns.iter().map(|it| it.bytes.len()).sum::<usize>();
        let mut bytes = Vec::with_capacity(size + WORD_BYTES);
        let columns = Vec::from_iter(block.columns.iter().map(|it| {
            let column = Column::new(it.smallest, bytes.len(), it.bits);
            bytes.extend(&it.bytes);
            column
        }));
        bytes.extend([0; WORD_BYTES]);
        let numbers = |row| {
            let (columns, bytes) = (&columns[..R::COLUMNS], &bytes[..]);
            move |column: usize| columns[column].get(bytes, row)
        };
        let known = (0..block.rows).map(numbers).filter(|it| R::is_known(it));
        Some(match known.clone().count() {
            BLOCK_ROWS => Self {
                columns,
                blocks: vec![bytes.into()],
                ..Self::default()
            },
            _ => known.map(R::from_numbers).collect(),
        })
    }

    pub(crate) fn append(&mut self, mut other: Self) {
        if !self.tail.is_empty() {
            return self.extend(other.iter());
        }
        self.columns.append(&mut other.columns);
        self.blocks.append(&mut other.blocks);
        self.tail = other.tail;
    }
}

fn length(rows: usize, bits: u32) -> usize {
    rows.saturating_mul(bits as usize).div_ceil(8)
}
