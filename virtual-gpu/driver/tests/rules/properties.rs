//! Properties that the user sets, and the behaviour that follows them.

use std::mem::MaybeUninit;
use std::ptr::null;

use uvmprof_virtual_abi::*;

use crate::rig::*;

const VARIABLE: &str = "UVMPROF_VIRTUAL_PROPERTIES";

fn with(properties: &str, body: impl FnOnce(Gpu)) {
    passes(&[(VARIABLE, properties)], || body(Gpu::start(0)));
}

fn launch_in_clusters(function: Handle, blocks: u32, cluster: u32, arguments: [u64; 2]) -> Result {
    let mut attribute = LaunchAttribute {
        id: 4,
        padding: MaybeUninit::uninit(),
        value: [MaybeUninit::new(1); 16],
    };
    attribute.value[0].write(cluster);
    let shape = Shape {
        grid: Dim3([blocks, 1, 1]),
        block: Dim3([1; 3]),
        dynamic_shared_bytes: 0,
    };
    let config = LaunchConfig {
        shape,
        stream: Handle::NULL,
        attributes: &attribute,
        attribute_count: 1,
    };
    cu!(cuLaunchKernelEx(
        Some(&config),
        function,
        pointers(&arguments).as_ptr(),
        null()
    ))
}

#[test]
fn a_bad_property_stops_the_run() {
    stops(&[(VARIABLE, "major=9,cores=3")], "`cores` is not", || {
        ok!(cuInit(0))
    });
}

#[test]
fn sizes_bound_what_fits() {
    with(
        "multiProcessorCount=3,totalGlobalMem=64MiB,maxBlocksPerMultiProcessor=2",
        |gpu| {
            let word = Word::new();
            launch_grid(gpu.function(c"mark_sm"), Handle::NULL, 64, 1, [word.0, 0]).unwrap();
            ok!(cuCtxSynchronize());
            assert_eq!(word.get().count_ones(), 3);
            let (mut blocks, function) = (0, gpu.function(c"store"));
            ok!(cuOccupancyMaxPotentialBlockSize(
                Out::new(&mut blocks),
                Out::null(),
                function,
                None,
                0,
                32
            ));
            assert_eq!(blocks, 6);
            device_memory(32 << 20);
            assert_eq!(
                ask!(|out| cuMemAlloc_v2(out, 32 << 20)),
                Err(Error::MemoryAllocation)
            );
        },
    );
}

#[test]
fn kernels_reach_pageable_memory_if_told_to() {
    static READ_ONLY: u64 = 7;
    with("pageableMemoryAccess=1", |gpu| {
        let (word, constant) = (
            Box::into_raw(Box::new(0_u64)) as Address,
            &raw const READ_ONLY as Address,
        );
        ok!(cuMemPrefetchAsync(word, 8, 0, Handle::NULL));
        gpu.launch(c"relay", Handle::NULL, word, constant);
        ok!(cuCtxSynchronize());
        assert_eq!(Word(word).get(), 8);
        gpu.launch(c"store", Handle::NULL, constant, 0);
        assert_eq!(cu!(cuCtxSynchronize()), Err(Error::IllegalAddress));
    });
}

#[test]
fn a_feature_that_is_turned_off_is_refused() {
    with(
        "concurrentManagedAccess=0,memoryPoolsSupported=0,cooperativeLaunch=0",
        |gpu| {
            let word = Word::new();
            assert_eq!(
                cu!(cuMemPrefetchAsync(word.0, 8, 0, Handle::NULL)),
                Err(Error::InvalidDevice)
            );
            assert_eq!(
                ask!(|out| cuMemAllocAsync(out, 8, Handle::NULL)),
                Err(Error::NotSupported)
            );
            let (function, arguments) = (gpu.function(c"store"), [word.0, 0]);
            let launched = cu!(cuLaunchCooperativeKernel(
                function,
                1,
                1,
                1,
                1,
                1,
                1,
                0,
                Handle::NULL,
                pointers(&arguments).as_ptr()
            ));
            assert_eq!(launched, Err(Error::NotSupported));
            assert_eq!(
                launch_in_clusters(function, 2, 2, arguments),
                Err(Error::InvalidClusterSize)
            );
        },
    );
}

#[test]
fn compute_capability_9_has_clusters_and_tensor_maps() {
    with("major=9", |gpu| {
        let (word, increase) = (Word::new(), gpu.function(c"increase"));
        for (blocks, cluster) in [(3, 2), (16, 16)] {
            assert_eq!(
                launch_in_clusters(increase, blocks, cluster, [word.0, 1]),
                Err(Error::InvalidClusterSize)
            );
        }
        launch_in_clusters(increase, 4, 2, [word.0, 1]).unwrap();
        ok!(cuCtxSynchronize());
        assert_eq!(word.get(), 4);

        let encode = |box_size| {
            let map = &mut [0; 128];
            cu!(cuTensorMapEncodeTiled(
                Out::new(map),
                7,
                1,
                word.0,
                &64,
                null(),
                &box_size,
                &1,
                0,
                0,
                0,
                0
            ))
        };
        assert_eq!((encode(16), encode(3)), (Ok(()), Err(Error::InvalidValue)));
    });
}
