//! `cp.async`.

use uvmprof_ptx::Operand;

use super::{bulk, mbarrier};
use crate::Fault;
use crate::code::{Register, Source};
use crate::decode::{Decoded, Decoder, unsupported};
use crate::row::{Lanes, each_lane, first_lane};
use crate::run::{Access, Context, Location, little_endian};
use crate::types::Type;
use crate::view::Shape;

/// `cp.async.level.shared.global [to], [from], size{, from-size or ignore}{, policy}`
///
/// The copy is complete at once, which leaves its groups nothing to do.
pub(super) fn copy(d: &mut Decoder<'_>) -> Decoded {
    d.mode(&["async"])?;
    if d.one_of(&["commit_group", "wait_group", "wait_all"])
        .is_some()
    {
        d.ignore(&["bulk", "read"]);
        d.skip_operands();
        return Ok(());
    }
    match d.one_of(&["bulk", "mbarrier"]) {
        Some("bulk") => return bulk::copy(d),
        Some(_) => return mbarrier::arrive_after_copies(d),
        None => {}
    }
    d.mode(&["ca", "cg"])?;
    d.ignore_cache_levels();
    let (to_space, from_space) = (d.space(), d.space());
    let (to, from) = (d.address(to_space)?, d.address(from_space)?);
    let &Operand::Integer(size @ (4 | 8 | 16)) = d.operand()? else {
        return unsupported("cp.async of this size");
    };
    let has_policy = d.flag("L2::cache_hint");
    let wanted = match d.operands_left() > usize::from(has_policy) {
        false => d.constant(size as u64),
        true if d.next_is_predicate() => {
            let sources = [
                d.constant(0),
                d.constant(size as u64),
                d.source(Type::PREDICATE)?,
            ];
            d.computed(&sources, super::compare::BLEND)
        }
        true => d.source(Type::U32)?,
    };
    if has_policy {
        d.operand()?;
    }
    let shape = Shape {
        width: 4,
        count: size as u32 / 4,
    };
    let copy = AsyncCopy {
        to: Access {
            address: to,
            shape,
            weak: true,
        },
        from: Access {
            address: from,
            shape,
            weak: true,
        },
        wanted,
        words: (0..shape.count).map(|_| d.temporary()).collect(),
    };
    let words: Vec<Source> = copy.words.iter().map(|&word| word.into()).collect();
    d.step(move |context, lanes| {
        copy.read(context, lanes)?;
        context.store(&copy.to, lanes, &words)
    });
    Ok(())
}

struct AsyncCopy {
    to: Access,
    from: Access,
    /// How many bytes each lane reads; the rest of its copy is zeros.
    wanted: Source,
    words: Vec<Register>,
}

impl AsyncCopy {
    fn read(&self, context: &mut Context<'_, '_>, lanes: Lanes) -> Result<(), Fault> {
        let (size, wanted) = (self.from.shape.bytes(), *context.read(self.wanted));
        let wanting_over = |bytes| lanes & wanted.lanes_where(|_, n| u64::from(n as u32) > bytes);
        let whole = wanting_over(size - 1);
        context.load(&self.from, whole, &self.words)?;
        if whole == lanes {
            return Ok(());
        }
        let addresses = context.addresses(&self.from.address)?;
        let misaligned = wanting_over(0) & addresses.lanes_where(|_, address| address % size != 0);
        if misaligned != 0 {
            return Err(Fault::MisalignedAddress(addresses[first_lane(misaligned)]));
        }
        // Bytes past those wanted may be unmapped.
        for lane in each_lane(lanes & !whole) {
            let mut bytes = [0; 16];
            let from = Location::new(self.from.address.window, addresses[lane]);
            context.read_bytes(from, &mut bytes[..wanted[lane] as u32 as usize])?;
            for (&word, bytes) in self.words.iter().zip(bytes.chunks(4)) {
                context.register(word)[lane] = little_endian(bytes);
            }
        }
        Ok(())
    }
}
