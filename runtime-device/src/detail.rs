//! The probes that count accesses, and that choose a bitmap by the clock.

use crate::code::COUNT_FUNCTION;
use crate::layout::TALLY_SHIFT;
use crate::template::{fill_one_line, template};
use crate::{Access, Probes};

/// In a tally's key, the bits below these say which pages it is for.
const SITE_SHIFT: u32 = 47 - TALLY_SHIFT;

/// Accesses that are counted together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    pub access: Access,
    /// The [number](crate::line_number) of their source line.
    pub source: u32,
}

impl Site {
    /// Its part of a tally's key. It is never 0.
    pub(crate) fn key(self) -> String {
        let key = u64::from(self.source) << 32 | (self.access as u64 + 1) << SITE_SHIFT;
        format!("{key:#x}")
    }

    /// With the tally's first address.
    pub(crate) fn from_key(key: u64) -> (Self, u64) {
        let access = match key >> SITE_SHIFT & 3 {
            1 => Access::Read,
            2 => Access::Write,
            _ => Access::Update,
        };
        let source = (key >> 32) as u32;
        (
            Self { access, source },
            (key % (1 << SITE_SHIFT)) << TALLY_SHIFT,
        )
    }
}

impl Probes {
    /// What a module needs for detailed probes, which need sm_70.
    pub fn detail_functions(&self) -> String {
        // Before sm_80, only lanes with the same words go together.
        let join_words = match self.sm {
            80.. => "redux.sync.or.b32 %words, %words, %group;",
            _ => "match.any.sync.b32 %t, %words, %lanes; and.b32 %group, %group, %t;",
        };
        let arguments = [
            ("join_words", join_words),
            ("add_to_tally", template!("add_to_tally")),
            ("publish", template!("publish")),
        ];
        let marks = self.by_access.each_ref().map(|parts| &*parts.mark_now);
        fill_one_line(template!("count"), &arguments) + " " + &marks.join(" ")
    }

    /// Like [`Self::one_page`] for an access of so many `bytes`, or else like [`Self::span`]. It
    /// leaves the counting to the scout if the access `is_scouted`.
    pub fn detailed(
        &self,
        site: Site,
        locate: &str,
        bytes: Option<u32>,
        is_scouted: bool,
    ) -> String {
        let (name, key) = (&self.by_access[site.access as usize].name, site.key());
        let arguments = "%uvmprof_arena, %uvmprof_address";
        let mark = format!("call {name}_now, ({arguments});");
        let unless_marking = "@!%uvmprof_marking bra $uvmprof_done;";
        self.framed(&match bytes {
            Some(_) if is_scouted => format!("{unless_marking} {locate} {mark}"),
            Some(bytes) => {
                let mask = (1_u64 << bytes.div_ceil(4)) - 1;
                format!(
                    "{locate} @%uvmprof_counting call {COUNT_FUNCTION}, ({arguments}, {key}, {mask}); \
                     @%uvmprof_marking {mark}"
                )
            }
            None => format!(
                "{locate} @%uvmprof_counting call {COUNT_FUNCTION}_span, \
                 ({arguments}, {key}, %uvmprof_bytes, 0, 0); {unless_marking} {}",
                self.span.replace("${mark}", &mark)
            ),
        })
    }
}
