//! Which of a context's epochs may overlap, and so which launches can be repeated.
//!
//! All streams share the bitmaps, so an epoch has exactly its launch's pages only if no probed launch
//! runs beside it. The host runs ahead, and must know that before the launch has run. So once a
//! repeat relies on an *original*, probed launches on other streams wait for its collector:
//!
//! ```text
//! stream 1   ├─ original ─┤C ├─ twin ─┤├─ twin ─┤        C is its collector
//! stream 2       (waits)     ├─ probed ─┤
//! ```

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use uvmprof_trace::{LaunchId, StreamId};

use crate::driver::{self, Event, Stream};
use crate::os::counter::{Counter, CounterGuard};

#[derive(Default)]
pub struct Flight(Mutex<State>);

#[derive(Default)]
struct State {
    /// For each order, its epochs in flight. Those of one order run one after the other.
    orders: HashMap<StreamId, Counter>,
    /// How many launches have entered.
    entered: u64,
    /// Those that may still be in flight, and that nothing has spoiled.
    originals: Vec<Arc<Original>>,
    /// An order, and an event after the collectors of all protected originals.
    barrier: Option<(StreamId, Arc<Event>)>,
}

/// A probed launch whose epoch can stand for later ones.
pub struct Original {
    pub launch: LaunchId,
    pub order: StreamId,
    in_flight: Counter,
    is_spoiled: AtomicBool,
    is_protected: AtomicBool,
}

impl Original {
    /// Whether its epoch may have another launch's pages, or lack some of its own.
    pub fn is_spoiled(&self) -> bool {
        self.is_spoiled.load(Relaxed)
    }

    fn spoil(&self) {
        self.is_spoiled.store(true, Relaxed);
    }
}

/// Says that a stream has been made to wait for all other epochs that were in flight at one moment.
#[derive(Clone, Copy, PartialEq)]
pub struct Isolation(u64);

/// What a launch asks of [`Flight::enter`].
#[derive(Clone, Copy, Default)]
pub struct Role {
    pub may_be_repeated: bool,
    pub isolation: Option<Isolation>,
}

pub struct Entered {
    /// To be dropped when the epoch closes.
    pub guards: Vec<CounterGuard>,
    /// Whether other orders have epochs in flight.
    pub has_company: bool,
    pub original: Option<Arc<Original>>,
    barrier: Option<Arc<Event>>,
}

impl Entered {
    /// Makes the launch's stream wait for the originals that repeats rely on.
    pub fn wait_on(&mut self, stream: Stream) -> driver::Result<()> {
        self.barrier.take().map_or(Ok(()), |barrier| {
            let waiting = stream.wait_for(*barrier);
            release(barrier);
            waiting
        })
    }
}

impl Flight {
    /// For a probed launch, which has an epoch of its own unless it `joins` one.
    pub fn enter(&self, launch: LaunchId, order: StreamId, joins: bool, role: Role) -> Entered {
        let mut state = self.0.lock();
        let has_company = state.others(order).next().is_some();
        let is_alone = !joins && (!has_company || role.isolation == Some(Isolation(state.entered)));
        state.entered += 1;
        state.originals.retain(|it| {
            let is_open = it.in_flight.count() > 0;
            if is_open && (joins || it.order != order) && !it.is_protected.load(Relaxed) {
                it.spoil();
            }
            is_open && !it.is_spoiled()
        });
        let is_relied_on = state
            .originals
            .iter()
            .any(|it| it.is_protected.load(Relaxed));
        let barrier = state
            .barrier
            .as_ref()
            .filter(|(own, _)| is_relied_on && *own != order);
        let barrier = barrier.map(|(_, event)| event.clone());

        let mut guards = vec![state.orders.entry(order).or_default().add(1)];
        let original = role.may_be_repeated.then(|| {
            let in_flight = Counter::default();
            guards.push(in_flight.add(1));
            Arc::new(Original {
                launch,
                order,
                in_flight,
                is_spoiled: (!is_alone).into(),
                is_protected: false.into(),
            })
        });
        state
            .originals
            .extend(original.clone().filter(|_| is_alone));
        Entered {
            guards,
            has_company,
            original,
            barrier,
        }
    }

    /// Whether nothing has spoiled an original, and nothing can.
    pub fn is_safe(&self, original: &Original) -> bool {
        let _entering = self.0.lock();
        !original.is_spoiled()
            && (original.is_protected.load(Relaxed) || original.in_flight.count() == 0)
    }

    /// Makes an original safe, unless it is too late. `collected` is after its collector, in its order.
    pub fn protect(&self, original: &Original, collected: Event) -> bool {
        let mut state = self.0.lock();
        let is_in_time = !original.is_spoiled();
        let mut unused = Some(Arc::new(collected));
        if is_in_time && original.in_flight.count() > 0 {
            original.is_protected.store(true, Relaxed);
            unused = std::mem::replace(&mut state.barrier, unused.map(|it| (original.order, it)))
                .map(|it| it.1);
        }
        drop(state);
        unused.into_iter().for_each(release);
        is_in_time
    }

    /// The other orders with epochs in flight, and what waiting for all of those would prove.
    pub fn others(&self, order: StreamId) -> (Vec<StreamId>, Isolation) {
        let mut state = self.0.lock();
        (state.others(order).collect(), Isolation(state.entered))
    }
}

impl State {
    fn others(&mut self, own: StreamId) -> impl Iterator<Item = StreamId> {
        self.orders
            .retain(|order, epochs| *order == own || epochs.count() > 0);
        self.orders
            .keys()
            .copied()
            .filter(move |order| *order != own)
    }
}

/// Not a destructor, because the last barrier dies with its context.
fn release(event: Arc<Event>) {
    Arc::into_inner(event).inspect(|event| event.destroy());
}

#[cfg(test)]
mod tests {
    use uvmprof_cuda_abi::Handle;

    use super::*;

    const REPEATED: Role = Role {
        may_be_repeated: true,
        isolation: None,
    };

    #[test]
    fn an_original_is_spoiled_only_by_a_launch_that_may_run_beside_it() {
        let flight = Flight::default();
        let enter = |order, joins, role| flight.enter(LaunchId(0), StreamId(order), joins, role);
        let [closed, open] = [(); 2].map(|()| enter(1, false, REPEATED));
        drop(closed.guards);
        let closed = closed.original.unwrap();
        assert!(flight.is_safe(&closed) && !flight.is_safe(open.original.as_ref().unwrap()));

        let beside = enter(2, false, REPEATED);
        assert!(open.original.unwrap().is_spoiled() && beside.original.unwrap().is_spoiled());
        assert!(flight.is_safe(&closed));

        let isolation = Some(flight.others(StreamId(3)).1);
        let [isolated, too_late] = [(); 2].map(|()| {
            enter(
                3,
                false,
                Role {
                    isolation,
                    ..REPEATED
                },
            )
        });
        let (isolated, _open) = (isolated.original.unwrap(), isolated.guards);
        assert!(
            too_late.original.unwrap().is_spoiled() && flight.protect(&isolated, Event(Handle(8)))
        );
        assert!(
            enter(1, false, REPEATED).barrier.is_some()
                && enter(3, false, REPEATED).barrier.is_none()
        );
        assert!(flight.is_safe(&isolated));
    }
}
