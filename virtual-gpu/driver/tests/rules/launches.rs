//! Functions, kernels, variables, and what a kernel sees of its GPU.

use std::ffi::{CStr, c_void};
use std::ptr::null;

use uvmprof_virtual_abi::*;

use crate::rig::*;

#[test]
fn functions_and_kernels_are_not_interchangeable() {
    on_gpu(|_| {
        let library = library();
        let kernel = get!(|out| cuLibraryGetKernel(out, library, c"store".into()));
        let function = get!(|out| cuKernelGetFunction(out, kernel));
        let name = get!(|out| cuFuncGetName(out, function));
        // SAFETY: the name lasts as long as the library.
        let name = unsafe { CStr::from_ptr(name) };
        assert_eq!(name, c"store");
        assert_eq!(
            get!(|out| cuFuncGetModule(out, function)),
            get!(|out| cuLibraryGetModule(out, library))
        );

        let refused = Some(Error::InvalidResourceHandle);
        assert_eq!(cu!(cuFuncLoad(kernel)).err(), refused);
        assert_eq!(ask!(|out| cuFuncGetModule(out, kernel)).err(), refused);
        assert_eq!(ask!(|out| cuFuncGetName(out, kernel)).err(), refused);
        ok!(cuLibraryUnload(library));
        assert_eq!(cu!(cuFuncLoad(function)).err(), refused);
    });
}

#[test]
fn a_kernel_runs_in_its_streams_context() {
    on_gpu(|_| {
        let (memory, stream) = (device_memory(8), blocking_stream());
        let library = library();
        Gpu::start(1);
        launch(
            get!(|out| cuLibraryGetKernel(out, library, c"store".into())),
            stream,
            memory,
            6,
        )
        .unwrap();
        ok!(cuStreamSynchronize(stream));
        assert_eq!(read_device(memory), 6);
    });
}

#[test]
fn variables_start_afresh_in_each_module_but_a_librarys_managed_ones_are_shared() {
    on_gpu(|_| {
        let library = library();
        let use_variables = |gpu: Gpu| {
            let module = get!(|out| cuLibraryGetModule(out, library));
            [c"counter", c"shared_total"].map(|name| {
                gpu.launch(c"increase", Handle::NULL, variable(module, name), 1);
                read_device(variable(module, name))
            })
        };
        assert_eq!(use_variables(Gpu::start(0)), [8, 12]);
        assert_eq!(use_variables(Gpu::start(1)), [8, 13]);
        ok!(cuDevicePrimaryCtxReset(0));
        let gpu = Gpu::start(0);
        assert_eq!(use_variables(gpu), [8, 14]);
        assert_eq!(
            cu!(cuMemFree_v2(variable(gpu.module, c"counter"))),
            Err(Error::InvalidValue)
        );
        let absent = cu!(cuModuleGetGlobal_v2(
            Out::null(),
            Out::null(),
            gpu.module,
            c"absent".into()
        ));
        assert_eq!(absent, Err(Error::SymbolNotFound));
    });
}

#[test]
fn arguments_may_come_packed() {
    on_gpu(|gpu| {
        let (store, memory) = (gpu.function(c"store"), device_memory(8));
        let launch = |bytes: usize| {
            let arguments = [memory, 5];
            let extra = [
                1,
                arguments.as_ptr() as usize,
                2,
                &raw const bytes as usize,
                0,
            ]
            .map(|word| word as *const c_void);
            cu!(cuLaunchKernel(
                store,
                1,
                1,
                1,
                1,
                1,
                1,
                0,
                Handle::NULL,
                null(),
                extra.as_ptr()
            ))
        };
        assert_eq!([launch(8), launch(16)], [Err(Error::InvalidValue), Ok(())]);
        assert_eq!(read_device(memory), 5);
    });
}

#[test]
fn impossible_shapes_are_refused() {
    on_gpu(|gpu| {
        for (blocks, threads) in [(0, 1), (1, 0), (1, 1025), (1 << 31, 1)] {
            let outcome = launch_grid(
                gpu.function(c"store"),
                Handle::NULL,
                blocks,
                threads,
                [0, 0],
            );
            assert_eq!(outcome, Err(Error::InvalidValue));
        }
    });
}

#[test]
fn sm_ids_have_gaps() {
    on_gpu(|gpu| {
        let seen = Word::new();
        launch_grid(gpu.function(c"mark_sm"), Handle::NULL, 64, 1, [seen.0, 0]).unwrap();
        ok!(cuCtxSynchronize());
        assert_eq!(seen.get(), 0b1_0011_0011_0111);
    });
}

#[test]
fn clocks_disagree() {
    on_gpu(|_| {
        let time = Word::new();
        let [first, second] = [0, 1].map(|ordinal| {
            Gpu::start(ordinal).launch(c"read_clock", Handle::NULL, time.0, 0);
            ok!(cuCtxSynchronize());
            time.get()
        });
        assert!(
            second < first,
            "GPU 1's clock is behind, though it was read later"
        );
    });
}

#[test]
fn a_launch_on_several_gpus_joins_their_streams() {
    on_gpu(|first| {
        let ([ping, pong, last], first_stream) =
            ([(); 3].map(|()| Word::new()), independent_stream());
        let (second, second_stream) = (Gpu::start(1), independent_stream());
        let arguments = [[pong.0, ping.0], [last.0, pong.0]];
        let (lists, one) = (arguments.each_ref().map(pointers), Dim3([1; 3]));
        let launch = |gpu: Gpu, stream, at: usize| DeviceLaunch {
            function: gpu.function(c"relay"),
            shape: Shape {
                grid: one,
                block: one,
                dynamic_shared_bytes: 0,
            },
            stream,
            arguments: lists[at].as_ptr(),
        };
        let together = |launches: [_; 2]| {
            cu!(cuLaunchCooperativeKernelMultiDevice(
                launches.as_ptr(),
                2,
                0
            ))
        };
        assert_eq!(
            together([0, 1].map(|at| launch(first, first_stream, at))),
            Err(Error::InvalidValue)
        );
        together([
            launch(first, first_stream, 0),
            launch(second, second_stream, 1),
        ])
        .unwrap();
        ping.set(1);
        ok!(cuStreamSynchronize(first_stream));
        assert_eq!(last.get(), 3);
    });
}

#[test]
fn a_function_passed_off_as_a_kernel_stops_the_run() {
    stops(&[], "crashes NVIDIA's driver", || {
        let function = Gpu::start(0).function(c"store");
        let _ = ask!(|out| cuKernelGetFunction(out, function));
    });
}
