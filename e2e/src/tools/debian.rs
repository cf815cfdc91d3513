//! Packages from Debian, unpacked without being installed.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use liblzma::read::XzDecoder;

use super::download::Downloader;
use super::pins::{DEBIAN_RELEASE, DEBIAN_VERSIONS};

const MIRROR_VARIABLE: &str = "PODPATH_DEBIAN_MIRROR";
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
    mirror: String,
    index: HashMap<String, Package>,
    downloads: PathBuf,
}

impl<'a> Archive<'a> {
    pub(super) fn open(downloader: &'a Downloader, downloads: PathBuf) -> Result<Self> {
        fs::create_dir_all(&downloads)?;
        let mut failure = anyhow!("this machine's apt sources name no Debian mirror");
        for mirror in mirrors() {
            let url = format!("{mirror}/dists/{DEBIAN_RELEASE}/main/binary-amd64/Packages.xz");
            match downloader.get(&format!("Debian {DEBIAN_RELEASE} index"), &url) {
                Ok(compressed) => {
                    let index = parse_index(&std::io::read_to_string(XzDecoder::new(compressed.as_slice()))?);
                    return Ok(Self { downloader, mirror, index, downloads });
                }
                Err(error) => failure = error,
            }
        }
        Err(failure.context(format!(
            "containerd, etcd and nginx come from Debian: set {MIRROR_VARIABLE} to a mirror of your choice, \
             as in https://HOST/debian"
        )))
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
            if member.header().identifier() == b"data.tar.xz" {
                return unpack_files(XzDecoder::new(member), root)
                    .with_context(|| format!("cannot unpack {name}"));
            }
        }
        bail!("the package {name} holds no data.tar.xz")
    }

    fn package(&self, name: &str) -> Result<&Package> {
        self.index.get(name).with_context(|| format!("Debian {DEBIAN_RELEASE} has no package {name}"))
    }

    fn download(&self, name: &str) -> Result<Vec<u8>> {
        let Package { version, path, sha256, .. } = self.package(name)?;
        if let Some((_, pinned)) = DEBIAN_VERSIONS.iter().find(|(package, _)| *package == name) {
            let upstream = version.split(['~', '+', '-']).next();
            ensure!(
                upstream == Some(pinned),
                "Debian {DEBIAN_RELEASE} now has {name} {version}, not {pinned}"
            );
        }
        let kept = self.downloads.join(name);
        if !kept.exists() {
            let url = format!("{}/{path}", self.mirror);
            fs::write(&kept, self.downloader.get_checked(&format!("{name} {version}"), &url, sha256)?)?;
        }
        Ok(fs::read(kept)?)
    }
}

fn unpack_files(files: impl Read, root: &Path) -> Result<()> {
    for entry in tar::Archive::new(files).entries()? {
        let mut entry = entry?;
        let path = entry.path()?;
        if !UNUSED.iter().any(|unused| path.strip_prefix(".").unwrap_or(&path).starts_with(unused)) {
            entry.unpack_in(root)?;
        }
    }
    Ok(())
}

fn mirrors() -> Vec<String> {
    if let Ok(mirror) = std::env::var(MIRROR_VARIABLE) {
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

fn parse_index(text: &str) -> HashMap<String, Package> {
    let mut index = HashMap::new();
    for paragraph in text.split("\n\n") {
        let mut name = "";
        let mut package = Package::default();
        for (field, value) in paragraph.lines().filter_map(|line| line.split_once(": ")) {
            match field {
                "Package" => name = value,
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
        index.insert(name.to_owned(), package);
    }
    index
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

    #[test]
    fn follows_only_dependencies_on_libraries() {
        let index = parse_index("Package: a\nDepends: libc6 (>= 2), adduser, zlib1g | other\nVersion: 1-2\n");
        assert_eq!(index["a"].libraries, ["libc6", "zlib1g"]);
        assert_eq!(index["a"].version, "1-2");
    }
}
