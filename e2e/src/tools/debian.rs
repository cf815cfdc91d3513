//! Packages in Debian's format, unpacked without being installed.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use liblzma::read::XzDecoder;

use super::download::Downloader;
use super::pins::{DEBIAN_RELEASE, DEBIAN_VERSIONS};
use super::source::{Source, download_with_apt};

/// Older packages have files in these, which are now links into `/usr`.
const MERGED: [&str; 4] = ["bin", "sbin", "lib", "lib64"];
const UNUSED: [&str; 4] =
    ["usr/share/doc", "usr/share/man", "usr/share/locale", "usr/lib/x86_64-linux-gnu/gconv"];

#[derive(Debug, Default, PartialEq)]
struct Package {
    version: String,
    path: String,
    sha256: String,
    libraries: Vec<String>,
}

pub(super) struct Archive<'a> {
    downloader: &'a Downloader,
    source: Source,
    index: HashMap<String, Package>,
    downloads: PathBuf,
}

impl<'a> Archive<'a> {
    /// Opens the first of `sources` that answers.
    pub(super) fn open(downloader: &'a Downloader, sources: Vec<Source>, downloads: PathBuf) -> Result<Self> {
        fs::create_dir_all(&downloads)?;
        let mut failure = anyhow!("there is no source of packages");
        for source in sources {
            match source.index(downloader) {
                Ok(index) => return Ok(Self { downloader, source, index: parse_index(&index), downloads }),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    pub(super) fn version(&self, name: &str) -> Result<&str> {
        Ok(&self.package(name)?.version)
    }

    /// `packages`, and the libraries that they need.
    pub(super) fn with_libraries(&self, packages: &[&str]) -> Result<BTreeSet<String>> {
        let mut found = BTreeSet::new();
        let mut wanted = packages.to_vec();
        while let Some(name) = wanted.pop() {
            if found.insert(name.to_owned()) {
                wanted.extend(self.package(name)?.libraries.iter().map(String::as_str));
            }
        }
        Ok(found)
    }

    pub(super) fn unpack(&mut self, packages: &[&str], root: &Path) -> Result<()> {
        self.with_libraries(packages)?.iter().try_for_each(|name| self.unpack_one(name, root))
    }

    pub(super) fn unpack_one(&mut self, name: &str, root: &Path) -> Result<()> {
        fs::create_dir_all(root)?;
        let bytes = self.download(name)?;
        let mut members = ar::Archive::new(bytes.as_slice());
        while let Some(member) = members.next_entry() {
            let member = member?;
            let unpacked = match member.header().identifier() {
                b"data.tar.xz" => unpack_files(XzDecoder::new(member), root),
                b"data.tar.zst" => unpack_files(zstd::Decoder::new(member)?, root),
                _ => continue,
            };
            return unpacked.with_context(|| format!("cannot unpack {name}"));
        }
        bail!("the package {name} holds neither data.tar.xz nor data.tar.zst")
    }

    fn package(&self, name: &str) -> Result<&Package> {
        self.index.get(name).with_context(|| format!("there is no package {name}; {}", self.source.advice()))
    }

    fn download(&self, name: &str) -> Result<Vec<u8>> {
        let kept = self.downloads.join(name);
        if !kept.exists() {
            fs::write(&kept, self.fetch(name)?)?;
        }
        Ok(fs::read(kept)?)
    }

    fn fetch(&self, name: &str) -> Result<Vec<u8>> {
        let Package { version, path, sha256, .. } = self.package(name)?;
        let Source::Debian { mirror, release } = &self.source else {
            return download_with_apt(name, version);
        };
        let pin = DEBIAN_VERSIONS.iter().find(|(package, _)| *package == name && *release == DEBIAN_RELEASE);
        if let Some((_, pinned)) = pin {
            let upstream = version.split(['~', '+', '-']).next();
            ensure!(upstream == Some(pinned), "Debian {release} now has {name} {version}, not {pinned}");
        }
        self.downloader.get_checked(&format!("{name} {version}"), &format!("{mirror}/{path}"), sha256)
    }
}

fn unpack_files(files: impl Read, root: &Path) -> Result<()> {
    let usr = root.join("usr");
    fs::create_dir_all(&usr)?;
    for entry in tar::Archive::new(files).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let is_in = |folder: &&str| path.strip_prefix(".").unwrap_or(&path).starts_with(folder);
        if !UNUSED.iter().any(is_in) {
            entry.unpack_in(if MERGED.iter().any(is_in) { &usr } else { root })?;
        }
    }
    Ok(())
}

fn parse_index(text: &str) -> HashMap<String, Package> {
    let mut index = HashMap::new();
    for paragraph in text.split("\n\n") {
        let mut name = "";
        let mut is_foreign = false;
        let mut package = Package::default();
        for (field, value) in paragraph.lines().filter_map(|line| line.split_once(": ")) {
            match field {
                "Package" => name = value,
                "Architecture" => is_foreign = !["amd64", "all"].contains(&value),
                "Version" => package.version = value.to_owned(),
                "Filename" => package.path = value.to_owned(),
                "SHA256" => package.sha256 = value.to_owned(),
                "Depends" | "Pre-Depends" => {
                    let first_choices =
                        value.split(", ").flat_map(|choices| choices.split([' ', ':']).next());
                    let libraries =
                        first_choices.filter(|name| name.starts_with("lib") || name.starts_with("zlib"));
                    package.libraries.extend(libraries.map(Into::into));
                }
                _ => {}
            }
        }
        if !is_foreign {
            index.insert(name.to_owned(), package);
        }
    }
    index
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_only_dependencies_on_libraries() {
        let index = parse_index("Package: a\nDepends: libc6 (>= 2), adduser, zlib1g | other\nVersion: 1-2\n");
        assert_eq!(index["a"].libraries, ["libc6", "zlib1g"]);
        assert_eq!(index["a"].version, "1-2");
    }
}
