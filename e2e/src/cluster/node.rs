//! What runs on each node: containerd, kubelet and kube-proxy.

use std::os::unix::fs::symlink;

use anyhow::{Result, ensure};
use podpath_objects::json::items;
use podpath_objects::object::Kind;
use serde_json::json;

use super::network::{CONTROL_ADDRESS, Node, POD_RANGE};
use super::stage::{CNI_BINARIES, CONTAINERD_SOCKET, SHIM_SOCKET, Stage};
use super::{Cluster, credentials};
use crate::host::{self, write_private};
use crate::sandbox::{Machine, TOOLS_MOUNT};

/// The bridge that each node's pods hang on.
pub(crate) const BRIDGE: &str = "cni0";
/// The folder on each node with a file for every pod address in use.
pub const LEASES: &str = "/var/lib/cni/networks/podpath";
const REGISTRY_PORT: u16 = 5000;

/// The last three settings let containerd run where root lacks some capability, controller or profile.
const CONTAINERD_CONFIG: &str = r#"version = 2
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/opt/cni/bin"
[plugins."io.containerd.grpc.v1.cri".registry]
  config_path = "/etc/containerd/certs.d"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "registry.k8s.io/pause:3.10"
  restrict_oom_score_adj = true
  disable_hugetlb_controller = true
  disable_apparmor = true
"#;

impl Cluster {
    /// Starts the registry mirror and each node's containerd, and waits until those answer.
    pub(super) async fn start_runtimes(&self) -> Result<()> {
        let mirror = format!("{CONTROL_ADDRESS}:{REGISTRY_PORT}");
        let registry =
            [host::binary("podpath-e2e")?, "registry".into(), mirror.as_str().into(), self.tools.images()];
        self.sandbox.start(self.control(), "registry", &registry)?;
        // containerd ignores the file without a [host] table.
        let hosts = format!(
            "server = \"http://{mirror}\"\n[host.\"http://{mirror}\"]\ncapabilities = [\"pull\", \"resolve\"]\n"
        );
        for node in self.addressed_nodes() {
            write_private(&node.machine.path("/etc/containerd/config.toml"), CONTAINERD_CONFIG)?;
            write_private(&node.machine.path("/etc/containerd/certs.d/_default/hosts.toml"), &hosts)?;
            if !self.is_ours(Stage::Cni) {
                install_stock_network(&node)?;
            }
            if !self.spec.runtimes_only {
                self.register(&node).await?;
            }
            self.start_containerd(node.machine)?;
        }
        for node in self.nodes() {
            self.until("containerd answers", async || node.run(&["ctr", "version"]).map(drop)).await?;
        }
        Ok(())
    }

    /// Starts the daemon `NODE-containerd`, in place of one that runs.
    pub fn start_containerd(&self, node: &Machine) -> Result<()> {
        self.start_on_node(node, &["containerd"])
    }

    /// Starts `command` as the daemon `NODE-PROGRAM`.
    pub(super) fn start_on_node(&self, node: &Machine, command: &[&str]) -> Result<()> {
        self.sandbox.start(node, &format!("{}-{}", node.name, command[0]), command)
    }

    /// Ahead of kubelet, so that the node's pod range is the one that the control plane routes to.
    async fn register(&self, node: &Node<'_>) -> Result<()> {
        let spec = json!({"podCIDR": node.pod_range, "podCIDRs": [node.pod_range]});
        let status = json!({"addresses": [{"type": "InternalIP", "address": node.address}]});
        let object = json!({"metadata": {"name": node.machine.name}, "spec": spec, "status": status});
        self.create(Kind::NODE, "", &object).await.map(drop)
    }

    /// Starts kubelet and kube-proxy on each node, and waits until all can take pods.
    pub(super) async fn start_kubelets(&self) -> Result<()> {
        for node in self.addressed_nodes() {
            self.start_kubelet(&node)?;
        }
        let all_ready = async || {
            for node in self.list(Kind::NODE, "").await? {
                let conditions = items(&node["status"]["conditions"]);
                let ready = conditions.filter(|condition| condition["type"] == "Ready").collect::<Vec<_>>();
                ensure!(ready.iter().any(|condition| condition["status"] == "True"), "not Ready: {ready:?}");
                ensure!(node["spec"]["taints"].is_null(), "tainted: {}", node["spec"]["taints"]);
            }
            // kubelet cannot start a pod before the controller manager has published this.
            self.get("/api/v1/namespaces/default/configmaps/kube-root-ca.crt").await.map(drop)
        };
        self.until("the nodes are Ready", all_ready).await
    }

    fn start_kubelet(&self, Node { machine, address, .. }: &Node) -> Result<()> {
        let socket = if self.is_ours(Stage::Shim) { SHIM_SOCKET } else { CONTAINERD_SOCKET };
        let config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": format!("unix://{socket}"),
            // Its port is reachable only from inside the cluster's own network.
            "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupDriver": "cgroupfs",
            "failSwapOn": false,
            "resolvConf": "",
            "volumePluginDir": "/var/lib/kubelet/volume-plugins",
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%"},
            // Makes kubelet carry on where root may not lower its OOM score or raise its limits.
            "featureGates": {"KubeletInUserNamespace": true},
        });
        for (file, content) in [
            ("kubelet.json", config.to_string()),
            ("kubelet.kubeconfig", self.credentials.kubeconfig(&credentials::kubelet_user(&machine.name))?),
        ] {
            write_private(&machine.path(&format!("/etc/kubernetes/{file}")), content)?;
        }
        let kubelet = [
            "kubelet",
            "--config=/etc/kubernetes/kubelet.json",
            "--kubeconfig=/etc/kubernetes/kubelet.kubeconfig",
            &format!("--node-ip={address}"),
        ];
        self.start_on_node(machine, &kubelet)?;
        self.start_kube_proxy(machine, &["--proxy-mode=nftables"])
    }

    /// Starts the daemon `NODE-kube-proxy`, in place of one that runs. It removes the rules of any other mode.
    pub fn start_kube_proxy(&self, machine: &Machine, flags: &[&str]) -> Result<()> {
        write_private(
            &machine.path("/etc/kubernetes/proxy.kubeconfig"),
            self.credentials.kubeconfig(credentials::PROXY)?,
        )?;
        let proxy = [
            "kube-proxy",
            "--kubeconfig=/etc/kubernetes/proxy.kubeconfig",
            &format!("--cluster-cidr={POD_RANGE}"),
            "--conntrack-max-per-core=0",
        ];
        self.start_on_node(machine, &[&proxy, flags].concat())
    }
}

fn install_stock_network(node: &Node) -> Result<()> {
    let binaries = node.machine.path(CNI_BINARIES);
    std::fs::create_dir_all(&binaries)?;
    for plugin in ["bridge", "host-local", "loopback", "portmap"] {
        symlink(format!("{TOOLS_MOUNT}/lib/cni/{plugin}"), binaries.join(plugin))?;
    }
    let ipam = json!({"type": "host-local", "ranges": [[{"subnet": node.pod_range}]]});
    let bridge = json!({"type": "bridge", "bridge": BRIDGE, "isDefaultGateway": true, "hairpinMode": true, "ipam": ipam});
    let portmap = json!({"type": "portmap", "capabilities": {"portMappings": true}});
    let config = json!({"cniVersion": "1.0.0", "name": "podpath", "plugins": [bridge, portmap]});
    write_private(&node.machine.path("/etc/cni/net.d/10-stock.conflist"), format!("{config:#}"))
}

/// The addresses that are leased on the node.
pub fn leases(node: &Machine) -> Vec<String> {
    let files = std::fs::read_dir(node.path(LEASES)).into_iter().flatten().flatten();
    let names = files.filter_map(|file| file.file_name().into_string().ok());
    names.filter(|name| name.parse::<std::net::IpAddr>().is_ok()).collect()
}
