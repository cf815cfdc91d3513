//! No pod goes that would stay in a Service's endpoints. The soak shows the same with real traffic.

use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use podpath_client::api::Request;
use podpath_e2e::cluster::{Spec, Stage};
use podpath_e2e::host;
use podpath_e2e::scheduling::node;
use podpath_e2e::wait::eventually;
use podpath_objects::json::items;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::controllers::mirror::Fields;
use crate::controllers::scenarios::alone;
use crate::controllers::space::{Space, WEB, lingering, pod, rolling};

const MANAGER: &str = "kube-controller-manager";

fn start_manager(space: &Space) -> Result<()> {
    space
        .cluster
        .start_controller_manager(&["--controllers=endpointslice-controller", "--leader-elect=false"])
}

/// Two pods behind a Service, with none to spare.
async fn serve(space: &Space<'_>) -> Result<()> {
    start_manager(space)?;
    space.cluster.create(Kind::NODE, "", &node("absent", json!({}))).await?;
    let spec = json!({"selector": {"app": WEB}, "ports": [{"port": 80}]});
    space.create(Kind::SERVICE, json!({"metadata": {"name": WEB}, "spec": spec})).await?;
    space.deploy("v1", 2, lingering(rolling(1, 0))).await?;
    space.complete().await?;
    until_slices_follow(space).await
}

async fn listed(space: &Space<'_>) -> Result<Vec<String>> {
    let slices = space.cluster.list(Kind::ENDPOINT_SLICE, &space.name).await?;
    let endpoints = slices.iter().flat_map(|slice| items(&slice["endpoints"]));
    let ready = endpoints.filter(|endpoint| endpoint["conditions"]["ready"] == true);
    let mut names: Vec<_> = ready.map(|endpoint| endpoint.text("/targetRef/name").to_owned()).collect();
    names.sort();
    Ok(names)
}

fn serves(pod: &Value) -> bool {
    pod.is_active() && pod.is_ready()
}

async fn until_slices_follow(space: &Space<'_>) -> Result<()> {
    eventually("the slices list the ready pods", async || {
        ensure!(listed(space).await? == space.pods(serves));
        Ok(())
    })
    .await
}

async fn until_metric(space: &Space<'_>, name: &str, value: f64) -> Result<()> {
    eventually(&format!("{name} is {value}"), async || {
        ensure!(space.cluster.metric_of(Stage::Controllers, name, &[])? == value);
        Ok(())
    })
    .await
}

/// Waits for the hold to be told, and checks that no endpoint has died.
async fn is_held(space: &Space<'_>, cause: &str) -> Result<()> {
    let event = space.event("RolloutHeld", cause).await?;
    assert_eq!([&event["involvedObject"]["kind"], &event["involvedObject"]["name"]], ["Deployment", WEB]);
    until_metric(space, "podpath_controllers_rollouts_held", 1.0).await?;
    let alive = space.pods(serves);
    let listed = listed(space).await?;
    ensure!(listed.len() >= 2 && listed.iter().all(|pod| alive.contains(pod)), "{listed:?} of {alive:?}");
    Ok(())
}

async fn roll_until_a_new_pod_is_ready(space: &Space<'_>) -> Result<()> {
    space.set_image("v2").await?;
    space.run_until("a new pod is ready", |view| view.set("v2")["status"]["readyReplicas"] == 1).await
}

/// Here time itself is the condition: a write is a sign of life for 50 ms.
async fn let_the_last_write_age() {
    tokio::time::sleep(Duration::from_secs(1)).await;
}

async fn goes_on(space: &Space<'_>) -> Result<()> {
    space.complete().await?;
    until_metric(space, "podpath_controllers_rollouts_held", 0.0).await
}

#[test]
fn a_rollout_waits_for_a_stopped_controller_manager_even_across_our_restart() {
    alone(Spec::apiserver_with([Stage::Controllers]), async |space| {
        serve(space).await?;
        space.cluster.sandbox().kill(MANAGER)?;
        roll_until_a_new_pod_is_ready(space).await?;
        let cause = "the EndpointSlices of Service web lack the ready pod web-";
        is_held(space, cause).await?;
        space.cluster.start_stage_with(Stage::Controllers, &["--leader-elect=false"]).await?;
        is_held(space, cause).await?;
        start_manager(space)?;
        goes_on(space).await
    });
}

#[test]
fn slices_that_were_right_a_while_ago_prove_nothing() {
    alone(Spec::apiserver_with([Stage::Controllers]), async |space| {
        serve(space).await?;
        space.edit(json!({"minReadySeconds": 500, "template": pod("v2")})).await?;
        roll_until_a_new_pod_is_ready(space).await?;
        until_slices_follow(space).await?;
        space.cluster.sandbox().signal(MANAGER, Signal::SIGSTOP)?;
        let_the_last_write_age().await;
        space.edit(json!({"minReadySeconds": 0})).await?;
        is_held(space, "nothing would take them out of the EndpointSlices of Service web").await?;
        space.cluster.sandbox().signal(MANAGER, Signal::SIGCONT)?;
        goes_on(space).await?;

        // Nothing but the probe can show that it is at work now.
        until_slices_follow(space).await?;
        let_the_last_write_age().await;
        space.edit(json!({"replicas": 1})).await?;
        goes_on(space).await?;
        space.cluster.get(&Kind::SERVICE.path("kube-system", "podpath-stock-probe")).await.map(drop)
    });
}

/// Takes the rules for `resource` out of the controllers' role of this kind, and waits until that holds.
async fn revoke(space: &Space<'_>, role: &str, resource: &str, check: &str) -> Result<()> {
    let path = format!("/apis/rbac.authorization.k8s.io/v1/{role}/podpath-controllers");
    let mut role = space.cluster.get(&path).await?;
    role["rules"] = items(&role["rules"]).filter(|rule| rule["resources"][0] != resource).cloned().collect();
    space.cluster.client().send(&Request::put(path, &role)).await?;
    let account = "system:serviceaccount:podpath-system:podpath-controllers";
    eventually("the right is gone", async || {
        ensure!(space.cluster.kubectl_line(&format!("auth can-i {check} --as={account}")).await.is_err());
        Ok(())
    })
    .await
}

#[test]
fn it_goes_on_without_the_probe_and_never_without_the_endpoints() {
    alone(Spec::default(), async |space| {
        let cluster = space.cluster;
        let start = async || cluster.start_stage_with(Stage::Controllers, &["--leader-elect=false"]).await;
        let has_said =
            |words| anyhow::Ok(cluster.sandbox().log(Stage::Controllers.program())?.contains(words));
        let probing = "patch services/podpath-stock-probe -n kube-system";
        revoke(space, "namespaces/kube-system/roles", "services", probing).await?;
        start().await?;
        serve(space).await?;
        until_metric(space, "podpath_controllers_watches_endpoints", 1.0).await?;
        cluster.sandbox().kill(MANAGER)?;
        let_the_last_write_age().await;
        space.edit(json!({"replicas": 1})).await?;
        space.until("a pod has gone", |view| view.active().count() == 1).await?;
        assert!(has_said("cannot write the Service kube-system/podpath-stock-probe")?);

        revoke(space, "clusterroles", "endpointslices", "list endpointslices").await?;
        let program = Stage::Controllers.program();
        let command = [
            host::binary(program)?,
            "--leader-elect=false".into(),
            "--stock-check=false".into(),
            "--kubeconfig".into(),
            cluster.kubeconfig_for(program)?,
        ];
        cluster.sandbox().start(cluster.control(), program, &command)?;
        roll_until_a_new_pod_is_ready(space).await?;
        space.event("RolloutHeld", "have not been listed yet").await.map(drop)
    });
}
