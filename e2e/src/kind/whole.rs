//! All five stages: from a cold cluster, through an upgrade and a power cut, and out again.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow, ensure};
use podpath_objects::json::text;
use serde_json::Value;

use super::{
    Check, GUARD, HEALTHY, KindCluster, arbitrates, denies_a_privileged_pod, deploy, doctor_says,
    has_nothing_of_the_chart, is_served, requests, schedulers_of_nginx, until_nodes_reach_nginx,
    without_restarts,
};

pub(super) const CHECKS: &[Check] = &[
    ("one install takes a cold cluster to Ready, one node at a time", install),
    ("nginx answers by its Service name from another node", serves),
    ("a NetworkPolicy is enforced, and stays for all that follows", guards),
    ("the reader role shows the spans of all five stages, and no more", traces),
    ("make kind can be repeated, and then changes nothing", repeats),
    ("an upgrade under churn fails no request and restarts no workload", upgrades),
    ("the cluster comes back when every node restarts at once", reboots),
    ("a drain leaves the replicas apart", drains),
    ("an upgrade skips a node that is down, and names it", skips_a_node),
    ("a refused uninstall names every obstacle, and its advice leads to an upgrade", ends_enforcement),
    ("uninstalling restarts no workload, and leaves the only network and the CRD", uninstalls),
];

fn install(kind: &KindCluster) -> Result<()> {
    kind.sh("\"$CHECKOUT/deploy/scripts/kind\"")?;
    kind.sh("kubectl wait nodes --all --for=condition=Ready --timeout=0; PATH=$BIN:$PATH kubectl podpath --version")?;
    let size = kind.sh("docker image inspect --format '{{.Size}}' $(\"$CHECKOUT/deploy/scripts/image\")")?;
    println!("          the image has {:.1} MB", size.parse::<f64>()? / 1e6);
    ensure!(kind.kubelets_on_shim()? == 3);
    // The nodes share a kernel, and so this clock.
    let since = "for unit in podpath-cri-shim.socket kubelet; do systemctl show --value -p ActiveEnterTimestampMonotonic $unit; done";
    let parse = |times: &String| times.lines().map(str::parse).collect::<Result<Vec<u64>, _>>();
    let mut switches = kind.on_each(since)?.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    switches.sort();
    ensure!(switches.concat().is_sorted(), "two nodes were switched at once: {switches:?}");
    kind.sh("kubectl rollout status -n kube-system deployment/coredns --timeout=2m").map(drop)
}

fn serves(kind: &KindCluster) -> Result<()> {
    deploy(kind, true)?;
    denies_a_privileged_pod(kind)?;
    ensure!(schedulers_of_nginx(kind)? == "rust-scheduler");
    arbitrates(kind)?;
    kind.until("kubectl podpath why -A && ! kubectl podpath why -A | grep Suspected")?;
    kind.until(HEALTHY).map(drop)
}

fn guards(kind: &KindCluster) -> Result<()> {
    until_nodes_reach_nginx(kind, true)?;
    kind.feed("kubectl apply -f -", GUARD)?;
    until_nodes_reach_nginx(kind, false)?;
    kind.sh("kubectl podpath reach -n shop ds/client svc/nginx")?;
    kind.until(HEALTHY).map(drop)
}

fn ends_enforcement(kind: &KindCluster) -> Result<()> {
    until_nodes_reach_nginx(kind, false)?;
    let node = &kind.nodes()?[1];
    kind.on(node, "ip link add kube-ipvs0 type bridge")?;
    doctor_says(kind, 1, &format!("not enforced in full on {node}: kube-proxy is in IPVS mode"))?;
    kind.on(node, "ip link delete kube-ipvs0")?;

    let refusal = kind.refusal("helm uninstall podpath")?;
    for obstacle in ["NetworkPolicies", "no other pod network", "no Deployment controller"] {
        ensure!(refusal.contains(obstacle), "{refusal}");
    }
    denies_a_privileged_pod(kind)?;
    let advice = refusal.split('`').find(|part| part.starts_with("helm rollback"));
    kind.sh(advice.context(refusal.clone())?)?;
    kind.sh("helm upgrade podpath \"$CHECKOUT/charts/podpath\" --reuse-values --set cni.networkPolicy=false --timeout 5m")?;
    until_nodes_reach_nginx(kind, true)?;
    doctor_says(kind, 1, "nothing enforces the NetworkPolicy shop/guard")?;
    kind.sh("kubectl delete networkpolicy -n shop guard").map(drop)
}

fn traces(kind: &KindCluster) -> Result<()> {
    kind.sh("kubectl create rolebinding view -n shop --clusterrole=view --user=reader
             kubectl create rolebinding spans -n podpath-system --role=podpath-span-reader --user=reader")?;
    let trace =
        kind.until("kubectl podpath trace -n shop deploy/nginx --as reader --follow --timeout 1m -o json")?;
    for step in ["replica-set-made", "admission", "scheduled", "sandbox", "cni", "container-start", "ready"] {
        ensure!(trace.contains(&format!("\"step\": \"{step}\"")), "no {step} in {trace}");
    }
    ensure!(!trace.contains("coarse"), "{trace}");
    for right in [
        "create pods --subresource=portforward",
        "create pods --subresource=exec",
        "get pods --subresource=proxy",
        "get secrets",
    ] {
        ensure!(
            kind.sh(&format!("kubectl auth can-i -n podpath-system --as reader {right} || true"))? == "no",
            "{right}"
        );
    }
    Ok(())
}

fn repeats(kind: &KindCluster) -> Result<()> {
    let pods =
        "kubectl get pods -n podpath-system -l podpath.dev/stage -o jsonpath='{.items[*].metadata.uid}'";
    let before = kind.sh(pods)?;
    kind.sh("\"$CHECKOUT/deploy/scripts/kind\"")?;
    ensure!(kind.sh(pods)? == before, "pods were replaced");
    Ok(())
}

/// Rolls a small Deployment over and over. Each round goes through all five stages.
fn churn(kind: &KindCluster, is_over: &AtomicBool) -> Result<usize> {
    let mut rounds = 0;
    while !is_over.load(Ordering::Relaxed) {
        kind.sh("kubectl rollout restart -n churn deployment/churn
                 for _ in 1 2 3; do kubectl run a -n churn --image=a --dry-run=server; done
                 kubectl rollout status -n churn deployment/churn --timeout=2m")?;
        rounds += 1;
    }
    Ok(rounds)
}

fn upgrades(kind: &KindCluster) -> Result<()> {
    // A byte after its end makes each program another file, which must reach the hosts.
    let image = kind.sh(
        "\"$CHECKOUT/deploy/scripts/image-root\" root; for program in root/usr/local/bin/podpath-{image,cri-shim,cni}; do echo >>$program; done
                         \"$CHECKOUT/deploy/scripts/image\" $PWD/root",
    )?;
    kind.sh(&format!("kind load docker-image --name $KIND_NAME {image}"))?;
    kind.sh("kubectl create namespace churn
             kubectl label namespace churn podpath.dev/enforce=baseline podpath.dev/scheduler=rust-scheduler
             kubectl create deployment churn -n churn --image=nginx --replicas=2
             kubectl rollout status -n churn deployment/churn --timeout=2m")?;
    let [asked, failed] = requests(kind)?;
    let is_over = AtomicBool::new(false);
    without_restarts(kind, || {
        std::thread::scope(|scope| {
            let churning = scope.spawn(|| churn(kind, &is_over));
            let tag = image.trim_start_matches("podpath:");
            let upgraded = kind.sh(&format!("helm upgrade podpath \"$CHECKOUT/charts/podpath\" --reuse-values --set-string image.tag={tag} --wait --timeout 10m"));
            is_over.store(true, Ordering::Relaxed);
            let rounds = churning.join().map_err(|_| anyhow!("the churn panicked"))??;
            println!(
                "          {rounds} rollouts and {} requests to nginx meanwhile",
                requests(kind)?[0] - asked
            );
            upgraded.map(drop)
        })
    })?;
    ensure!(requests(kind)?[1] == failed, "requests to nginx failed");
    let mut warnings = kind.list("events -n churn --field-selector type=Warning")?;
    // kubelet warns when its own first read of a ConfigMap is slow.
    warnings.retain(|event| !text(&event["message"]).contains("failed to sync configmap cache"));
    ensure!(
        warnings.is_empty(),
        "{:#}",
        Value::from_iter(warnings.iter().map(|event| event["message"].clone()))
    );
    let wanted = kind.sh("cat root/usr/local/bin/podpath-{cri-shim,cni} | sha256sum")?;
    let found = kind.on_each("cat /proc/$(systemctl show --value -p MainPID podpath-cri-shim)/exe /opt/cni/bin/podpath-cni | sha256sum")?;
    ensure!(found.iter().all(|found| *found == wanted), "a node still has the old shim or plugin");
    kind.sh("kubectl delete namespace churn --wait=false").map(drop)
}

fn reboots(kind: &KindCluster) -> Result<()> {
    // Docker gives addresses out in the order of starting.
    let address = "docker inspect -f '{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}} {{.Name}}'";
    let nodes =
        kind.sh(&format!("{address} $(kind get nodes --name $KIND_NAME) | sort -V | cut -d/ -f2 | xargs"))?;
    let before = kind
        .sh("kubectl get pods -A -l podpath.dev/stage -o jsonpath='{..containerStatuses[*].containerID}'")?;
    kind.sh(&format!(
        "docker kill {nodes}; docker wait {nodes}; for node in {nodes}; do docker start $node; done"
    ))?;
    crate::wait::eventually_blocking("each of our pods has started again", || {
        let now = kind.sh(
            "kubectl get pods -A -l podpath.dev/stage -o jsonpath='{..containerStatuses[*].containerID}'",
        )?;
        ensure!(!before.split(' ').any(|old| now.contains(old)), "some have not");
        Ok(())
    })?;
    kind.until(HEALTHY)?;
    is_served(kind)?;
    ensure!(kind.kubelets_on_shim()? == 3);
    deploy(kind, true).context("new pods after the restart")
}

fn drains(kind: &KindCluster) -> Result<()> {
    let node = &kind.nodes()?[2];
    kind.sh(&format!(
        "kubectl drain {node} --ignore-daemonsets --pod-selector podpath.dev/stage --timeout 2m
         kubectl rollout status -n podpath-system statefulset --timeout 2m"
    ))?;
    for stage in ["webhook", "scheduler"] {
        let ready_on =
            "-o jsonpath='{range .items[?(@.status.phase==\"Running\")]}{.spec.nodeName}{\"\\n\"}{end}'";
        kind.until(&format!("test $(kubectl get pods -n podpath-system -l podpath.dev/stage={stage} {ready_on} | sort -u | wc -l) = 2"))?;
    }
    kind.sh(&format!("kubectl uncordon {node}"))?;
    kind.until(HEALTHY).map(drop)
}

fn skips_a_node(kind: &KindCluster) -> Result<()> {
    let node = &kind.nodes()?[2];
    kind.on(node, "systemctl stop kubelet")?;
    kind.sh(&format!("kubectl wait node/{node} --for=condition=Ready=Unknown --timeout 2m"))?;
    let hook = "kubectl logs -n podpath-system -l podpath.dev/hook=ready --tail 100 --follow";
    let log = kind.sh(&format!(
        "helm upgrade podpath \"$CHECKOUT/charts/podpath\" --reuse-values --set cni.podLabels.round=two --timeout 3m & helm=$!
         until {hook} | grep skipped || ! kill -0 $helm; do sleep 0.2; done; wait $helm"
    ))?;
    ensure!(log.contains(&format!("skipped node=\"{node}\"")), "{log}");
    let upgraded = kind.list("pods -n podpath-system -l round=two --field-selector status.phase=Running")?;
    ensure!(upgraded.len() == 2, "{} agents were upgraded", upgraded.len());
    kind.on(node, "systemctl start kubelet")?;
    kind.sh("kubectl rollout status -n podpath-system daemonset/podpath-node --timeout 2m")?;
    kind.until(HEALTHY).map(drop)
}

fn uninstalls(kind: &KindCluster) -> Result<()> {
    // The way back to the stock controllers is taken from the notes themselves.
    let way_back = kind.sh("grep -o 'sed -i .*' \"$CHECKOUT/charts/podpath/templates/NOTES.txt\"")?;
    kind.on(&kind.nodes()?[0], &way_back)?;
    kind.sh("kubectl rollout status -n podpath-system deployment/podpath-stock-probe --timeout 3m
             kubectl annotate -n podpath-system daemonset/podpath-node podpath.dev/allow-removal=true")?;
    doctor_says(kind, 0, "standing by")?;
    without_restarts(kind, || kind.sh("helm uninstall podpath --wait --timeout 10m").map(drop))?;
    ensure!(kind.kubelets_on_shim()? == 0);
    kind.on_each("test ! -e /usr/local/bin/podpath-cri-shim; test -x /opt/cni/bin/podpath-cni; test -s /etc/cni/net.d/00-podpath.conflist")?;
    kind.sh("kubectl get crd podgroups.scheduling.x-k8s.io; kubectl wait nodes --all --for=condition=Ready --timeout=1m")?;
    has_nothing_of_the_chart(kind)?;
    doctor_says(kind, 1, "left 00-podpath.conflist")?;
    deploy(kind, false)
}
