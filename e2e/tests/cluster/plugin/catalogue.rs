//! Broken workloads on real kubelets. Each gets its true cause, no healthy or starting one gets any, and
//! each command that is said to mend one does.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use podpath_e2e::cluster::{self, Cluster, Spec, Stage};
use podpath_e2e::wait::{PATIENCE, eventually};
use podpath_objects::json::{drop_nulls, items, merged, text};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::plugin::{json, run};

/// So that what merely takes too long is found soon.
const IMPATIENT: &str = "--patience 10s";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    /// `shop` unless given.
    namespace: Option<String>,
    /// `Deployment` unless given.
    kind: Option<String>,
    /// Either the state of an object that has no fault, or the cause.
    state: Option<String>,
    cause: Option<String>,
    /// Words of the finding, in JSON.
    #[serde(default)]
    says: Vec<String>,
    /// The finding has commands that mend it.
    #[serde(default)]
    mends: bool,
    /// kubectl's words, for once it has settled. Such a case is applied ahead of the other broken ones.
    then: Option<Vec<String>>,
    /// These three are laid over a workload of one pod that sleeps.
    spec: Option<Value>,
    pod: Option<Value>,
    container: Option<Value>,
    /// The pod's.
    annotations: Option<Value>,
    finalizers: Option<Value>,
    /// The source of a volume at `/data`, or the spec of a claim for one.
    volume: Option<Value>,
    claim: Option<Value>,
}

fn over(base: Value, more: &Option<Value>) -> Value {
    merged(base, more.clone().unwrap_or_else(|| json!({})))
}

impl Case {
    fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("shop")
    }

    fn kind(&self) -> &str {
        self.kind.as_deref().unwrap_or("Deployment")
    }

    fn words(&self) -> String {
        format!("{}/{} -n {}", self.kind(), self.name, self.namespace())
    }

    fn is(&self, object: &Value) -> bool {
        object["kind"] == self.kind()
            && object["namespace"] == self.namespace()
            && object["name"] == *self.name
    }

    fn template(&self, scheduler: &str) -> Value {
        let mut container = json!({"name": "main", "image": "busybox", "imagePullPolicy": "IfNotPresent", "command": ["sleep", "inf"]});
        let mut spec = json!({"terminationGracePeriodSeconds": 1, "automountServiceAccountToken": false});
        let of_claim =
            self.claim.as_ref().map(|_| json!({"persistentVolumeClaim": {"claimName": self.name}}));
        if let Some(source) = self.volume.clone().or(of_claim) {
            spec["volumes"] = json!([merged(json!({"name": "data"}), source)]);
            container["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
        }
        if ["Job", "CronJob"].contains(&self.kind()) {
            spec["restartPolicy"] = json!("Never");
        }
        // The causes that concern devices rest on kube-scheduler's words.
        if self.pod.as_ref().is_none_or(|pod| pod["resourceClaims"].is_null()) {
            spec["schedulerName"] = json!(scheduler);
        }
        spec["containers"] = json!([over(container, &self.container)]);
        let metadata = json!({"labels": {"app": self.name}, "annotations": self.annotations, "finalizers": self.finalizers});
        json!({"metadata": metadata, "spec": over(spec, &self.pod)})
    }

    fn manifests(&self, scheduler: &str) -> Vec<Value> {
        let template = self.template(scheduler);
        let labels = json!({"app": self.name});
        let (version, body) = match self.kind() {
            "Pod" => ("v1", template),
            "Service" => (
                "v1",
                json!({"spec": over(json!({"selector": labels, "ports": [{"port": 80}]}), &self.spec)}),
            ),
            "Job" => ("batch/v1", json!({"spec": over(json!({"template": template}), &self.spec)})),
            "CronJob" => {
                let job = json!({"spec": over(json!({"template": template}), &self.spec)});
                ("batch/v1", json!({"spec": {"schedule": "0 0 29 2 *", "jobTemplate": job}}))
            }
            _ => {
                let spec = json!({"selector": {"matchLabels": labels}, "template": template});
                ("apps/v1", json!({"spec": over(spec, &self.spec)}))
            }
        };
        let metadata = json!({"name": self.name, "namespace": self.namespace(), "labels": labels});
        let mut manifests =
            vec![merged(json!({"apiVersion": version, "kind": self.kind(), "metadata": metadata}), body)];
        if self.claim.is_some() {
            let spec =
                json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
            let spec = over(spec, &self.claim);
            manifests.push(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}));
        }
        manifests.iter_mut().for_each(drop_nulls);
        manifests
    }

    /// Empty if the object is gone.
    fn state_in<'a>(&self, report: &'a Value) -> &'a str {
        items(&report["objects"]).find(|object| self.is(object)).map_or("", |object| text(&object["state"]))
    }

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

async fn apply(cluster: &Cluster, cases: &[&Case]) -> Result<()> {
    let scheduler =
        if cluster.is_ours(Stage::Scheduler) { Stage::Scheduler.program() } else { "default-scheduler" };
    let manifests: Vec<_> = cases.iter().flat_map(|case| case.manifests(scheduler)).collect();
    cluster.apply(&json!({"apiVersion": "v1", "kind": "List", "items": manifests}).to_string()).await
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
    apply(cluster, cases).await?;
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
            std::fs::write("/tmp/why-misses.txt", misses.join("\n"))?; // DEBUG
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
    assert!(widths[0] == Some(40) && widths.is_sorted_by(|one, other| one >= other), "{widths:?}");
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
        ("why svc/idle -n fine", 1, "deployment/idle wants no pods"),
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
        apply(cluster, &rest).await?;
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
