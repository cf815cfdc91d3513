//! Pulling ahead, beside the stock controllers, on real kubelets.

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use podpath_e2e::cluster::{self, Cluster, PULL_AHEAD, Spec, metric};
use podpath_e2e::registry::LOGIN;
use podpath_e2e::wait::eventually;
use podpath_objects::json::merged;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

const PULLERS: &str = "-l podpath.dev/pull-ahead-for";

/// A namespace that enforces `restricted`, with one workload named `web`.
struct Shop<'a> {
    cluster: &'a Cluster,
    namespace: &'a str,
    kind: &'a str,
}

impl<'a> Shop<'a> {
    async fn open(cluster: &'a Cluster, namespace: &'a str, kind: &'a str, more: Value) -> Result<Self> {
        cluster
            .create_namespace(namespace, json!({"pod-security.kubernetes.io/enforce": "restricted"}))
            .await?;
        let restricted = json!({
            "runAsNonRoot": true, "runAsUser": 1000, "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
        });
        let container = json!({
            "name": "main", "image": "busybox", "imagePullPolicy": "IfNotPresent", "securityContext": restricted,
            "command": ["sh", "-c", "trap exit TERM; sleep inf & wait"],
            "resources": {"requests": {"cpu": "10m"}, "limits": {"cpu": "1"}},
        });
        let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}});
        let workload = json!({
            "apiVersion": "apps/v1", "kind": kind,
            "metadata": {"namespace": namespace, "name": "web", "annotations": {"podpath.dev/pull-ahead": "true"}},
            "spec": merged(json!({"selector": {"matchLabels": {"app": "web"}}, "template": template}), more),
        });
        cluster.apply(&workload.to_string()).await?;
        let shop = Self { cluster, namespace, kind };
        eventually("its pods run", async || shop.kubectl("wait pod -l app=web --for=condition=Ready").await)
            .await?;
        if kind == "Deployment" {
            shop.kubectl("rollout pause deployment/web").await?;
        }
        Ok(shop)
    }

    async fn kubectl(&self, line: &str) -> Result<String> {
        self.cluster.kubectl_line(&format!("-n {} {line}", self.namespace)).await
    }

    async fn release(&self, image: &str) -> Result<()> {
        self.kubectl(&format!("set image {}/web main={image}", self.kind)).await.map(drop)
    }

    async fn until_pullers_are(&self, count: usize) -> Result<()> {
        eventually(&format!("there are {count} pullers"), async || {
            let names = self.kubectl(&format!("get pods {PULLERS} -o name")).await?;
            ensure!(names.lines().count() == count, "{names}");
            Ok(())
        })
        .await
    }

    async fn until_all_nodes_have(&self, image: &str) -> Result<()> {
        eventually(&format!("every node has {image}"), async || {
            ensure!(nodes_with(self.cluster, image)? == 2);
            Ok(())
        })
        .await?;
        self.until_pullers_are(0).await
    }

    async fn events(&self, reason: &str) -> Result<Vec<Value>> {
        let mut events = self.cluster.list(Kind::EVENT, self.namespace).await?;
        events.retain(|event| event["reason"] == reason);
        Ok(events)
    }

    async fn until_warned(&self, reason: &str, words: &str) -> Result<()> {
        eventually(&format!("the workload has {reason}"), async || {
            let events = self.events(reason).await?;
            let says_it = |event: &Value| event["message"].as_str().is_some_and(|text| text.contains(words));
            ensure!(
                events.iter().any(|event| says_it(event) && event["involvedObject"]["name"] == "web"),
                "{events:?}"
            );
            Ok(())
        })
        .await
    }
}

fn nodes_with(cluster: &Cluster, image: &str) -> Result<usize> {
    let lists = cluster.nodes().iter().map(|node| node.run(&["ctr", "-n", "k8s.io", "images", "list", "-q"]));
    Ok(lists.collect::<Result<Vec<_>>>()?.iter().filter(|list| list.contains(image)).count())
}

fn two_nodes() -> Spec {
    Spec { nodes: 2, ..Spec::default() }
}

#[test]
fn a_paused_deployments_nodes_are_warmed_and_the_trace_says_what_that_saved() {
    const IMAGE: &str = "registry.example/heavy/nginx";
    cluster::test(two_nodes(), async |cluster| {
        let port = cluster.start_pull_ahead(&["--pull-ahead-nodes=1"]).await?;
        let shop = Shop::open(cluster, "shop", "Deployment", json!({})).await?;
        shop.kubectl("create service clusterip web --tcp=80").await?;
        shop.kubectl("create quota roomy --hard=pods=9,requests.cpu=20m,limits.cpu=2").await?;
        shop.release(IMAGE).await?;

        shop.until_pullers_are(1).await?;
        assert_eq!(shop.kubectl("get pods -l app=web -o name").await?.lines().count(), 1);
        assert_eq!(shop.kubectl("get quota roomy -o jsonpath={.status.used.requests\\.cpu}").await?, "10m");
        eventually("the first node has it", async || {
            ensure!(nodes_with(cluster, IMAGE)? > 0);
            Ok(())
        })
        .await?;
        assert_eq!(nodes_with(cluster, IMAGE)?, 1, "one node at a time");
        shop.until_all_nodes_have(IMAGE).await?;
        let metrics = cluster.control().http_get(port, "/metrics")?;
        assert_eq!(metric(&metrics, "podpath_pull_ahead_pods_total", &["outcome=\"pulled\""]), 2.0);
        let started = shop.events("Started").await?;
        assert!(
            started.iter().all(|event| event["involvedObject"]["fieldPath"] == "spec.containers{main}"),
            "{started:?}"
        );
        cluster.get(&Kind::LEASE.path("kube-system", PULL_AHEAD)).await?;

        shop.kubectl("rollout resume deployment/web").await?;
        shop.kubectl("rollout status deployment/web --timeout=120s").await?;
        let trace =
            String::from_utf8(cluster.plugin("trace -n shop deployment/web")?.output().await?.stdout)?;
        assert!(trace.contains("Pulling ahead saved 1 pod"), "{trace}");
        Ok(())
    });
}

#[test]
fn every_kind_is_warmed_with_its_own_login_and_told_when_it_cannot_be() {
    let apiserver_flags = vec!["--feature-gates=ImageVolume=true".into()];
    cluster::test(Spec { apiserver_flags, ..two_nodes() }, async |cluster| {
        let port = cluster.start_pull_ahead(&[]).await?;
        let on_delete = json!({"updateStrategy": {"type": "OnDelete"}});

        let image = "registry.example/private/busybox";
        let agents = Shop::open(cluster, "agents", "DaemonSet", on_delete.clone()).await?;
        cluster.kubectl_line("cordon node1").await?;
        agents.release(image).await?;
        agents.until_warned("PullAheadFailed", image).await?;
        eventually("both nodes have failed", async || {
            let metrics = cluster.control().http_get(port, "/metrics")?;
            ensure!(metric(&metrics, "podpath_pull_ahead_pods_total", &["outcome=\"failed\""]) == 2.0);
            Ok(())
        })
        .await?;
        agents.until_pullers_are(0).await?;
        assert_eq!(agents.events("PullAheadFailed").await?.len(), 1);
        assert_eq!(nodes_with(cluster, image)?, 0);
        let login = format!("--docker-username={} --docker-password={}", LOGIN.0, LOGIN.1);
        agents
            .kubectl(&format!("create secret docker-registry login --docker-server=registry.example {login}"))
            .await?;
        agents.kubectl("create serviceaccount agent").await?;
        agents.kubectl(r#"patch serviceaccount agent -p {"imagePullSecrets":[{"name":"login"}]}"#).await?;
        agents.kubectl("set serviceaccount daemonset/web agent").await?;
        agents.until_all_nodes_have(image).await?;
        cluster.kubectl_line("uncordon node1").await?;

        let store = Shop::open(cluster, "store", "StatefulSet", on_delete).await?;
        store.release("registry.example/hub/busybox").await?;
        store.until_all_nodes_have("registry.example/hub/busybox").await?;
        let model = json!({"name": "model", "image": {"reference": "models.example/hub/busybox"}});
        store
            .kubectl(&format!(
                "patch statefulset/web -p {}",
                json!({"spec": {"template": {"spec": {"volumes": [model]}}}})
            ))
            .await?;
        store.until_all_nodes_have("models.example/hub/busybox").await?;

        let tight = Shop::open(cluster, "tight", "Deployment", json!({})).await?;
        tight.kubectl("create quota few --hard=pods=2").await?;
        eventually("the quota has counted", async || {
            tight.kubectl("wait quota/few --for=jsonpath={.status.used.pods}=1").await
        })
        .await?;
        tight.release("registry.example/hub/nginx").await?;
        tight.until_warned("PullAheadSkipped", "ResourceQuota few").await?;
        tight.kubectl("delete quota few").await?;
        let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
            "metadata": {"namespace": "tight", "name": "all"}, "spec": {"minAvailable": 1, "selector": {}}});
        cluster.apply(&budget.to_string()).await?;
        tight.release("other.example/hub/nginx").await?;
        tight.until_warned("PullAheadSkipped", "PodDisruptionBudget all").await?;
        assert_eq!(nodes_with(cluster, "hub/nginx")?, 0);
        Ok(())
    });
}

#[test]
fn nothing_is_left_behind_after_a_crash() {
    cluster::test(two_nodes(), async |cluster| {
        let start = async || cluster.start_pull_ahead(&["--leader-elect=false"]).await;
        start().await?;
        let mut shops = Vec::new();
        for namespace in ["goes-on", "opts-out", "orphans"] {
            shops.push(Shop::open(cluster, namespace, "Deployment", json!({})).await?);
        }
        for shop in &shops {
            shop.release(&format!("{}.example/slow/busybox", shop.namespace)).await?;
        }
        for shop in &shops {
            shop.until_pullers_are(2).await?;
        }
        cluster.sandbox().signal(PULL_AHEAD, Signal::SIGKILL)?;
        shops[1].kubectl("annotate deployment/web podpath.dev/pull-ahead-").await?;
        shops[2].kubectl("delete deployment/web --cascade=orphan").await?;

        start().await?;
        shops[0].until_all_nodes_have("goes-on.example/slow/busybox").await?;
        shops[1].until_pullers_are(0).await?;
        shops[2].until_pullers_are(0).await
    });
}
