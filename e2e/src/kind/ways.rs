//! The ways in and out that are not Helm's plain ones: rendered objects, rollbacks, and steps without hooks.

use anyhow::{Result, ensure};

use super::alone::stock_cluster;
use super::{Check, KindCluster, denies_a_privileged_pod, doctor_says, without_restarts};

pub(super) const CHECKS: &[Check] = &[
    ("a stock cluster comes up", stock_cluster),
    ("rendered and applied twice, and with a new image, the chart works and its hooks do no harm", applied),
    ("doctor finds a webhook that is not registered", unregistered),
    ("each node waits until the last one's pods are ready again", in_turn),
    ("a rollback takes the shim off, and a narrower selector too", rolled_back),
    ("doctor finds a shim that a step without hooks has left, and uninstalling takes it off", left_behind),
];

const TAG: &str = "--set-string image.tag=$(cut -d: -f2 image)";
const CRD: &str = "crd/podgroups.scheduling.x-k8s.io";
const READY_ON_EACH_NODE: &str = "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: slow}, spec: {
    selector: {matchLabels: {app: slow}}, template: {metadata: {labels: {app: slow}}, spec: {
        tolerations: [{operator: Exists}], terminationGracePeriodSeconds: 0,
        containers: [{name: a, image: busybox, command: [sleep, inf],
            readinessProbe: {exec: {command: [sleep, '8']}, timeoutSeconds: 20, periodSeconds: 1}}]}}}}";

fn helm(kind: &KindCluster, flags: &str) -> Result<()> {
    kind.sh(&format!("helm upgrade --install podpath podpath-*.tgz {TAG} --timeout 5m {flags}")).map(drop)
}

fn applied(kind: &KindCluster) -> Result<()> {
    let another = "sed 's/\"kind\": \"PodGroup\"/&, \"categories\": [\"theirs\"]/'";
    kind.sh(&format!(
        "{another} \"$CHECKOUT/charts/podpath/files/podgroup-crd.json\" | kubectl create -f -"
    ))?;
    kind.sh("docker tag $(cat image) podpath:next; kind load docker-image --name $KIND_NAME podpath:next")?;
    for tag in [TAG, TAG, "--set image.tag=next"] {
        kind.sh(&format!(
            "helm template podpath podpath-*.tgz {tag} >rendered.yaml; kubectl apply -f rendered.yaml
             kubectl wait -n podpath-system jobs --all --for=condition=Complete --timeout 2m
             kubectl rollout status -n podpath-system statefulset --timeout 2m"
        ))?;
        denies_a_privileged_pod(kind)?;
        doctor_says(kind, 0, "webhook podpath's, healthy")?;
    }
    let categories = kind.sh(&format!("kubectl get {CRD} -o jsonpath={{.spec.names.categories}}"))?;
    ensure!(categories.contains("theirs"), "another's CRD was overwritten");
    Ok(())
}

fn unregistered(kind: &KindCluster) -> Result<()> {
    kind.sh("kubectl delete validatingwebhookconfiguration,mutatingwebhookconfiguration podpath")?;
    doctor_says(kind, 1, "is not registered")?;
    kind.sh(&format!(
        "kubectl delete -f rendered.yaml --ignore-not-found --cascade=foreground; kubectl delete {CRD}
         kubectl delete -n podpath-system jobs --all --cascade=foreground"
    ))
    .map(drop)
}

fn in_turn(kind: &KindCluster) -> Result<()> {
    helm(kind, "--wait")?;
    kind.sh(&format!("kubectl get {CRD}"))?;
    // Its probe takes longer than switching a node does.
    kind.feed("kubectl apply -f -; kubectl rollout status daemonset/slow --timeout 2m", READY_ON_EACH_NODE)?;
    let counts = kind.sh(&format!(
        "kubectl get daemonset/slow --watch -o jsonpath='{{.status.numberReady}} ' >counts & watch=$!; trap 'kill $watch' EXIT
         helm upgrade podpath podpath-*.tgz {TAG} --set shim.enabled=true --timeout 5m >/dev/null; cat counts"
    ))?;
    ensure!(kind.kubelets_on_shim()? == 2);
    ensure!(
        counts.contains('1'),
        "no restart of kubelet made a pod unready, so this shows nothing: {counts}"
    );
    ensure!(!counts.contains('0'), "both nodes' pods were unready at once: {counts}");
    kind.sh("kubectl delete daemonset/slow").map(drop)
}

fn rolled_back(kind: &KindCluster) -> Result<()> {
    let worker = &kind.nodes()?[1];
    let only_there = format!("--set shim.enabled=true,shim.nodeSelector.'kubernetes\\.io/hostname'={worker}");
    without_restarts(kind, || helm(kind, &only_there))?;
    ensure!(kind.kubelets_on_shim()? == 1);
    without_restarts(kind, || kind.sh("helm rollback podpath 1 --timeout 5m").map(drop))?;
    has_no_shim(kind)
}

fn left_behind(kind: &KindCluster) -> Result<()> {
    kind.sh("helm rollback podpath 3 --timeout 5m; helm rollback podpath 1 --no-hooks")?;
    ensure!(kind.kubelets_on_shim()? == 1);
    doctor_says(kind, 1, "has left the shim")?;
    without_restarts(kind, || kind.sh("helm uninstall podpath --wait --timeout 5m").map(drop))?;
    has_no_shim(kind)
}

fn has_no_shim(kind: &KindCluster) -> Result<()> {
    ensure!(kind.kubelets_on_shim()? == 0);
    kind.on_each("test ! -e /usr/local/bin/podpath-cri-shim")?;
    doctor_says(kind, 0, "shim not podpath's").map(drop)
}
