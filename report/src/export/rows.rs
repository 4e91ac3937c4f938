//! Rows whose columns have types, which are known even if there is no row.

use std::marker::PhantomData;

use serde::Serialize;
use serde_json::{Value, json};
use uvmprof_trace::{Process, ProcessId, Trace};

/// The last columns of a table of several traces.
const ORIGIN: [&str; 3] = ["trace", "host", "rank"];

/// A table that is made while it is written, so that its size does not matter.
pub struct Rows<'v> {
    pub(crate) columns: Vec<(&'static str, ColumnType)>,
    pub(crate) rows: Box<dyn Iterator<Item = Vec<Value>> + 'v>,
}

/// Keeps each column's name beside its value. The value's Rust type is the column's.
macro_rules! rows {
    (for $item:pat in $items:expr => { $($column:literal: $value:expr,)* }) => {
        $crate::export::rows::Rows::new(
            &[$($column),*],
            $items.map(move |$item| $crate::export::rows::rows!(@cells $($value,)*)),
        )
    };
    // In a job, these rows also say which process each is from.
    (for $item:pat in $items:expr, from $trace:expr, $process:expr => { $($column:literal: $value:expr,)* }) => {
        $crate::export::rows::rows!(for $item in $items => { $($column: $value,)* "": $process.0, })
            .name_processes($trace)
    };
    (@cells) => { () };
    (@cells $first:expr, $($rest:expr,)*) => {
        ($crate::export::rows::cell(&$first), $crate::export::rows::rows!(@cells $($rest,)*))
    };
}
pub(crate) use rows;

impl<'v> Rows<'v> {
    pub(crate) fn new<R: Row>(names: &[&'static str], rows: impl Iterator<Item = R> + 'v) -> Self {
        let width = names.len();
        let values = move |row: R| {
            let mut values = Vec::with_capacity(width);
            row.append_to(&mut values);
            values
        };
        Self {
            columns: names.iter().copied().zip(R::types()).collect(),
            rows: Box::new(rows.map(values)),
        }
    }

    /// Adds a column that is the same in every row.
    fn with<T: Typed>(self, name: &'static str, value: T) -> Self {
        self.with_values(name, T::TYPE, std::iter::repeat(json!(value)))
    }

    pub(crate) fn with_each<T: Typed>(
        self,
        name: &'static str,
        values: impl Iterator<Item = T> + 'v,
    ) -> Self {
        self.with_values(name, T::TYPE, values.map(|it| json!(it)))
    }

    fn with_values(
        mut self,
        name: &'static str,
        kind: ColumnType,
        values: impl Iterator<Item = Value> + 'v,
    ) -> Self {
        self.columns.push((name, kind));
        self.rows = Box::new(self.rows.zip(values).map(|(mut row, value)| {
            row.push(value);
            row
        }));
        self
    }

    /// Replaces the last column, a process's number, by those of [`Self::joined`], or by nothing
    /// outside a job.
    pub(crate) fn name_processes(mut self, trace: &'v Trace) -> Self {
        self.columns.pop();
        if trace.job.is_some() {
            let types = [ColumnType::Text, ColumnType::Text, ColumnType::Integer];
            self.columns.extend(ORIGIN.into_iter().zip(types));
        }
        self.rows = Box::new(self.rows.map(|mut row| {
            let process = row.pop().and_then(|it| it.as_u64()).unwrap_or(0);
            if let Some(member) = trace.member(ProcessId(process as u32)) {
                let process = &member.process;
                row.extend([
                    json!(member.path),
                    json!(host_of(process)),
                    json!(process.rank),
                ]);
            }
            row
        }));
        self
    }

    /// The rows of a job's table that are from one trace, as [`Self::partition`] gives them.
    pub fn partition_of_job(mut self, trace: &'v str) -> Self {
        self.columns.pop();
        let place = self.columns.len() - 2;
        self.rows = Box::new(self.rows.filter_map(move |mut row| {
            row.pop();
            (row[place] == trace).then_some(row)
        }));
        self
    }

    /// Says which trace each row is from. A partition's rank is in the name of its folder.
    pub fn partition(self, trace: &str, process: &Process) -> Self {
        self.with(ORIGIN[0], trace)
            .with(ORIGIN[1], host_of(process))
    }

    /// One table of several traces, with the columns that a reader of their partitions sees.
    pub fn joined<'p>(parts: impl Iterator<Item = (Self, &'p str, &'p Process)>) -> Self {
        let parts = parts.map(|(rows, trace, process)| {
            rows.partition(trace, process).with(ORIGIN[2], process.rank)
        });
        let parts = Vec::from_iter(parts);
        Self {
            columns: (parts.first()).map_or(Vec::new(), |first| first.columns.clone()),
            rows: Box::new(parts.into_iter().flat_map(|part| part.rows)),
        }
    }
}

fn host_of(process: &Process) -> Option<&String> {
    Some(&process.host).filter(|host| !host.is_empty())
}

/// Any column may hold nulls too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ColumnType {
    Flag,
    Integer,
    Real,
    Text,
}

impl ColumnType {
    pub(crate) const fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Real)
    }
}

pub(crate) trait Typed: Serialize {
    /// Has the same [`ColumnType`], and borrows nothing.
    type Plain: Typed;
    const TYPE: ColumnType = Self::Plain::TYPE;
}

macro_rules! typed {
    ($($column:ident: $plain:ty $(, $other:ty)*;)*) => {$(
        impl Typed for $plain {
            type Plain = Self;
            const TYPE: ColumnType = ColumnType::$column;
        }
        $(impl Typed for $other { type Plain = $plain; })*
    )*};
}

typed! {
    Flag: bool;
    Integer: i64, u64, u32, usize;
    Real: f64;
    Text: String, str, std::borrow::Cow<'_, str>;
}

impl<T: Typed + ?Sized> Typed for &T {
    type Plain = T::Plain;
}

impl<T: Typed> Typed for Option<T> {
    type Plain = T::Plain;
}

pub(crate) struct Cell<T>(Value, PhantomData<T>);

pub(crate) fn cell<T: Typed>(value: &T) -> Cell<T::Plain> {
    Cell(json!(value), PhantomData)
}

/// A list of cells: `(first, (second, ()))`.
pub(crate) trait Row {
    fn types() -> Vec<ColumnType>;
    fn append_to(self, values: &mut Vec<Value>);
}

impl Row for () {
    fn types() -> Vec<ColumnType> {
        Vec::new()
    }

    fn append_to(self, _: &mut Vec<Value>) {}
}

impl<T: Typed, Rest: Row> Row for (Cell<T>, Rest) {
    fn types() -> Vec<ColumnType> {
        [vec![T::TYPE], Rest::types()].concat()
    }

    fn append_to(self, values: &mut Vec<Value>) {
        let (Cell(value, _), rest) = self;
        values.push(value);
        rest.append_to(values);
    }
}
