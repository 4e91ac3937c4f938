//! Adding ops for the current instruction, all under its guard.

use super::Decoder;
use crate::Fault;
use crate::code::{Action, Op, Register, Source};
use crate::row::{Lanes, Row, RowFn, each_lane, row_fn};
use crate::run::Context;
use crate::types::Type;

type LaneFn = dyn Fn([u64; 4]) -> u64 + Send + Sync;

/// Pads up to `N` operands by repeating the first.
fn padded<const N: usize>(sources: &[Source]) -> [Source; N] {
    std::array::from_fn(|index| *sources.get(index).unwrap_or(&sources[0]))
}

impl Decoder<'_> {
    pub fn emit(&mut self, action: Action) {
        self.ops.push(Op {
            guard: self.guard,
            rank: 0,
            counted: false,
            action,
        });
    }

    pub fn step(
        &mut self,
        step: impl Fn(&mut Context<'_, '_>, Lanes) -> Result<(), Fault> + Send + Sync + 'static,
    ) {
        self.emit(Action::Step(Box::new(step)));
    }

    /// Computes whole rows, from one to three operands. For common instructions.
    pub fn compute(&mut self, to: Register, sources: &[Source], f: RowFn) {
        self.emit(Action::Compute(f, to, padded(sources)));
    }

    /// As [`Self::compute`], into a temporary.
    pub fn computed(&mut self, sources: &[Source], f: RowFn) -> Source {
        let to = self.temporary();
        self.compute(to, sources, f);
        to.into()
    }

    /// Computes one active lane at a time, from one to four operands. For all other instructions.
    pub fn per_lane(
        &mut self,
        to: Register,
        sources: &[Source],
        f: impl Fn([u64; 4]) -> u64 + Send + Sync + 'static,
    ) {
        self.per_lane_boxed(to, padded(sources), Box::new(f));
    }

    fn per_lane_boxed(&mut self, to: Register, sources: [Source; 4], f: Box<LaneFn>) {
        self.step(move |context, lanes| {
            let [a, b, c, d] = sources.map(|source| context.read(source));
            let mut result = Row::splat(0);
            for lane in each_lane(lanes) {
                result[lane] = f([a[lane], b[lane], c[lane], d[lane]]);
            }
            context.write(to, lanes, &result);
            Ok(())
        });
    }

    pub fn copy(&mut self, to: Register, from: Source) {
        self.compute(to, &[from], row_fn!(|a: u64| a));
    }

    /// Reads every source before writing any destination, so they and the guard may overlap.
    pub fn copy_all(&mut self, moves: Vec<(Register, Source)>) {
        if let [(to, from)] = moves[..] {
            return self.copy(to, from);
        }
        let moves: Vec<_> = (moves.into_iter())
            .map(|(to, from)| (to, self.computed(&[from], row_fn!(|a: u64| a))))
            .collect();
        self.step(move |context, lanes| {
            for &(to, from) in &moves {
                let values = *context.read(from);
                context.write(to, lanes, &values);
            }
            Ok(())
        });
    }

    /// Extends an integer of type `ty` to 64 bits.
    pub fn extend(&mut self, to: Register, from: Source, ty: Type) {
        let f = match (ty.is_signed(), ty.bytes()) {
            (false, 1) => row_fn!(|a: u8| a),
            (false, 2) => row_fn!(|a: u16| a),
            (false, 4) => row_fn!(|a: u32| a),
            (true, 1) => row_fn!(|a: i8| a),
            (true, 2) => row_fn!(|a: i16| a),
            (true, 4) => row_fn!(|a: i32| a),
            _ => return self.copy(to, from),
        };
        self.compute(to, &[from], f);
    }

    /// Extends an integer of under 32 bits, so that it can share the code for 32.
    pub fn promoted(&mut self, from: Source, ty: Type) -> Source {
        if ty.bits >= 32 {
            return from;
        }
        let to = self.temporary();
        self.extend(to, from, ty);
        to.into()
    }
}
