//! How the driver decides: where a faulted page goes, what comes along, and what makes room.
//!
//! What happens to a block in some state is worked out once, so a decision must follow from its
//! arguments alone.

mod eviction;
mod placement;
mod prefetch;

pub use self::eviction::{Belady, BlockUse, Eviction, LeastRecentlyMigrated, LeastRecentlyUsed};
pub use self::placement::{Decision, FirstTouch, OnTouch, Placement};
pub use self::prefetch::{Aligned, Prefetch, TreePrefetcher};
use crate::block::Block;
use crate::rules::Rules;
use crate::{BIG_PAGE, BLOCK_PAGES, Mask, Settings, Slot};

/// The parts that can be chosen by name. The driver's come first.
pub const PLACEMENTS: [(&str, &dyn Placement); 2] =
    [("on-touch", &OnTouch), ("first-touch", &FirstTouch)];
pub const PREFETCHERS: [(&str, &dyn Prefetch); 4] = [
    ("tree", &TreePrefetcher),
    ("none", &Aligned(1)),
    ("64KiB", &Aligned(BIG_PAGE)),
    ("2MiB", &Aligned(BLOCK_PAGES)),
];
pub const EVICTIONS: [(&str, &dyn Eviction); 3] = [
    ("driver", &LeastRecentlyMigrated),
    ("lru", &LeastRecentlyUsed),
    ("belady", &Belady),
];

#[derive(Clone, Copy)]
pub struct Policy<'p> {
    pub name: &'p str,
    pub placement: &'p dyn Placement,
    pub prefetch: &'p dyn Prefetch,
    pub eviction: &'p dyn Eviction,
    pub duplication: Duplication,
    pub counters: AccessCounters,
    /// Whether the program's advice, prefetches and calls for peer access are replayed.
    pub follows_hints: bool,
    /// Whether GPUs can map each other's memory without such a call.
    pub all_are_peers: bool,
    /// Whether each allocation instead gets the policy under which it stalls least.
    pub is_per_allocation: bool,
}

/// When a page has several copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duplication {
    IfReadMostly,
    /// A read makes a copy, and a write drops all others.
    Always,
    /// A page is copied only to be read after another agent wrote it. Nothing faults or is
    /// evicted, so placement, prefetch and eviction are not asked.
    Ideal,
}

/// Whether a region moves to a GPU that has accessed it remotely often enough.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessCounters {
    AsRecorded,
    Off,
    For64KiB,
    For2MiB,
}

impl Policy<'static> {
    pub const AS_RECORDED: Self = Self {
        name: "as-recorded",
        counters: AccessCounters::AsRecorded,
        follows_hints: true,
        ..Self::ON_TOUCH
    };
    /// The driver, without the program's hints.
    pub const ON_TOUCH: Self = Self {
        name: "on-touch",
        placement: &OnTouch,
        prefetch: &TreePrefetcher,
        eviction: &LeastRecentlyMigrated,
        duplication: Duplication::IfReadMostly,
        counters: AccessCounters::Off,
        follows_hints: false,
        all_are_peers: false,
        is_per_allocation: false,
    };
    pub const FIRST_TOUCH: Self = Self {
        name: "first-touch",
        placement: &FirstTouch,
        all_are_peers: true,
        ..Self::ON_TOUCH
    };
    pub const COUNTERS_2MIB: Self = Self {
        name: "access-counter-2MiB",
        counters: AccessCounters::For2MiB,
        ..Self::FIRST_TOUCH
    };
    pub const COUNTERS_64KIB: Self = Self {
        name: "access-counter-64KiB",
        counters: AccessCounters::For64KiB,
        ..Self::FIRST_TOUCH
    };
    pub const DUPLICATION: Self = Self {
        name: "read-duplication",
        duplication: Duplication::Always,
        ..Self::ON_TOUCH
    };
    /// A lower bound.
    pub const IDEAL: Self = Self {
        name: "ideal",
        duplication: Duplication::Ideal,
        ..Self::ON_TOUCH
    };

    pub const PER_ALLOCATION: Self = Self {
        name: "best-per-allocation",
        is_per_allocation: true,
        ..Self::ON_TOUCH
    };
    pub const BELADY: Self = Self {
        name: "belady",
        eviction: &Belady,
        ..Self::AS_RECORDED
    };

    /// Those among which [`Self::PER_ALLOCATION`] chooses.
    pub const CHOICES: [Self; 5] = [
        Self::ON_TOUCH,
        Self::FIRST_TOUCH,
        Self::COUNTERS_2MIB,
        Self::COUNTERS_64KIB,
        Self::DUPLICATION,
    ];

    /// All that have names.
    pub const NAMED: [Self; 9] = {
        let [a, b, c, d, e, f, g] = Self::ALL;
        [a, b, c, d, e, f, g, Self::PER_ALLOCATION, Self::BELADY]
    };

    /// Those that a report shows.
    pub const ALL: [Self; 7] = [
        Self::AS_RECORDED,
        Self::ON_TOUCH,
        Self::FIRST_TOUCH,
        Self::COUNTERS_2MIB,
        Self::COUNTERS_64KIB,
        Self::DUPLICATION,
        Self::IDEAL,
    ];
}

/// A fault, and the state of its 2 MiB block.
pub struct PageFault<'f> {
    pub by: Slot,
    /// Within the block.
    pub page: usize,
    pub is_write: bool,
    /// The block's pages that faulted together with it, itself included.
    pub batch: Mask,
    pub(crate) block: &'f Block,
    pub(crate) rules: &'f Rules<'f>,
}

impl PageFault<'_> {
    pub fn settings(&self) -> &Settings {
        &self.rules.settings
    }

    /// What the placement [remembers](Placement::remember) of the block. It starts at 0.
    pub fn note(&self) -> u32 {
        self.block.note
    }

    /// The first agent that has the page.
    pub fn holder(&self) -> Option<Slot> {
        (self.block.agents.iter()).position(|it| it.resident.has(self.page))
    }

    pub fn preferred_location(&self) -> Option<Slot> {
        self.block
            .advice
            .preferred
            .iter()
            .position(|it| it.has(self.page))
    }

    /// Whether the page has accessed-by advice for the agent that faulted.
    pub fn is_accessed_by(&self) -> bool {
        self.block.advice.accessed_by[self.by].has(self.page)
    }

    /// Whether the agent that faulted can map another's memory.
    pub fn can_map(&self, other: Slot) -> bool {
        other < self.rules.agents.len() && self.rules.can_map(self.by, other)
    }

    pub fn resident_on(&self, agent: Slot) -> Mask {
        self.block.agents[agent].resident
    }

    /// The pages that any agent has.
    pub fn populated(&self) -> Mask {
        self.block.populated()
    }
}
