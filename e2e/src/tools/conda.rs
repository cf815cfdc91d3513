//! Packages from conda-forge.

use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};

use super::download::Downloader;
use super::pins::{CONDA_PACKAGES, HELM_3};

const CHANNEL_VARIABLE: &str = "PODPATH_CONDA_CHANNEL";

pub fn install(downloader: &Downloader, prefix: &Path) -> Result<()> {
    let name = std::env::var(CHANNEL_VARIABLE).unwrap_or_else(|_| "conda-forge".to_owned());
    let channel = Channel::from_str(name, &ChannelConfig::default_with_root_dir(prefix.to_owned()));
    let base = channel.context(CHANNEL_VARIABLE)?.platform_url(Subdir::Linux64);
    let install = |(file, checksum): &(&str, &str)| {
        let bytes = downloader.get_checked(file, &format!("{base}{file}"), checksum)?;
        unpack(file, &bytes, prefix).with_context(|| format!("cannot unpack {file}"))
    };
    install(&HELM_3)?;
    std::fs::rename(prefix.join("bin/helm"), prefix.join("bin/helm3"))?;
    CONDA_PACKAGES.iter().try_for_each(install)
}

fn unpack(file: &str, bytes: &[u8], prefix: &Path) -> Result<()> {
    let Some(package) = file.strip_suffix(".conda") else {
        return Ok(tar::Archive::new(bzip2::read::BzDecoder::new(bytes)).unpack(prefix)?);
    };
    let mut outer = zip::ZipArchive::new(Cursor::new(bytes))?;
    let files = zstd::Decoder::new(outer.by_name(&format!("pkg-{package}.tar.zst"))?)?;
    Ok(tar::Archive::new(files).unpack(prefix)?)
}
