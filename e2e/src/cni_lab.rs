//! A bare node with no Kubernetes on it, where CNI plugins are called as a runtime calls them.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, anyhow};
use nix::sched::{CloneFlags, setns};
use podpath_objects::json::merged;
use serde_json::{Value, json};

use crate::host::stdout_of;
use crate::sandbox::{BINARIES_MOUNT, Sandbox};

/// The folders of our plugin, under each of its names, and of the stock ones.
pub const OURS: &str = "/opt/ours";
pub const STOCK: &str = "/opt/tools/lib/cni";
pub const LEASES: &str = "/var/lib/cni/networks/net";
const PATH: &str = "/usr/sbin:/usr/bin:/opt/tools/bin";

/// Runs `work` inside a fresh node. The functions below are for use in there.
pub fn on_bare_node<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let sandbox = Sandbox::create(None, 1)?;
    sandbox.layout().nodes[0].inside(|| {
        std::fs::create_dir(OURS)?;
        for name in ["podpath-cni", "bridge", "host-local", "portmap", "loopback", "noop"] {
            symlink(format!("{BINARIES_MOUNT}/podpath-cni"), format!("{OURS}/{name}"))?;
        }
        // A new namespace inherits this from the host.
        sh("ip link set lo up && echo 0 > /proc/sys/net/ipv4/ip_forward")?;
        work()
    })
}

pub fn sh(script: &str) -> Result<String> {
    stdout_of(script, Command::new("/bin/sh").args(["-ec", script]).env_clear().env("PATH", PATH).output()?)
}

/// A bridge with host-local addresses from 10.1.0.0/24, with `changes` merged in.
pub fn bridge(changes: Value) -> Value {
    let ipam = json!({"type": "host-local", "ranges": [[{"subnet": "10.1.0.0/24"}]]});
    let config = json!({"cniVersion": "1.0.0", "name": "net", "type": "bridge", "isDefaultGateway": true, "ipam": ipam});
    merged(config, changes)
}

/// A container, whose namespace has its name.
#[derive(Clone)]
pub struct Pod {
    pub name: String,
    /// `CNI_NETNS`.
    pub namespace: String,
    /// `CNI_ARGS`.
    pub arguments: String,
}

impl Pod {
    pub fn new(name: impl ToString) -> Result<Self> {
        let name = name.to_string();
        sh(&format!("ip netns add {name}"))?;
        Ok(Self { namespace: format!("/run/netns/{name}"), name, arguments: String::new() })
    }

    /// Starts the plugin that `config` names, from the first of the colon-separated `folders`.
    pub fn start(&self, folders: &str, command: &str, config: &Value) -> Result<Child> {
        let folder = folders.split(':').next().unwrap_or_default();
        let plugin = config["type"].as_str().context("no type")?;
        let mut process = Command::new(format!("{folder}/{plugin}"));
        process.env_clear().envs([
            ("PATH", PATH),
            ("CNI_PATH", folders),
            ("CNI_COMMAND", command),
            ("CNI_IFNAME", "eth0"),
        ]);
        process.envs([
            ("CNI_CONTAINERID", &self.name),
            ("CNI_NETNS", &self.namespace),
            ("CNI_ARGS", &self.arguments),
        ]);
        let mut child = process.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        child.stdin.take().context("no pipe")?.write_all(config.to_string().as_bytes())?;
        Ok(child)
    }

    pub fn call(&self, folders: &str, command: &str, config: &Value) -> Result<Value> {
        finish(self.start(folders, command, config)?)
    }

    /// Runs `work` in the pod's network. Sockets that it makes stay there.
    pub fn within<T>(&self, work: impl FnOnce() -> std::io::Result<T>) -> Result<T> {
        let node = File::open("/proc/1/ns/net")?;
        setns(File::open(&self.namespace)?, CloneFlags::CLONE_NEWNET)?;
        let outcome = work();
        setns(node, CloneFlags::CLONE_NEWNET)?;
        Ok(outcome?)
    }
}

/// The plugin's result, which is null if it printed none; or its error, as printed.
pub fn finish(plugin: Child) -> Result<Value> {
    let output = plugin.wait_with_output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    match output.status.success() {
        true if printed.is_empty() => Ok(Value::Null),
        true => Ok(serde_json::from_str(&printed)?),
        false => Err(anyhow!("{}", printed.trim())),
    }
}
