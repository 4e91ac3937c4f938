//! A bound on the PTX that gets probes as it is loaded. Some libraries hold hundreds of megabytes,
//! of which a run uses little.

use std::collections::BTreeMap;

use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::refusal::Refusal;
use crate::os::settings;

pub fn is_on() -> bool {
    settings::probes_are_on() && settings::load_mebibytes() > 0
}

/// Each file has allowances of its own, so that no library uses up the program's. Code that could
/// get probes later takes none from code that cannot.
pub fn spend(file: Option<&Path>, bytes: u64, can_wait: bool) -> Result<(), Refusal> {
    static SPENT: Mutex<BTreeMap<(Option<PathBuf>, bool), u64>> = Mutex::new(BTreeMap::new());
    let (mut all, mebibytes) = (SPENT.lock(), u64::from(settings::load_mebibytes()));
    let spent = all.entry((file.map(PathBuf::from), can_wait)).or_default();
    if spent.saturating_add(bytes) > mebibytes << 20 {
        return Err(Refusal::TooLarge(mebibytes));
    }
    *spent += bytes;
    Ok(())
}
