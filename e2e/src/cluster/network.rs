//! The machines' network: one bridge in the control plane, which also routes between the nodes' pods.
//! No route leads out.

use std::process::Command;

use anyhow::Result;

use super::Cluster;
use crate::host::stdout_of;
use crate::sandbox::Machine;

pub(super) const CONTROL_ADDRESS: &str = "172.30.0.1";
pub(super) const POD_RANGE: &str = "10.244.0.0/16";
pub(super) const SERVICE_RANGE: &str = "10.96.0.0/16";
pub(super) const KUBERNETES_SERVICE: &str = "10.96.0.1";

/// A node, with the addresses that its position gives it.
pub(super) struct Node<'a> {
    pub machine: &'a Machine,
    pub address: String,
    pub pod_range: String,
}

impl Cluster {
    pub(super) fn addressed_nodes(&self) -> impl Iterator<Item = Node<'_>> {
        (1..).zip(self.nodes()).map(|(number, machine)| Node {
            machine,
            address: format!("172.30.0.{}", 10 + number),
            pod_range: format!("10.244.{number}.0/24"),
        })
    }

    /// Runs `ip -batch`, and has the control plane forward packets.
    pub(crate) fn configure_control_network(&self, script: &str) -> Result<()> {
        // Only the host knows the nodes' pids, so this joins no more than the control plane's network.
        let [loader, arguments @ ..] = self.tools.debian_program("usr/bin/ip");
        let script_file = self.file("links");
        std::fs::write(&script_file, script)?;
        self.control().in_network(|| {
            stdout_of(
                "ip -batch",
                Command::new(loader).args(arguments).arg("-batch").arg(script_file).output()?,
            )?;
            Ok(std::fs::write("/proc/sys/net/ipv4/ip_forward", "1")?)
        })
    }

    pub(super) fn connect_machines(&self) -> Result<()> {
        // A bridge without an address of its own changes it as ports come, which stalls the first nodes.
        let mut script = format!(
            "link set lo up\n\
             link add lan up address 02:00:00:00:00:01 type bridge\n\
             address add {CONTROL_ADDRESS}/24 dev lan\n"
        );
        for Node { machine: Machine { name, init_pid, .. }, address, pod_range } in self.addressed_nodes() {
            script += &format!(
                "link add {name} up master lan type veth peer eth0 netns {init_pid}\n\
                 route add {pod_range} via {address}\n"
            );
        }
        self.configure_control_network(&script)?;
        for Node { machine, address, .. } in self.addressed_nodes() {
            let script = format!(
                "link set lo up\n\
                 link set eth0 up\n\
                 address add {address}/24 dev eth0\n\
                 route add default via {CONTROL_ADDRESS}\n"
            );
            machine.run_with_input(&["ip", "-batch", "-"], &script)?;
        }
        Ok(())
    }
}
