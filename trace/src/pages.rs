//! Pages and their sizes.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// An address divided by a page size: 4 KiB in a trace, and any [`PageSize`] in an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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

    /// The pages that hold a run of 4 KiB pages.
    pub fn holding(self, small: &RangeInclusive<Page>) -> RangeInclusive<Page> {
        let holder = |page: &Page| self.page_at(Self::KiB4.address_of(*page));
        holder(small.start())..=holder(small.end())
    }

    /// The pages that some bytes lie on. There is at least one byte.
    pub const fn pages_of(self, address: u64, bytes: u64) -> RangeInclusive<Page> {
        self.page_at(address)..=self.page_at(address.saturating_add(bytes - 1))
    }

    pub const fn address_of(self, page: Page) -> u64 {
        page.0 * self.bytes()
    }

    /// From the first byte of the pages to their last.
    pub const fn addresses_of(self, pages: &RangeInclusive<Page>) -> RangeInclusive<u64> {
        self.address_of(*pages.start())..=self.address_of(*pages.end()) + (self.bytes() - 1)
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
