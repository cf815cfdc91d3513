//! `podpath.dev/on-failure`, on real kubelets. `why`'s catalogue puts each cause through it.

use anyhow::{Result, ensure};
use podpath_e2e::cluster::{self, Cluster, Spec, Stage};
use podpath_e2e::wait::eventually;
use podpath_objects::json::{merged, text};
use podpath_objects::names::ON_FAILURE_ANNOTATION;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

struct App<'a> {
    cluster: &'a Cluster,
    name: &'a str,
    on_failure: &'a str,
    strategy: &'a str,
}

impl App<'_> {
    /// The revision's label is `version`, and its container has these fields.
    fn manifest(&self, version: &str, container: Value) -> Value {
        let plain = json!({"name": "main", "image": "busybox", "imagePullPolicy": "IfNotPresent", "command": ["sleep", "inf"]});
        let pod = json!({"terminationGracePeriodSeconds": 1, "containers": [merged(plain, container)]});
        let template = json!({"metadata": {"labels": {"app": self.name, "version": version}}, "spec": pod});
        let spec = json!({"selector": {"matchLabels": {"app": self.name}}, "strategy": {"type": self.strategy}, "template": template});
        let metadata = json!({"name": self.name, "annotations": {ON_FAILURE_ANNOTATION: self.on_failure}});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
    }

    async fn release(&self, version: &str, container: Value) -> Result<()> {
        self.cluster.apply(&self.manifest(version, container).to_string()).await
    }

    async fn status(&self) -> Result<String> {
        self.cluster.kubectl_line(&format!("rollout status deploy/{} --timeout=2m", self.name)).await
    }

    async fn release_well(&self, version: &str) -> Result<()> {
        self.release(version, json!({})).await?;
        self.status().await.map(drop)
    }

    /// Returns the failed condition's message.
    async fn release_badly(&self, version: &str, container: Value) -> Result<String> {
        self.release(version, container).await?;
        let said = format!("{:#}", self.status().await.expect_err("a bad release has rolled out"));
        assert!(said.contains("exceeded its progress deadline"), "{said}");
        self.field(r#".status.conditions[?(@.type=="Progressing")].message"#).await
    }

    async fn field(&self, path: &str) -> Result<String> {
        self.cluster.kubectl_line(&format!("get deploy/{} -o jsonpath={{{path}}}", self.name)).await
    }

    /// Waits until its ReplicaSets, as `version=size/ready`, are these.
    async fn until_sets_are(&self, expected: &str) -> Result<()> {
        eventually(&format!("the sets of {} are {expected}", self.name), async || {
            let mut sets = self.cluster.list(Kind::REPLICA_SET, "default").await?;
            sets.retain(|set| set["metadata"]["labels"]["app"] == self.name);
            let describe = |set: &Value| {
                let ready = set["status"]["readyReplicas"].as_u64().unwrap_or(0);
                format!("{}={}/{ready}", text(&set["metadata"]["labels"]["version"]), set["spec"]["replicas"])
            };
            let mut found: Vec<_> = sets.iter().map(describe).collect();
            found.sort();
            ensure!(found.join(" ") == expected, "{found:?}");
            Ok(())
        })
        .await
    }

    async fn pods_of(&self, version: &str) -> Result<String> {
        self.cluster.kubectl_line(&format!("get pods -o name -l app={},version={version}", self.name)).await
    }
}

/// It has no probe, so it is Ready until each crash.
async fn a_crash_goes_back_and_costs_no_old_pod(web: &App<'_>) -> Result<()> {
    web.release_well("v1").await?;
    let old_pods = web.pods_of("v1").await?;
    let crash = json!({"command": ["sh", "-c", "echo password=sesame; sleep 2; exit 3"]});
    let message = web.release_badly("v2", crash).await?;
    assert!(message.contains("exit code 3. Went back to") && !message.contains("sesame"), "{message}");
    web.until_sets_are("v1=1/1 v2=0/0").await?;
    assert_eq!(web.pods_of("v1").await?, old_pods);
    assert_eq!(web.field(".spec.template.metadata.labels.version").await?.trim(), "v2");
    let why = web.cluster.plugin("why deploy/web")?.output().await?;
    assert!(String::from_utf8(why.stdout)?.contains("exit code 3. Went back"));
    Ok(())
}

async fn recreate_brings_the_old_pods_back(app: &App<'_>) -> Result<()> {
    app.release_well("v1").await?;
    app.release_badly("v2", json!({"image": "Busybox"})).await?;
    app.until_sets_are("v1=1/1 v2=0/0").await?;
    app.release_well("v3").await
}

async fn a_late_secret_fails_nothing(app: &App<'_>) -> Result<()> {
    app.release("v1", json!({"envFrom": [{"secretRef": {"name": "late"}}]})).await?;
    let is_missed = "wait pod -l app=late --for=jsonpath={.status.containerStatuses[0].state.waiting.reason}=CreateContainerConfigError";
    eventually("kubelet misses it", async || app.cluster.kubectl_line(is_missed).await).await?;
    app.cluster.kubectl_line("create secret generic late").await?;
    app.status().await.map(drop)
}

async fn helm_stops(app: &App<'_>) -> Result<()> {
    let chart = tempfile::tempdir()?;
    std::fs::create_dir(chart.path().join("templates"))?;
    std::fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}")?;
    let manifest = app.manifest("v1", json!({"image": "busybox:typo"}));
    std::fs::write(chart.path().join("templates/app.yaml"), format!("{manifest:#}"))?;
    let mut helm = app.cluster.tool("helm");
    let output =
        helm.args(["install", app.name, "--wait", "--timeout=2m"]).arg(chart.path()).output().await?;
    let said = String::from_utf8(output.stderr)?;
    assert!(said.contains("Failed") && !said.contains("context deadline exceeded"), "{said}");
    app.until_sets_are("v1=1/0").await
}

async fn trace_ends_with_no_annotation(cluster: &Cluster) -> Result<()> {
    cluster.kubectl_line("create deployment plain --image=busybox:typo").await?;
    let mut trace = cluster.plugin("trace deploy/plain --follow")?;
    let output =
        tokio::time::timeout(podpath_e2e::wait::PATIENCE, trace.kill_on_drop(true).output()).await??;
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stdout)?.contains("has no image busybox:typo"));
    cluster.kubectl_line("wait deploy/plain --for=condition=Progressing --timeout=0").await.map(drop)
}

#[test]
fn a_bad_release_fails_at_once_and_goes_back() {
    cluster::test(Spec { nodes: 1, ..Spec::apiserver_with([Stage::Controllers]) }, async |cluster| {
        let app = |name, on_failure, strategy| App { cluster, name, on_failure, strategy };
        let web = app("web", "go-back", "RollingUpdate");
        let (single, late) = (app("single", "go-back", "Recreate"), app("late", "fail", "RollingUpdate"));
        let charted = app("charted", "fail", "RollingUpdate");
        tokio::try_join!(
            a_crash_goes_back_and_costs_no_old_pod(&web),
            recreate_brings_the_old_pods_back(&single),
            a_late_secret_fails_nothing(&late),
            helm_stops(&charted),
            trace_ends_with_no_annotation(cluster),
        )?;

        cluster.start_stage(Stage::Controllers).await?;
        cluster.kubectl_line("scale deploy/web --replicas=2").await?;
        web.until_sets_are("v1=2/2 v2=0/0").await?;
        assert!(web.status().await.is_err());
        web.release_badly("v3", json!({"image": "Busybox"})).await?;
        web.until_sets_are("v1=2/2 v2=0/0 v3=0/0").await?;

        let old_pods = web.pods_of("v1").await?;
        cluster.stop_stage(Stage::Controllers)?;
        cluster.start_controller_manager(&["--leader-elect=false"])?;
        web.until_sets_are("v1=2/2 v2=0/0 v3=1/0").await?;
        cluster.kubectl_line("rollout undo deploy/web --to-revision=1").await?;
        web.until_sets_are("v1=2/2 v2=0/0 v3=0/0").await?;
        assert_eq!(web.pods_of("v1").await?, old_pods);
        Ok(())
    });
}
