//! Events as rows of numbers. Format 2 tags these columns by their places, so a new column goes
//! last, and its zero means "not known".

use crate::*;

pub trait Row: Copy {
    const COLUMNS: usize;

    fn numbers(self) -> impl IntoIterator<Item = u64>;

    /// `number` gives a column's value.
    fn from_numbers(number: impl Fn(usize) -> u64) -> Self;

    /// False for a row of a variant that a later uvmprof added.
    fn is_known(_: impl Fn(usize) -> u64) -> bool {
        true
    }
}

/// A field that fits one column.
pub(crate) trait Number {
    fn number(self) -> u64;
    fn of(number: u64) -> Self;
}

macro_rules! numbers {
    ($($type:ty: |$it:pat_param| $number:expr, |$from:ident| $of:expr;)*) => {$(
        impl Number for $type {
            #[inline(always)]
            fn number(self) -> u64 {
                let $it = self;
                $number
            }

            #[inline(always)]
            fn of($from: u64) -> Self {
                $of
            }
        }
    )*};
}

numbers! {
    u64: |it| it, |n| n;
    u32: |it| it.into(), |n| n as u32;
    CallId: |it| it.0, |n| Self(n);
    LaunchId: |it| it.0, |n| Self(n);
    Nanos: |it| it.0, |n| Self(n);
    RangeId: |it| it.0, |n| Self(n);
    StreamId: |it| it.0, |n| Self(n);
    GpuId: |it| it.0.into(), |n| Self(n as u32);
    NameId: |it| it.0.into(), |n| Self(n as u32);
    ThreadId: |it| it.0.into(), |n| Self(n as u32);
    Cause: |it| it as u64, |n| Self::from_number(n as u32);
    RangeKind: |it| it as u64, |n| match n { 0 => Self::PushPop, 1 => Self::StartEnd, _ => Self::Mark };
    Agent:
        |it| match it { Self::Cpu => 0, Self::Gpu(gpu) => gpu.number() + 1 },
        |n| Option::of(n).map_or(Self::Cpu, Self::Gpu);
}

impl<T: Number> Number for Option<T> {
    #[inline(always)]
    fn number(self) -> u64 {
        self.map_or(0, |it| it.number().wrapping_add(1))
    }

    #[inline(always)]
    fn of(number: u64) -> Self {
        number.checked_sub(1).map(T::of)
    }
}

/// For structs with a `start` and an `end`, whose first two columns are the start and the duration.
macro_rules! spans {
    ($($row:ident { $($column:literal $field:ident),* })*) => {$(
        impl Row for $row {
            const COLUMNS: usize = 2 + [$($column),*].len();

            #[inline(always)]
            fn numbers(self) -> impl IntoIterator<Item = u64> {
                [self.start.0, self.end.0.wrapping_sub(self.start.0), $(self.$field.number()),*]
            }

            #[inline(always)]
            fn from_numbers(number: impl Fn(usize) -> u64) -> Self {
                let (start, end) = span(&number);
                Self { start, end, $($field: Number::of(number($column))),* }
            }
        }
    )*};
}

spans! {
    Call { 2 id, 3 thread, 4 name }
    Migration { 2 address, 3 bytes, 4 from, 5 to, 6 cause }
    Fault { 2 agent, 3 address, 4 count, 5 access_type }
}

#[inline(always)]
fn span(number: impl Fn(usize) -> u64) -> (Nanos, Nanos) {
    (Nanos(number(0)), Nanos(number(0).wrapping_add(number(1))))
}

impl Row for Work {
    const COLUMNS: usize = 4;

    #[inline(always)]
    fn numbers(self) -> impl IntoIterator<Item = u64> {
        work_numbers(self)
    }

    #[inline(always)]
    fn from_numbers(number: impl Fn(usize) -> u64) -> Self {
        match number(0) {
            0 => Self::Kernel {
                symbol: Number::of(number(1)),
                launch: Number::of(number(2)),
            },
            1 => Self::Copy {
                from: Number::of(number(1)),
                to: Number::of(number(2)),
                bytes: number(3),
            },
            _ => Self::Memset { bytes: number(3) },
        }
    }

    #[inline(always)]
    fn is_known(number: impl Fn(usize) -> u64) -> bool {
        number(0) <= 2
    }
}

#[inline(always)]
fn work_numbers(work: Work) -> [u64; 4] {
    match work {
        Work::Kernel { symbol, launch } => [0, symbol.number(), launch.number(), 0],
        Work::Copy { from, to, bytes } => [1, from.number(), to.number(), bytes],
        Work::Memset { bytes } => [2, 0, 0, bytes],
    }
}

impl Row for Timing {
    const COLUMNS: usize = 9;

    #[inline(always)]
    fn numbers(self) -> impl IntoIterator<Item = u64> {
        let [kind, first, second, bytes] = work_numbers(self.work);
        let (start, duration) = (self.start.0, self.end.0.wrapping_sub(self.start.0));
        let (gpu, call) = (self.gpu.number(), self.call.number());
        [
            start,
            duration,
            gpu,
            self.stream.0,
            call,
            kind,
            first,
            second,
            bytes,
        ]
    }

    #[inline(always)]
    fn from_numbers(number: impl Fn(usize) -> u64) -> Self {
        let (start, end) = span(&number);
        Self {
            start,
            end,
            gpu: Number::of(number(2)),
            stream: Number::of(number(3)),
            call: Number::of(number(4)),
            work: Work::from_numbers(|column| number(5 + column)),
        }
    }

    #[inline(always)]
    fn is_known(number: impl Fn(usize) -> u64) -> bool {
        Work::is_known(|column| number(5 + column))
    }
}

impl Row for Range {
    const COLUMNS: usize = 8;

    #[inline(always)]
    fn numbers(self) -> impl IntoIterator<Item = u64> {
        let duration = self.end.map_or(0, |end| end.0.wrapping_sub(self.start.0));
        let (is_open, kind) = (self.end.is_none().into(), self.kind.number());
        let (name, domain, thread) = (
            self.name.number(),
            self.domain.number(),
            self.thread.number(),
        );
        [
            self.start.0,
            duration,
            is_open,
            self.id.0,
            kind,
            name,
            domain,
            thread,
        ]
    }

    #[inline(always)]
    fn from_numbers(number: impl Fn(usize) -> u64) -> Self {
        let (start, end) = span(&number);
        Self {
            start,
            end: (number(2) == 0).then_some(end),
            id: Number::of(number(3)),
            kind: Number::of(number(4)),
            name: Number::of(number(5)),
            domain: Number::of(number(6)),
            thread: Number::of(number(7)),
        }
    }

    fn is_known(number: impl Fn(usize) -> u64) -> bool {
        number(4) <= RangeKind::Mark.number()
    }
}

/// A call, and uvmprof's part of its time.
impl Row for (CallId, Nanos) {
    const COLUMNS: usize = 2;

    #[inline(always)]
    fn numbers(self) -> impl IntoIterator<Item = u64> {
        [self.0.0, self.1.0]
    }

    #[inline(always)]
    fn from_numbers(number: impl Fn(usize) -> u64) -> Self {
        (CallId(number(0)), Nanos(number(1)))
    }
}

impl Row for u64 {
    const COLUMNS: usize = 1;

    #[inline(always)]
    fn numbers(self) -> impl IntoIterator<Item = u64> {
        [self]
    }

    #[inline(always)]
    fn from_numbers(number: impl Fn(usize) -> u64) -> Self {
        number(0)
    }
}
