//! `make test-kind`: the image and the chart on real kind, as a user meets them.

mod alone;
mod cluster;
mod manual;
mod upgrade;
mod ways;
mod whole;

use std::time::Instant;

use anyhow::{Result, ensure};

use self::cluster::KindCluster;
use crate::wait::eventually_blocking;

type Check = (&'static str, fn(&KindCluster) -> Result<()>);

/// Each runs in order on a cluster of its own.
const PARTS: [(&str, &[Check]); 4] =
    [("whole", whole::CHECKS), ("alone", alone::CHECKS), ("ways", ways::CHECKS), (UPGRADE, upgrade::CHECKS)];
/// It needs a build of an earlier release, so it runs only when it is named.
const UPGRADE: &str = "upgrade";

const HEALTHY: &str = "test $(kubectl podpath doctor | grep -cE \"^(webhook|controllers|scheduler|shim|cni) +podpath's, healthy\") = 5 || { kubectl podpath doctor; false; }";

const GUARD: &str = "---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: guard, namespace: shop},
 spec: {podSelector: {matchLabels: {app: nginx}}, ingress: [{from: [{podSelector: {matchLabels: {app: client}}}]}]}}";

pub fn run(only: Option<&str>) -> Result<()> {
    let mut passed = 0;
    for (_, checks) in PARTS.iter().filter(|(name, _)| only.map_or(*name != UPGRADE, |only| only == *name)) {
        let kind = KindCluster::new()?;
        for (name, check) in *checks {
            let start = Instant::now();
            check(&kind).map_err(|error| kind.explain(error).context(*name))?;
            println!("ok {:>4}s  {name}", start.elapsed().as_secs());
            passed += 1;
        }
    }
    ensure!(passed > 0, "the parts are whole, alone, ways and upgrade");
    println!("{passed} passed, 0 failed");
    Ok(())
}

/// Starts nginx and its client anew, with or without the label that routes them to our scheduler.
fn deploy(kind: &KindCluster, is_routed: bool) -> Result<()> {
    let (namespace, rest) = include_str!("workload.yaml").split_once("---\n").unwrap_or_default();
    kind.feed("kubectl apply -f -", namespace)?;
    let label = if is_routed { "podpath.dev/scheduler=rust-scheduler" } else { "podpath.dev/scheduler-" };
    kind.sh(&format!("kubectl label namespace shop --overwrite {label}"))?;
    kind.sh("kubectl delete -n shop deployment,daemonset --all --cascade=foreground")?;
    kind.feed("kubectl apply -f -", rest)?;
    is_served(kind)
}

/// Waits until a new request from another node gets nginx's page by its Service's name.
fn is_served(kind: &KindCluster) -> Result<()> {
    kind.until("kubectl wait -n shop deployment/nginx --for=jsonpath={.status.readyReplicas}=3 --timeout=0")?;
    kind.until("kubectl logs -n shop daemonset/client --since=2s | tail -1 | grep served").map(drop)
}

/// Waits until nginx answers another node, or no longer does.
fn until_nodes_reach_nginx(kind: &KindCluster, do_they: bool) -> Result<()> {
    let address = kind.sh("kubectl get service -n shop nginx -o jsonpath={.spec.clusterIP}")?;
    let node = &kind.nodes()?[0];
    eventually_blocking("the policy decides", || {
        ensure!(kind.on(node, &format!("curl -sf -m 1 http://{address}")).is_ok() == do_they);
        Ok(())
    })?;
    is_served(kind)
}

/// How many requests the client has sent, and how many of them failed.
fn requests(kind: &KindCluster) -> Result<[usize; 2]> {
    let log = kind.sh("kubectl logs -n shop daemonset/client")?;
    Ok([log.lines().count(), log.matches("failed").count()])
}

/// The containers of the workload and of the cluster itself, which nothing that we do may restart.
fn bystanders(kind: &KindCluster) -> Result<String> {
    let ids = "-o jsonpath='{range .items[*]}{.metadata.name} {.status.containerStatuses[*].containerID}{\"\\n\"}{end}'";
    // The stock controller manager and scheduler may lose their Leases on a busy machine.
    kind.sh(&format!("kubectl get pods -n shop {ids}; kubectl get pods -n kube-system -l 'component notin (kube-controller-manager,kube-scheduler)' {ids}"))
}

fn without_restarts(kind: &KindCluster, act: impl FnOnce() -> Result<()>) -> Result<()> {
    kind.until("kubectl wait pods -n kube-system --all --for=condition=Ready --timeout=0")?;
    let before = bystanders(kind)?;
    act()?;
    is_served(kind)?;
    let after = bystanders(kind)?;
    ensure!(before == after, "containers were restarted:\n{before}\nbecame\n{after}");
    Ok(())
}

fn has_nothing_of_the_chart(kind: &KindCluster) -> Result<()> {
    let kinds = "pods,jobs,services,configmaps,serviceaccounts,roles,clusterroles,clusterrolebindings,priorityclasses,flowschemas,\
                 validatingadmissionpolicies,validatingadmissionpolicybindings,\
                 validatingwebhookconfigurations,mutatingwebhookconfigurations";
    let list = format!("kubectl get {kinds} -A -l app.kubernetes.io/name=podpath -o name");
    kind.until(&format!("left=$({list}); echo $left; test -z \"$left\"")).map(drop)
}

/// Waits until the apiserver asks our scheduler about other schedulers' Bindings.
fn arbitrates(kind: &KindCluster) -> Result<()> {
    let leader = "$(kubectl get lease -n podpath-system rust-scheduler -o jsonpath={.spec.holderIdentity} | grep -o '^rust-scheduler-[0-9]*')";
    let metrics =
        format!("kubectl get --raw /api/v1/namespaces/podpath-system/pods/{leader}:8080/proxy/metrics");
    kind.until(&format!("{metrics} | grep -x 'podpath_scheduler_arbiter_called 1'")).map(drop)
}

fn denies_a_privileged_pod(kind: &KindCluster) -> Result<()> {
    kind.until("(kubectl run a -n shop --image=a --privileged --dry-run=server || true) 2>&1 | grep 'enforce.podpath.dev.* denied'").map(drop)
}

/// Waits until `doctor` exits with `code`, and has these words.
fn doctor_says(kind: &KindCluster, code: u8, words: &str) -> Result<String> {
    eventually_blocking("doctor says so", || {
        let said = kind.sh("kubectl podpath doctor | tr -s ' ' && echo 'exit 0' || echo \"exit $?\"")?;
        ensure!(said.contains(words) && said.ends_with(&format!("exit {code}")), "{said}");
        Ok(said)
    })
}

fn schedulers_of_nginx(kind: &KindCluster) -> Result<String> {
    kind.sh("kubectl get pods -n shop -l app=nginx -o jsonpath='{range .items[*]}{.spec.schedulerName}{\"\\n\"}{end}' | sort -u")
}
