//! The interpreter's loop. A warp is a set of paths, of which the one furthest behind runs.

use std::cmp::Ordering;

use multiversion::multiversion;

use super::barriers::Arrival;
use super::block::BlockState;
use super::context::Context;
use super::grid::Grid;
use super::path::{Path, Place, State};
use super::spin::{SpinDetector, YieldReason};
use super::stack::Stack;
use crate::code::{Action, Barrier, Code, Collective, Exchange, Source};
use crate::row::{ALL_LANES, Lanes, Row, each_lane, first_lane};
use crate::{Fault, RunError};

#[derive(Default)]
pub(super) struct Warp<'a> {
    index: usize,
    paths: Paths<'a>,
    /// `None` before its first turn and after its last.
    stack: Option<Stack>,
    spin: SpinDetector,
}

#[derive(Default)]
struct Paths<'a> {
    all: Vec<Path<'a>>,
    /// What the lanes that wait at a collective brought to it.
    deposits: Option<Box<Exchange>>,
}

impl<'a> Warp<'a> {
    pub fn start(&mut self, index: usize, lanes: Lanes, entry: &'a Code) {
        self.index = index;
        self.spin = SpinDetector::default();
        let place = Place::entering(entry, 0, 0);
        self.paths.all.push(Path {
            lanes,
            state: State::Ready,
            callers: Vec::new(),
            place,
        });
    }

    pub fn is_finished(&self) -> bool {
        self.paths.all.is_empty()
    }

    /// Where some of its lanes are, unless all have exited.
    pub fn any_place(&self) -> Option<Place<'a>> {
        self.paths.all.first().map(|path| path.place)
    }

    /// Runs until every lane has exited or waits, or says why it stopped before that.
    pub fn run_slice(
        &mut self,
        grid: &mut Grid<'a>,
        block: &mut BlockState,
    ) -> Result<Option<YieldReason>, RunError> {
        let place = Place::entering(grid.entry, 0, 0);
        let stack = self.stack.get_or_insert_with(Stack::from_pool);
        let reserved = stack.reserve(place.register_top(), place.top);
        let (warp, spin) = (self.index, &mut self.spin);
        let mut context = Context {
            grid,
            block,
            warp,
            spin,
            stack,
            place,
        };
        let pause = reserved
            .and_then(|()| self.paths.run(&mut context))
            .map_err(|fault| {
                let instruction = context.place.text(context.grid.program);
                context.grid.error(context.block.id, instruction, fault)
            })?;
        if let Some(stack) = self.stack.take_if(|_| self.paths.all.is_empty()) {
            stack.return_to_pool();
        }
        Ok(pause)
    }
}

impl<'a> Paths<'a> {
    fn run(&mut self, context: &mut Context<'_, 'a>) -> Result<Option<YieldReason>, Fault> {
        for path in self
            .all
            .iter_mut()
            .filter(|path| path.state == State::Resting)
        {
            path.state = State::Ready;
        }
        let mut spun = None;
        loop {
            self.leave_barriers(context);
            self.finish_collectives(context);
            let Some((mut path, meeting_rank)) = self.take_earliest_path() else {
                return Ok(spun);
            };
            context.place = path.place;
            let active = run_straight(context, path.lanes, meeting_rank)?;
            path.place = context.place;
            let pause = match active {
                Stop::CaughtUp => None,
                Stop::Paused(pause) => Some(pause),
                Stop::Control(active) => self.control(context, &mut path, active)?,
            };
            if pause == Some(YieldReason::Spinning) {
                path.state = State::Resting;
                spun = pause;
            }
            if path.lanes != 0 {
                self.all.push(path);
            }
            if matches!(pause, Some(YieldReason::OutOfTime | YieldReason::Loading)) {
                return Ok(spun.or(pause));
            }
        }
    }

    /// Takes the ready path that is furthest behind, merged with any at the same place, and gives
    /// the rank at which it will reach another.
    fn take_earliest_path(&mut self) -> Option<(Path<'a>, u32)> {
        let is_ready = |path: &Path<'_>| path.state == State::Ready;
        let ready = self
            .all
            .iter()
            .enumerate()
            .filter(|(_, path)| is_ready(path));
        let (index, _) = ready.min_by(|(_, a), (_, b)| a.compare(b))?;
        let mut path = self.all.swap_remove(index);
        self.all.retain(|other| {
            let joins = is_ready(other) && other.compare(&path) == Ordering::Equal;
            if joins {
                path.absorb(other);
            }
            !joins
        });
        let others = self.all.iter().filter(|other| is_ready(other));
        let rank = others.filter_map(|other| path.meeting_rank(other)).min();
        Some((path, rank.unwrap_or(u32::MAX)))
    }

    /// Runs an op that may part the `active` lanes from the rest of their path, or from each other.
    fn control(
        &mut self,
        context: &mut Context<'_, 'a>,
        path: &mut Path<'a>,
        active: Lanes,
    ) -> Result<Option<YieldReason>, Fault> {
        if active != path.lanes {
            let mut skipping = path.split_off(path.lanes & !active);
            skipping.resume();
            self.all.push(skipping);
        }
        match &path.place.op().action {
            Action::Branch(target) => return Ok(jump(&mut path.place, *target, context.spin)),
            Action::BranchIndexed(index, targets) => {
                let index = self.agree_on(context, path, *index, u32::MAX.into());
                let target = targets
                    .get(index as usize)
                    .ok_or(Fault::InvalidTarget(index))?;
                return Ok(jump(&mut path.place, *target, context.spin));
            }
            Action::Call(call) => {
                let address = self.agree_on(context, path, call.target, u64::MAX);
                path.call(context, call, address)?;
            }
            Action::Return if !path.callers.is_empty() => path.return_to_caller(context.stack),
            Action::Return | Action::Exit => {
                let lanes = std::mem::take(&mut path.lanes);
                context.block.barriers.exit(context.warp, lanes);
                context.block.membership.exit(context.warp, lanes);
            }
            Action::Wait(may_go_on) if may_go_on(context, path.lanes) => path.resume(),
            Action::Wait(_) => return Ok(Some(YieldReason::Spinning)),
            Action::Collective(collective) => self.arrive_at_collective(context, path, collective),
            Action::Barrier(barrier) => arrive_at_barrier(context, path, barrier)?,
            Action::Compute(..) | Action::Step(_) => unreachable!("these ops run straight"),
        }
        Ok(None)
    }

    /// Gives the first lane's value under `mask`, and leaves lanes with another to go later.
    fn agree_on(
        &mut self,
        context: &Context<'_, 'a>,
        path: &mut Path<'a>,
        source: Source,
        mask: u64,
    ) -> u64 {
        let values = context.read(source);
        let value = values[first_lane(path.lanes)] & mask;
        if let Source::Register(_) = source {
            let others = path.lanes & values.lanes_where(|_, each| each & mask != value);
            if others != 0 {
                self.all.push(path.split_off(others));
            }
        }
        value
    }

    fn arrive_at_collective(
        &mut self,
        context: &mut Context<'_, 'a>,
        path: &mut Path<'a>,
        collective: &Collective,
    ) {
        let brought = Exchange {
            values: *context.read(collective.value),
            members: *context.read(collective.members),
        };
        let absent = u64::from(context.live_lanes() & !path.lanes);
        if absent == 0 || path.lanes & brought.members.lanes_where(|_, m| m & absent != 0) == 0 {
            (collective.finish)(context, path.lanes, &brought);
            return path.resume();
        }
        let blank = || {
            Box::new(Exchange {
                values: Row::splat(0),
                members: Row::splat(0),
            })
        };
        let deposits = self.deposits.get_or_insert_with(blank);
        deposits.values.assign(path.lanes, &brought.values);
        deposits.members.assign(path.lanes, &brought.members);
        path.state = State::AtCollective;
    }

    /// Lanes meet if they name the same members, even from different instructions.
    fn finish_collectives(&mut self, context: &mut Context<'_, 'a>) {
        let Some(deposits) = &self.deposits else {
            return;
        };
        let waiting = self
            .all
            .iter()
            .filter(|path| path.state == State::AtCollective);
        let mut undecided = waiting.fold(0, |lanes, path| lanes | path.lanes);
        let mut met = 0;
        while undecided != 0 {
            let members = deposits.members[first_lane(undecided)] as Lanes;
            let alike = undecided & deposits.members.lanes_where(|_, m| m as Lanes == members);
            if members & context.live_lanes() & !alike == 0 {
                met |= alike;
            }
            undecided &= !alike;
        }
        for index in 0..self.all.len() {
            let path = &mut self.all[index];
            if let Action::Collective(collective) = &path.place.op().action
                && path.lanes & met != 0
            {
                let unmet = path.lanes & !met;
                let still_waiting = (unmet != 0).then(|| path.split_off(unmet));
                context.place = path.place;
                (collective.finish)(context, path.lanes, deposits);
                path.resume();
                self.all.extend(still_waiting);
            }
        }
    }

    fn leave_barriers(&mut self, context: &mut Context<'_, 'a>) {
        let (released, votes) = context.block.barriers.take_released(context.warp);
        for path in self
            .all
            .iter_mut()
            .filter(|path| path.lanes & released != 0)
        {
            if let Action::Barrier(barrier) = &path.place.op().action
                && let Some(reduction) = &barrier.reduction
            {
                let result = (reduction.result)(votes.yes, votes.threads);
                context.place = path.place;
                let row = context.register(reduction.destination);
                each_lane(path.lanes).for_each(|lane| row[lane] = result);
            }
            path.resume();
        }
    }
}

fn arrive_at_barrier(
    context: &mut Context<'_, '_>,
    path: &mut Path<'_>,
    barrier: &Barrier,
) -> Result<(), Fault> {
    let scalar = |source| context.read(source)[first_lane(path.lanes)] as u32;
    let votes = barrier
        .reduction
        .as_ref()
        .map(|each| context.read(each.predicate));
    let arrival = Arrival {
        warp: context.warp,
        lanes: path.lanes,
        yes: path.lanes & votes.map_or(0, Row::true_lanes),
        expected_threads: barrier.threads.map(scalar),
        waits: barrier.waits,
    };
    let id = barrier.id.map(scalar);
    if barrier.waits {
        path.state = State::AtBarrier;
    } else {
        path.resume();
    }
    context.block.barriers.arrive(id, &arrival)
}

#[inline(always)]
fn jump(place: &mut Place<'_>, target: usize, spin: &mut SpinDetector) -> Option<YieldReason> {
    let from = std::mem::replace(&mut place.pc, target);
    if target <= from {
        spin.backward_branch()
    } else {
        None
    }
}

enum Stop {
    /// The lanes have reached or passed others.
    CaughtUp,
    Paused(YieldReason),
    /// These lanes are to run the next op, which only the scheduler can.
    Control(Lanes),
}

/// Runs `lanes` for as long as they stay together and behind `meeting_rank`.
#[multiversion(targets("x86_64+avx2+fma"))]
fn run_straight<'w, 'a>(
    context: &mut Context<'w, 'a>,
    lanes: Lanes,
    meeting_rank: u32,
) -> Result<Stop, Fault> {
    let mut result = Row::splat(0);
    let mut op = context.place.op();
    loop {
        context.grid.instructions += u64::from(op.counted);
        let active = match op.guard {
            Some(guard) => lanes & (context.read(guard.predicate.into()).true_lanes() ^ guard.flip),
            None => lanes,
        };
        match &op.action {
            _ if active == 0 => context.place.pc += 1,
            &Action::Compute(f, to, sources)
                if active == ALL_LANES && !sources.contains(&to.into()) =>
            {
                let (out, [a, b, c]) = context.register_and_others(to, sources);
                f(out, a, b, c);
                context.place.pc += 1;
            }
            &Action::Compute(f, to, [a, b, c]) => {
                f(
                    &mut result,
                    context.read(a),
                    context.read(b),
                    context.read(c),
                );
                context.write(to, active, &result);
                context.place.pc += 1;
            }
            Action::Step(step) => {
                step(context, active)?;
                context.place.pc += 1;
                if std::mem::take(&mut context.grid.is_loading) {
                    return Ok(Stop::Paused(YieldReason::Loading));
                }
            }
            &Action::Branch(target) if active == lanes => {
                if let Some(pause) = jump(&mut context.place, target, context.spin) {
                    return Ok(Stop::Paused(pause));
                }
            }
            _ => return Ok(Stop::Control(active)),
        }
        op = context.place.op();
        if op.rank >= meeting_rank {
            return Ok(Stop::CaughtUp);
        }
    }
}
