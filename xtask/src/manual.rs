//! Holds the manual to its word.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

/// Runs a page's `console` blocks, in order. A line that starts with `$ ` is a command, which must
/// succeed. Any lines after it are all that it prints, where `...` stands for any lines.
pub fn follow(shell: &Shell, page: &Path) -> Result<()> {
    let text = shell.read_file(page)?;
    let blocks = text.split("```console").skip(1);
    let blocks = blocks.filter_map(|block| Some(block.split_once("```")?.0));
    let steps = Vec::from_iter(blocks.flat_map(|block| block.split("\n$ ").skip(1)));
    ensure!(!steps.is_empty(), "{} has no command", page.display());
    for step in steps {
        let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
        eprintln!("$ {command}");
        let script = format!("exec 2>&1\n{command}");
        let output = cmd!(shell, "bash -c {script}").ignore_status().output()?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let place = format!("{}: `{command}`", page.display());
        ensure!(
            output.status.success(),
            "{place} ended with {} and printed\n{printed}",
            output.status
        );
        if !expected.trim().is_empty() {
            snapbox::assert_data_eq!(printed.trim_end(), expected.trim_end());
        }
    }
    Ok(())
}

/// Fails at a link to a file or heading that the manual lacks.
pub fn check_links(shell: &Shell) -> Result<()> {
    let pages = cmd!(
        shell,
        "git ls-files --cached --others --exclude-standard *.md"
    )
    .quiet()
    .read()?;
    for page in pages
        .lines()
        .map(Path::new)
        .filter(|it| shell.path_exists(it))
    {
        let text = shell.read_file(page)?;
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.into()
            } else {
                page.with_file_name(file)
            };
            let has_anchor = || {
                shell
                    .read_file(&target)
                    .is_ok_and(|text| text.lines().filter_map(anchor_of).any(|it| it == anchor))
            };
            ensure!(
                shell.path_exists(&target) && (anchor.is_empty() || has_anchor()),
                "{} links to {link}, which is not there",
                page.display()
            );
        }
    }
    Ok(())
}

fn anchor_of(line: &str) -> Option<String> {
    let heading = line.strip_prefix('#')?.trim_start_matches('#').trim();
    let kept = heading.replace(|it: char| !it.is_alphanumeric() && !" -_".contains(it), "");
    Some(kept.to_lowercase().replace(' ', "-"))
}
