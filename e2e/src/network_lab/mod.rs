//! Node agents beside a real apiserver, on dual-stack nodes with no kubelet. Pods are wired by calling the plugin as a
//! runtime does, so that a test holds their sockets from the first packet on.
//!
//! ```text
//! node1 ─┬─ the control plane, which is also the world outside ── node3
//! node2 ─┘       It routes between the two networks, and knows none of node3's pods.
//! ```

mod party;
mod probe;

use std::fs::File;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use podpath_client::api::Request;
use podpath_objects::json::{items, merged, text};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

pub use self::party::{PORTS, Party, Role};
pub use self::probe::{PROTOCOLS, Probe, surprises};
use crate::cluster::{self, CNI_BINARIES, Cluster, Stage};
use crate::cni_lab::{self, STOCK};
use crate::sandbox::Machine;

pub const POLICY: Kind = Kind::NETWORK_POLICY;
pub const CONFLIST: &str = "/etc/cni/net.d/00-podpath.conflist";
/// The number of the node behind the router.
pub const FAR: usize = 3;

pub struct Lab {
    pub cluster: Cluster,
    containers: AtomicUsize,
}

/// A pod that has its network. Its status does not say so until it is [published](Lab::publish).
pub struct LabPod {
    pub party: Party,
    pub path: String,
    pub node: usize,
    /// How long the plugin's ADD took.
    pub add: Duration,
    container: cni_lab::Pod,
}

pub fn node_addresses(number: usize) -> [String; 2] {
    let network = if number == FAR { 31 } else { 30 };
    [format!("172.{network}.0.1{number}"), format!("fd{network}::1{number}")]
}

/// A pod's manifest.
pub fn pod(namespace: &str, name: &str, node: usize, labels: Value) -> Value {
    let spec = json!({"nodeName": format!("node{node}"), "containers": [{"name": "a", "image": "busybox"}]});
    json!({"metadata": {"namespace": namespace, "name": name, "labels": labels}, "spec": spec})
}

/// Runs a test in a lab of its own, with no agent started yet, and panics if it fails.
#[track_caller]
pub fn test(nodes: u8, body: impl AsyncFnOnce(&Lab) -> Result<()>) {
    cluster::beside_others(async {
        let lab = Lab::start(nodes).await?;
        body(&lab).await.map_err(|error| lab.cluster.explain(error))
    });
}

impl Lab {
    pub async fn start(nodes: u8) -> Result<Self> {
        let lab =
            Self { cluster: Cluster::start_with_bare_nodes(nodes).await?, containers: AtomicUsize::new(0) };
        let mut router = "address add fd30::1/64 dev lan nodad\n\
                          address add 198.51.100.10/32 dev lo\n\
                          address add 2001:db8::10/128 dev lo\n"
            .to_owned();
        for number in 1..=usize::from(nodes) {
            let [v4, v6] = node_addresses(number);
            let mut script = format!("ip address add {v6}/64 dev eth0 nodad\n");
            if number == FAR {
                router += "route del 10.244.3.0/24\n\
                           link set node3 nomaster\n\
                           address add 172.31.0.1/24 dev node3\n\
                           address add fd31::1/64 dev node3 nodad\n";
                script += &format!(
                    "ip -4 address flush dev eth0; ip address add {v4}/24 dev eth0
                     ip route replace default via 172.31.0.1; ip route add default via fd31::1"
                );
            } else {
                router += &format!("route add fd44:{number}::/64 via {v6}\n");
                script += "ip route add default via fd30::1";
            }
            lab.sh(number, &script)?;
            let addresses = [v4, v6].map(|address| json!({"type": "InternalIP", "address": address}));
            let node = json!({
                "metadata": {"name": format!("node{number}")},
                "spec": {"podCIDRs": [format!("10.244.{number}.0/24"), format!("fd44:{number}::/64")]},
                "status": {"addresses": addresses},
            });
            lab.cluster.create(Kind::NODE, "", &node).await?;
        }
        lab.cluster.configure_control_network(&router)?;
        lab.cluster
            .control()
            .in_network(|| Ok(std::fs::write("/proc/sys/net/ipv6/conf/all/forwarding", "1")?))?;
        Ok(lab)
    }

    /// Counted from 1.
    pub fn node(&self, number: usize) -> &Machine {
        &self.cluster.nodes()[number - 1]
    }

    pub fn sh(&self, node: usize, script: &str) -> Result<String> {
        self.node(node).run(&["sh", "-ec", script])
    }

    /// In place of running ones. Waits until all are ready.
    pub async fn start_agents(&self, flags: &[&str]) -> Result<()> {
        self.cluster.start_stage_with(Stage::Cni, flags).await
    }

    /// Without it, the node is like one with no `br_netfilter` whose `nft` fails for bridges, as on WSL2.
    pub fn set_bridge_filtering(&self, node: usize, is_present: bool) -> Result<()> {
        const REFUSING_NFT: &str = r#"#!/bin/sh
            [ "$1" = -f ] || exec /run/real-nft "$@"
            script=$(cat)
            case $script in *"table bridge"*) echo 'Error: Operation not supported' >&2; exit 1; esac
            echo "$script" | /run/real-nft "$@""#;
        let set_to = |value| {
            format!(
                "cd /proc/sys/net/bridge; echo {value} | tee bridge-nf-call-iptables bridge-nf-call-ip6tables; cd /"
            )
        };
        std::fs::write(self.node(node).path("/run/refusing-nft"), REFUSING_NFT)?;
        let script = if is_present {
            format!("umount /proc/sys/net/bridge; umount $(which nft); {}", set_to(1))
        } else {
            format!(
                "{}; mount -t tmpfs -o ro none /proc/sys/net/bridge
                 nft add table bridge podpath_policy; nft delete table bridge podpath_policy
                 cp $(which nft) /run/real-nft; chmod +x /run/refusing-nft; mount -o bind /run/refusing-nft $(which nft)",
                set_to(0)
            )
        };
        self.sh(node, &script).map(drop)
    }

    pub fn agent_says(&self, node: usize, route: &str) -> Result<String> {
        self.node(node).http_get(Stage::Cni.admin_port(), route)
    }

    pub async fn add_policy(&self, namespace: &str, name: &str, spec: Value) -> Result<()> {
        self.cluster
            .create(POLICY, namespace, &json!({"metadata": {"name": name}, "spec": spec}))
            .await
            .map(drop)
    }

    pub async fn patch(&self, path: &str, patch: Value) -> Result<()> {
        self.cluster.client().send(&Request::merge_patch(path.to_owned(), &patch)).await?;
        Ok(())
    }

    /// Makes the pod, and wires it by the agent's config with `changes` merged in.
    pub async fn add_pod(&self, manifest: &Value, changes: Value) -> Result<LabPod> {
        let config = merged(self.config_on(node_of(manifest)?)?, changes);
        self.wire(manifest, CNI_BINARIES, &config).await
    }

    /// As [`Lab::add_pod`], with a stock plugin's config.
    pub async fn add_stock_pod(&self, manifest: &Value, config: &Value) -> Result<LabPod> {
        let pod = self.wire(manifest, STOCK, config).await?;
        self.publish(&pod).await?;
        Ok(pod)
    }

    pub async fn run_pod(&self, manifest: &Value) -> Result<LabPod> {
        let pod = self.add_pod(manifest, json!({})).await?;
        self.publish(&pod).await?;
        Ok(pod)
    }

    fn config_on(&self, node: usize) -> Result<Value> {
        let list: Value = serde_json::from_slice(&std::fs::read(self.node(node).path(CONFLIST))?)?;
        Ok(merged(
            list["plugins"][0].clone(),
            json!({"name": list["name"], "cniVersion": list["cniVersion"]}),
        ))
    }

    async fn wire(&self, manifest: &Value, plugins: &str, config: &Value) -> Result<LabPod> {
        let namespace = text(&manifest["metadata"]["namespace"]);
        let name = text(&manifest["metadata"]["name"]);
        let node = node_of(manifest)?;
        let stored = self.cluster.create(Kind::POD, namespace, manifest).await?;
        let uid = text(&stored["metadata"]["uid"]);
        let (container, result, add) = self.node(node).inside(|| {
            let mut container =
                cni_lab::Pod::new(format!("c{}", self.containers.fetch_add(1, Ordering::Relaxed)))?;
            container.arguments = format!(
                "IgnoreUnknown=1;K8S_POD_NAMESPACE={namespace};K8S_POD_NAME={name};K8S_POD_UID={uid}"
            );
            let began = Instant::now();
            let result = container.call(plugins, "ADD", config)?;
            Ok((container, result, began.elapsed()))
        })?;
        let addresses =
            items(&result["ips"]).map(|ip| text(&ip["address"]).split('/').next().unwrap_or_default());
        let role = Role::Pod { namespace: namespace.to_owned(), name: name.to_owned() };
        let party = Party::new(role, File::open(self.node(node).path(&container.namespace))?, addresses)?;
        Ok(LabPod { party, path: Kind::POD.path(namespace, name), node, add, container })
    }

    pub async fn publish(&self, pod: &LabPod) -> Result<()> {
        let addresses: Vec<_> = pod.party.addresses.iter().map(|address| json!({"ip": address})).collect();
        let status = json!({"phase": "Running", "podIP": addresses[0]["ip"], "podIPs": addresses});
        self.patch(&format!("{}/status", pod.path), json!({"status": status})).await
    }

    /// The plugin's DEL. The pod's object stays as it is.
    pub fn unwire(&self, pod: &LabPod) -> Result<()> {
        let config = self.config_on(pod.node)?;
        self.node(pod.node).inside(|| pod.container.call(CNI_BINARIES, "DEL", &config)).map(drop)
    }

    /// Runs `script` in the pod's network.
    pub fn sh_in(&self, pod: &LabPod, script: &str) -> Result<String> {
        self.node(pod.node).run(&["ip", "netns", "exec", &pod.container.name, "sh", "-ec", script])
    }

    pub fn outside(&self) -> Result<Party> {
        Party::new(Role::Outside, network_of(self.cluster.control())?, ["198.51.100.10", "2001:db8::10"])
    }

    pub fn node_party(&self, number: usize) -> Result<Party> {
        let addresses = node_addresses(number);
        Party::new(
            Role::Node(format!("node{number}")),
            network_of(self.node(number))?,
            addresses.iter().map(String::as_str),
        )
    }
}

fn network_of(machine: &Machine) -> Result<File> {
    Ok(File::open(format!("/proc/{}/ns/net", machine.init_pid))?)
}

fn node_of(manifest: &Value) -> Result<usize> {
    Ok(text(&manifest["spec"]["nodeName"]).strip_prefix("node").context("no node")?.parse()?)
}
