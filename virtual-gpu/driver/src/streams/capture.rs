//! Stream capture, and the calls that it forbids. A forbidden call also invalidates the capture.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use uvmprof_virtual_abi::{EdgeData, Error, Handle, Result, ensure};

use super::stream::Stream;
use crate::scheduling::schedule::thread_number;

/// `CUstreamCaptureMode`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Global,
    ThreadLocal,
    Relaxed,
}

impl Mode {
    pub fn from_number(number: u32) -> Result<Self> {
        let modes = [Self::Global, Self::ThreadLocal, Self::Relaxed];
        modes
            .get(number as usize)
            .copied()
            .ok_or(Error::InvalidValue)
    }
}

/// `CUstreamCaptureStatus`.
#[derive(Clone, Copy)]
pub enum Status {
    None,
    Active,
    Invalidated,
}

/// A node to come after, and how. Here every kind of edge waits for the node's end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Dependency {
    pub node: Handle,
    pub data: EdgeData,
}

/// What a capture does to the graph that it fills.
pub trait Target: Send {
    fn graph(&self) -> Handle;
    fn check_dependencies(&self, dependencies: &[Dependency]) -> Result;
    /// The capture has succeeded, so the graph outlives it.
    fn keep(&mut self);
}

static CAPTURES: Mutex<Vec<Capture>> = Mutex::new(Vec::new());

thread_local! {
    static THREAD_MODE: Cell<Mode> = const { Cell::new(Mode::Global) };
}

struct Capture {
    id: u64,
    mode: Mode,
    thread: u64,
    /// The stream that began it, then those that events drew in.
    members: Vec<Member>,
    target: Box<dyn Target>,
    /// The captured nodes that nothing has come after yet.
    leaf_nodes: Vec<Handle>,
    invalidated: bool,
}

struct Member {
    stream: Stream,
    /// What its next node comes after. The program is shown both lists.
    nodes: Vec<Handle>,
    data: Vec<EdgeData>,
}

impl Member {
    fn dependencies(&self) -> Vec<Dependency> {
        let pairs = self.nodes.iter().zip(&self.data);
        pairs
            .map(|(&node, &data)| Dependency { node, data })
            .collect()
    }

    fn depend_on(&mut self, more: &[Dependency]) {
        for dependency in more {
            if !self.nodes.contains(&dependency.node) {
                self.nodes.push(dependency.node);
                self.data.push(dependency.data);
            }
        }
    }
}

/// What an event recorded in a capturing stream stands for.
#[derive(Clone)]
pub struct CapturePoint {
    capture: u64,
    dependencies: Vec<Dependency>,
}

/// Where a stream is in an active capture. The lists last until the stream is next used.
pub struct Details {
    pub id: u64,
    pub graph: Handle,
    pub nodes: *const Handle,
    pub data: *const EdgeData,
    pub count: usize,
    pub has_edge_data: bool,
}

impl Capture {
    fn position(&self, stream: &Stream) -> Option<usize> {
        self.members
            .iter()
            .position(|member| member.stream.queue.id == stream.queue.id)
    }

    fn add_member(&mut self, stream: &Stream) -> usize {
        self.members.push(Member {
            stream: stream.clone(),
            nodes: Vec::new(),
            data: Vec::new(),
        });
        self.members.len() - 1
    }

    /// Makes a member's next node come after `dependencies` alone.
    fn redirect(&mut self, at: usize, dependencies: &[Dependency]) {
        let member = &mut self.members[at];
        self.leaf_nodes.retain(|node| !member.nodes.contains(node));
        member.nodes.clear();
        member.data.clear();
        member.depend_on(dependencies);
    }

    fn has_stream(&self, matches: impl Fn(&Stream) -> bool) -> bool {
        self.members.iter().any(|member| matches(&member.stream))
    }

    /// Whether using `stream` would depend on this capture through the legacy stream's ordering.
    fn conflicts_with_legacy(&self, stream: &Stream) -> bool {
        let ordered =
            |member: &Stream| member.queue.blocking && member.context.id == stream.context.id;
        stream.is_legacy() && self.has_stream(ordered)
    }

    fn is_joined(&self) -> bool {
        self.leaf_nodes
            .iter()
            .all(|node| self.members[0].nodes.contains(node))
    }

    fn invalidate(&mut self, error: Error) -> Error {
        self.invalidated = true;
        error
    }
}

/// Invalidates the captures that `forbids` picks, and fails with `error` if there are any.
fn forbid(captures: &mut [Capture], error: Error, forbids: impl Fn(&Capture) -> bool) -> Result {
    let mut outcome = Ok(());
    for capture in captures.iter_mut().filter(|capture| forbids(capture)) {
        outcome = Err(capture.invalidate(error));
    }
    outcome
}

/// The capture that work on `stream` would go to, and the stream's place in it.
fn find<'a>(
    captures: &'a mut [Capture],
    stream: &Stream,
) -> Result<Option<(&'a mut Capture, usize)>> {
    forbid(captures, Error::StreamCaptureImplicit, |capture| {
        capture.conflicts_with_legacy(stream)
    })?;
    let found = captures
        .iter_mut()
        .find_map(|capture| capture.position(stream).map(|at| (capture, at)));
    ensure(
        found
            .as_ref()
            .is_none_or(|(capture, _)| !capture.invalidated),
        Error::StreamCaptureInvalidated,
    )?;
    Ok(found)
}

/// Captures into the graph that `target` gives, after those of its nodes.
pub fn begin(
    stream: &Stream,
    mode: Mode,
    dependencies: &[Dependency],
    target: impl FnOnce() -> Box<dyn Target>,
) -> Result {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    ensure(!stream.is_legacy(), Error::StreamCaptureUnsupported)?;
    let mut captures = CAPTURES.lock();
    ensure(
        captures
            .iter()
            .all(|capture| capture.position(stream).is_none()),
        Error::IllegalState,
    )?;
    let target = target();
    target.check_dependencies(dependencies)?;
    let mut capture = Capture {
        id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
        mode,
        thread: thread_number(),
        members: Vec::new(),
        target,
        leaf_nodes: Vec::new(),
        invalidated: false,
    };
    capture.add_member(stream);
    capture.redirect(0, dependencies);
    captures.push(capture);
    Ok(())
}

pub fn end(stream: &Stream) -> Result<Handle> {
    let mut captures = CAPTURES.lock();
    let at = captures
        .iter()
        .position(|capture| capture.position(stream).is_some());
    let at = at.ok_or(Error::IllegalState)?;
    if captures[at].position(stream) != Some(0) {
        return Err(captures[at].invalidate(Error::StreamCaptureUnmatched));
    }
    let mut capture = captures.remove(at);
    let right_thread = capture.mode == Mode::Relaxed || capture.thread == thread_number();
    ensure(right_thread, Error::StreamCaptureWrongThread)?;
    ensure(!capture.invalidated, Error::StreamCaptureInvalidated)?;
    ensure(capture.is_joined(), Error::StreamCaptureUnjoined)?;
    capture.target.keep();
    Ok(capture.target.graph())
}

/// Merely asking invalidates nothing.
pub fn status(stream: &Stream) -> Result<(Status, Option<Details>)> {
    let captures = CAPTURES.lock();
    let conflicts = captures
        .iter()
        .any(|capture| capture.conflicts_with_legacy(stream));
    ensure(!conflicts, Error::StreamCaptureImplicit)?;
    let found = captures
        .iter()
        .find_map(|capture| Some((capture, &capture.members[capture.position(stream)?])));
    Ok(match found {
        None => (Status::None, None),
        Some((capture, _)) if capture.invalidated => (Status::Invalidated, None),
        Some((capture, Member { nodes, data, .. })) => {
            let details = Details {
                id: capture.id,
                graph: capture.target.graph(),
                nodes: nodes.as_ptr(),
                data: data.as_ptr(),
                count: nodes.len(),
                has_edge_data: data.iter().any(|data| *data != EdgeData::default()),
            };
            (Status::Active, Some(details))
        }
    })
}

/// Adds to what a capturing stream's next node comes after, or replaces that.
pub fn update_dependencies(stream: &Stream, dependencies: &[Dependency], replaces: bool) -> Result {
    let mut captures = CAPTURES.lock();
    let (capture, at) = find(&mut captures, stream)?.ok_or(Error::IllegalState)?;
    capture.target.check_dependencies(dependencies)?;
    match replaces {
        true => capture.redirect(at, dependencies),
        false => capture.members[at].depend_on(dependencies),
    }
    Ok(())
}

/// For a call that is about to use `stream`.
pub fn is_capturing(stream: &Stream) -> Result<bool> {
    Ok(find(&mut CAPTURES.lock(), stream)?.is_some())
}

/// Gives `work` back, unless `stream` is capturing. Then `add` makes a node of it in a graph.
pub fn offer<Work>(
    stream: &Stream,
    work: Work,
    add: impl FnOnce(Handle, Work, &[Dependency]) -> Result<Handle>,
) -> Result<Option<Work>> {
    let mut captures = CAPTURES.lock();
    let Some((capture, at)) = find(&mut captures, stream)? else {
        return Ok(Some(work));
    };
    let added = add(
        capture.target.graph(),
        work,
        &capture.members[at].dependencies(),
    );
    let node = added.map_err(|error| capture.invalidate(error))?;
    capture.redirect(
        at,
        &[Dependency {
            node,
            data: EdgeData::default(),
        }],
    );
    capture.leaf_nodes.push(node);
    Ok(None)
}

/// Where `stream` is in its capture, if it is in one.
pub fn point(stream: &Stream) -> Result<Option<CapturePoint>> {
    Ok(
        find(&mut CAPTURES.lock(), stream)?.map(|(capture, at)| CapturePoint {
            capture: capture.id,
            dependencies: capture.members[at].dependencies(),
        }),
    )
}

/// Orders `stream` after `point`, drawing it into that capture.
pub fn join(stream: &Stream, point: &CapturePoint) -> Result {
    let mut captures = CAPTURES.lock();
    if let Some((other, _)) =
        find(&mut captures, stream)?.filter(|(own, _)| own.id != point.capture)
    {
        return Err(other.invalidate(Error::StreamCaptureMerge));
    }
    let capture = captures
        .iter_mut()
        .find(|capture| capture.id == point.capture);
    let capture = capture.ok_or(Error::InvalidValue)?;
    if stream.is_legacy() {
        return Err(capture.invalidate(Error::StreamCaptureImplicit));
    }
    let at = capture
        .position(stream)
        .unwrap_or_else(|| capture.add_member(stream));
    capture.members[at].depend_on(&point.dependencies);
    Ok(())
}

/// The error for asking whether a captured event has happened.
pub fn observe(point: &CapturePoint) -> Error {
    let _ = forbid(&mut CAPTURES.lock(), Error::CapturedEvent, |capture| {
        capture.id == point.capture
    });
    Error::CapturedEvent
}

/// For a call on `stream` that cannot be captured.
pub fn forbid_on_stream(stream: &Stream) -> Result {
    fail_if_capturing(stream, Error::StreamCaptureUnsupported)
}

/// For making `stream` wait for work that is not captured.
pub fn forbid_outside_dependency(stream: &Stream) -> Result {
    fail_if_capturing(stream, Error::StreamCaptureIsolation)
}

fn fail_if_capturing(stream: &Stream, error: Error) -> Result {
    find(&mut CAPTURES.lock(), stream)?
        .map_or(Ok(()), |(capture, _)| Err(capture.invalidate(error)))
}

/// For synchronising a whole context.
pub fn forbid_in_context(context_id: u64) -> Result {
    forbid(
        &mut CAPTURES.lock(),
        Error::StreamCaptureUnsupported,
        |capture| capture.has_stream(|stream| stream.context.id == context_id),
    )
}

/// For a call, such as an allocation, that replaying a graph would not repeat. The modes of the
/// calling thread and of each capture decide, whatever the stream or GPU.
pub fn forbid_unsafe_call() -> Result {
    let (mode, thread) = (THREAD_MODE.get(), thread_number());
    forbid(
        &mut CAPTURES.lock(),
        Error::StreamCaptureUnsupported,
        |capture| {
            if capture.thread == thread {
                mode != Mode::Relaxed && capture.mode != Mode::Relaxed
            } else {
                mode == Mode::Global && capture.mode == Mode::Global
            }
        },
    )
}

pub fn exchange_thread_mode(mode: Mode) -> Mode {
    THREAD_MODE.replace(mode)
}

/// Drops the capture that a destroyed stream began.
pub fn abandon_from(stream: &Stream) {
    CAPTURES
        .lock()
        .retain(|capture| capture.position(stream) != Some(0));
}

pub fn abandon_in_context(context_id: u64) {
    CAPTURES
        .lock()
        .retain(|capture| !capture.has_stream(|stream| stream.context.id == context_id));
}
