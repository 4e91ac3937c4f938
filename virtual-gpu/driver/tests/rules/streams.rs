//! What runs at once, and what waits.

use std::ptr::null;

use uvmprof_virtual_abi::{Error, Handle};

use crate::rig::*;

#[test]
fn streams_gpus_and_the_host_run_at_once() {
    on_gpu(|first| {
        let words = [(); 4].map(|()| Word::new());
        let last = blocking_stream();
        first.launch(c"relay", last, words[3].0, words[2].0);
        first.launch(c"relay", blocking_stream(), words[1].0, words[0].0);
        Gpu::start(1).launch(c"relay", Handle::NULL, words[2].0, words[1].0);
        assert_eq!(cu!(cuStreamQuery(last)), Err(Error::NotReady));
        words[0].set(1);
        ok!(cuStreamSynchronize(last));
        assert_eq!(words[3].get(), 4);
    });
}

#[test]
fn the_legacy_stream_orders_itself_against_blocking_streams() {
    on_gpu(|gpu| {
        let (word, blocking) = (Word::new(), blocking_stream());
        for (earlier, later) in [
            (blocking, Handle::NULL),
            (Handle::NULL, Handle::PER_THREAD_STREAM),
        ] {
            gpu.launch(c"store_late", earlier, word.0, 10);
            gpu.launch(c"increase", later, word.0, 1);
            ok!(cuCtxSynchronize());
            assert_eq!(word.get(), 11);
        }
    });
}

#[test]
fn the_legacy_stream_ignores_non_blocking_streams() {
    on_gpu(|gpu| {
        let [flag, result] = [(); 2].map(|()| Word::new());
        gpu.launch(c"relay", independent_stream(), result.0, flag.0);
        gpu.launch(c"store", Handle::NULL, flag.0, 1);
        ok!(cuCtxSynchronize());
        assert_eq!(result.get(), 2);
    });
}

#[test]
fn null_is_the_threads_own_stream_to_a_per_thread_entry_point() {
    on_gpu(|gpu| {
        let id = |stream| get!(|out| cuStreamGetId(stream, out));
        let own = get!(|out| cuStreamGetId_ptsz(Handle::NULL, out));
        assert_eq!(own, id(Handle::PER_THREAD_STREAM));
        assert_ne!(own, id(Handle::NULL));
        let elsewhere = std::thread::spawn(move || {
            ok!(cuCtxSetCurrent(gpu.context));
            id(Handle::PER_THREAD_STREAM)
        });
        assert_ne!(own, elsewhere.join().unwrap());
    });
}

#[test]
fn an_event_orders_streams_of_different_gpus() {
    on_gpu(|first| {
        let word = Word::new();
        let second = Gpu::start(1);
        let waiting = independent_stream();
        ok!(cuCtxSetCurrent(first.context));
        first.launch(c"store_late", Handle::NULL, word.0, 10);
        ok!(cuStreamWaitEvent(waiting, recorded_event(Handle::NULL), 0));
        second.launch(c"increase", waiting, word.0, 1);
        ok!(cuStreamSynchronize(waiting));
        ok!(cuCtxSynchronize());
        assert_eq!(word.get(), 11);
    });
}

#[test]
fn a_destroyed_stream_finishes_its_work() {
    on_gpu(|gpu| {
        let (word, stream) = (Word::new(), independent_stream());
        gpu.launch(c"store_late", stream, word.0, 1);
        ok!(cuStreamDestroy_v2(stream));
        ok!(cuCtxSynchronize());
        assert_eq!(word.get(), 1);
    });
}

#[test]
fn loading_and_freeing_wait_for_running_kernels() {
    on_gpu(|gpu| {
        let (word, stream) = (Word::new(), independent_stream());
        let module = get!(|out| cuModuleLoadData(out, ptx_image()));
        let library = library();
        let (memory, pinned) = (device_memory(8), get!(|out| cuMemAllocHost_v2(out, 8)));
        let calls: [&dyn Fn(); 7] = [
            &|| _ = get!(|out| cuModuleLoadData(out, ptx_image())),
            &|| _ = get!(|out| cuLibraryGetModule(out, library)),
            &|| ok!(cuFuncLoad(function(module, c"relay"))),
            &|| launch(function(module, c"store"), Handle::NULL, memory, 0).unwrap(),
            &|| ok!(cuModuleUnload(module)),
            &|| ok!(cuMemFree_v2(memory)),
            &|| ok!(cuMemFreeHost(pinned)),
        ];
        for (number, call) in (1..).zip(calls) {
            gpu.launch(c"store_late", stream, word.0, number);
            call();
            assert_eq!(word.get(), number);
        }
    });
}

#[test]
fn eager_loading_lets_a_first_launch_overlap_a_kernel() {
    passes(&[("CUDA_MODULE_LOADING", "EAGER")], || {
        let gpu = Gpu::start(0);
        let [flag, result] = [(); 2].map(|()| Word::new());
        let module = get!(|out| cuModuleLoadData(out, ptx_image()));
        gpu.launch(c"relay", independent_stream(), result.0, flag.0);
        launch(function(module, c"store"), Handle::NULL, flag.0, 1).unwrap();
        ok!(cuCtxSynchronize());
    });
}

#[test]
fn an_asynchronous_copy_takes_pageable_memory_as_it_was() {
    on_gpu(|gpu| {
        let (flag, memory, mut value) = (Word::new(), device_memory(8), 5_u64);
        let source = Word(&raw mut value as u64);
        gpu.launch(c"relay", Handle::NULL, memory, flag.0);
        ok!(cuMemcpyHtoDAsync_v2(memory, source.0, 8, Handle::NULL));
        source.set(6);
        flag.set(1);
        assert_eq!(read_device(memory), 5);
    });
}

#[test]
fn host_functions_have_signals_blocked_and_may_not_call_cuda() {
    extern "C" fn inspect(word: usize) {
        let mut blocked = std::mem::MaybeUninit::uninit();
        // SAFETY: the first call fills the set that the second reads.
        let blocks_interrupts = unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, null(), blocked.as_mut_ptr());
            libc::sigismember(blocked.as_ptr(), libc::SIGINT) == 1
        };
        let refused = cu!(cuCtxSynchronize()) == Err(Error::NotPermitted);
        Word(word as u64).set(u64::from(blocks_interrupts) + 2 * u64::from(refused));
    }
    on_gpu(|_| {
        let word = Word::new();
        ok!(cuLaunchHostFunc(
            Handle::NULL,
            Some(inspect),
            word.0 as usize
        ));
        ok!(cuCtxSynchronize());
        assert_eq!(word.get(), 3);
    });
}

#[test]
fn a_kernel_that_waits_for_its_stream_holds_up_others_on_its_connection() {
    passes(&[("CUDA_DEVICE_MAX_CONNECTIONS", "1")], || {
        let gpu = Gpu::start(0);
        let [flag, beside, behind, unused] = [(); 4].map(|()| Word::new());
        let [first, second] = [(); 2].map(|()| independent_stream());
        gpu.launch(c"relay", first, unused.0, flag.0);
        gpu.launch(c"store", second, beside.0, 1);
        ok!(cuStreamSynchronize(second));
        gpu.launch(c"store", first, unused.0, 1);
        gpu.launch(c"store", second, behind.0, 1);
        std::thread::sleep(std::time::Duration::from_millis(100));
        assert_eq!((beside.get(), behind.get()), (1, 0));
        flag.set(1);
        ok!(cuCtxSynchronize());
        assert_eq!(behind.get(), 1);
    });
}
