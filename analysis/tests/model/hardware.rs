//! The rules that recordings of real GPUs, and the driver's source, taught.
#![allow(clippy::single_range_in_vec_init)]

use uvmprof_analysis::memory::{Interconnect, Machine};
use uvmprof_trace::{FreeMemory, Link, Topology};

use crate::*;

const READS: Counts = Counts {
    reads: 1024,
    writes: 0,
    atomics: 0,
};

fn over(topology: Interconnect) -> Scenario {
    Scenario {
        topology: Some(topology),
        ..Scenario::default()
    }
}

#[test]
fn the_cpus_order_decides_what_is_prefetched() {
    let moved_back = |order: Vec<u8>| {
        let mut program = Program::new(1);
        program.allocate(0..BLOCK);
        program.write(GPU0, 0..BLOCK).read(CPU, NONE);
        if let Some(Event::HostEpoch(epoch)) = program.0.events.last_mut() {
            epoch.reads = [0, 16, 32, 64]
                .into_iter()
                .map(|it| Page(BASE + it))
                .collect();
            epoch.order = Some(order);
        }
        program.moves()[0].2
    };
    // Upwards, three big pages bring the fourth, so the fifth makes five of eight.
    assert_eq!(moved_back(vec![]), 128);
    // From the top, the last fault makes only four of eight, and three of the lower four.
    assert_eq!(moved_back(vec![3, 2, 1, 0]), 80);
}

#[test]
fn a_wide_kernel_faults_in_batches() {
    let mut program = Program::filled(1, 8 * BLOCK);
    // Without a grid, it has one fault at a time.
    let narrow = program
        .read(GPU0, 0..8 * BLOCK)
        .estimate(Scenario::default())
        .cost;
    let wide = program.grid(1024).estimate(Scenario::default()).cost;
    assert_eq!(
        (narrow.batches, narrow.migrated_bytes),
        (8 * 6, 8 * BLOCK * PAGE)
    );
    assert_eq!(wide.migrated_bytes, narrow.migrated_bytes);
    assert!(
        wide.batches < narrow.batches / 2 && wide.faults > narrow.faults,
        "{wide:?}"
    );
    // One thread block loops over the pages, and so waits for one at a time.
    assert_eq!(program.grid(1).estimate(Scenario::default()).cost, narrow);
}

#[test]
fn only_what_the_driver_had_free_holds_managed_memory() {
    let evicted = |free: Option<u64>| {
        let mut program = Program::filled(1, 4 * BLOCK);
        if let Some(blocks) = free {
            let (gpu, bytes) = (GpuId(0), blocks * BLOCK * PAGE);
            program.push(|time| Event::FreeMemory(FreeMemory { gpu, time, bytes }));
        }
        program.read(GPU0, 0..4 * BLOCK).rows(Cause::Eviction)
    };
    assert_eq!([evicted(None), evicted(Some(5))], [[], []]);
    // Page tables take one of the four.
    assert_eq!(evicted(Some(4)), [0..BLOCK]);
}

#[test]
fn kernels_that_run_at_once_get_a_range_and_those_in_turn_do_not() {
    let run = |is_at_once, topology| {
        let mut program = Program::filled(2, 1);
        program.write(GPU0, 0..1);
        if is_at_once {
            program.lasting();
        }
        program.write(GPU1, 0..1).estimate(over(topology))
    };
    let in_turn = run(false, Interconnect::Pcie);
    assert_eq!(in_turn.high, in_turn.cost);
    let [pcie, nvlink] = [Interconnect::Pcie, Interconnect::Nvlink].map(|it| run(true, it));
    assert_eq!(pcie.cost, in_turn.cost);
    // Three trades are thrashing. Over PCIe, ten periods of throttling come before the pin.
    assert_eq!(
        [pcie, nvlink].map(|it| it.high.faults - it.cost.faults),
        [13, 3]
    );
    assert!(pcie.high.stall_ns > pcie.cost.stall_ns + 10 * 500_000);
}

#[test]
fn remote_atomics_fault_in_each_turn_unless_they_are_native() {
    let faults = |counts, topology| {
        let mut program = Program::new(3);
        program.allocate(0..1);
        program
            .hint(0..1, HintKind::PreferredLocation(Some(GPU0)))
            .peer(1, 0, true)
            .peer(2, 0, true);
        for gpu in [1, 2].repeat(5) {
            program
                .touch(Agent::Gpu(GpuId(gpu)), 0..1, 0..1)
                .counted(counts, 1);
        }
        program.estimate(over(topology)).cost.faults
    };
    let (atomics, plain) = (
        Counts {
            atomics: 1024,
            ..Counts::default()
        },
        Counts {
            writes: 1024,
            ..READS
        },
    );
    assert_eq!(faults(atomics, Interconnect::Pcie), 10);
    assert_eq!(faults(atomics, Interconnect::Nvlink), 2);
    assert_eq!(faults(plain, Interconnect::Pcie), 2);
}

#[test]
fn a_scattered_remote_access_costs_a_sector() {
    let remote = |stride| {
        let mut program = Program::filled(1, 1);
        program
            .hint(0..1, HintKind::AccessedBy(GPU0, true))
            .read(GPU0, 0..1);
        program
            .counted(READS, stride)
            .estimate(Scenario::default())
            .cost
            .remote_bytes
    };
    assert_eq!([1, 8].map(remote), [1024 * 4, 1024 * 32]);
}

#[test]
fn the_recorded_topology_decides_who_maps_and_how_often_a_page_is_copied() {
    let figures = |peer_access, native_atomics| {
        let mut program = Program::new(2);
        let link = |(from, to)| Link {
            from: GpuId(from),
            to: GpuId(to),
            peer_access,
            native_atomics,
            performance_rank: 0,
        };
        let links = [(0, 1), (1, 0)].map(link).into();
        program.push(|_| {
            Event::Topology(Topology {
                uuids: vec![[0; 16], [1; 16]],
                links,
            })
        });
        program.allocate(0..BLOCK);
        program.hint(0..BLOCK, HintKind::PreferredLocation(Some(GPU0)));
        let [_, migrated, remote] = program
            .write(GPU0, 0..BLOCK)
            .read(GPU1, 0..BLOCK)
            .figures(Policy::AS_RECORDED);
        [migrated, remote]
    };
    assert_eq!(figures(true, true), [0, BLOCK]);
    assert_eq!(figures(true, false), [BLOCK, 0]);
    assert_eq!(figures(false, false), [2 * BLOCK, 0]);
}

#[test]
fn a_stall_is_its_batches_its_new_blocks_and_its_bytes() {
    let mut program = Program::filled(1, BLOCK);
    let stall = program
        .read(GPU0, 0..BLOCK)
        .estimate(Scenario::default())
        .cost
        .stall_ns;
    let expected = 6 * 15_000 + 110_000 + BLOCK * PAGE * 10 / 74;
    assert!(stall.abs_diff(expected) < 20, "{stall} for {expected}");
}

#[test]
fn measured_events_calibrate_the_machine() {
    let mut program = Program::filled(1, 4 * BLOCK);
    program.0.process().virtual_gpus = false;
    assert_eq!(Machine::of(&program.0.build()), Machine::PCIE3);
    let (bytes, mut driver_ns) = (BLOCK * PAGE, 125e3);
    driver_ns += bytes as f64 * Machine::PCIE3.demand_ns_per_byte();
    for block in 0..4 {
        let (start, address) = (Nanos(block << 30), (BASE + block * BLOCK) * PAGE);
        let copied = Nanos(start.0 + bytes / 16);
        let end = Nanos(copied.0 + 2 * driver_ns as u64);
        program.0.events.extend([
            Event::Migration(Migration {
                start,
                end: copied,
                address,
                bytes,
                from: CPU,
                to: GPU0,
                cause: Cause::Fault,
            }),
            Event::Fault(Fault {
                start,
                end,
                agent: GPU0,
                address,
                count: 1,
                access_type: 0,
            }),
        ]);
    }
    let it = Machine::of(&program.0.build());
    assert_eq!(
        (
            it.name,
            [it.pcie_gbps, it.batch_us, it.block_us].map(f64::round)
        ),
        ("measured", [16.0, 30.0, 220.0])
    );
}
