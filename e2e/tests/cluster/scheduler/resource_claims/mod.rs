//! Devices, with the real controller that makes and frees claims. Each scenario has a driver of its own.

mod faults;
mod gangs;
mod newer;
mod plain;

use anyhow::{Context, Result, ensure};
use futures::future::{LocalBoxFuture, try_join_all};
use podpath_e2e::cluster::{self, Cluster, Stage};
use podpath_e2e::devices::{self, CLAIM, CLASS, SLICE, TEMPLATE};
use podpath_e2e::scheduling::{self, PRIORITY_CLASS, merged};
use podpath_e2e::wait::eventually;
use podpath_objects::json::{items, text};
use serde_json::{Value, json};

use crate::scheduler::scene::Scene;

type Scenario = for<'a> fn(&'a Cluster) -> LocalBoxFuture<'a, Result<()>>;

macro_rules! scenarios {
    ($($module:ident::$name:ident),* $(,)?) => {
        [$((stringify!($name), (|cluster| Box::pin($module::$name(cluster))) as Scenario)),*]
    };
}

fn start_claim_controller(cluster: &Cluster) -> Result<()> {
    let controllers = "--controllers=resourceclaim-controller,garbage-collector-controller,job-controller";
    cluster.start_controller_manager(&[
        controllers,
        "--leader-elect=false",
        "--kube-api-qps=500",
        devices::GATES,
    ])
}

/// They run side by side. `PODPATH_SCENARIO` chooses one.
#[test]
fn every_scenario_holds() {
    let scenarios = scenarios![
        plain::claims_from_a_template_are_packed_and_freed,
        plain::pods_share_a_claim,
        plain::a_pod_preempts_for_a_device,
        plain::a_stale_allocation_is_cleared,
        newer::a_pod_waits_for_binding_conditions,
        newer::devices_serve_an_extended_resource,
        gangs::a_gang_takes_its_devices_in_one_rack_or_none,
        gangs::a_gang_is_preempted_whole,
        gangs::a_job_runs_to_its_end,
    ];
    let chosen = std::env::var("PODPATH_SCENARIO").ok();
    cluster::test(devices::spec(), async |cluster| {
        start_claim_controller(cluster)?;
        cluster.create(PRIORITY_CLASS, "", &json!({"metadata": {"name": "high"}, "value": 9})).await?;
        scheduling::install_pod_groups(cluster).await?;
        cluster.start_stage(Stage::Scheduler).await?;
        let scenarios = scenarios.iter().filter(|(name, _)| chosen.as_ref().is_none_or(|it| it == name));
        let run = async |(name, scenario): &(&'static str, Scenario)| scenario(cluster).await.context(*name);
        ensure!(!try_join_all(scenarios.map(run)).await?.is_empty(), "there is no such scenario");
        Ok(())
    });
}

impl<'a> Scene<'a> {
    /// Each node has these devices. The template `one` asks for one.
    async fn with_devices(
        cluster: &'a Cluster,
        name: &'static str,
        nodes: usize,
        listed: &[Value],
    ) -> Result<Self> {
        let scene = Self::new(cluster, name, nodes).await?;
        cluster.create(CLASS, "", &devices::class(&scene.driver())).await?;
        cluster.create(TEMPLATE, name, &devices::template("one", scene.asking(1))).await?;
        for index in 0..nodes {
            scene.add_devices(index, listed).await?;
        }
        Ok(scene)
    }

    fn driver(&self) -> String {
        format!("{}.example.com", self.name)
    }

    fn asking(&self, count: usize) -> Value {
        devices::asking(&self.driver(), json!({"count": count}))
    }

    async fn add_devices(&self, node: usize, listed: &[Value]) -> Result<Value> {
        self.cluster
            .create(SLICE, "", &devices::slice(&self.driver(), &self.node(node), listed.to_vec()))
            .await
    }

    /// A pod, and a claim of the same name.
    async fn ask(&self, name: &str, count: usize, fields: Value) -> Result<Value> {
        self.cluster.create(CLAIM, self.name, &devices::claim(name, self.asking(count))).await?;
        self.add(name, "10m", merged(devices::using(name), fields)).await
    }

    async fn claim(&self, name: &str) -> Result<Value> {
        self.cluster.get(&CLAIM.path(self.name, name)).await
    }

    /// Each device that a claim has, as `pool/device`, sorted.
    async fn given(&self) -> Result<Vec<String>> {
        let claims = self.cluster.list(CLAIM, self.name).await?;
        let results =
            claims.iter().flat_map(|claim| items(&claim["status"]["allocation"]["devices"]["results"]));
        let mut given: Vec<_> =
            results.map(|it| format!("{}/{}", text(&it["pool"]), text(&it["device"]))).collect();
        given.sort();
        Ok(given)
    }

    async fn until_bound(&self, count: usize) -> Result<Vec<String>> {
        eventually(&format!("{count} pods are bound"), async || {
            let nodes = self.bindings().await?;
            ensure!(nodes.len() >= count, "{} are", nodes.len());
            Ok(nodes)
        })
        .await
    }

    async fn until_evicted(&self, name: &str) -> Result<()> {
        eventually(&format!("{name} is evicted"), async || {
            ensure!(self.pod(name).await?["metadata"]["deletionTimestamp"].is_string());
            Ok(())
        })
        .await
    }

    async fn until_no_claim_is_left(&self) -> Result<()> {
        eventually("no claim is left", async || {
            let claims = self.cluster.list(CLAIM, self.name).await?;
            ensure!(claims.is_empty(), "{}", claims[0]);
            Ok(())
        })
        .await
    }
}

fn alike(count: usize) -> Vec<Value> {
    vec![json!({}); count]
}

fn high() -> Value {
    json!({"spec": {"priorityClassName": "high"}})
}
