//! Stream-ordered pools and virtual memory management.

use uvmprof_virtual_abi::*;

use crate::rig::*;

const GRANULE: u64 = 2 << 20;

fn rule(gpu: i32, access: u32) -> AccessRule {
    AccessRule {
        location: Location::of(gpu),
        access,
    }
}

fn physical(gpu: i32) -> Handle {
    let wanted = PhysicalProperties {
        allocation_type: allocation_type::PINNED,
        location: Location::of(gpu),
        ..Default::default()
    };
    get!(|out| cuMemCreate(out, GRANULE, Some(&wanted), 0))
}

#[test]
fn only_the_stream_that_freed_memory_gets_it_back_before_the_free_has_run() {
    on_gpu(|gpu| {
        let (flag, stream, other) = (Word::new(), independent_stream(), independent_stream());
        let allocate = |stream| get!(|out| cuMemAllocAsync(out, 4096, stream));
        let (first, pool) = (
            allocate(stream),
            get!(|out| cuDeviceGetDefaultMemPool(out, 0)),
        );
        gpu.launch(c"relay", stream, first, flag.0);
        ok!(cuMemFreeAsync(first, stream));
        assert_ne!(allocate(other), first);
        assert_eq!(allocate(stream), first);
        ok!(cuMemFreeAsync(first, stream));

        let reserved = || {
            let mut bytes = 0_u64;
            ok!(cuMemPoolGetAttribute(pool, 5, (&raw mut bytes).cast()));
            bytes
        };
        ok!(cuMemPoolSetAttribute(
            pool,
            4,
            std::ptr::from_ref(&u64::MAX).cast()
        ));
        flag.set(1);
        ok!(cuCtxSynchronize());
        assert_eq!(reserved(), 8192);
        ok!(cuMemPoolTrimTo(pool, 0));
        assert_eq!(reserved(), 4096);
    });
}

#[test]
fn a_pool_is_opened_by_its_own_rights_and_outlives_a_reset() {
    on_gpu(|owner| {
        let limited = PoolProperties {
            max_bytes: GRANULE,
            ..pool_on(0)
        };
        let pool = get!(|out| cuMemPoolCreate(out, Some(&limited)));
        assert_eq!(cu!(cuDeviceSetMemPool(1, pool)), Err(Error::InvalidValue));
        ok!(cuDeviceSetMemPool(0, pool));
        let memory = get!(|out| cuMemAllocAsync(out, 8, Handle::NULL));
        assert_eq!(
            ask!(|out| cuMemAllocAsync(out, GRANULE, Handle::NULL)),
            Err(Error::MemoryAllocation)
        );
        assert_eq!(
            cu!(cuMemPoolSetAccess(pool, &rule(0, access::READ), 1)),
            Err(Error::InvalidValue)
        );
        owner.launch(c"store", Handle::NULL, memory, 4);

        let (peer, word) = (Gpu::start(1), Word::new());
        ok!(cuCtxEnablePeerAccess(owner.context, 0));
        assert_eq!(access_to(memory), access::NONE);
        ok!(cuMemPoolSetAccess(pool, &rule(1, access::READ), 1));
        ok!(cuMemPoolDestroy(pool));
        assert_eq!(
            cu!(cuMemPoolDestroy(get!(|out| cuDeviceGetMemPool(out, 0)))),
            Err(Error::InvalidValue)
        );
        ok!(cuDevicePrimaryCtxReset(0));
        peer.launch(c"relay", Handle::NULL, word.0, memory);
        ok!(cuCtxSynchronize());
        assert_eq!(word.get(), 5);
        peer.launch(c"store", Handle::NULL, memory, 0);
        assert_eq!(cu!(cuCtxSynchronize()), Err(Error::IllegalAddress));
    });
}

#[test]
fn mapped_memory_needs_rights_and_may_be_aliased_striped_and_extended() {
    on_gpu(|gpu| {
        let start = get!(|out| cuMemAddressReserve(out, 2 * GRANULE, 0, 0, 0));
        let reserve_at = |hint| get!(|out| cuMemAddressReserve(out, GRANULE, 0, hint, 0));
        assert_eq!(reserve_at(start + 5 * GRANULE), start + 5 * GRANULE);
        let alias = reserve_at(start);
        assert_eq!(alias, start + 2 * GRANULE);
        let (near, far, seam) = (physical(0), physical(1), start + GRANULE);
        for (address, memory) in [(start, near), (seam, far), (alias, far)] {
            ok!(cuMemMap(address, GRANULE, 0, memory, 0));
        }
        assert_eq!(
            cu!(cuMemMap(seam, GRANULE, 0, near, 0)),
            Err(Error::InvalidValue)
        );
        ok!(cuMemRelease(far));
        assert_eq!(access_to(start), access::NONE);
        ok!(cuMemSetAccess(
            start,
            3 * GRANULE,
            &rule(0, access::READ_WRITE),
            1
        ));

        let words = [1_u64, 2];
        ok!(cuMemcpyHtoD_v2(seam - 8, words.as_ptr() as Address, 16));
        gpu.launch(c"increase", Handle::NULL, alias, 10);
        assert_eq!([seam - 8, seam].map(read_device), [1, 12]);
        assert_eq!(
            get!(|out| cuMemRetainAllocationHandle(out, start + 8)),
            near
        );

        for refused in [
            cu!(cuMemUnmap(start, 4096)),
            cu!(cuMemAddressFree(start, 2 * GRANULE)),
            cu!(cuMemFree_v2(start)),
        ] {
            assert_eq!(refused, Err(Error::InvalidValue));
        }
        ok!(cuMemUnmap(start, 2 * GRANULE));
        ok!(cuMemAddressFree(start, 2 * GRANULE));
        assert_eq!(read_device(alias), 12);
        gpu.launch(c"store", Handle::NULL, start, 0);
        assert_eq!(cu!(cuCtxSynchronize()), Err(Error::IllegalAddress));
    });
}
