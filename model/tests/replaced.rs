//! Policies and observers from outside the crate. The built-in ones are tested through their
//! histories, in `analysis/tests/model`.

use uvmprof_model::policy::{BlockUse, Decision, Eviction, PageFault, Placement, Prefetch};
use uvmprof_model::{
    AddedCalls, CPU, Cost, Interleaving, Mask, Model, Observer, Owner, Policy, Slot,
};
use uvmprof_trace::{Builder, Event, GpuId, Memory, Nanos, Trace};

const PAGE: u64 = 4096;
/// In pages.
const BLOCK: u64 = 512;

/// A GPU with room for its page tables and two blocks reads whole blocks that the CPU filled, one in each launch.
fn reading(blocks: &[u64]) -> Trace {
    let mut builder = Builder::new(1);
    for event in &mut builder.events {
        if let Event::Gpu(gpu) = event {
            gpu.memory_bytes = 3 * BLOCK * PAGE;
        }
    }
    builder.allocate("data", Memory::Managed, 0, 3 * BLOCK * PAGE);
    for block in blocks {
        let pages = Vec::from_iter(block * BLOCK..(block + 1) * BLOCK);
        builder.launch(GpuId(0), "read", &pages, &[]);
    }
    builder.build()
}

fn cost(blocks: &[u64], policy: Policy<'_>) -> Cost {
    let costs = Model::of(&reading(blocks)).unwrap().costs_under(policy);
    costs.into_values().sum()
}

#[test]
fn a_placement_is_followed_unless_it_cannot_be() {
    struct Always(Slot);
    impl Placement for Always {
        fn place(&self, _: &PageFault<'_>) -> Decision {
            Decision::MoveTo(self.0)
        }
    }
    let traffic = |slot| {
        let placement = &Always(slot);
        let cost = cost(
            &[0],
            Policy {
                placement,
                ..Policy::ON_TOUCH
            },
        );
        (cost.migrated_bytes, cost.remote_bytes)
    };
    assert_eq!(traffic(CPU), (0, BLOCK * PAGE));
    assert_eq!(traffic(7), (BLOCK * PAGE, 0), "there is no such GPU");
}

#[test]
fn a_prefetcher_sets_the_number_of_faults() {
    struct Aligned(usize);
    impl Prefetch for Aligned {
        fn pages(&self, fault: &PageFault<'_>, _: Slot, _: Mask) -> Mask {
            Mask::around(fault.page, self.0)
        }
    }
    let faults = |pages| {
        let prefetch = &Aligned(pages);
        cost(
            &[0],
            Policy {
                prefetch,
                ..Policy::ON_TOUCH
            },
        )
        .faults
    };
    assert_eq!([1, 16, 512].map(faults), [512, 32, 1]);
}

#[test]
fn an_eviction_that_sees_hits_keeps_the_hot_block() {
    struct LeastRecentlyUsed;
    impl Eviction for LeastRecentlyUsed {
        fn rank(&self, used: BlockUse) -> u64 {
            used.step
        }

        fn sees_hits(&self) -> bool {
            true
        }
    }
    let moved = |policy| cost(&[0, 1, 0, 2, 0], policy).migrated_bytes / (BLOCK * PAGE);
    // In: 0, 1, 2 and 0 again. Out: 0 and 1.
    assert_eq!(moved(Policy::ON_TOUCH), 6);
    // In: 0, 1 and 2. Out: 1.
    let eviction = &LeastRecentlyUsed;
    assert_eq!(
        moved(Policy {
            eviction,
            ..Policy::ON_TOUCH
        }),
        4
    );
}

#[test]
fn an_observer_can_put_a_time_on_each_launch() {
    #[derive(Default)]
    struct Stalls(std::collections::BTreeMap<Nanos, u64>);
    impl Observer for Stalls {
        fn on_cost(&mut self, time: Nanos, _: Owner, cost: Cost) {
            *self.0.entry(time).or_default() += cost.faults * 20_000 + cost.traffic() / 16;
        }
    }
    let (trace, added) = (reading(&[0, 0, 1]), AddedCalls::default());
    let model = Model::of(&trace).unwrap();
    let Stalls(stalls) = model.replay(
        Policy::ON_TOUCH,
        &added,
        Interleaving::InTurn,
        Stalls::default(),
    );
    // A sweep over a block faults six times. The second launch finds its block resident.
    let sweep = 6 * 20_000 + BLOCK * PAGE / 16;
    let expected = [0, 2].map(|launch| (trace.collections[launch].start, sweep));
    assert_eq!(Vec::from_iter(stalls), expected);
}
