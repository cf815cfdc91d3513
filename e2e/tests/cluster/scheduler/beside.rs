//! Both schedulers at work on the same nodes and devices.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use podpath_client::api::Request;
use podpath_e2e::cluster::{self, Cluster, Stage};
use podpath_e2e::devices::{self, CLAIM, CLASS, SLICE, TEMPLATE};
use podpath_e2e::host;
use podpath_e2e::scheduling::{self, HOSTNAME, create_all, merged};
use podpath_e2e::wait::eventually;
use podpath_objects::json::{items, text};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use super::scene::Scene;

const OURS: &str = "rust-scheduler";
const STOCK: &str = "default-scheduler";
const DRIVER: &str = "gpu.example.com";
const NODES: usize = 12;

fn registration() -> String {
    Kind::VALIDATING_WEBHOOK_CONFIGURATION.path("", OURS)
}

fn of(scheduler: &str) -> Value {
    json!({"spec": {"schedulerName": scheduler}})
}

/// A scene in which each node has room for one pod, by the rule that its name gives.
struct Contest<'a>(Scene<'a>);

impl<'a> Contest<'a> {
    async fn new(cluster: &'a Cluster, rule: &'static str) -> Result<Self> {
        let scene = Scene::new(cluster, rule, NODES).await?;
        if rule == "devices" {
            cluster.create(CLASS, "", &devices::class(DRIVER)).await?;
            cluster
                .create(TEMPLATE, rule, &devices::template("one", devices::asking(DRIVER, json!({}))))
                .await?;
            create_all(
                cluster,
                SLICE,
                "",
                (0..NODES).map(|node| devices::slice(DRIVER, &scene.node(node), [json!({})])),
            )
            .await?;
        }
        Ok(Self(scene))
    }

    /// Each side gets enough pods to fill every node twice.
    async fn burst(&self) -> Result<()> {
        let scene = &self.0;
        let apart = json!([{"topologyKey": HOSTNAME, "labelSelector": {}}]);
        let port =
            json!([{"name": "main", "image": "pause", "ports": [{"containerPort": 80, "hostPort": 80}]}]);
        let (cpu, fields) = match scene.name {
            "cpu" => ("3", json!({})),
            "devices" => ("1m", devices::using_template("one")),
            "ports" => ("1m", json!({"spec": {"containers": port}})),
            _ => (
                "1m",
                json!({"spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}}}),
            ),
        };
        let pod = |index: usize| {
            scene.pod_object(&format!("p{index}"), cpu, merged(fields.clone(), of([OURS, STOCK][index % 2])))
        };
        create_all(scene.cluster, Kind::POD, scene.name, (0..4 * NODES).map(pod)).await
    }

    /// Waits until every node is taken, and sees that none is taken twice.
    async fn bound_pods(&self) -> Result<Vec<Value>> {
        let scene = &self.0;
        let node_of = |pod: &Value| text(&pod["spec"]["nodeName"]).to_owned();
        let (bound, pending): (Vec<_>, Vec<_>) =
            eventually(&format!("every node of {} is taken", scene.name), async || {
                let pods = scene.cluster.list(Kind::POD, scene.name).await?;
                let (bound, pending) =
                    pods.into_iter().partition::<Vec<_>, _>(|pod| !node_of(pod).is_empty());
                let taken = BTreeSet::from_iter(bound.iter().map(node_of)).len();
                ensure!(taken == NODES, "{taken} are");
                Ok((bound, pending))
            })
            .await?;
        let mut givers = BTreeMap::new();
        let mut give = |what: String, pod: &Value| {
            let scheduler = text(&pod["spec"]["schedulerName"]).to_owned();
            let Some(other) = givers.insert(what.clone(), scheduler.clone()) else { return Ok(()) };
            // Up to 1.34.3, kube-scheduler can give a device twice by itself (kubernetes/kubernetes#136269).
            let is_stocks_own = scene.name == "devices" && [&scheduler, &other] == [STOCK; 2];
            ensure!(is_stocks_own, "{what} was given by {scheduler} and by {other}");
            Ok(())
        };
        bound.iter().try_for_each(|pod| give(node_of(pod), pod))?;
        for claim in scene.cluster.list(CLAIM, scene.name).await? {
            let owner = &claim["metadata"]["ownerReferences"][0]["uid"];
            let Some(pod) = bound.iter().chain(&pending).find(|pod| pod["metadata"]["uid"] == *owner) else {
                continue;
            };
            for device in items(&claim["status"]["allocation"]["devices"]["results"]) {
                give(format!("the device of {}", device["pool"]), pod)?;
            }
        }
        Ok(bound)
    }

    /// Ends pods one at a time, and hands back the schedulers of their successors.
    async fn churn(&self, pods: usize) -> Result<BTreeSet<String>> {
        let mut served = BTreeSet::new();
        for ending in self.bound_pods().await?.iter().take(pods) {
            self.0.remove(text(&ending["metadata"]["name"])).await?;
            let bound = self.bound_pods().await?;
            let successor = bound.iter().find(|pod| pod["spec"]["nodeName"] == ending["spec"]["nodeName"]);
            served.insert(text(&successor.context("no successor")?["spec"]["schedulerName"]).to_owned());
        }
        Ok(served)
    }
}

#[test]
fn nothing_is_given_twice_and_neither_side_starves_through_a_change_of_leader() {
    cluster::test(scheduling::spec(), async |cluster| {
        cluster.start_controller_manager(&[
            "--controllers=resourceclaim-controller",
            "--leader-elect=false",
            "--kube-api-qps=500",
        ])?;
        scheduling::start_stock(cluster, json!({"schedulerName": STOCK}), &[])?;
        cluster.start_stage(Stage::Scheduler).await?;
        ensure!(cluster.get(&registration()).await.is_err(), "it is registered before any pod names it");
        let mut contests = Vec::new();
        for rule in ["cpu", "devices", "ports", "apart"] {
            contests.push(Contest::new(cluster, rule).await?);
        }
        let warm_up = &contests[0].0;
        warm_up.add("stock-is-up", "1", of(STOCK)).await?;
        warm_up.bound("stock-is-up").await?;
        warm_up.remove("stock-is-up").await?;
        for contest in &contests {
            contest.burst().await?;
            contest.bound_pods().await?;
        }
        for contest in &contests[..3] {
            assert_eq!(contest.churn(NODES).await?.len(), 2, "one side got all of {}", contest.0.name);
        }
        eventually("kube-scheduler knows of each port that is taken", async || {
            let pods = cluster.list(Kind::POD, "ports").await?;
            let mut conditions = pods.iter().flat_map(|pod| items(&pod["status"]["conditions"]));
            ensure!(conditions.all(|it| it["reason"] != "SchedulerError"));
            Ok(())
        })
        .await?;

        let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig_for(OURS)?.display());
        cluster.sandbox().start(
            cluster.control(),
            "successor",
            &[host::binary(OURS)?.display().to_string(), kubeconfig],
        )?;
        cluster.stop_stage(Stage::Scheduler)?;
        for contest in &contests[..2] {
            contest.churn(NODES / 2).await?;
        }
        let events = cluster.list(Kind::EVENT, "").await?;
        ensure!(events.iter().all(|event| event["reason"] != "GaveWay"), "a write got by");
        eventually("the successor is registered", async || cluster.get(&registration()).await).await?;
        ensure!(cluster.sandbox().terminate("successor")?.success());
        ensure!(cluster.get(&registration()).await.is_err(), "the registration was left behind");
        Ok(())
    });
}

async fn bind_by_hand(scene: &Scene<'_>, pod: &str) -> Result<()> {
    let binding = json!({"metadata": {"name": pod}, "target": {"kind": "Node", "name": scene.node(0)}});
    let path = format!("{}/binding", Kind::POD.path(scene.name, pod));
    Ok(scene.cluster.client().send(&Request::post(path, &binding)).await.map(drop)?)
}

#[test]
fn a_write_is_denied_until_the_registration_lapses_and_then_our_pod_gives_way() {
    cluster::test(scheduling::spec(), async |cluster| {
        cluster.start_stage_with(Stage::Scheduler, &["--leader-elect=false"]).await?;
        let scene = Scene::new(cluster, "slip", 1).await?;
        scene.add("theirs", "4", of(STOCK)).await?;
        scene.add("ours", "4", json!({})).await?;
        scene.bound("ours").await?;
        let denial = bind_by_hand(&scene, "theirs").await.err().context("it was allowed")?.to_string();
        ensure!(denial.contains("rules out node slip-0: Insufficient cpu"), "{denial}");

        // As if the leader had been killed long ago. Its next probe finds that out, and registers it anew.
        eventually("a Binding gets by", async || {
            let mut lapsed = cluster.get(&registration()).await?;
            let condition = &mut lapsed["webhooks"][0]["matchConditions"][0]["expression"];
            *condition = text(condition).replace("it.time < '2", "it.time < '1").into();
            cluster.client().send(&Request::put(registration(), &lapsed)).await?;
            bind_by_hand(&scene, "theirs").await
        })
        .await?;
        let event = scene.event("ours", "GaveWay").await?;
        ensure!(text(&event["note"]).contains("Insufficient cpu"), "{event}");
        ensure!(scene.pod("ours").await?["metadata"]["deletionTimestamp"].is_string());
        Ok(())
    });
}

#[test]
fn where_it_cannot_be_called_it_holds_nobody_up_and_lets_the_other_go_first() {
    cluster::test(scheduling::spec(), async |cluster| {
        cluster.add_from_chart("WebhookConfiguration").await?;
        scheduling::start_stock(cluster, json!({"schedulerName": STOCK}), &[])?;
        let flags =
            ["--leader-elect=false", "--arbiter-listen=127.0.0.1:0", "--arbiter-service=default/nowhere"];
        cluster.start_stage_with(Stage::Scheduler, &flags).await?;
        let contest = Contest::new(cluster, "cpu").await?;
        contest.0.add("stock-is-up", "1m", of(STOCK)).await?;
        contest.0.bound("stock-is-up").await?;
        contest.0.remove("stock-is-up").await?;
        contest.burst().await?;
        let unreached = eventually("it says that it is not called", async || {
            let configuration = cluster.get(&registration()).await?;
            ensure!(configuration["metadata"]["annotations"]["podpath.dev/arbiter"] == "unreached");
            Ok(configuration)
        })
        .await?;
        let conditions = Vec::from_iter(
            items(&unreached["webhooks"]).map(|it| text(&it["matchConditions"][0]["expression"])),
        );
        assert_eq!(conditions, ["object.metadata.name == 'podpath-arbiter-probe'"]);
        assert_eq!(Vec::from_iter(contest.churn(NODES / 2).await?), [STOCK]);

        cluster.stop_stage(Stage::Scheduler)?;
        ensure!(
            cluster.get(&registration()).await?["webhooks"].is_null(),
            "the release's configuration is not empty"
        );
        Ok(())
    });
}

/// Python's client writes JSON with spaces.
#[test]
fn a_claim_is_served_however_its_parameters_were_spelt() {
    cluster::test(scheduling::spec(), async |cluster| {
        cluster.start_stage_with(Stage::Scheduler, &["--leader-elect=false"]).await?;
        scheduling::start_stock(cluster, json!({"schedulerName": STOCK}), &[])?;
        let scene = Contest::new(cluster, "devices").await?.0;
        for (name, first) in [("by-us", OURS), ("by-stock", STOCK)] {
            let config =
                json!({"devices": {"config": [{"opaque": {"driver": DRIVER, "parameters": "RAW"}}]}});
            let claim = devices::claim(name, merged(devices::asking(DRIVER, json!({})), config));
            let body = claim.to_string().replace(r#""RAW""#, r#"{"z": 1.0, "a": "<b>"}"#);
            cluster
                .client()
                .send(&Request::new(http::Method::POST, CLAIM.collection(scene.name), body))
                .await?;
            for (index, scheduler) in [first, OURS].into_iter().enumerate() {
                let pod = format!("{name}-{index}");
                scene.add(&pod, "1m", merged(devices::using(name), of(scheduler))).await?;
                scene.bound(&pod).await?;
            }
            let claim = cluster.get(&CLAIM.path(scene.name, name)).await?;
            assert_eq!(
                (
                    items(&claim["status"]["reservedFor"]).count(),
                    items(&claim["metadata"]["finalizers"]).count()
                ),
                (2, 1)
            );
        }
        Ok(())
    });
}
