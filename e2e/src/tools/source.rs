//! Where the packages of a node come from.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail};
use liblzma::read::XzDecoder;

use super::download::Downloader;
use crate::host::stdout_of;

const MIRROR_VARIABLE: &str = "PODPATH_DEBIAN_MIRROR";
const SOURCE_VARIABLE: &str = "PODPATH_PACKAGES";

#[derive(Clone, Debug)]
pub(super) enum Source {
    /// A release of Debian on a mirror, whatever this machine runs.
    Debian { mirror: String, release: &'static str },
    /// This machine's own apt sources, in the versions that they have.
    Apt,
}

impl Source {
    /// Those to try, in order.
    pub(super) fn candidates(release: &'static str) -> Result<Vec<Self>> {
        let debian: Vec<Self> =
            mirrors().into_iter().map(|mirror| Self::Debian { mirror, release }).collect();
        match std::env::var(SOURCE_VARIABLE).unwrap_or_default().as_str() {
            "" if !debian.is_empty() => Ok(debian),
            "" | "apt" => Ok(vec![Self::Apt]),
            other => bail!("{SOURCE_VARIABLE} is {other:?}, and can only be apt"),
        }
    }

    /// The text of a `Packages` file.
    pub(super) fn index(&self, downloader: &Downloader) -> Result<String> {
        let Self::Debian { mirror, release } = self else {
            let output = Command::new("apt-cache").arg("dumpavail").output();
            return stdout_of("apt-cache dumpavail", output.with_context(|| self.advice())?);
        };
        let url = format!("{mirror}/dists/{release}/main/binary-amd64/Packages.xz");
        let compressed =
            downloader.get(&format!("Debian {release} index"), &url).with_context(|| self.advice())?;
        Ok(std::io::read_to_string(XzDecoder::new(compressed.as_slice()))?)
    }

    pub(super) fn advice(&self) -> String {
        let name_a_mirror =
            format!("set {MIRROR_VARIABLE} to a Debian mirror of your choice, as in https://HOST/debian");
        match self {
            Self::Debian { release, .. } => {
                format!("containerd, etcd and nginx come from Debian {release}: {name_a_mirror}")
            }
            Self::Apt => format!(
                "containerd, etcd and nginx come from apt's sources: run apt-get update, or {name_a_mirror}"
            ),
        }
    }
}

/// apt knows the proxies and logins, and checks the signatures.
pub(super) fn download_with_apt(name: &str, version: &str) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let mut command = Command::new("apt-get");
    command.args(["download", &format!("{name}={version}")]).current_dir(&folder);
    stdout_of("apt-get download", command.output()?).with_context(|| Source::Apt.advice())?;
    let file = fs::read_dir(&folder)?.next().with_context(|| format!("apt-get left no file for {name}"))?;
    eprintln!("  {name} {version}");
    Ok(fs::read(file?.path())?)
}

fn mirrors() -> Vec<String> {
    if let Some(mirror) = std::env::var(MIRROR_VARIABLE).ok().filter(|mirror| !mirror.is_empty()) {
        return vec![mirror.trim_end_matches('/').to_owned()];
    }
    let folders = ["/etc/apt/sources.list.d", "/etc/apt/mirrors"].into_iter().flat_map(fs::read_dir);
    let files = folders.flatten().flatten().map(|entry| entry.path());
    let files = std::iter::once(PathBuf::from("/etc/apt/sources.list")).chain(files);
    let mut mirrors = mirrors_in(&files.flat_map(fs::read_to_string).collect::<Vec<_>>().join("\n"));
    mirrors.dedup();
    mirrors
}

/// The index's signature is not checked, so a mirror that we pick ourselves is always asked over TLS.
fn mirrors_in(sources: &str) -> Vec<String> {
    let words = sources.lines().flat_map(|line| line.split('#').next()).flat_map(str::split_whitespace);
    let addresses =
        words.filter_map(|word| word.strip_prefix("http://").or_else(|| word.strip_prefix("https://")));
    let hosts = addresses.filter_map(|address| address.trim_end_matches('/').strip_suffix("/debian"));
    hosts.filter(|host| !host.contains('/')).map(|host| format!("https://{host}/debian")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_debian_itself_among_apt_sources() {
        let sources = "# deb http://old.example/debian sid main\n\
                       deb [arch=amd64] https://vendor.example/linux/debian trixie stable\n\
                       deb http://one.example/debian/ trixie main\n\
                       URIs: http://one.example/debian-security https://two.example/debian\r\n";
        assert_eq!(mirrors_in(sources), ["https://one.example/debian", "https://two.example/debian"]);
    }
}
