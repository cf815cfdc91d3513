//! Packages from conda-forge.

use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};

use super::download::Downloader;
use super::pins::{CONDA_PACKAGES, HELM_3, OLDER_SERVERS};

const CHANNEL_VARIABLE: &str = "PODPATH_CONDA_CHANNEL";

/// The package of the control plane that the environment asks for, unless that is the usual one.
pub(super) fn older_server() -> Result<Option<(&'static str, &'static str)>> {
    let Some(version) =
        std::env::var("PODPATH_KUBERNETES").ok().filter(|version| !["", "1.34"].contains(&&**version))
    else {
        return Ok(None);
    };
    let pinned = OLDER_SERVERS.iter().find(|(minor, _)| *minor == version).map(|(_, package)| Some(*package));
    pinned.with_context(|| format!("PODPATH_KUBERNETES={version} is none of 1.31, 1.33 and 1.34"))
}

pub(super) fn install(downloader: &Downloader, prefix: &Path) -> Result<()> {
    let name = std::env::var(CHANNEL_VARIABLE).unwrap_or_else(|_| "conda-forge".to_owned());
    let channel = Channel::from_str(name, &ChannelConfig::default_with_root_dir(prefix.to_owned()));
    let base = channel.context(CHANNEL_VARIABLE)?.platform_url(Subdir::Linux64);
    let install = |(file, checksum): &(&str, &str)| {
        let bytes = downloader.get_checked(file, &format!("{base}{file}"), checksum)?;
        unpack(file, &bytes, prefix).with_context(|| format!("cannot unpack {file}"))
    };
    install(&HELM_3)?;
    std::fs::rename(prefix.join("bin/helm"), prefix.join("bin/helm3"))?;
    CONDA_PACKAGES.iter().chain(&older_server()?).try_for_each(install)
}

fn unpack(file: &str, bytes: &[u8], prefix: &Path) -> Result<()> {
    let Some(package) = file.strip_suffix(".conda") else {
        return Ok(tar::Archive::new(bzip2::read::BzDecoder::new(bytes)).unpack(prefix)?);
    };
    let mut outer = zip::ZipArchive::new(Cursor::new(bytes))?;
    let files = zstd::Decoder::new(outer.by_name(&format!("pkg-{package}.tar.zst"))?)?;
    Ok(tar::Archive::new(files).unpack(prefix)?)
}
