//! Local memory that a function takes as it runs. The stack grows upwards.

use uvmprof_ptx::Operand;

use crate::decode::{Decoded, Decoder, unsupported};
use crate::row::{Row, each_lane};

/// `alloca.type d, size{, alignment}`, `stacksave.type d` and `stackrestore.type a`
pub(super) fn stack(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let (ty, pointer) = (d.integer_type()?, d.stack_pointer()?);
    if opcode == "stackrestore" {
        let saved = d.source(ty)?;
        d.extend(pointer, saved, ty);
        return Ok(());
    }
    let to = d.destination()?;
    if opcode == "stacksave" {
        d.copy(to, pointer.into());
        return Ok(());
    }
    let size = d.source(ty)?;
    let alignment = match d.peek() {
        None => 8,
        Some(&Operand::Integer(alignment @ 1..=0x80_0000)) => (alignment as u64).max(8),
        Some(_) => return unsupported("this alignment"),
    };
    d.skip_operands();
    d.step(move |context, lanes| {
        let (pointers, sizes) = (context.read(pointer.into()), context.read(size));
        let starts =
            Row::from_fn(|lane| u64::from(pointers[lane] as u32).next_multiple_of(alignment));
        let ends = Row::from_fn(|lane| starts[lane].saturating_add(ty.value(sizes[lane]) as u64));
        context.grow_frame(each_lane(lanes).map(|lane| ends[lane]).max().unwrap_or(0))?;
        context.write(pointer, lanes, &ends);
        context.write(to, lanes, &starts);
        Ok(())
    });
    Ok(())
}
