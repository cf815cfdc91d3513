//! The stock programs and the images, installed into the cache on first use.

mod conda;
mod debian;
mod download;
mod images;
mod pins;
mod source;

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use self::download::{Downloader, sha256};
pub(crate) use self::images::{MANIFEST_TYPE, blob_path, tag_path};
use self::source::Source;
use crate::host;

/// An installed set of tools.
#[derive(Clone, Debug)]
pub struct Tools {
    root: PathBuf,
}

impl Tools {
    /// Installs the tools unless they are there, with progress on standard error.
    pub fn ensure() -> Result<Self> {
        let on_x86_64 = std::env::consts::ARCH == "x86_64";
        ensure!(on_x86_64, "the local cluster's tools are pinned for x86-64 only. {}", host::USE_KIND);
        let cache = host::cache_dir()?;
        let sources = Source::candidates(pins::DEBIAN_RELEASE)?;
        // Whatever decides what is installed also names the folder, so a change installs afresh.
        let recipe = [
            include_str!("pins.rs"),
            include_str!("images.rs"),
            conda::older_server()?.unwrap_or_default().0,
            if matches!(sources[..], [Source::Apt]) { "apt" } else { "" },
            if wants_containerd_2()? { "containerd 2" } else { "" },
        ]
        .concat();
        let tools = Self { root: cache.join(format!("tools-{}", &sha256(recipe.as_bytes())[..12])) };
        let _lock = host::lock(&cache)?;
        if !tools.root.exists() {
            eprintln!("Installing the cluster's tools into {}", tools.root.display());
            let unfinished = Self { root: cache.join("unfinished") };
            if unfinished.root.exists() {
                fs::remove_dir_all(&unfinished.root)?;
            }
            unfinished.install(sources).context("cannot install the cluster's tools")?;
            fs::rename(&unfinished.root, &tools.root)?;
        }
        Ok(tools)
    }

    fn install(&self, sources: Vec<Source>) -> Result<()> {
        let downloader = Downloader::new();
        let is_from_apt = matches!(sources[..], [Source::Apt]);
        let mut archive = debian::Archive::open(&downloader, sources, self.root.join("debs"))?;
        conda::install(&downloader, &self.conda())?;
        archive.unpack(pins::NODE_PACKAGES, &self.debian())?;
        if is_from_apt {
            // The pinned one needs libseccomp 2.6. This one comes first in a node's PATH.
            archive.unpack(&["runc"], &self.debian())?;
        }
        // Without the libraries of its web pages. Older releases have promtool in the same package.
        archive.unpack_one("prometheus", &self.debian())?;
        if !self.debian().join("usr/bin/promtool").exists() {
            archive.unpack_one("promtool", &self.debian())?;
        }
        if wants_containerd_2()? {
            self.install_containerd_2(&downloader)?;
        }
        let applets = self.applets()?;
        for applet in &applets {
            let link = self.debian().join("usr/bin").join(applet);
            if !link.exists() && !self.debian().join("usr/sbin").join(applet).exists() {
                symlink("busybox", link)?;
            }
        }
        for (link, target) in pins::NODE_LINKS {
            symlink(target, self.debian().join(link))?;
        }
        images::build(&mut archive, &applets, &self.images())?;
        Ok(fs::remove_dir_all(self.root.join("debs"))?)
    }

    fn install_containerd_2(&self, downloader: &Downloader) -> Result<()> {
        let sources = Source::candidates(pins::CONTAINERD_2_RELEASE)?;
        let mut archive = debian::Archive::open(downloader, sources, self.root.join("debs/newer"))?;
        let version = archive.version("containerd")?;
        ensure!(
            version.starts_with("2."),
            "PODPATH_CONTAINERD is 2, but the packages have containerd {version}"
        );
        archive.unpack_one("containerd", &self.debian())
    }

    fn applets(&self) -> Result<Vec<String>> {
        let [loader, arguments @ ..] = self.debian_program("usr/bin/busybox");
        let output =
            Command::new(loader).args(arguments).arg("--list").output().context("cannot run busybox")?;
        ensure!(output.status.success(), "busybox: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?
            .lines()
            .filter(|name| *name != "busybox")
            .map(Into::into)
            .collect())
    }

    /// Kubernetes, helm and runc under `bin`, and the stock CNI plugins under `lib/cni`.
    pub fn conda(&self) -> PathBuf {
        self.root.join("conda")
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.conda().join("bin").join(name)
    }

    /// Debian's files; a node's `/usr` is the one in here.
    pub(crate) fn debian(&self) -> PathBuf {
        self.root.join("debian")
    }

    /// The words that run one of Debian's programs on any host, with Debian's own libraries.
    pub fn debian_program(&self, path: impl AsRef<Path>) -> [OsString; 4] {
        let libraries = self.debian().join("usr/lib/x86_64-linux-gnu");
        let loader = libraries.join("ld-linux-x86-64.so.2");
        [loader.into(), "--library-path".into(), libraries.into(), self.debian().join(path).into()]
    }

    /// What the registry mirror serves.
    pub fn images(&self) -> PathBuf {
        self.root.join("images")
    }
}

fn wants_containerd_2() -> Result<bool> {
    match std::env::var("PODPATH_CONTAINERD").unwrap_or_default().as_str() {
        "" | "1" => Ok(false),
        "2" => Ok(true),
        other => bail!("PODPATH_CONTAINERD={other} is neither 1 nor 2"),
    }
}
