//! Each stage alone, with the other four stock. This part uses Helm 3, and the packaged chart from outside the checkout.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{
    Check, KindCluster, denies_a_privileged_pod, deploy, doctor_says, schedulers_of_nginx, without_restarts,
};

pub(super) const CHECKS: &[Check] = &[
    ("a stock cluster comes up", stock_cluster),
    ("the defaults install under the restricted standard", defaults),
    ("the shadows alone, and doctor sums up", shadows),
    ("the webhook alone", webhook),
    ("the scheduler alone", scheduler),
    ("pulling ahead alone", pull_ahead),
    ("the shim stops at the first node that fails, which goes back", failing_shim),
    ("the shim alone, and turned off again by an upgrade", shim),
    ("the controllers alone", controllers),
    (
        "a rollback that leaves no controller is refused, and after the override doctor finds it",
        no_controller,
    ),
    ("the CNI plugin alone", cni),
];

const MANAGER: &str = "/etc/kubernetes/manifests/kube-controller-manager.yaml";
const STOCK_OFF: &str = ",-deployment-controller,-replicaset-controller";

fn helm(kind: &KindCluster, flags: &str) -> Result<()> {
    let install = "helm3 upgrade --install podpath podpath-*.tgz --set-string image.tag=$(cut -d: -f2 image) --timeout 5m";
    kind.sh(&format!("{install} {flags}")).map(drop)
}

/// The flags for just this stage.
fn only(stage: &str) -> String {
    format!("--set webhook.enabled=false,scheduler.enabled=false --set {stage}.enabled=true")
}

pub(super) fn stock_cluster(kind: &KindCluster) -> Result<()> {
    let config = "{kind: Cluster, apiVersion: kind.x-k8s.io/v1alpha4, networking: {disableDefaultCNI: true, kubeProxyMode: nftables}, \
                  nodes: [{role: control-plane}, {role: worker}]}";
    kind.feed(
        "kind create cluster --name $KIND_NAME --config - --image ${KIND_IMAGE:-kindest/node:v1.34.0}",
        config,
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
    without_restarts(kind, || helm(kind, "--wait"))?;
    denies_a_privileged_pod(kind)?;
    deploy(kind, true)?;
    ensure!(schedulers_of_nginx(kind)? == "rust-scheduler");
    kind.sh("helm3 uninstall podpath --wait").map(drop)
}

fn shadows(kind: &KindCluster) -> Result<()> {
    helm(kind, "--wait --set shadow.enabled=true")?;
    kind.sh("kubectl run seen --image=nginx; kubectl wait pod/seen --for=condition=PodScheduled; kubectl delete pod seen --wait=false")?;
    kind.until("kubectl podpath doctor | grep \"shadow-scheduler *podpath's, healthy: [1-9][0-9]* compared, 0 differ\"")?;
    kind.sh("helm3 uninstall podpath --wait").map(drop)
}

fn webhook(kind: &KindCluster) -> Result<()> {
    let policy = "--set-file 'webhook.policies.latest\\.yaml'=\"$CHECKOUT/admission-webhook/policies/pinned-images.yaml\"";
    helm(kind, &format!("--wait {} {policy}", only("webhook")))?;
    denies_a_privileged_pod(kind)?;
    kind.until("(kubectl run a --image=a:latest --dry-run=server || true) 2>&1 | grep 'policies.podpath.dev.* denied'")?;
    kind.sh("helm3 uninstall podpath --wait").map(drop)
}

fn scheduler(kind: &KindCluster) -> Result<()> {
    helm(kind, &format!("--wait {} --set scheduler.config.percentageOfNodesToScore=100", only("scheduler")))?;
    kind.sh("kubectl run solo --image=nginx --overrides='{\"spec\":{\"schedulerName\":\"rust-scheduler\"}}'
             kubectl wait pod/solo --for=condition=Ready --timeout=2m; kubectl delete pod solo
             helm3 uninstall podpath --wait")
        .map(drop)
}

fn pull_ahead(kind: &KindCluster) -> Result<()> {
    helm(kind, &format!("--wait {}", only("pullAhead")))?;
    kind.sh("kubectl create deployment ahead --image=nginx; kubectl rollout status deployment/ahead --timeout=2m
             kubectl annotate deployment ahead podpath.dev/pull-ahead=true; kubectl rollout pause deployment ahead
             kubectl set image deployment/ahead nginx=Not:A:Name")?;
    kind.until("kubectl get events --field-selector reason=PullAheadFailed | grep deployment/ahead")?;
    kind.sh("kubectl delete deployment ahead --cascade=foreground; helm3 uninstall podpath --wait").map(drop)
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
        ensure!(helm(kind, &only("shim")).is_err(), "the install succeeded");
        kind.sh("kubectl logs -n podpath-system -l podpath.dev/hook=ready --tail 100 | grep 'kubelet is back on its runtime'")?;
        let tried = kind.on_each("test ! -e /run/refused || echo tried")?.concat();
        ensure!(tried == "tried", "not just one node was tried: {tried:?}");
        kind.on_each(&format!("rm {UNIT}; systemctl daemon-reload")).map(drop)
    })
}

fn shim(kind: &KindCluster) -> Result<()> {
    let rewrite = "--set-json 'shim.config={\"audit\":{\"path\":\"/var/log/audit.jsonl\"}}'";
    without_restarts(kind, || helm(kind, &format!("--wait {} {rewrite}", only("shim"))))?;
    ensure!(kind.kubelets_on_shim()? == 2);
    deploy(kind, false)?;
    kind.on(&kind.nodes()?[1], "grep RunPodSandbox /var/log/audit.jsonl | grep nginx")?;
    without_restarts(kind, || helm(kind, &format!("--wait {}", only("controllers"))))?;
    ensure!(kind.kubelets_on_shim()? == 0);
    Ok(())
}

fn controllers(kind: &KindCluster) -> Result<()> {
    let control = &kind.nodes()?[0];
    doctor_says(kind, 0, &format!("append {STOCK_OFF}"))?;
    without_restarts(kind, || {
        kind.on(control, &format!("sed -i '/--controllers=/s/$/{STOCK_OFF}/' {MANAGER}"))?;
        kind.until("kubectl podpath doctor | grep \"controllers *podpath's, healthy\"").map(drop)
    })?;
    deploy(kind, false)?;
    kind.sh("kubectl logs -n podpath-system daemonset/podpath-controllers | grep pod-create | grep nginx")?;
    Ok(())
}

fn no_controller(kind: &KindCluster) -> Result<()> {
    // That revision has the shim alone.
    let refusal = kind.refusal("helm3 rollback podpath 2")?;
    ensure!(refusal.contains("no Deployment controller") && refusal.contains("allow-removal"), "{refusal}");
    doctor_says(kind, 0, "controllers  podpath's, healthy")?;

    let refused = kind.sh("helm3 status podpath | sed -n 's/^REVISION: //p'")?;
    kind.sh(&format!(
        "kubectl delete secret -n podpath-system -l owner=helm,name=podpath,version={refused}"
    ))?;
    kind.sh("helm3 status podpath | grep 'STATUS: deployed'")?;
    let command = refusal.lines().find_map(|line| line.find("kubectl annotate").map(|start| &line[start..]));
    kind.sh(command.context("the refusal names no override")?.trim_end_matches('"'))?;
    kind.sh("helm3 uninstall podpath --wait")?;
    doctor_says(kind, 1, "Nobody runs the Deployment controller")?;
    kind.on(&kind.nodes()?[0], &format!("sed -i 's/{STOCK_OFF}//' {MANAGER}"))?;
    doctor_says(kind, 0, "controllers  not podpath's").map(drop)
}

fn cni(kind: &KindCluster) -> Result<()> {
    helm(kind, &format!("--wait {} --set cni.takeOver=true", only("cni")))?;
    deploy(kind, false)?;
    let bridged = kind.on(&kind.nodes()?[1], "ip -o link show master cni0 | wc -l")?;
    ensure!(bridged.parse::<u8>()? >= 3, "{bridged} pods are on the bridge");
    Ok(())
}
