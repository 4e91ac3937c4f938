//! Unpacks pinned conda-forge packages, with no conda or Python on the machine.

use std::fs;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rattler_conda_types::{Channel, ChannelConfig};
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

const ATTEMPTS: usize = 3;

/// Gives the folder with the packages of `xtask/packages/NAME.sha256`, fetching them if need be.
pub fn packages(name: &str) -> Result<PathBuf> {
    let list = fs::read_to_string(crate::root().join(format!("xtask/packages/{name}.sha256")))?;
    let folder = crate::target().join("tools").join(name);
    let receipt = folder.join("packages.sha256");
    if fs::read_to_string(&receipt).is_ok_and(|unpacked| unpacked == list) {
        return Ok(folder);
    }

    eprintln!(
        "Fetching {name} from conda-forge into {}, under its own licence",
        folder.display()
    );
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    let channel = Channel::from_str(
        "conda-forge",
        &ChannelConfig::default_with_root_dir(folder.clone()),
    )?;
    // ureq's own choice takes minutes to compile, and the packages are public and pinned.
    #[allow(deprecated)]
    let cryptography = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(cryptography.into())
        .root_certs(RootCerts::PlatformVerifier)
        .build();
    let agent = ureq::Agent::config_builder()
        .tls_config(tls)
        .build()
        .new_agent();
    for (digest, file) in list.lines().filter_map(|line| line.split_once("  ")) {
        let url = channel.base_url.url().join(file)?;
        let attempt = || download(&agent, url.as_str(), digest);
        let package = (1..ATTEMPTS).fold(attempt(), |result, _| result.or_else(|_| attempt()));
        unpack(
            package.with_context(|| format!("cannot fetch {url}"))?,
            &folder,
        )
        .with_context(|| format!("cannot unpack {file}"))?;
    }
    fs::write(receipt, list)?;
    Ok(folder)
}

fn download(agent: &ureq::Agent, url: &str, digest: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    agent
        .get(url)
        .call()?
        .into_body()
        .into_reader()
        .read_to_end(&mut bytes)?;
    ensure!(
        hex::encode(Sha256::digest(&bytes)) == digest,
        "its checksum is not the pinned one"
    );
    Ok(bytes)
}

/// A `.conda` file is a zip, with the files to install in `pkg-*.tar.zst`.
fn unpack(package: Vec<u8>, folder: &Path) -> Result<()> {
    let mut reader = Cursor::new(package);
    let mut zip = zip::ZipArchive::new(&mut reader)?;
    let payload = zip
        .file_names()
        .position(|name| name.is_ok_and(|name| name.starts_with("pkg-")))
        .context("it has no payload")?;
    Ok(tar::Archive::new(zstd::Decoder::new(zip.by_index(payload)?)?).unpack(folder)?)
}
