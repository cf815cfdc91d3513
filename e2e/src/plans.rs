//! Seeded clusters that were spread and then halved, and plans that stock's controllers and scheduler carry out.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use podpath_client::api::Request;
use podpath_objects::json::{items, text};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::cluster::{Cluster, ONLY_STOCK_CONTROLLERS};
use crate::scheduling::{HOSTNAME, ZONE, create_all, merged, node};
use crate::wait::eventually;

pub const NODE_MILLICORES: u64 = 16_000;

/// What came of a plan to free nodes.
#[derive(Debug)]
pub struct Outcome {
    /// How many nodes the requests and the headroom fill.
    pub needed: usize,
    pub left: usize,
    pub moves: usize,
    pub pending: usize,
    /// Pods that are on a node which was to go, and would have to move again.
    pub moved_twice: usize,
    /// The nodes that a second plan frees, once the first one's are deleted.
    pub found_again: usize,
}

/// A Deployment of one of many sizes. Two in five have a hard spread or anti-affinity.
pub struct App {
    pub name: String,
    pub millicores: u64,
    pub replicas: u64,
    pub template: Value,
}

impl App {
    pub fn seeded(number: usize, replicas: u64, random: &mut Rng) -> Self {
        let name = format!("app{number}");
        let millicores = [100, 250, 250, 500, 500, 1000, 1000, 2000, 4000][random.usize(..9)];
        let selector = json!({"matchLabels": {"app": name}});
        let spread = json!({"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
        let apart = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOSTNAME, "labelSelector": selector}]});
        let rule = match random.u8(..5) {
            0 => json!({"topologySpreadConstraints": [spread]}),
            1 => json!({"affinity": {"podAntiAffinity": apart}}),
            _ => json!({}),
        };
        let requests = json!({"cpu": format!("{millicores}m"), "memory": format!("{}Mi", millicores * random.u64(1..=4))});
        let container = json!({"name": "main", "image": "pause", "resources": {"requests": requests}});
        // With no kubelet, only such a pod is ever deleted.
        let spec = merged(rule, json!({"containers": [container], "terminationGracePeriodSeconds": 0}));
        Self {
            template: json!({"metadata": {"labels": {"app": name}}, "spec": spec}),
            name,
            millicores,
            replicas,
        }
    }

    /// As a Deployment or a ReplicaSet.
    pub fn manifest(&self) -> Value {
        let selector = json!({"matchLabels": {"app": self.name}});
        json!({"metadata": {"name": self.name}, "spec": {"replicas": self.replicas, "selector": selector, "template": self.template}})
    }
}

/// With 16 CPUs and 64 GiB, in one of three zones.
pub fn numbered_node(number: usize) -> Value {
    let size = json!({"cpu": "16", "memory": "64Gi"});
    let labels = json!({ZONE: format!("zone{}", number % 3)});
    node(
        &format!("node{number}"),
        json!({"metadata": {"labels": labels}, "status": {"capacity": size, "allocatable": size}}),
    )
}

pub fn start_stock(cluster: &Cluster) -> Result<()> {
    cluster.start_controller_manager(&[&ONLY_STOCK_CONTROLLERS[..], &["--leader-elect=false"]].concat())?;
    cluster.start_stock_scheduler(&["--leader-elect=false", "--kube-api-qps=5000", "--kube-api-burst=5000"])
}

/// Fills three quarters of the nodes' CPU, and then halves each Deployment.
pub async fn spread_and_halve(
    cluster: &Cluster,
    nodes: impl Iterator<Item = usize>,
    seed: u64,
) -> Result<Vec<App>> {
    let nodes: Vec<_> = nodes.map(numbered_node).collect();
    let mut room = nodes.len() as u64 * NODE_MILLICORES * 3 / 4;
    create_all(cluster, Kind::NODE, "", nodes).await?;
    let mut random = Rng::with_seed(seed);
    let fitting = |number| {
        let app = App::seeded(number, 2 * random.u64(1..=6), &mut random);
        room = room.checked_sub(app.millicores * app.replicas)?;
        Some(app)
    };
    let mut apps: Vec<_> = (0..).map_while(fitting).collect();
    create_all(cluster, Kind::DEPLOYMENT, "default", apps.iter().map(App::manifest)).await?;
    until_decided(cluster, "app", apps.iter().map(|app| app.replicas).sum()).await?;
    for app in &mut apps {
        app.replicas /= 2;
        let halved = json!({"spec": {"replicas": app.replicas}});
        cluster
            .client()
            .send(&Request::merge_patch(Kind::DEPLOYMENT.path("default", &app.name), &halved))
            .await?;
    }
    eventually("each pod that is left has a node", async || {
        let pods = until_decided(cluster, "app", apps.iter().map(|app| app.replicas).sum()).await?;
        ensure!(pods.iter().all(|pod| pod["spec"]["nodeName"].is_string()));
        Ok(())
    })
    .await?;
    Ok(apps)
}

/// The pods that `selector` selects, once there are so many and the scheduler has seen each.
async fn until_decided(cluster: &Cluster, selector: &str, count: u64) -> Result<Vec<Value>> {
    eventually(&format!("the scheduler has seen {count} pods with {selector}"), async || {
        let pods: Vec<Value> =
            cluster.client().list(Kind::POD, "default", &[("labelSelector", selector)]).await?;
        ensure!(pods.len() as u64 == count && pods.iter().all(|pod| pod["status"]["conditions"].is_array()));
        Ok(pods)
    })
    .await
}

/// `rebalance` with these flags. All must have been judged.
pub async fn plan(cluster: &Cluster, flags: &str) -> Result<Value> {
    let output = cluster.plugin(format!("rebalance -o json {flags}").trim())?.output().await?;
    let plan: Value = serde_json::from_slice(&output.stdout).with_context(|| format!("{output:?}"))?;
    ensure!(plan["notJudged"] == json!([]), "{}", plan["notJudged"]);
    Ok(plan)
}

/// Cordons the plan's nodes, and evicts each pod once the scheduler has seen the last one's replacement.
pub async fn carry_out(cluster: &Cluster, plan: &Value, apps: &[App]) -> Result<()> {
    for node in items(&plan["nodes"]) {
        let cordon = json!({"spec": {"unschedulable": true}});
        cluster.client().send(&Request::merge_patch(Kind::NODE.path("", text(node)), &cordon)).await?;
    }
    for step in items(&plan["moves"]) {
        let (namespace, name) = (text(&step["namespace"]), text(&step["pod"]));
        let app = apps.iter().find(|app| name.split('-').next() == Some(&app.name)).context("no such app")?;
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        cluster
            .client()
            .send(&Request::post(Kind::POD.path(namespace, name) + "/eviction", &eviction))
            .await?;
        until_decided(cluster, &format!("app={}", app.name), app.replicas).await?;
    }
    Ok(())
}

pub async fn free_nodes(cluster: &Cluster, apps: &[App], headroom: u64) -> Result<Outcome> {
    let flags = format!("--free-nodes --headroom={headroom}");
    let first = plan(cluster, &flags).await?;
    carry_out(cluster, &first, apps).await?;
    let freed: HashSet<_> = items(&first["nodes"]).map(text).collect();
    let pods = cluster.list(Kind::POD, "default").await?;
    for node in &freed {
        cluster.client().send(&Request::new(http::Method::DELETE, Kind::NODE.path("", node), "")).await?;
    }
    let requested: u64 = apps.iter().map(|app| app.millicores * app.replicas).sum();
    Ok(Outcome {
        needed: (requested * 100).div_ceil(NODE_MILLICORES * (100 - headroom)).try_into()?,
        left: cluster.list(Kind::NODE, "").await?.len(),
        moves: items(&first["moves"]).count(),
        pending: pods.iter().filter(|pod| pod["spec"]["nodeName"].is_null()).count(),
        moved_twice: pods.iter().filter(|pod| freed.contains(text(&pod["spec"]["nodeName"]))).count(),
        found_again: items(&plan(cluster, &flags).await?["nodes"]).count(),
    })
}
