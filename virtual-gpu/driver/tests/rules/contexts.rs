//! Handles, contexts and faults.

use uvmprof_virtual_abi::{Error, Handle, Out};

use crate::rig::*;

#[test]
fn calls_need_initialisation_and_then_a_context() {
    passes(&[], || {
        assert_eq!(
            ask!(|out| cuDeviceGetCount(out)),
            Err(Error::InitializationError)
        );
        ok!(cuInit(0));
        assert_eq!(
            ask!(|out| cuMemAlloc_v2(out, 8)),
            Err(Error::DeviceUninitialized)
        );
        assert_eq!(
            cu!(cuStreamSynchronize(Handle::NULL)),
            Err(Error::DeviceUninitialized)
        );
    });
}

#[test]
fn contexts_stack_per_thread() {
    on_gpu(|gpu| {
        let created = get!(|out| cuCtxCreate_v4(out, None, 0, 1));
        assert_eq!(get!(|out| cuCtxGetDevice(out)), 1);
        let elsewhere = std::thread::spawn(|| get!(|out| cuCtxGetCurrent(out)));
        assert_eq!(elsewhere.join().unwrap(), Handle::NULL);
        ok!(cuCtxDestroy_v2(created));
        assert_eq!(
            cu!(cuCtxPushCurrent_v2(created)),
            Err(Error::DeviceUninitialized)
        );
        assert_eq!(
            cu!(cuCtxDestroy_v2(gpu.context)),
            Err(Error::DeviceUninitialized)
        );
        assert_eq!(get!(|out| cuCtxPopCurrent_v2(out)), gpu.context);
    });
}

#[test]
fn a_reset_keeps_the_handle_and_frees_everything_else() {
    on_gpu(|gpu| {
        let id = get!(|out| cuCtxGetId(gpu.context, out));
        let (memory, stream, store) = (device_memory(8), blocking_stream(), gpu.function(c"store"));
        let mut own = 0_u64;
        let own_address = &raw mut own as u64;
        ok!(cuMemHostRegister_v2(own_address, 8, 0));
        gpu.launch(c"store_late", stream, own_address, 3);

        ok!(cuDevicePrimaryCtxReset(0));
        assert_eq!(Word(own_address).get(), 3);
        assert_eq!(
            get!(|out| cuDevicePrimaryCtxGetState(0, Out::new(&mut 0), out)),
            0
        );
        assert_eq!(cu!(cuCtxSynchronize()), Err(Error::ContextIsDestroyed));
        assert_eq!(get!(|out| cuDevicePrimaryCtxRetain(out, 0)), gpu.context);
        assert_ne!(get!(|out| cuCtxGetId(gpu.context, out)), id);
        assert_eq!(cu!(cuMemFree_v2(memory)), Err(Error::InvalidValue));
        assert_eq!(
            cu!(cuMemHostUnregister(own_address)),
            Err(Error::HostMemoryNotRegistered)
        );
        assert_eq!(
            cu!(cuStreamQuery(stream)),
            Err(Error::InvalidResourceHandle)
        );
        assert_eq!(cu!(cuFuncLoad(store)), Err(Error::InvalidResourceHandle));
    });
}

#[test]
fn the_last_release_destroys_the_primary_context() {
    on_gpu(|_| {
        get!(|out| cuDevicePrimaryCtxRetain(out, 0));
        ok!(cuDevicePrimaryCtxRelease_v2(0));
        ok!(cuCtxSynchronize());
        ok!(cuDevicePrimaryCtxRelease_v2(0));
        assert_eq!(cu!(cuCtxSynchronize()), Err(Error::ContextIsDestroyed));
        assert_eq!(
            cu!(cuDevicePrimaryCtxRelease_v2(0)),
            Err(Error::DeviceUninitialized)
        );
    });
}

#[test]
fn handles_of_another_context_or_a_destroyed_stream_are_refused() {
    on_gpu(|first| {
        let (stream, word) = (blocking_stream(), Word::new());
        let event = recorded_event(stream);
        let store = Gpu::start(1).function(c"store");
        let refused = Err(Error::InvalidResourceHandle);
        assert_eq!(
            launch(first.function(c"store"), Handle::NULL, word.0, 1),
            refused
        );
        assert_eq!(launch(store, stream, word.0, 1), refused);
        assert_eq!(cu!(cuEventRecord(event, Handle::NULL)), refused);
        ok!(cuStreamDestroy_v2(stream));
        assert_eq!(launch(first.function(c"store"), stream, word.0, 1), refused);
    });
}

#[test]
fn a_fault_is_sticky_and_later_work_never_runs() {
    on_gpu(|gpu| {
        let [flag, later] = [(); 2].map(|()| Word::new());
        gpu.launch(c"relay", Handle::NULL, 8, flag.0);
        gpu.launch(c"store", Handle::NULL, later.0, 1);
        ok!(cuMemsetD8Async(later.0, 1, 8, Handle::NULL));
        // The fault also ends this kernel, which would never finish.
        gpu.launch(c"relay", independent_stream(), flag.0, later.0);
        flag.set(1);
        assert_eq!(cu!(cuCtxSynchronize()), Err(Error::IllegalAddress));
        assert_eq!(
            ask!(|out| cuMemAlloc_v2(out, 8)),
            Err(Error::IllegalAddress)
        );
        assert_eq!(later.get(), 0);

        Gpu::start(1).launch(c"store", Handle::NULL, later.0, 2);
        ok!(cuCtxSynchronize());
        assert_eq!(later.get(), 2);
        ok!(cuDevicePrimaryCtxReset_v2(0));
        Gpu::start(0);
    });
}
