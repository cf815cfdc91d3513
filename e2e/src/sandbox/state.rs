//! The state folder: one folder a cluster, locked by its keeper for as long as that lives.

use std::fs::{self, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::{Machine, cgroups};
use crate::host;
use crate::wait::eventually_blocking;

const LAYOUT_FILE: &str = "layout.json";
const CGROUPS_FILE: &str = "cgroups.json";

/// What a running cluster consists of.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Layout {
    pub name: String,
    pub dir: PathBuf,
    pub keeper_pid: i32,
    /// The port on the host's loopback that leads to the apiserver.
    pub apiserver_port: u16,
    pub control: Machine,
    pub nodes: Vec<Machine>,
}

impl Layout {
    /// The running cluster called `name`.
    pub fn find(name: &str) -> Result<Self> {
        let dir = cluster_dir(name)?;
        ensure!(is_live(&dir), "no cluster called {name} is running");
        let text = fs::read(dir.join(LAYOUT_FILE)).with_context(|| format!("{name} is still starting"))?;
        Ok(serde_json::from_slice(&text)?)
    }

    pub(super) fn save(&self) -> Result<()> {
        host::write_private(&self.dir.join(LAYOUT_FILE), serde_json::to_vec(self)?)
    }

    pub fn logs(&self) -> PathBuf {
        self.dir.join("logs")
    }

    pub fn machines(&self) -> impl Iterator<Item = &Machine> {
        std::iter::once(&self.control).chain(&self.nodes)
    }
}

fn clusters_dir() -> Result<PathBuf> {
    let dir = host::state_dir()?.join("clusters");
    fs::create_dir_all(&dir)?;
    host::hand_to_caller(&dir)?;
    Ok(dir)
}

pub fn check_name(name: &str) -> Result<String> {
    let allowed = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    let valid = allowed && (1..=40).contains(&name.len()) && !name.starts_with('-');
    ensure!(valid, "a cluster's name is 1 to 40 lower-case letters, digits and inner dashes, not {name:?}");
    Ok(name.to_owned())
}

fn cluster_dir(name: &str) -> Result<PathBuf> {
    Ok(clusters_dir()?.join(check_name(name)?))
}

fn is_live(dir: &Path) -> bool {
    File::open(dir).is_ok_and(|dir| dir.try_lock_shared().is_err())
}

/// Removes what dead clusters left, then makes and locks the folder of a new one.
pub(super) fn claim(name: &str) -> Result<(PathBuf, File)> {
    let _all = host::lock(&clusters_dir()?)?;
    sweep()?;
    let dir = cluster_dir(name)?;
    ensure!(!dir.exists(), "a cluster called {name} is running; stop it with `podpath-e2e down {name}`");
    fs::DirBuilder::new().mode(0o700).create(&dir)?;
    host::hand_to_caller(&dir)?;
    fs::create_dir(dir.join("logs"))?;
    let lock = host::lock(&dir)?;
    Ok((dir, lock))
}

/// Notes cgroups before they are made, so that they are found after any crash.
pub(super) fn note_cgroups(dir: &Path, groups: &[&Path]) -> Result<()> {
    let unfinished = dir.join("cgroups.tmp");
    host::write_private(&unfinished, serde_json::to_vec(groups)?)?;
    Ok(fs::rename(unfinished, dir.join(CGROUPS_FILE))?)
}

pub(super) fn remove(dir: &Path) -> Result<()> {
    // After a power cut the note may be empty, and then the cgroups are gone too.
    let groups: Option<Vec<PathBuf>> =
        fs::read(dir.join(CGROUPS_FILE)).ok().and_then(|text| serde_json::from_slice(&text).ok());
    for group in groups.unwrap_or_default() {
        eventually_blocking(&format!("{} is empty", group.display()), || cgroups::remove(&group))?;
    }
    match fs::remove_dir_all(dir) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.with_context(|| format!("cannot remove {}", dir.display())),
    }
}

fn sweep() -> Result<()> {
    let mut dirs = fs::read_dir(clusters_dir()?)?.flatten().map(|entry| entry.path());
    dirs.try_for_each(|dir| if dir.is_dir() && !is_live(&dir) { remove(&dir) } else { Ok(()) })
}

/// Stops the cluster called `name` if it runs, and removes what dead clusters left. True if it ran.
pub fn stop(name: &str) -> Result<bool> {
    let dir = cluster_dir(name)?;
    let was_running = is_live(&dir);
    if was_running {
        // The keeper holds the lock, so its pid has not passed to another process.
        kill(Pid::from_raw(Layout::find(name)?.keeper_pid), Signal::SIGTERM)?;
        eventually_blocking(&format!("{name} has stopped"), || {
            (!is_live(&dir)).then_some(()).context("it runs")
        })?;
    }
    let _all = host::lock(&clusters_dir()?)?;
    sweep().map(|()| was_running)
}

pub const APISERVER_PORT: u16 = 6443;
