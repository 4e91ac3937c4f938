//! Allocations that one line of the program made, taken together.

use std::collections::BTreeMap;

use uvmprof_analysis::memory::{Class, Pattern};
use uvmprof_analysis::{AllocationSharing, variable_name};
use uvmprof_trace::{Allocation, AllocationId, Site};

use crate::Report;

/// A table lists up to so many allocations of a site one by one.
pub const MAX_APART: usize = 8;

pub struct SiteGroup<'r> {
    pub site: &'r Site,
    /// There is at least one.
    pub members: Vec<(&'r Allocation, &'r AllocationSharing)>,
}

impl<'r> SiteGroup<'r> {
    pub fn first(&self) -> &'r Allocation {
        self.members[0].0
    }

    pub fn bytes(&self) -> u64 {
        self.members
            .iter()
            .map(|it| it.0.bytes)
            .fold(0, u64::saturating_add)
    }

    pub fn sum(&self, pages: impl Fn(&AllocationSharing) -> u64) -> u64 {
        self.members
            .iter()
            .map(|it| pages(it.1))
            .fold(0, u64::saturating_add)
    }

    /// The most shared among its members'. `None` if no kernel touched any.
    pub fn pattern(&self, classes: &BTreeMap<AllocationId, Class>) -> Option<Pattern> {
        let known = self.members.iter().filter_map(|it| classes.get(&it.0.id));
        known.map(|it| it.pattern).max()
    }

    /// `grid`, or `node ×2000`
    pub fn name(&self) -> String {
        let name = variable_name(self.site).unwrap_or_else(|| "-".into());
        match self.members.len() {
            1 => name,
            count => format!("{name} ×{count}"),
        }
    }
}

impl Report<'_> {
    /// In the order of their first allocations. A site with at most `apart` gives a group for each.
    pub(crate) fn site_groups(&self, apart: usize) -> Vec<SiteGroup<'_>> {
        let (trace, mut all) = (self.view.trace, BTreeMap::<_, Vec<_>>::new());
        let labels = BTreeMap::from_iter(trace.sites.iter().map(|(id, site)| {
            (
                id,
                (
                    &site.variable,
                    site.own_frames().first().map(ToString::to_string),
                ),
            )
        }));
        for row in &self.sharing.allocations {
            let it = &trace.allocations[&row.id];
            all.entry((
                &labels[&it.site],
                it.memory.name(),
                trace.process_at(it.address),
            ))
            .or_default()
            .push((it, row));
        }
        let groups = all
            .values()
            .flat_map(|all| all.chunks(if all.len() > apart { all.len() } else { 1 }));
        let mut groups = Vec::from_iter(groups.map(|it| SiteGroup {
            site: &trace.sites[&it[0].0.site],
            members: it.into(),
        }));
        groups.sort_by_key(|it| it.first().id);
        groups
    }
}
