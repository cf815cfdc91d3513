//! Network namespaces, and their sysctls.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sched::{CloneFlags, setns};
use nix::sys::statfs::{NSFS_MAGIC, statfs};

use crate::netlink::Netlink;
use crate::protocol::{Code, Context, Error, Result};

const OWN: &str = "/proc/thread-self/ns/net";

/// A pod's namespace, with a socket in it.
pub struct Pod {
    pub file: File,
    pub netlink: Netlink,
}

impl Pod {
    /// The host's own namespace is refused, before anything is done to it.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let action = format!("enter CNI_NETNS {path:?}");
        if identity(path).is_some_and(|pod| identity(OWN.as_ref()) == Some(pod)) {
            return Err(Error::new(Code::OwnNamespace, "CNI_NETNS is the plugin's own network namespace"));
        }
        let file = File::open(path).cannot(&action)?;
        // A socket stays in the namespace that it was made in.
        let netlink = within(&file, Netlink::open).cannot(&action)?;
        Ok(Self { file, netlink })
    }

    /// None if the namespace is gone, even where an empty file is left in its place.
    pub(crate) fn open_if_there(path: &Path) -> Result<Option<Self>> {
        identity(path).map(|_| Self::open(path)).transpose()
    }

    pub(crate) fn set_sysctls(&self, settings: &[(String, &str)]) -> Result<()> {
        within(&self.file, || settings.iter().try_for_each(|(key, value)| set_sysctl(key, value)))
            .cannot("set the pod's sysctls")
    }
}

fn within<T>(namespace: &File, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let own = File::open(OWN)?;
    setns(namespace, CloneFlags::CLONE_NEWNET)?;
    let outcome = work();
    setns(own, CloneFlags::CLONE_NEWNET)?;
    outcome
}

/// The number of the namespace at `path`, if there is one.
pub fn identity(path: &Path) -> Option<u64> {
    statfs(path).ok().filter(|found| found.filesystem_type() == NSFS_MAGIC)?;
    Some(path.metadata().ok()?.ino())
}

/// A lock among the plugin's processes in this namespace. It needs no disk. Children inherit it, so that an
/// nft which outlives a killed plugin has finished before the next call looks at the rules.
pub(crate) fn lock_own(exclusive: bool) -> io::Result<File> {
    let own = File::open(OWN)?;
    fcntl(&own, FcntlArg::F_SETFD(FdFlag::empty()))?;
    if exclusive { own.lock() } else { own.lock_shared() }.map(|()| own)
}

/// Reads `key`, a path under `/proc/sys/net`.
pub fn sysctl(key: &str) -> io::Result<String> {
    with_sysctl(key, |path| Ok(std::fs::read_to_string(path)?.trim_end().to_owned()))
}

/// Sets `key` unless it has that value. Some writes walk every link.
pub fn set_sysctl(key: &str, value: &str) -> io::Result<()> {
    if sysctl(key)? == value { Ok(()) } else { with_sysctl(key, |path| std::fs::write(path, value)) }
}

fn with_sysctl<T>(key: &str, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = Path::new("/proc/sys/net").join(key);
    work(&path).map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}

pub fn forward(is_v4: bool) -> io::Result<()> {
    set_sysctl(if is_v4 { "ipv4/ip_forward" } else { "ipv6/conf/all/forwarding" }, "1")
}
