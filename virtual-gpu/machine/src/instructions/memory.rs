//! Loads, stores, fences and cache hints.

use std::sync::atomic::{self, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use uvmprof_ptx::Space;

use super::mbarrier::complete_store;
use super::moves::elements;
use crate::Fault;
use crate::code::{Origin, Register};
use crate::decode::{Address, Decoded, Decoder};
use crate::row::Lanes;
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

    fn is_wide_and_strong(&self) -> bool {
        self.semantics.is_some() && (self.ty.bytes(), self.count) == (8, 2)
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

/// A 128-bit access is two of the CPU's. Strong ones hold this, so that no grid sees half of one.
pub(super) fn lock_wide() -> MutexGuard<'static, ()> {
    static WIDE: Mutex<()> = Mutex::new(());
    WIDE.lock().unwrap_or_else(PoisonError::into_inner)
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
        let is_wide = qualifiers.is_wide_and_strong();
        d.step(move |context, lanes| {
            let _whole = is_wide.then(lock_wide);
            context.load(&access, lanes, &to)
        });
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

/// `st{.semantics}{.scope}{.space}{.hints}{.vN}.type [a], b{, policy}`, and `st.async`
pub(super) fn store(d: &mut Decoder<'_>) -> Decoded {
    let is_async = d.flag("async");
    let qualifiers = Qualifiers::take(d)?;
    let access = qualifiers.access(d)?;
    let sources = d.source_vector(qualifiers.ty, qualifiers.count)?;
    skip_cache_policy(d)?;
    if qualifiers.semantics == Some("release") {
        emit_fence(d, Ordering::Release);
    }
    let is_wide = qualifiers.is_wide_and_strong();
    d.step(move |context, lanes| {
        let _whole = is_wide.then(lock_wide);
        context.store(&access, lanes, &sources)
    });
    if is_async {
        complete_store(d, &access)?;
    }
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
        "gl",
        "sc",
        "acq_rel",
        "acquire",
        "release",
        "proxy",
        "alias",
        "async",
        "mbarrier_init",
        "async::generic",
        "tensormap::generic",
        "sync_restrict::shared::cta",
        "sync_restrict::shared::cluster",
    ]);
    d.space();
    d.skip_operands();
    d.step(|context, _| {
        atomic::fence(Ordering::SeqCst);
        context.spin.poll(0);
        Ok(())
    });
    Ok(())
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
