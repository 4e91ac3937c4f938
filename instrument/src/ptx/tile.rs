//! The memory that a `wmma` load or store covers.
//!
//! <https://docs.nvidia.com/cuda/parallel-thread-execution/#warp-level-matrix-storage>

/// Rows if the matrix is row-major, else columns. There are at most 32, so each lane of the warp,
/// all of which must run the instruction, probes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    lines: u32,
    line_elements: u32,
    element_bits: u32,
}

impl Tile {
    /// Takes the words of the instruction's name in any order, as PTX or an NVVM intrinsic has them.
    pub fn of(words: &[&str]) -> Option<Self> {
        let (m, n, k) = words.iter().find_map(|word| {
            let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
            let (n, k) = rest.split_once('k')?;
            Some((m.parse().ok()?, n.parse().ok()?, k.parse().ok()?))
        })?;
        let (rows, columns) = words.iter().find_map(|word| match *word {
            "a" => Some((m, k)),
            "b" => Some((k, n)),
            "c" | "d" => Some((m, n)),
            _ => None,
        })?;
        let (lines, line_elements) = words.iter().find_map(|word| match *word {
            "row" => Some((rows, columns)),
            "col" => Some((columns, rows)),
            _ => None,
        })?;
        let element_bits = words.iter().find_map(|word| match *word {
            "b1" => Some(1),
            "s4" | "u4" => Some(4),
            _ => uvmprof_ptx::type_bytes(word).map(|bytes| bytes * 8),
        })?;
        (lines <= 32).then_some(Self {
            lines,
            line_elements,
            element_bits,
        })
    }

    /// For a span probe: moves `%uvmprof_address` from the tile's start to this lane's line, and
    /// sets `%uvmprof_bytes`. `stride` is a 32-bit operand, in elements.
    pub fn locate_line(self, stride: Option<&str>) -> String {
        let Self {
            lines,
            line_elements,
            element_bits,
        } = self;
        let stride = stride.map_or(line_elements.to_string(), Into::into);
        format!(
            "mov.u32 %uvmprof_t, %laneid; \
             setp.ge.u32 %uvmprof_skip, %uvmprof_t, {lines}; @%uvmprof_skip bra $uvmprof_done; \
             mul.lo.u32 %uvmprof_t, %uvmprof_t, {element_bits}; \
             mul.wide.u32 %uvmprof_bytes, %uvmprof_t, {stride}; \
             shr.u64 %uvmprof_bytes, %uvmprof_bytes, 3; \
             add.u64 %uvmprof_address, %uvmprof_address, %uvmprof_bytes; \
             mov.u64 %uvmprof_bytes, {};",
            line_elements * element_bits / 8
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_follow_the_operand_and_its_layout() {
        for (name, expected) in [
            ("load.a.sync.aligned.row.m32n8k16.f16", (32, 16, 16)),
            ("load.a.sync.aligned.col.m32n8k16.s8", (16, 32, 8)),
            ("load.b.sync.aligned.row.m8n32k16.bf16", (16, 32, 16)),
            ("load.b.sync.aligned.col.m8n8k128.global.b1", (8, 128, 1)),
            ("store.d.sync.aligned.col.m8n32k16.f32", (32, 8, 32)),
            ("m8n8k4.load.a.row.stride.f64.p1", (8, 4, 64)),
        ] {
            let tile = Tile::of(&name.split('.').collect::<Vec<_>>()).unwrap();
            assert_eq!(
                (tile.lines, tile.line_elements, tile.element_bits),
                expected
            );
        }
        assert_eq!(Tile::of(&["load", "a", "row", "m64n8k16", "f16"]), None);
    }
}
