//! Stream capture, and the calls that it forbids. A forbidden call also spoils the capture.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use uvmprof_virtual_abi::{Error, Result, ensure};

use super::Work;
use super::schedule::thread_number;
use super::stream::Stream;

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
    /// In an order that respects every dependency.
    work: Vec<Work>,
    spoiled: bool,
}

struct Member {
    stream: Stream,
    /// A vector clock: for each member, how much of its work this one comes after.
    seen: Vec<u32>,
}

/// What an event recorded in a capturing stream stands for.
#[derive(Clone)]
pub struct CapturePoint {
    capture: u64,
    seen: Vec<u32>,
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
            seen: Vec::new(),
        });
        let count = self.members.len();
        self.members
            .iter_mut()
            .for_each(|member| member.seen.resize(count, 0));
        count - 1
    }

    fn has_stream(&self, matches: impl Fn(&Stream) -> bool) -> bool {
        self.members.iter().any(|member| matches(&member.stream))
    }

    /// Whether using `stream` would depend on this capture through the legacy stream's ordering.
    fn is_entangled_with(&self, stream: &Stream) -> bool {
        let ordered =
            |member: &Stream| member.queue.blocking && member.context.id == stream.context.id;
        stream.is_legacy() && self.has_stream(ordered)
    }

    fn is_joined(&self) -> bool {
        let mut members = self.members.iter().enumerate();
        members.all(|(at, member)| self.members[0].seen[at] == member.seen[at])
    }

    fn spoil(&mut self, error: Error) -> Error {
        self.spoiled = true;
        error
    }
}

/// Spoils the captures that `forbids` picks, and fails with `error` if there are any.
fn forbid(captures: &mut [Capture], error: Error, forbids: impl Fn(&Capture) -> bool) -> Result {
    let mut outcome = Ok(());
    for capture in captures.iter_mut().filter(|capture| forbids(capture)) {
        outcome = Err(capture.spoil(error));
    }
    outcome
}

/// The capture that work on `stream` would go to, and the stream's place in it.
fn find<'a>(
    captures: &'a mut [Capture],
    stream: &Stream,
) -> Result<Option<(&'a mut Capture, usize)>> {
    forbid(captures, Error::StreamCaptureImplicit, |capture| {
        capture.is_entangled_with(stream)
    })?;
    let found = captures
        .iter_mut()
        .find_map(|capture| capture.position(stream).map(|at| (capture, at)));
    ensure(
        found.as_ref().is_none_or(|(capture, _)| !capture.spoiled),
        Error::StreamCaptureInvalidated,
    )?;
    Ok(found)
}

pub fn begin(stream: &Stream, mode: Mode) -> Result {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    ensure(!stream.is_legacy(), Error::StreamCaptureUnsupported)?;
    let mut captures = CAPTURES.lock();
    ensure(
        captures
            .iter()
            .all(|capture| capture.position(stream).is_none()),
        Error::IllegalState,
    )?;
    let mut capture = Capture {
        id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
        mode,
        thread: thread_number(),
        members: Vec::new(),
        work: Vec::new(),
        spoiled: false,
    };
    capture.add_member(stream);
    captures.push(capture);
    Ok(())
}

pub fn end(stream: &Stream) -> Result<Vec<Work>> {
    let mut captures = CAPTURES.lock();
    let at = captures
        .iter()
        .position(|capture| capture.position(stream).is_some());
    let at = at.ok_or(Error::IllegalState)?;
    if captures[at].position(stream) != Some(0) {
        return Err(captures[at].spoil(Error::StreamCaptureUnmatched));
    }
    let capture = captures.remove(at);
    let right_thread = capture.mode == Mode::Relaxed || capture.thread == thread_number();
    ensure(right_thread, Error::StreamCaptureWrongThread)?;
    ensure(!capture.spoiled, Error::StreamCaptureInvalidated)?;
    ensure(capture.is_joined(), Error::StreamCaptureUnjoined)?;
    Ok(capture.work)
}

/// Merely asking spoils nothing.
pub fn status(stream: &Stream) -> Result<Status> {
    let captures = CAPTURES.lock();
    let entangled = captures
        .iter()
        .any(|capture| capture.is_entangled_with(stream));
    ensure(!entangled, Error::StreamCaptureImplicit)?;
    Ok(
        match captures
            .iter()
            .find(|capture| capture.position(stream).is_some())
        {
            None => Status::None,
            Some(capture) if capture.spoiled => Status::Invalidated,
            Some(_) => Status::Active,
        },
    )
}

/// For a call that is about to use `stream`.
pub fn is_capturing(stream: &Stream) -> Result<bool> {
    Ok(find(&mut CAPTURES.lock(), stream)?.is_some())
}

/// Gives `work` back unless `stream` captures it.
pub fn offer(stream: &Stream, work: Work) -> Result<Option<Work>> {
    let mut captures = CAPTURES.lock();
    let Some((capture, at)) = find(&mut captures, stream)? else {
        return Ok(Some(work));
    };
    capture.members[at].seen[at] += 1;
    capture.work.push(work);
    Ok(None)
}

/// Where `stream` is in its capture, if it is in one.
pub fn point(stream: &Stream) -> Result<Option<CapturePoint>> {
    Ok(
        find(&mut CAPTURES.lock(), stream)?.map(|(capture, at)| CapturePoint {
            capture: capture.id,
            seen: capture.members[at].seen.clone(),
        }),
    )
}

/// Orders `stream` after `point`, drawing it into that capture.
pub fn join(stream: &Stream, point: &CapturePoint) -> Result {
    let mut captures = CAPTURES.lock();
    if let Some((other, _)) =
        find(&mut captures, stream)?.filter(|(own, _)| own.id != point.capture)
    {
        return Err(other.spoil(Error::StreamCaptureMerge));
    }
    let capture = captures
        .iter_mut()
        .find(|capture| capture.id == point.capture);
    let capture = capture.ok_or(Error::InvalidValue)?;
    if stream.is_legacy() {
        return Err(capture.spoil(Error::StreamCaptureImplicit));
    }
    let at = capture
        .position(stream)
        .unwrap_or_else(|| capture.add_member(stream));
    for (seen, &other) in capture.members[at].seen.iter_mut().zip(&point.seen) {
        *seen = other.max(*seen);
    }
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
    find(&mut CAPTURES.lock(), stream)?.map_or(Ok(()), |(capture, _)| Err(capture.spoil(error)))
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
