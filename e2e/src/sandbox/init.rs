//! The first process of a machine.

use std::path::PathBuf;

use anyhow::Result;
use nix::mount::MsFlags;
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigSet, Signal};
use serde::{Deserialize, Serialize};

use super::cgroups::Plan;
use super::rootfs;

pub(super) const READY: &str = "ready";

#[derive(Debug, Deserialize, Serialize)]
pub(super) enum Config {
    /// Sees the host's files, with `memory` on a tmpfs.
    ControlPlane { memory: PathBuf },
    /// Has a root file system of its own, built at `root`.
    Node { name: String, root: PathBuf, usr: PathBuf, tools: PathBuf, binaries: PathBuf, cgroups: Plan },
}

/// Sets the machine up, says how that went, and reaps orphans until standard input ends with the keeper.
pub fn run(config: &str) -> Result<()> {
    if let Err(error) = set_up(&serde_json::from_str(config)?) {
        println!("{error:#}");
        return Err(error);
    }
    let child_exits = SigSet::from(Signal::SIGCHLD);
    child_exits.thread_block()?;
    std::thread::spawn(move || {
        while child_exits.wait().is_ok() {
            while nix::sys::wait::wait().is_ok() {}
        }
    });
    println!("{READY}");
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    Ok(())
}

fn set_up(config: &Config) -> Result<()> {
    unshare(
        CloneFlags::CLONE_NEWNS
            | CloneFlags::CLONE_NEWNET
            | CloneFlags::CLONE_NEWUTS
            | CloneFlags::CLONE_NEWIPC,
    )?;
    rootfs::change("/".as_ref(), MsFlags::MS_REC | MsFlags::MS_PRIVATE)?;
    match config {
        Config::ControlPlane { memory } => {
            nix::unistd::sethostname("control-plane")?;
            rootfs::mount_new("proc", "/proc".as_ref(), "")?;
            rootfs::mount_new("tmpfs", memory, "mode=700")
        }
        Config::Node { name, root, usr, tools, binaries, cgroups } => {
            nix::unistd::sethostname(name)?;
            cgroups.create_and_enter()?;
            rootfs::build(root, name, usr, tools, binaries)?;
            cgroups.mount_under(root)?;
            rootfs::switch_to(root)
        }
    }
}
