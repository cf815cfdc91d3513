//! The shim's units, and `systemctl`.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub(super) const BINARY: &str = "/usr/local/bin/podpath-cri-shim";
pub(super) const CONFIG: &str = "/etc/podpath/cri-shim.yaml";
pub(super) const SOCKET: &str = "/run/podpath/cri.sock";
pub(super) const SOCKET_UNIT: &str = "podpath-cri-shim.socket";
pub(super) const SERVICE_UNIT: &str = "podpath-cri-shim.service";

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
