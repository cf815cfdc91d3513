//! Prompt readiness, beside the stock controllers, on a real kubelet.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use podpath_client::watch::{Mirror, Scope};
use podpath_e2e::cluster::{self, Cluster, PROMPT_READINESS, Spec, metric};
use podpath_e2e::wait::{PATIENCE, eventually};
use podpath_objects::json::{items, merged, text};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

const MARK: &str = "podpath.dev/readiness-prompts";

/// Its probe passes while `script` has made the file `/tmp/up`.
fn pod(name: &str, script: &str, probe: Value) -> Value {
    let container = json!({
        "name": "main", "image": "busybox", "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", format!("{script}; sleep inf")],
        "readinessProbe": merged(json!({"exec": {"command": ["cat", "/tmp/up"]}}), probe),
    });
    json!({"metadata": {"name": name}, "spec": {"containers": [container], "terminationGracePeriodSeconds": 0}})
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// Every version of every pod.
struct History {
    pods: Mirror<Pod>,
    /// Each value that the annotation has had since the pod was last ready, with an empty one for its removal.
    marks: BTreeMap<String, Vec<String>>,
    were_ready: BTreeSet<String>,
}

impl History {
    fn marks_of(&self, pod: &str) -> &[String] {
        self.marks.get(pod).map_or(&[], Vec::as_slice)
    }

    async fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) -> Result<()> {
        while !holds(self) {
            let changed = tokio::time::timeout(PATIENCE, self.pods.changed()).await;
            let Some(pod) = changed.with_context(|| format!("waiting until {what}: {:?}", self.marks))??
            else {
                continue;
            };
            let marks = self.marks.entry(pod.name_any()).or_default();
            let mark = pod.annotations().get(MARK).cloned().unwrap_or_default();
            if is_ready(&pod) {
                marks.clear();
                self.were_ready.insert(pod.name_any());
            } else if marks.last().map_or("", String::as_str) != mark {
                marks.push(mark);
            }
        }
        Ok(())
    }
}

async fn a_release_is_prompted_and_its_trace_says_so(cluster: &Cluster, port: u16) -> Result<()> {
    let mut number = 0;
    // On a busy machine, kubelet's own period may come first.
    eventually("a trace tells of the saving", async || {
        number += 1;
        let name = format!("web{number}");
        let labels = json!({"app": name});
        let mut template = pod("", "sleep 2; touch /tmp/up", json!({}));
        template["metadata"] = json!({"labels": labels});
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        cluster
            .create(Kind::DEPLOYMENT, "default", &json!({"metadata": {"name": name}, "spec": spec}))
            .await?;
        super::rollout_status(cluster, &name).await?;
        let trace =
            String::from_utf8(cluster.plugin(&format!("trace deployment/{name}"))?.output().await?.stdout)?;
        ensure!(trace.contains("Prompt readiness saved 1 pod about"), "{trace}");
        Ok(())
    })
    .await?;
    let metrics = cluster.control().http_get(port, "/metrics")?;
    assert!(metric(&metrics, "podpath_prompt_readiness_pods_total", &[]) >= 1.0);
    assert!(metric(&metrics, "podpath_prompt_readiness_saved_seconds_total", &[]) > 0.0);
    assert!(metric(&metrics, "podpath_prompt_readiness_writes_total", &["outcome=\"written\""]) >= 10.0);
    assert_eq!(metric(&metrics, "podpath_prompt_readiness_writes_total", &["outcome=\"failed\""]), 0.0);
    Ok(())
}

async fn until_no_pod_is_marked(cluster: &Cluster) -> Result<()> {
    eventually("no pod has the annotation", async || {
        let pods = cluster.list(Kind::POD, "default").await?;
        ensure!(pods.iter().all(|pod| pod["metadata"]["annotations"][MARK].is_null()));
        Ok(())
    })
    .await
}

#[test]
fn starting_pods_are_prompted_within_their_budget_and_the_others_are_left_alone() {
    cluster::test(Spec { nodes: 1, spans: true, ..Spec::default() }, async |cluster| {
        let port = cluster.start_beside_stock(&["promptReadiness"], &[]).await?;
        cluster.get(&Kind::LEASE.path("kube-system", PROMPT_READINESS)).await?;
        cluster.serve_spans().await?;
        let pods = Mirror::in_namespace(cluster.client(), "default", Scope::default()).await?;
        let mut history = History { pods, marks: BTreeMap::new(), were_ready: BTreeSet::new() };

        let opt_out = json!({"metadata": {"annotations": {"podpath.dev/prompt-readiness": "false"}}});
        for pod in [
            merged(pod("opts-out", "true", json!({})), opt_out),
            pod("needs-two", "true", json!({"successThreshold": 2})),
            pod("delayed", "touch /tmp/up", json!({"initialDelaySeconds": 4})),
            pod("falters", "touch /tmp/up", json!({"periodSeconds": 2, "failureThreshold": 1})),
        ] {
            cluster.create(Kind::POD, "default", &pod).await?;
        }
        history.until("two are ready", |history| history.were_ready.len() == 2).await?;
        cluster.kubectl_line("exec falters -- rm /tmp/up").await?;
        cluster.kubectl_line("wait pod/falters --for=condition=Ready=false --timeout=60s").await?;

        // The others have long been running when this one has used its writes.
        cluster.create(Kind::POD, "default", &pod("never", "true", json!({}))).await?;
        history.until("the budget is spent", |history| history.marks_of("never").len() == 8).await?;
        assert_eq!(history.marks_of("never"), ["1", "2", "3", "4", "5", "6", "7", ""]);
        assert!(!history.were_ready.contains("never"));
        for name in ["opts-out", "needs-two", "falters"] {
            assert_eq!(history.marks_of(name), [""; 0], "{name}");
        }
        let status = cluster.get(&Kind::POD.path("default", "delayed")).await?["status"].take();
        let started: Timestamp =
            text(&status["containerStatuses"][0]["state"]["running"]["startedAt"]).parse()?;
        let ready = items(&status["conditions"]).find(|it| it["type"] == "Ready").context("no condition")?;
        assert!(
            text(&ready["lastTransitionTime"]).parse::<Timestamp>()?.duration_since(started).as_secs() >= 4
        );

        a_release_is_prompted_and_its_trace_says_so(cluster, port).await?;
        until_no_pod_is_marked(cluster).await?;

        cluster.create(Kind::POD, "default", &pod("last", "true", json!({}))).await?;
        history.until("the last pod is prompted", |history| !history.marks_of("last").is_empty()).await?;
        assert_eq!(history.marks_of("never").len(), 8);
        assert!(cluster.sandbox().terminate(PROMPT_READINESS)?.success());
        until_no_pod_is_marked(cluster).await
    });
}
