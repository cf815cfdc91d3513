//! Faults that leave every pod Ready, or lie beyond pods. A sweep and the named form give each the same cause, and
//! say nothing of its healthy twin.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use podpath_e2e::cluster::{self, Cluster, Spec, Stage};
use podpath_e2e::scheduling::{install_pod_groups, node};
use podpath_e2e::wait::eventually;
use podpath_objects::json::{items, merged};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::plugin::case::{Case, create};
use crate::plugin::{json, run};

const IMPATIENT: &str = "--patience 5s";
const CACHES: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: caches.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Cache, plural: caches}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
";

fn cases_in(namespace: &str) -> Result<Vec<Case>> {
    let entries: Vec<Value> = serde_saphyr::from_str(include_str!("in_service.yaml"))?;
    let case = |entry: Value| {
        let twin = entry.get("twin").filter(|_| namespace == "twin").cloned().unwrap_or_else(|| json!({}));
        serde_json::from_value(merged(merged(entry, twin), json!({"namespace": namespace})))
    };
    Ok(entries.into_iter().map(case).collect::<Result<_, _>>()?)
}

/// With a pause, so that asking over and over leaves the cluster some CPU.
async fn sweep(cluster: &Cluster, namespace: &str) -> Result<Value> {
    tokio::time::sleep(Duration::from_secs(2)).await;
    json(cluster, &format!("why -n {namespace} {IMPATIENT}")).await
}

/// Returns the certificate of the namespaces' Secret `tls`.
async fn prepare(cluster: &Cluster) -> Result<String> {
    cluster.apply(CACHES).await?;
    install_pod_groups(cluster).await?;
    cluster.kubectl_line("wait --for=condition=Established crd/caches.example.com").await?;
    let certificate = rcgen::generate_simple_self_signed(["*.shop.example".to_owned()])?.cert.pem();
    for namespace in ["broken", "twin"] {
        cluster.create_namespace(namespace, json!({})).await?;
        let secret = json!({"metadata": {"name": "tls"}, "stringData": {"tls.crt": certificate}});
        cluster.create(Kind::SECRET, namespace, &secret).await?;
    }
    Ok(certificate)
}

async fn start(cluster: &Cluster, cases: &[&Case]) -> Result<()> {
    create(cluster, cases).await?;
    cluster.kubectl_line("wait --for=condition=Ready -n broken pod/stale pod/bereft --timeout=2m").await?;
    // Times in a pod's status are whole seconds, and the Secret must be written in a later one.
    sweep(cluster, "broken").await?;
    for case in cases {
        for line in case.then.iter().flatten() {
            cluster.kubectl_line(&format!("{line} -n {}", case.namespace())).await?;
        }
    }
    Ok(())
}

fn is_told_in(case: &Case, report: &Value) -> Result<()> {
    let is_right = |finding: &Value| {
        finding["cause"].as_str() == case.cause.as_deref()
            && items(&finding["affects"]).any(|object| case.is(object))
            && case.says.iter().all(|words| finding.to_string().contains(words))
    };
    let all = items(&report["findings"]).chain(items(&report["suspicions"]));
    let of_it: Vec<_> = all.filter(|it| items(&it["affects"]).any(|object| case.is(object))).collect();
    let list = &report[if case.suspected { "suspicions" } else { "findings" }];
    ensure!(items(list).any(is_right), "{} is {}: {}", case.words(), case.state_in(report), json!(of_it));
    Ok(())
}

async fn each_has_its_cause(cluster: &Cluster, cases: &[Case]) -> Result<()> {
    let faults: Vec<_> = cases.iter().filter(|case| case.cause.is_some()).collect();
    assert!(faults.len() >= 30 && faults.iter().all(|case| case.twin.is_some()));
    eventually("a sweep has each cause, and none among the twins", async || {
        let report = sweep(cluster, "broken").await?;
        // A sweep reads no certificate.
        let swept = faults.iter().filter(|case| case.cause.as_deref() != Some("bad-certificate"));
        let mut misses: Vec<_> =
            swept.filter_map(|case| Some(is_told_in(case, &report).err()?.to_string())).collect();
        let twins = json(cluster, &format!("why -n twin {IMPATIENT}")).await?;
        misses.extend(items(&twins["findings"]).chain(items(&twins["suspicions"])).map(Value::to_string));
        misses.extend(items(&twins["objects"]).filter(|it| it["state"] != "healthy").map(Value::to_string));
        ensure!(misses.is_empty(), "{}", misses.join("\n"));
        Ok(())
    })
    .await?;
    for case in faults {
        // On a busy machine, stock's CronJob controller can itself be late by more than the patience.
        let output = eventually("the named form agrees", async || {
            let output =
                cluster.plugin(&format!("why {} {IMPATIENT} -o json", case.words()))?.output().await?;
            is_told_in(
                case,
                &serde_json::from_slice(&output.stdout).with_context(|| format!("{output:?}"))?,
            )?;
            Ok(output)
        })
        .await?;
        assert_eq!(output.status.code(), Some((!case.suspected).into()), "{}: {output:?}", case.words());
    }
    Ok(())
}

/// Waits until `why` exits with `code`, and has these words.
async fn says(cluster: &Cluster, arguments: &str, code: i32, words: &str) -> Result<String> {
    eventually(&format!("why {arguments} says {words:?}"), async || {
        let (found, said) = run(cluster, &format!("why {arguments}")).await?;
        ensure!(found == code && said.contains(words), "{found} {said}");
        Ok(said)
    })
    .await
}

async fn it_says_what_it_left_out(cluster: &Cluster, certificate: &str) -> Result<()> {
    let said = says(cluster, "-n twin", 0, "Nothing is wrong").await?;
    assert!(
        said.lines()
            .last()
            .is_some_and(|line| line.starts_with("Not looked at: ") && line.contains("certificates")),
        "{said}"
    );
    says(cluster, "ing/secure -n twin", 0, "is healthy").await?;
    let said = says(cluster, "ing/secure -n broken -o json", 1, "bad-certificate").await?;
    assert!(!said.contains("shop.example") && certificate.lines().all(|line| !said.contains(line)), "{said}");
    says(cluster, "deploy/web -n broken", 0, "Nearby: The Service broken/misdirected").await?;
    says(cluster, "netpol/closed -n broken", 0, "Nearby: NetworkPolicies let nobody").await?;

    cluster.kubectl_line("create role all-pods -n twin --verb=get,list --resource=pods").await?;
    cluster.kubectl_line("create rolebinding tenant -n twin --role=all-pods --user=tenant").await?;
    says(cluster, "-n twin --as tenant", 2, "Not judged: deployments").await?;
    says(cluster, "pods -n twin --as tenant", 0, "You may not list these").await.map(drop)
}

async fn faults_of_the_cluster(cluster: &Cluster) -> Result<()> {
    let dns = json!({"name": "kube-dns", "namespace": "kube-system", "service": {"ports": [{"port": 53, "protocol": "UDP"}]}});
    create(cluster, &[&serde_json::from_value(dns)?]).await?;
    says(cluster, "svc/kube-dns -n kube-system", 0, "it has ready endpoints").await?;
    says(cluster, "-n twin", 0, "Nothing is wrong").await?;
    cluster.kubectl_line("create configmap coredns -n kube-system --from-literal=Corefile=forward").await?;
    says(cluster, "svc/web -n twin -o json", 1, "dns-misconfigured").await?;
    cluster.kubectl_line("delete configmap coredns -n kube-system").await?;
    cluster.kubectl_line("scale deployment kube-dns -n kube-system --replicas=0").await?;
    says(cluster, "deploy/web -n twin -o json", 1, "dns-down").await?;

    says(cluster, "node/node1", 0, "is healthy").await?;
    cluster.kubectl_line("cordon node1 node2").await?;
    says(cluster, "node/node1", 1, "broken/strict keeps the cordoned node node1").await?;
    says(cluster, "pdb/strict -n twin", 0, "is healthy").await?;
    says(cluster, "node/node2", 0, "Suspected: The node is cordoned").await?;
    let full = json!({"status": {"conditions": [{"type": "DiskPressure", "status": "True"}]}});
    cluster.create(Kind::NODE, "", &node("full", full)).await?;
    says(cluster, "node/full --patience 1ms -o json", 1, "node-pressure").await?;

    cluster.create_namespace("leaving", json!({})).await?;
    let kept = json!({"metadata": {"name": "kept", "finalizers": ["example.com/keep"]}});
    cluster.create(Kind::CONFIG_MAP, "leaving", &kept).await?;
    cluster.kubectl_line("delete namespace leaving --wait=false").await?;
    says(cluster, "ns/leaving --patience 1ms", 1, "configmap/kept was deleted").await.map(drop)
}

#[test]
fn each_fault_behind_ready_pods_gets_its_cause_and_its_twin_none() {
    let manager_flags =
        vec!["--kube-api-qps=200".into(), "--horizontal-pod-autoscaler-sync-period=5s".into()];
    let spec = Spec { nodes: 2, manager_flags, ..Spec::apiserver_with([Stage::Scheduler]) };
    cluster::test(spec, async |cluster| {
        let certificate = prepare(cluster).await?;
        let (broken, twins) = (cases_in("broken")?, cases_in("twin")?);
        start(cluster, &Vec::from_iter(broken.iter().chain(&twins))).await?;
        each_has_its_cause(cluster, &broken).await?;
        it_says_what_it_left_out(cluster, &certificate).await?;
        faults_of_the_cluster(cluster).await
    });
}
