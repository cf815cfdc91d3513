//! The shim's units, and `systemctl`.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::changes::delete;

pub(super) const BINARY: &str = "/usr/local/bin/podpath-cri-shim";
pub(super) const CONFIG: &str = "/etc/podpath/cri-shim.yaml";
pub(super) const SOCKET: &str = "/run/podpath/cri.sock";
pub(super) const SOCKET_UNIT: &str = "podpath-cri-shim.socket";
pub(super) const SERVICE_UNIT: &str = "podpath-cri-shim.service";
/// Exists while systemd has an earlier text of a unit.
const EDITED: &str = "/run/podpath-cri-shim.edited";

pub(super) fn unit_path(unit: &str) -> String {
    format!("/etc/systemd/system/{unit}")
}

/// systemd holds the socket, so kubelet's connections wait while the shim restarts.
pub(super) fn socket_unit() -> String {
    format!(
        "[Unit]\n\
         Description=podpath CRI shim's socket\n\
         Before=kubelet.service\n\n\
         [Socket]\n\
         ListenStream={SOCKET}\n\
         SocketMode=0600\n\
         RemoveOnStop=yes\n\
         TriggerLimitIntervalSec=0\n\n\
         [Install]\n\
         WantedBy=sockets.target kubelet.service\n"
    )
}

pub(super) fn service_unit(runtime: &Path, admin_address: Option<SocketAddr>) -> Result<String> {
    let runtime = runtime.to_string_lossy();
    let is_plain = runtime.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
    ensure!(is_plain, "--runtime {runtime:?} may hold only letters, digits and /._-");
    // An IPv6 address may end in a zone, and systemd expands a single percent sign.
    let admin = admin_address.map(|address| format!(" --admin-address={address}").replace('%', "%%"));
    Ok(format!(
        "[Unit]\n\
         Description=podpath CRI shim\n\
         Requires={SOCKET_UNIT}\n\
         After={SOCKET_UNIT} containerd.service\n\
         Before=kubelet.service\n\
         StartLimitIntervalSec=0\n\n\
         [Service]\n\
         ExecStart={BINARY} --runtime={runtime} --config={CONFIG}{}\n\
         Restart=always\n\
         RestartSec=100ms\n\
         OOMScoreAdjust=-999\n\
         NoNewPrivileges=yes\n",
        admin.unwrap_or_default()
    ))
}

pub(super) fn systemctl(arguments: &[&str]) -> Result<String> {
    let output =
        Command::new("systemctl").env("PATH", "/usr/bin:/bin:/usr/sbin:/sbin").args(arguments).output();
    let output = output.context("cannot run systemctl; the node must use systemd")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "systemctl {}: {}", arguments.join(" "), complaint.trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub(super) fn property(unit: &str, name: &str) -> Result<String> {
    systemctl(&["show", "--value", "--property", name, unit])
}

/// What `systemctl enable` makes.
pub(super) fn wants_links() -> [String; 2] {
    ["sockets.target", "kubelet.service"].map(|unit| unit_path(&format!("{unit}.wants/{SOCKET_UNIT}")))
}

/// Call this before a unit's file is edited, so that a run which is cut off leaves word for the next.
pub(super) fn note_edit() -> Result<()> {
    std::fs::write(EDITED, "").with_context(|| format!("cannot write {EDITED}"))
}

/// Has systemd know the units as they are on disk. It reads a new unit by itself, so only an edit takes a reload.
pub(super) fn load_units() -> Result<()> {
    if !wants_links().iter().all(|link| Path::new(link).exists()) {
        systemctl(&["enable", "--no-reload", SOCKET_UNIT])?;
    }
    let is_loaded = |unit| property(unit, "LoadState").is_ok_and(|state| state == "loaded");
    if Path::new(EDITED).exists() || !is_loaded(SOCKET_UNIT) || !is_loaded(SERVICE_UNIT) {
        reload()?;
    }
    Ok(())
}

/// A reload sets each container's device rules again, without the GPUs that systemd was not told of.
pub(super) fn reload() -> Result<()> {
    if Path::new("/dev/nvidiactl").exists() {
        println!("reloading systemd; running containers keep their GPUs only if /dev/char has links to them");
    }
    systemctl(&["daemon-reload"])?;
    delete(EDITED.as_ref())
}
