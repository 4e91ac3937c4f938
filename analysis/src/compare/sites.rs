//! Names for allocations that are the same in every run, though an edit has moved their lines.
//!
//! Sites are *kin* if they have one name. Within a kin, those of a size that every run has pair off
//! first. The rest pair off too if each run has as many; otherwise only equal lines match.

use std::collections::BTreeMap;

use uvmprof_trace::{Allocation, AllocationId, Frame, Site};

use crate::{View, file_name, variable_name};

/// All allocations from one site have one label.
pub(super) type Labels = BTreeMap<AllocationId, String>;

/// A site's functions and lines.
type Place<'t> = (Vec<&'t str>, Vec<u32>);
/// One run's sites of a kin, each with the size of its first allocation.
type Family<'t> = BTreeMap<Place<'t>, u64>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Pairing<'t> {
    NthOfSize(u64, usize),
    NthOfRest(usize),
    At(Place<'t>),
}

pub(super) fn labels<'v>(views: impl Iterator<Item = &'v View<'v>> + Clone) -> Vec<Labels> {
    // A run that could not read its source knows no variables.
    let sites = views.clone().flat_map(|view| view.trace.sites.values());
    let named = sites.filter(|site| !site.frames.is_empty());
    let known: BTreeMap<_, _> =
        (named.filter_map(|it| Some((places(&it.frames), variable_name(it)?)))).collect();
    let describe = |view: &'v View<'v>, allocation: &Allocation| {
        let site = &view.trace.sites[&allocation.site];
        let name = (variable_name(site).or_else(|| known.get(&places(&site.frames)).cloned()))
            .unwrap_or_else(|| format!("{} memory", allocation.memory.name()));
        let functions = site.frames.iter().map(|frame| frame.function.as_str());
        let lines = site
            .frames
            .iter()
            .filter_map(|it| Some(it.source.as_ref()?.1));
        (name, (functions.collect(), lines.collect()), site)
    };

    let mut kins = BTreeMap::<String, BTreeMap<usize, Family<'_>>>::new();
    for (run, view) in views.clone().enumerate() {
        for allocation in view.trace.allocations.values() {
            let (name, place, _) = describe(view, allocation);
            let family = kins.entry(name).or_default().entry(run).or_default();
            family.entry(place).or_insert(allocation.bytes);
        }
    }
    let pairings = BTreeMap::from_iter(kins.iter().map(|(name, runs)| (name, pair_off(runs))));
    let (mut given, mut first_runs) = (BTreeMap::new(), BTreeMap::new());
    let of_run = |(run, view): (usize, &'v View<'v>)| {
        let labelled = view.allocations.iter().map(|allocation| {
            let (name, place, site) = describe(view, allocation);
            let pairing = pairings[&name][&(run, place)].clone();
            let label = given
                .entry((name, pairing))
                .or_insert_with_key(|(name, _)| {
                    // A new site may be on the line that another one had.
                    let label = label(name, site);
                    match *first_runs.entry(label.clone()).or_insert(run) == run {
                        true => label,
                        false => format!("{label} of run {}", run + 1),
                    }
                });
            (allocation.id, label.clone())
        });
        labelled.collect()
    };
    views.enumerate().map(of_run).collect()
}

fn pair_off<'t>(runs: &BTreeMap<usize, Family<'t>>) -> BTreeMap<(usize, Place<'t>), Pairing<'t>> {
    let count = |family: &Family<'_>, size: u64| family.values().filter(|it| **it == size).count();
    let (mut all, mut rests) = (BTreeMap::new(), Vec::new());
    for (run, family) in runs {
        let (mut seen, mut rest) = (BTreeMap::new(), Vec::new());
        for (place, &size) in family {
            let nth = *seen.entry(size).and_modify(|it| *it += 1).or_insert(0);
            match runs
                .values()
                .all(|it| count(it, size) == count(family, size))
            {
                true => _ = all.insert((*run, place.clone()), Pairing::NthOfSize(size, nth)),
                false => rest.push((*run, place.clone())),
            }
        }
        rests.push(rest);
    }
    let are_as_many = rests.iter().all(|it| it.len() == rests[0].len());
    for (nth, key) in rests.into_iter().flat_map(|it| it.into_iter().enumerate()) {
        let pairing = if are_as_many {
            Pairing::NthOfRest(nth)
        } else {
            Pairing::At(key.1.clone())
        };
        all.insert(key, pairing);
    }
    all
}

/// Without folders, which differ between checkouts.
fn places(frames: &[Frame]) -> Vec<String> {
    frames
        .iter()
        .map(|frame| file_name(&frame.to_string()).into())
        .collect()
}

/// The caller is what tells apart the allocations of one helper function.
fn label(name: &str, site: &Site) -> String {
    match &places(site.own_frames())[..] {
        [] => name.into(),
        [only] => format!("{name} ({only})"),
        [inner, outer, ..] => format!("{name} ({inner}, from {outer})"),
    }
}
