//! On a stock cluster: the defaults, a shim that fails, and then the manual. This part uses Helm 3, and the packaged chart.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::cluster::proxy_mode;
use super::{Check, KindCluster, denies_a_privileged_pod, deploy, without_restarts};

pub(super) const CHECKS: &[Check] = &[
    ("a stock cluster comes up", stock_cluster),
    ("the defaults install under the restricted standard", defaults),
    ("the shim stops at the first node that fails, which goes back", failing_shim),
    ("the manual's commands take a live cluster to all stages, and out again", super::manual::run),
];

fn helm(kind: &KindCluster, flags: &str) -> Result<()> {
    let install = "helm3 upgrade --install podpath podpath-*.tgz --set-string image.tag=$(cut -d: -f2 image) --timeout 5m";
    kind.sh(&format!("{install} {flags}")).map(drop)
}

pub(super) fn stock_cluster(kind: &KindCluster) -> Result<()> {
    let config = json!({
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "kind": "Cluster",
        "networking": {"disableDefaultCNI": true, "kubeProxyMode": proxy_mode()},
        "nodes": [{"role": "control-plane"}, {"role": "worker"}],
    });
    kind.feed(
        "kind create cluster --name $KIND_NAME --config - --image ${KIND_IMAGE:-kindest/node:v1.34.0}",
        &config.to_string(),
    )?;
    kind.sh(
        "\"$CHECKOUT/deploy/scripts/image\" >image; kind load docker-image --name $KIND_NAME $(cat image)
             helm3 package \"$CHECKOUT/charts/podpath\"; kubectl create namespace podpath-system",
    )?;
    // What kind's own network does, from the stock plugins that every node image has.
    let nodes = kind.list("nodes")?;
    let text = |node: &serde_json::Value, pointer| {
        node.pointer(pointer).and_then(|it| it.as_str()).map(String::from).context(pointer)
    };
    for node in &nodes {
        let ipam = json!({"type": "host-local", "ranges": [[{"subnet": node["spec"]["podCIDR"]}]], "routes": [{"dst": "0.0.0.0/0"}]});
        let network =
            json!({"cniVersion": "0.4.0", "name": "stock", "plugins": [{"type": "ptp", "ipam": ipam}]});
        let mut script = format!("echo '{network}' >/etc/cni/net.d/10-stock.conflist\n");
        for other in nodes.iter().filter(|other| *other != node) {
            script += &format!(
                "ip route add {} via {}\n",
                text(other, "/spec/podCIDR")?,
                text(other, "/status/addresses/0/address")?
            );
        }
        kind.on(&text(node, "/metadata/name")?, &script)?;
    }
    deploy(kind, false)
}

fn defaults(kind: &KindCluster) -> Result<()> {
    kind.sh("kubectl label namespace podpath-system pod-security.kubernetes.io/enforce=restricted")?;
    let policy = "--set-file 'webhook.policies.latest\\.yaml'=\"$CHECKOUT/admission-webhook/policies/pinned-images.yaml\"";
    without_restarts(kind, || helm(kind, &format!("--wait {policy}")))?;
    denies_a_privileged_pod(kind)?;
    kind.until("(kubectl run a --image=a:latest --dry-run=server || true) 2>&1 | grep 'policies.podpath.dev.* denied'")?;
    kind.sh("helm3 uninstall podpath --wait").map(drop)
}

fn failing_shim(kind: &KindCluster) -> Result<()> {
    const UNIT: &str = "/etc/systemd/system/kubelet.service.d/99-refuse.conf";
    kind.sh(
        "kubectl label namespace podpath-system --overwrite pod-security.kubernetes.io/enforce=privileged",
    )?;
    let refusal = "[Service]\nExecStartPre=/bin/sh -c 'if grep -q podpath /etc/default/kubelet; then touch /run/refused; exit 1; fi'";
    kind.on_each(&format!(
        "mkdir -p $(dirname {UNIT}); cat >{UNIT} <<'END'\n{refusal}\nEND\nsystemctl daemon-reload"
    ))?;
    without_restarts(kind, || {
        ensure!(
            helm(kind, "--set webhook.enabled=false,scheduler.enabled=false,shim.enabled=true").is_err(),
            "the install succeeded"
        );
        kind.sh("kubectl logs -n podpath-system -l podpath.dev/hook=ready --tail 100 | grep 'kubelet is back on its runtime'")?;
        let tried = kind.on_each("test ! -e /run/refused || echo tried")?.concat();
        ensure!(tried == "tried", "not just one node was tried: {tried:?}");
        kind.on_each(&format!("rm {UNIT}; systemctl daemon-reload"))?;
        kind.sh("helm3 uninstall podpath --wait --timeout 5m").map(drop)
    })
}
