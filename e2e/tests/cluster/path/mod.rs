//! From kubectl to a running pod.

mod prompt_readiness;
mod prompt_relist;
mod pull_ahead;
mod pull_ahead_limit;
mod stalls;

use anyhow::{Context, Result, ensure};
use podpath_e2e::cluster::{self, Cluster, Spec, Stage, leases};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;

const DEPLOYMENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/path/deployment.yaml");

async fn opt_in(cluster: &Cluster) -> Result<()> {
    let labels = ["podpath.dev/scheduler=rust-scheduler", "podpath.dev/enforce=baseline"];
    cluster.kubectl(&[&["label", "namespace", "default"], &labels[..]].concat()).await?;
    until_pods_are_routed(cluster).await
}

async fn until_pods_are_routed(cluster: &Cluster) -> Result<()> {
    eventually("a new pod would go to our scheduler", async || {
        let scheduler = cluster.kubectl(&[
            "run",
            "a",
            "--image=a",
            "--dry-run=server",
            "-ojsonpath={.spec.schedulerName}",
        ]);
        ensure!(scheduler.await? == "rust-scheduler");
        Ok(())
    })
    .await
}

async fn rollout_status(cluster: &Cluster, deployment: &str) -> Result<()> {
    cluster.kubectl(&["rollout", "status", "deployment", deployment, "--timeout=120s"]).await.map(drop)
}

/// Applies the manifest, and checks that each of its parts took effect.
async fn site_is_served(cluster: &Cluster, scheduler: &str) -> Result<()> {
    cluster.kubectl(&["apply", "-f", DEPLOYMENT]).await?;
    rollout_status(cluster, "site").await?;
    let pods = cluster.list(Kind::POD, "default").await?;
    assert_eq!(pods.iter().map(|pod| &pod["spec"]["schedulerName"]).collect::<Vec<_>>(), [scheduler; 2]);

    let service = cluster.get("/api/v1/namespaces/default/services/site").await?;
    let address = service["spec"]["clusterIP"].as_str().context("no cluster IP")?;
    for page in ["index.html", "started"] {
        let fetch = [
            "exec",
            "deployment/site",
            "-c",
            "nginx",
            "--",
            "timeout",
            "2",
            "wget",
            "-qO-",
            &format!("http://{address}/{page}"),
        ];
        let text = eventually("the Service answers", async || cluster.kubectl(&fetch).await).await?;
        assert_eq!(text, "hello from a ConfigMap, hello from a Secret\n");
    }
    Ok(())
}

#[test]
fn the_demo_tells_of_all_five_stages_in_order() {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_podpath-e2e")).arg("demo").output().unwrap();
    let told = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{told}{}", String::from_utf8_lossy(&output.stderr));
    let mut rest = &*told;
    for step in [
        "webhook      denied a privileged pod",
        "$ kubectl create deployment nginx --image=nginx --replicas=3",
        "controllers  made ReplicaSet",
        "webhook      routed",
        "scheduler    bound",
        "cni          leased",
        "shim         passed StartContainer",
        "successfully rolled out",
        "Welcome to nginx!",
        "3 of 3 pods ready in",
        "The slowest pod, nginx-",
    ] {
        rest = rest.split_once(step).unwrap_or_else(|| panic!("{step:?} is missing or early in:\n{told}")).1;
    }
}

#[test]
fn an_applied_deployment_runs_whole_and_leaves_nothing_when_deleted() {
    cluster::test(Spec::full(), async |cluster| {
        opt_in(cluster).await?;
        site_is_served(cluster, "rust-scheduler").await?;
        assert!(
            cluster.sandbox().log("registry")?.contains("/v2/library/nginx/blobs/"),
            "nginx was not pulled"
        );

        cluster.kubectl(&["delete", "-f", DEPLOYMENT]).await?;
        eventually("pods, leases and links are gone", async || {
            ensure!(cluster.list(Kind::POD, "default").await?.is_empty());
            for node in cluster.nodes() {
                ensure!(leases(node).is_empty());
                ensure!(!node.run(&["ip", "link"])?.contains("master"));
            }
            Ok(())
        })
        .await
    });
}

#[test]
fn our_control_plane_stages_work_with_stock_nodes() {
    let ours = [Stage::Webhook, Stage::Controllers, Stage::Scheduler].into();
    cluster::test(Spec { ours, ..Spec::full() }, async |cluster| {
        opt_in(cluster).await?;
        site_is_served(cluster, "rust-scheduler").await
    });
}

#[test]
fn our_node_stages_work_with_a_stock_control_plane() {
    let ours = [Stage::Shim, Stage::Cni].into();
    cluster::test(Spec { ours, ..Spec::full() }, async |cluster| {
        site_is_served(cluster, "default-scheduler").await
    });
}

#[test]
fn the_shim_answers_unavailable_while_containerd_is_away_and_recovers() {
    cluster::test(Spec { nodes: 1, ours: [Stage::Shim].into(), ..Spec::default() }, async |cluster| {
        let node = &cluster.nodes()[0];
        cluster.sandbox().kill("node1-containerd")?;
        eventually("kubelet is told why", async || {
            let told = "code = Unavailable desc = podpath-cri-shim cannot reach the runtime";
            ensure!(cluster.sandbox().log("node1-kubelet")?.contains(told));
            Ok(())
        })
        .await?;
        cluster.start_containerd(node)?;
        cluster.kubectl(&["create", "deployment", "nginx", "--image=nginx"]).await?;
        rollout_status(cluster, "nginx").await
    });
}
