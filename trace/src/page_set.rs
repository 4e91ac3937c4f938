//! Sets of pages.

use std::borrow::Cow;
use std::ops::{BitAnd, BitOrAssign, RangeInclusive, SubAssign};
use std::sync::Arc;

use either::Either;
use prost::encoding::{decode_varint, encode_varint};
use roaring::RoaringTreemap;

use crate::{Page, PageSize};

#[derive(Clone, Debug)]
pub struct PageSet(Form);

#[derive(Clone, Debug)]
enum Form {
    Bitmap(RoaringTreemap),
    /// Each run's distance from the last and its length, as varints. A trace's many small sets
    /// are read into this: as bitmaps they would take six times their size in the file.
    Packed(Arc<[u8]>),
    /// The others are read into this, so that repeated launches need no copies.
    Shared(Arc<RoaringTreemap>),
}

/// What the allocator spends on the smallest bitmap, and on each of its containers.
const BITMAP_OVERHEAD: usize = 320;
const CONTAINER_OVERHEAD: usize = 64;

impl PageSet {
    pub fn len(&self) -> u64 {
        match self.form() {
            Either::Left(bitmap) => bitmap.len(),
            Either::Right(_) => self.runs().map(|run| run.end().0 - run.start().0 + 1).sum(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.runs().next().is_none()
    }

    pub fn last(&self) -> Option<Page> {
        match self.form() {
            Either::Left(bitmap) => bitmap.max().map(Page),
            Either::Right(_) => self.runs().last().map(|run| *run.end()),
        }
    }

    pub fn insert(&mut self, page: Page) {
        self.bitmap_mut().insert(page.0);
    }

    pub fn insert_run(&mut self, run: RangeInclusive<Page>) {
        add(self.bitmap_mut(), run);
    }

    pub fn remove_run(&mut self, run: RangeInclusive<Page>) {
        self.bitmap_mut().remove_range(run.start().0..=run.end().0);
    }

    pub fn within(&self, run: RangeInclusive<Page>) -> Self {
        let mut all = Self::default();
        all.insert_run(run);
        self & &all
    }

    /// How many pages are in both sets.
    pub fn overlap(&self, other: &Self) -> u64 {
        self.bitmap().intersection_len(&other.bitmap())
    }

    /// Stores long runs as runs, which is what keeps a dense epoch small on disk.
    pub fn compact(&mut self) {
        self.bitmap_mut().optimize();
    }

    /// The longest runs of consecutive pages, in order.
    pub fn runs(&self) -> impl Iterator<Item = RangeInclusive<Page>> {
        self.form().map_either(runs_of, unpack)
    }

    fn form(&self) -> Either<&RoaringTreemap, &[u8]> {
        match &self.0 {
            Form::Bitmap(bitmap) => Either::Left(bitmap),
            Form::Shared(bitmap) => Either::Left(bitmap),
            Form::Packed(bytes) => Either::Right(bytes),
        }
    }

    /// The pages of `size` that hold these 4 KiB pages.
    pub fn regroup(&self, size: PageSize) -> Self {
        let mut regrouped = Self::default();
        for run in self.runs() {
            regrouped.insert_run(size.holding(&run));
        }
        regrouped
    }

    /// The same set, in whichever form takes less memory.
    pub(crate) fn shrunk(mut self) -> Self {
        self.compact();
        self.bitmap().into_owned().into()
    }

    pub(crate) fn bitmap(&self) -> Cow<'_, RoaringTreemap> {
        if let Either::Left(bitmap) = self.form() {
            return Cow::Borrowed(bitmap);
        }
        let mut bitmap = RoaringTreemap::new();
        for run in self.runs() {
            if run.start() != run.end() || bitmap.try_push(run.start().0).is_err() {
                add(&mut bitmap, run);
            }
        }
        Cow::Owned(bitmap)
    }

    fn bitmap_mut(&mut self) -> &mut RoaringTreemap {
        if !matches!(self.0, Form::Bitmap(_)) {
            self.0 = Form::Bitmap(self.bitmap().into_owned());
        }
        match &mut self.0 {
            Form::Bitmap(bitmap) => bitmap,
            _ => unreachable!("it was just unpacked"),
        }
    }
}

/// A gather's runs are single pages, which are far quicker to insert as such.
fn add(bitmap: &mut RoaringTreemap, run: RangeInclusive<Page>) {
    match run.into_inner() {
        (first, last) if first == last => _ = bitmap.insert(first.0),
        (first, last) => _ = bitmap.insert_range(first.0..=last.0),
    }
}

fn runs_of(bitmap: &RoaringTreemap) -> impl Iterator<Item = RangeInclusive<Page>> {
    let mut pieces = bitmap
        .bitmaps()
        .flat_map(|(high, bitmap)| {
            let page = move |low: &u32| u64::from(high) << 32 | u64::from(*low);
            let mut lows = bitmap.iter();
            std::iter::from_fn(move || lows.next_range())
                .map(move |run| (page(run.start()), page(run.end())))
        })
        .peekable();
    std::iter::from_fn(move || {
        let (first, mut last) = pieces.next()?;
        while let Some((_, end)) = pieces.next_if(|(start, _)| start - 1 == last) {
            last = end;
        }
        Some(Page(first)..=Page(last))
    })
}

/// `None` if the bitmap is smaller.
fn pack(bitmap: &RoaringTreemap) -> Option<Arc<[u8]>> {
    let containers = bitmap.bitmaps().map(|(_, it)| it.statistics().n_containers);
    let most = bitmap.serialized_size()
        + BITMAP_OVERHEAD
        + CONTAINER_OVERHEAD * containers.sum::<u32>() as usize;
    let (mut bytes, mut previous) = (Vec::new(), 0);
    for run in runs_of(bitmap) {
        let (first, last) = (run.start().0, run.end().0);
        encode_varint(first - previous, &mut bytes);
        encode_varint(last - first, &mut bytes);
        previous = last;
        if bytes.len() > most {
            return None;
        }
    }
    Some(bytes.into())
}

fn unpack(mut bytes: &[u8]) -> impl Iterator<Item = RangeInclusive<Page>> {
    let mut last = 0;
    std::iter::from_fn(move || {
        if bytes.is_empty() {
            return None;
        }
        let mut next = || decode_varint(&mut bytes).ok();
        let first = last + next()?;
        last = first + next()?;
        Some(Page(first)..=Page(last))
    })
}

impl Default for PageSet {
    fn default() -> Self {
        Self(Form::Bitmap(RoaringTreemap::new()))
    }
}

impl PartialEq for PageSet {
    fn eq(&self, other: &Self) -> bool {
        self.runs().eq(other.runs())
    }
}

impl From<RoaringTreemap> for PageSet {
    fn from(bitmap: RoaringTreemap) -> Self {
        Self(pack(&bitmap).map_or_else(|| Form::Shared(bitmap.into()), Form::Packed))
    }
}

impl FromIterator<Page> for PageSet {
    fn from_iter<I: IntoIterator<Item = Page>>(pages: I) -> Self {
        Self(Form::Bitmap(pages.into_iter().map(|page| page.0).collect()))
    }
}

impl BitOrAssign<&PageSet> for PageSet {
    fn bitor_assign(&mut self, other: &PageSet) {
        *self.bitmap_mut() |= &*other.bitmap();
    }
}

impl SubAssign<&PageSet> for PageSet {
    fn sub_assign(&mut self, other: &PageSet) {
        *self.bitmap_mut() -= &*other.bitmap();
    }
}

impl BitAnd for &PageSet {
    type Output = PageSet;

    fn bitand(self, other: &PageSet) -> PageSet {
        PageSet(Form::Bitmap(&*self.bitmap() & &*other.bitmap()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn stored(set: &PageSet) -> PageSet {
        set.bitmap().into_owned().into()
    }

    #[test]
    fn a_set_is_read_into_the_smaller_form() {
        let every = |step| PageSet::from_iter((0..60_000).step_by(step).map(Page));
        assert!(matches!(stored(&every(1)).0, Form::Packed(bytes) if bytes.len() == 4));
        assert!(matches!(stored(&every(2)).0, Form::Shared(_)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn both_forms_give_the_same_answers(
            runs in prop::collection::vec((0u64..200_000, prop_oneof![Just(0u64), 0u64..70_000]), 0..12),
            base in prop_oneof![Just(0), Just((1 << 32) - 100_000), Just(u64::MAX - 270_000)],
        ) {
            let mut sets = [PageSet::default(), PageSet::default()];
            for (n, (first, more)) in runs.into_iter().enumerate() {
                sets[n % 2].insert_run(Page(base + first)..=Page(base + first + more));
            }
            let answers = |[mut one, other]: [PageSet; 2]| {
                let read = (one.len(), one.last(), one.is_empty(), one.overlap(&other), &one & &other);
                one |= &other;
                (read, Vec::from_iter(one.runs()))
            };
            prop_assert_eq!(answers(sets.each_ref().map(stored)), answers(sets));
        }
    }
}
