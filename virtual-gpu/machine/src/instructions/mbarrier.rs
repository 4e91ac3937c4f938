//! `mbarrier`: a barrier in a word of shared memory, which also counts bytes in flight.

use crate::Fault;
use crate::code::{Register, Source};
use crate::decode::{Address, Decoded, Decoder};
use crate::row::{LaneValue, Lanes, Row, each_lane};
use crate::run::{Access, Context, Location};
use crate::types::Type;
use crate::view::Shape;
use crate::window::Window;

const COUNT_BITS: u32 = 20;
const COUNT_MASK: u64 = (1 << COUNT_BITS) - 1;
/// One bit more than a count, because bytes may arrive before they are expected.
const BYTES_MASK: u64 = COUNT_MASK << 1 | 1;
/// The top two bits of an initialised barrier; neither zeroed nor fresh memory has them.
const INITIALISED: u64 = 0b01;

/// The state that an arrival returns is the whole word before it.
#[derive(Clone, Copy)]
struct Barrier {
    phase: u64,
    expected: u64,
    pending: u64,
    bytes: u64,
}

impl Barrier {
    fn from_word(word: u64) -> Result<Self, Fault> {
        if word >> 62 != INITIALISED {
            return Err(Fault::IllegalInstruction("the mbarrier is not initialised"));
        }
        Ok(Self {
            phase: word >> 61 & 1,
            bytes: word >> (2 * COUNT_BITS) & BYTES_MASK,
            expected: word >> COUNT_BITS & COUNT_MASK,
            pending: word & COUNT_MASK,
        })
    }

    fn word(self) -> u64 {
        let counts = (self.expected & COUNT_MASK) << COUNT_BITS | self.pending & COUNT_MASK;
        INITIALISED << 62
            | self.phase << 61
            | (self.bytes & BYTES_MASK) << (2 * COUNT_BITS)
            | counts
    }

    fn after(mut self, change: Change) -> Self {
        self.bytes = self.bytes.wrapping_add(change.bytes) & BYTES_MASK;
        self.expected = self.expected.wrapping_sub(change.dropped);
        self.pending = self.pending.wrapping_sub(change.arrived) & COUNT_MASK;
        if self.pending == 0 && self.bytes == 0 {
            self.phase ^= 1;
            self.pending = self.expected;
        }
        self
    }
}

#[derive(Default, Clone, Copy)]
struct Change {
    arrived: u64,
    dropped: u64,
    /// Newly expected; negative for those that have arrived.
    bytes: u64,
}

fn word_at(address: u64) -> Result<Location, Fault> {
    Location::new(Some(Window::Shared), address).aligned(8)
}

/// Returns the word as it was. A cluster runs on one thread, so this needs no atomic.
fn update(context: &mut Context<'_, '_>, address: u64, change: Change) -> Result<u64, Fault> {
    let (at, mut old) = (word_at(address)?, [0; 8]);
    context.read_bytes(at, &mut old)?;
    let old = u64::from_le_bytes(old);
    let new = Barrier::from_word(old)?.after(change);
    context.write_bytes(at, &new.word().to_le_bytes())?;
    Ok(old)
}

/// Tells the barrier at a generic `address` that `bytes` have arrived.
pub(super) fn complete_bytes(
    context: &mut Context<'_, '_>,
    address: u64,
    bytes: u64,
) -> Result<(), Fault> {
    let bytes = bytes.wrapping_neg();
    update(
        context,
        address,
        Change {
            bytes,
            ..Change::default()
        },
    )
    .map(drop)
}

/// Emits a change by each lane, which depends on that lane's `count`.
fn emit_change(
    d: &mut Decoder<'_>,
    (state, address, count): (Register, Address, Source),
    change: impl Fn(u64) -> Change + Send + Sync + 'static,
) {
    d.step(move |context, lanes| {
        let (addresses, counts) = (context.addresses(&address)?, *context.read(count));
        for lane in each_lane(lanes) {
            context.register(state)[lane] = update(context, addresses[lane], change(counts[lane]))?;
        }
        Ok(())
    });
}

/// `mbarrier.operation{.semantics.scope}{.space}.b64 …`
pub(super) fn mbarrier(d: &mut Decoder<'_>) -> Decoded {
    d.ignore(&[
        "b64",
        "relaxed",
        "release",
        "acquire",
        "cta",
        "cluster",
        "noComplete",
    ]);
    let space = d.space();
    let operation = d.mode(&[
        "init",
        "inval",
        "arrive",
        "arrive_drop",
        "expect_tx",
        "complete_tx",
        "test_wait",
        "try_wait",
        "pending_count",
    ])?;
    let has_result = !matches!(operation, "init" | "inval" | "expect_tx" | "complete_tx");
    let to = if has_result {
        d.destination()?
    } else {
        d.temporary()
    };
    if operation == "pending_count" {
        let state = d.source(Type::U64)?;
        d.per_lane(to, &[state], |[state, ..]| state & COUNT_MASK);
        return Ok(());
    }
    let address = d.address(space)?;
    let operand = match d.operands_left() {
        0 => d.constant(1),
        _ => d.source(Type::U64)?,
    };
    let (operands, none) = ((to, address, operand), Change::default());
    match operation {
        "inval" => {}
        "init" => d.step(move |context, lanes| initialise(context, lanes, &address, operand)),
        "expect_tx" => emit_change(d, operands, move |bytes| Change { bytes, ..none }),
        "complete_tx" => emit_change(d, operands, move |bytes| Change {
            bytes: bytes.wrapping_neg(),
            ..none
        }),
        "test_wait" | "try_wait" => emit_test(d, operands),
        _ => {
            let expects = d.flag("expect_tx");
            emit_change(d, operands, move |count| {
                let (arrived, bytes) = if expects { (1, count) } else { (count, 0) };
                let dropped = if operation == "arrive_drop" {
                    arrived
                } else {
                    0
                };
                Change {
                    arrived,
                    dropped,
                    bytes,
                }
            });
        }
    }
    Ok(())
}

fn initialise(
    context: &mut Context<'_, '_>,
    lanes: Lanes,
    address: &Address,
    count: Source,
) -> Result<(), Fault> {
    let (addresses, counts) = (context.addresses(address)?, *context.read(count));
    each_lane(lanes).try_for_each(|lane| {
        let (expected, pending) = (counts[lane], counts[lane]);
        let barrier = Barrier {
            phase: 0,
            expected,
            pending,
            bytes: 0,
        };
        context.write_bytes(word_at(addresses[lane])?, &barrier.word().to_le_bytes())
    })
}

/// `try_wait` may give up at any time, so it is `test_wait`.
fn emit_test(d: &mut Decoder<'_>, (to, address, state): (Register, Address, Source)) {
    let (by_parity, word) = (d.flag("parity"), d.temporary());
    d.skip_operands();
    let access = Access {
        address,
        shape: Shape::scalar(8),
        weak: false,
    };
    d.step(move |context, lanes| {
        context.load(&access, lanes, &[word])?;
        let (words, states) = (context.read(word.into()), context.read(state));
        let mut complete = Row::splat(0);
        for lane in each_lane(lanes) {
            let awaited = if by_parity {
                states[lane] & 1
            } else {
                Barrier::from_word(states[lane])?.phase
            };
            complete[lane] = (Barrier::from_word(words[lane])?.phase != awaited).to_lane();
        }
        context.write(to, lanes, &complete);
        Ok(())
    });
}

/// `cp.async.mbarrier.arrive{.noinc}{.shared}.b64 [a]`. The copies are complete already, so
/// without `.noinc` it would only undo its own increment.
pub(super) fn arrive_after_copies(d: &mut Decoder<'_>) -> Decoded {
    d.ignore(&["arrive", "b64"]);
    let space = d.space();
    let operands = (d.temporary(), d.address(space)?, d.constant(1));
    if d.flag("noinc") {
        emit_change(d, operands, |arrived| Change {
            arrived,
            ..Change::default()
        });
    }
    Ok(())
}

/// Takes `.mbarrier::complete_tx::bytes` and the barrier of `st.async` or `red.async`, and tells
/// it of the `bytes` that each lane wrote. The forms for global memory have no barrier.
pub(super) fn complete_store(d: &mut Decoder<'_>, written: &Access) -> Decoded {
    d.ignore(&["mbarrier::complete_tx::bytes"]);
    if d.operands_left() > 0 {
        let mut address = d.address(None)?;
        address.window = address.window.or(written.address.window);
        let operands = (
            d.temporary(),
            address,
            d.constant(written.shape.bytes().wrapping_neg()),
        );
        emit_change(d, operands, |bytes| Change {
            bytes,
            ..Change::default()
        });
    }
    Ok(())
}
