//! Gives the pages of each library call to the epochs of all the kernels that it launched.

use std::collections::HashMap;

use crate::{Evidence, LibraryCall, PageSize, Trace};

pub(crate) fn credit(trace: &mut Trace, calls: Vec<LibraryCall>) -> Result<(), String> {
    if calls.is_empty() {
        return Ok(());
    }
    let epochs =
        HashMap::<_, usize>::from_iter(trace.collections.iter().map(|it| it.launch).zip(0..));
    for call in calls {
        if !trace.names.contains_key(&call.function)
            || call.reads.last().max(call.writes.last()) > Some(PageSize::KiB4.page_at(u64::MAX))
        {
            return Err("a library call has no name or an impossible page".into());
        }
        for id in &call.launches {
            let Some(launch) = trace
                .launches
                .get_mut(id)
                .filter(|it| it.evidence == Evidence::None)
            else {
                continue;
            };
            launch.evidence = Evidence::Arguments;
            trace.library_functions.insert(*id, call.function);
            trace.arguments.insert(*id, call.operands.clone());
            if let Some(index) = epochs.get(trace.merged.get(id).unwrap_or(id)) {
                let epoch = &mut trace.collections[*index];
                epoch.reads |= &call.reads;
                epoch.writes |= &call.writes;
            }
        }
    }
    Ok(())
}
