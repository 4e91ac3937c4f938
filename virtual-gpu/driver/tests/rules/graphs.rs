//! Graphs built node by node, and their executables.

use std::ptr::{null, null_mut};
use std::sync::mpsc::{Sender, channel};

use proptest::collection::vec;
use proptest::prelude::*;
use uvmprof_virtual_abi::*;

use crate::rig::*;

fn graph() -> Handle {
    get!(|out| cuGraphCreate(out, 0))
}

fn with_call<T>(function: Handle, arguments: [u64; 2], then: impl FnOnce(&KernelCall) -> T) -> T {
    let (arguments, one) = (pointers(&arguments), Dim3([1; 3]));
    let shape = Shape {
        grid: one,
        block: one,
        dynamic_shared_bytes: 0,
    };
    then(&KernelCall {
        function,
        shape,
        arguments: arguments.as_ptr(),
        extra: null(),
    })
}

fn kernel(graph: Handle, after: &[Handle], function: Handle, arguments: [u64; 2]) -> Handle {
    with_call(function, arguments, |call| {
        get!(|out| cuGraphAddKernelNode(out, graph, after.as_ptr(), after.len(), Some(call)))
    })
}

fn empty(graph: Handle, after: &[Handle]) -> Result<Handle> {
    ask!(|out| cuGraphAddEmptyNode(out, graph, after.as_ptr(), after.len()))
}

fn allocation(graph: Handle) -> (Handle, Address) {
    let mut wanted = AllocateNodeParams {
        properties: pool_on(0),
        bytes: 8,
        ..Default::default()
    };
    (
        get!(|out| cuGraphAddMemAllocNode(out, graph, null(), 0, Some(&mut wanted))),
        wanted.address,
    )
}

fn instantiate(graph: Handle) -> Result<Handle> {
    ask!(|out| cuGraphInstantiateWithFlags(out, graph, 0))
}

fn run(executable: Handle) -> Result {
    cu!(cuGraphLaunch(executable, Handle::NULL))?;
    cu!(cuCtxSynchronize())
}

fn update(executable: Handle, graph: Handle) -> UpdateReport {
    let mut report = UpdateReport::default();
    let outcome = cu!(cuGraphExecUpdate_v2(
        executable,
        graph,
        Out::new(&mut report)
    ));
    assert_eq!(
        outcome.err(),
        (report.outcome != 0).then_some(Error::GraphExecUpdateFailure)
    );
    report
}

#[test]
fn branches_on_two_gpus_can_wait_for_each_other() {
    on_gpu(|first| {
        let (second, graph, [ping, pong, last]) =
            (Gpu::start(1), graph(), [(); 3].map(|()| Word::new()));
        let store = kernel(graph, &[], first.function(c"store"), [ping.0, 1]);
        kernel(graph, &[store], first.function(c"relay"), [last.0, pong.0]);
        let late = kernel(graph, &[store], second.function(c"store_late"), [ping.0, 5]);
        kernel(graph, &[late], second.function(c"relay"), [pong.0, ping.0]);
        run(instantiate(graph).unwrap()).unwrap();
        assert_eq!(last.get(), 7);
    });
}

#[test]
fn every_node_runs_once_and_after_its_dependencies() {
    extern "C" fn announce(data: usize) {
        // SAFETY: the test keeps each pair until the graph has run.
        let (sender, number) = unsafe { &*(data as *const (Sender<usize>, usize)) };
        sender.send(*number).unwrap();
    }
    on_gpu(|_| {
        let check = |masks: Vec<u16>| {
            let ((sender, receiver), graph, mut nodes) = (channel(), graph(), Vec::new());
            let pairs: Vec<(Sender<usize>, _)> = (0..masks.len())
                .map(|number| (sender.clone(), number))
                .collect();
            let earlier = |number: usize| {
                (0..number)
                    .filter(|at| masks[number] >> at & 1 == 1)
                    .collect::<Vec<_>>()
            };
            for pair in &pairs {
                let after: Vec<_> = earlier(pair.1).into_iter().map(|at| nodes[at]).collect();
                let host = HostNodeParams {
                    function: Some(announce),
                    data: std::ptr::from_ref(pair) as usize,
                };
                nodes.push(get!(|out| cuGraphAddHostNode(
                    out,
                    graph,
                    after.as_ptr(),
                    after.len(),
                    Some(&host)
                )));
            }
            run(instantiate(get!(|out| cuGraphClone(out, graph))).unwrap()).unwrap();
            let order: Vec<_> = receiver.try_iter().collect();
            prop_assert_eq!(order.len(), masks.len());
            for (at, &number) in order.iter().enumerate() {
                prop_assert!(!order[..at].contains(&number));
                prop_assert!(
                    earlier(number)
                        .iter()
                        .all(|needed| order[..at].contains(needed))
                );
            }
            Ok(())
        };
        seeded(32).run(&vec(any::<u16>(), 0..16), check).unwrap();
    });
}

#[test]
fn edges_are_checked_and_listed_and_a_cycle_cannot_be_instantiated() {
    on_gpu(|_| {
        let (graph, other) = (graph(), graph());
        let first = empty(graph, &[]).unwrap();
        let second = empty(graph, &[first]).unwrap();
        assert_eq!(empty(graph, &[first, first]), Err(Error::InvalidValue));
        assert_eq!(empty(other, &[first]), Err(Error::InvalidValue));
        assert_eq!(
            cu!(cuGraphAddDependencies(graph, &first, &second, 1)),
            Err(Error::InvalidValue)
        );

        let (mut from, mut to, mut count) = ([first; 2], [first; 2], 2);
        ok!(cuGraphGetEdges(
            graph,
            from.as_mut_ptr(),
            to.as_mut_ptr(),
            Some(&mut count)
        ));
        assert_eq!(
            (from, to, count),
            ([first, Handle::NULL], [second, Handle::NULL], 1)
        );

        ok!(cuGraphAddDependencies(graph, &second, &first, 1));
        let mut wanted = InstantiateParams::default();
        assert!(ask!(|out| cuGraphInstantiateWithParams(out, graph, Some(&mut wanted))).is_err());
        assert_eq!(wanted.outcome, 2);
        ok!(cuGraphRemoveDependencies(graph, &first, &second, 1));
        ok!(cuGraphGetRootNodes(
            graph,
            from.as_mut_ptr(),
            Some(&mut count)
        ));
        assert_eq!(from[0], second);
        ok!(cuGraphDestroyNode(second));
        ok!(cuGraphNodeGetDependencies(
            first,
            null_mut(),
            Some(&mut count)
        ));
        assert_eq!(count, 0);
    });
}

#[test]
fn an_update_pairs_nodes_by_their_edges_and_is_all_or_nothing() {
    on_gpu(|gpu| {
        let (word, increase) = (Word::new(), gpu.function(c"increase"));
        let elsewhere = Gpu::start(1).function(c"increase");
        ok!(cuCtxSetCurrent(gpu.context));
        let joined = |empty_first: bool, function, amount| {
            let graph = graph();
            let early = empty_first.then(|| empty(graph, &[]).unwrap());
            let node = kernel(graph, &[], function, [word.0, amount]);
            kernel(
                graph,
                &[node, early.unwrap_or_else(|| empty(graph, &[]).unwrap())],
                increase,
                [word.0, amount],
            );
            (graph, node)
        };
        let (original, node) = joined(true, increase, 1);
        let executable = instantiate(original).unwrap();
        assert_eq!(update(executable, joined(false, increase, 10).0).outcome, 0);
        let (moved, culprit) = joined(true, elsewhere, 100);
        assert_eq!(
            (
                update(executable, moved).outcome,
                update(executable, moved).node
            ),
            (7, culprit)
        );
        assert_eq!(update(executable, graph()).outcome, 2);
        run(executable).unwrap();
        assert_eq!(word.get(), 20);

        ok!(cuGraphNodeSetEnabled(executable, node, 0));
        assert_eq!(
            cu!(cuGraphNodeSetEnabled(executable, culprit, 0)),
            Err(Error::InvalidValue)
        );
        run(executable).unwrap();
        assert_eq!(word.get(), 30);
    });
}

#[test]
fn a_queued_launch_keeps_its_parameters_and_its_event_nodes_order_streams() {
    on_gpu(|gpu| {
        let ([flag, word, seen], graph) = ([(); 3].map(|()| Word::new()), graph());
        let (stream, other, event) = (
            independent_stream(),
            independent_stream(),
            get!(|out| cuEventCreate(out, 0)),
        );
        let held = kernel(graph, &[], gpu.function(c"relay"), [flag.0, flag.0]);
        let store = kernel(graph, &[held], gpu.function(c"store"), [word.0, 1]);
        get!(|out| cuGraphAddEventRecordNode(out, graph, &store, 1, event));
        let executable = instantiate(graph).unwrap();
        let follower = self::graph();
        let wait = get!(|out| cuGraphAddEventWaitNode(out, follower, null(), 0, event));
        kernel(follower, &[wait], gpu.function(c"store"), [seen.0, 1]);

        ok!(cuGraphLaunch(executable, stream));
        ok!(cuGraphLaunch(instantiate(follower).unwrap(), other));
        with_call(gpu.function(c"store"), [word.0, 2], |call| {
            ok!(cuGraphExecKernelNodeSetParams(
                executable,
                store,
                Some(call)
            ))
        });
        assert_eq!(
            (cu!(cuEventQuery(event)), seen.get()),
            (Err(Error::NotReady), 0)
        );
        flag.set(1);
        ok!(cuStreamSynchronize(other));
        assert_eq!((word.get(), seen.get()), (1, 1));
        run(executable).unwrap();
        assert_eq!(word.get(), 2);
    });
}

#[test]
fn a_graph_with_memory_nodes_is_restricted() {
    on_gpu(|_| {
        let (owner, other) = (graph(), graph());
        let (node, address) = allocation(owner);
        let free = |graph, after: &[Handle], address| {
            ask!(|out| cuGraphAddMemFreeNode(out, graph, after.as_ptr(), after.len(), address))
        };
        free(owner, &[node], address).unwrap();
        for refused in [
            free(owner, &[node], address),
            free(other, &[], address),
            free(other, &[], device_memory(8)),
        ] {
            assert_eq!(refused, Err(Error::InvalidValue));
        }
        let executable = instantiate(owner).unwrap();
        let child = ask!(|out| cuGraphAddChildGraphNode(out, other, null(), 0, owner));
        for refused in [
            ask!(|out| cuGraphClone(out, owner)),
            instantiate(owner),
            child,
        ] {
            assert_eq!(refused, Err(Error::NotSupported));
        }
        assert_eq!(cu!(cuGraphDestroyNode(node)), Err(Error::NotSupported));
        ok!(cuGraphExecDestroy(executable));
        let mut moved = NodeParams::new(
            node_type::CHILD,
            ChildNodeParams {
                graph: owner,
                moved: 1,
            },
        );
        let mut move_into =
            |parent| ask!(|out| cuGraphAddNode(out, parent, null(), 0, Some(&mut moved)));
        assert_eq!(move_into(owner), Err(Error::InvalidValue));
        move_into(other).unwrap();
        run(instantiate(other).unwrap()).unwrap();
        assert_eq!(cu!(cuMemFree_v2(address)), Err(Error::InvalidValue));
    });
}

#[test]
fn graph_memory_lives_from_its_node_until_it_is_freed() {
    on_gpu(|gpu| {
        let (owner, freer) = (graph(), graph());
        let (node, address) = allocation(owner);
        kernel(owner, &[node], gpu.function(c"store"), [address, 9]);
        get!(|out| cuGraphAddMemFreeNode(out, freer, null(), 0, address));
        let (allocates, frees) = (instantiate(owner).unwrap(), instantiate(freer).unwrap());
        let used = || get!(|out| cuDeviceGetGraphMemAttribute(0, 0, out));

        assert_eq!((run(frees), used()), (Err(Error::InvalidValue), 0));
        run(allocates).unwrap();
        assert_eq!(
            (read_device(address), used(), access_to(address)),
            (9, 2 << 20, access::READ_WRITE)
        );
        assert_eq!(run(allocates), Err(Error::InvalidValue));
        run(frees).unwrap();

        ok!(cuGraphExecDestroy(allocates));
        let frees_itself = get!(|out| cuGraphInstantiateWithFlags(out, owner, 1));
        run(frees_itself).and(run(frees_itself)).unwrap();
        ok!(cuMemFreeAsync(address, Handle::NULL));
        gpu.launch(c"store", Handle::NULL, address, 1);
        assert_eq!(
            (cu!(cuCtxSynchronize()), used()),
            (Err(Error::IllegalAddress), 0)
        );
    });
}

/// Adds a conditional node, and gives its bodies.
fn conditional(graph: Handle, condition: Handle, kind: u32, body_count: u32) -> Vec<Handle> {
    let wanted = ConditionalNodeParams {
        condition,
        kind,
        body_count,
        bodies: null(),
        context: Handle::NULL,
    };
    let mut node = NodeParams::new(node_type::CONDITIONAL, wanted);
    get!(|out| cuGraphAddNode(out, graph, null(), 0, Some(&mut node)));
    // SAFETY: the driver has filled in that many bodies.
    let bodies = unsafe {
        list(
            node.get::<ConditionalNodeParams>().bodies,
            body_count as usize,
        )
    };
    bodies.unwrap().to_vec()
}

#[test]
fn a_condition_picks_the_body() {
    on_gpu(|gpu| {
        let word = Word::new();
        for (kind, body_count, value, expected) in [
            (0, 2, 7, 1),
            (0, 2, 0, 2),
            (0, 1, 0, 0),
            (2, 3, 2, 3),
            (2, 3, 3, 0),
        ] {
            let graph = graph();
            let condition =
                get!(|out| cuGraphConditionalHandleCreate(out, graph, gpu.context, value, 1));
            assert_eq!(instantiate(graph), Err(Error::InvalidValue));
            for (body, amount) in conditional(graph, condition, kind, body_count)
                .into_iter()
                .zip(1..)
            {
                kernel(body, &[], gpu.function(c"increase"), [word.0, amount]);
            }
            word.set(0);
            run(instantiate(graph).unwrap()).unwrap();
            assert_eq!(word.get(), expected);
            assert_eq!(
                ask!(|out| cuGraphClone(out, graph)),
                Err(Error::NotSupported)
            );
        }
    });
}

#[test]
fn a_loop_runs_until_a_kernel_clears_its_condition() {
    on_gpu(|gpu| {
        let (left, rounds, graph, stream) = (Word::new(), Word::new(), graph(), blocking_stream());
        let condition = get!(|out| cuGraphConditionalHandleCreate(out, graph, gpu.context, 1, 1));
        let body = conditional(graph, condition, 1, 1)[0];
        ok!(cuStreamBeginCaptureToGraph(
            stream,
            body,
            null(),
            null(),
            0,
            0
        ));
        gpu.launch(c"count_down", stream, left.0, condition.0 as u64);
        gpu.launch(c"increase", stream, rounds.0, 1);
        ok!(cuStreamEndCapture(stream, Out::null()));
        let executable = instantiate(graph).unwrap();
        ok!(cuGraphDestroy(graph));
        for count in [3, 4] {
            left.set(count);
            run(executable).unwrap();
        }
        assert_eq!(rounds.get(), 7);
    });
}

#[test]
fn a_capture_shows_its_dependencies_and_takes_others() {
    on_gpu(|gpu| {
        let (word, stream) = (Word::new(), blocking_stream());
        ok!(cuStreamBeginCapture_v2(stream, 0));
        gpu.launch(c"store_late", stream, word.0, 1);
        let (mut graph, mut after, mut count) = (Handle::NULL, null(), 0);
        let (places, status) = (
            (
                Out::new(&mut graph),
                Out::new(&mut after),
                Out::new(&mut count),
            ),
            &mut 0,
        );
        ok!(cuStreamGetCaptureInfo_v2(
            stream,
            Out::new(status),
            Out::null(),
            places.0,
            places.1,
            places.2
        ));
        assert_eq!(cu!(cuGraphDestroy(graph)), Err(Error::InvalidValue));
        // SAFETY: the list lasts until the stream is next used.
        let added = kernel(
            graph,
            unsafe { list(after, count) }.unwrap(),
            gpu.function(c"store_late"),
            [word.0, 2],
        );
        ok!(cuStreamUpdateCaptureDependencies(stream, &added, 1, 1));
        gpu.launch(c"increase", stream, word.0, 10);
        assert_eq!(get!(|out| cuStreamEndCapture(stream, out)), graph);
        ok!(cuGraphGetEdges(
            graph,
            null_mut(),
            null_mut(),
            Some(&mut count)
        ));
        run(instantiate(graph).unwrap()).unwrap();
        assert_eq!((word.get(), count), (12, 2));
    });
}

#[test]
fn a_user_object_dies_with_the_last_graph_or_executable_that_has_it() {
    extern "C" fn destroy(word: usize) {
        Word(word as Address).set(1);
    }
    on_gpu(|_| {
        let (word, graph) = (Word::new(), graph());
        let object = get!(|out| cuUserObjectCreate(out, word.0 as usize, Some(destroy), 1, 1));
        ok!(cuGraphRetainUserObject(graph, object, 1, 1));
        let executable = instantiate(graph).unwrap();
        ok!(cuGraphDestroy(graph));
        ok!(cuUserObjectRetain(object, 1));
        ok!(cuUserObjectRelease(object, 1));
        ok!(cuGraphExecDestroy(executable));
        assert_eq!(cu!(cuUserObjectRetain(object, 1)), Err(Error::InvalidValue));
        ok!(cuStreamWaitValue64_v2(Handle::NULL, word.0, 1, 1));
        ok!(cuCtxSynchronize());
    });
}
