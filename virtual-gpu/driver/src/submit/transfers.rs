//! When the host waits for a copy or memset.

use std::sync::Arc;

use uvmprof_virtual_abi::*;

use crate::graph::Work;
use crate::memory::kind::Kind;
use crate::streams::capture;
use crate::streams::stream::Stream;
use crate::work::transfer::{Copy, Fill};

/// Whether the entry point is a synchronous one. Those may still return early, and the others late.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Synchronous,
    Asynchronous,
}

pub fn copy(stream: &Stream, call: Call, description: &Memcpy3D) -> Result {
    match description.extent.is_empty() {
        true => Ok(()),
        false => submit_copy(Copy::new(description)?, stream, call),
    }
}

fn submit_copy(mut copy: Copy, stream: &Stream, call: Call) -> Result {
    let (kinds, captured) = (
        [copy.to.kind(), copy.from.kind()],
        capture::is_capturing(stream)?,
    );
    let waits = match call {
        Call::Synchronous => !(copy.to.needs_no_wait() && copy.from.needs_no_wait()),
        Call::Asynchronous => {
            let within_host = kinds.iter().all(|kind| kind.is_none_or(Kind::is_host));
            !captured && (kinds[0].is_none() || within_host)
        }
    };
    if kinds[1].is_none() && !waits && !captured {
        copy.stage();
    }
    submit(stream, call, Work::Copy(Arc::new(copy)), waits)
}

pub fn fill(stream: &Stream, call: Call, description: &Memset) -> Result {
    if description.width == 0 || description.height == 0 {
        return Ok(());
    }
    let fill = Fill::new(description)?;
    let waits = call == Call::Synchronous && !fill.to.needs_no_wait();
    submit(stream, call, Work::Fill(Arc::new(fill)), waits)
}

fn submit(stream: &Stream, call: Call, work: Work, waits: bool) -> Result {
    if call == Call::Synchronous {
        capture::forbid_on_stream(stream)?;
    }
    match super::work(stream, work)? {
        Some(marker) if waits => {
            marker.wait();
            stream.context.after_waiting()
        }
        _ => Ok(()),
    }
}
