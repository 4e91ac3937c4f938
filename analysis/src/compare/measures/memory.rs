//! The figures of pages: who shared them, where they moved, and what the program advised.

use std::collections::{BTreeMap, BTreeSet};

use uvmprof_trace::{Agent, Lifetimes, Memory, PageSize};

use super::Measures;
use crate::compare::sites::Labels;
use crate::compare::{Aspect, Figure, HintGiven, Run, Topic};
use crate::memory::{Row, owners};
use crate::{Owner, Sharing};

pub const BETWEEN_GPUS: &str = "all between GPUs";
/// Pageable memory can be advised too.
const NO_ALLOCATION: &str = "(no allocation)";

impl Measures {
    pub(super) fn sharing(&mut self, run: &Run<'_>, labels: &Labels) {
        let sharing = Sharing::of(run.view);
        let mut add = |topic, name: Option<&str>, figure, pages| {
            self.add(Aspect::Sharing, topic, name, figure, pages);
        };
        for (others, degree) in sharing.degrees.iter().enumerate() {
            let (pages, is_shared) = (degree.read_only + degree.written, u64::from(others > 0));
            add(Topic::Sharing, None, Figure::Touched, pages);
            add(Topic::Sharing, None, Figure::Shared, is_shared * pages);
            add(
                Topic::Sharing,
                None,
                Figure::SharedWritten,
                is_shared * degree.written,
            );
        }
        for (index, (one, row)) in sharing.gpus.iter().zip(&sharing.matrix).enumerate() {
            add(
                Topic::Sharing,
                Some(&one.to_string()),
                Figure::Touched,
                row[index],
            );
            for (other, pages) in sharing.gpus.iter().zip(row).skip(index + 1) {
                add(
                    Topic::Sharing,
                    Some(&format!("{one} and {other}")),
                    Figure::Shared,
                    *pages,
                );
            }
        }
        if !sharing.allocations.is_empty() {
            add(
                Topic::Sharing,
                None,
                Figure::MultiWriter,
                sharing.multi_writer,
            );
        }
        for it in &sharing.allocations {
            for (figure, pages) in [
                (Figure::Touched, it.touched),
                (Figure::Shared, it.shared),
                (Figure::SharedWritten, it.shared_written),
                (Figure::MultiWriter, it.multi_writer),
            ] {
                add(Topic::Allocation, Some(&labels[&it.id]), figure, pages);
            }
        }
        for it in &run.view.allocations {
            let name = Some(labels[&it.id].as_str());
            self.add(
                Aspect::Allocations,
                Topic::Allocation,
                name,
                Figure::Bytes,
                it.bytes,
            );
            self.add(
                Aspect::Migrations,
                Topic::Allocation,
                name,
                Figure::Migrated,
                0,
            );
            self.add(Aspect::Remote, Topic::Allocation, name, Figure::Remote, 0);
        }
    }

    pub(super) fn movement(&mut self, run: &Run<'_>) {
        let Some(movement) = &run.movement else {
            return;
        };
        let mut add = |aspect, name: Option<&str>, figure, amount| {
            self.add(aspect, Topic::Migration, name, figure, amount);
        };
        add(Aspect::Migrations, None, Figure::Migrated, 0);
        for ((from, to, cause), tally) in &movement.traffic {
            let way = match (from, to) {
                (Agent::Cpu, _) => "all from the CPU",
                (_, Agent::Cpu) => "all to the CPU",
                _ => BETWEEN_GPUS,
            };
            let (route, cause) = (
                format!("route: {from} to {to}"),
                format!("cause: {}", cause.name()),
            );
            for name in [None, Some(way), Some(&cause), Some(&route)] {
                add(Aspect::Migrations, name, Figure::Migrated, tally.bytes);
            }
            add(Aspect::Remote, None, Figure::Traffic, tally.bytes);
        }
        let restless = movement.ping_pong.iter().map(|it| it.bytes);
        add(
            Aspect::PingPong,
            None,
            Figure::PingPong,
            restless.fold(0, u64::saturating_add),
        );
        for (agent, faults) in &movement.faults {
            let (aspect, figure) = match agent {
                Agent::Cpu => (Aspect::CpuFaults, Figure::CpuFaults),
                Agent::Gpu(_) => (Aspect::GpuFaults, Figure::GpuFaults),
            };
            add(aspect, None, figure, faults.unwrap_or(0));
        }
    }

    pub(super) fn owned_migrations(&mut self, run: &Run<'_>, labels: &Labels) {
        let Some(history) = run.view.histories().next() else {
            return;
        };
        let mut lifetimes = managed_lifetimes(run);
        let mut pages: BTreeMap<Owner, u64> = BTreeMap::new();
        history.each_row(|row| {
            if let Row::Move(migration) = row {
                lifetimes.advance_to(migration.start);
                for (owner, moved) in owners(&migration, &lifetimes.live, run.view.packed_pages()) {
                    if let Some(sum) = owner.map(|id| pages.entry(id).or_default()) {
                        *sum = sum.saturating_add(moved.end.saturating_sub(moved.start));
                    }
                }
            }
        });
        for (owner, pages) in pages {
            let bytes = pages.saturating_mul(PageSize::KiB4.bytes());
            for label in labels_of(run, owner, labels) {
                self.add(
                    Aspect::Migrations,
                    Topic::Allocation,
                    Some(label),
                    Figure::Migrated,
                    bytes,
                );
            }
        }
    }

    pub(super) fn remote_accesses(&mut self, run: &Run<'_>, labels: &Labels) {
        let is_known = run.basis(Aspect::Remote).is_comparable();
        let Some(model) = is_known.then(|| run.view.model()).flatten() else {
            return;
        };
        for (&owner, cost) in model.costs() {
            let mut add = |topic, name, figure| {
                self.add(Aspect::Remote, topic, name, figure, cost.remote_bytes)
            };
            let users = labels_of(run, owner, labels);
            if !users.is_empty() {
                add(Topic::Migration, None, Figure::Remote);
                add(Topic::Migration, None, Figure::Traffic);
            }
            (users.into_iter())
                .for_each(|label| add(Topic::Allocation, Some(label), Figure::Remote));
        }
    }

    /// Of the whole run, since advice outlasts the range in which it is given.
    pub(super) fn hints(&mut self, run: &Run<'_>, labels: &Labels) {
        let mut lifetimes = managed_lifetimes(run);
        let mut hints = Vec::from_iter(&run.view.trace.hints);
        hints.sort_by_key(|hint| hint.time);
        for hint in hints {
            lifetimes.advance_to(hint.time);
            let mut owners =
                (lifetimes.live).overlapping(hint.address..=hint.address + (hint.bytes - 1));
            let name = match owners.next() {
                Some(owner) => &labels[&owner.id],
                None if run.view.selects_allocations() => continue,
                None => NO_ALLOCATION,
            };
            let figure = Figure::Hints(HintGiven::of(hint.kind));
            self.add(Aspect::Hints, Topic::Hint, Some(name), figure, 1);
        }
    }
}

fn managed_lifetimes<'v>(run: &Run<'v>) -> Lifetimes<'v> {
    let mut managed = run.view.allocations.clone();
    managed.retain(|allocation| allocation.memory == Memory::Managed);
    Lifetimes::new(run.view.trace, &managed)
}

/// A packed page counts once for each selected site that uses it.
fn labels_of<'l>(run: &Run<'_>, owner: Owner, labels: &'l Labels) -> BTreeSet<&'l str> {
    let users = run.view.packed_pages().users_of(owner);
    users
        .iter()
        .filter_map(|id| Some(labels.get(id)?.as_str()))
        .collect()
}
