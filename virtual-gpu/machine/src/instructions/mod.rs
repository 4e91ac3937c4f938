//! The rules that turn each PTX instruction into ops, a family to a file. They follow the
//! [PTX ISA](https://docs.nvidia.com/cuda/parallel-thread-execution/#instruction-set).

mod atomic;
mod bits;
mod bulk;
mod cluster;
mod collective;
mod compare;
mod control;
mod convert;
mod copy;
mod float;
mod integer;
mod matrix;
mod mbarrier;
mod memory;
mod moves;
mod special;
mod stack;
mod tensor;
mod texture;
mod video;

use crate::decode::{Decoded, Decoder, unsupported};
pub(crate) use special::special_register;

pub(crate) fn decode(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let is_float = d.has_float_type();
    match opcode {
        "add" | "sub" | "mul" | "mad" | "div" if is_float => float::exact(d, opcode),
        "fma" | "rcp" | "sqrt" => float::exact(d, opcode),
        "min" | "max" if is_float => float::extreme(d, opcode),
        "abs" | "neg" | "copysign" if is_float => float::sign(d, opcode),
        "rsqrt" | "sin" | "cos" | "lg2" | "ex2" | "tanh" => float::approximate(d, opcode),
        "testp" => float::classify(d),

        "add" | "sub" | "addc" | "subc" => integer::add(d, opcode),
        "mul" | "mad" | "madc" | "mul24" | "mad24" => integer::multiply(d, opcode),
        "div" | "rem" => integer::divide(d, opcode),
        "min" | "max" => integer::extreme(d, opcode),
        "abs" | "neg" => integer::sign(d, opcode),
        "sad" => integer::sum_of_difference(d),
        "dp4a" | "dp2a" => integer::dot_product(d, opcode),

        "and" | "or" | "xor" | "not" | "cnot" => bits::logic(d, opcode),
        "lop3" => bits::lookup_table(d),
        "shl" | "shr" => bits::shift(d, opcode),
        "shf" => bits::funnel_shift(d),
        "popc" | "clz" | "brev" | "bfind" => bits::scan(d, opcode),
        "fns" => bits::find_nth(d),
        "bfe" | "bfi" => bits::field(d, opcode),
        "bmsk" | "szext" => bits::mask(d, opcode),
        "prmt" => bits::permute(d),

        "setp" => compare::set_predicate(d),
        "set" => compare::set(d),
        "selp" => compare::select(d),
        "slct" => compare::select_by_sign(d),
        "cvt" => convert::convert(d),
        "mov" => moves::mov(d),
        "cvta" => moves::convert_address(d),
        "isspacep" => moves::is_in_space(d),

        "ld" | "ldu" => memory::load(d),
        "st" => memory::store(d),
        "cp" => copy::copy(d),
        "fence" | "membar" => memory::fence(d),
        "prefetch" | "prefetchu" | "applypriority" | "discard" => memory::cache_hint(d),
        "createpolicy" => memory::create_policy(d),
        "atom" | "red" => atomic::atomic(d, opcode),
        "alloca" | "stacksave" | "stackrestore" => stack::stack(d, opcode),
        "mapa" | "getctarank" => cluster::locate(d, opcode),

        "tex" | "tld4" => texture::fetch(d, opcode),
        "txq" | "suq" => texture::query(d),
        "suld" | "sust" | "sured" => texture::surface(d, opcode),

        "wmma" => matrix::wmma(d),
        "wgmma" => matrix::warpgroup(d),
        "mma" => matrix::multiply(d, opcode),
        "ldmatrix" | "stmatrix" => matrix::tiles(d, opcode),
        "movmatrix" => matrix::transpose(d),

        "mbarrier" => mbarrier::mbarrier(d),
        "bar" | "barrier" => collective::barrier(d),
        "shfl" => collective::shuffle(d),
        "vote" => collective::vote(d),
        "match" => collective::match_values(d),
        "redux" => collective::reduce(d),
        "elect" => collective::elect(d),
        "activemask" => collective::active_mask(d),

        "bra" | "brx" | "ret" | "exit" => control::jump(d, opcode),
        "call" => control::call(d),
        "trap" | "brkpt" => control::trap(d),
        "nanosleep" => control::sleep(d),
        "pmevent" | "setmaxnreg" | "griddepcontrol" => control::tuning(d),

        _ => video::video(d, opcode).unwrap_or_else(|| unsupported(opcode)),
    }
}

/// A [`row_fn!`](crate::row::row_fn) in which `$T` is the 32- or 64-bit Rust type for integers of
/// type `$ty`. Narrower operands must be promoted first.
macro_rules! integer_fn {
    ($ty:expr, $T:ident, $($closure:tt)+) => {
        match ($ty.is_signed(), $ty.bits) {
            (false, 64) => { type $T = u64; $crate::row::row_fn!($($closure)+) }
            (true, 64) => { type $T = i64; $crate::row::row_fn!($($closure)+) }
            (false, _) => { type $T = u32; $crate::row::row_fn!($($closure)+) }
            (true, _) => { type $T = i32; $crate::row::row_fn!($($closure)+) }
        }
    };
}
use integer_fn;
