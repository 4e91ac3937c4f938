//! Probes, each as a single line of PTX.
//!
//! ```text
//! hit path    does the page have this grid's tag?               tag.ptx
//! miss path   store its tag, find its bitmap, set its bit       miss.ptx
//! ```

use crate::layout::{PAGE_SHIFT, PAGES_PER_WORD, TAG_PARTS, VERSION};
use crate::template::{fill_one_line, template};

/// Tests that share a branch. Each needs a predicate, of which a thread has seven.
const TESTS_PER_BRANCH: usize = 4;
const UNLESS_OFF: &str = "@%uvmprof_off bra $uvmprof_done;";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// An atomic: a read and a write.
    Update,
}

/// Where a probe's code goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// The hit path in place, and the miss path in one of [`Probes::functions`].
    MissCalled,
    /// Both in place, where a call would cost too much or break the code around it.
    InPlace,
    /// Both in the function, for code that is not optimised and would take long to assemble.
    AllCalled,
}

/// Accesses at constant offsets from one register, which leave out no page between their ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccessRange<'a> {
    pub access: Access,
    pub base: &'a str,
    pub first: i64,
    pub last: i64,
    /// The predicate under which lanes make them, and whether it is negated.
    pub guard: Option<(&'a str, bool)>,
    /// Whether the address may lie in another state space.
    pub generic: bool,
}

impl AccessRange<'_> {
    /// Lanes seldom cross a page within this many bytes, so the far end needs no look-up of its own.
    pub const WIDEST: u64 = 512;

    /// Puts its first address in `%uvmprof_address`, unless the lane makes no access.
    pub fn locate(&self) -> String {
        let mut code = self.guard.map_or_else(String::new, |(guard, negated)| {
            format!(
                "@{}{guard} bra $uvmprof_done; ",
                if negated { "" } else { "!" }
            )
        });
        code += &format!("add.s64 %uvmprof_address, {}, {};", self.base, self.first);
        if self.generic {
            code += " isspacep.global %uvmprof_skip, %uvmprof_address; @!%uvmprof_skip bra $uvmprof_done;";
        }
        code
    }
}

/// One address of a range, and the code that sets `${missed}` for it.
struct Test<'a> {
    range: &'a AccessRange<'a>,
    offset: i64,
    code: String,
}

/// The filled templates for one kind of access.
pub(crate) struct Parts {
    /// What the names of its functions start with.
    pub name: String,
    tag: String,
    miss: String,
    pub mark_row: String,
    pub mark_now: String,
}

/// For one architecture.
pub struct Probes {
    pub(crate) sm: u32,
    pub(crate) by_access: [Parts; 3],
    frame: String,
    pub(crate) span: String,
}

impl Probes {
    pub fn new(sm: u32) -> Self {
        let accesses = [Access::Read, Access::Write, Access::Update];
        Self {
            sm,
            by_access: accesses.map(|access| Parts::new(access, sm)),
            frame: fill_one_line(template!("probe"), &[("scratch", template!("scratch"))]),
            span: fill_one_line(template!("span"), &[]),
        }
    }

    /// What a module needs for probes of this style.
    pub fn functions(&self, style: Style) -> String {
        let function = |parts: &Parts| {
            let page = match style {
                Style::AllCalled => parts.check(Style::InPlace),
                _ => parts.miss.clone(),
            };
            let arguments = [
                ("name", &*parts.name),
                ("scratch", template!("scratch")),
                ("grid", template!("grid")),
                ("page", &page),
                ("row", &parts.mark_row),
            ];
            fill_one_line(template!("functions"), &arguments)
        };
        self.by_access.each_ref().map(function).join(" ")
    }

    /// `locate` sets `%uvmprof_address` to a global address, or branches to `$uvmprof_done` if the
    /// lane makes no access. It may use `%uvmprof_skip` and `%uvmprof_t`.
    pub fn one_page(&self, access: Access, style: Style, locate: &str) -> String {
        let check = self.by_access[access as usize].check(style);
        self.framed(&format!("{UNLESS_OFF} {locate} {check}"))
    }

    /// Like [`Self::one_page`], for an access that may span pages. `locate` also sets
    /// `%uvmprof_bytes`.
    pub fn span(&self, access: Access, style: Style, locate: &str) -> String {
        let check = self.by_access[access as usize].check(style);
        let span = self.span.replace("${mark}", &check);
        self.framed(&format!("{UNLESS_OFF} {locate} {span}"))
    }

    /// Probes them all. Their look-ups overlap, and while all hit they share one branch. None may be
    /// wider than [`AccessRange::WIDEST`].
    pub fn group(&self, ranges: &[AccessRange<'_>], style: Style) -> String {
        let tests: Vec<_> = ranges.iter().map(|each| self.tests(each)).collect();
        let mut body = format!(".reg .pred %uvmprof_missed<{TESTS_PER_BRANCH}>; {UNLESS_OFF}");
        let mut batch = Vec::new();
        for tests in tests {
            if batch.len() + tests.len() > TESTS_PER_BRANCH {
                body += &self.behind_one_branch(&std::mem::take(&mut batch), style);
            }
            batch.extend(tests);
        }
        self.framed(&(body + &self.behind_one_branch(&batch, style)))
    }

    fn tests<'a>(&self, range: &'a AccessRange<'a>) -> Vec<Test<'a>> {
        let test = |offset, code| Test {
            range,
            offset,
            code,
        };
        let (add, address) = address_of(range, range.first);
        let tag = self.by_access[range.access as usize].tag(address);
        let mut tests = vec![test(range.first, add + &tag)];
        if range.last != range.first {
            let (page, width) = (1 << PAGE_SHIFT, range.last - range.first);
            let crosses = format!(
                "and.b64 %uvmprof_at, {address}, {}; setp.ge.u64 ${{missed}}, %uvmprof_at, {};",
                page - 1,
                page - width
            );
            tests.push(test(range.last, crosses));
        }
        tests
    }

    fn behind_one_branch(&self, tests: &[Test<'_>], style: Style) -> String {
        let (mut hit_path, mut miss_path) = (Vec::new(), Vec::new());
        let mut any = "%uvmprof_missed0";
        for (index, test) in tests.iter().enumerate() {
            let (range, missed) = (test.range, format!("%uvmprof_missed{index}"));
            hit_path.push(test.code.replace("${missed}", &missed));
            if let Some((guard, negated)) = range.guard {
                let not = if negated { "!" } else { "" };
                hit_path.push(format!("and.pred {missed}, {missed}, {not}{guard};"));
            }
            if range.generic {
                let (add, address) = address_of(range, test.offset);
                hit_path.push(format!(
                    "{add}isspacep.global %uvmprof_p, {address}; and.pred {missed}, {missed}, %uvmprof_p;"
                ));
            }
            if index > 0 {
                hit_path.push(format!("or.pred %uvmprof_skip, {any}, {missed};"));
                any = "%uvmprof_skip";
            }
            let (add, address) = address_of(range, test.offset);
            let miss = self.by_access[range.access as usize].miss(style, address);
            miss_path.push(match tests.len() {
                1 => format!("{add}{miss}"),
                _ => format!("{{ @!{missed} bra $uvmprof_hit; {add}{miss} $uvmprof_hit: }}"),
            });
        }
        let (hit_path, miss_path) = (hit_path.join(" "), miss_path.join(" "));
        format!(" {{ {hit_path} @!{any} bra $uvmprof_all_hit; {miss_path} $uvmprof_all_hit: }}")
    }

    pub(crate) fn framed(&self, body: &str) -> String {
        self.frame.replace("${body}", body)
    }
}

/// The code that works out an address, and the register that then holds it.
fn address_of<'a>(range: &AccessRange<'a>, offset: i64) -> (String, &'a str) {
    match offset {
        0 => (String::new(), range.base),
        _ => (
            format!("add.s64 %uvmprof_address, {}, {offset}; ", range.base),
            "%uvmprof_address",
        ),
    }
}

impl Parts {
    fn new(access: Access, sm: u32) -> Self {
        let (name, bits) = match access {
            Access::Read => ("read", 1),
            Access::Write => ("write", 1 << PAGES_PER_WORD),
            Access::Update => ("update", 1 | 1 << PAGES_PER_WORD),
        };
        // Scopes and `match` came with sm_70, and nvcc 12 compiles for sm_52 unless told otherwise.
        let [load, store, reduce, elect] = match sm {
            70.. => [
                "ld.relaxed.cta",
                "st.relaxed.cta",
                "red.relaxed.gpu",
                template!("elect"),
            ],
            _ => [
                "ld.volatile",
                "st.volatile",
                "red",
                template!("elect_before_sm70"),
            ],
        };
        let (first_tag, slot_bits) = TAG_PARTS[access as usize];
        let (first_tag, [bits, slot_bits]) = (
            first_tag.to_string(),
            [bits, slot_bits].map(|it| it.to_string()),
        );
        let name = format!("__uvmprof_v{VERSION}_mark_{name}");
        let shared = [
            ("load", load),
            ("store", store),
            ("reduce", reduce),
            ("elect", elect),
            ("bits", &bits),
            ("first_tag", &first_tag),
            ("slot_bits", &slot_bits),
            ("name", &name),
            ("scratch", template!("scratch")),
            ("slot", template!("slot")),
            ("find_leader", template!("find_leader")),
            ("find_bit", template!("find_bit")),
            ("find_word", template!("find_word")),
            ("set_if_clear", template!("set_if_clear")),
        ];
        let fill = |template, own: &[_]| fill_one_line(template, &[own, &shared].concat());
        let by_sm = [
            ("address", "%uvmprof_address"),
            ("choose_copy", "mov.u32 %uvmprof_t, %smid;"),
        ];
        let by_clock = [("choose_copy", template!("choose_slice"))];
        Self {
            tag: fill(template!("tag"), &[]),
            miss: fill(template!("miss"), &by_sm),
            mark_row: fill(template!("mark_row"), &by_sm),
            mark_now: fill(template!("mark_now"), &by_clock),
            name,
        }
    }

    fn tag(&self, address: &str) -> String {
        self.tag.replace("${address}", address)
    }

    /// Both paths, for the page at `%uvmprof_address`.
    fn check(&self, style: Style) -> String {
        let miss = self.miss(style, "%uvmprof_address");
        if style == Style::AllCalled {
            return miss;
        }
        let tag = self
            .tag("%uvmprof_address")
            .replace("${missed}", "%uvmprof_p");
        format!("{{ {tag} @!%uvmprof_p bra $uvmprof_hit; {miss} $uvmprof_hit: }}")
    }

    fn miss(&self, style: Style, address: &str) -> String {
        let name = &self.name;
        match style {
            Style::InPlace => format!("mov.b64 %uvmprof_address, {address}; {}", self.miss),
            _ => format!("call {name}_page, (%uvmprof_arena, {address});"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Site, scout};

    #[test]
    fn every_placeholder_is_filled() {
        let range = AccessRange {
            access: Access::Write,
            base: "a",
            first: -4,
            last: 4,
            guard: None,
            generic: true,
        };
        let site = Site {
            access: Access::Update,
            source: 7,
        };
        for (sm, style) in [(52, Style::InPlace), (80, Style::MissCalled)] {
            let probes = Probes::new(sm);
            for code in [
                probes.functions(style),
                probes.one_page(Access::Read, style, ""),
                probes.span(Access::Read, style, ""),
                probes.detail_functions(),
                probes.detailed(site, "", None, false),
                probes.group(&[range; 3], style),
                probes.mark_run(&range, 4, style),
                scout::frame(
                    &scout::shorten("s32", &[("a", 1), ("b", 0)], &["lt"]),
                    true,
                    true,
                ),
            ] {
                assert!(!code.contains("${"), "{code}");
            }
        }
    }
}
