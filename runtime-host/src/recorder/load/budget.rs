//! A bound on the PTX that the driver has to compile because of us. Some libraries hold hundreds
//! of megabytes, which it would otherwise never look at.

use std::collections::BTreeMap;

use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::refusal::Refusal;
use crate::os::settings;

pub fn is_on() -> bool {
    settings::probes_are_on() && settings::load_mebibytes() > 0
}

/// Each file has an allowance of its own, so that no library uses up the program's.
pub fn spend(file: Option<&Path>, bytes: u64) -> Result<(), Refusal> {
    static SPENT: Mutex<BTreeMap<Option<PathBuf>, u64>> = Mutex::new(BTreeMap::new());
    let (mut all, mebibytes) = (SPENT.lock(), u64::from(settings::load_mebibytes()));
    let spent = all.entry(file.map(PathBuf::from)).or_default();
    if spent.saturating_add(bytes) > mebibytes << 20 {
        return Err(Refusal::TooLarge(mebibytes));
    }
    *spent += bytes;
    Ok(())
}
