//! Instructions at which threads meet: barriers, and exchanges within a warp.

use super::atomic::reduction;
use crate::code::{Action, Barrier, Collective, Exchange, Finish, Reduction, Register, Source};
use crate::decode::{Decoded, Decoder};
use crate::row::{LaneValue, Lanes, Row, each_lane, first_lane};
use crate::run::Context;
use crate::types::{Type, low_mask};

/// `bar{.cta}.sync a{, b}`, `.arrive a, b`, `.red.op.type d, a{, b}, p` and `.warp.sync members`
pub(super) fn barrier(d: &mut Decoder<'_>) -> Decoded {
    if d.flag("cluster") {
        return super::cluster::barrier(d);
    }
    if d.flag("warp") {
        let nothing = d.constant(0);
        return meet(d, nothing, Box::new(|_, _, _| {}));
    }
    d.ignore(&["cta", "aligned"]);
    let mode = d.mode(&["sync", "arrive", "red"])?;
    let destination = (mode == "red").then(|| d.destination()).transpose()?;
    let id = Some(d.source(Type::U32)?);
    let has_count = d.operands_left() > usize::from(destination.is_some());
    let threads = has_count.then(|| d.source(Type::U32)).transpose()?;
    let reduction = destination.map(|destination| {
        d.ty()?;
        let result: fn(u32, u32) -> u64 = match d.mode(&["popc", "and", "or"])? {
            "popc" => |yes, _| yes.into(),
            "and" => |yes, threads| (yes == threads).to_lane(),
            _ => |yes, _| (yes != 0).to_lane(),
        };
        Ok(Reduction {
            predicate: d.source(Type::PREDICATE)?,
            destination,
            result,
        })
    });
    let (waits, reduction) = (mode != "arrive", reduction.transpose()?);
    d.emit(Action::Barrier(Box::new(Barrier {
        id,
        threads,
        waits,
        reduction,
    })));
    Ok(())
}

/// Takes `.sync` and the member mask. The older forms without them use the active lanes.
fn meet(d: &mut Decoder<'_>, value: Source, finish: Box<Finish>) -> Decoded {
    let members = if d.flag("sync") {
        d.source(Type::U32)?
    } else {
        let active = d.temporary();
        write_active_lanes(d, active);
        active.into()
    };
    d.emit(Action::Collective(Box::new(Collective {
        value,
        members,
        finish,
    })));
    Ok(())
}

fn write_active_lanes(d: &mut Decoder<'_>, to: Register) {
    d.step(move |context, lanes| {
        context.write(to, lanes, &Row::splat(lanes.into()));
        Ok(())
    });
}

/// `activemask.b32 d`
pub(super) fn active_mask(d: &mut Decoder<'_>) -> Decoded {
    d.mode(&["b32"])?;
    let to = d.destination()?;
    write_active_lanes(d, to);
    Ok(())
}

/// Calls `visit` with each set of `lanes` that name the same members, and the live ones of those.
fn each_team(
    context: &mut Context<'_, '_>,
    mut lanes: Lanes,
    exchange: &Exchange,
    visit: &dyn Fn(&mut Context<'_, '_>, Lanes, Lanes),
) {
    while lanes != 0 {
        let members = exchange.members[first_lane(lanes)] as Lanes;
        let team = lanes
            & exchange
                .members
                .lanes_where(|_, each| each as Lanes == members);
        visit(context, team, members & context.live_lanes());
        lanes &= !team;
    }
}

/// Emits a collective in which `result` gives a team one value, and the lanes whose predicate holds.
fn meet_in_teams(
    d: &mut Decoder<'_>,
    (to, predicate): (Register, Option<Register>),
    value: Source,
    result: impl Fn(&Row, Lanes) -> (u64, Lanes) + Send + Sync + 'static,
) -> Decoded {
    let finish = move |context: &mut Context<'_, '_>, lanes, exchange: &Exchange| {
        each_team(context, lanes, exchange, &|context, team, members| {
            let (value, true_lanes) = result(&exchange.values, members);
            context.write(to, team, &Row::splat(value));
            if let Some(predicate) = predicate {
                let truths = Row::from_fn(|lane| (true_lanes >> lane & 1 == 1).to_lane());
                context.write(predicate, team, &truths);
            }
        });
    };
    meet(d, value, Box::new(finish))
}

/// `shfl.sync.mode.b32 d{|p}, a, b, c, members`
pub(super) fn shuffle(d: &mut Decoder<'_>) -> Decoded {
    // The source lane, if valid, from: a lane, its operand, the first lane of its segment, the bits
    // that number lanes within a segment, and the furthest lane allowed.
    let pick: fn(u64, u64, u64, u64, u64) -> Option<u64> = match d
        .mode(&["up", "down", "bfly", "idx"])?
    {
        "up" => |lane, b, _, _, bound| lane.checked_sub(b).filter(|&from| from >= bound),
        "down" => |lane, b, _, _, bound| Some(lane + b).filter(|&from| from <= bound),
        "bfly" => |lane, b, _, _, bound| Some(lane ^ b).filter(|&from| from <= bound),
        _ => |_, b, first, within, bound| Some(first | b & within).filter(|&from| from <= bound),
    };
    let ty = d.ty()?;
    let ((to, predicate), value, [b, c]) =
        (d.destination_pair()?, d.source(ty)?, d.sources(Type::U32)?);
    let finish = move |context: &mut Context<'_, '_>, lanes, exchange: &Exchange| {
        let (b, c) = (context.read(b), context.read(c));
        let (mut values, mut valid) = (exchange.values, Row::splat(0));
        for lane in each_lane(lanes) {
            let within = !(c[lane] >> 8) & 31;
            let first = lane as u64 & !within;
            if let Some(from) = pick(
                lane as u64,
                b[lane] & 31,
                first,
                within,
                first | c[lane] & within,
            ) {
                values[lane] = exchange.values[from as usize];
                valid[lane] = true.to_lane();
            }
        }
        context.write(to, lanes, &values);
        if let Some(predicate) = predicate {
            context.write(predicate, lanes, &valid);
        }
    };
    meet(d, value, Box::new(finish))
}

/// `vote.sync.mode.type d, {!}p, members`
pub(super) fn vote(d: &mut Decoder<'_>) -> Decoded {
    let result: fn(Lanes, Lanes) -> u64 = match d.mode(&["all", "any", "uni", "ballot"])? {
        "all" => |yes, members| (yes == members).to_lane(),
        "any" => |yes, _| (yes != 0).to_lane(),
        "uni" => |yes, members| (yes == 0 || yes == members).to_lane(),
        _ => |yes, _| yes.into(),
    };
    d.ty()?;
    let (to, votes) = (d.destination()?, d.source(Type::PREDICATE)?);
    meet_in_teams(d, (to, None), votes, move |votes, members| {
        (result(votes.true_lanes() & members, members), 0)
    })
}

/// `match.any.sync.type d, a, members` and `match.all.sync.type d{|p}, a, members`
pub(super) fn match_values(d: &mut Decoder<'_>) -> Decoded {
    let (all, ty) = (d.mode(&["any", "all"])? == "all", d.integer_type()?);
    let (destinations, value) = (d.destination_pair()?, d.source(ty)?);
    let mask = low_mask(ty.bits);
    let like_first = move |values: &Row, lanes: Lanes| {
        let first = values[first_lane(lanes)];
        values.lanes_where(|_, each| (each ^ first) & mask == 0)
    };
    if all {
        return meet_in_teams(d, destinations, value, move |values, members| {
            let agreed = if members & !like_first(values, members) == 0 {
                members
            } else {
                0
            };
            (agreed.into(), agreed)
        });
    }
    let finish = move |context: &mut Context<'_, '_>, mut lanes: Lanes, exchange: &Exchange| {
        let live = context.live_lanes();
        while lanes != 0 {
            let alike = like_first(&exchange.values, lanes);
            let result = |lane: usize, _| exchange.members[lane] & u64::from(alike & live);
            context
                .register(destinations.0)
                .update(lanes & alike, result);
            lanes &= !alike;
        }
    };
    meet(d, value, Box::new(finish))
}

/// `redux.sync.op.type d, a, members`
pub(super) fn reduce(d: &mut Decoder<'_>) -> Decoded {
    let operation = reduction(d.mode(&["add", "min", "max", "and", "or", "xor"])?);
    let ty = d.integer_type()?;
    let (to, value) = (d.destination()?, d.source(ty)?);
    meet_in_teams(d, (to, None), value, move |values, members| {
        let values = each_lane(members).map(|lane| ty.value(values[lane]));
        (values.reduce(operation).unwrap_or(0) as u64, 0)
    })
}

/// `elect.sync d|p, members`
pub(super) fn elect(d: &mut Decoder<'_>) -> Decoded {
    let (destinations, nothing) = (d.destination_pair()?, d.constant(0));
    meet_in_teams(d, destinations, nothing, |_, members| {
        let leader = first_lane(members);
        (leader as u64, 1 << leader)
    })
}
