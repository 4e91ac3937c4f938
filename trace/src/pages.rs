//! Pages, their sizes, and sets of them.

use std::fmt;
use std::ops::{BitAnd, BitOrAssign, RangeInclusive};
use std::str::FromStr;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

/// An address divided by a page size: 4 KiB in a trace, and any [`PageSize`] in an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Page(pub u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PageSize {
    #[default]
    KiB4,
    KiB64,
    MiB2,
}

impl PageSize {
    pub const ALL: [Self; 3] = [Self::KiB4, Self::KiB64, Self::MiB2];

    pub const fn bytes(self) -> u64 {
        match self {
            Self::KiB4 => 4 << 10,
            Self::KiB64 => 64 << 10,
            Self::MiB2 => 2 << 20,
        }
    }

    pub const fn page_at(self, address: u64) -> Page {
        Page(address / self.bytes())
    }

    /// The pages that some bytes lie on. There is at least one byte.
    pub const fn pages_of(self, address: u64, bytes: u64) -> RangeInclusive<Page> {
        self.page_at(address)..=self.page_at(address.saturating_add(bytes - 1))
    }

    pub const fn address_of(self, page: Page) -> u64 {
        page.0 * self.bytes()
    }
}

impl fmt::Display for PageSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::KiB4 => "4 KiB",
            Self::KiB64 => "64 KiB",
            Self::MiB2 => "2 MiB",
        })
    }
}

impl FromStr for PageSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.replace(' ', "").to_ascii_lowercase().as_str() {
            "4kib" | "4kb" | "4k" | "4096" => Ok(Self::KiB4),
            "64kib" | "64kb" | "64k" | "65536" => Ok(Self::KiB64),
            "2mib" | "2mb" | "2m" | "2097152" => Ok(Self::MiB2),
            _ => Err("the page sizes are 4KiB, 64KiB and 2MiB"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PageSet(RoaringTreemap);

impl PageSet {
    pub fn len(&self) -> u64 {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn last(&self) -> Option<Page> {
        self.0.max().map(Page)
    }

    pub fn insert(&mut self, page: Page) {
        self.0.insert(page.0);
    }

    pub fn insert_run(&mut self, run: RangeInclusive<Page>) {
        self.0.insert_range(run.start().0..=run.end().0);
    }

    pub fn remove_run(&mut self, run: RangeInclusive<Page>) {
        self.0.remove_range(run.start().0..=run.end().0);
    }

    pub fn within(&self, run: RangeInclusive<Page>) -> Self {
        let mut all = Self::default();
        all.insert_run(run);
        self & &all
    }

    /// How many pages are in both sets.
    pub fn overlap(&self, other: &Self) -> u64 {
        self.0.intersection_len(&other.0)
    }

    /// Stores long runs as runs, which is what keeps a dense epoch small on disk.
    pub fn compact(&mut self) {
        self.0.optimize();
    }

    /// The longest runs of consecutive pages, in order.
    pub fn runs(&self) -> impl Iterator<Item = RangeInclusive<Page>> {
        let mut pieces = (self.0.bitmaps())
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

    /// The pages of `size` that hold these 4 KiB pages.
    pub fn regroup(&self, size: PageSize) -> Self {
        let holder = |page: &Page| size.page_at(PageSize::KiB4.address_of(*page));
        let mut regrouped = Self::default();
        for run in self.runs() {
            regrouped.insert_run(holder(run.start())..=holder(run.end()));
        }
        regrouped
    }
}

impl FromIterator<Page> for PageSet {
    fn from_iter<I: IntoIterator<Item = Page>>(pages: I) -> Self {
        Self(pages.into_iter().map(|page| page.0).collect())
    }
}

impl BitOrAssign<&PageSet> for PageSet {
    fn bitor_assign(&mut self, other: &PageSet) {
        self.0 |= &other.0;
    }
}

impl BitAnd for &PageSet {
    type Output = PageSet;

    fn bitand(self, other: &PageSet) -> PageSet {
        PageSet(&self.0 & &other.0)
    }
}
