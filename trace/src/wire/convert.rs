//! Conversions between a format's types and the model's, for the parts that all formats share.

use crate::*;

pub(super) enum Unreadable {
    Corrupt,
    /// A kind of event, or a value of a field, that a later uvmprof added.
    Newer,
}

pub(super) type Loaded<M> = Result<M, Unreadable>;

/// From a format's type to the model's type `M`.
pub(super) trait Load<M> {
    fn load(self) -> Loaded<M>;
}

/// From the model's type `M` to a format's.
pub(super) trait Store<M> {
    fn store(model: &M) -> Self;
}

/// Gives both directions of a conversion that no struct's fields spell out.
macro_rules! convert {
    ($($wire:ty as $model:ty: |$loaded:pat_param| $load:expr, |$stored:pat_param| $store:expr;)*) => {$(
        impl Load<$model> for $wire {
            fn load(self) -> Loaded<$model> {
                let $loaded = self;
                Ok($load)
            }
        }

        impl Store<$model> for $wire {
            fn store($stored: &$model) -> Self {
                $store
            }
        }
    )*};
}
pub(super) use convert;

macro_rules! unchanged {
    ($($both:ty),*) => { convert! { $($both as $both: |it| it, |it| Clone::clone(it);)* } };
}
unchanged!(bool, u8, u32, u64, String, [u8; 16]);

macro_rules! newtypes {
    ($($wire:ty: $($model:ident),*;)*) => { convert! { $($($wire as $model: |it| $model(it), |it| it.0;)*)* } };
}
newtypes! {
    u32: GpuId, KernelId, LineId, NameId, SiteId, ThreadId;
    u64: AllocationId, CallId, Epoch, LaunchId, Nanos, Page, RangeId, StreamId;
}

/// A variant's number is its place in the list, in every format. Add to a list's end only.
macro_rules! enumerations {
    ($($model:ident: $($variant:ident),*;)*) => { convert! { $(
        u32 as $model:
            |number| *[$($model::$variant),*].get(number as usize).ok_or(Unreadable::Newer)?,
            |it| {
                enum Numbers { $($variant),* }
                match it { $($model::$variant => Numbers::$variant as u32),* }
            };
    )* } };
}
enumerations! {
    Cause: Unknown, UserPrefetch, Fault, DriverPrefetch, Eviction, AccessCounter;
    EventKind: KernelAccesses, HostAccesses, Migrations, CpuFaults, GpuFaults, Contention, Times,
        Calls, Ranges, WatchedPages;
    Evidence: None, Probed, Repeated, Arguments;
    Memory: Managed, Device, Pinned, Pageable;
    RangeKind: PushPop, StartEnd, Mark;
    WindowKind: Texture, TensorMap;
}

impl<M, W: Load<M>> Load<Option<M>> for Option<W> {
    fn load(self) -> Loaded<Option<M>> {
        self.map(W::load).transpose()
    }
}

impl<M, W: Store<M>> Store<Option<M>> for Option<W> {
    fn store(model: &Option<M>) -> Self {
        model.as_ref().map(W::store)
    }
}

impl<M, W: Load<M>> Load<Vec<M>> for Vec<W> {
    fn load(self) -> Loaded<Vec<M>> {
        // Collecting would keep the spare room that decoding left.
        let mut loaded = Vec::with_capacity(self.len());
        for item in self {
            loaded.push(item.load()?);
        }
        Ok(loaded)
    }
}

impl<M, W: Store<M>> Store<Vec<M>> for Vec<W> {
    fn store(model: &Vec<M>) -> Self {
        model.iter().map(W::store).collect()
    }
}
