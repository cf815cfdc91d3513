//! The soak's short form, and proof that its checker can fail.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use podpath_client::api::Request;
use podpath_e2e::cluster::{self, Cluster, LEASES, Stage};
use podpath_e2e::devices::{self, CLAIM};
use podpath_e2e::soak::{self, GUARDED, NAMESPACE, Rule, SERVED, Soak, forbidden_pod};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

#[test]
fn one_of_each_fault_breaks_no_rule() {
    cluster::test_alone(soak::spec(), async |cluster| {
        let report = Soak::start(cluster, 1).await?.run(Duration::ZERO, |line| eprintln!("{line}")).await?;
        ensure!(report.violations.is_empty(), "{report}");
        Ok(())
    });
}

async fn kubectl(cluster: &Cluster, words: &str) -> Result<String> {
    cluster.kubectl_line(&format!("-n {NAMESPACE} {words}")).await
}

async fn pod_of(cluster: &Cluster, app: &str) -> Result<Value> {
    cluster
        .list(Kind::POD, NAMESPACE)
        .await?
        .into_iter()
        .find(|pod| pod["metadata"]["labels"]["app"] == app)
        .context("no pod")
}

/// Does to the real cluster what a stage with a bug would.
async fn plant(rule: Rule, cluster: &Cluster, soak: &Soak<'_>) -> Result<()> {
    let create = async |pod: Value| cluster.create(Kind::POD, NAMESPACE, &pod).await.map(drop);
    let on = |node: &Value, cpu| {
        let container = json!({"name": "main", "image": "nginx", "resources": {"requests": {"cpu": cpu}}});
        json!({"metadata": {"generateName": "planted-"}, "spec": {"nodeName": node, "containers": [container]}})
    };
    let real = pod_of(cluster, "real0").await?;
    let node =
        cluster.nodes().iter().find(|node| real["spec"]["nodeName"] == node.name).context("no node")?;
    match rule {
        Rule::Overcommitted => create(on(&json!("paper0"), "900m")).await,
        Rule::MadeTwice => {
            let pod = pod_of(cluster, "paper10").await?;
            let metadata = json!({"name": "twin", "labels": pod["metadata"]["labels"], "ownerReferences": pod["metadata"]["ownerReferences"]});
            create(json!({"metadata": metadata, "spec": pod["spec"]})).await
        }
        Rule::Surged => {
            let mut extra = on(&Value::Null, "1m");
            extra["metadata"]["labels"] = json!({"app": "paper11"});
            futures::future::try_join_all((0..3).map(|_| create(extra.clone()))).await.map(drop)
        }
        Rule::Unavailable => kubectl(cluster, "delete pods -l app=paper12 --wait=false").await.map(drop),
        Rule::AddressGivenTwice => {
            let address: std::net::Ipv4Addr =
                real["status"]["podIP"].as_str().context("no address")?.parse()?;
            // The lease is forgotten, and the next search starts at it.
            let before = std::net::Ipv4Addr::from_bits(address.to_bits() - 1);
            node.run(&[
                "sh",
                "-ec",
                &format!("cd {LEASES}; rm {address}; printf {before} >last_reserved_ip.0"),
            ])?;
            create(on(&real["spec"]["nodeName"], "1m")).await
        }
        Rule::AddressLeaked => {
            std::fs::write(node.path(LEASES).join("10.244.9.9"), "nobody\r\neth0")?;
            soak.settle(Duration::ZERO).await.map(drop)
        }
        Rule::ForbiddenAdmitted => {
            kubectl(cluster, "delete validatingwebhookconfiguration podpath").await?;
            eventually("the apiserver no longer asks", async || create(forbidden_pod()).await).await
        }
        Rule::Restarted => {
            let id =
                real["status"]["containerStatuses"][0]["containerID"].as_str().context("no container")?;
            node.run(&[
                "ctr",
                "-n",
                "k8s.io",
                "tasks",
                "kill",
                "-s",
                "KILL",
                id.trim_start_matches("containerd://"),
            ])
            .map(drop)
        }
        Rule::Unsettled => {
            soak.end(Stage::Scheduler)?;
            kubectl(cluster, "scale deployment paper13 --replicas=4").await?;
            soak.settle(Duration::from_secs(1)).await.map(drop)
        }
    }
}

async fn a_claim_takes_anothers_device_and_leaks(cluster: &Cluster, soak: &Soak<'_>) -> Result<()> {
    let is_found =
        |rule| soak.violations().iter().any(|it| it.rule == rule && it.detail.contains("planted-claim"));
    let claims = cluster.list(CLAIM, NAMESPACE).await?;
    let held =
        claims.iter().find(|claim| claim["status"]["allocation"].is_object()).context("no device is held")?;
    cluster.create(CLAIM, NAMESPACE, &devices::claim("planted-claim", held["spec"].clone())).await?;
    let status = json!({"status": {"allocation": held["status"]["allocation"]}});
    cluster
        .client()
        .send(&Request::merge_patch(CLAIM.path(NAMESPACE, "planted-claim") + "/status", &status))
        .await?;
    eventually("the checker finds both", async || {
        soak.settle(Duration::ZERO).await?;
        ensure!(is_found(Rule::Overcommitted) && is_found(Rule::Unsettled));
        Ok(())
    })
    .await
}

#[test]
fn the_checker_finds_a_planted_bug_for_each_rule() {
    cluster::test(soak::spec(), async |cluster| {
        use Rule::*;
        let soak = Soak::start(cluster, 2).await?;
        eventually("why finds nothing in the workload at rest", async || {
            let said = cluster.plugin(&format!("why -n {NAMESPACE}"))?.output().await?;
            let said = String::from_utf8(said.stdout)?;
            ensure!(said.starts_with("Nothing is wrong"), "{said}");
            Ok(())
        })
        .await?;
        for rule in [
            AddressLeaked,
            Unsettled,
            Restarted,
            AddressGivenTwice,
            ForbiddenAdmitted,
            Overcommitted,
            Unavailable,
            Surged,
            MadeTwice,
        ] {
            let is_found = || soak.violations().iter().any(|violation| violation.rule == rule);
            ensure!(!is_found(), "{rule:?} before it was planted: {:?}", soak.violations());
            plant(rule, cluster, &soak).await?;
            eventually(&format!("the checker finds {rule:?}"), async || {
                is_found().then_some(()).context("it does not")
            })
            .await?;
        }

        a_claim_takes_anothers_device_and_leaks(cluster, &soak).await?;

        let has_leaked =
            || soak.violations().iter().any(|violation| violation.detail.contains("reached the vault"));
        ensure!(!has_leaked());
        cluster.kubectl(&["-n", GUARDED, "delete", "networkpolicy", GUARDED]).await?;
        eventually("the checker finds a forbidden packet", async || {
            has_leaked().then_some(()).context("it does not")
        })
        .await?;

        let loses_requests =
            || soak.violations().iter().any(|violation| violation.detail.contains("requests"));
        ensure!(!loses_requests());
        soak.under_traffic(async || {
            cluster.sandbox().signal("kube-controller-manager", Signal::SIGSTOP)?;
            cluster.kubectl(&["-n", SERVED, "delete", "pods", "--all", "--grace-period=1"]).await.map(drop)
        })
        .await?;
        ensure!(loses_requests(), "a Service with a dead endpoint lost no request");
        Ok(())
    });
}
