//! Where memory is, what it holds, and who can reach it.

use std::os::unix::process::ExitStatusExt;

use proptest::collection::vec;
use proptest::prelude::*;
use uvmprof_virtual_abi::{Error, Handle, Memcpy2D, Memcpy2DSide, Out, memory_type};

use crate::rig::*;

const MIB: u64 = 1 << 20;

#[test]
fn the_host_cannot_read_device_memory() {
    let output = in_child(&[], || {
        Gpu::start(0);
        let no_core = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: the limit is a valid structure.
        unsafe { libc::setrlimit(libc::RLIMIT_CORE, &no_core) };
        println!("{}", Word(device_memory(8)).get());
    });
    assert_eq!(output.status.signal(), Some(libc::SIGSEGV));
}

#[test]
fn device_memory_does_not_start_as_zero() {
    on_gpu(|_| {
        for bytes in [8, 3 * MIB, 3000 * MIB] {
            assert_eq!(
                read_device(device_memory(bytes) + bytes - 8),
                0xa5a5_a5a5_a5a5_a5a5
            );
        }
    });
}

#[test]
fn device_memory_runs_out() {
    on_gpu(|_| {
        let free = || get!(|out| cuMemGetInfo_v2(out, Out::null()));
        let (before, memory) = (free(), device_memory(3 * MIB));
        assert_eq!(free(), before - 4 * MIB);
        for too_much in [before, u64::MAX] {
            assert_eq!(
                ask!(|out| cuMemAlloc_v2(out, too_much)),
                Err(Error::MemoryAllocation)
            );
        }
        ok!(cuMemFree_v2(memory));
        assert_eq!(free(), before);
    });
}

#[test]
fn another_gpus_memory_needs_peer_access_in_that_direction() {
    on_gpu(|first| {
        let of_first = device_memory(8);
        let second = Gpu::start(1);
        let of_second = device_memory(8);
        ok!(cuCtxEnablePeerAccess(first.context, 0));
        second.launch(c"store", Handle::NULL, of_first, 4);
        assert_eq!(read_device(of_first), 4);
        ok!(cuCtxSetCurrent(first.context));
        first.launch(c"store", Handle::NULL, of_second, 4);
        assert_eq!(cu!(cuCtxSynchronize()), Err(Error::IllegalAddress));
    });
}

#[test]
fn registered_memory_takes_stores_but_not_atomics() {
    on_gpu(|gpu| {
        let mut own = 0_u64;
        let word = Word(&raw mut own as u64);
        ok!(cuMemHostRegister_v2(word.0, 8, 0));
        assert_eq!(
            cu!(cuMemHostRegister_v2(word.0 + 4, 4, 0)),
            Err(Error::HostMemoryAlreadyRegistered)
        );
        gpu.launch(c"store", Handle::NULL, word.0, 1);
        gpu.launch(c"increase", Handle::NULL, word.0, 1);
        assert_eq!(cu!(cuCtxSynchronize()), Err(Error::InvalidAddressSpace));
        assert_eq!(word.get(), 1);
    });
}

#[test]
fn kernels_cannot_reach_pageable_or_freed_memory() {
    on_gpu(|gpu| {
        let (mut own, freed) = (0_u64, managed_memory(4 * MIB));
        gpu.launch(c"store", Handle::NULL, &raw mut own as u64, 1);
        assert_eq!(cu!(cuCtxSynchronize()), Err(Error::IllegalAddress));
        let second = Gpu::start(1);
        ok!(cuMemFree_v2(freed));
        second.launch(c"store", Handle::NULL, freed, 1);
        assert_eq!(cu!(cuCtxSynchronize()), Err(Error::IllegalAddress));
    });
}

#[test]
fn small_allocations_are_packed_and_freed_addresses_return() {
    on_gpu(|_| {
        for allocate in [device_memory as fn(u64) -> u64, managed_memory] {
            let [first, second, large] = [1, 1, 3 * MIB].map(allocate);
            assert_eq!((second - first, large % (2 * MIB)), (512, 0));
            ok!(cuMemFree_v2(first));
            ok!(cuMemFree_v2(large));
            assert_eq!([1, 3 * MIB].map(allocate), [first, large]);
        }
    });
}

#[test]
fn a_huge_managed_allocation_costs_only_what_is_touched() {
    on_gpu(|gpu| {
        let last = managed_memory(1 << 40) + (1 << 40) - 8;
        gpu.launch(c"store", Handle::NULL, last, 9);
        ok!(cuCtxSynchronize());
        assert_eq!((Word(last).get(), last >> 47), (9, 0));
    });
}

#[test]
fn live_allocations_never_overlap() {
    on_gpu(|_| {
        let step = (
            any::<bool>(),
            prop_oneof![1..2000_u64, 1..5 * MIB],
            any::<Option<prop::sample::Index>>(),
        );
        let check = |steps: Vec<(bool, u64, Option<prop::sample::Index>)>| {
            let mut live = Vec::<(u64, u64)>::new();
            for (managed, bytes, freed) in steps {
                let start = if managed {
                    managed_memory(bytes)
                } else {
                    device_memory(bytes)
                };
                prop_assert!(start % 256 == 0 && start + bytes < 1 << 47);
                prop_assert!(
                    live.iter()
                        .all(|&(from, to)| to <= start || start + bytes <= from)
                );
                let found =
                    get!(|out| cuMemGetAddressRange_v2(out, Out::null(), start + bytes - 1));
                prop_assert_eq!(found, start);
                live.push((start, start + bytes));
                if let Some(freed) = freed {
                    ok!(cuMemFree_v2(live.swap_remove(freed.index(live.len())).0));
                }
            }
            live.into_iter()
                .for_each(|(start, _)| ok!(cuMemFree_v2(start)));
            Ok(())
        };
        seeded(16).run(&vec(step, 1..24), check).unwrap();
    });
}

#[test]
fn pitched_memsets_and_copies_touch_exactly_their_rows() {
    on_gpu(|_| {
        let device = device_memory(512);
        let check = |(width, gap, height, value): (usize, usize, usize, u16)| {
            let pitch = 2 * (width + gap);
            ok!(cuMemsetD8_v2(device, 0, 512));
            ok!(cuMemsetD2D16_v2(
                device,
                pitch as u64,
                value,
                width as u64,
                height as u64
            ));
            let mut found = vec![0xffff_u16; 32 * (height + 1)];
            let host = found.as_mut_ptr() as u64;
            ok!(cuMemcpy2D_v2(Some(&Memcpy2D {
                source: Memcpy2DSide {
                    memory_type: memory_type::DEVICE,
                    device,
                    pitch: pitch as u64,
                    ..Default::default()
                },
                destination: Memcpy2DSide {
                    memory_type: memory_type::HOST,
                    host,
                    pitch: 64,
                    y: 1,
                    ..Default::default()
                },
                width: pitch as u64,
                height: height as u64,
            })));
            let row = [
                vec![value; width],
                vec![0; gap],
                vec![0xffff; 32 - width - gap],
            ]
            .concat();
            prop_assert_eq!(found, [vec![0xffff; 32], row.repeat(height)].concat());
            Ok(())
        };
        seeded(64)
            .run(&(1..20_usize, 0..8_usize, 1..8_usize, any::<u16>()), check)
            .unwrap();
        assert_eq!(
            cu!(cuMemsetD8_v2(device + 1, 0, 512)),
            Err(Error::InvalidValue)
        );
        assert_eq!(
            cu!(cuMemsetD32_v2(device + 2, 0, 1)),
            Err(Error::InvalidValue)
        );
    });
}
