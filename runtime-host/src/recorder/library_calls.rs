//! Gives the pages of a library's call to the launches that it makes on its own thread.

use std::cell::RefCell;

use uvmprof_libraries::{Call, Effect, Footprint, Routine, Rule};
use uvmprof_trace::{Event, GpuId, LaunchId, LibraryCall, Page, PageSet};

use super::session::Session;

#[derive(Default)]
struct Thread {
    /// Of kernels without probes, while a call runs.
    launches: Option<Vec<(LaunchId, GpuId)>>,
    /// How many groups are open, and the collectives in them.
    groups: u32,
    waiting: Vec<Work>,
}

struct Work {
    function: &'static str,
    /// `None` for any.
    gpu: Option<GpuId>,
    footprint: Option<Footprint>,
}

thread_local! {
    static THREAD: RefCell<Thread> = RefCell::default();
}

/// Gives `None` once the thread is ending.
fn with<T>(work: impl FnOnce(&mut Thread) -> T) -> Option<T> {
    THREAD.try_with(|it| work(&mut it.borrow_mut())).ok()
}

pub fn is_running() -> bool {
    with(|it| it.launches.is_some()) == Some(true)
}

pub(super) fn note_unprobed(launch: LaunchId, gpu: GpuId) {
    with(|it| it.launches.as_mut().map(|all| all.push((launch, gpu))));
}

/// One call. Of those that call each other, only the outermost counts.
pub struct Running {
    routine: &'static Routine,
    takes_launches: bool,
}

impl Running {
    pub fn begin(routine: &'static Routine) -> Self {
        let may_launch = matches!(
            routine.effect,
            Effect::Touches(_) | Effect::Collective(_) | Effect::EndsGroup
        );
        let takes_launches =
            may_launch && !is_running() && with(|it| it.launches = Some(Vec::new())).is_some();
        Self {
            routine,
            takes_launches,
        }
    }

    pub fn end(self, session: Option<&Session>, call: &Call<'_>, status: u32) {
        let launches = with(|it| it.launches.take_if(|_| self.takes_launches)).flatten();
        let work = |rule: Rule, gpu| {
            let mut footprint = Footprint::default();
            let is_known = status == 0 && rule(call, &mut footprint).is_some();
            Work {
                function: &self.routine.name,
                gpu,
                footprint: is_known.then_some(footprint),
            }
        };
        let is_grouped = with(|it| it.groups > 0) == Some(true);
        let done = match (self.routine.effect, launches.as_deref()) {
            (Effect::Pool(change), _) => {
                return session.into_iter().for_each(|it| {
                    change(call)
                        .into_iter()
                        .for_each(|change| it.change_pool(change))
                });
            }
            (Effect::Plans(note), _) if status == 0 => return note(call),
            (Effect::StartsGroup, _) if !is_running() => {
                return with(|it| it.groups += 1).unwrap_or_default();
            }
            (Effect::Collective(rule), Some(_)) if is_grouped => {
                let work = work(
                    rule,
                    (status == 0).then(|| call.device().map(GpuId)).flatten(),
                );
                return with(|it| it.waiting.push(work)).unwrap_or_default();
            }
            (Effect::Touches(rule) | Effect::Collective(rule), Some([_, ..])) => {
                vec![work(rule, None)]
            }
            (Effect::EndsGroup, Some(_)) => with(|it| {
                it.groups = it.groups.saturating_sub(1);
                if it.groups == 0 {
                    std::mem::take(&mut it.waiting)
                } else {
                    Vec::new()
                }
            })
            .unwrap_or_default(),
            _ => return,
        };
        if let Some((session, launches)) = session.zip(launches).filter(|_| status == 0) {
            record(session, &done, launches);
        }
    }
}

/// Also if the library throws.
impl Drop for Running {
    fn drop(&mut self) {
        with(|it| it.launches.take_if(|_| self.takes_launches));
    }
}

fn record(session: &Session, done: &[Work], mut launches: Vec<(LaunchId, GpuId)>) {
    launches.sort_by_key(|it| it.1);
    for launches in launches.chunk_by(|one, other| one.1 == other.1) {
        let own = || {
            done.iter()
                .filter(|it| it.gpu.is_none_or(|gpu| gpu == launches[0].1))
        };
        let footprints: Option<Vec<_>> = own().map(|it| it.footprint.as_ref()).collect();
        let Some(footprints) = footprints.filter(|it| !it.is_empty()) else {
            continue;
        };
        let mut functions = Vec::from_iter(own().map(|it| it.function));
        functions.sort_unstable();
        functions.dedup();
        let (mut pages, mut operands) = ([PageSet::default(), PageSet::default()], Vec::new());
        for footprint in footprints {
            for (pages, runs) in pages.iter_mut().zip([&footprint.reads, &footprint.writes]) {
                runs.iter()
                    .for_each(|it| pages.insert_run(Page(*it.start())..=Page(*it.end())));
                pages.compact();
            }
            operands.extend(&footprint.operands);
        }
        let [reads, writes] = pages;
        session.kernels.note_accesses();
        session.sink.record(Event::LibraryCall(LibraryCall {
            function: session.sink.name(&functions.join(" + ")),
            launches: launches.iter().map(|it| it.0).collect(),
            reads,
            writes,
            operands,
        }));
    }
}
