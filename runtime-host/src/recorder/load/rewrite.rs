//! One text through the rewriter, in a version of PTX that the driver reads.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use memchr::memmem;
use uvmprof_instrument::ptx::{Options, instrument_bytes};

use super::cache::{Cache, Key};
use super::refusal::Refusal;
use crate::driver;
use crate::os::{loader, settings};

/// A version of the PTX ISA: major and minor.
type Isa = (u16, u16);

/// The oldest with all the instructions of the probes.
const OLDEST: Isa = (6, 2);
/// The newest that each driver reads, from the ISA manual's release history.
const NEWEST: [(u32, Isa); 13] = [
    (12000, (8, 0)),
    (12010, (8, 1)),
    (12020, (8, 2)),
    (12030, (8, 3)),
    (12040, (8, 4)),
    (12050, (8, 5)),
    (12060, (8, 5)),
    (12070, (8, 6)),
    (12080, (8, 7)),
    (12090, (8, 8)),
    (13000, (9, 0)),
    (13010, (9, 1)),
    (13020, (9, 2)),
];

/// Whether PTX or a cubin names a variable of any release's probes.
pub fn has_probes(code: &[u8]) -> bool {
    memmem::find(code, b"__uvmprof_v").is_some()
}

/// False for text with probes, and for NVIDIA's device runtime.
pub fn wants_probes(text: &[u8]) -> bool {
    let has = |marker: &str| memmem::find(text, marker.as_bytes()).is_some();
    has(".version") && !has_probes(text) && !has(" __CNPRT_VERSION_NUMBER__ =")
}

pub struct Probed {
    pub text: Vec<u8>,
    pub isa: Isa,
}

impl Probed {
    pub fn terminated(mut self) -> Vec<u8> {
        self.text.push(0);
        self.text
    }
}

pub struct Rewriter<'a> {
    /// Of each kernel without probes.
    pub registers: &'a HashMap<String, u32>,
    /// `None` if the driver would have read the PTX itself, and so may refuse it for its version.
    pub driver_version: Option<u32>,
    pub has_lowered_a_version: Cell<bool>,
}

impl<'a> Rewriter<'a> {
    pub fn new(
        registers: &'a HashMap<String, u32>,
        has_machine_code: bool,
    ) -> driver::Result<Self> {
        Ok(Self {
            registers,
            driver_version: has_machine_code.then_some(driver::version()?),
            has_lowered_a_version: false.into(),
        })
    }

    pub fn probe(&self, text: &[u8], relocatable: bool) -> Result<Probed, Refusal> {
        let text = &text[..memchr::memchr(0, text).unwrap_or(text.len())];
        let detail = settings::detail().any();
        let settings = format!(
            "{relocatable} {detail} {:?}",
            BTreeMap::from_iter(self.registers)
        );
        let build = loader::own_path();
        let key = Key::of(&[build.as_os_str().as_bytes(), settings.as_bytes(), text]);

        let mut text = match Cache::shared().get(key) {
            Some(cached) => cached,
            None => {
                let options = Options {
                    registers: self.registers.clone(),
                    relocatable,
                    detail,
                    ..Options::default()
                };
                let probed = instrument_bytes(text, &options)?.text;
                Cache::shared().put(key, &probed);
                probed
            }
        };
        let (own, isa) = set_version(&mut text, self.driver_version).unwrap_or((OLDEST, OLDEST));
        self.has_lowered_a_version.update(|has| has || isa < own);
        Ok(Probed { text, isa })
    }
}

/// Machine code runs on any driver of its major version, but PTX needs one as new as its toolkit.
/// Few programs use what is new, and if this one does, the driver refuses it. Gives the
/// version before and after.
fn set_version(text: &mut Vec<u8>, driver_version: Option<u32>) -> Option<(Isa, Isa)> {
    let (place, own) = find_version(&uvmprof_ptx::readable(text))?;
    let newest = NEWEST
        .iter()
        .find(|(driver, _)| Some(*driver) == driver_version);
    let isa = newest
        .map_or(own, |(_, newest)| own.min(*newest))
        .max(OLDEST);
    text.splice(place, format!("{}.{}", isa.0, isa.1).into_bytes());
    Some((own, isa))
}

fn find_version(text: &str) -> Option<(Range<usize>, Isa)> {
    let rest = (text.lines()).find_map(|line| line.trim_start().strip_prefix(".version"))?;
    let number = rest
        .trim_start()
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .next()?;
    let (major, minor) = number.split_once('.')?;
    let start = number.as_ptr() as usize - text.as_ptr() as usize;
    Some((
        start..start + number.len(),
        (major.parse().ok()?, minor.parse().ok()?),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_moves_only_as_far_as_the_driver_and_the_probes_need() {
        for (own, driver, expected) in [
            ("8.8", 12040, "8.4"),
            ("8.0", 12040, "8.0"),
            ("9.10", 13010, "9.1"),
            ("9.4", 13040, "9.4"),
            ("3.2", 12060, "6.2"),
        ] {
            let text =
                |version| format!("// .version 1.0\n .version\t{version}// x\n.target sm_80");
            let mut changed = text(own).into_bytes();
            set_version(&mut changed, Some(driver)).unwrap();
            assert_eq!(changed, text(expected).as_bytes());
        }
    }

    #[test]
    fn nothing_that_the_rewriter_wrote_wants_probes() {
        let plain = ".version 8.0 .target sm_80 .address_size 64 .entry k() { ret; }";
        let probed = instrument_bytes(plain.as_bytes(), &Options::default())
            .unwrap()
            .text;
        assert!(wants_probes(plain.as_bytes()) && !wants_probes(&probed));
    }
}
