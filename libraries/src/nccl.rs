//! NCCL. A rank's kernel touches its own buffers; what goes between ranks is in NCCL's.

use crate::call::Call;
use crate::footprint::Access::{self, Read, Write};
use crate::footprint::{Array, Footprint};

/// By `ncclDataType_t`.
const ELEMENT_BYTES: [i64; 12] = [1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1];

/// How many times the call's count a buffer holds.
#[derive(Clone, Copy)]
pub enum Share {
    Nothing,
    One,
    /// One for each rank.
    All,
    OneAtRoot,
    AllAtRoot,
    OneElsewhere,
}

pub fn collective(
    call: &Call<'_>,
    footprint: &mut Footprint,
    sent: Share,
    received: Share,
) -> Option<()> {
    let ([ranks], [rank]) = (
        call.ask(c"ncclCommCount", "comm")?,
        call.ask(c"ncclCommUserRank", "comm")?,
    );
    let is_root = u64::from(call.flag("root") == Some(rank as u32));
    let count = ["count", "sendcount", "recvcount"]
        .into_iter()
        .find_map(|it| call.word(it))?;
    let element = *ELEMENT_BYTES.get(call.flag("datatype")? as usize)?;
    let mut add = |access: Access, name, share| {
        let times = match share {
            Share::Nothing => return Some(()),
            Share::One => 1,
            Share::All => ranks,
            Share::OneAtRoot => is_root,
            Share::AllAtRoot => is_root * ranks,
            Share::OneElsewhere => 1 - is_root,
        };
        footprint.add_whole(
            access,
            Array(call.word(name).or(call.word("buff"))?, element),
            count.checked_mul(times)?,
        )
    };
    add(Read, "sendbuff", sent)?;
    add(Write, "recvbuff", received)
}
