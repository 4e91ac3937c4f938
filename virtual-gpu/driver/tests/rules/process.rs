//! The environment, the access log, and the ways in which a run ends.

use serde_json::{Value, json};
use uvmprof_virtual_abi::{Error, Handle, Out};

use crate::rig::*;

#[test]
fn visible_devices_renumber_gpus_but_keep_their_uuids() {
    passes(
        &[
            ("UVMPROF_VIRTUAL_GPUS", "16"),
            ("CUDA_VISIBLE_DEVICES", "15,GPU-02"),
        ],
        || {
            ok!(cuInit(0));
            assert_eq!(get!(|out| cuDeviceGetCount(out)), 2);
            assert_eq!(
                [0, 1].map(|gpu| get!(|out| cuDeviceGetUuid_v2(out, gpu))[0]),
                [15, 2]
            );
            assert_eq!(ask!(|out| cuDeviceGet(out, 2)), Err(Error::InvalidDevice));
        },
    );
}

#[test]
fn a_blocking_launch_returns_its_kernels_fault() {
    passes(&[("CUDA_LAUNCH_BLOCKING", "1")], || {
        let store = Gpu::start(0).function(c"store_late");
        assert_eq!(
            launch(store, Handle::NULL, 0, 0),
            Err(Error::IllegalAddress)
        );
    });
}

#[test]
fn hiding_every_gpu_is_no_device() {
    passes(&[("CUDA_VISIBLE_DEVICES", "")], || {
        assert_eq!(cu!(cuInit(0)), Err(Error::NoDevice))
    });
}

#[test]
fn a_bad_count_stops_the_run() {
    stops(&[("UVMPROF_VIRTUAL_GPUS", "17")], "from 1 to 16", || {
        ok!(cuInit(0))
    });
}

#[test]
fn the_static_runtime_stops_the_run() {
    stops(&[], "`-cudart shared`", || {
        ok!(cuGetExportTable(Out::null(), None))
    });
}

#[test]
fn an_unsupported_function_stops_the_run() {
    stops(&[], "cuLaunchGrid", || {
        ok!(cuLaunchGrid(Handle::NULL, 1, 1))
    });
}

#[test]
fn exit_does_not_wait_for_a_kernel() {
    on_gpu(|_| {
        let library = library();
        let (relay, never) = (
            get!(|out| cuLibraryGetKernel(out, library, c"relay".into())),
            Word::new(),
        );
        launch(relay, Handle::NULL, never.0, never.0).unwrap();
        ok!(cuLibraryUnload(library));
    });
}

#[test]
fn a_forked_child_gets_errors_instead_of_hanging() {
    on_gpu(|_| {
        let mut status = -1;
        // SAFETY: the child makes one call, which takes no lock, and then exits.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(uvmprof_virtual_driver::api::cuCtxSynchronize().0),
                child => libc::waitpid(child, &mut status, 0),
            };
        }
        assert_eq!(libc::WEXITSTATUS(status), Error::InitializationError as i32);
    });
}

#[test]
fn the_log_has_each_allocation_kernel_and_copy_when_it_happens() {
    const VARIABLE: &str = "UVMPROF_VIRTUAL_LOG";
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap().to_owned();
    passes(&[(VARIABLE, &path)], || {
        // The child made a file of its own on the way here, and exits without dropping it.
        std::fs::remove_file(&path).unwrap();
        let gpu = Gpu::start(1);
        let (managed, stream) = (managed_memory(12288), blocking_stream());
        gpu.launch(c"store", stream, managed, 1);
        ok!(cuStreamBeginCapture_v2(stream, 0));
        gpu.launch(c"relay", stream, managed + 4096, managed);
        gpu.launch(c"increase", stream, managed, 1);
        let graph = get!(|out| cuStreamEndCapture(stream, out));
        ok!(cuGraphLaunch(
            get!(|out| cuGraphInstantiateWithFlags(out, graph, 0)),
            stream
        ));
        ok!(cuMemsetD2D8Async(managed, 8192, 0, 1, 2, stream));
        read_device(managed + 4092);
        ok!(cuMemFree_v2(managed));
        let variables = [c"counter", c"shared_total"].map(|name| variable(gpu.module, name));
        let pinned = get!(|out| cuMemAllocHost_v2(out, 3));
        gpu.launch(c"store", stream, 0, 0);
        ok!(cuDevicePrimaryCtxReset(1));

        let text = std::fs::read_to_string(std::env::var(VARIABLE).unwrap()).unwrap();
        let lines: Vec<Value> = text
            .lines()
            .map(|line| {
                let mut entry = serde_json::from_str::<Value>(line).unwrap();
                let pid = entry.as_object_mut().unwrap().remove("pid");
                assert_eq!(pid, Some(std::process::id().into()));
                entry
            })
            .collect();
        let page = managed / 4096;
        let kernel =
            |launch, name, reads: &[u64], writes: &[u64], counts: &[[u64; 4]], instructions| {
                json!({"event": "kernel", "gpu": 1, "launch": launch, "name": name,
                   "reads": reads, "writes": writes, "counts": counts,
                   "bytes_written": [[writes[0], 8]], "instructions": instructions, "warps": 1})
            };
        let uuids = ["00", "01"].map(|slot| format!("{slot}7669727475616c2d75766d70726f66"));
        let expected = [
            json!({"event": "process", "uuids": uuids}),
            json!({"event": "variable", "name": "counter", "gpu": 1, "address": variables[0], "bytes": 8}),
            json!({"event": "variable", "name": "shared_total", "gpu": null, "address": variables[1], "bytes": 8}),
            json!({"event": "allocate", "address": managed, "bytes": 12288, "memory": "managed", "gpu": 1}),
            kernel(0, "store", &[], &[page], &[[page, 0, 1, 0]], 4),
            kernel(
                1,
                "relay",
                &[page],
                &[page + 1],
                &[[page, 1, 0, 0], [page + 1, 0, 1, 0]],
                8,
            ),
            kernel(1, "increase", &[page], &[page], &[[page, 0, 0, 1]], 4),
            json!({"event": "copy", "gpu": 1, "reads": [], "writes": [page, page + 2]}),
            json!({"event": "copy", "gpu": 1, "reads": [page, page + 1], "writes": []}),
            json!({"event": "free", "address": managed}),
            json!({"event": "allocate", "address": pinned, "bytes": 3, "memory": "pinned", "gpu": 1}),
            json!({"event": "fault", "gpu": 1, "launch": 2, "name": "store"}),
            json!({"event": "free", "address": pinned}),
        ];
        assert_eq!(lines, expected);
    });
}

#[test]
fn a_fork_can_take_registered_memory_away_unless_it_is_not_to_be_copied() {
    let properties = ("UVMPROF_VIRTUAL_PROPERTIES", "forkMovesPinnedPages=1");
    passes(&[properties], || {
        let gpu = Gpu::start(0);
        // SAFETY: the pages are fresh, and the child ends at once.
        let [kept, lost] = unsafe {
            let pages = [libc::MADV_DONTFORK, libc::MADV_NORMAL].map(|advice| {
                let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
                let page = libc::mmap(std::ptr::null_mut(), 4096, 3, flags, -1, 0);
                libc::madvise(page, 4096, advice);
                ok!(cuMemHostRegister_v2(page as u64, 4096, 0));
                page as u64
            });
            if libc::fork() == 0 {
                libc::_exit(0);
            }
            pages
        };
        gpu.launch(c"store", independent_stream(), kept, 1);
        ok!(cuCtxSynchronize());
        gpu.launch(c"store", independent_stream(), lost, 1);
        assert!(cu!(cuCtxSynchronize()).is_err());
    });
}
