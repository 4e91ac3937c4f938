//! What users install from: an archive that is laid out as a prefix, such as `~/.local`, and a wheel.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{glibc, manual, notices, toolkit, wheel};

const NAME: &str = concat!("uvmprof-", env!("CARGO_PKG_VERSION"), "-x86_64-linux");
const EXECUTABLES: [&str; 2] = ["uvmprof", "uvmprof-cc"];
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/uvmprof"),
    ("fish", "share/fish/vendor_completions.d/uvmprof.fish"),
    ("zsh", "share/zsh/site-functions/_uvmprof"),
];
/// What goes from the checkout into `share/doc/uvmprof`.
const DOCUMENTS: [&str; 5] = [
    "LICENSE",
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "docs",
];

pub fn run(shell: &Shell) -> Result<()> {
    let bin = toolkit::build_portable(shell, &["uvmprof"])?;
    let packed = pack(shell, &bin, &crate::target(), notices::write)?;
    toolkit::ensure_nvcc(shell)?;
    try_out(shell, &packed)?;
    for file in packed {
        let mebibytes = file.metadata()?.len().div_ceil(1 << 20);
        eprintln!("Packed {} ({mebibytes} MiB)", file.display());
    }
    Ok(())
}

/// Packs the executables in `bin` into an archive and a wheel in `folder`. `notices` adds to its documents.
pub fn pack(
    shell: &Shell,
    bin: &Path,
    folder: &Path,
    notices: fn(&Shell, &Path) -> Result<()>,
) -> Result<[PathBuf; 2]> {
    let prefix = folder.join(NAME);
    shell.remove_path(&prefix)?;
    let (strip, stripped) = (
        toolkit::portable("strip")?,
        shell.create_dir(prefix.join("bin"))?,
    );
    for name in EXECUTABLES {
        // Symbols stay, for backtraces.
        cmd!(
            shell,
            "{strip} --strip-debug {bin}/{name} -o {stripped}/{name}"
        )
        .run()?;
    }
    glibc::require_old(shell, &prefix)?;

    for (name, path) in COMPLETIONS {
        let script = cmd!(shell, "{bin}/uvmprof completions {name}").output()?;
        shell.write_file(prefix.join(path), script.stdout)?;
    }
    let manuals = shell.create_dir(prefix.join("share/man/man1"))?;
    cmd!(shell, "{bin}/uvmprof man-pages {manuals}").run()?;
    let help = cmd!(shell, "{bin}/uvmprof-cc --uvmprof-help").read()?;
    shell.write_file(manuals.join("uvmprof-cc.1"), wrapper_man_page(&help))?;

    let documents = shell.create_dir(prefix.join("share/doc/uvmprof"))?;
    let ours = DOCUMENTS.map(|name| crate::root().join(name));
    cmd!(shell, "cp -R {ours...} {documents}").run()?;
    notices(shell, &documents)?;

    let archive = folder.join(format!("{NAME}.tar.gz"));
    let anonymous = ["--sort=name", "--owner=0", "--group=0", "--mode=u+rw,go=rX"];
    cmd!(
        shell,
        "tar -C {folder} {anonymous...} -czf {archive} {NAME}"
    )
    .run()?;
    let wheel = wheel::pack(shell, &prefix, folder)?;
    shell.remove_path(prefix)?;
    Ok([archive, wheel])
}

/// As a new user would: from the archive alone, outside the checkout, with an empty cache.
pub fn try_out(shell: &Shell, [archive, wheel]: &[PathBuf; 2]) -> Result<()> {
    let scratch = shell.create_temp_dir()?;
    let prefix = shell.create_dir(scratch.path().join(".local"))?;
    let _folder = shell.push_dir(&prefix);
    let path = shell.var_os("PATH").unwrap_or_default();
    let path = env::join_paths(
        [prefix.join("bin")]
            .into_iter()
            .chain(env::split_paths(&path)),
    )?;
    let _variables = [
        shell.push_env("HOME", scratch.path()),
        shell.push_env("UVMPROF_HOME", scratch.path().join("cache")),
        shell.push_env("PATH", path),
    ];
    cmd!(shell, "tar xf {archive} --strip-components=1").run()?;
    cmd!(shell, "{prefix}/bin/uvmprof doctor --virtual-gpus 2").run()?;

    let complete = format!(
        "source {}; COMP_WORDS=(uvmprof run --virtual-g); COMP_CWORD=2; _uvmprof uvmprof --virtual-g run; echo $COMPREPLY",
        COMPLETIONS[0].1
    );
    let completed = cmd!(shell, "bash -c {complete}").read()?;
    ensure!(
        completed == "--virtual-gpus",
        "bash completes to {completed:?}"
    );
    for (path, phrase) in [
        ("share/man/man1/uvmprof-run.1", r"\-\-virtual\-gpus"),
        ("share/man/man1/uvmprof-cc.1", r"\-\-uvmprof\-host"),
        ("share/doc/uvmprof/LICENSE", "MIT"),
    ] {
        ensure!(
            shell.read_file(path)?.contains(phrase),
            "{path} lacks {phrase:?}"
        );
    }

    let documents = prefix.join("share/doc/uvmprof");
    for (page, folder) in [
        ("README.md", documents.clone()),
        ("docs/reference.md", documents.clone()),
        (
            "docs/tutorial.md",
            shell.create_dir(scratch.path().join("empty"))?,
        ),
    ] {
        let _folder = shell.push_dir(folder);
        manual::follow(shell, &documents.join(page))?;
    }
    let _folder = shell.push_dir(scratch.path().join("empty"));
    wheel::try_out(shell, wheel)
}

/// `uvmprof-cc` takes another program's options, so clap does not know it.
fn wrapper_man_page(help: &str) -> String {
    let lines = help
        .lines()
        .map(|line| format!("\\&{}\n", line.replace('\\', "\\e").replace('-', "\\-")));
    format!(
        ".TH uvmprof-cc 1\n.SH NAME\nuvmprof\\-cc \\- compile CUDA with uvmprof's probes\n\
         .SH DESCRIPTION\n.nf\n{}.fi\n.SH SEE ALSO\n.BR uvmprof (1)\n",
        String::from_iter(lines)
    )
}
