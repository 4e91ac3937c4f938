//! The lists in `docs/settings.md` are those of the table.

use std::path::Path;
use std::{env, fs};

use uvmprof_settings::{ALL, Reader, Setting};

const HEADER: &str = "| Variable | Flag of `run` | Value | Meaning |\n|---|---|---|---|\n";

fn row(setting: &Setting) -> String {
    let short = setting.short_flag.map(|letter| format!("-{letter}"));
    let long = setting.flags.iter().map(|flag| format!("--{flag}"));
    let spelt = |flag| format!("`{}`", format!("{flag} {}", setting.value_name).trim_end());
    let flags = Vec::from_iter(short.into_iter().chain(long).map(spelt)).join(", ");
    let meaning = format!("{}. {}", setting.summary, setting.details);
    let (kind, meaning) = (&setting.kind, meaning.trim_end());
    format!("| `{setting}` | {flags} | {kind} | {meaning} |\n")
}

#[test]
fn the_manual_lists_every_setting_as_the_table_has_it() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/settings.md");
    let page = fs::read_to_string(&path).unwrap();
    let mut parts = page.split(HEADER);
    let mut expected = parts.next().unwrap().to_owned();
    for reader in [Reader::Runtime, Reader::VirtualGpus, Reader::Commands] {
        let part = parts.next().expect("the page has a list for each reader");
        expected += HEADER;
        expected.extend(ALL.iter().filter(|it| it.reader == reader).map(row));
        expected.extend(
            part.split_inclusive('\n')
                .skip_while(|line| line.starts_with('|')),
        );
    }
    if env::var_os("UPDATE_MANUAL").is_some() {
        return fs::write(path, expected).unwrap();
    }
    assert_eq!(page, expected, "run this test with UPDATE_MANUAL=1");
}
