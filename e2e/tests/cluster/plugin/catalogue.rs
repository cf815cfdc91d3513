//! Broken workloads on real kubelets. Each gets its true cause, no healthy or starting one gets any, and
//! each command that is said to mend one does.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use podpath_e2e::cluster::{self, Cluster, Spec, Stage};
use podpath_e2e::wait::{PATIENCE, eventually};
use podpath_objects::json::{items, text};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::plugin::case::{Case, create};
use crate::plugin::{json, run};

/// So that what merely takes too long is found soon.
const IMPATIENT: &str = "--patience 10s";

impl Case {
    /// Its one finding, if that is the right one.
    fn finding_in<'a>(&self, report: &'a Value) -> Result<&'a Value> {
        let affects_it = |finding: &&Value| items(&finding["affects"]).any(|object| self.is(object));
        let findings: Vec<_> = items(&report["findings"]).filter(affects_it).collect();
        let is_right = matches!(findings[..], [only] if only["cause"].as_str() == self.cause.as_deref());
        ensure!(is_right, "{} is {:?}: {:#}", self.words(), self.state_in(report), json!(findings));
        Ok(findings[0])
    }

    /// Asks about it by name. Returns the commands that are said to mend it.
    async fn check_alone(&self, cluster: &Cluster) -> Result<Vec<Value>> {
        let output = cluster.plugin(&format!("why {} {IMPATIENT} -o json", self.words()))?.output().await?;
        let report = serde_json::from_slice(&output.stdout).with_context(|| format!("{output:?}"))?;
        let finding = self.finding_in(&report)?;
        ensure!(output.status.code() == Some(1), "{}: {output:?}", self.words());
        let said = finding.to_string();
        ensure!(self.says.iter().all(|words| said.contains(words)), "not {:?}: {finding:#}", self.says);
        ensure!(items(&finding["next"]).count() > 0, "nothing to do: {finding:#}");
        if !["CronJob", "Service"].contains(&self.kind()) {
            let trace = json(cluster, &format!("trace {} {IMPATIENT}", self.words())).await?;
            ensure!(trace["stuck"][0]["finding"]["cause"] == finding["cause"], "trace: {:#}", trace["stuck"]);
        }
        let remedies = items(&finding["next"]).filter(|action| action["mends"] == true);
        let commands: Vec<_> = remedies.map(|action| action["command"].clone()).collect();
        ensure!(commands.is_empty() != self.mends, "{}: {commands:?}", self.words());
        Ok(commands)
    }
}

/// With a pause, so that asking over and over leaves the cluster some CPU.
async fn why_all(cluster: &Cluster, flags: &str) -> Result<Value> {
    tokio::time::sleep(Duration::from_secs(1)).await;
    json(cluster, format!("why -A {flags}").trim_end()).await
}

async fn prepare(cluster: &Cluster) -> Result<()> {
    for name in ["shop", "fine", "metered"] {
        cluster.create_namespace(name, json!({})).await?;
    }
    cluster.create_namespace("strict", json!({"pod-security.kubernetes.io/enforce": "baseline"})).await?;
    cluster.apply(include_str!("surroundings.yaml")).await?;
    // node2 is the one that gets lost.
    cluster.kubectl_line("taint node node2 spare:NoSchedule").await.map(drop)
}

/// Starts the cases that are well at first. None that stays so may have a finding at any time on the way.
async fn start_well(cluster: &Cluster, cases: &[&Case]) -> Result<()> {
    create(cluster, cases).await?;
    let mut blamed = BTreeSet::new();
    eventually("the first cases have settled", async || {
        let report = why_all(cluster, "").await?;
        if let Some(case) =
            cases.iter().find(|case| case.cause.is_none() && case.state_in(&report) == "broken")
        {
            blamed.insert(format!("{}: {:#}", case.words(), report["findings"]));
        }
        for case in cases {
            let state = case.state_in(&report);
            let has_settled = case.state.as_ref().map_or(state != "starting", |wanted| state == wanted);
            ensure!(has_settled, "{} is {state}", case.words());
        }
        Ok(())
    })
    .await?;
    ensure!(blamed.is_empty(), "{blamed:#?}");
    for case in cases {
        for line in case.then.iter().flatten() {
            cluster.kubectl_line(&format!("{line} -n {}", case.namespace())).await?;
        }
    }
    Ok(())
}

/// Waits until each case has had its cause, among all and by name, and mends it there and then if it can be.
async fn find_causes(cluster: &Cluster, mut open: Vec<&Case>) -> Result<()> {
    while !open.is_empty() {
        let before = open.len();
        eventually("one more case has its cause", async || {
            let report = why_all(cluster, IMPATIENT).await?;
            let mut misses = Vec::new();
            for case in std::mem::take(&mut open) {
                let checked = async {
                    case.finding_in(&report)?;
                    for command in case.check_alone(cluster).await? {
                        let words: Vec<_> = items(&command).map(text).collect();
                        tokio::time::timeout(PATIENCE, cluster.kubectl(&words))
                            .await
                            .context("a remedy hangs")??;
                    }
                    anyhow::Ok(())
                };
                if let Err(miss) = checked.await {
                    misses.push(format!("{miss:#}"));
                    open.push(case);
                }
            }
            ensure!(open.len() < before, "{}", misses.join("\n"));
            Ok(())
        })
        .await?;
    }
    Ok(())
}

async fn many_are_grouped_and_chosen(cluster: &Cluster) -> Result<()> {
    let report = json(cluster, "why -n shop").await?;
    let widths: Vec<_> = items(&report["findings"]).map(|finding| finding["pods"].as_u64()).collect();
    assert!(widths.contains(&Some(40)), "{widths:?}");
    let rank = |finding: &Value| {
        ["cluster", "outage", "degraded", "minor"].iter().position(|it| finding["harm"] == *it)
    };
    let harms: Vec<_> = items(&report["findings"]).map(rank).collect();
    assert!(harms[0] == Some(0) && harms.is_sorted(), "{harms:?}");
    let of_login = |finding: &&Value| finding["summary"] == "The Secret shop/login does not exist";
    let of_login: Vec<_> = items(&report["findings"]).filter(of_login).collect();
    assert!(
        matches!(of_login[..], [one] if one["pods"] == 3 && items(&one["affects"]).count() == 3),
        "{of_login:?}"
    );

    for (words, code, wanted) in [
        ("why -n fine -l app=web", 0, "Healthy: deployment/web, service/web."),
        ("why sts -n fine", 0, "Healthy: statefulset/db."),
        ("why deploy web -n fine", 0, "deployment/web is healthy: 2 of 2 pods ready."),
        ("why svc/idle -n fine", 0, "deployment/idle wants no pods"),
        ("why deploy/huge -n shop", 1, "lower the pod's CPU request"),
        ("why pods -A -l app=bad-tag", 1, "shop/pod/bad-tag-"),
        ("why -n shopp", 2, "there is no namespace \"shopp\""),
        ("trace sts/db -n fine --follow", 0, "statefulset/db: 2 of 2 pods ready"),
        ("trace ds/agent -n fine --follow", 0, "daemonset/agent: 1 of 1 pod ready"),
        ("trace job/done -n fine --follow", 0, "Job made"),
        ("trace job/past-limit -n shop --follow", 1, "| bad input"),
    ] {
        let (found, said) = run(cluster, words).await?;
        assert!(found == code && said.contains(wanted), "{words}: {found} {said}");
    }
    let (_, said) = run(cluster, "why -A --all").await?;
    assert!(!said.contains('\x1b'), "{said}");
    Ok(())
}

async fn a_tenant_is_told_what_is_unread(cluster: &Cluster) -> Result<()> {
    cluster.kubectl_line("create role pods -n shop --verb=get,list --resource=pods").await?;
    cluster.kubectl_line("create rolebinding pods -n shop --role=pods --user=tenant").await?;
    eventually("the tenant gets what pods alone show", async || {
        let (code, said) = run(cluster, "why -n shop --as tenant").await?;
        let wanted = [
            "Secret shop/login does not exist",
            "Could not read events",
            "Could not read logs",
            "deployments",
        ];
        ensure!(code == 1 && wanted.iter().all(|words| said.contains(words)), "{said}");
        ensure!(!said.contains("StorageClass locl"), "a cause without evidence: {said}");
        Ok(())
    })
    .await
}

async fn just_the_hopeless_releases_have_failed(cluster: &Cluster, cases: &[Case]) -> Result<()> {
    const LASTING: &str = "denied missing-class missing-claim missing-secret missing-config-map missing-key invalid-image \
        image-not-found pull-denied wrong-command cannot-start crash-loop out-of-memory hook-failing killed-by-probe";
    eventually("each release that cannot work has failed, and no other", async || {
        let deployments = cluster.list(Kind::DEPLOYMENT, "").await?;
        let mut misjudged = Vec::new();
        for case in cases.iter().filter(|case| case.kind() == "Deployment") {
            let is_it = |it: &&Value| {
                it["metadata"]["name"] == *case.name && it["metadata"]["namespace"] == case.namespace()
            };
            let conditions = &deployments.iter().find(is_it).context("it is gone")?["status"]["conditions"];
            let has_failed = items(conditions).any(|it| it["reason"] == "ProgressDeadlineExceeded");
            let lasts = !case.mends && LASTING.split(' ').any(|cause| case.cause.as_deref() == Some(cause));
            misjudged.extend((has_failed != lasts).then(|| format!("{}: {conditions}", case.name)));
        }
        ensure!(misjudged.is_empty(), "{}", misjudged.join("\n"));
        Ok(())
    })
    .await
}

fn check(spec: Spec) {
    let manager_flags = ["--node-monitor-grace-period=35s", "--kube-api-qps=200"].map(String::from).into();
    cluster::test(Spec { nodes: 2, manager_flags, ..spec }, async |cluster| {
        let cases: Vec<Case> = serde_saphyr::from_str(include_str!("catalogue.yaml"))?;
        let broken: Vec<_> = cases.iter().filter(|case| case.cause.is_some()).collect();
        assert!(broken.len() >= 40);
        let (first, rest): (Vec<_>, Vec<_>) =
            cases.iter().partition(|it| it.cause.is_none() || it.then.is_some());
        prepare(cluster).await?;
        start_well(cluster, &first).await?;
        cluster.sandbox().kill("node2-kubelet")?;
        create(cluster, &rest).await?;
        find_causes(cluster, broken).await?;

        many_are_grouped_and_chosen(cluster).await?;
        a_tenant_is_told_what_is_unread(cluster).await?;
        eventually("what was mended has recovered, and what was well still is", async || {
            let report = why_all(cluster, IMPATIENT).await?;
            for case in &cases {
                let state = case.state_in(&report);
                let is_gone = state.is_empty() && case.finalizers.is_some();
                ensure!(!case.mends || state == "healthy" || is_gone, "{} is {state}", case.words());
                ensure!(
                    case.state.as_ref().is_none_or(|wanted| wanted == state),
                    "{} is {state}",
                    case.words()
                );
            }
            Ok(())
        })
        .await?;
        for case in cases.iter().filter(|case| case.mends && case.kind() != "Pod") {
            cluster.kubectl_line(&format!("rollout status {} --timeout=60s", case.words())).await?;
        }
        if cluster.is_ours(Stage::Controllers) {
            just_the_hopeless_releases_have_failed(cluster, &cases).await?;
        }
        Ok(())
    });
}

#[test]
fn with_stock_stages_each_broken_workload_gets_its_cause() {
    check(Spec::default());
}

#[test]
fn with_our_stages_each_broken_workload_gets_its_cause() {
    check(Spec::full());
}
