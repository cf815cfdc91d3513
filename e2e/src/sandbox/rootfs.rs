//! A node's root file system: in memory, with the tools mounted read-only and nothing else of the host.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};
use nix::mount::{MntFlags, MsFlags, mount, umount2};

/// Where a node finds Kubernetes, runc and the stock CNI plugins.
pub(crate) const TOOLS_MOUNT: &str = "/opt/tools";
/// Where a node finds the workspace's binaries.
pub const BINARIES_MOUNT: &str = "/opt/podpath";

const KUBELET_SETTINGS: [&str; 6] = [
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
];
const NONE: Option<&str> = None;

pub(super) fn build(root: &Path, name: &str, usr: &Path, tools: &Path, binaries: &Path) -> Result<()> {
    let at = |path: &str| root.join(path.trim_start_matches('/'));
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    mount_new("tmpfs", root, "mode=755")?;
    for (source, target) in [(usr, "usr"), (tools, TOOLS_MOUNT), (binaries, BINARIES_MOUNT)] {
        fs::create_dir_all(at(target))?;
        bind(source, &at(target))?;
        make_read_only(&at(target))?;
    }
    for merged in ["bin", "sbin", "lib", "lib64"] {
        symlink(format!("usr/{merged}"), at(merged))?;
    }
    for folder in ["etc", "run", "tmp", "var/lib", "var/log"] {
        fs::create_dir_all(at(folder))?;
    }
    symlink("../run", at("var/run"))?;
    for (file, content) in [
        ("etc/hosts", format!("127.0.0.1 localhost {name}\n")),
        ("etc/resolv.conf", String::new()),
        ("etc/machine-id", format!("{:032x}\n", fastrand::u128(..))),
        ("etc/os-release", "PRETTY_NAME=\"podpath local node\"\n".to_owned()),
        ("etc/passwd", "root:x:0:0::/:/bin/sh\n".to_owned()),
        ("etc/group", "root:x:0:\n".to_owned()),
        ("etc/protocols", "icmp 1\ntcp 6\nudp 17\nsctp 132\n".to_owned()),
    ] {
        fs::write(at(file), content)?;
    }

    mount_new("tmpfs", &at("dev"), "mode=755")?;
    for device in ["null", "zero", "full", "random", "urandom", "tty"] {
        fs::write(at("dev").join(device), "")?;
        bind(&Path::new("/dev").join(device), &at("dev").join(device))?;
    }
    mount_new("devpts", &at("dev/pts"), "newinstance,ptmxmode=666")?;
    symlink("pts/ptmx", at("dev/ptmx"))?;
    // kubelet insists on one, and the host's is not its business.
    symlink("null", at("dev/kmsg"))?;

    mount_new("sysfs", &at("sys"), "")?;
    make_read_only(&at("sys"))?;
    // kubelet would change settings of the whole kernel. Only those of the node's network stay writable.
    mount_new("proc", &at("proc"), "")?;
    bind(&at("proc/sys"), &at("proc/sys"))?;
    bind(&at("proc/sys/net"), &at("proc/sys/net"))?;
    make_read_only(&at("proc/sys"))?;
    // It does not start unless it can write these, so it gets copies.
    for setting in
        KUBELET_SETTINGS.map(|setting| at("proc/sys").join(setting)).iter().filter(|path| path.exists())
    {
        let copy = at("run").join(setting.file_name().unwrap_or_default());
        fs::write(&copy, fs::read(setting)?)?;
        bind(&copy, setting)?;
    }
    Ok(())
}

pub(super) fn switch_to(root: &Path) -> Result<()> {
    std::env::set_current_dir(root)?;
    nix::unistd::pivot_root(".", ".").context("pivot_root")?;
    umount2(".", MntFlags::MNT_DETACH)?;
    std::env::set_current_dir("/")?;
    // For volumes with mount propagation. No mount of the host is a peer any more.
    change("/".as_ref(), MsFlags::MS_REC | MsFlags::MS_SHARED)
}

pub(super) fn mount_new(file_system: &str, target: &Path, options: &str) -> Result<()> {
    fs::create_dir_all(target)?;
    mount(Some(file_system), target, Some(file_system), MsFlags::empty(), Some(options))
        .with_context(|| format!("cannot mount {file_system} on {}", target.display()))
}

pub(super) fn change(target: &Path, flags: MsFlags) -> Result<()> {
    mount(NONE, target, NONE, flags, NONE)
        .with_context(|| format!("cannot change the mount {}", target.display()))
}

fn bind(source: &Path, target: &Path) -> Result<()> {
    mount(Some(source), target, NONE, MsFlags::MS_BIND, NONE)
        .with_context(|| format!("cannot bind {} to {}", source.display(), target.display()))
}

fn make_read_only(target: &Path) -> Result<()> {
    change(target, MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY)
}
