//! Loads, stores, copies, fences and cache hints.

use std::sync::atomic::{self, Ordering};

use uvmprof_ptx::{Operand, Space};

use super::moves::elements;
use crate::Fault;
use crate::code::{Origin, Register, Source};
use crate::decode::{Address, Decoded, Decoder, lacking};
use crate::row::{Lanes, Row, first_lane};
use crate::run::{Access, Context};
use crate::types::{Type, low_mask};
use crate::view::Shape;
use crate::window::Window;

const SCOPES: &[&str] = &["cta", "cluster", "gpu", "sys"];

/// The modifiers that loads, stores and atomics share.
pub(super) struct Qualifiers {
    pub ty: Type,
    pub count: u32,
    space: Option<Space>,
    semantics: Option<&'static str>,
}

impl Qualifiers {
    pub fn take(d: &mut Decoder<'_>) -> Decoded<Self> {
        d.ignore(SCOPES);
        d.ignore(&["weak", "mmio", "nc", "ca", "cg", "cs", "lu", "wb", "wt"]);
        d.ignore_cache_levels();
        let semantics = d.one_of(&["volatile", "cv", "relaxed", "acquire", "release", "acq_rel"]);
        let (ty, count) = elements(d)?;
        Ok(Self {
            ty,
            count,
            space: d.space(),
            semantics,
        })
    }

    /// Takes the address.
    pub fn access(&self, d: &mut Decoder<'_>) -> Decoded<Access> {
        let shape = Shape {
            width: self.ty.bytes(),
            count: self.count,
        };
        Ok(Access {
            address: d.address(self.space)?,
            shape,
            weak: self.semantics.is_none(),
        })
    }
}

/// Drops `.L2::cache_hint` and the last operand, which goes with it.
pub(super) fn skip_cache_policy(d: &mut Decoder<'_>) -> Decoded {
    if d.flag("L2::cache_hint") {
        d.operand()?;
    }
    Ok(())
}

/// `ld{.semantics}{.scope}{.space}{.hints}{.vN}.type d, [a]{, policy}` and `ldu` likewise
pub(super) fn load(d: &mut Decoder<'_>) -> Decoded {
    let qualifiers = Qualifiers::take(d)?;
    let (registers, access) = (
        d.destination_vector(qualifiers.count)?,
        qualifiers.access(d)?,
    );
    skip_cache_policy(d)?;
    let to = registers.clone();
    if let Some(offset) = parameter_offset(&access) {
        d.step(move |context, lanes| load_parameter(context, lanes, to[0], offset, access.shape));
    } else {
        d.step(move |context, lanes| context.load(&access, lanes, &to));
    }
    if qualifiers.semantics == Some("acquire") {
        emit_fence(d, Ordering::Acquire);
    }
    if qualifiers.ty.is_signed() && qualifiers.ty.bits < 64 {
        registers
            .into_iter()
            .for_each(|each| d.extend(each, each.into(), qualifiers.ty));
    }
    Ok(())
}

/// The offset of an aligned scalar among a kernel's parameters, which every warp starts by loading.
fn parameter_offset(access: &Access) -> Option<u64> {
    let Address {
        window,
        register,
        origin,
        offset,
    } = access.address;
    let is_fixed = window == Some(Window::Param) && register.is_none() && origin == Origin::Zero;
    (is_fixed && access.shape.count == 1 && offset % access.shape.bytes() == 0).then_some(offset)
}

fn load_parameter(
    context: &mut Context<'_, '_>,
    lanes: Lanes,
    to: Register,
    offset: u64,
    shape: Shape,
) -> Result<(), Fault> {
    let Some(word) = context.grid.parameters.get(offset as usize / 8) else {
        return Err(Fault::IllegalAddress(Window::Param.generic(offset)));
    };
    let value = word.get() >> (offset % 8 * 8) & low_mask(shape.width * 8);
    context.register(to).update(lanes, |_, _| value);
    Ok(())
}

/// `st{.semantics}{.scope}{.space}{.hints}{.vN}.type [a], b{, policy}`
pub(super) fn store(d: &mut Decoder<'_>) -> Decoded {
    if let Some(form) = d.one_of(&["async", "bulk"]) {
        return lacking(&format!("st.{form}"));
    }
    let qualifiers = Qualifiers::take(d)?;
    let access = qualifiers.access(d)?;
    let sources = d.source_vector(qualifiers.ty, qualifiers.count)?;
    skip_cache_policy(d)?;
    if qualifiers.semantics == Some("release") {
        emit_fence(d, Ordering::Release);
    }
    d.step(move |context, lanes| context.store(&access, lanes, &sources));
    Ok(())
}

fn emit_fence(d: &mut Decoder<'_>, ordering: Ordering) {
    d.step(move |_, _| {
        atomic::fence(ordering);
        Ok(())
    });
}

/// `fence{.semantics}.scope`, `membar.level` and their proxy forms
pub(super) fn fence(d: &mut Decoder<'_>) -> Decoded {
    d.ignore(SCOPES);
    d.ignore(&[
        "gl", "sc", "acq_rel", "acquire", "release", "proxy", "alias", "async",
    ]);
    d.space();
    d.step(|context, _| {
        atomic::fence(Ordering::SeqCst);
        context.spin.poll(0);
        Ok(())
    });
    Ok(())
}

/// `cp.async.level.shared.global [to], [from], size{, from-size or ignore}{, policy}`
///
/// The copy is complete at once, which leaves its groups nothing to do.
pub(super) fn copy_async(d: &mut Decoder<'_>) -> Decoded {
    if let Some(form) = d.one_of(&["bulk", "mbarrier"]) {
        return lacking(&format!("cp.async.{form}"));
    }
    d.mode(&["async"])?;
    if d.one_of(&["commit_group", "wait_group", "wait_all"])
        .is_some()
    {
        d.skip_operands();
        return Ok(());
    }
    d.mode(&["ca", "cg"])?;
    d.ignore_cache_levels();
    let (to_space, from_space) = (d.space(), d.space());
    let (to, from) = (d.address(to_space)?, d.address(from_space)?);
    let &Operand::Integer(size @ (4 | 8 | 16)) = d.operand()? else {
        return lacking("cp.async of this size");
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
        byte: d.temporary(),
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
    byte: Register,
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
        for &word in &self.words {
            context.write(word, lanes & !whole, &Row::splat(0));
        }
        // Bytes past those wanted may be unmapped, so a partial copy goes byte by byte.
        for index in 0..size {
            let reading = wanting_over(index) & !whole;
            let mut access = Access {
                shape: Shape::scalar(1),
                ..self.from
            };
            access.address.offset = access.address.offset.wrapping_add(index);
            context.load(&access, reading, &[self.byte])?;
            let bytes = *context.read(self.byte.into());
            let word = context.register(self.words[index as usize / 4]);
            word.update(reading, |lane, old| old | bytes[lane] << (index % 4 * 8));
        }
        Ok(())
    }
}

/// `prefetch`, `prefetchu`, `applypriority` and `discard`: they access nothing and never fault.
pub(super) fn cache_hint(d: &mut Decoder<'_>) -> Decoded {
    d.space();
    d.ignore(&["L1", "L2", "tensormap"]);
    d.ignore_cache_levels();
    d.skip_operands();
    Ok(())
}

/// `createpolicy.kind….b64 d, …`. Nothing reads the policy.
pub(super) fn create_policy(d: &mut Decoder<'_>) -> Decoded {
    d.ignore(&["range", "fractional", "cvt", "global", "L2", "b64"]);
    d.ignore_cache_levels();
    let (to, policy) = (d.destination()?, d.constant(0));
    d.skip_operands();
    d.copy(to, policy);
    Ok(())
}
