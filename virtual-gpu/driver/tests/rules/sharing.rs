//! Memory and events that processes share.

use std::io::{Read, Write};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};

use uvmprof_virtual_abi::*;

use crate::rig::*;

const GRANULE: u64 = 2 << 20;
const LAZY_PEER_ACCESS: u32 = 1;
const SHAREABLE_EVENT: u32 = 6;

/// One end of the connection between two processes.
struct Peer(UnixStream);

impl Peer {
    fn send(&self, handle: IpcHandle) {
        (&self.0).write_all(&handle.0).unwrap();
    }

    fn receive(&self) -> IpcHandle {
        let mut handle = IpcHandle::default();
        (&self.0).read_exact(&mut handle.0).unwrap();
        handle
    }

    /// Returns once the other process has come as far.
    fn meet(&self) {
        self.send(IpcHandle::default());
        self.receive();
    }
}

/// Runs two processes, each of which sees one of two GPUs as its GPU 0.
fn in_two(properties: &str, exporter: impl FnOnce(Gpu, Peer), importer: impl FnOnce(Gpu, Peer)) {
    let start = |visible| {
        // SAFETY: no other thread reads the environment.
        unsafe { std::env::set_var("CUDA_VISIBLE_DEVICES", visible) };
        Gpu::start(0)
    };
    passes(&[("UVMPROF_VIRTUAL_PROPERTIES", properties)], || {
        let ((ours, theirs), mut status) = (UnixStream::pair().unwrap(), -1);
        // SAFETY: the driver has not started, and the only other thread waits for this one.
        let child = unsafe { libc::fork() };
        if child == 0 {
            drop(ours);
            let outcome = catch_unwind(AssertUnwindSafe(|| importer(start("1"), Peer(theirs))));
            std::process::exit(outcome.is_err().into());
        }
        drop(theirs);
        exporter(start("0"), Peer(ours));
        // SAFETY: `status` is a place for the result.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0);
    });
}

fn export(address: Address) -> Result<IpcHandle> {
    ask!(|out| cuIpcGetMemHandle(out, address))
}

fn open(handle: IpcHandle) -> Result<Address> {
    ask!(|out| cuIpcOpenMemHandle_v2(out, handle, LAZY_PEER_ACCESS))
}

fn store(gpu: Gpu, address: Address, value: u64) {
    gpu.launch(c"store", Handle::NULL, address, value);
    ok!(cuCtxSynchronize());
}

fn physical(handle_types: u32) -> Handle {
    let properties = PhysicalProperties {
        allocation_type: allocation_type::PINNED,
        handle_types,
        location: Location::of(0),
        ..Default::default()
    };
    get!(|out| cuMemCreate(out, GRANULE, Some(&properties), 0))
}

fn descriptor_of(memory: Handle) -> Result<i32> {
    let mut descriptor = -1;
    let place = (&raw mut descriptor).cast();
    cu!(cuMemExportToShareableHandle(
        place,
        memory,
        FILE_DESCRIPTOR_HANDLE,
        0
    ))
    .map(|()| descriptor)
}

fn import(descriptor: i32) -> Result<Handle> {
    ask!(|out| cuMemImportFromShareableHandle(out, descriptor as usize, FILE_DESCRIPTOR_HANDLE))
}

fn allow(address: Address, gpu: i32) -> Result {
    let rule = AccessRule {
        location: Location::of(gpu),
        access: access::READ_WRITE,
    };
    cu!(cuMemSetAccess(address, GRANULE, &rule, 1))
}

fn mapped(memory: Handle) -> Address {
    let address = get!(|out| cuMemAddressReserve(out, GRANULE, 0, 0, 0));
    ok!(cuMemMap(address, GRANULE, 0, memory, 0));
    allow(address, 0).unwrap();
    address
}

#[test]
fn opened_memory_is_the_exporters_even_if_its_gpu_is_hidden() {
    in_two(
        "",
        |gpu, peer| {
            let (small, next, large) = (
                device_memory(8),
                device_memory(8),
                device_memory(3 * GRANULE),
            );
            store(gpu, large + GRANULE, 7);
            for address in [small, next, large + 100] {
                peer.send(export(address).unwrap());
            }
            peer.meet();
            assert_eq!([small, next].map(read_device), [0xa5a5_a5a5_a5a5_a5a5, 9]);
        },
        |gpu, peer| {
            let handles = [(); 3].map(|()| peer.receive());
            let [small, next, large] = handles.map(|handle| open(handle).unwrap());
            assert_eq!((next - small, read_device(large + GRANULE)), (512, 7));
            store(gpu, next, 9);
            assert_eq!(export(large), Err(Error::InvalidValue));
            assert_eq!(cu!(cuMemFree_v2(large)), Err(Error::InvalidValue));

            assert_eq!(open(handles[2]), Ok(large));
            ok!(cuIpcCloseMemHandle(large));
            store(gpu, large, 1);
            ok!(cuIpcCloseMemHandle(large));
            assert_eq!(cu!(cuIpcCloseMemHandle(large)), Err(Error::InvalidValue));
            gpu.launch(c"store", Handle::NULL, large, 1);
            assert_eq!(cu!(cuCtxSynchronize()), Err(Error::IllegalAddress));
            peer.meet();
        },
    );
}

#[test]
fn only_plain_device_memory_is_exported_and_only_to_other_processes() {
    on_gpu(|gpu| {
        let others = [
            managed_memory(8),
            get!(|out| cuMemAllocHost_v2(out, 8)),
            get!(|out| cuMemAllocAsync(out, 8, Handle::NULL)),
            mapped(physical(FILE_DESCRIPTOR_HANDLE)),
            variable(gpu.module, c"counter"),
        ];
        assert_eq!(others.map(export), [Err(Error::InvalidValue); 5]);
        let (_neighbour, address) = (device_memory(8), device_memory(8));
        let handle = export(address).unwrap();
        assert_eq!(export(address), Ok(handle));
        assert_eq!(open(handle), Err(Error::DeviceUninitialized));
        assert_eq!(open(IpcHandle::default()), Err(Error::InvalidValue));
        ok!(cuMemFree_v2(address));
        assert_eq!(device_memory(8), address);
        assert_ne!(export(address), Ok(handle));
    });
}

#[test]
fn exporting_loses_no_write_of_work_under_way() {
    on_gpu(|gpu| {
        let counter = device_memory(16 * GRANULE);
        store(gpu, counter, 0);
        let increase = gpu.function(c"increase");
        for _ in 0..200 {
            launch_grid(increase, Handle::NULL, 8, 128, [counter, 1]).unwrap();
        }
        export(counter).unwrap();
        assert_eq!(read_device(counter), 200 * 8 * 128);
    });
}

#[test]
fn a_second_context_of_one_gpu_and_a_freed_allocation_cannot_be_opened() {
    in_two(
        "",
        |_, peer| {
            let [kept, freed] = [(); 2].map(|()| device_memory(GRANULE));
            let handles = [kept, freed].map(|address| export(address).unwrap());
            ok!(cuMemFree_v2(freed));
            handles.into_iter().for_each(|handle| peer.send(handle));
            peer.meet();
        },
        |_, peer| {
            let (kept, freed) = (peer.receive(), peer.receive());
            assert_eq!(open(freed), Err(Error::InvalidResourceHandle));
            open(kept).unwrap();
            get!(|out| cuCtxCreate_v2(out, 0, 0));
            assert_eq!(open(kept), Err(Error::MapBufferObjectFailed));
            ok!(cuDevicePrimaryCtxReset_v2(0));
            open(kept).unwrap();
            peer.meet();
        },
    );
}

#[test]
fn an_event_orders_work_across_processes_in_both_directions() {
    let busy_until_told = |gpu: Gpu, event, peer: &Peer, address| {
        let (stream, go) = (independent_stream(), Word::new());
        gpu.launch(c"relay", stream, address, go.0);
        ok!(cuEventRecord(event, stream));
        peer.meet();
        peer.meet();
        go.set(4);
        ok!(cuStreamSynchronize(stream));
    };
    let wait_and_read = |event, peer: &Peer, address| {
        peer.meet();
        assert_eq!(cu!(cuEventQuery(event)), Err(Error::NotReady));
        ok!(cuStreamWaitEvent(Handle::NULL, event, 0));
        assert_eq!(cu!(cuStreamQuery(Handle::NULL)), Err(Error::NotReady));
        peer.meet();
        assert_eq!(read_device(address), 5);
    };
    in_two(
        "",
        |gpu, peer| {
            let (event, memory) = (
                get!(|out| cuEventCreate(out, SHAREABLE_EVENT)),
                device_memory(16),
            );
            peer.send(get!(|out| cuIpcGetEventHandle(out, event)));
            peer.send(export(memory).unwrap());
            busy_until_told(gpu, event, &peer, memory);
            wait_and_read(event, &peer, memory + 8);
        },
        |gpu, peer| {
            let event = get!(|out| cuIpcOpenEventHandle(out, peer.receive()));
            let memory = open(peer.receive()).unwrap();
            wait_and_read(event, &peer, memory);
            busy_until_told(gpu, event, &peer, memory + 8);
        },
    );
}

#[test]
fn only_an_untimed_interprocess_event_has_a_handle() {
    on_gpu(|_| {
        let event = |flags| get!(|out| cuEventCreate(out, flags));
        let handle_of = |flags| ask!(|out| cuIpcGetEventHandle(out, event(flags)));
        assert_eq!(ask!(|out| cuEventCreate(out, 4)), Err(Error::InvalidValue));
        assert_eq!(handle_of(2), Err(Error::InvalidValue));
        let handle = handle_of(SHAREABLE_EVENT).unwrap();
        assert_eq!(
            ask!(|out| cuIpcOpenEventHandle(out, handle)),
            Err(Error::DeviceUninitialized)
        );
        assert_eq!(open(handle), Err(Error::InvalidValue));
    });
}

#[test]
fn a_shareable_handle_keeps_its_memory_and_must_be_asked_for() {
    on_gpu(|gpu| {
        assert_eq!(descriptor_of(physical(0)), Err(Error::InvalidValue));
        assert_eq!(import(0), Err(Error::InvalidValue));
        let memory = physical(FILE_DESCRIPTOR_HANDLE);
        let (first, descriptor) = (mapped(memory), descriptor_of(memory).unwrap());
        store(gpu, first + 8, 3);
        ok!(cuMemUnmap(first, GRANULE));
        ok!(cuMemRelease(memory));
        let imported = import(descriptor).unwrap();
        // SAFETY: the driver gave us this descriptor.
        drop(unsafe { OwnedFd::from_raw_fd(descriptor) });
        assert_eq!(read_device(mapped(imported) + 8), 3);
    });
}

#[test]
fn gpus_of_different_groups_are_not_peers() {
    let environment = [
        ("UVMPROF_VIRTUAL_GPUS", "4"),
        ("UVMPROF_VIRTUAL_PROPERTIES", "peerGroupSize=2"),
    ];
    passes(&environment, || {
        let [far, near, _] = [2, 1, 0].map(Gpu::start);
        assert_eq!(
            [1, 2].map(|peer| get!(|out| cuDeviceCanAccessPeer(out, 0, peer))),
            [1, 0]
        );
        assert_eq!(
            [1, 2].map(|peer| get!(|out| cuDeviceGetP2PAttribute(out, 2, 0, peer))),
            [1, 0]
        );
        let enabled = [near, far].map(|peer| cu!(cuCtxEnablePeerAccess(peer.context, 0)));
        assert_eq!(enabled, [Ok(()), Err(Error::PeerAccessUnsupported)]);
        let address = mapped(physical(0));
        assert_eq!(
            [1, 2].map(|gpu| allow(address, gpu)),
            [Ok(()), Err(Error::InvalidDevice)]
        );
    });
}

#[test]
fn only_a_peer_opens_another_gpus_memory() {
    in_two(
        "peerGroupSize=1",
        |_, peer| {
            peer.send(export(device_memory(8)).unwrap());
            peer.meet();
        },
        |_, peer| {
            assert_eq!(open(peer.receive()), Err(Error::PeerAccessUnsupported));
            peer.meet();
        },
    );
}

#[test]
fn exporting_does_not_wait_for_a_kernel_that_spins_on_the_memory() {
    on_gpu(|gpu| {
        let (flag, result) = (device_memory(8), Word::new());
        store(gpu, flag, 0);
        gpu.launch(c"relay", independent_stream(), result.0, flag);
        // Time for the kernel to start. Without it the test would pass all the same.
        std::thread::sleep(std::time::Duration::from_millis(50));
        export(flag).unwrap();
        store(gpu, flag, 1);
        assert_eq!(result.get(), 2);
    });
}
