//! From an earlier release to this checkout and back, under running pods.
//!
//! `$RELEASED` is that release's source, with its image's files in `root`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{
    Check, GUARD, HEALTHY, KindCluster, denies_a_privileged_pod, deploy, requests, schedulers_of_nginx,
    until_nodes_reach_nginx, without_restarts,
};

pub(super) const CHECKS: &[Check] = &[
    ("the earlier release runs all five stages, and pods with host ports", install),
    ("the upgrade restarts no workload, fails no request, and keeps all that is stored", upgrade),
    ("this release traces, guards and ends the earlier one's pods", take_over),
    ("the rollback restarts no workload, fails no request, and keeps all that is stored", roll_back),
    ("the earlier release ends this one's pods, and makes new ones", hand_back),
];

const CHART: &str = "\"$CHECKOUT/charts/podpath\"";
const LEASES: &str = "/var/lib/cni/networks/podpath";
const RECORDS: &str = "/var/lib/cni/networks/.podpath/podpath";
const SHIM_FILES: &str = "/etc/podpath/cri-shim.yaml /etc/systemd/system/podpath-cri-shim.{socket,service} \
                          /var/log/podpath/cri-audit.jsonl /run/podpath/spans/*";

/// 0.1.0 enforces no NetworkPolicy, and has one table for the host ports of both families.
fn is_from_0_1(kind: &KindCluster) -> bool {
    kind.sh(r#"grep networkPolicy "$RELEASED/charts/podpath/values.yaml""#).is_err()
}

/// A pod in the namespace `ports`, with a host port.
struct Door {
    name: &'static str,
    /// An index into the cluster's nodes.
    node: usize,
    port: u16,
}

/// The earlier release makes it, and it lives through both steps.
const LASTING: Door = Door { name: "lasting", node: 1, port: 8080 };
/// The earlier release makes it, and this one ends it.
const INHERITED: Door = Door { name: "inherited", node: 2, port: 8081 };
/// This release makes and ends it.
const NEWER: Door = Door { name: "newer", node: 1, port: 8082 };

impl Door {
    fn open(&self, kind: &KindCluster) -> Result<()> {
        let ports = [json!({"containerPort": 80, "hostPort": self.port})];
        let spec = json!({
            "nodeName": kind.nodes()?[self.node],
            "terminationGracePeriodSeconds": 1,
            "containers": [{"name": "nginx", "image": "nginx", "ports": ports}],
        });
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": self.name}, "spec": spec});
        kind.feed("kubectl create -n ports -f -", &pod.to_string())?;
        kind.until(&self.knock(kind)?)?;
        ensure!(self.has_rules(kind)?, "no rule names the port {}", self.port);
        Ok(())
    }

    fn has_rules(&self, kind: &KindCluster) -> Result<bool> {
        let rules = kind.on(&kind.nodes()?[self.node], "nft list ruleset")?;
        Ok(rules.contains(&format!("dport {}", self.port)))
    }

    /// A command that asks the port from another node.
    fn knock(&self, kind: &KindCluster) -> Result<String> {
        let nodes = kind.nodes()?;
        let address = kind.sh(&format!(
            "kubectl get node {} -o jsonpath={{.status.addresses[0].address}}",
            nodes[self.node]
        ))?;
        Ok(format!("docker exec {} curl -sf -m 5 http://{address}:{}", nodes[0], self.port))
    }

    fn close(&self, kind: &KindCluster) -> Result<()> {
        end_pods(kind, &format!("-n ports --field-selector metadata.name={}", self.name))?;
        ensure!(!self.has_rules(kind)?, "the rules for the port {} are left", self.port);
        Ok(())
    }
}

/// The node and the address of each pod that kubectl's `selection` gives.
fn addresses(kind: &KindCluster, selection: &str) -> Result<Vec<(String, String)>> {
    let columns = "{range .items[*]}{.spec.nodeName} {.status.podIP}{\"\\n\"}{end}";
    let lines = kind.sh(&format!("kubectl get pods {selection} -o jsonpath='{columns}'"))?;
    let pairs = lines.lines().filter_map(|line| line.split_once(' '));
    let found: Vec<_> = pairs.map(|(node, address)| (node.to_owned(), address.to_owned())).collect();
    ensure!(!found.is_empty(), "no pod is {selection}");
    Ok(found)
}

/// Deletes pods, and waits until their leases and records have gone.
fn end_pods(kind: &KindCluster, selection: &str) -> Result<()> {
    let held = addresses(kind, selection)?;
    kind.sh(&format!("kubectl delete pods {selection}"))?;
    for (node, address) in held {
        kind.until(&format!("docker exec {node} test ! -e {LEASES}/{address} -a ! -e {RECORDS}/{address}"))?;
    }
    Ok(())
}

/// Each line of what the nodes and the cluster hold for the workloads, after where it is.
fn stored(kind: &KindCluster) -> Result<BTreeSet<String>> {
    let mut reads = Vec::new();
    for (node, address) in [addresses(kind, "-n shop")?, addresses(kind, "-n ports")?].concat() {
        reads.push((node, format!("grep -H . {LEASES}/{address} {RECORDS}/{address}")));
    }
    let nodes = kind.nodes()?;
    reads.extend(nodes.iter().map(|node| (node.clone(), format!("grep -H . {SHIM_FILES}"))));
    let family = if is_from_0_1(kind) { "inet" } else { "ip" };
    reads.push((nodes[LASTING.node].clone(), format!("nft list table {family} podpath_hostports")));

    let mut lines = BTreeSet::new();
    for (node, read) in reads {
        lines.extend(kind.on(&node, &read)?.lines().map(|line| format!("{node}: {line}")));
    }
    let columns = "{.metadata.name} {.metadata.uid} {.metadata.generation} {.metadata.annotations}";
    let objects = kind.sh(&format!(
        "kubectl get deployments,replicasets -n shop -o jsonpath='{{range .items[*]}}{columns}{{\"\\n\"}}{{end}}'"
    ))?;
    lines.extend(objects.lines().map(String::from));
    Ok(lines)
}

/// Runs `helm`, which must bring the programs in the folder `root` onto the nodes, and disturb nothing.
fn change_release(kind: &KindCluster, helm: &str, root: &str) -> Result<()> {
    let containers = "kubectl get pods -n ports -o jsonpath='{..containerStatuses[*].containerID}'";
    let containers_before = kind.sh(containers)?;
    let stored_before = stored(kind)?;
    let [asked, failed] = requests(kind)?;
    let knock = LASTING.knock(kind)?;
    let nginx = kind.sh("kubectl get service -n shop nginx -o jsonpath={.spec.clusterIP}")?;
    let forbidden = format!("docker exec {} curl -sf -m 0.5 http://{nginx}", kind.nodes()?[0]);
    let watched = format!(
        "{helm} >&2 & helm=$!
         while kill -0 $helm 2>/dev/null; do
             {knock} >/dev/null && echo served || echo failed
             if {forbidden} >/dev/null; then echo open; sleep 0.5; fi
         done
         wait $helm"
    );
    without_restarts(kind, || {
        let knocks = kind.sh(&watched)?;
        ensure!(knocks.contains("served") && !knocks.contains("failed"), "the host port gave:\n{knocks}");
        ensure!(is_from_0_1(kind) || !knocks.contains("open"), "the policy lapsed:\n{knocks}");
        println!("          {} requests to a host port meanwhile", knocks.matches("served").count());
        Ok(())
    })?;
    ensure!(kind.sh(containers)? == containers_before, "a pod with a host port was restarted");
    let [asked_now, failed_now] = requests(kind)?;
    ensure!(failed_now == failed, "requests to nginx failed");
    let stored_now = stored(kind)?;
    let lost: Vec<_> = stored_before.difference(&stored_now).collect();
    ensure!(lost.is_empty(), "these are lost or changed: {lost:#?}");
    println!("          {} requests to nginx, and {} stored lines", asked_now - asked, stored_before.len());

    let wanted = kind.sh(&format!("cat {root}/usr/local/bin/podpath-{{cri-shim,cni}} | sha256sum"))?;
    let shim = "/proc/$(systemctl show --value -p MainPID podpath-cri-shim)/exe";
    let found = kind.on_each(&format!("cat {shim} /opt/cni/bin/podpath-cni | sha256sum"))?;
    ensure!(found.iter().all(|found| *found == wanted), "a node still has the other shim or plugin");
    ensure!(kind.kubelets_on_shim()? == 3);
    denies_a_privileged_pod(kind)
}

fn install(kind: &KindCluster) -> Result<()> {
    kind.sh(r#"image=$("$RELEASED/scripts/image" "$RELEASED/root")
        kind create cluster --name $KIND_NAME --config "$RELEASED/kind/cluster.yaml" --image ${KIND_IMAGE:-kindest/node:v1.34.0}
        kind load docker-image --name $KIND_NAME $image
        helm install podpath "$RELEASED/charts/podpath" --values "$RELEASED/charts/podpath/values-kind.yaml" \
            --create-namespace --set-string image.tag=${image#*:} --wait --timeout 10m
        kubectl rollout status -n kube-system deployment/coredns --timeout=2m
        kubectl create namespace ports"#)?;
    deploy(kind, true)?;
    ensure!(schedulers_of_nginx(kind)? == "rust-scheduler");
    if !is_from_0_1(kind) {
        kind.feed("kubectl apply -f -", GUARD)?;
        until_nodes_reach_nginx(kind, false)?;
    }
    LASTING.open(kind)?;
    INHERITED.open(kind)
}

fn upgrade(kind: &KindCluster) -> Result<()> {
    let image =
        kind.sh(r#""$CHECKOUT/deploy/scripts/image-root" root; "$CHECKOUT/deploy/scripts/image" $PWD/root"#)?;
    kind.sh(&format!("kind load docker-image --name $KIND_NAME {image}"))?;
    let tag = image.trim_start_matches("podpath:");
    let helm = format!(
        "helm upgrade podpath {CHART} --reuse-values --set-string image.tag={tag} --wait --timeout 10m"
    );
    change_release(kind, &helm, "root")?;
    kind.until(HEALTHY).map(drop)
}

fn take_over(kind: &KindCluster) -> Result<()> {
    let trace = kind.sh("kubectl podpath trace -n shop deploy/nginx -o json")?;
    for step in ["sandbox", "cni"] {
        ensure!(trace.contains(&format!("\"step\": \"{step}\"")), "no {step} in {trace}");
    }
    kind.feed("kubectl apply -f -", GUARD)?;
    until_nodes_reach_nginx(kind, false)?;
    NEWER.open(kind)?;
    kind.sh(&LASTING.knock(kind)?)?;
    INHERITED.close(kind)?;
    kind.sh("kubectl run later -n shop --image=nginx; kubectl wait -n shop pod/later --for=condition=Ready --timeout 2m")
        .map(drop)
}

/// The steps are the manual's.
fn roll_back(kind: &KindCluster) -> Result<()> {
    NEWER.close(kind)?;
    let mut helm = "helm rollback podpath 1 --wait --timeout 10m".to_owned();
    if is_from_0_1(kind) {
        let no_policies = "--reuse-values --set cni.networkPolicy=false --wait --timeout 10m";
        helm = format!("(helm upgrade podpath {CHART} {no_policies}; {helm})");
    }
    change_release(kind, &helm, "\"$RELEASED/root\"")?;
    until_nodes_reach_nginx(kind, is_from_0_1(kind))
}

fn hand_back(kind: &KindCluster) -> Result<()> {
    end_pods(kind, "-n shop -l run=later")?;
    LASTING.close(kind)?;
    NEWER.open(kind)?;
    deploy(kind, true)?;
    ensure!(schedulers_of_nginx(kind)? == "rust-scheduler");
    Ok(())
}
